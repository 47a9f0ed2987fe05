"""Expressions that match nothing in their scene, each proved so from the scene's objects."""

import itertools
import random
from collections.abc import Iterable, Mapping

from refeval.benchmarks.clevr.scenes import Scene

# In the order in which they stand in a phrase.
_ATTRIBUTES = {
    "size": ("small", "large"),
    "color": ("gray", "red", "blue", "green", "brown", "purple", "cyan", "yellow"),
    "material": ("rubber", "metal"),
    "shape": ("cube", "sphere", "cylinder"),
}
_RELATIONS = {"left": "left of", "right": "right of", "front": "in front of", "behind": "behind"}
_DESCRIPTIONS = [
    dict(zip(names, values, strict=True))
    for count in (1, 2, 3)
    for names in itertools.combinations(_ATTRIBUTES, count)
    for values in itertools.product(*(_ATTRIBUTES[name] for name in names))
]


def _matching(scene: Scene, description: Mapping[str, str], among: Iterable[int]) -> list[int]:
    return [i for i in among if all(getattr(scene.objects[i], k) == v for k, v in description.items())]


def _phrase(description: Mapping[str, str]) -> str:
    return " ".join(description.values()) + ("" if "shape" in description else " thing")


def _relational(scene: Scene, descriptions: list[dict[str, str]], draw: random.Random) -> str | None:
    """Things that the scene has, in a place where it has none of them."""
    everything = range(len(scene.objects))
    present = ((d, found) for d in descriptions if (found := _matching(scene, d, everything)))
    anchor = next(((d, found[0]) for d, found in present if len(found) == 1), None)
    relation = draw.choice(list(_RELATIONS))
    if anchor is None or len(scene.relationships.get(relation, ())) != len(everything):
        return None
    related = set(scene.relationships[relation][anchor[1]])
    for description, found in present:
        if related.isdisjoint(found) and found != [anchor[1]]:
            return f"The {_phrase(description)}(s) that are {_RELATIONS[relation]} the {_phrase(anchor[0])}"
    return None


def false_premise(scene: Scene, seed: int) -> tuple[str, str]:
    """An expression for the scene, and its group."""
    draw = random.Random(f"{seed}:{scene.image_index}")
    descriptions = draw.sample(_DESCRIPTIONS, len(_DESCRIPTIONS))
    if draw.random() < 0.5 and (expression := _relational(scene, descriptions, draw)):
        return expression, "false relation"
    # A scene's ten objects cannot cover the 48 combinations of colour, material and shape.
    absent = next(d for d in descriptions if not _matching(scene, d, range(len(scene.objects))))
    return f"The {_phrase(absent)}(s)", "false attribute"

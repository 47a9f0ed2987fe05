"""The words that ask a family for a box, a point, a mask, detections or a count."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from refeval.core.geometry import Size
from refeval.core.tasks import TASKS
from refeval.families.family import Family
from refeval.families.formats import seen_size
from refeval.families.table import get_family

# How many targets a sample may have. It decides the prompt and the scorer for the whole split.
Targets = Literal["one", "any", "one_or_none"]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_CLOSING_CUE = re.compile(r"(?:\n\s*\w+:)?\s*\Z")  # "Answer:", which must stay last

# A box has a centre, and a family that only points can only be asked to point.
_FALLBACK_KINDS = {
    "box": ("point",),
    "boxes": ("points", "box"),
    "point": ("box",),
    "points": ("boxes", "point"),
    "mask": (),
    "masks": ("mask",),
    "detect": (),
    "count": (),
}
_PLURALS = dict(task.prompt_kinds for task in TASKS.values() if task.prompt_kinds)


@dataclass(frozen=True)
class Prompt:
    """All the text of a request, and where the image goes in it."""

    text: str
    system: str | None = None
    leading_text: str | None = None  # opens the user's message, before the image
    image_first: bool = True  # the image comes before `text`

    def filled(self, **values: str) -> "Prompt":
        """Fill the placeholders in one pass, so that other braces in a template or an expression stay."""

        def fill(template: str) -> str:
            return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)

        return Prompt(
            fill(self.text),
            self.system and fill(self.system),
            self.leading_text and fill(self.leading_text),
            self.image_first,
        )


def placeholders(family: Family, size: Size) -> dict[str, str]:
    """The size that the model sees, and the numbers that stand for its whole sides."""
    width, height = map(str, seen_size(family, size))
    x_scale, y_scale = (width, height) if family.scale == "pixel" else (f"{family.scale:g}",) * 2
    return {"width": width, "height": height, "x_scale": x_scale, "y_scale": y_scale}


def _units(family: Family) -> str:
    if family.scale == "pixel":
        return "in pixels of the {width}x{height} image"
    return f"normalized to 0-{family.scale:g}"


def _detection_template(family: Family) -> str:
    first, second = family.order
    layouts = {
        "xyxy": "{0}min, {1}min, {0}max, {1}max",
        "xywh": "{0}min, {1}min, {2}, {3}",
        "cxcywh": "{0}center, {1}center, {2}, {3}",
        "xxyy": "{0}min, {0}max, {1}min, {1}max",
        "reversed": "{0}max, {1}max, {0}min, {1}min",
    }
    extents = ("width", "height") if first == "x" else ("height", "width")
    box = layouts[family.box_format].format(first, second, *extents)
    return (
        "Detect every object of these classes: {expression}\n"
        f'Answer in JSON as [{{"box_2d": [{box}], "label": "its class"}}], one entry for each object, '
        f"with coordinates {_units(family)}. If there is none, answer []."
    )


def _polygon_template(family: Family, *, multi_target: bool) -> str:
    vertex = "[{}, {}]".format(*family.polygon_order)
    target = "every object" if multi_target else "the region"
    return (
        f"Outline {target} that this description refers to: {{expression}}\n"
        f'Answer in JSON as [{{"polygon": [{vertex}, {vertex}, ...]}}], one entry for each outline, '
        f"with coordinates {_units(family)}." + (" If nothing matches, answer []." if multi_target else "")
    )


def _with_if_absent(template: str, family: Family) -> str:
    """The template, and the family's sentence on how to answer that nothing is there."""
    if not family.if_absent:
        return template
    return _CLOSING_CUE.sub(lambda end: f"\n{family.if_absent}{end[0]}", template, count=1)


def _template(family: Family, kind: str) -> str:
    if family.if_absent and kind in ("boxes", "points") and not family.prompts.keys() & {"boxes", "points"}:
        return _with_if_absent(_template(family, "box" if kind == "boxes" else "point"), family)
    for candidate in (kind, *_FALLBACK_KINDS[kind]):
        if candidate in family.prompts:
            return family.prompts[candidate]
    if kind == "detect":
        return _detection_template(family)
    if kind == "count":
        return "{expression}\nAnswer with a single number."
    return _polygon_template(family, multi_target=kind == "masks")


def _text(family: Family, kind: str, targets: Targets, *, instructions: bool) -> str:
    if instructions and (template := family.instruction_prompts.get(kind)):
        return template if targets == "one" else _with_if_absent(template, family)
    if targets == "one_or_none" and family.if_absent:
        return _with_if_absent(_template(family, kind), family)
    return _template(family, kind if targets == "one" else _PLURALS[kind])


def family_prompt(
    family: Family, task: str, targets: Targets = "one", *, instructions: bool = False, screens: bool = False
) -> Prompt:
    """The templates for a split, whose rows may be whole instructions and whose images may be screens."""
    kinds = TASKS[task].prompt_kinds
    if kinds is None:
        raise ValueError(f"{task} asks for a caption, for which families have no prompt")
    kind = kinds[0]
    on_points = family.on_points if screens or not instructions else None
    if name := (screens and family.on_screens) or on_points:
        other = get_family(name)
        family = other if kind == "point" or kind in other.prompts else family
    text = _text(family, kind, targets, instructions=instructions)
    return replace(framing(family), text=text)


def framing(family: Family) -> Prompt:
    """What the family puts around any prompt."""
    return Prompt("{expression}", family.system, family.leading_text, family.image_first)

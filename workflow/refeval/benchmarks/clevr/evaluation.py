"""Reading and scoring CLEVR-Ref+."""

import functools
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, field

from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import truth_box
from refeval.core import geometry, masks
from refeval.core.errors import UserError, within
from refeval.core.geometry import Box
from refeval.core.progress import tracked
from refeval.core.records import Prediction, Rle, Sample
from refeval.files.json_files import read_document
from refeval.files.rows import Row
from refeval.files.shapes import structured
from refeval.metrics.boxes import chosen_box, measure_boxes
from refeval.metrics.masks import mask_overlaps
from refeval.metrics.measurement import Measurement, has_status, mean, outcomes_of, ratio
from refeval.metrics.scorer import ScoringOptions

# CLEVR-Ref+ scenes, and their masks at the 320x320 that the authors score at.
# The authors shrink the 480x320 truth bilinearly and then truncate it. That comes to this: an output column
# is on only where both of the two source columns that it lies between are on.

IMAGE_SIZE = (480, 320)
MASK_SIZE = (320, 320)

_LEFT_COLUMNS = np.arange(MASK_SIZE[0]) * 3 // 2
_MAX_OBJECTS = 64


class SceneObject(Struct, gc=False):
    size: str
    color: str
    material: str
    shape: str


class Scene(Struct, gc=False):
    image_index: int
    image_filename: str
    objects: list[SceneObject]
    obj_mask: dict[int, str]  # this and obj_bbox count objects from 1; programs count from 0
    obj_bbox: dict[int, list[float]]
    relationships: dict[str, list[list[int]]] = {}


def reduce_mask(mask: Rle) -> Rle:
    """Shrink a 480x320 mask as the truth is shrunk."""
    pixels = masks.to_array(mask)
    return masks.from_array(pixels[:, _LEFT_COLUMNS] & pixels[:, _LEFT_COLUMNS + 1])


def fit_mask(mask: Rle, sample: Sample) -> Rle:
    """A prediction may be made at the image's size, or at the truth's."""
    return reduce_mask(mask) if masks.size_of(mask) == IMAGE_SIZE else mask


class SceneMasks:
    """The reduced mask of any set of a scene's objects.

    Objects that touch are merged before they are shrunk, so each set needs its own reduction. The
    scene is therefore run-length coded once, by which objects lie under each pair of columns.
    """

    def __init__(self, scene: Scene) -> None:
        width, height = IMAGE_SIZE
        if len(scene.objects) > _MAX_OBJECTS:
            raise UserError(f"a scene has more than {_MAX_OBJECTS} objects.")
        # Each pixel has a bit for each object, which flips wherever one of that object's runs ends.
        ends = [_runs(scene, index).cumsum() for index in range(len(scene.objects))]
        flags = np.array([1 << index for index in range(len(ends))], np.min_scalar_type((1 << len(ends)) - 1))
        edges = np.concatenate([*ends, [0, width * height]])
        order = edges.argsort()
        flips = np.concatenate([flags.repeat(list(map(len, ends))), np.zeros(2, flags.dtype)])[order]
        bits = np.bitwise_xor.accumulate(flips)[:-1].repeat(np.diff(edges[order])).reshape(height, width)
        # A run can start only at the top of a column, or where a pixel differs from the one above it.
        rows, columns = np.divmod(np.flatnonzero(bits[1:] != bits[:-1]), width)
        is_start = np.zeros(MASK_SIZE, bool)  # column by column
        is_start[:, 0] = True
        for reduced in (columns * 2 // 3, (columns * 2 + 1) // 3):  # the columns that a source column feeds
            is_start[reduced, rows + 1] = True
        self._starts = np.flatnonzero(is_start)
        columns, rows = np.divmod(self._starts, height)
        self._left, self._right = bits[rows, _LEFT_COLUMNS[columns]], bits[rows, _LEFT_COLUMNS[columns] + 1]
        self._known: dict[int, Rle] = {}

    def of(self, objects: Iterable[int]) -> Rle:
        wanted = sum(1 << index for index in set(objects))
        if wanted not in self._known:
            on = np.concatenate(([False], (self._left & wanted != 0) & (self._right & wanted != 0)))
            edges = np.concatenate(([0], self._starts[on[1:] != on[:-1]], [MASK_SIZE[0] * MASK_SIZE[1]]))
            self._known[wanted] = masks.from_runs(edges[1:] - edges[:-1], MASK_SIZE)
        return self._known[wanted]


def _runs(scene: Scene, index: int) -> "np.typing.NDArray[np.int64]":
    """An object's run lengths, row by row."""
    try:
        runs = np.fromstring(scene.obj_mask[index + 1], np.int64, sep=",")
    except (KeyError, ValueError):
        raise UserError(f"the mask of object {index + 1} is missing, or is not run lengths.") from None
    pixels = IMAGE_SIZE[0] * IMAGE_SIZE[1]
    if runs.sum() != pixels or runs.min() < 0 or runs.max() > pixels:
        raise UserError(
            f"the mask of object {index + 1} has the wrong size: its runs do not add up to 480x320."
        )
    return runs


# Expressions that match nothing in their scene, each proved so from the scene's objects.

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


# CLEVR-Ref+ expressions and their programs, as samples.


class _Node(Struct, gc=False):
    type: str
    inputs: tuple[int, ...]
    output: int | tuple[int, ...] = field(name="_output")

    @property
    def objects(self) -> tuple[int, ...]:
        return (self.output,) if isinstance(self.output, int) else self.output


class _Expression(Struct, gc=False):
    refexp_index: int
    image_index: int
    refexp: str
    program: list[_Node]


class _Expressions(Struct):
    refexps: list[_Expression]


class _Scenes(Struct):
    scenes: list[Scene]


@functools.cache
def _groups(modules: tuple[str, ...]) -> tuple[str, ...]:
    """The paper's category, the attributes that the program filters by, and its shape."""
    if "union" in modules:
        category = "OR"
    elif "intersect" in modules:
        category = "AND"
    elif any(module.startswith("same_") for module in modules):
        category = "same"
    else:
        category = f"{modules.count('relate')}-relate"
    attributes = sorted(
        {"attribute:" + m.removeprefix("filter_") for m in modules if m.startswith("filter_")}
    )
    return (category, *attributes, "tree" if category in ("OR", "AND") else "chain")


def _check_program(expression: _Expression, scene: Scene | None) -> Scene:
    if scene is None:
        raise UserError(f"the scenes file has no image_index {expression.image_index}.")
    if not expression.program or not expression.program[-1].objects:
        raise UserError("its program selects no object.")
    known = set(range(len(scene.objects)))
    for position, node in enumerate(expression.program):
        if not known.issuperset(node.objects):
            raise UserError("its program names an object that the scene lacks.")
        for earlier in node.inputs:
            if not 0 <= earlier < position:
                raise UserError("a node of its program takes its input from no earlier node.")
    return scene


def _mask_sample(scene: Scene, sample_id: object, expression: str) -> Sample:
    return Sample(
        id=str(sample_id), image=scene.image_filename, size=MASK_SIZE, stretch=True, expression=expression
    )


def _box_sample(expression: _Expression, scene: Scene) -> Sample:
    if scene.obj_bbox.keys() != set(range(1, len(scene.objects) + 1)):
        raise UserError("its scene's obj_bbox does not hold one box for each object.")
    candidates = tuple(truth_box(box) for _, box in sorted(scene.obj_bbox.items()))
    return Sample(
        id=str(expression.refexp_index),
        image=scene.image_filename,
        size=IMAGE_SIZE,
        expression=expression.refexp,
        boxes=(candidates[expression.program[-1].objects[0]],),
        candidates=candidates,
    )


def _steps(expression: _Expression, scene: Scene, scene_masks: SceneMasks) -> Iterator[Sample]:
    program_id = str(expression.refexp_index)
    for position, node in enumerate(expression.program):
        sample = _mask_sample(scene, f"{program_id}:{position}", expression.refexp)
        sample.object_id, sample.groups = program_id, (node.type,)
        sample.inputs = tuple(f"{program_id}:{earlier}" for earlier in node.inputs)
        sample.mask = scene_masks.of(node.objects)
        sample.absent = not node.objects
        yield sample


def _false_premises(scenes: list[Scene], seed: int) -> Iterator[Sample]:
    for scene in scenes:
        expression, group = false_premise(scene, seed)
        sample = _mask_sample(scene, scene.image_index, expression)
        sample.mask = masks.empty(MASK_SIZE)
        sample.absent = True
        sample.groups = (group,)
        yield sample


def read_clevr(source: Source) -> Iterator[Sample]:
    expressions_path, scenes_path = source.files
    scenes = {
        scene.image_index: scene for scene in read_document(scenes_path, _Scenes, source.encoding).scenes
    }
    expressions = read_document(expressions_path, _Expressions, source.encoding).refexps
    source.expressions_seen = len(expressions)
    if source.split.name == "false-premise":
        yield from _false_premises(list(scenes.values()), source.split.seed)
        return

    @functools.lru_cache(maxsize=1)  # a scene's expressions stand together
    def masks_of(image_index: int) -> SceneMasks:
        with within(f"{scenes_path}, scene {image_index}"):
            return SceneMasks(scenes[image_index])

    for expression in tracked(expressions, "expressions"):
        with within(f"{expressions_path}, expression {expression.refexp_index}"):
            scene = _check_program(expression, scenes.get(expression.image_index))
            targets = expression.program[-1].objects
            if source.split.name == "steps":
                yield from _steps(expression, scene, masks_of(scene.image_index))
            elif source.task == "mask":
                sample = _mask_sample(scene, expression.refexp_index, expression.refexp)
                sample.mask = masks_of(scene.image_index).of(targets)
                sample.groups = _groups(tuple(node.type for node in expression.program))
                yield sample
            elif len(targets) == 1:
                sample = _box_sample(expression, scene)
                sample.groups = _groups(tuple(node.type for node in expression.program))
                yield sample


# CLEVR-Ref+: the choice among a scene's boxes, and the two diagnostics.


def _picks_target(sample: Sample, box: Box | None) -> bool:
    overlaps = [geometry.iou(box, candidate) for candidate in sample.candidates] if box else [0.0]
    return max(overlaps) > 0 and sample.candidates[overlaps.index(max(overlaps))] == sample.boxes[0]


def measure_choice(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_boxes(samples, predictions, options)
    hits = [_picks_target(s, chosen_box(p)) for s, p in zip(samples, predictions, strict=True)]
    outcomes = outcomes_of(samples, predictions, hits, measured.metric("IoU").terms[:, 0])
    metrics = [*measured.metrics, mean("accuracy", hits)]
    return replace(measured, metrics=metrics, headline="accuracy", outcomes=outcomes)


def measure_false_premise(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    _, foreground, _ = mask_overlaps(samples, predictions)
    is_blank = has_status(predictions, "ok", "abstained") & (foreground == 0)
    pixels = mean("Foreground_pixels", foreground, foreground > 0, is_share=False)
    metrics = [mean("N_acc", is_blank), replace(pixels, unit="pixels")]
    outcomes = np.where(is_blank, "hit", outcomes_of(samples, predictions, is_blank)).tolist()
    return Measurement(metrics, "N_acc", outcomes)


def measure_steps(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """Each sample is one node of a program, and its group is its module."""
    shared, union, after = mask_overlaps(samples, predictions)
    by_id = dict(zip((sample.id for sample in samples), after.tolist(), strict=True))
    # With `--only-predicted`, a node's inputs may be gone.
    inputs = [[by_id[earlier] for earlier in sample.inputs if earlier in by_id] for sample in samples]
    before = np.array([sum(values) / max(len(values), 1) for values in inputs])
    has_inputs = [bool(values) for values in inputs]
    metrics = [
        mean("IoU_before", before, has_inputs),
        mean("IoU_after", after),
        mean("IoU_change", after - before, has_inputs, is_share=False),
        ratio("cIoU", shared, union),
    ]
    return Measurement(metrics, "IoU_after", outcomes_of(samples, predictions, after >= 0.5, after))


# Predictions for the split `steps`: a row holds a mask for each node of an expression's program.


def read_steps(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]] | None:
    if split != "steps":
        return None
    if not isinstance(steps := structured(row.fields["steps"]), list):
        raise UserError("`steps` must be a list with a mask for each node of the program.")
    return {f"{sample_id}:{position}": {"mask": mask} for position, mask in enumerate(steps)}

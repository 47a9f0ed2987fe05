"""CLEVR-Ref+ expressions and their programs, as samples."""

import functools
from collections.abc import Iterator

from msgspec import Struct, field

from refeval.benchmarks.clevr.false_premise import false_premise
from refeval.benchmarks.clevr.scenes import IMAGE_SIZE, MASK_SIZE, Scene, SceneMasks
from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import truth_box
from refeval.core import masks
from refeval.core.errors import UserError, within
from refeval.core.progress import tracked
from refeval.core.records import Sample
from refeval.files.json_files import read_document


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
    for position, node in enumerate(expression.program):
        if node.objects and not 0 <= min(node.objects) <= max(node.objects) < len(scene.objects):
            raise UserError("its program names an object that the scene lacks.")
        if node.inputs and not 0 <= min(node.inputs) <= max(node.inputs) < position:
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

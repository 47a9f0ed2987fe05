"""COCO results lists, and other predictions that name an image and not a sample."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from refeval.core import geometry, images, limits, masks
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.geometry import Box
from refeval.core.names import as_number
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.answers import is_finite
from refeval.files.numbers import to_id
from refeval.files.rows import Row
from refeval.files.shapes import mask_at, structured, to_boxes, to_mask
from refeval.importers.matching import image_key

_FIRST_OBJECT = re.compile(rb"\s*+\[\s*+\{[^{}]*+\}")
_MANY_WITHOUT = 0.2  # of the images that show something


def _sample_id(image_id: object, data_set: object) -> str:
    return f"{data_set}:{to_id(image_id)}" if data_set else to_id(image_id)


def _data_set(fields: Mapping[str, Any], data_sets: Collection[str | None]) -> object:
    return fields.get("dataset") if any(data_sets) else None


def with_sample_id(row: Row, data_sets: Collection[str | None]) -> Row:
    """A row that answers one image, by `image_id` and perhaps `dataset`, or as Qwen's script logs it."""
    fields = row.fields
    about, result = fields.get("extra_info"), fields.get("result")
    if isinstance(about, Mapping) and isinstance(result, Mapping) and "img_id" in about:
        fields = {
            "image_id": about["img_id"],
            "dataset": about.get("dataset_name"),
            "answer": result.get("gen"),
        }
    if "image_id" in fields and "id" not in fields:
        row.fields = {**fields, "id": _sample_id(fields["image_id"], _data_set(fields, data_sets))}
    return row


def is_one_detection(row: Row) -> bool:
    return "image_id" in row.fields and "bbox" in row.fields


@dataclass
class _Found:
    boxes: list[Box] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)


class _Result(Struct, gc=False):
    image_id: int
    category_id: int
    bbox: Box
    score: float = 1.0
    dataset: str | None = None


def is_results_list(given: object) -> bool:
    """Whether a file starts as COCO's own results do. It may be one line, too long to be read as rows."""
    if not (isinstance(given, Path) and given.is_file()):
        return False
    with given.open("rb") as file:
        first = _FIRST_OBJECT.match(file.read(1000))
    keys = {key.decode() for key in re.findall(rb'"(\w+)"\s*:', first[0] if first else b"")}
    return {"image_id", "category_id", "bbox"} <= keys <= {*_Result.__struct_fields__, "id", "area"}


def _plain_results(path: Path, data_sets: Collection[str | None]) -> dict[str, _Found] | None:
    """A quick path that decodes the file at once. None for an unusual file, which is then read by rows."""
    try:
        results = msgspec.json.decode(path.read_bytes(), type=list[_Result])
    except msgspec.DecodeError:
        return None
    found: dict[str, _Found] = defaultdict(_Found)
    has_data_sets, name_of = any(data_sets), functools.cache(_sample_id)
    for result in results:
        own = found[name_of(result.image_id, has_data_sets and result.dataset)]
        own.boxes.append(geometry.from_xywh(*result.bbox))
        own.categories.append(name_of(result.category_id, None))
        own.scores.append(result.score)
    return found if all(len(own.boxes) <= limits.SHAPES_PER_ANSWER for own in found.values()) else None


def _by_sample(rows: Iterable[Row], data_sets: Collection[str | None]) -> dict[str, _Found]:
    """The rows are not kept: a list for COCO has half a million."""
    found: dict[str, _Found] = defaultdict(_Found)
    names: dict[str, str] = {}  # so that equal ids share one text
    for row in rows:
        try:
            own = found[_sample_id(row.required("image_id"), _data_set(row.fields, data_sets))]
            boxes = to_boxes(structured(row.required("bbox")))
            if len(boxes) != 1:
                raise UserError("`bbox` must be one box: x, y, width, height.")
            category = to_id(row.required("category_id"))
            own.boxes.append(geometry.from_xywh(*boxes[0]))
            own.categories.append(names.setdefault(category, category))
            own.scores.append(row.number("score") if row.has("score") else 1.0)
            limits.check_limit(len(own.boxes), limits.SHAPES_PER_ANSWER, "boxes in an image")
        except UserError as error:
            raise UserError(f"{row.place}: {error}") from None
    return found


def _unknown_categories(path: Path, found: Mapping[str, _Found], samples: Sequence[Sample]) -> Iterator[str]:
    pairs = [(sample, found[sample.id].categories) for sample in samples if sample.id in found]
    unknown = Counter(each for sample, given in pairs for each in given if each not in sample.class_ids)
    if not unknown:
        return
    problem = (
        f"{unknown.total():,} rows have a `category_id` that the benchmark lacks ({first_few(list(unknown))})"
    )
    places = [(len(s.classes), each) for s, given in pairs for each in set(given)]
    are_places = all(each.isdecimal() and int(each) <= count for count, each in places)
    if are_places or unknown.total() == sum(len(given) for _, given in pairs):
        raise UserError(
            f"{path}: {problem}. Write the `id` that the annotations give each category, and not its place "
            "in a list of classes."
        )
    yield f"{problem}. They have no part in AP."


def read_results(
    path: Path, rows: Iterable[Row], samples: Sequence[Sample], left_out: Collection[str]
) -> tuple[dict[str, Answer], list[str]]:
    """A COCO results list as answers, with warnings. In an image with no row, nothing was found."""
    data_sets = {sample.category for sample in samples}
    found = (is_results_list(path) and _plain_results(path, data_sets)) or _by_sample(rows, data_sets)
    unknown = sorted(found.keys() - {sample.id for sample in samples} - set(left_out))
    if len(unknown) == len(found):
        hint = "Give each row its `dataset`." if any(data_sets) else "Check the benchmark, split and source."
        raise UserError(
            f"{path}: none of its rows is of this split (its images are like {first_few(unknown)}, and the "
            f"split's like {first_few([sample.id for sample in samples])}). {hint}"
        )
    warnings = list(_unknown_categories(path, found, samples))
    if unknown:
        warnings.append(
            f"{len(unknown):,} of its images are unknown ({first_few(unknown)}), and are ignored."
        )
    without = [sample.id for sample in samples if sample.boxes and sample.id not in found]
    if len(without) > _MANY_WITHOUT * len(samples):
        warnings.append(
            f"{len(without):,} images with objects have no row ({first_few(without)}), so nothing was found "
            "in them. If the file covers a part, give a `source` with only those images."
        )
    answers = {}
    for sample in samples:
        own, classes = (
            found.pop(sample.id, _Found()),
            dict(zip(sample.class_ids, sample.classes, strict=True)),
        )
        labels = tuple(classes.get(each) or f"category {each}" for each in own.categories)
        answers[sample.id] = Answer(boxes=tuple(own.boxes), scores=tuple(own.scores), labels=labels)
        if not is_finite(answers[sample.id]):
            raise UserError(f"{path}: a row of the image {sample.id} holds NaN or infinity. Remove it.")
    return answers, warnings


# COCO results for the other tasks, where an image may have several samples.


def is_coco_result(fields: Mapping[str, Any]) -> bool:
    return "image_id" in fields and not fields.keys().isdisjoint(("bbox", "segmentation", "caption"))


def _by_image(rows: Sequence[Row], ids: Sequence[str], samples: Sequence[Sample]) -> list[list[str]]:
    """For each row, the samples of its image: by a COCO source's own ids, else by the image's name."""
    found = defaultdict(list)
    for sample in samples:
        name = image_key(sample.image)
        found[sample.coco_ids[0] if sample.coco_ids else name.lstrip("0") or name[-1:]].append(sample)
    chosen = []
    for row, image_id in zip(rows, ids, strict=True):
        shown = found.get(image_id) or found.get(image_key(image_id).lstrip("0"), [])
        category = str(row.fields.get("category_id"))
        chosen.append([s.id for s in shown if not s.coco_ids or s.coco_ids[1] in ("", category)])
    return chosen


def sample_ids(rows: Sequence[Row], samples: Sequence[Sample], left_out: Collection[str]) -> list[str]:
    """`image_id` is an image's id, or, as MDETR and its heirs write it, a sample's."""
    ids = []
    for row in rows:
        with within(row.place):
            ids.append(to_id(row.required("image_id")))
    by_image = _by_image(rows, ids, samples)
    has_coco_ids = any(sample.coco_ids for sample in samples)
    known = {*(sample.id for sample in samples), *left_out}
    as_samples = 0 if has_coco_ids else sum(map(known.__contains__, ids))
    as_images = sum(map(bool, by_image))
    if as_samples > as_images:
        if 2 * as_samples <= len(rows):
            raise UserError(f"{rows[0].path}: most `image_id`s are neither images nor samples of this split.")
        return ids
    for row, image_id, found in zip(rows, ids, by_image, strict=True):
        if len(found) > 1 or (as_samples == as_images and found and found != [image_id]):
            raise UserError(
                f"{row.place}: `image_id` {excerpt(image_id)} could mean several samples, "
                f"such as {' and '.join(list(dict.fromkeys([*found, image_id]))[:2])}. "
                "Give each row its sample's `id`, and xyxy `boxes`."
            )
    return [found[0] if found else f"image {image_id}" for image_id, found in zip(ids, by_image, strict=True)]


def merged_fields(rows: Sequence[Row], sample: Sample, task: str, *, multi_target: bool) -> dict[str, Any]:
    """One sample's detections, in our own format."""
    if task in CAPTION_TASKS:
        return {"answer": rows[-1].required("caption")}
    scores = [row.number("score") for row in rows] if all(row.has("score") for row in rows) else None
    if task == "mask" and all(row.has("segmentation") for row in rows):
        if not multi_target:
            return {"mask": rows[scores.index(max(scores)) if scores else 0].fields["segmentation"]}
        size = images.answer_frame(sample)
        shapes = [to_mask(structured(row.fields["segmentation"]), row.path.parent) for row in rows]
        union = masks.union([mask_at(shape, size) for shape in shapes], size)
        return {"mask": {"size": union.size, "counts": union.counts}}
    boxes = [geometry.from_xywh(*box) for row in rows for box in to_boxes(structured(row.required("bbox")))]
    return {"boxes": boxes, "scores": scores}


# COCO results, written out.


def result_rows(sample: Sample, prediction: Prediction) -> Iterator[dict[str, Any]]:
    """As pycocotools loads them. A label that is no class has no id, and is left out."""
    ids, image_id = (
        dict(zip(sample.classes, sample.class_ids, strict=True)),
        (sample.coco_ids or [sample.id])[0],
    )
    data_set = {"dataset": sample.category} if sample.category else {}
    for place, label in enumerate(prediction.labels if prediction.status == "ok" else ()):
        if label in ids:
            yield {
                **data_set,
                "image_id": as_number(image_id),
                "category_id": as_number(ids[label]),
                "bbox": geometry.to_xywh(prediction.boxes[place]),
                "score": prediction.scores[place] if prediction.scores else 1.0,
            }

"""COCO's annotations, and the files that refer to them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from refeval.benchmarks.source import Side, Source
from refeval.benchmarks.truth import truth_box, truth_mask
from refeval.core import geometry
from refeval.core.errors import UserError, excerpt, within
from refeval.core.geometry import Box, Polygon, Size
from refeval.core.records import Rle, Sample
from refeval.core.tasks import class_list
from refeval.files.json_files import read_document
from refeval.files.numbers import to_id, to_number
from refeval.files.rows import Row, column_name
from refeval.files.shapes import stated_size, to_numbers, to_polygons
from refeval.files.text import encoding_of

# COCO annotations, and the samples of the benchmarks that refer to one COCO object.


class Sentence(msgspec.Struct):
    sent_id: int | str
    sent: str
    raw: str = ""


def image_name(name: str) -> str:
    """Sources add an object's number to COCO's file name, or drop its ending."""
    match = re.fullmatch(r"(COCO_[a-z]+\d{4}_\d{12})(_\d+)?(\.jpg)?", name)
    if match:
        return f"{match[1]}.jpg"
    return name if re.search(r"\.\w{3,4}$", name) else f"{name}.jpg"


def size_group(box: Box) -> str:
    """Ref-L4's bounds on the square root of the area. By COCO's, nearly every target is large."""
    side = math.sqrt(max(geometry.area(box), 0))  # an inverted box is judged later, with the whole file
    return "size:small" if side < 128 else "size:medium" if side <= 256 else "size:large"


def length_group(expression: str) -> str:
    words = len(expression.split())
    return "words:1-2" if words <= 2 else "words:3-5" if words <= 5 else "words:6+"


def object_samples(
    base: Sample, task: str, box: Box, segmentation: Any, expressions: Iterable[tuple[object, str]]
) -> Iterator[Sample]:
    """One sample for each (id, text) of an object. `base` holds its image and `object_id`."""
    mask: Rle | None = None
    outline: tuple[Polygon, ...] = ()
    if task == "seg" and segmentation and isinstance(segmentation, list):
        outline = to_polygons(segmentation)
    elif task in ("mask", "seg") and base.size:
        mask = truth_mask(segmentation, base.size)
    boxes, size = (box,), size_group(box)
    for sample_id, text in expressions:
        groups = (size, length_group(text))
        yield msgspec.structs.replace(
            base, id=str(sample_id), expression=text, boxes=boxes, mask=mask, outline=outline, groups=groups
        )


# A COCO annotation file that names its expressions: MDETR's RefCOCO, or a user's own.

_HEAD_CHARACTERS = 1 << 16
_COCO_LIST = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]', re.IGNORECASE)

Fields = dict[str, Any]


class _Document(msgspec.Struct):
    images: list[Fields]
    annotations: list[msgspec.Raw]  # decoded an image at a time, since polygons take much room
    categories: list[Fields] = []


class _Link(msgspec.Struct):
    image_id: int | float | str


class CocoImage(NamedTuple):
    fields: Fields
    annotations: list[tuple[int, Fields]]  # each with its number in the file, from 1


class CocoFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self._document = read_document(path, _Document, encoding)
        self.categories = list(map(_folded, self._document.categories))
        with within(path):
            self.category_names = {to_id(each.get("id")): each.get("name") for each in self.categories}

    def images(self) -> Iterator[CocoImage]:
        numbers = defaultdict(list)
        for number, raw in enumerate(self._document.annotations, 1):
            with within(f"{self.path}, annotation {number}"):
                numbers[to_id(_decoded(raw, _Link).image_id)].append(number)
        with within(f"{self.path}, its images"):
            images = {to_id(fields.get("id")): fields for fields in map(_folded, self._document.images)}
            if len(images) < len(self._document.images):
                raise UserError("several have the same id. Give each its own.")
        if stray := next((key for key in numbers if key not in images), None):
            raise UserError(
                f"{self.path}, annotation {numbers[stray][0]}: no image has the id {excerpt(stray)}."
            )
        for key, fields in images.items():
            raws = ((number, self._document.annotations[number - 1]) for number in numbers[key])
            yield CocoImage(fields, [(number, _folded(_decoded(raw, Fields))) for number, raw in raws])


def _folded(fields: Fields) -> Fields:
    return {column_name(key): value for key, value in fields.items()}


def _decoded(raw: msgspec.Raw, shape: Any) -> Any:
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.ValidationError as error:
        raise UserError(f"not a COCO annotation ({error}).") from None


def says_crowd(fields: Mapping[str, Any]) -> bool:
    """CVAT, which adds `attributes`, sets `iscrowd` on every painted mask."""
    return str(fields.get("iscrowd")).lower() in ("1", "true") and "attributes" not in fields


def is_coco_file(path: Path, encoding: str | None) -> bool:
    """A list of rows under `annotations` is none, since it has no list of `images`."""
    # What does not decode is left to the reader, which names the place.
    with suppress(UnicodeError), path.open(encoding=encoding_of(path, encoding), errors="replace") as file:
        text = file.read(_HEAD_CHARACTERS)
        if not (text.lstrip().startswith("{") and _COCO_LIST.search(text)):
            return False
        wanted = {"images", "annotations"}
        has_link = False
        while text:
            wanted -= {name.lower() for name in _COCO_LIST.findall(text)}
            has_link |= '"image_id"' in text
            if has_link and not wanted:
                return True
            more = file.read(1 << 22)
            text = text[-200:] + more if more else ""  # a key may span two reads
    return False


# A COCO file as a detection benchmark.


def _by_number(sample: Sample) -> tuple[int, str]:
    return (int(sample.id), "") if sample.id.isdecimal() else (-1, sample.id)


def _classes(file: CocoFile, images: list[CocoImage]) -> dict[str, str]:
    """The classes' names by id. Roboflow adds a category that only heads the others, and has no object."""
    used = {to_id(fields.get("category_id")) for image in images for _, fields in image.annotations}
    heads = {fields.get("supercategory") for fields in file.categories}
    classes: dict[str, str] = {}
    for fields in file.categories:
        key, name = to_id(fields.get("id")), " ".join(str(fields.get("name") or "").split())
        if key not in used and name in heads and fields.get("supercategory") == "none":
            continue
        if not name or name in classes.values():
            raise UserError(f"the category {key} needs a name of its own.")
        classes[key] = name
    if not classes:
        raise UserError("it has no `categories`, which the task detect asks for.")
    return classes


def _add_object(sample: Sample, fields: Fields, classes: dict[str, str]) -> None:
    if (label := classes.get(to_id(fields.get("category_id")))) is None:
        raise UserError(f"no category has the id {excerpt(fields.get('category_id'))}.")
    box = truth_box(to_numbers(fields.get("bbox")))
    if says_crowd(fields):
        sample.crowds += ((label, box),)
        return
    if fields.get("id") == 0:
        sample.annotation_zero = len(sample.boxes)
    sample.areas += (geometry.area(box) if fields.get("area") is None else to_number(fields["area"]),)
    sample.boxes += (box,)
    sample.labels += (label,)


def detection_samples(path: Path, encoding: str | None) -> list[Sample]:
    """One for each image, by id, as pycocotools ranks them. Each is asked for all of the file's classes."""
    file = CocoFile(path, encoding)
    images, samples = [], []
    for image in file.images():
        for _, fields in image.annotations:
            fields.pop("segmentation", None)  # it takes much room
        images.append(image)
    with within(path):
        classes = _classes(file, images)
    names, ids = tuple(classes.values()), tuple(classes)
    expression = class_list(names)
    for number, image in enumerate(images, 1):
        row = Row(path, number, image.fields, unit="image")
        with within(row.place):
            key = to_id(row.required("id"))
            sample = Sample(id=key, image=row.text("file_name"), size=stated_size(row), coco_ids=(key, ""))
        sample.expression, sample.classes, sample.class_ids = expression, names, ids
        for position, fields in image.annotations:
            with within(f"{path}, annotation {position}"):
                _add_object(sample, fields, classes)
        sample.absent = not sample.boxes
        samples.append(sample)
    if samples and all(sample.absent for sample in samples):
        raise UserError(f"{path}: it has no annotation, so there is nothing to detect.")
    return sorted(samples, key=_by_number)


def read_instances(source: Source) -> list[Sample]:
    return detection_samples(source.files[0], source.encoding)


# The `refer` layout: a list of refs beside COCO's instances.json.


class Ref(Struct):
    ref_id: int
    image_id: int
    split: str
    ann_id: int | list[int | None] | None
    sentences: list[Sentence] = []


class _Image(Struct):
    id: int
    file_name: str
    width: Side
    height: Side


class _Annotation(Struct):
    id: int
    bbox: list[float]
    iscrowd: int = 0
    # Left undecoded: a split needs few of the file's 200,000.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Instances(Struct):
    images: list[_Image]
    annotations: list[_Annotation]


class _Referred(NamedTuple):
    place: str
    ref: Ref
    name: str
    size: Size
    targets: list[_Annotation]


def referred(source: Source, refs: list[Ref]) -> Iterator[_Referred]:
    refs_path, instances_path = source.files
    instances = read_document(instances_path, _Instances, source.encoding)
    images = {image.id: image for image in instances.images}
    annotations = {annotation.id: annotation for annotation in instances.annotations}
    for ref in refs:
        if ref.split != source.split.name or not ref.sentences:
            continue
        ids = ref.ann_id if isinstance(ref.ann_id, list) else [ref.ann_id]
        try:
            image = images[ref.image_id]  # a ref's own file name can carry a suffix
            targets = [annotations[number] for number in ids if number is not None and number != -1]
        except KeyError as error:
            raise UserError(
                f"{refs_path}: ref {ref.ref_id} names the image or annotation {error}, which "
                f"{instances_path} lacks. The two files must be of one release."
            ) from None
        place = f"{instances_path}, the target of ref {ref.ref_id}"
        yield _Referred(place, ref, image.file_name, (image.width, image.height), targets)

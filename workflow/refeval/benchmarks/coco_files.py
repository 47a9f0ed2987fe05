"""A COCO annotation file that names its expressions: MDETR's RefCOCO, or a user's own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from refeval.core.errors import UserError, excerpt, within
from refeval.files.json_files import read_document
from refeval.files.numbers import to_id
from refeval.files.rows import column_name
from refeval.files.text import encoding_of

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
        with within(path):
            self.category_names = {
                to_id(each.get("id")): each.get("name") for each in map(_folded, self._document.categories)
            }

    def images(self) -> Iterator[CocoImage]:
        numbers = defaultdict(list)
        for number, raw in enumerate(self._document.annotations, 1):
            with within(f"{self.path}, annotation {number}"):
                numbers[to_id(_decoded(raw, _Link).image_id)].append(number)
        with within(f"{self.path}, `images`"):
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
            text = (more := file.read(1 << 22)) and text[-200:] + more
    return False

"""Boxes, points and masks from the values of users' files and functions, and the files that those name."""

import base64
import binascii
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from refeval.core import images, limits, masks
from refeval.core.errors import UserError, excerpt
from refeval.core.geometry import Box, Point, Polygon, Size
from refeval.core.records import Rle
from refeval.files.json_files import loads
from refeval.files.numbers import to_number
from refeval.files.rows import Row

CORNERS = ("x1", "y1", "x2", "y2")  # the columns of a box in our own tables

_PYTHON_TO_JSON = str.maketrans("()'", '[]"')
# Python's `nan`, `inf` and the prefix of bytes. A run-length string has these letters, but no space.
_PYTHON_WORDS = re.compile(r"(?<=[\[( -])(?:nan|inf)(?=,|[\])]+(?:,|$))|(?<=: )b(?=')")
_NUMPY_ARRAY = re.compile(r"[\[\]\s\d.e+-]+")
_JSON_WORDS = {"nan": "NaN", "inf": "Infinity", "b": ""}
_BASE64_STARTS = ("data:image/", "iVBORw0KGgo")
_LARGEST_LABEL = 63  # an image that is nowhere brighter holds labels, not shades
_NULLS = ("", "null", "none", "nan", "na", "n/a")
_LONGEST_NAME = 255  # bytes, on every common file system
_LONGEST_PATH = 1024


def _as_json(text: str) -> Iterator[str]:
    """The text itself, then as JSON would spell it if it is numpy's or Python's."""
    yield text
    if _NUMPY_ARRAY.fullmatch(text):
        text = re.sub(r"(?<=[^\[\s])\s++(?!\])", ", ", re.sub(r"(?<=\d)\.(?!\d)", "", text))
    yield _PYTHON_WORDS.sub(lambda word: _JSON_WORDS[word[0]], text).translate(_PYTHON_TO_JSON)


def structured(value: Any) -> Any:
    """A list or an object that a table holds as text, in JSON or as pandas writes it."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.lower() in _NULLS:
        return None
    if not text.startswith(("[", "{", "(")):
        return text
    for spelling in _as_json(text):
        try:
            return loads(spelling)
        except json.JSONDecodeError:
            continue
    raise UserError(f"{excerpt(value)} is not valid JSON.")


def to_numbers(value: Any) -> list[float]:
    if not isinstance(value, list | tuple):
        raise UserError(f"{excerpt(value)} is not a list of numbers.")
    # JavaScript and pandas write NaN as null.
    return [float("nan") if item is None else to_number(item) for item in value]


def number_lists(value: Any) -> list[list[float]]:
    """A list of lists of numbers. One bare list counts as one, and `[[]]` as none."""
    if not isinstance(value, list | tuple):
        raise UserError(f"{excerpt(value)} is not a list. Write it in square brackets.")
    if value and not isinstance(value[0], list | tuple):
        return [to_numbers(value)]
    limits.check_limit(len(value), limits.SHAPES_PER_ANSWER, "shapes in a row")
    return [numbers for item in value if (numbers := to_numbers(item))]


def to_boxes(value: Any) -> tuple[Box, ...]:
    lists = number_lists(value)
    if any(len(numbers) != 4 for numbers in lists):
        raise UserError(f"{excerpt(value)}: a box is four numbers.")
    return tuple((x1, y1, x2, y2) for x1, y1, x2, y2 in lists)


def to_points(value: Any) -> tuple[Point, ...]:
    lists = number_lists(value)
    if any(len(numbers) != 2 for numbers in lists):
        raise UserError(f"{excerpt(value)}: a point is two numbers.")
    return tuple((x, y) for x, y in lists)


def _is_pairs(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(item, list) and len(item) == 2 for item in value)


def to_polygons(value: list[Any]) -> tuple[Polygon, ...]:
    """Polygons as COCO has them, or as lists of [x, y] pairs."""
    if _is_pairs(value):
        value = [value]
    flat = [[number for pair in item for number in pair] if _is_pairs(item) else item for item in value]
    polygons = tuple(number_lists(flat))
    limits.check_limit(sum(map(len, polygons)) // 2, limits.POLYGON_VERTICES, "vertices in a mask")
    return polygons


def to_rle(value: dict[str, Any]) -> Rle:
    size, counts = value.get("size"), value.get("counts")
    if not isinstance(size, list | tuple) or len(size) != 2 or not isinstance(counts, str | bytes | list):
        raise UserError("a run-length mask needs `size` ([height, width]) and `counts`.")
    height, width = _whole_numbers(size)
    if isinstance(counts, bytes):
        counts = counts.decode("latin-1")
    return masks.checked((width, height), counts if isinstance(counts, str) else _whole_numbers(counts))


def _whole_numbers(values: Any) -> list[int]:
    numbers = to_numbers(values)
    if not all(number.is_integer() for number in numbers):
        raise UserError(f"{excerpt(values)} must be whole numbers.")
    return [int(number) for number in numbers]


def mask_from_image(image: Image.Image) -> Rle:
    """Foreground is the opaque part of a cut-out, else any label but 0, else the brighter half."""
    masks.check_size(image.size)
    pixels = np.asarray(image.getchannel("A")) if "A" in image.getbands() else None
    if pixels is None or pixels.min() > 0:
        pixels = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))
        if image.mode == "P":
            grey = np.asarray(image.convert("L"))
            # A black-and-white palette may list white first; any other palette holds labels.
            pixels = grey if np.isin(grey, (0, 255)).all() else pixels > 0
        pixels = pixels.max(axis=2) if pixels.ndim == 3 else pixels
    holds_labels = pixels.dtype.kind != "f" and pixels.max() <= _LARGEST_LABEL
    return masks.from_array(pixels > (0 if holds_labels else pixels.max() / 2))


def read_mask_file(source: Path | bytes) -> Rle:
    with images.opened(source) as image:
        return mask_from_image(images.upright(image))


def mask_file(value: Any, folder: Path) -> Path | None:
    """The file that a `mask` value names, if it names one."""
    is_name = isinstance(value, str) and not value.startswith(_BASE64_STARTS)
    return find_file(value, [folder]) if is_name else None


def to_mask(value: Any, folder: Path) -> Rle | tuple[Polygon, ...]:
    """A mask from COCO RLE, a PNG (its path from `folder`, or base64), or polygons left to rasterise."""
    if isinstance(value, dict):
        return to_rle(value)
    if isinstance(value, list):
        return to_polygons(value)
    if not isinstance(value, str):
        raise UserError(f"{excerpt(value)} is not a mask; give COCO RLE, polygons or a PNG.")
    if file := mask_file(value, folder):
        return read_mask_file(file)
    try:
        return read_mask_file(base64.b64decode(value.rpartition(",")[2]))
    except (binascii.Error, ValueError):
        raise UserError("the mask's base64 text is damaged.") from None


def mask_at(mask: Rle | tuple[Polygon, ...], size: Size) -> Rle:
    """The mask for an image of this size. Masks are never resized to fit."""
    if not isinstance(mask, Rle):
        return masks.from_polygons(mask, size)
    if masks.size_of(mask) != size:
        swapped = " A run-length mask's `size` is [height, width]." if mask.size == size else ""
        raise UserError(
            "the mask's size is {}x{}, but the image's is {}x{}.".format(*masks.size_of(mask), *size)
            + swapped
        )
    return mask


def stated_size(row: Row, across: str = "width", down: str = "height") -> Size | None:
    """The image's size from a row's `width` and `height`, if it has them."""
    if not (row.has(across) or row.has(down)):
        return None
    width, height = _whole_numbers([row.number(across), row.number(down)])
    if min(width, height) < 1:
        raise UserError(f"an image cannot be {width}x{height} pixels.")
    limits.check_limit(width * height, limits.IMAGE_PIXELS, "pixels in an image")
    return (width, height)


def find_file(name: str, folders: Sequence[Path]) -> Path:
    """Try Windows's backslashes and macOS's split accents too. Where none exists, the first one tried."""
    slashed = name.replace("\\", "/")
    if len(name) > _LONGEST_PATH or any(len(n.encode()) > _LONGEST_NAME for n in slashed.split("/")):
        raise UserError(f"{excerpt(name)} is not a file's name: the name is too long.")
    if "\0" in name:
        raise UserError(f"{excerpt(name)} is not a file's name.")
    spellings = [name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    paths = [folder / spelling for folder in folders for spelling in spellings]
    return next(filter(os.path.isfile, paths), paths[0])  # Path.is_file raises on a name that is too long

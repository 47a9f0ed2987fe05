"""What an answer holds, before a family's scale, axis order and frame give it a place."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from refeval.core import limits
from refeval.core.geometry import Box, Point, Polygon, Size

_Item = TypeVar("_Item")

# Every repeat in this package's patterns is possessive or bounded, which keeps matching linear.
NUMBER = r"[-+]?+(?:\d++(?:\.\d*+)?+|\.\d++)(?:[eE][-+]?+\d++)?+"
_NUMBER = re.compile(NUMBER, re.ASCII)
_LONGEST_LIST = 40 * limits.SHAPES_PER_ANSWER  # characters
_RUNAWAY = 1e7  # no image is this large: the model is repeating a digit


class RawShapes(Struct, frozen=True, kw_only=True):
    boxes: tuple[Box, ...] = ()
    scores: tuple[float, ...] = ()  # empty, or one a box
    points: tuple[Point, ...] = ()
    pairs: tuple[Point, ...] = ()  # points only if points were asked for; else corners, or half a box
    polygons: tuple[Polygon, ...] = ()
    pngs: tuple[tuple[str, Box | None], ...] = ()  # base64, and the box that came with it
    rles: tuple[tuple[Size, str], ...] = ()  # the size, and `counts` as JSON
    named_axes: bool = False  # keys such as x_min told which number is x, and x now comes first
    scale: float | None = None  # the notation's own, as with a percent sign
    normalized: "RawShapes | None" = None  # the same shapes again, where the answer converts them itself
    absent: bool = False
    cut_off: bool = False


class TooManyShapesError(Exception):
    """The answer is past `limits.SHAPES_PER_ANSWER`."""


def capped(items: Iterable[_Item], per_shape: int = 1) -> list[_Item]:
    """List the items, giving up as soon as there are more than the allowed shapes could need."""
    most = per_shape * limits.SHAPES_PER_ANSWER
    listed = list(islice(items, most + 1))
    if len(listed) > most:
        raise TooManyShapesError
    return listed


def numbers_in(text: str) -> list[float]:
    """The numbers of one list, or none if any cannot be a coordinate."""
    if len(text) > _LONGEST_LIST:
        raise TooManyShapesError
    numbers = list(map(float, _NUMBER.findall(text)))
    return numbers if numbers and min(numbers) > -_RUNAWAY and max(numbers) < _RUNAWAY else []


def as_boxes(numbers: list[float]) -> list[Box]:
    return list(zip(numbers[::4], numbers[1::4], numbers[2::4], numbers[3::4], strict=False))

"""What an answer holds as written, and how a family's scale, axis order and frame map that to pixels."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from refeval.core import limits
from refeval.core.geometry import Box, Point, Polygon, Size, to_corners
from refeval.families import Family, covered_area, seen_size

_Item = TypeVar("_Item")

# Every repeat in this package's patterns is possessive or bounded, which keeps matching linear.
NUMBER = r"[-+]?+(?:\d++(?:\.\d*+)?+|\.\d++)(?:[eE][-+]?+\d++)?+"
_NUMBER = re.compile(NUMBER, re.ASCII)
_LONGEST_LIST = 40 * limits.SHAPES_PER_ANSWER  # characters
_RUNAWAY = 1e7  # no image is this large: the model is repeating a digit


class RawShapes(Struct, frozen=True, kw_only=True):
    boxes: tuple[Box, ...] = ()
    scores: tuple[float, ...] = ()  # empty, or one a box
    labels: tuple[str, ...] = ()  # likewise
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


class PixelMapping:
    """The mapping for one answer on one image."""

    def __init__(self, raw: RawShapes, family: Family, size: Size) -> None:
        self._size = size
        self._padded = family.frame == "padded"
        self._corner, self._extent = covered_area(family, size)
        self._offset = 0 if raw.scale else family.offset
        self._y_first = family.order == "yx" and not raw.named_axes
        self._box_format = "xyxy" if raw.named_axes else family.box_format
        self._vertex_y_first = family.polygon_order == "yx" and not raw.named_axes
        scale = raw.scale or family.scale
        self._units: tuple[float, float]
        if isinstance(scale, str):
            self._units = seen_size(family, self._extent)
        else:
            self._units = (scale, scale)

    def _along(self, axis: int, number: float) -> float:
        extent, units = self._extent[axis], self._units[axis]
        pixels = number + self._offset
        if extent != units:  # so that pixels come back exactly as written
            pixels = pixels * extent / units
        return float(pixels + self._corner[axis])

    def point(self, point: Point) -> Point:
        x, y = point[::-1] if self._y_first else point
        x, y = self._along(0, x), self._along(1, y)
        if self._padded:
            return (min(max(x, 0.0), float(self._size[0])), min(max(y, 0.0), float(self._size[1])))
        return (x, y)

    def box(self, box: Box) -> Box:
        box = to_corners(box, self._box_format)
        return self.point((box[0], box[1])) + self.point((box[2], box[3]))

    def polygon(self, polygon: Polygon) -> Polygon:
        """In pixels. It is not clipped, which would bend its edges."""
        firsts, seconds = polygon[::2], polygon[1::2]
        xs, ys = (seconds, firsts) if self._vertex_y_first else (firsts, seconds)
        pixels = list(polygon)
        pixels[::2] = [self._along(0, x) for x in xs]
        pixels[1::2] = [self._along(1, y) for y in ys]
        return pixels

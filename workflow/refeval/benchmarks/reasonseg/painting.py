"""ReasonSeg's truth, painted by OpenCV as its authors paint it. Other rasterisers give other pixels."""

from collections.abc import Sequence

import cv2
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from refeval.core import limits, masks
from refeval.core.errors import UserError
from refeval.core.geometry import Point, Size
from refeval.core.records import Rle

_TARGET, _IGNORED = 1, 255
_FARTHEST = 1_000_000  # pixels; OpenCV's fixed-point arithmetic overflows on far larger coordinates


class Shape(Struct):
    label: str
    points: list[Point]


def _paint(canvas: NDArray[np.uint8], shape: Shape, value: int) -> NDArray[np.uint8]:
    vertices = [np.array(shape.points).astype(np.int32)]
    cv2.polylines(canvas, vertices, True, (value,), 1)
    cv2.fillPoly(canvas, vertices, (value,))
    return canvas


def painted(shapes: Sequence[Shape], size: Size) -> tuple[Rle, Rle]:
    """The target and the ignored pixels. A smaller shape is painted over a larger one."""
    shapes = [shape for shape in shapes if shape.points and shape.label.lower() != "flag"]
    limits.check_limit(
        sum(len(shape.points) for shape in shapes), limits.POLYGON_VERTICES, "vertices in a mask"
    )
    if not all(np.abs(shape.points).max() < _FARTHEST for shape in shapes):
        raise UserError("a polygon's vertices are not finite, or lie far outside the image.")
    canvas = np.zeros(size[::-1], np.uint8)
    areas = [np.count_nonzero(_paint(np.zeros_like(canvas), shape, 1)) for shape in shapes]
    for index in np.argsort(areas, kind="stable")[::-1]:
        _paint(canvas, shapes[index], _IGNORED if "ignore" in shapes[index].label.lower() else _TARGET)
    return masks.from_array(canvas == _TARGET), masks.from_array(canvas == _IGNORED)

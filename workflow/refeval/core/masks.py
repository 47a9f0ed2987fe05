"""COCO run-length masks: making them, checking them, and measuring them without decoding.

pycocotools trusts its input. It is silent on masks of different sizes, and can hang or crash on
run lengths that do not add up, so whatever comes from outside passes through `checked` first.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from refeval.core import limits
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Point, Polygon, Size, clipped, from_xywh
from refeval.core.records import Rle

# pycocotools walks a polygon's edge in fifths of a pixel and keeps every step in memory.
_MAX_PERIMETER = 10_000_000


def _to_coco(mask: Rle) -> dict[str, Any]:
    return {"size": mask.size, "counts": mask.counts}


def _from_coco(mask: dict[str, Any]) -> Rle:
    return Rle((int(mask["size"][0]), int(mask["size"][1])), mask["counts"].decode("ascii"))


def size_of(mask: Rle) -> Size:
    return (mask.size[1], mask.size[0])


def check_size(size: Size) -> None:
    if min(size) < 1:
        raise UserError(f"a mask cannot be {size[0]}x{size[1]} pixels.")
    limits.check_limit(size[0] * size[1], limits.MASK_PIXELS, "pixels in a mask")


# A character of `counts` holds five bits of a number. Those from "0" to "O" end it, and have its sign too.
_KINDS = bytes(1 if 48 <= code < 80 else 0 if 80 <= code < 112 else 2 for code in range(256))
_DIGITS = bytes((code - 48 if code < 64 else code - 80) % 256 for code in range(256))
_GOES_ON, _ENDS, _FOREIGN = b"\0", b"\1", b"\2"


def run_lengths(mask: Rle) -> NDArray[np.int64]:
    """Unpack the counts, in which each run is stored as a change from two runs back."""
    characters = mask.counts.encode("utf-8", "replace")
    kinds = characters.translate(_KINDS)
    if _FOREIGN in kinds or not kinds.endswith(_ENDS):
        raise UserError("the mask's `counts` is not a COCO run-length string.")
    if _GOES_ON * 6 in kinds:
        raise UserError("the mask's `counts` holds a run longer than any mask.")
    is_start = np.frombuffer(_ENDS + kinds[:-1], bool)
    shifts = np.arange(0, 5 * len(kinds), 5)
    shifts -= np.maximum.accumulate(shifts * is_start)
    digits = np.frombuffer(characters.translate(_DIGITS), np.int8)
    runs: NDArray[np.int64] = np.add.reduceat(digits << shifts, is_start.nonzero()[0])
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs


def _check_runs(runs: NDArray[np.int64], size: Size) -> None:
    pixels = size[0] * size[1]
    if not runs.size or runs.min() < 0 or runs.max() > pixels or runs.sum() != pixels:
        raise UserError(f"the mask's runs do not add up to its {size[0]}x{size[1]} pixels.")


def from_runs(runs: NDArray[np.int64], size: Size) -> Rle:
    """From trusted run lengths, column by column, background first."""
    width, height = size
    return _from_coco(coco.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width))


def _without_empty_runs(runs: NDArray[np.int64]) -> NDArray[np.int64]:
    """pycocotools sizes its buffers for masks in which only the first run can be empty."""
    if runs[1:].all():
        return runs
    edges, repeats = np.unique(runs.cumsum()[:-1], return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < runs.sum())]
    return np.asarray(np.diff(edges, prepend=0, append=runs.sum()), np.int64)


def checked(size: Size, counts: str | Sequence[int]) -> Rle:
    """Make a mask from untrusted counts, compressed or not."""
    check_size(size)
    try:
        runs = run_lengths(Rle(size, counts)) if isinstance(counts, str) else np.array(counts, np.int64)
    except OverflowError:
        raise UserError("the mask's `counts` holds a run longer than any mask.") from None
    _check_runs(runs, size)
    if isinstance(counts, str) and runs[1:].all():
        return Rle((size[1], size[0]), counts)
    return from_runs(_without_empty_runs(runs), size)


def empty(size: Size) -> Rle:
    return from_runs(np.array([size[0] * size[1]]), size)


def from_array(pixels: NDArray[Any]) -> Rle:
    """Encode a height by width array; whatever is not zero is foreground."""
    size = (pixels.shape[1], pixels.shape[0])
    check_size(size)
    flat = pixels.astype(bool).ravel(order="F")
    edges = np.flatnonzero(np.diff(flat, prepend=False))
    return from_runs(np.diff(edges, prepend=0, append=flat.size), size)


def to_array(mask: Rle) -> NDArray[np.bool_]:
    runs = run_lengths(mask)
    return np.repeat(np.arange(runs.size) % 2 == 1, runs).reshape(mask.size, order="F")


def resized(mask: Rle, size: Size) -> Rle:
    """The mask at another size, by nearest pixel."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(size[::-1], mask.size, strict=True)
    )
    return from_array(to_array(mask)[np.ix_(rows, columns)])


def laid_on(mask: Rle, size: Size) -> Rle:
    """The mask in the top left corner of an image of another size: cut or padded, and not resized."""
    pixels, frame = to_array(mask), np.zeros(size[::-1], bool)
    frame[: pixels.shape[0], : pixels.shape[1]] = pixels[: size[1], : size[0]]
    return from_array(frame)


def from_polygons(polygons: Sequence[Polygon], size: Size) -> Rle:
    """Rasterise as COCO does. A polygon of under three vertices covers nothing."""
    check_size(size)
    limits.check_limit(sum(map(len, polygons)) // 2, limits.POLYGON_VERTICES, "vertices in a mask")
    if any(len(polygon) % 2 for polygon in polygons):
        raise UserError("a polygon has an odd count of numbers; write x, y, x, y, ...")
    solid = [list(polygon) for polygon in polygons if len(polygon) >= 6]
    if not solid:
        return empty(size)
    numbers = np.concatenate([np.zeros(2), *solid])
    if not np.abs(np.diff(numbers.reshape(-1, 2), axis=0)).sum() <= _MAX_PERIMETER:
        raise UserError("a polygon's vertices are not finite, or lie far outside the image.")
    return union([_from_coco(part) for part in coco.frPyObjects(solid, size[1], size[0])], size)


def from_boxes(boxes: Sequence[Box], size: Size) -> Rle:
    """Fill the boxes in, as far as they lie in the image."""
    polygons = []
    for box in boxes:
        x1, y1, x2, y2 = clipped(box, size)
        if x1 < x2 and y1 < y2:
            polygons.append([x1, y1, x2, y1, x2, y2, x1, y2])
    return from_polygons(polygons, size)


def _merge(parts: Sequence[Rle], size: Size, *, intersect: bool) -> dict[str, Any]:
    for part in parts:
        if size_of(part) != size:
            raise UserError("a mask is {}x{} where {}x{} is needed.".format(*size_of(part), *size))
    merged: dict[str, Any] = coco.merge([_to_coco(part) for part in parts], intersect=intersect)
    return merged


def union(parts: Sequence[Rle], size: Size) -> Rle:
    return _from_coco(_merge(parts, size, intersect=False)) if parts else empty(size)


def without(mask: Rle, removed: Rle) -> Rle:
    """The mask less the pixels of another."""
    runs = run_lengths(removed)
    rest = from_runs(runs[1:] if runs[0] == 0 else np.insert(runs, 0, 0), size_of(removed))
    return _from_coco(_merge([mask, rest], size_of(removed), intersect=True))


def area(mask: Rle) -> int:
    return int(coco.area(_to_coco(mask)))


def overlap(predicted: Rle, truth: Rle) -> tuple[int, int]:
    """The pixels in the intersection and in the union."""
    shared = int(coco.area(_merge([predicted, truth], size_of(truth), intersect=True)))
    return shared, area(predicted) + area(truth) - shared


def bounding_box(mask: Rle) -> Box:
    return from_xywh(*coco.toBbox(_to_coco(mask)).tolist())


def covers(mask: Rle, points: Sequence[Point], to_pixel: Callable[[float], int] = round) -> list[bool]:
    """Whether each point is a foreground pixel. By default a coordinate is rounded half to even."""
    height, width = mask.size
    ends = run_lengths(mask).cumsum()

    def covered(x: float, y: float) -> bool:
        if not (math.isfinite(x) and math.isfinite(y)):
            return False
        column, row = to_pixel(x), to_pixel(y)
        is_inside = 0 <= column < width and 0 <= row < height
        return is_inside and bool(np.searchsorted(ends, column * height + row, side="right") % 2)

    return [covered(*point) for point in points]

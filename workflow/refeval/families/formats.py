"""Coordinate formats: the size at which a model sees an image, naming a format, and listing them all."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from refeval.core.geometry import Point, Size
from refeval.families.family import Family, Spec
from refeval.families.table import DEFAULT_FAMILY, FAMILIES, get_family

CELL = 28  # pixels along the side of one image token, for Qwen2.5-VL and for Claude
PIXEL_LIMITS = ("min_pixels", "max_pixels")
_NO_LIMITS = {"min_pixels": 1, "max_pixels": 10**10}
_FORMAT_FIELDS = (
    *("syntax", "order", "box_format", "polygon_order"),
    *("scale", "offset", "frame", "resize", "png_covers"),
)
_BOX_FORMATS = {
    "xyxy": "",
    "xywh": ", with a box as its top left corner and its size",
    "cxcywh": ", with a box as its centre and its size",
    "xxyy": ", with a box as its two ends along one axis and then the other",
    "reversed": ", with a box's bottom right corner first",
}

# Each is listed again with the other axis order, except where Gemini's name covers that.
_FORMATS: tuple[dict[str, Any], ...] = (
    {"base": "generic-unit"},
    {"base": "generic-pixel"},
    {"base": "qwen3-vl"},
    {"base": "qwen2.5-vl"},
    {"base": "gemini"},
    {"base": "llava-1.5"},
    {"base": "claude"},
    {"base": "generic-unit", "scale": 100},
    {"base": "qwen2.5-vl", "max_pixels": 1_003_520},  # the default of transformers' processor
    {"base": "qwen2.5-vl", "min_pixels": 1_024 * CELL**2},  # what llama.cpp advises
    {"base": "claude", "max_pixels": 4_784 * CELL**2, "max_edge": 2_576},  # from Claude 4.7
    {"base": "llava-1.5", "frame": "cropped"},  # as transformers' processor has it
    {"base": "qwen3-vl", "frame": "padded"},
    {"base": "generic-unit", "scale": 100, "frame": "padded"},
    {"base": "generic-pixel", "frame": "padded"},
)


def _rounded_to_cells(size: Size, cell: int) -> Size:
    return (max(1, round(size[0] / cell)) * cell, max(1, round(size[1] / cell)) * cell)


def _qwen_size(size: Size, min_pixels: int, max_pixels: int, cell: int) -> Size:
    width, height = max(1, size[0]), max(1, size[1])
    rounded = _rounded_to_cells(size, cell)
    # The order of the divisions is the processor's: another can round to a different cell.
    if math.prod(rounded) > max_pixels:
        shrink = math.sqrt(width * height / max_pixels)
        columns, rows = (max(1, math.floor(side / shrink / cell)) for side in (width, height))
    elif math.prod(rounded) < min_pixels:
        grow = math.sqrt(min_pixels / (width * height))
        columns, rows = (math.ceil(side * grow / cell) for side in (width, height))
    else:
        return rounded
    return (columns * cell, rows * cell)


@lru_cache(maxsize=4096)
def _claude_size(size: Size, max_edge: int, max_pixels: int) -> Size:
    longest = max(*size, 1)

    def with_long_edge(edge: int) -> Size:
        return (max(1, round(size[0] * edge / longest)), max(1, round(size[1] * edge / longest)))

    def too_large(edge: int) -> bool:
        return math.prod(math.ceil(side / CELL) * CELL for side in with_long_edge(edge)) > max_pixels

    return with_long_edge(bisect_left(range(1, min(longest, max_edge) + 1), True, key=too_large))


def seen_size(family: Family, size: Size) -> Size:
    """The frame that the family's pixel coordinates refer to, padding and cropping aside."""
    if family.frame != "resized":
        return size
    if family.seen_size:
        return family.seen_size
    if family.resize == "claude":
        return _claude_size((size[0], size[1]), family.max_edge, family.max_pixels)
    return _qwen_size(size, family.min_pixels, family.max_pixels, family.cell)


def covered_area(family: Family, size: Size) -> tuple[Point, Size]:
    """The corner and size of the part of the plane that the model sees, in the image's pixels."""
    width, height = size
    if family.frame == "padded":
        side = max(size)
        return (-((side - width) // 2), -((side - height) // 2)), (side, side)
    if family.frame == "cropped":
        side = min(size)
        return ((width - side) / 2, (height - side) / 2), (side, side)
    return (0, 0), size


def sent_size(family: Family, size: Size) -> Size:
    """The size to send. Every server rounds to cells alike, but their limits differ, so we apply those."""
    seen = seen_size(family, size)
    only_rounded = (
        family.resize == "qwen" and not family.seen_size and seen == _rounded_to_cells(size, family.cell)
    )
    return size if only_rounded else seen


def resizes_as_qwen(family: Family) -> bool:
    return family.frame == "resized" and family.resize == "qwen" and not family.seen_size


def within_limits(family: Family, limits: Mapping[str, int]) -> Family:
    """The family whose frame is the image fitted to these `PIXEL_LIMITS`. A limit of its own gives way."""
    if not resizes_as_qwen(family):
        own = {"max_pixels": family.max_pixels} if family.frame == "resized" else {}
        family = replace(family, frame="resized", resize="qwen", cell=1, seen_size=None)
        limits = {**_NO_LIMITS, **own, **limits}
    lowest = limits.get("min_pixels") or min(family.min_pixels, limits.get("max_pixels", family.max_pixels))
    highest = limits.get("max_pixels") or max(family.max_pixels, lowest)
    return replace(family, min_pixels=lowest, max_pixels=highest)


def _limits(family: Family) -> dict[str, object]:
    if family.frame != "resized":
        return {}
    if family.seen_size:
        return {"seen_size": "{}x{}".format(*family.seen_size)}
    if family.resize == "claude":
        return {"max_edge": family.max_edge, "max_pixels": family.max_pixels}
    return {"min_pixels": family.min_pixels, "max_pixels": family.max_pixels}


def describe(family: Family) -> str:
    """The name, with whatever else it takes to repeat its coordinate format: `qwen3-vl(order=yx)`."""
    base = get_family(family.name if family.name in FAMILIES else DEFAULT_FAMILY)
    changed = {
        key: getattr(family, key) for key in _FORMAT_FIELDS if getattr(family, key) != getattr(base, key)
    }
    if family.frame == "resized" and family.cell != base.cell:
        changed["cell"] = family.cell
    details = ",".join(f"{key}={value}" for key, value in (changed | _limits(family)).items())
    return f"{family.name}({details})" if details else family.name


def resizing_in_words(family: Family) -> str | None:
    if family.frame != "resized":
        return None
    if family.seen_size:
        return "{}x{} pixels".format(*family.seen_size)
    if family.resize == "claude":
        return f"at most {family.max_pixels:,} pixels, with no side over {family.max_edge:,}"
    cells = f", in cells of {family.cell}x{family.cell}" if family.cell > 1 else ""
    if family.min_pixels == _NO_LIMITS["min_pixels"]:
        return f"at most {family.max_pixels:,} pixels{cells}"
    if family.max_pixels == _NO_LIMITS["max_pixels"]:
        return f"at least {family.min_pixels:,} pixels{cells}"
    return f"between {family.min_pixels:,} and {family.max_pixels:,} pixels{cells}"


def in_words(family: Family) -> str:
    """The coordinate format, for a reader who knows no family's name."""
    frame = {
        "original": "the image",
        "resized": f"the image resized to {resizing_in_words(family)}",
        "padded": "the image padded to a square",
        "cropped": "the image's central square",
    }[family.frame]
    units = "in pixels of" if family.scale == "pixel" else f"from 0 to {family.scale:g} across"
    offset = f", plus {family.offset:g}" if family.offset else ""
    return f"({', '.join(family.order)}) {units} {frame}{offset}{_BOX_FORMATS[family.box_format]}"


def own_syntax(family: Family, task: str | None = None) -> dict[str, Any]:
    """The field that keeps a pair of numbers a point, or a corner, when another format is read."""
    matters = not family.gives_boxes or (task == "point" and family.syntax == "boxes")
    return {"syntax": family.syntax} if matters else {}


def coordinate_formats(family: Family) -> list[Spec]:
    """Every distinct coordinate format, best known first, as specs for `get_family`."""
    swapped = [
        {**spec, "order": "yx"} for spec in _FORMATS if spec not in ({"base": "qwen3-vl"}, {"base": "gemini"})
    ]
    specs = [spec | own_syntax(family) for spec in (*_FORMATS, *swapped)]
    return [spec["base"] if len(spec) == 1 else spec for spec in specs]

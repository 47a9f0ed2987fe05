"""Checked boxes and masks from a benchmark's rows."""

import math
from collections.abc import Sequence
from typing import Any

from refeval.core import geometry
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Size
from refeval.core.records import Rle
from refeval.files.shapes import mask_at, to_polygons, to_rle


def truth_box(xywh: Sequence[float]) -> Box:
    if len(xywh) != 4 or not all(map(math.isfinite, xywh)) or min(xywh[2:]) < 0:
        raise UserError(f"the box {list(xywh)} is not x, y, width, height.")
    return geometry.from_xywh(*xywh)


def finite_boxes(boxes: Sequence[Box]) -> tuple[Box, ...]:
    """Refuse NaN and infinity, which JSON may hold if Python wrote it."""
    for box in boxes:
        if not all(map(math.isfinite, box)):
            raise UserError(f"the box {list(box)} is not four finite numbers.")
    return tuple(boxes)


def truth_mask(segmentation: Any, size: Size) -> Rle:
    if not segmentation:
        raise UserError("the object has no segmentation.")
    return mask_at(
        to_rle(segmentation) if isinstance(segmentation, dict) else to_polygons(segmentation), size
    )

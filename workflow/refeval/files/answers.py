"""An answer from the fields of a predictions row, or of what a user's function returned."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from refeval.core.errors import UserError, excerpt
from refeval.core.records import Answer, Rle
from refeval.files.numbers import to_flag
from refeval.files.shapes import structured, to_boxes, to_mask, to_numbers, to_points

ANSWER_FIELDS = ("answer", "boxes", "points", "mask")


def _shapes(value: Any, length: int) -> Any:
    """A bare NaN stays one, so that it is warned of as any other is."""
    is_nan = isinstance(value, str | float) and str(value).strip().lower() == "nan"
    return [math.nan] * length if is_nan else structured(value)


def answer_from_fields(fields: Mapping[str, Any], folder: Path) -> Answer:
    """Null stays None, which is unreadable; an empty list stays empty, which is "nothing there"."""
    if not any(name in fields for name in (*ANSWER_FIELDS, "absent")):
        raise UserError(f"needs one of {', '.join(ANSWER_FIELDS)} (found: {excerpt(list(fields), 120)}).")
    text = fields.get("answer")
    answer = Answer(text=text if text is None or isinstance(text, str) else json.dumps(text))
    if (boxes := _shapes(fields.get("boxes"), 4)) is not None:
        answer.boxes = to_boxes(boxes)
    if (points := _shapes(fields.get("points"), 2)) is not None:
        answer.points = to_points(points)
    if (scores := structured(fields.get("scores"))) is not None and (shapes := answer.boxes or answer.points):
        answer.scores = tuple(to_numbers(scores if isinstance(scores, list) else [scores]))
        if len(answer.scores) != len(shapes):
            raise UserError(f"{len(answer.scores)} `scores` for {len(shapes)} boxes; give one each.")
    if (mask := structured(fields.get("mask"))) is not None:
        shape = to_mask(mask, folder)
        answer.mask, answer.polygons = (shape, None) if isinstance(shape, Rle) else (None, shape)
    if fields.get("absent") not in (None, ""):
        answer.absent = to_flag(fields["absent"])
    return answer


def is_finite(answer: Answer) -> bool:
    lists = (*(answer.boxes or ()), *(answer.points or ()), *(answer.polygons or ()), answer.scores or ())
    return all(math.isfinite(number) for numbers in lists for number in numbers)

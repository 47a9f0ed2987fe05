"""Answers and predictions as Ref-Adv's scripts read and write them."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from refeval.core import geometry, images
from refeval.core.geometry import Box, Size
from refeval.core.records import Prediction, Sample
from refeval.files.rows import Row
from refeval.files.shapes import structured
from refeval.metrics.boxes import chosen_box, exported_points
from refeval.parsing.official import to_box
from refeval.parsing.parser import Parser
from refeval.parsing.raw_shapes import RawShapes

_OPENING = re.compile(r"[\[{]")
_LONGEST_TAIL = 20_000  # characters in which unfenced JSON is sought; each bracket costs a parse


def _json_texts(text: str) -> Iterator[str]:
    """The fenced blocks from the last, then whatever runs from a bracket to the end."""
    for block in reversed(text.split("```")[1:-1:2]):
        yield block[4:] if block[:4].lower() == "json" else block
    tail = text.rstrip()[-_LONGEST_TAIL:]
    if tail.endswith(("]", "}")):
        yield from (tail[found.start() :] for found in _OPENING.finditer(tail))


def _first_box(value: Any) -> Box | None:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return to_box(value) or next(filter(None, map(_first_box, inner)), None)


def _written_box(text: str) -> Box | None:
    for candidate in _json_texts(text):
        with contextlib.suppress(ValueError, RecursionError):
            return _first_box(json.loads(candidate))
    return None


def parse_json(text: str, sample: Sample, parser: Parser) -> Prediction:
    """The scale is the family's, but pixels are those of the original image: no resize is undone."""
    box = _written_box(text)
    if box is None:
        return Prediction(status="unparsed")
    if parser.family.scale == "pixel" and not parser.has_read_as:
        return Prediction(status="ok", boxes=(box,))
    return parser.to_pixels(RawShapes(boxes=(box,)), images.answer_frame(sample))


def _inside(box: Box, size: Size) -> Box:
    x1, y1, x2, y2 = (min(max(value, 0.0), side) for value, side in zip(box, size * 2, strict=True))
    return geometry.sorted_corners((x1, y1, x2, y2))


def sort_and_clip(prediction: Prediction, sample: Sample) -> Prediction:
    size = images.answer_frame(sample)
    return replace(prediction, boxes=tuple(_inside(box, size) for box in prediction.boxes))


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]]:
    """An empty list is a failure to read a box, and does not say that nothing is there."""
    return {sample_id: {"boxes": structured(row.fields["pred_box_xyxy_first"]) or None}}


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    if task == "point":
        return {"row_idx": sample_id, "points": exported_points(prediction), "status": prediction.status}
    box = chosen_box(prediction)
    return {
        "row_idx": sample_id,
        "pred_box_xyxy_first": box or (),
        "parse_error": "" if box else "no_bbox_found",
    }

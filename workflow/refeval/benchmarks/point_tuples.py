"""Answers as RoboPoint's and RoboRefer's scripts read and write them: `[(x, y), ...]`."""

import math
import re
from itertools import islice
from typing import Any

from refeval.core import geometry, images, limits
from refeval.core.geometry import Box, Point
from refeval.core.records import Prediction, Sample
from refeval.files.rows import Row
from refeval.metrics.boxes import exported_points
from refeval.parsing.official import to_coordinates
from refeval.parsing.parser import Parser

_NUMBER = r"[-+]?+\d++\.?+\d*+"
_TUPLE = re.compile(rf"\(({_NUMBER}(?:,\s*+{_NUMBER})*+)\)")


def without_format_request(question: str) -> str:
    """The question, without the sentences that only say how to write the tuples."""
    return question.partition("Your answer should be formatted")[0].strip()


def parse_tuples(text: str, sample: Sample, parser: Parser) -> Prediction | None:
    """Only round brackets are read. Numbers with a decimal point are fractions, and integers pixels."""
    if parser.has_read_as:
        return None
    size = images.answer_frame(sample)
    sent = parser.sent_size(size) if parser.has_stated_limits else size
    pixel = (size[0] / sent[0], size[1] / sent[1])
    points: list[Point] = []
    boxes: list[Box] = []
    for found in islice(_TUPLE.finditer(text), limits.SHAPES_PER_ANSWER):
        written = found[1].split(",")
        numbers = to_coordinates(written) or []
        across, down = size if "." in (found[1] if len(written) == 2 else written[0]) else pixel
        if len(numbers) == 2:
            points.append((numbers[0] * across, numbers[1] * down))
        elif len(numbers) == 4:
            boxes.append(geometry.scale_box((numbers[0], numbers[1], numbers[2], numbers[3]), across, down))
    points += map(geometry.centre, boxes)
    return Prediction(status="ok" if points else "unparsed", points=tuple(points), boxes=tuple(boxes))


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]] | None:
    if "question_id" not in row.fields:  # then `text` is the expression
        return None
    if "pred_points" in row.fields:  # our export, whose text is not in the model's format
        return {sample_id: {"points": row.fields["pred_points"]}}
    return {sample_id: {"answer": row.fields["text"]}}


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    """The text is in whole pixels, which the scripts take as they are."""
    points = exported_points(prediction) if prediction.status == "ok" else []
    text = str([(math.trunc(x), math.trunc(y)) for x, y in points])
    is_read = prediction.status in ("ok", "abstained")
    return {"question_id": sample_id, "text": text, "pred_points": points if is_read else None}

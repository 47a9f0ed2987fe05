"""Reading and scoring GroundingME, and its authors' formats."""

import contextlib
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from msgspec import Struct, structs

from refeval.benchmarks.source import Side, Source, embedded_samples
from refeval.core import geometry, images
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import convert
from refeval.files.rows import Row
from refeval.metrics.boxes import exported_points, measure_precise_boxes
from refeval.metrics.measurement import Measurement, absent, has_status
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.official import to_box
from refeval.parsing.parser import Parser
from refeval.parsing.raw_shapes import RawShapes

# GroundingME: Parquet shards that hold their images. Every row states its image's size.


class _Row(Struct):
    id: int | str
    description: str
    bbox: list[float] | None
    subtask_l1: str
    subtask_l2: str | None
    width: Side
    height: Side


def _sample(source: Source, position: int, fields: dict[str, Any]) -> Sample:
    row = convert(fields, _Row)
    is_rejection = row.subtask_l1 == "Rejection"
    return Sample(
        id=str(row.id),
        image=str(row.id),  # the rows do not name their images
        size=(row.width, row.height),
        expression=row.description,
        boxes=() if is_rejection else (source.row_box(row.bbox or (), str(row.id)),),
        absent=is_rejection,
        groups=(row.subtask_l1, *([f"{row.subtask_l1} {row.subtask_l2}"] if row.subtask_l2 else [])),
    )


def read_groundingme(source: Source) -> Iterator[Sample]:
    return embedded_samples(source, _sample)


# GroundingME: one box or none, with the rejections pooled among the rest.

_ZEROS = re.compile(r"[\[(]\s*+0[.0]*+(?:\s*+,\s*+0[.0]*+){3}\s*+[\])]")


def _strictly(prediction: Prediction) -> Prediction:
    """A rejection must be stated. Zeros are the script's stand-in for an answer that it cannot read."""
    is_zeros = prediction.status == "abstained" and _ZEROS.search(prediction.text or "")
    return Prediction(status="ok", boxes=((0, 0, 0, 0),)) if is_zeros else prediction


def measure_groundingme(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """To the authors' script, what cannot be read is a rejection, and a row without an answer is left out."""
    if not options.official:
        return measure_precise_boxes(samples, list(map(_strictly, predictions)), options)
    outcomes = measure_precise_boxes(samples, predictions, options).outcomes
    as_read = [Prediction(status="abstained") if p.status == "unparsed" else p for p in predictions]
    theirs = measure_precise_boxes(samples, as_read, options)
    answered = ~has_status(predictions, "failed", "missing")
    overlaps = theirs.metric("IoU").terms[answered & ~absent(samples), 0]
    metrics = [metric.only(answered) for metric in theirs.metrics]
    return replace(theirs, metrics=metrics, outcomes=outcomes, overlaps=overlaps)


# Answers and results as GroundingME's script reads and writes them.

_FOUR_NUMBERS = re.compile(r"[\s,]++".join([r"(-?(?<!\d)\d++(?:\.\d++)?+)"] * 4))


def parse_box(text: str, sample: Sample, parser: Parser) -> Prediction:
    """`bbox_2d` of the text from the first brace to the last, else the last run of four numbers."""
    box = None
    with contextlib.suppress(ValueError, LookupError, RecursionError):
        written = json.loads(text[text.index("{") : text.rindex("}") + 1])["bbox_2d"]
        if written is None:
            return Prediction(status="abstained")
        box = to_box(written)
    if box is None and (last := deque(_FOUR_NUMBERS.finditer(text), maxlen=1)):
        box = to_box(last[0].groups())
    if box is None:
        return Prediction(status="unparsed")
    if parser.has_read_as or (parser.has_stated_limits and parser.family.scale == "pixel"):
        return parser.to_pixels(RawShapes(boxes=(box,)), images.answer_frame(sample))
    return Prediction(status="ok", boxes=(box,))


def better_scale(prediction: Prediction, sample: Sample) -> Prediction:
    """The script tries the numbers as pixels and as normalised, and lets the truth choose."""
    box = geometry.most_confident(prediction.boxes, prediction.scores)
    if not any(box):
        return structs.replace(prediction, status="abstained", boxes=(), scores=())
    if sample.absent:
        return prediction
    scale = 1 if max(box) <= 1 else 999
    x1, y1, x2, y2 = (v / scale * side for v, side in zip(box, images.answer_frame(sample) * 2, strict=True))
    best = max((box, (x1, y1, x2, y2)), key=lambda candidate: geometry.iou(candidate, sample.boxes[0]))
    return structs.replace(prediction, boxes=(best,), scores=())


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]] | None:
    """The raw response, since the script's `pred_bbox` was chosen by the truth."""
    return {sample_id: {"answer": row.fields["response"]}} if "subtask_l1" in row.fields else None


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    """Zeros stand for both "nothing" and an unreadable answer, so `absent` and `status` are added."""
    row = {"id": sample_id, "absent": prediction.status == "abstained", "status": prediction.status}
    if task == "point":
        return row | {"points": exported_points(prediction)}
    boxes = prediction.boxes if prediction.status == "ok" else ()
    return row | {"pred_bbox": geometry.most_confident(boxes, prediction.scores) if boxes else (0, 0, 0, 0)}

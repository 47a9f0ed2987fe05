"""Reading and scoring GSEval, and its authors' format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from msgspec import Struct

from refeval.benchmarks.source import Source, typed_rows
from refeval.core import masks
from refeval.core.errors import within
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.files.shapes import to_rle
from refeval.metrics.boxes import chosen_box, measure_boxes
from refeval.metrics.masks import measure_masks
from refeval.metrics.measurement import Measurement, has_status
from refeval.metrics.scorer import ScoringOptions

# GSEval: one JSON Lines file. Each mask states its image's size.

# The authors never name the classes; this order reproduces the rows of their paper.
_CLASSES = {1: "stuff", 2: "part", 3: "multi", 4: "single"}


class _Row(Struct):
    idx: int | str
    image_path: str
    class_id: Literal[1, 2, 3, 4]
    caption: str
    box: Box
    segmentation: dict[str, Any]


def read_gseval(source: Source) -> Iterator[Sample]:
    for place, row in typed_rows(source.files[0], _Row, source.encoding):
        with within(place):
            boxes = (source.box(row.box),)
            mask = to_rle(row.segmentation)
        yield Sample(
            id=str(row.idx),
            image=row.image_path.rpartition("/")[2],
            size=masks.size_of(mask),
            expression=row.caption,
            boxes=boxes,
            mask=mask if source.task == "mask" else None,
            groups=(_CLASSES[row.class_id],),
        )


# GSEval: the usual metrics, less the rows that the authors' script drops under `official`.


def measure_gseval_boxes(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_boxes(samples, predictions, options)
    if not options.official:
        return measured
    # The script drops a missing row from the overall score, and keeps it in its class.
    present = ~has_status(predictions, "missing")
    overall = [metric.only(present) for metric in measured.metrics]
    return replace(measured, metrics=overall, group_metrics=measured.metrics)


def measure_gseval_masks(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_masks(samples, predictions, options)
    if not options.official:
        return measured
    decoded = has_status(predictions, "ok", "abstained")
    overlaps = measured.metric("gIoU").terms[decoded, 0]
    return replace(measured, metrics=[metric.only(decoded) for metric in measured.metrics], overlaps=overlaps)


# Predictions as GSEval's script takes them.


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    if task == "mask":
        is_read = prediction.status in ("ok", "abstained")
        return {"idx": sample_id, "predicted_segmentation": prediction.mask if is_read else None}
    box = () if prediction.status == "abstained" else chosen_box(prediction)
    return {"idx": sample_id, "predicted_box": box}

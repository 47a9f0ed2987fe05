"""Reading and scoring Ref-L4, and its authors' format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from refeval.benchmarks.coco import size_group
from refeval.benchmarks.source import Side, Source, shard_rows
from refeval.core.errors import within
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import convert
from refeval.metrics.boxes import chosen_box, exported_points
from refeval.metrics.measurement import Measurement, class_mean, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions

# COCO's classes as Objects365 numbers them, for Ref-L4's mean over classes.

# The authors' table. It also joins bus with bird, bowl with potted plant, and cake with dining table.
# fmt: off
_OBJECTS365_OF_COCO = {
    1: 1, 2: 47, 3: 6, 4: 59, 5: 115, 6: 56, 7: 117, 8: 66, 9: 22, 10: 41, 11: 177, 13: 128, 14: 250,
    15: 25, 16: 56, 17: 140, 18: 93, 19: 79, 20: 100, 21: 97, 22: 145, 23: 296, 24: 179, 25: 181, 27: 39,
    28: 40, 31: 13, 32: 44, 33: 194, 34: 220, 35: 119, 36: 174, 37: 100000, 38: 155, 39: 138, 40: 114,
    41: 146, 42: 147, 43: 205, 44: 9, 46: 36, 47: 11, 48: 89, 49: 85, 50: 94, 51: 26, 52: 113, 53: 83,
    54: 266, 55: 104, 56: 142, 57: 153, 58: 235, 59: 144, 60: 151, 61: 98, 62: 3, 63: 51, 64: 26, 65: 76,
    67: 98, 70: 154, 72: 37, 73: 74, 74: 116, 75: 133, 76: 107, 77: 62, 78: 164, 79: 135, 80: 278, 81: 82,
    82: 134, 84: 19, 85: 95, 86: 31, 87: 170, 88: 70, 89: 328, 90: 227,
}
# fmt: on
_MERGED = {f"refcoco_{coco}": f"o365_{number}" for coco, number in _OBJECTS365_OF_COCO.items()}


# Ref-L4: a Parquet file for each of val and test. Every row states its image's size.


class _Row(Struct):
    id: int | str
    caption: str
    bbox: list[float]
    ori_category_id: str
    file_name: str
    width: Side
    height: Side


def _size_group(box: Box) -> str:
    """Rounded, since x + 128 - x is not always 128, and the bounds are exact."""
    width, height = (max(round(side, 9), 0) for side in (box[2] - box[0], box[3] - box[1]))
    return size_group((0, 0, width, height))


def read_ref_l4(source: Source) -> Iterator[Sample]:
    for place, fields in shard_rows(source):
        with within(place):
            row = convert(fields, _Row)
            box = source.row_box(row.bbox, str(row.id))
        yield Sample(
            id=str(row.id),
            image=row.file_name,
            size=(row.width, row.height),
            expression=row.caption,
            boxes=(box,),
            category=_MERGED.get(row.ori_category_id, row.ori_category_id),
            groups=(_size_group(box),),
        )


# Ref-L4: an IoU must lie strictly above its threshold, and is computed in float32.

_PERCENTS = range(50, 100, 5)


def _overlaps(samples: Sequence[Sample], predictions: Sequence[Prediction]) -> NDArray[np.float32]:
    def area(sides: NDArray[np.float32]) -> NDArray[np.float32]:
        product: NDArray[np.float32] = sides[:, 0] * sides[:, 1]
        return product

    with np.errstate(all="ignore"):
        truth = np.array([sample.boxes[0] for sample in samples], np.float32)
        given = np.array([chosen_box(prediction) or (0, 0, 0, 0) for prediction in predictions], np.float32)
        sides = np.minimum(truth[:, 2:], given[:, 2:]) - np.maximum(truth[:, :2], given[:, :2])
        shared = area(sides.clip(min=0))
        union = area(given[:, 2:] - given[:, :2]) + area(truth[:, 2:] - truth[:, :2]) - shared
        overlaps: NDArray[np.float32] = np.nan_to_num(shared / np.maximum(union, np.float32(1e-6)))
    return overlaps


def measure_ref_l4(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    overlaps = _overlaps(samples, predictions)
    hits = {percent: overlaps > np.float32(percent / 100) for percent in _PERCENTS}
    passed = np.mean(list(hits.values()), axis=0)
    classes = [sample.category for sample in samples]
    by_class = (
        class_mean("ACC@0.5_class_mean", hits[50], classes),
        class_mean("mAcc_class_mean", passed, classes),
    )
    metrics = [
        mean("IoU", overlaps),
        *(mean(f"ACC@{percent / 100}", hits[percent]) for percent in (50, 75, 90)),
        mean("mAcc", passed),
        *(replace(metric, whole_split_only=True) for metric in by_class),
    ]
    outcomes = outcomes_of(samples, predictions, hits[50], overlaps)
    return Measurement(metrics, "ACC@0.5", outcomes, overlaps.astype(float))


# Predictions as Ref-L4's evaluator takes them.


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    """The format has only a box of zeros for "no answer", so `status` is added."""
    if task == "point":
        return {"id": sample_id, "points": exported_points(prediction), "status": prediction.status}
    box = chosen_box(prediction) or (0, 0, 0, 0)
    return {"id": sample_id, "pred_bbox": box, "format": "xyxy", "status": prediction.status}

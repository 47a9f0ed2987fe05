"""Any number of boxes against any number of targets, as gRefCOCO's authors score it (GREC)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from refeval.core import geometry
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.metrics.measurement import Measurement, mean, outcomes_of, presence_metrics
from refeval.metrics.scorer import ScoringOptions


def generalized_iou(first: Sequence[Box], second: Sequence[Box]) -> NDArray[np.float32]:
    """IoU less the empty share of the enclosing box, for every pair; in float32, as the authors have it."""

    def area(top_left: NDArray[np.float32], bottom_right: NDArray[np.float32]) -> NDArray[np.float32]:
        product: NDArray[np.float32] = (bottom_right - top_left).clip(min=0).prod(axis=-1)
        return product

    with np.errstate(all="ignore"):
        a, b = np.array(first, np.float32)[:, None], np.array(second, np.float32)[None]
        shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
        union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
        hull = area(np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:]))
        result: NDArray[np.float32] = np.nan_to_num(shared / union - (hull - union) / hull, nan=-1)
    return result


def is_perfect(sample: Sample, prediction: Prediction) -> bool:
    """F1 is 1 when greedy matching, best pair first, leaves no box and no target over."""
    if sample.absent or prediction.status != "ok":
        return sample.absent and prediction.status == "abstained"
    if len(prediction.boxes) != len(sample.boxes):
        return False
    scores = prediction.scores or (1.0,) * len(prediction.boxes)
    ordered = [box for _, box in sorted(zip(scores, prediction.boxes, strict=True), reverse=True)]
    overlaps = generalized_iou(ordered, sample.boxes)
    for _ in sample.boxes:
        row, column = np.unravel_index(overlaps.argmax(), overlaps.shape)
        if overlaps[row, column] < 0.5:
            return False
        overlaps[row, :] = overlaps[:, column] = -1
    return True


def worst_overlap(sample: Sample, prediction: Prediction) -> float:
    """How well the least well found target is found; 0 where the count of boxes is wrong."""
    if len(prediction.boxes) != len(sample.boxes):
        return 0.0
    return min(
        (max(geometry.iou(box, truth) for box in prediction.boxes) for truth in sample.boxes), default=0.0
    )


def measure_box_sets(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    perfect = list(map(is_perfect, samples, predictions))
    outcomes = outcomes_of(samples, predictions, perfect, list(map(worst_overlap, samples, predictions)))
    return Measurement(
        [mean("Pr@F1=1", perfect), *presence_metrics(samples, predictions)], "Pr@F1=1", outcomes
    )

"""HumanRef: Precision, Recall and DensityF1 for each expression, and Rejection apart."""

from collections.abc import Sequence

import numpy as np

from refeval.core import geometry, masks
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import scored_points, worst_overlap
from refeval.metrics.measurement import (
    Floats,
    Measurement,
    absent,
    has_status,
    mean,
    outcomes_of,
)
from refeval.metrics.scorer import ScoringOptions

# As the authors make them: from 0.6 up, each lies a hair above its nominal value.
_THRESHOLDS = np.arange(0.5, 1.0, 0.05).tolist()
_NAMES = ("Precision", "Recall", "DensityF1")


def _count_matches(fits: list[list[float]], threshold: float) -> int:
    """Each target in turn takes the free prediction that fits it best; a tie goes to the earlier."""
    free = list(range(len(fits[0])))
    for row in fits:
        best = max(free, key=row.__getitem__, default=None)
        if best is not None and row[best] >= threshold:
            free.remove(best)
    return len(fits[0]) - len(free)


def _scores(matches: int, given: int, sample: Sample) -> tuple[float, float, float]:
    wanted, people = len(sample.boxes), len(sample.candidates)
    precision, recall = matches / given, matches / wanted
    if not matches or not people:
        return (precision, recall, 0.0)
    density = min(1.0, (wanted / people) / (given / people))  # `people` cancels, but for the last bit
    return (precision, recall, 2 * precision * recall / (precision + recall) * density)


def _per_threshold(sample: Sample, prediction: Prediction, options: ScoringOptions) -> Floats:
    """Precision, recall and DensityF1; a row for each IoU threshold, or one row for points."""
    is_point = options.task == "point"
    if sample.absent or prediction.status != "ok":
        # The authors' script gives no points at all a precision of 1.
        return np.array([[is_point and options.official, 0, 0]], float)
    if is_point:
        points = scored_points(prediction)
        fits = [[float(inside) for inside in masks.covers(mask, points)] for mask in sample.target_masks]
    else:
        fits = [[geometry.iou(truth, box) for box in prediction.boxes] for truth in sample.boxes]
    thresholds = [1.0] if is_point else _THRESHOLDS
    return np.array([_scores(_count_matches(fits, t), len(fits[0]), sample) for t in thresholds])


def measure_people(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    nobody = absent(samples)
    scores = [_per_threshold(s, p, options) for s, p in zip(samples, predictions, strict=True)]
    averaged = np.array([rows.mean(axis=0) for rows in scores])
    loosest = np.array([rows[0] for rows in scores])
    metrics = [mean(name, averaged[:, column], ~nobody) for column, name in enumerate(_NAMES)]
    if options.task != "point":
        metrics += [mean(f"{name}@0.5", loosest[:, column], ~nobody) for column, name in enumerate(_NAMES)]
    # To the authors' script, whatever is not a prediction is a rejection.
    rejects = ~has_status(predictions, "ok") if options.official else has_status(predictions, "abstained")
    metrics.append(mean("Rejection", rejects, nobody))
    overlaps = list(map(worst_overlap, samples, predictions))
    outcomes = outcomes_of(samples, predictions, loosest[:, :2].min(axis=1) == 1, overlaps)
    return Measurement(metrics, "Rejection" if nobody.all() else "DensityF1", outcomes)

"""One box, or one point, against one target or none."""

import math
from collections.abc import Sequence

import numpy as np

from refeval.core import geometry
from refeval.core.geometry import Box, Point
from refeval.core.records import Prediction, Sample
from refeval.metrics.measurement import (
    Flags,
    Floats,
    Measurement,
    absent,
    has_status,
    mean,
    outcomes_of,
    presence_metrics,
)
from refeval.metrics.regions import on_target
from refeval.metrics.scorer import ScoringOptions

_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
_NOWHERE = (math.nan, math.nan)


def chosen_box(prediction: Prediction) -> Box | None:
    """The box that counts. An inverted one scores 0 on everything, so it is as good as none."""
    if prediction.status != "ok" or not prediction.boxes:
        return None
    box = geometry.most_confident(prediction.boxes, prediction.scores)
    return None if geometry.is_inverted(box) else box


def scored_points(prediction: Prediction) -> Sequence[Point]:
    """The points as they count. The centre of an inverted box is still a guess, but lies nowhere."""
    if len(prediction.boxes) != len(prediction.points):
        return prediction.points
    pairs = zip(prediction.boxes, prediction.points, strict=True)
    return [_NOWHERE if geometry.is_inverted(box) else point for box, point in pairs]


def exported_points(prediction: Prediction) -> list[Point]:
    """The centre of an inverted box counts as a miss, and JSON has no NaN: it goes off the image."""
    return [(-1e6, -1e6) if math.isnan(x) else (x, y) for x, y in scored_points(prediction)]


def chosen_point(prediction: Prediction) -> Point | None:
    if prediction.status != "ok" or not prediction.points:
        return None
    scores = prediction.scores if len(prediction.scores) == len(prediction.points) else ()
    point = scored_points(prediction)[scores.index(max(scores)) if scores else 0]
    return None if point is _NOWHERE else point


def _box_fit(sample: Sample, prediction: Prediction) -> tuple[float, bool, bool]:
    """The IoU, whether the box holds the target's centre, and whether the target holds the box's."""
    box = chosen_box(prediction)
    if box is None or not sample.boxes:
        return (0.0, False, False)
    truth = sample.boxes[0]
    holds_centre = geometry.contains(box, geometry.centre(truth))
    return (geometry.iou(box, truth), holds_centre, on_target(sample, [geometry.centre(box)])[0])


def measure_boxes(
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
    options: ScoringOptions,
    thresholds: Sequence[float] = _THRESHOLDS,
) -> Measurement:
    """Rightly saying "nothing" scores 1 on everything."""
    nothing = absent(samples)
    fits = np.array(list(map(_box_fit, samples, predictions)), float)
    fits[nothing & has_status(predictions, "abstained")] = 1
    overlaps, holds_centre, centred = fits.T
    values: dict[str, Floats | Flags] = {
        "IoU": overlaps,
        **{f"ACC@{threshold}": overlaps >= threshold for threshold in thresholds},
        "Center_ACC": holds_centre,
        "Point_ACC": centred,
    }
    metrics = [mean(name, column) for name, column in values.items()]
    if nothing.any():
        metrics += presence_metrics(samples, predictions)
    headline = options.headline if options.headline in values else "ACC@0.5"
    outcomes = outcomes_of(samples, predictions, values[headline], overlaps)
    return Measurement(metrics, headline, outcomes, overlaps[~nothing])


def measure_precise_boxes(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """At the thresholds that newer benchmarks report."""
    return measure_boxes(samples, predictions, options, (0.5, 0.75, 0.9))


def points_hit(sample: Sample, prediction: Prediction, *, multi_target: bool) -> bool:
    if sample.absent:
        return prediction.status == "abstained"
    point = chosen_point(prediction)
    if point is None or not multi_target:
        return point is not None and on_target(sample, [point])[0]
    if len(sample.boxes) == 1:
        return len(prediction.points) == 1 and on_target(sample, [point])[0]
    inside = np.array(
        [[geometry.contains(box, point) for box in sample.boxes] for point in scored_points(prediction)]
    )
    return len(prediction.points) == len(sample.boxes) and bool(
        inside.any(axis=0).all() and inside.any(axis=1).all()
    )


def measure_points(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    hits = np.array(
        [
            points_hit(s, p, multi_target=options.multi_target)
            for s, p in zip(samples, predictions, strict=True)
        ]
    )
    metrics = [mean("Point_ACC", hits)]
    if absent(samples).any():
        metrics += presence_metrics(samples, predictions)
    return Measurement(metrics, "Point_ACC", outcomes_of(samples, predictions, hits))

"""The scorers of boxes and of points, and the baselines' answers."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from refeval.core import geometry, images, masks
from refeval.core.geometry import Box, Point
from refeval.core.records import Answer, Prediction, Sample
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
from refeval.metrics.scorer import ScoringOptions

# One box, or one point, against one target or none.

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


def on_target(sample: Sample, points: Sequence[Point]) -> list[bool]:
    """A point belongs to the pixel that its coordinates name once they are cut toward zero."""
    if sample.outline:
        return [any(geometry.in_polygon(polygon, point) for polygon in sample.outline) for point in points]
    if sample.mask:
        return masks.covers(sample.mask, points, math.trunc)
    return [any(geometry.contains(box, point) for box in sample.boxes) for point in points]


# Any number of boxes against any number of targets, as gRefCOCO's authors score it (GREC).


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


# The share of an answer's points that lie on the target, as RoboPoint and RoboRefer score it.


def _shades(sample: Sample) -> NDArray[np.float64] | None:
    """What each pixel earns, from 0 to 1."""
    if sample.grey_mask:
        with images.opened(sample.grey_mask) as image:
            return np.asarray(np.asarray(image.convert("L")) / 255)
    return masks.to_array(sample.mask).astype(float) if sample.mask else None


def _pixels_of(box: Box) -> tuple[int, int, int, int]:
    x1, y1, x2, y2 = map(math.trunc, box)
    return (x1, y1, x2, y2)


def _pixel_share(shades: NDArray[np.float64], points: Sequence[Point], boxes: Sequence[Box]) -> float:
    """The mean over the points' and the boxes' pixels. One that is off the image earns nothing."""
    placed = [(math.trunc(x), math.trunc(y)) for x, y in points if not math.isnan(x)]
    areas = [*((x, y, x + 1, y + 1) for x, y in placed), *map(_pixels_of, boxes)]
    earned = sum(shades[max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)].sum() for x1, y1, x2, y2 in areas)
    count = len(points) + sum(geometry.area(_pixels_of(box)) for box in boxes)
    return float(earned / count) if count > 0 else 0.0


def _has_inverted_box(prediction: Prediction) -> bool:
    return any(geometry.is_inverted(_pixels_of(box)) for box in prediction.boxes)


def _share(sample: Sample, prediction: Prediction, *, official: bool) -> float:
    if sample.absent or prediction.status != "ok" or not prediction.points:
        return float(sample.absent and prediction.status == "abstained")
    points = scored_points(prediction)
    boxes = prediction.boxes if official and not _has_inverted_box(prediction) else ()
    if (boxes or sample.grey_mask) and (shades := _shades(sample)) is not None:
        centres = set(map(geometry.centre, boxes))  # each stands for its box, which counts in its place
        return _pixel_share(shades, [point for point in points if point not in centres], boxes)
    return sum(on_target(sample, points)) / len(points)


def measure_point_shares(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """To the authors' scripts a box is all its pixels, and a row with an inverted one is left out."""
    pairs = zip(samples, predictions, strict=True)
    shares = np.array([_share(s, p, official=options.official) for s, p in pairs])
    counted = [not (options.official and _has_inverted_box(prediction)) for prediction in predictions]
    outcomes = outcomes_of(samples, predictions, shares >= 0.5)
    return Measurement([mean("Point_share", shares, counted)], "Point_share", outcomes)


# The answers of models that never look at the image.


def always_absent(sample: Sample, task: str) -> Answer:
    return Answer(absent=True)


def whole_image(sample: Sample, task: str) -> Answer:
    """The whole image as a box or a mask, and so its centre as a point."""
    width, height = size = images.answer_frame(sample)
    whole = (0.0, 0.0, float(width), float(height))
    return Answer(mask=masks.from_boxes([whole], size)) if task == "mask" else Answer(boxes=(whole,))

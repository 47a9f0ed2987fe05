"""The share of an answer's points that lie on the target, as RoboPoint and RoboRefer score it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from refeval.core import geometry, images, masks
from refeval.core.geometry import Box, Point
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import scored_points
from refeval.metrics.measurement import Measurement, mean, outcomes_of
from refeval.metrics.regions import on_target
from refeval.metrics.scorer import ScoringOptions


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

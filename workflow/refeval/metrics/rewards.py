"""One sample's reward. Where a scorer has a metric of the same name, this is the sample's term of it."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from refeval.core import geometry
from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.core.geometry import Box, Point, Size
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import chosen_box, chosen_point, is_perfect, points_hit, scored_points
from refeval.metrics.masks import mask_overlaps

_OVERSHOOT = 0.02  # of the longer side; a box that ends at the edge may be rounded past it


class RewardRule(NamedTuple):
    task: str | None  # that answers are read for
    # Of an answer that was read, to a sample that has a target; the flag says that every shape counts.
    value: Callable[[Sample, Prediction, bool], float]
    multi_target: bool = False  # by default
    lowest: float = 0.0  # what an unreadable answer earns


def _matched(fits: Sequence[Sequence[float]]) -> list[float]:
    """The fits of a greedy one-to-one matching of rows and columns, best pair first."""
    pairs = [(fit, row, column) for row, own in enumerate(fits) for column, fit in enumerate(own) if fit > 0]
    found, rows, columns = [], set(), set()
    for fit, row, column in sorted(pairs, reverse=True):
        if row not in rows and column not in columns:
            found.append(fit)
            rows.add(row)
            columns.add(column)
    return found


def _matches(
    sample: Sample,
    prediction: Prediction,
    multi_target: bool,
    fit: Callable[[Box, Box], float] = geometry.iou,
) -> tuple[list[float], int]:
    """The fits of the matched boxes, and how many boxes were offered."""
    if not multi_target:
        box = chosen_box(prediction)
        return [fit(box, sample.boxes[0]) if box else 0.0], 1
    fits = [[fit(box, truth) for truth in sample.boxes] for box in prediction.boxes]
    return _matched(fits), len(fits)


def _iou(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    overlaps, offered = _matches(sample, prediction, multi_target)
    return sum(overlaps) / max(offered, len(sample.boxes))


def _giou_from_zero(box: Box, truth: Box) -> float:
    """Generalised IoU, plus 1, so that a box without a match adds nothing."""
    hull = geometry.area(geometry.polygon_box([*box, *truth]))
    if geometry.is_inverted(box) or geometry.is_inverted(truth) or not 0 < hull < math.inf:
        return 0.0
    overlap = geometry.iou(box, truth)
    union = (geometry.area(box) + geometry.area(truth)) / (1 + overlap)
    return overlap + min(1, union / hull)


def _generalised_iou(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    fits, offered = _matches(sample, prediction, multi_target, _giou_from_zero)
    return sum(fits) / max(offered, len(sample.boxes)) - 1


def _nearness(point: Point, truth: Box) -> float:
    """1 at the box's centre, 0.5 all along its edge, and towards 0 beyond. So any hit beats any miss."""
    x, y = geometry.centre(truth)
    across = abs(point[0] - x) / max((truth[2] - truth[0]) / 2, 0.5)
    down = abs(point[1] - y) / max((truth[3] - truth[1]) / 2, 0.5)
    return 1 / (1 + max(across, down)) if math.isfinite(across + down) else 0.0


def _point_distance(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    if not multi_target:
        point = chosen_point(prediction)
        return _nearness(point, sample.boxes[0]) if point else 0.0
    fits = [[_nearness(point, truth) for truth in sample.boxes] for point in scored_points(prediction)]
    return sum(_matched(fits)) / max(len(fits), len(sample.boxes))


def _f1(threshold: float, sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    overlaps, offered = _matches(sample, prediction, multi_target)
    return 2 * sum(overlap >= threshold for overlap in overlaps) / (offered + len(sample.boxes))


def _accuracy(threshold: float, sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    return _f1(threshold, sample, prediction, multi_target) == 1


def _point_hit(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    return points_hit(sample, prediction, multi_target=multi_target)


def _mask_iou(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    return float(mask_overlaps([sample], [prediction])[2][0])


def _at(threshold: float) -> dict[str, RewardRule]:
    return {
        "ACC": RewardRule("bbox_rec", functools.partial(_accuracy, threshold)),
        "F1": RewardRule("bbox_rec", functools.partial(_f1, threshold), multi_target=True),
    }


FORMAT = "format"
_RULES = {
    "IoU": RewardRule("bbox_rec", _iou),
    "GIoU": RewardRule("bbox_rec", _generalised_iou, lowest=-1.0),
    "ACC@0.5": _at(0.5)["ACC"],
    "F1": _at(0.5)["F1"],
    "Pr@F1=1": RewardRule("bbox_rec", lambda sample, prediction, _: is_perfect(sample, prediction), True),
    "Point_ACC": RewardRule("point", _point_hit),
    "Point_Distance": RewardRule("point", _point_distance),
    "gIoU": RewardRule("mask", _mask_iou),
    FORMAT: RewardRule(None, lambda *_: 1.0),
}


@functools.cache
def reward_rule(metric: str) -> RewardRule:
    if metric in _RULES:
        return _RULES[metric]
    if metric.casefold() == "giou":
        raise UserError("metric: write `GIoU` for the generalised IoU of boxes, or `gIoU` for masks.")
    for name, rule in _RULES.items():
        if metric.casefold() == name.casefold():
            return rule
    if (named := re.fullmatch(r"(ACC|F1)@(\d*\.?\d+)", metric.upper())) is None:
        raise UserError(f"metric: {excerpt(metric)} is not known. {nearest_hint(metric, _RULES)}")
    if not 0 < float(named[2]) <= 1:
        raise UserError(f"metric: the threshold in {metric} is an IoU, above 0 and at most 1.")
    return _at(float(named[2]))[named[1]]


def sample_reward(rule: RewardRule, sample: Sample, prediction: Prediction, *, multi_target: bool) -> float:
    """Only a stated "nothing" is a right rejection: an answer that cannot be read earns the least."""
    if sample.absent:
        return 1.0 if prediction.status == "abstained" else rule.lowest
    if prediction.status != "ok":
        return rule.lowest
    return float(rule.value(sample, prediction, multi_target or len(sample.boxes) > 1))


def format_reward(prediction: Prediction, size: Size | None) -> float:
    """1 for a stated "nothing", or for shapes that could all be right: in the image, and not inverted."""
    if prediction.status != "ok":
        return float(prediction.status == "abstained")
    width, height = size or (math.inf, math.inf)
    margin = _OVERSHOOT * (max(size) if size else 1000)
    frame = (-margin, -margin, width + margin, height + margin)
    corners = [corner for x1, y1, x2, y2 in prediction.boxes for corner in ((x1, y1), (x2, y2))]
    have_area = all(x1 < x2 and y1 < y2 for x1, y1, x2, y2 in prediction.boxes)
    return float(have_area and all(geometry.contains(frame, each) for each in (*corners, *prediction.points)))

"""One sample's reward. Where a scorer has a metric of the same name, this is the sample's term of it."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from refeval.core import geometry
from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import chosen_box, is_perfect, points_hit
from refeval.metrics.masks import mask_overlaps


class RewardRule(NamedTuple):
    task: str | None  # that answers are read for
    # Of an answer that was read, to a sample that has a target; the flag says that every shape counts.
    value: Callable[[Sample, Prediction, bool], float]
    multi_target: bool = False  # by default


def _matches(sample: Sample, prediction: Prediction, multi_target: bool) -> tuple[list[float], int]:
    """The IoUs of a greedy one-to-one matching, best pair first, and how many boxes were offered."""
    if not multi_target:
        box = chosen_box(prediction)
        return [geometry.iou(box, sample.boxes[0]) if box else 0.0], 1
    pairs = [
        (overlap, row, column)
        for row, box in enumerate(prediction.boxes)
        for column, truth in enumerate(sample.boxes)
        if (overlap := geometry.iou(box, truth)) > 0
    ]
    overlaps, rows, columns = [], set(), set()
    for overlap, row, column in sorted(pairs, reverse=True):
        if row not in rows and column not in columns:
            overlaps.append(overlap)
            rows.add(row)
            columns.add(column)
    return overlaps, len(prediction.boxes)


def _iou(sample: Sample, prediction: Prediction, multi_target: bool) -> float:
    overlaps, offered = _matches(sample, prediction, multi_target)
    return sum(overlaps) / max(offered, len(sample.boxes))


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
    "ACC@0.5": _at(0.5)["ACC"],
    "F1": _at(0.5)["F1"],
    "Pr@F1=1": RewardRule("bbox_rec", lambda sample, prediction, _: is_perfect(sample, prediction), True),
    "Point_ACC": RewardRule("point", _point_hit),
    "gIoU": RewardRule("mask", _mask_iou),
    FORMAT: RewardRule(None, lambda *_: 1.0),
}


@functools.cache
def reward_rule(metric: str) -> RewardRule:
    for name, rule in _RULES.items():
        if metric.casefold() == name.casefold():
            return rule
    if (named := re.fullmatch(r"(ACC|F1)@(\d*\.?\d+)", metric.upper())) is None:
        raise UserError(f"metric: {excerpt(metric)} is not known. {nearest_hint(metric, _RULES)}")
    if not 0 < float(named[2]) <= 1:
        raise UserError(f"metric: the threshold in {metric} is an IoU, above 0 and at most 1.")
    return _at(float(named[2]))[named[1]]


def sample_reward(rule: RewardRule, sample: Sample, prediction: Prediction, *, multi_target: bool) -> float:
    """Only a stated "nothing" is a right rejection: an answer that cannot be read earns 0."""
    if sample.absent:
        return float(prediction.status == "abstained")
    if prediction.status != "ok":
        return 0.0
    return float(rule.value(sample, prediction, multi_target or len(sample.boxes) > 1))

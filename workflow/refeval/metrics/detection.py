"""The scorers of detection and of counting: COCO's AP, Rex-Omni's F1, and the share of right counts.

pycocotools matches each image's boxes. Its precision curve is then summed here, for any weights on the
images, which is what lets an interval try a thousand of them. Tests hold the result against its own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_masks
from pycocotools.cocoeval import COCOeval, Params

from refeval.core.geometry import Box, to_xywh
from refeval.core.records import Prediction, Sample
from refeval.metrics.measurement import Floats, Measurement, Metric, mean, of_weights, quotient
from refeval.metrics.scorer import ScoringOptions

Positions = NDArray[np.intp]
Entry = dict[str, Any]  # as pycocotools has an annotation or a result

_COCO = Params(iouType="bbox")
_FALSE, _MATCHED, _IGNORED = range(3)  # what becomes of a box
_EVERY_IOU = range(len(_COCO.iouThrs))
# For each metric: its place among COCO's ranges of area, and those among its IoU thresholds.
_AP_METRICS = {
    "mAP": (0, _EVERY_IOU),
    "mAP_50": (0, [0]),
    "mAP_75": (0, [5]),
    "mAP_s": (1, _EVERY_IOU),
    "mAP_m": (2, _EVERY_IOU),
    "mAP_l": (3, _EVERY_IOU),
}
_MOST_BOXES = 100  # of a class in an image
_CELLS_AT_ONCE = 200_000  # of a class's weighted boxes, so that they stay in the processor's cache


@dataclass(frozen=True)
class Rules:
    """Where a benchmark's own script departs from COCO's."""

    most_boxes_beside_map: int = _MOST_BOXES  # for all metrics but mAP itself
    loses_id_zero: bool = False  # pycocotools takes a match with the annotation 0 for none
    places: int | None = None  # each data set's figure is rounded before the mean


# Matching one image.


class _ClassMatches(NamedTuple):
    label: str
    boxes: Sequence[int]  # their places in the prediction, the most confident first
    verdicts: NDArray[np.int8]  # by range of area, IoU threshold and box
    true_counts: list[int]  # by range of area; empty where there is no truth
    missed: list[int]  # the places of the true boxes that nothing matches at IoU 0.5


class _Matcher(COCOeval):  # type: ignore[misc]
    """One class of one image at a time: `evaluate` would visit every pair of them, and print."""

    def __init__(self) -> None:
        super().__init__(iouType="bbox")

    def match(self, truths: list[Entry], boxes: list[Entry]) -> tuple[Positions, list[Entry]]:
        """The places of the boxes that come near a truth, and their matches in each range of area."""
        crowds = [truth["iscrowd"] for truth in truths]
        overlaps = coco_masks.iou([box["bbox"] for box in boxes], [each["bbox"] for each in truths], crowds)
        near = np.flatnonzero(overlaps.max(axis=1) >= _COCO.iouThrs[0])
        self._gts, self._dts = {(0, 0): truths}, {(0, 0): [boxes[place] for place in near]}
        self.ious = {(0, 0): overlaps[near]}
        return near, [self.evaluateImg(0, 0, areas, len(near)) for areas in _COCO.areaRng if near.size]


def _truths_by_class(sample: Sample, rules: Rules) -> dict[str, list[Entry]]:
    found = defaultdict(list)
    for place, (label, box) in enumerate([*zip(sample.labels, sample.boxes, strict=True), *sample.crowds]):
        bbox = [round(number, 8) for number in to_xywh(box)]  # as the file has them
        is_crowd = place >= len(sample.boxes)
        found[label].append(
            {
                "id": 0 if rules.loses_id_zero and place == sample.annotation_zero else place + 1,
                "bbox": bbox,
                "area": sample.areas[place] if place < len(sample.areas) else bbox[2] * bbox[3],
                "iscrowd": is_crowd,
                "ignore": is_crowd,
            }
        )
    return found


def _boxes_by_class(sample: Sample, prediction: Prediction) -> dict[str, list[int]]:
    """The most confident first, and equals as written. A label that is no class has no part in AP."""
    found, scores, classes = defaultdict(list), prediction.scores, set(sample.classes)
    places = range(len(prediction.labels) if prediction.status == "ok" else 0)
    for place in sorted(places, key=lambda place: -scores[place]) if scores else places:
        if prediction.labels[place] in classes:
            found[prediction.labels[place]].append(place)
    return found


def _matches(
    sample: Sample, prediction: Prediction, rules: Rules, matcher: _Matcher
) -> Iterator[_ClassMatches]:
    truths_of, places_of = _truths_by_class(sample, rules), _boxes_by_class(sample, prediction)
    boxes = [list(to_xywh(box)) for box in prediction.boxes]
    areas = np.array([width * height for _, _, width, height in boxes])
    low, high = np.array(_COCO.areaRng).T[..., None]
    # A box that matches nothing is false in its own range of area, and ignored in the others.
    unmatched = np.where((areas < low) | (areas > high), _IGNORED, _FALSE).astype(np.int8)
    unmatched = unmatched[:, None].repeat(len(_EVERY_IOU), axis=1)
    for label in truths_of | places_of:
        truths, places = truths_of.get(label, []), places_of.get(label, [])[: rules.most_boxes_beside_map]
        real = [truth for truth in truths if not truth["iscrowd"]]
        counts = [sum(least <= t["area"] <= most for t in real) for least, most in _COCO.areaRng if real]
        verdicts, found = unmatched[..., places], set()
        if truths and places:
            given = [{"id": n + 1, "bbox": boxes[n], "area": areas[n], "score": 1} for n in places]
            near, by_area = matcher.match(truths, given)
            for row, result in zip(verdicts, by_area, strict=False):
                is_matched = np.where(result["dtMatches"], _MATCHED, _FALSE)
                row[:, near] = np.where(result["dtIgnore"], _IGNORED, is_matched)
            found = set(by_area[0]["dtMatches"][0].tolist() if by_area else ())
        missed = [truth["id"] - 1 for truth in real if truth["id"] and truth["id"] not in found]
        yield _ClassMatches(label, places, verdicts, counts, missed)


def boxes_by_class(sample: Sample, prediction: Prediction) -> dict[str, dict[str, list[Box]]]:
    """For each label, its `matched`, `missed` and `false` boxes at IoU 0.5. One in a crowd is none."""
    found: dict[str, dict[str, list[Box]]] = defaultdict(lambda: {"matched": [], "missed": [], "false": []})
    for label, places, verdicts, _, missed in _matches(sample, prediction, Rules(), _Matcher()):
        found[label]["missed"] = [sample.boxes[place] for place in missed]
        for place, verdict in zip(places, verdicts[0, 0].tolist(), strict=True):
            if verdict != _IGNORED:
                found[label]["matched" if verdict == _MATCHED else "false"].append(prediction.boxes[place])
    for label, box in zip(prediction.labels, prediction.boxes, strict=False):
        if label not in sample.classes:
            found[label]["false"].append(box)
    return dict(found)


# Average precision as a function of weights on the images.


class _Ranked(NamedTuple):
    """One class's boxes in all images, the most confident first. Equals keep the images' order."""

    images: Positions
    ranks: Positions  # within their images
    verdicts: NDArray[np.int8]
    true_images: Positions
    true_counts: Positions  # by image, and range of area


class _ClassBoxes:
    def __init__(self) -> None:
        self._images: list[int] = []
        self._scores: list[float] = []
        self._ranks: list[int] = []
        self._verdicts = bytearray()  # an array for each image would take several times the room
        self._truths: list[list[int]] = []

    def add(self, image: int, matches: _ClassMatches, scores: Sequence[float]) -> None:
        self._images += [image] * len(matches.boxes)
        self._scores += [scores[place] if scores else 1.0 for place in matches.boxes]
        self._ranks += range(len(matches.boxes))
        self._verdicts += matches.verdicts.transpose(2, 0, 1).tobytes()
        if matches.true_counts:
            self._truths.append([image, *matches.true_counts])

    def ranked(self) -> _Ranked:
        order = np.argsort(-np.array(self._scores), kind="stable")
        verdicts = np.frombuffer(self._verdicts, np.int8).reshape(-1, len(_COCO.areaRng), len(_EVERY_IOU))
        truths = np.array(self._truths, np.intp).reshape(-1, 1 + len(_COCO.areaRng))
        images, ranks = (np.array(values, np.intp)[order] for values in (self._images, self._ranks))
        return _Ranked(images, ranks, verdicts[order].transpose(1, 2, 0), truths[:, 0], truths[:, 1:])


def _levels_reached(recalls: Floats) -> Positions:
    """How many of COCO's 101 levels of recall each is at or above. Some lie a hair above their hundredth."""
    nearest = (recalls * 100 + 1e-9).astype(np.intp)
    reached: Positions = nearest + (recalls >= _COCO.recThrs.take(nearest))
    return reached


class _Curves:
    """One class's precision curves, one for each IoU threshold of a metric."""

    def __init__(self, ranked: _Ranked, area: int, thresholds: Sequence[int], most_boxes: int) -> None:
        verdicts = ranked.verdicts[area, thresholds]
        counted = (ranked.ranks < most_boxes) & (verdicts != _IGNORED).any(axis=0)
        # Precision peaks at the matched boxes, so those after the last have no say.
        counted &= np.logical_or.accumulate((counted & (verdicts == _MATCHED).any(axis=0))[::-1])[::-1]
        self._images, self._levels = ranked.images[counted], len(thresholds) * len(_COCO.recThrs)
        self._true_images, self._true_counts = ranked.true_images, ranked.true_counts[:, area]
        self._curves = []
        for row in verdicts[:, counted]:
            matched, ignored = np.flatnonzero(row == _MATCHED), np.flatnonzero(row == _IGNORED)
            if matched.size:
                self._curves.append((matched, ignored, np.searchsorted(ignored, matched)))

    def average_precision(self, weights: Floats) -> Floats:
        """The class's AP under each row of weights. NaN where the class has no truth."""
        truths = weights.take(self._true_images, axis=1) @ self._true_counts
        if not truths.any():
            return np.full(truths.shape, np.nan)
        step = max(1, _CELLS_AT_ONCE // max(len(self._images), 1))
        parts = (slice(start, start + step) for start in range(0, len(truths), step))
        found = np.concatenate([self._summed(weights[part], truths[part]) for part in parts])
        return np.where(truths > 0, found / self._levels, np.nan)

    def _summed(self, weights: Floats, truths: Floats) -> Floats:
        """The sum of the interpolated precisions at all levels of recall."""
        boxes = weights.take(self._images, axis=1)
        so_far, total = boxes.cumsum(axis=1), np.zeros(len(truths))
        truths = np.where(truths > 0, truths, 1)[:, None]
        for matched, ignored, ignored_before in self._curves:
            found, given = boxes.take(matched, axis=1).cumsum(axis=1), so_far.take(matched, axis=1)
            if ignored.size:
                passed_over = np.hstack([np.zeros_like(truths), boxes.take(ignored, axis=1)]).cumsum(axis=1)
                given -= passed_over.take(ignored_before, axis=1)
            precisions = found / (given + np.spacing(1))
            best_from_here = np.maximum.accumulate(precisions[:, ::-1], axis=1)[:, ::-1]
            levels = _levels_reached(found / truths)
            levels[:, 1:] -= levels[:, :-1].copy()
            total += (best_from_here * levels).sum(axis=1)
        return total


def _mean_of_known(rows: Sequence[Floats]) -> Floats:
    known = ~np.isnan(rows)
    return quotient(np.stack([np.where(known, rows, 0).sum(axis=0), known.sum(axis=0)], axis=-1))


def _ap_metric(name: str, data_sets: Sequence[Sequence[_Curves]], count: int, places: int | None) -> Metric:
    def at(weights: Floats) -> Floats:
        weights = np.ascontiguousarray(weights)
        means = [_mean_of_known([each.average_precision(weights) for each in curves]) for curves in data_sets]
        if not means:
            return np.full(len(weights), np.nan)
        return _mean_of_known(means if places is None else [np.round(each, places) for each in means])

    return of_weights(name, at, count)


# Rex-Omni's F1: of the mean precision and the mean recall, averaged over the IoU thresholds.

F1_THRESHOLDS = [step / 20 for step in range(10, 20)]


def count_matches(fits: Sequence[Sequence[float]], threshold: float) -> int:
    """Match greedily.

    Each target in turn takes the free prediction that fits it best; a tie goes to the earlier.
    """
    free = list(range(len(fits[0])))
    for row in fits:
        best = max(free, key=row.__getitem__, default=None)
        if best is not None and row[best] >= threshold:
            free.remove(best)
    return len(fits[0]) - len(free)


def _f1_of_means(sums: Floats) -> Floats:
    """F1 from the sums of precisions, of as many recalls, and of samples."""
    precisions, recalls = np.split(sums[..., :-1], 2, axis=-1)
    f1s = np.nan_to_num(quotient(np.stack([2 * precisions * recalls, precisions + recalls], axis=-1)))
    return quotient(np.stack([f1s.mean(axis=-1), sums[..., -1]], axis=-1))


def f1_at_mean(
    matches: Sequence[Sequence[int]], wanted: Sequence[int], given: Sequence[int | None]
) -> Metric:
    """From each sample's matches by threshold, and its counts of shapes. None is an answer that is wrong."""
    rows = []
    for found, truths, shapes in zip(matches, wanted, given, strict=True):
        if truths and shapes:
            rows.append([*(count / shapes for count in found), *(count / truths for count in found), 1])
        else:
            is_right = truths == shapes  # both are 0
            rows.append([is_right] * (2 * len(found)) + [1])
    return Metric("F1@Mean", np.array(rows, float), np.ones(len(rows), bool), _f1_of_means)


def _f1_matches(sample: Sample, prediction: Prediction) -> list[int]:
    """Among the classes that the image has, Rex-Omni's script lets any box match any target."""
    present = set(sample.labels)
    boxes = [
        to_xywh(box)
        for box, label in zip(prediction.boxes, prediction.labels, strict=False)
        if label in present
    ]
    if not boxes or prediction.status != "ok":
        return [0] * len(F1_THRESHOLDS)
    truths = np.array(list(map(to_xywh, sample.boxes)), float)
    overlaps = coco_masks.iou(np.array(boxes, float), truths, [0] * len(truths))
    fits = overlaps[(overlaps >= F1_THRESHOLDS[0]).any(axis=1)].T.tolist()
    return [count_matches(fits, threshold) for threshold in F1_THRESHOLDS]


# The scorers.


def _outcome(sample: Sample, prediction: Prediction, matched: int, false: int) -> str:
    """The image's kind of hit or miss, at IoU 0.5."""
    if prediction.status == "abstained":
        return "nothing found" if sample.boxes else "hit"
    if prediction.status != "ok":
        return prediction.status
    has_false = false > 0 or not set(prediction.labels) <= set(sample.classes)
    if matched < len(sample.boxes):
        return "missed and false" if has_false else "missed objects"
    return "false boxes" if has_false else "hit"


def measure_with(samples: Sequence[Sample], predictions: Sequence[Prediction], rules: Rules) -> Measurement:
    """Samples of one `category` are one data set, and each data set weighs the same."""
    records: dict[str | None, dict[str, _ClassBoxes]] = defaultdict(lambda: defaultdict(_ClassBoxes))
    matcher, outcomes = _Matcher(), []
    for image, (sample, prediction) in enumerate(zip(samples, predictions, strict=True)):
        loosest: list[int] = []
        for matches in _matches(sample, prediction, rules, matcher):
            records[sample.category][matches.label].add(image, matches, prediction.scores)
            loosest += matches.verdicts[0, 0].tolist()
        outcomes.append(_outcome(sample, prediction, loosest.count(_MATCHED), loosest.count(_FALSE)))
    ranked = [[each.ranked() for each in by_class.values()] for by_class in records.values()]

    metrics, in_groups = [], []
    for name, (area, thresholds) in _AP_METRICS.items():
        most = _MOST_BOXES if name == "mAP" else rules.most_boxes_beside_map
        curves = [[_Curves(each, area, thresholds, most) for each in classes] for classes in ranked]
        metrics.append(_ap_metric(name, curves, len(samples), rules.places))
        in_groups.append(_ap_metric(name, curves, len(samples), None))
    given = [len(p.boxes) if p.status in ("ok", "abstained") else None for p in predictions]
    f1 = f1_at_mean(list(map(_f1_matches, samples, predictions)), [len(s.boxes) for s in samples], given)
    notes = []
    if any(prediction.boxes and not prediction.scores for prediction in predictions):
        notes.append("Boxes without a confidence count as 1. AP ranks equals by image id, then as written.")
    return Measurement([*metrics, f1], "mAP", outcomes, group_metrics=[*in_groups, f1], notes=notes)


def measure_detections(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    return measure_with(samples, predictions, Rules())


def _count_outcome(sample: Sample, prediction: Prediction) -> str:
    if prediction.count is None or sample.count is None:
        return prediction.status
    if prediction.count == sample.count:
        return "hit"
    return "too few" if prediction.count < sample.count else "too many"


def measure_counts(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    outcomes = list(map(_count_outcome, samples, predictions))
    return Measurement([mean("Count_ACC", [outcome == "hit" for outcome in outcomes])], "Count_ACC", outcomes)

"""Reading and scoring HumanRef, and its authors' format."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from refeval.benchmarks.source import Source, typed_rows
from refeval.benchmarks.truth import finite_boxes
from refeval.core import geometry, masks
from refeval.core.errors import UserError, within
from refeval.core.geometry import Box, Size
from refeval.core.records import Prediction, Sample
from refeval.files.rows import Row
from refeval.files.shapes import mask_at, number_lists, structured, to_rle
from refeval.metrics.boxes import exported_points, scored_points, worst_overlap
from refeval.metrics.detection import F1_THRESHOLDS, count_matches, f1_at_mean
from refeval.metrics.measurement import Floats, Measurement, absent, has_status, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions

_ODD_SHARE = 0.1  # of the rows; with more, the copy is damaged


class _Row(Struct):
    id: int | str
    image_name: str
    referring: str
    domain: str
    sub_domain: str
    candidate_boxes: tuple[Box, ...]
    answer_boxes: tuple[Box, ...] | None = None
    answer_segmentations: list[dict[str, Any]] | None = None


def _people_group(count: int) -> str:
    return "people:" + ("1" if count == 1 else "2-5" if count <= 5 else "6-10" if count <= 10 else ">10")


def _frame(shapes: Sequence[dict[str, Any]]) -> Size:
    """The image's size, as the masks state it. Where they disagree, that of most; of equals, the largest."""
    agree = all(shape.get("size") == shapes[0].get("size") for shape in shapes)
    sizes = [masks.size_of(to_rle(shape)) for shape in (shapes[:1] if agree else shapes)]
    return max(statistics.multimode(sizes), key=math.prod)


def _sample(row: _Row, task: str) -> Sample:
    sample = Sample(
        id=str(row.id),
        image=row.image_name,
        expression=row.referring,
        candidates=finite_boxes(row.candidate_boxes),
        absent=row.domain == "rejection",
        groups=(row.domain, row.sub_domain),
    )
    if sample.absent:
        return sample
    shapes = row.answer_segmentations or []
    if not row.answer_boxes:
        raise UserError("only a row of the domain `rejection` may have no `answer_boxes`.")
    if task == "point" and len(shapes) != len(row.answer_boxes):
        raise UserError(f"{len(row.answer_boxes)} answer boxes but {len(shapes)} `answer_segmentations`.")
    sample.boxes = finite_boxes(row.answer_boxes)
    sample.groups += (_people_group(len(row.answer_boxes)),)
    if shapes:
        sample.size = _frame(shapes)
        sample.target_masks = tuple(map(to_rle, shapes)) if task == "point" else ()
    return sample


def read_humanref(source: Source) -> Iterator[Sample]:
    """The authors look a point up in each mask as it is, so a mask of another size is kept while few are."""
    rows = list(typed_rows(source.files[0], _Row, source.encoding))
    tolerated = int(_ODD_SHARE * len(rows))
    for place, row in rows:
        with within(place):
            sample = _sample(row, source.task)
            odd = [mask for mask in sample.target_masks if masks.size_of(mask) != sample.size]
            if odd and sample.size:
                tolerated -= 1
                if tolerated < 0:
                    mask_at(odd[0], sample.size)  # refuses, naming both sizes
                source.odd_row(sample.id, "a mask of another size than the others, which is not resized")
                sample.target_masks = tuple(masks.laid_on(mask, sample.size) for mask in sample.target_masks)
        yield sample


# HumanRef: Precision, Recall and DensityF1 for each expression, and Rejection apart.

# As the authors make them: from 0.6 up, each lies a hair above its nominal value.
_THRESHOLDS = np.arange(0.5, 1.0, 0.05).tolist()
_NAMES = ("Precision", "Recall", "DensityF1")


def _scores(matches: int, given: int, sample: Sample) -> tuple[float, float, float]:
    wanted, people = len(sample.boxes), len(sample.candidates)
    precision, recall = matches / given, matches / wanted
    if not matches or not people:
        return (precision, recall, 0.0)
    density = min(1.0, (wanted / people) / (given / people))  # `people` cancels, but for the last bit
    return (precision, recall, 2 * precision * recall / (precision + recall) * density)


def _fits(sample: Sample, prediction: Prediction, task: str) -> list[list[float]]:
    """How well each shape fits each target. Empty where there is none of either."""
    if sample.absent or prediction.status != "ok":
        return []
    if task == "point":
        points = scored_points(prediction)
        return [[float(inside) for inside in masks.covers(mask, points)] for mask in sample.target_masks]
    return [[geometry.iou(truth, box) for box in prediction.boxes] for truth in sample.boxes]


def _per_threshold(sample: Sample, fits: list[list[float]], options: ScoringOptions) -> Floats:
    """Precision, recall and DensityF1; a row for each IoU threshold, or one row for points."""
    is_point = options.task == "point"
    if not fits:
        # The authors' script gives no points at all a precision of 1.
        return np.array([[is_point and options.official, 0, 0]], float)
    thresholds = [1.0] if is_point else _THRESHOLDS
    return np.array([_scores(count_matches(fits, t), len(fits[0]), sample) for t in thresholds])


def measure_people(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    nobody = absent(samples)
    fits = [_fits(s, p, options.task) for s, p in zip(samples, predictions, strict=True)]
    scores = [_per_threshold(s, own, options) for s, own in zip(samples, fits, strict=True)]
    averaged = np.array([rows.mean(axis=0) for rows in scores])
    loosest = np.array([rows[0] for rows in scores])
    metrics = [mean(name, averaged[:, column], ~nobody) for column, name in enumerate(_NAMES)]
    if options.task != "point":
        metrics += [mean(f"{name}@0.5", loosest[:, column], ~nobody) for column, name in enumerate(_NAMES)]
    # To the authors' script, whatever is not a prediction is a rejection.
    rejects = ~has_status(predictions, "ok") if options.official else has_status(predictions, "abstained")
    metrics.append(mean("Rejection", rejects, nobody))
    thresholds = [1.0] if options.task == "point" else F1_THRESHOLDS
    matches = [[count_matches(own, t) if own else 0 for t in thresholds] for own in fits]
    given = [
        0 if is_rejected else len(p.points if options.task == "point" else p.boxes) or None
        for p, is_rejected in zip(predictions, rejects, strict=True)
    ]
    metrics.append(f1_at_mean(matches, [len(sample.boxes) for sample in samples], given))
    overlaps = list(map(worst_overlap, samples, predictions))
    outcomes = outcomes_of(samples, predictions, loosest[:, :2].min(axis=1) == 1, overlaps)
    return Measurement(metrics, "Rejection" if nobody.all() else "DensityF1", outcomes)


# Predictions as HumanRef's script takes them.


def _fields(value: Any) -> dict[str, Any]:
    value = structured(value)
    shapes = None if value is None else number_lists(value)
    if shapes is None or (shapes and value[0] == []):
        return {"boxes": None}  # `[[], box]` says both "nobody" and "this one"
    if shapes and len(shapes[0]) == 2:
        return {"points": shapes}
    return {"boxes": [numbers[:4] for numbers in shapes]}  # the authors ignore a fifth number


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]]:
    return {sample_id: _fields(row.fields["extracted_predictions"])}


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    """The format can only write an unreadable answer as "nobody", so `status` is added."""
    shapes = exported_points(prediction) if task == "point" else prediction.boxes
    found = shapes if prediction.status == "ok" else ()
    return {"id": sample_id, "extracted_predictions": found, "status": prediction.status}

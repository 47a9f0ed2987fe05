"""CLEVR-Ref+: the choice among a scene's boxes, and the two diagnostics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refeval.core import geometry
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import chosen_box, measure_boxes
from refeval.metrics.masks import mask_overlaps
from refeval.metrics.measurement import (
    Measurement,
    has_status,
    mean,
    outcomes_of,
    ratio,
)
from refeval.metrics.scorer import ScoringOptions


def _picks_target(sample: Sample, box: Box | None) -> bool:
    overlaps = [geometry.iou(box, candidate) for candidate in sample.candidates] if box else [0.0]
    return max(overlaps) > 0 and sample.candidates[overlaps.index(max(overlaps))] == sample.boxes[0]


def measure_choice(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_boxes(samples, predictions, options)
    hits = [_picks_target(s, chosen_box(p)) for s, p in zip(samples, predictions, strict=True)]
    outcomes = outcomes_of(samples, predictions, hits, measured.metric("IoU").terms[:, 0])
    metrics = [*measured.metrics, mean("accuracy", hits)]
    return replace(measured, metrics=metrics, headline="accuracy", outcomes=outcomes)


def measure_false_premise(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    _, foreground, _ = mask_overlaps(samples, predictions)
    is_blank = has_status(predictions, "ok", "abstained") & (foreground == 0)
    pixels = mean("Foreground_pixels", foreground, foreground > 0, is_share=False)
    metrics = [mean("N_acc", is_blank), replace(pixels, unit="pixels")]
    outcomes = np.where(is_blank, "hit", outcomes_of(samples, predictions, is_blank)).tolist()
    return Measurement(metrics, "N_acc", outcomes)


def measure_steps(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """Each sample is one node of a program, and its group is its module."""
    shared, union, after = mask_overlaps(samples, predictions)
    by_id = dict(zip((sample.id for sample in samples), after.tolist(), strict=True))
    # With `--only-predicted`, a node's inputs may be gone.
    inputs = [[by_id[earlier] for earlier in sample.inputs if earlier in by_id] for sample in samples]
    before = np.array([sum(values) / max(len(values), 1) for values in inputs])
    has_inputs = [bool(values) for values in inputs]
    metrics = [
        mean("IoU_before", before, has_inputs),
        mean("IoU_after", after),
        mean("IoU_change", after - before, has_inputs, is_share=False),
        ratio("cIoU", shared, union),
    ]
    return Measurement(metrics, "IoU_after", outcomes_of(samples, predictions, after >= 0.5, after))

"""A run's scores: every metric on every group, with intervals, warnings and the signature."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refeval.benchmarks.split import Split
from refeval.core.records import Prediction, Sample
from refeval.core.summaries import ParseSummary, RunResult, SampleResult, SplitSummary, Usage
from refeval.core.types import STATUSES
from refeval.diagnostics.diagnose import Diagnosis, diagnose, protocol_difference
from refeval.metrics.measurement import Measurement
from refeval.metrics.scorer import measure
from refeval.metrics.scores import group_scores
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.signature import coordinate_format, is_partial, signature

_CURVE_THRESHOLDS = [step / 20 for step in range(1, 20)]


@dataclass(frozen=True)
class ScoredRun:
    result: RunResult
    samples: Sequence[Sample]
    measured: Measurement

    def sample_results(self) -> Iterator[SampleResult]:
        metrics = [metric for metric in self.measured.metrics if not metric.whole_split_only]
        names = [metric.name for metric in metrics]
        table = np.column_stack([np.where(m.counted, m.combine(m.terms), np.nan) for m in metrics])
        rows = zip(
            self.samples, self.measured.outcomes, self.measured.headline_metric.terms, table, strict=True
        )
        for sample, outcome, terms, row in rows:
            values = {
                name: value for name, value in zip(names, row.tolist(), strict=True) if not math.isnan(value)
            }
            yield SampleResult(sample.id, sample.image, outcome, (float(terms[0]), float(terms[1])), values)


def usage_of(predictions: Sequence[Prediction]) -> Usage:
    tokens = [prediction.tokens for prediction in predictions if prediction.tokens]
    seconds = [prediction.seconds for prediction in predictions if prediction.seconds is not None]
    mean_seconds = sum(seconds) / len(seconds) if seconds else None
    return Usage(sum(pair[0] for pair in tokens), sum(pair[1] for pair in tokens), mean_seconds)


def _curve(measured: Measurement) -> list[tuple[float, float]]:
    overlaps = measured.overlaps
    if overlaps is None or not overlaps.size:
        return []
    return [(threshold, float(np.mean(overlaps >= threshold))) for threshold in _CURVE_THRESHOLDS]


def score_run(
    model: ScoredModel,
    split: Split,
    data: SplitSummary,
    read: ParseSummary,
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
) -> ScoredRun:
    options = split.scoring(multi_target=data.multi_target)
    parser = model.parser(split, multi_target=data.multi_target)
    measured = measure(samples, predictions, options)
    scores = list(group_scores(samples, measured, split.seed))
    found = Diagnosis([], [])
    if not model.is_baseline:
        found = diagnose(
            samples,
            predictions,
            parser,
            options,
            measured,
            writes_pixels=model.writes_pixels,
            was_requested=model.sends_requests,
            pixel_limits=model.pixel_limits,
        )
    difference = protocol_difference(
        samples, predictions, options, measured, parser, split.setup, was_requested=model.sends_requests
    )
    warnings = [*found.warnings, *difference]

    notes = list(measured.notes)
    if any(score.ci_low is None for score in scores):
        notes.append("A score that rests on too few images has no interval, since none would hold.")
    statuses = Counter(prediction.status for prediction in predictions)
    result = RunResult(
        model=model.name,
        data=data,
        protocol=options.protocol,
        family=coordinate_format(model, parser, predictions),
        template=read.template,
        served_models=read.served_models,
        urls=read.urls,
        signature=str(signature(model, split, data, read, predictions)),
        partial=is_partial(data, len(samples)),
        headline=measured.headline,
        scores=scores,
        counts={"samples": len(samples), **{status: statuses[status] for status in STATUSES}},
        outcomes=dict(Counter(measured.outcomes).most_common()),
        curve=_curve(measured),
        usage=usage_of(predictions),
        warnings=[*(warning.text for warning in warnings), *read.warnings, *data.warnings],
        notes=notes,
        warning_details=warnings,
        format_leads=found.format_leads,
    )
    return ScoredRun(result, samples, measured)

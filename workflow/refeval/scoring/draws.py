"""A run's scores over several draws of its answers."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from refeval.benchmarks.split import Split
from refeval.core.records import Prediction, Sample, Score
from refeval.core.signature import Signature
from refeval.core.summaries import ParseSummary, RunResult, SplitSummary
from refeval.metrics.measurement import Measurement, Metric
from refeval.metrics.scorer import measure
from refeval.metrics.scores import group_scores
from refeval.scoring.run_result import ScoredRun, score_run, usage_of
from refeval.scoring.scored_model import ScoredModel


def _pooled_metrics(draws: Sequence[Sequence[Metric]]) -> list[Metric]:
    """Each sample's mean terms, so that resampling images takes all of an image's draws along."""
    return [
        dataclasses.replace(
            alike[0],
            terms=sum(m.terms for m in alike) / len(alike),
            counted=np.any([m.counted for m in alike], axis=0),
        )
        for alike in zip(*draws, strict=True)
    ]


def _pooled(draws: Sequence[Measurement]) -> Measurement:
    in_groups = draws[0].group_metrics and _pooled_metrics([draw.group_metrics or [] for draw in draws])
    metrics = _pooled_metrics([draw.metrics for draw in draws])
    return dataclasses.replace(draws[0], metrics=metrics, group_metrics=in_groups)


def _with_mean(pooled: Score, values: Sequence[float]) -> Score:
    mean = statistics.fmean(values)
    score = replace(pooled, value=mean, sd=statistics.stdev(values) if len(values) > 1 else None)
    if pooled.ci_low is None or pooled.ci_high is None:
        return score
    return replace(score, ci_low=min(pooled.ci_low, mean), ci_high=max(pooled.ci_high, mean))


def score_draws(
    model: ScoredModel,
    split: Split,
    data: SplitSummary,
    parsed: ParseSummary,
    samples: Sequence[Sample],
    draws: Sequence[Sequence[Prediction]],
) -> tuple[RunResult, list[ScoredRun]]:
    """The run's result, and each draw's own. Counts and outcomes are those of the first draw."""
    first = score_run(model, split, data, parsed, samples, draws[0])
    if len(draws) == 1:
        return first.result, [first]

    options = split.scoring(multi_target=data.multi_target)
    each = [first, *(ScoredRun(first.result, samples, measure(samples, draw, options)) for draw in draws[1:])]
    values = defaultdict(list)
    for scored in each:
        for score in group_scores(samples, scored.measured, split.seed):
            values[score.group, score.metric].append(score.value)
    pooled = group_scores(samples, _pooled([scored.measured for scored in each]), split.seed)
    unread = [sum(p.status not in ("ok", "abstained") for p in draw) for draw in draws]
    note = (
        f"Scores are the mean of {len(draws)} draws; counts and outcomes are those of the first. "
        f"Unread answers, by draw: {', '.join(map(str, unread))}."
    )
    result = replace(
        first.result,
        repeats=len(draws),
        scores=[_with_mean(score, values[score.group, score.metric]) for score in pooled],
        usage=usage_of([prediction for draw in draws for prediction in draw]),
        signature=str(dataclasses.replace(Signature.parse(first.result.signature), repeats=str(len(draws)))),
        notes=[*first.result.notes, note],
    )
    return result, each

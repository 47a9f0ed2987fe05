"""A kept run's score, sample by sample, as intervals and paired tests need it."""

import functools
import itertools
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core.records import Prediction
from refeval.core.signature import Signature
from refeval.core.summaries import RunResult
from refeval.metrics.measurement import Flags, Floats, Measurement, Metric, Weighted, mean_over_draws
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.metrics.statistics import Terms
from refeval.store.runs import VALUE_PREFIX, KeptRun, as_floats


def _mean_terms(run: KeptRun, metric: str) -> Floats:
    values = as_floats(run.columns(VALUE_PREFIX + metric)).reshape(-1, len(run.samples))
    terms: Floats = np.stack([np.nan_to_num(values), ~np.isnan(values)], axis=-1).mean(axis=0)
    return terms


def scoring_of(result: RunResult) -> ScoringOptions:
    data = result.data
    entry = benchmark_entry(data.benchmark, scorer=Signature.parse(result.signature).scorer)
    split = Split(entry, data.split, data.task, data.partition, result.protocol)
    return split.scoring(multi_target=data.multi_target)


@functools.lru_cache(maxsize=16)
def _measured_again(run: KeptRun) -> list[Measurement]:
    """Each draw, from the predictions as they are kept."""
    samples, options = run.samples, scoring_of(run.result)
    kept = run.columns("prediction")["prediction"].to_pylist()
    predictions = [msgspec.json.decode(each, type=Prediction) for each in kept]
    starts = range(0, len(predictions), len(samples))
    return [measure(samples, predictions[start : start + len(samples)], options) for start in starts]


def is_sum_over_samples(run: KeptRun) -> bool:
    """Its headline is, unlike AP, which has to be worked out anew for each resample."""
    return bool(run.headlines.terms.any())


def metric_of_draws(run: KeptRun, metric: str, group: str) -> list[Metric]:
    """One metric in each draw, worked out from the kept predictions."""
    draws = ((group != "all" and each.group_metrics) or each.metrics for each in _measured_again(run))
    return [each for metrics in draws for each in metrics if each.name == metric]


def _as_function(run: KeptRun, metric: str, group: str) -> Weighted | None:
    """The score as a function of weights on the samples, for a run whose headline is no sum over them."""
    if is_sum_over_samples(run) or run.result.data.benchmark not in BENCHMARKS:
        return None
    return mean_over_draws(metric_of_draws(run, metric, group))


def _of_seeds(run: KeptRun, metric: str, group: str, *, answered_only: bool) -> Terms | None:
    """For a mean of models, whose members all have the same samples in the same order."""
    if not (seeds := terms_of_all(run.members, metric, group)):
        return None
    whole = seeds[0]._replace(terms=np.mean([seed.terms for seed in seeds], axis=0), seeds=tuple(seeds))
    if not answered_only:
        return whole
    missing = set(itertools.compress(run.headlines.ids, run.has_outcome("missing")))
    rows = [row for row, sample_id in enumerate(whole.ids or ()) if sample_id not in missing]
    return whole.take(rows) if rows else None


def terms_of(
    run: KeptRun, metric: str | None = None, group: str = "all", *, answered_only: bool = False
) -> Terms | None:
    """None where the score cannot be rebuilt from what is kept of each sample.

    That holds for a run of which only the scores are left, and for a metric such as cIoU, which is no
    mean of the samples' values, unless it is the headline.
    """
    score = run.result.score(metric, group)
    if score is None or not run.has_samples:
        return None
    headlines, is_headline = run.headlines, score.metric == run.result.headline
    if run.members:
        return _of_seeds(run, score.metric, group, answered_only=answered_only)
    if weighted := _as_function(run, score.metric, group):
        terms = np.ones((len(headlines.ids), 2))
    else:
        terms = headlines.terms if is_headline else _mean_terms(run, score.metric)
    whole = Terms(terms, headlines.images, headlines.ids, weighted)

    def part(rows: Flags) -> Terms:
        return whole if rows.all() else whole.take(np.flatnonzero(rows).tolist())

    rows = np.ones(len(terms), bool) if group == "all" else np.array([group in s.groups for s in run.samples])
    if not (is_headline and group == "all") and not math.isclose(part(rows).value, score.value, abs_tol=1e-9):
        return None
    # A file that covers a part of the split is compared only where it has answers.
    if answered_only and run.result.counts["missing"]:
        rows &= ~run.has_outcome("missing")
    return part(rows) if rows.any() else None


def terms_of_all(runs: Sequence[KeptRun], metric: str, group: str = "all") -> list[Terms] | None:
    """For the runs of an average or a mean. None unless all of them have terms."""
    found = [terms for run in runs if (terms := terms_of(run, metric, group))]
    return found if len(found) == len(runs) else None

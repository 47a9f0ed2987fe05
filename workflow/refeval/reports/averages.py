"""The terms of kept runs' scores, and averages over splits."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec
import numpy as np
import pyarrow as pa

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core.notes import in_order
from refeval.core.records import Prediction, Sample, Score
from refeval.core.signature import Signature, average_signature
from refeval.core.summaries import Average, RunResult
from refeval.core.tasks import GROUNDING_TASKS
from refeval.metrics.measurement import Flags, Floats, Measurement, Weighted, mean_over_draws, quotient
from refeval.metrics.scorer import measure
from refeval.metrics.statistics import Terms, mean_interval
from refeval.store.runs import VALUE_PREFIX, Headlines, KeptRun, as_floats

# A kept run's score, sample by sample, as intervals and paired tests need it.


class ScoredSamples(Protocol):
    """What is read of a kept run here. A file that was scored in memory can stand in for one."""

    @property
    def result(self) -> RunResult: ...
    @property
    def seed(self) -> int: ...
    @property
    def has_samples(self) -> bool: ...
    @property
    def samples(self) -> list[Sample]: ...
    @property
    def headlines(self) -> Headlines: ...
    def columns(self, *names: str) -> pa.Table: ...


def _mean_terms(run: ScoredSamples, metric: str) -> Floats:
    values = as_floats(run.columns(VALUE_PREFIX + metric)).reshape(-1, len(run.samples))
    terms: Floats = np.stack([np.nan_to_num(values), ~np.isnan(values)], axis=-1).mean(axis=0)
    return terms


@functools.lru_cache(maxsize=16)
def _measured_again(run: ScoredSamples) -> list[Measurement]:
    """Each draw, from the predictions as they are kept."""
    result, data, samples = run.result, run.result.data, run.samples
    entry = benchmark_entry(data.benchmark, scorer=Signature.parse(result.signature).scorer)
    split = Split(entry, data.split, data.task, data.partition, result.protocol)
    options = split.scoring(multi_target=data.multi_target)
    kept = run.columns("prediction")["prediction"].to_pylist()
    predictions = [msgspec.json.decode(each, type=Prediction) for each in kept]
    starts = range(0, len(predictions), len(samples))
    return [measure(samples, predictions[start : start + len(samples)], options) for start in starts]


def _as_function(run: ScoredSamples, metric: str, group: str) -> Weighted | None:
    """The score as a function of weights on the samples, for a run whose headline is no sum over them."""
    if run.headlines.terms.any() or run.result.data.benchmark not in BENCHMARKS:
        return None
    draws = ((group != "all" and each.group_metrics) or each.metrics for each in _measured_again(run))
    return mean_over_draws([each for metrics in draws for each in metrics if each.name == metric])


def terms_of(
    run: ScoredSamples, metric: str | None = None, group: str = "all", *, answered_only: bool = False
) -> Terms | None:
    """None where the score cannot be rebuilt from what is kept of each sample.

    That holds for a run of which only the scores are left, and for a metric such as cIoU, which is no
    mean of the samples' values, unless it is the headline.
    """
    score = run.result.score(metric, group)
    if score is None or not run.has_samples:
        return None
    headlines, is_headline = run.headlines, score.metric == run.result.headline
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
    # A file that covers a part is not beaten by its gaps.
    if answered_only and "missing" in headlines.outcomes:
        rows &= np.array(headlines.outcomes) != "missing"
    return part(rows) if rows.any() else None


def terms_of_all(
    runs: Sequence[ScoredSamples],
    metric: str | None = None,
    group: str = "all",
    *,
    answered_only: bool = False,
) -> list[Terms] | None:
    """Of an average's runs: of all of them, or of none."""
    found = [terms for run in runs if (terms := terms_of(run, metric, group, answered_only=answered_only))]
    return found if len(found) == len(runs) else None


# The mean over the splits that papers average, such as the eight of RefCOCO, RefCOCO+ and RefCOCOg.


def _averaged_splits(title: str) -> list[tuple[str, str, str]]:
    return [
        (benchmark.name, benchmark.papers_partition, split)
        for benchmark in BENCHMARKS.working()
        if benchmark.average == title
        for split in benchmark.partitions[benchmark.papers_partition]
        if split not in benchmark.not_averaged
    ]


def _draw_values(run: KeptRun) -> list[float]:
    terms = as_floats(run.columns("numerator", "denominator"))
    return list(quotient(terms.reshape(-1, len(run.samples), 2).sum(axis=1)))


@dataclass(frozen=True)
class AveragedRuns:
    """One model's runs on every split of an average."""

    title: str
    runs: tuple[KeptRun, ...]

    @property
    def name(self) -> str:
        """It stands where a benchmark's would."""
        return self.title.partition(",")[0]

    @property
    def partition(self) -> str:
        return "+".join(dict.fromkeys(run.result.data.partition for run in self.runs))

    @property
    def repeats(self) -> int:
        return min(run.result.repeats for run in self.runs)

    @property
    def signature(self) -> str:
        return average_signature(Signature.parse(run.result.signature) for run in self.runs)

    def score(self, metric: str | None = None, *, resampled: bool = True) -> Score | None:
        """Each split weighs the same. None unless all have the metric."""
        headline = self.runs[0].result.headline
        metric = metric or headline
        scores = [score for run in self.runs if (score := run.result.score(metric))]
        if len(scores) < len(self.runs):
            return None
        terms = terms_of_all(self.runs, metric) if resampled else None
        low, high = (terms and mean_interval(terms, self.runs[0].seed)) or (None, None)
        spread = None
        if terms and self.repeats > 1 and metric == headline and any(s.sd is not None for s in scores):
            draws = np.mean([_draw_values(run)[: self.repeats] for run in self.runs], axis=0)
            spread = float(draws.std(ddof=1))
        return Score(
            group="all",
            metric=metric,
            value=float(np.mean([score.value for score in scores])),
            ci_low=low,
            ci_high=high,
            n=sum(score.n for score in scores),
            unit=scores[0].unit,
            sd=spread,
            notes=in_order(word for score in scores for word in score.notes),
        )


def averaged_runs(runs: Sequence[KeptRun]) -> Iterator[AveragedRuns]:
    """For each model and task that has all of an average's splits, in the partitions that papers use."""
    found: dict[tuple[str, str, str], dict[tuple[str, str, str], KeptRun]] = {}
    # Where a benchmark is listed twice, the entry without a label of its own counts.
    for run in sorted(runs, key=lambda run: run.result.data.label != run.result.data.benchmark):
        data = run.result.data
        title = data.benchmark in BENCHMARKS and BENCHMARKS[data.benchmark].average
        if title and data.task in GROUNDING_TASKS:
            by_split = found.setdefault((title, run.result.model, data.task), {})
            by_split.setdefault((data.benchmark, data.partition, data.split), run)
    for (title, _, _), by_split in found.items():
        splits = _averaged_splits(title)
        if all(split in by_split for split in splits):
            yield AveragedRuns(title, tuple(by_split[split] for split in splits))


def stored_averages(runs: Sequence[KeptRun]) -> list[Average]:
    """The headline metric's, as results.json and scores.csv hold them."""
    return [
        Average(
            model=averaged.runs[0].result.model,
            benchmark=averaged.name,
            partition=averaged.partition,
            task=averaged.runs[0].result.data.task,
            score=score,
            repeats=averaged.repeats,
            signature=averaged.signature,
        )
        for averaged in averaged_runs(runs)
        if (score := averaged.score())
    ]

"""The mean over the splits that papers average, such as the eight of RefCOCO, RefCOCO+ and RefCOCOg."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refeval.benchmarks import BENCHMARKS
from refeval.core.notes import in_order
from refeval.core.records import Score
from refeval.core.signature import Signature, average_signature
from refeval.core.summaries import Average
from refeval.core.tasks import GROUNDING_TASKS
from refeval.metrics.measurement import quotient
from refeval.metrics.statistics import Terms, mean_intervals
from refeval.store.runs import KeptRun, as_floats
from refeval.store.terms import terms_of_all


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
        """What tables show in place of a benchmark's name."""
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

    def score(self, metric: str | None = None) -> Score | None:
        """Each split weighs the same. None unless all have the metric. `add_intervals` adds the interval."""
        headline = self.runs[0].result.headline
        metric = metric or headline
        scores = [score for run in self.runs if (score := run.result.score(metric))]
        if len(scores) < len(self.runs):
            return None
        spread = None
        is_drawn = any(s.sd is not None for s in scores) and all(run.has_samples for run in self.runs)
        if self.runs[0].members[1:]:
            by_split = [[seed.result.score(metric) for seed in run.members] for run in self.runs]
            seeds = np.mean([[score.value for score in each if score] for each in by_split], axis=0)
            spread = float(seeds.std(ddof=1))
        elif self.repeats > 1 and metric == headline and is_drawn:
            draws = np.mean([_draw_values(run)[: self.repeats] for run in self.runs], axis=0)
            spread = float(draws.std(ddof=1))
        return Score(
            group="all",
            metric=metric,
            value=float(np.mean([score.value for score in scores])),
            ci_low=None,
            ci_high=None,
            n=sum(score.n for score in scores),
            unit=scores[0].unit,
            sd=spread,
            notes=in_order(word for score in scores for word in score.notes),
        )


def add_intervals(averages: Iterable[tuple[Sequence[KeptRun], Score]]) -> None:
    """To each score that lacks one, from the runs that it is the mean of."""
    by_seed: dict[int, list[tuple[Score, list[Terms]]]] = {}
    for runs, score in averages:
        if score.ci_low is None and (terms := terms_of_all(runs, score.metric)):
            by_seed.setdefault(runs[0].seed, []).append((score, terms))
    for seed, own in by_seed.items():
        for (score, _), ends in zip(own, mean_intervals([terms for _, terms in own], seed), strict=True):
            score.ci_low, score.ci_high = ends or (None, None)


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


def average_scores(runs: Sequence[KeptRun], metric: str | None = None) -> list[tuple[AveragedRuns, Score]]:
    """Each average that has the metric, with its score. `resampled` adds the intervals."""
    found = [(averaged, score) for averaged in averaged_runs(runs) if (score := averaged.score(metric))]
    add_intervals((averaged.runs, score) for averaged, score in found)
    return found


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
        for averaged, score in average_scores(runs)
    ]

"""The main table and the runs, rearranged for the page's other sections."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.published import Published, published_for
from refeval.core.names import natural_order
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import STATUSES, Score
from refeval.core.tasks import TASKS
from refeval.metrics.statistics import Comparison, PairedTests, Standing
from refeval.reports.formatting import coverage
from refeval.reports.main_table import Cell, Column, MainTable
from refeval.store.runs import KeptRun
from refeval.store.samples import NO_MISTAKES, SampleIndex, SplitIndex
from refeval.store.terms import terms_of_all

MOST_MODELS_FOR_ALL_PAIRS = 6
_UNREAD = tuple(status for status in STATUSES if status not in ("ok", "abstained"))


class Pair(NamedTuple):
    first: str
    second: str
    test: Comparison
    only_first: int  # the samples that just this model gets right
    only_second: int
    standing: Standing | None  # the second's in the main table, if the first leads it


class MetricRow(NamedTuple):
    heading: str
    group: str | None
    scores: list[Score | None]  # one a run


@dataclass(frozen=True)
class Board:
    """One column of the main table: a split, or an average of splits."""

    column: Column
    cells: list[Cell]  # best first, and scores on a part of the split last
    index: SampleIndex

    @property
    def title(self) -> str:
        average = self.column.members and BENCHMARKS[self.column.members[0].benchmark].average
        return f"{average or self.column.place}: {TASKS[self.column.task].title}"

    @cached_property
    def runs(self) -> list[KeptRun]:
        """None for an average."""
        return [] if self.column.members else [cell.runs[0] for cell in self.cells]

    @cached_property
    def split(self) -> SplitIndex | None:
        return self.index.splits.get(self.runs[0].split_name) if self.runs else None

    @property
    def splits(self) -> str:
        """As the filter takes them."""
        return "\n".join(run.split_name for run in self.cells[0].runs)

    @property
    def coverage(self) -> str:
        best = self.cells[0]
        if self.column.members:
            return f"{best.score.n:,}" + (", partial" if best.is_partial else "")
        return coverage(best.runs[0].result)

    @property
    def is_judged(self) -> bool:
        """Its samples are right or wrong, which captions are not."""
        return not TASKS[self.column.task].is_caption

    def _right_only_for(self, first: Cell, second: Cell) -> int:
        count = 0
        for ours, theirs in zip(first.runs, second.runs, strict=True):
            split = self.index.splits[ours.split_name]
            right, wrong = (split.models.index(run.result.model) for run in (ours, theirs))
            count += int((split.hits[right] & split.answered_wrongly[wrong]).sum())
        return count

    def _pair(self, first: Cell, second: Cell, test: Comparison) -> Pair:
        names = (first.runs[0].result.model, second.runs[0].result.model)
        only = (self._right_only_for(first, second), self._right_only_for(second, first))
        return Pair(*names, test, *only, second.verdict if first.verdict == "leader" else None)

    @cached_property
    def pairs(self) -> list[Pair]:
        """Past some number of models, only the leader against each other one."""
        leader, *others = self.cells
        if len(self.cells) > MOST_MODELS_FOR_ALL_PAIRS and all(cell.pair_test for cell in others):
            return [self._pair(leader, cell, cell.pair_test) for cell in others if cell.pair_test]
        terms = [terms_of_all(cell.runs, self.column.metric) for cell in self.cells]
        cells = list(itertools.compress(self.cells, terms))
        if len(cells) < 2:
            return []
        tests = PairedTests(list(filter(None, terms)), cells[0].runs[0].seed)
        couples = list(itertools.combinations(range(len(cells)), 2))
        if len(cells) > MOST_MODELS_FOR_ALL_PAIRS:
            couples = couples[: len(cells) - 1]
        return [self._pair(cells[a], cells[b], tests.compare(a, b)) for a, b in couples]

    @cached_property
    def _scores(self) -> list[dict[tuple[str, str], Score]]:
        return [{(s.group, s.metric): s for s in run.result.scores} for run in self.runs]

    def _across(self, group: str, metric: str) -> list[Score | None]:
        return [scores.get((group, metric)) for scores in self._scores]

    def metric_rows(self) -> list[MetricRow]:
        metrics = dict.fromkeys(metric for found in self._scores for group, metric in found if group == "all")
        return [MetricRow(metric, None, self._across("all", metric)) for metric in metrics]

    def group_rows(self) -> Iterator[MetricRow]:
        """Each group by the headline metric, or by the one that it has in its place."""
        scores = (score for score in self.runs[0].result.scores if score.group != "all")
        for group, found in itertools.groupby(scores, lambda score: score.group):
            own = list(found)
            shown = [score for score in own if score.metric in (self.column.metric, "IoU_before")] or own[:1]
            for score in shown:
                named = f", {score.metric}" if score.metric != self.column.metric or len(shown) > 1 else ""
                yield MetricRow(f"{group}{named} ({score.n:,})", group, self._across(group, score.metric))

    def outcome_rows(self) -> Iterator[tuple[str, list[int]]]:
        """Counted as the gallery counts them, so that a number and its link agree."""
        split, names = self.split, {name for run in self.runs for name in run.result.outcomes}

        def counts(*outcomes: str) -> list[int]:
            found = split.has_outcome(*outcomes).sum(axis=1).tolist() if split else []
            by_run = dict(zip(split.runs if split else (), found, strict=True))
            return [
                by_run.get(r, sum(r.result.outcomes.get(name, 0) for name in outcomes)) for r in self.runs
            ]

        misses = [*sorted(names.difference(NO_MISTAKES, _UNREAD), key=natural_order), *_UNREAD]
        yield from ((name, counts(name)) for name in NO_MISTAKES if name in names)
        yield ("mistakes", counts(*misses))
        yield from ((name, counts(name)) for name in misses)


def boards(table: MainTable, index: SampleIndex) -> list[Board]:
    """Averages come first."""
    found = []
    for number, column in enumerate(table.columns):
        cells = [cell for row in table.rows if (cell := row.cells[number])]
        found.append(Board(column, sorted(cells, key=lambda c: (c.is_partial, -c.score.value)), index))
    return sorted(found, key=lambda board: not board.column.members)


# Published scores beside measured ones, and what differs between the two set-ups.

_ROUNDING = 0.05  # of a published percent


@dataclass(frozen=True)
class PublishedRow:
    published: Published
    measured: Score

    @property
    def is_covered(self) -> bool | None:
        low, high = self.measured.ci_low, self.measured.ci_high
        if low is None or high is None:
            return None
        return 100 * low - _ROUNDING <= self.published.percent <= 100 * high + _ROUNDING


@dataclass(frozen=True)
class Reproduction:
    run: KeptRun
    rows: list[PublishedRow]
    differences: list[str]


def _differences(run: KeptRun, row: Published) -> Iterator[str]:
    result, model, benchmark = run.result, run.record.model, BENCHMARKS[row.benchmark]
    if result.data.partition != benchmark.papers_partition:
        yield f"Partition: {result.data.partition}, where the paper has {benchmark.papers_partition}."
    if result.partial:
        yield f"Limit: only a part of the split was scored ({coverage(result)})."
    if missing := result.counts["missing"]:
        yield f"Coverage: {missing:,} samples have no prediction."
    if not model.sends_requests:
        yield "Prompt: not known, since the predictions were imported."
    elif model.has_own_prompt:
        yield "Prompt: set in the config, not the family's own."
    elif PROTOCOLS[result.protocol].follows_tool:
        yield f"Prompt: {result.protocol}'s, not the family's own."
    elif not benchmark.papers_use_family_prompts:
        yield "Prompt: the family's general one; the paper's for this benchmark may differ."
    if not PROTOCOLS[result.protocol].follows_authors:
        yield (
            f"Protocol: {result.protocol}; `official` follows the authors' script on missing and "
            "unreadable answers."
        )
    if row.caveat:
        yield row.caveat


def reproductions(runs: Sequence[KeptRun]) -> Iterator[Reproduction]:
    for run in runs:
        data, entry = run.result.data, run.entry
        names = [entry["published"]] if "published" in entry else [entry.get("model", ""), entry["name"]]
        rows = [
            PublishedRow(row, score)
            for row in published_for(*names)
            if (row.benchmark, row.split, row.task) == (data.benchmark, data.split, data.task)
            and (score := run.result.score(row.metric, row.group))
        ]
        if rows:
            yield Reproduction(run, rows, list(_differences(run, rows[0].published)))

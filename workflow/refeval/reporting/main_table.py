"""The main table as plain data: a row a model and a column a split. `table_formats` writes it out."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import check_choice
from refeval.core.names import natural_order
from refeval.core.records import Score
from refeval.core.summaries import RunResult
from refeval.core.tasks import TASKS
from refeval.metrics.statistics import against_leader
from refeval.reporting.averages import AveragedRuns, averaged_runs
from refeval.reporting.formatting import format_score, split_title
from refeval.reporting.sample_terms import terms_of_all
from refeval.store.runs import KeptRun


@dataclass(frozen=True, kw_only=True)
class Column:
    title: str  # of the benchmark, in the header that spans its columns
    heading: str
    place: str  # the benchmark, split and partition, as other outputs write them
    benchmark: str
    label: str
    partition: str
    split: str
    task: str
    metric: str
    group: str = "all"
    unit: str = ""
    members: tuple["Column", ...] = ()  # those that an average is the mean of

    @property
    def name(self) -> str:
        """Its name in the CSV, whatever other columns there are."""
        group = "" if self.group == "all" else f" {self.group}"
        return f"{self.place} {self.task} {self.metric}{group}"


@dataclass
class Cell:
    score: Score
    runs: tuple[KeptRun, ...] = ()  # one, an average's several, or none for a score from elsewhere
    is_best: bool = False
    verdict: Literal["leader", "tied", "behind", "untested"] | None = None  # against the best measured
    source: str | None = None  # of a score from elsewhere

    @property
    def is_partial(self) -> bool:
        return any(run.result.partial for run in self.runs)


@dataclass(frozen=True)
class Row:
    model: str
    cells: list[Cell | None]  # one a column
    source: Literal["published", "given"] | None = None  # None for a measured row


class Span(NamedTuple):
    """A header over neighbouring columns."""

    title: str
    subtitle: str  # empty where the whole table has one task and metric
    width: int


@dataclass(frozen=True)
class MainTable:
    columns: list[Column]
    rows: list[Row]
    subtitles: dict[Column, str] = field(default_factory=dict)

    def spans(self) -> list[Span]:
        headers = ((column.title, self.subtitles.get(column, "")) for column in self.columns)
        return [Span(*header, len(list(alike))) for header, alike in itertools.groupby(headers)]

    def cells(self) -> Iterator[tuple[Row, Column, Cell]]:
        for row in self.rows:
            yield from (
                (row, column, cell) for column, cell in zip(self.columns, row.cells, strict=True) if cell
            )

    def part(self, start: int, stop: int) -> "MainTable":
        """These columns, and the rows that have a score in them."""
        rows = [replace(row, cells=row.cells[start:stop]) for row in self.rows if any(row.cells[start:stop])]
        return replace(self, columns=self.columns[start:stop], rows=rows)

    def with_rows(self, rows: Sequence[Row]) -> "MainTable":
        """With scores from elsewhere above the measured ones. They can be the best, but not be tested."""
        table = replace(self, rows=[*rows, *self.rows])
        _mark_best(table)
        return table


def _column(result: RunResult, score: Score, *, names_group: bool) -> Column:
    data = result.data
    benchmark = BENCHMARKS.get(data.benchmark)
    title = benchmark.title if benchmark and data.label == data.benchmark else data.label
    if benchmark and data.partition != benchmark.papers_partition:
        title += f" ({data.partition})"
    return Column(
        title=f"{title} {data.split}" if names_group else title,
        heading=score.group if names_group else data.split,
        place=split_title(result),
        benchmark=data.benchmark,
        label=data.label,
        partition=data.partition,
        split=data.split,
        task=data.task,
        metric=score.metric,
        group=score.group,
        unit=score.unit,
    )


def _average_column(averaged: AveragedRuns, score: Score, *, names_group: bool) -> Column:
    members = tuple(_column(run.result, score, names_group=names_group) for run in averaged.runs)
    return replace(
        members[0],
        title="",
        heading="Avg.",
        place=f"{averaged.name} average",
        benchmark=averaged.name,
        label=averaged.name,
        partition=averaged.partition,
        split="average",
        members=members,
    )


def split_order(benchmark: str, partition: str, split: str) -> tuple[int, object]:
    """As papers list them: val, testA, testB."""
    known = list(BENCHMARKS[benchmark].partitions.get(partition, ())) if benchmark in BENCHMARKS else []
    return (known.index(split) if split in known else len(known), natural_order(split))


def _ordered(columns: Sequence[Column], metrics: Sequence[str], groups: Sequence[str]) -> list[Column]:
    def place(column: Column) -> tuple[object, ...]:
        if column.members:
            return (*max(map(place, column.members)), "after")
        return (
            list(TASKS).index(column.task),
            metrics.index(column.metric) if metrics else 0,
            natural_order(column.label),
            column.partition,
            column.metric,
            split_order(column.benchmark, column.partition, column.split),
            groups.index(column.group),
        )

    return sorted(columns, key=place)


def _subtitles(columns: Sequence[Column]) -> dict[Column, str]:
    if len({column.task for column in columns}) > 1:
        return {column: f"{column.task} {column.metric}" for column in columns}
    if len({column.metric for column in columns}) > 1:
        return {column: column.metric for column in columns}
    return {}


def _contenders(cells: Sequence[Cell | None]) -> list[Cell]:
    """Best first. A score on a part of a split does not compete with one on all of it."""
    present = [cell for cell in cells if cell]
    whole = [cell for cell in present if not cell.is_partial]
    return sorted(whole or present, key=lambda cell: -cell.score.value)


def _mark_best(table: MainTable) -> None:
    for number, column in enumerate(table.columns):
        cells = [row.cells[number] for row in table.rows]
        ranked = _contenders(cells)
        for cell in filter(None, cells):
            cell.is_best = False
        if len(ranked) > 1 and not column.unit:  # of a distance or a count, more need not be better
            for cell in ranked:
                cell.is_best = format_score(cell.score.value) == format_score(ranked[0].score.value)


def _judge(cells: Sequence[Cell], metric: str, group: str) -> None:
    """Give each cell its verdict against the first. One that keeps no samples to test on is untested."""
    terms = [terms_of_all(cell.runs, metric, group, answered_only=True) for cell in cells]
    for cell in cells:
        cell.verdict = "untested"
    if terms[0]:
        testable = [(cell, found) for cell, found in zip(cells, terms, strict=True) if found]
        leads = against_leader([found for _, found in testable], cells[0].runs[0].seed)
        for (cell, _), lead in zip(testable, leads, strict=True):
            cell.verdict = lead.verdict
    cells[0].verdict = "leader"


def main_table(
    runs: Sequence[KeptRun], metrics: Sequence[str] = (), groups: Sequence[str] = (), *, tested: bool = True
) -> MainTable:
    """By default each split's headline metric on all samples. The models keep the order of the runs.

    With `tested` false no sample is read, so there are no verdicts, and an average has no interval.
    """
    scores = [score for run in runs for score in run.result.scores]
    for metric in metrics:
        check_choice("metric", metric, dict.fromkeys(score.metric for score in scores))
    for group in groups:
        having = (score.group for score in scores if not metrics or score.metric in metrics)
        check_choice("group", group, dict.fromkeys(having))
    names_group, groups = any(group != "all" for group in groups), groups or ["all"]
    wanted: Sequence[str | None] = metrics or [None]

    found: dict[str, dict[Column, Cell]] = {run.result.model: {} for run in runs}
    for run, chosen, group in itertools.product(runs, wanted, groups):
        if score := run.result.score(chosen, group):
            found[run.result.model][_column(run.result, score, names_group=names_group)] = Cell(score, (run,))
    for averaged, chosen in itertools.product(averaged_runs(runs) if "all" in groups else (), wanted):
        if score := averaged.score(chosen, resampled=tested):
            column = _average_column(averaged, score, names_group=names_group)
            found[averaged.runs[0].result.model][column] = Cell(score, averaged.runs)

    columns = _ordered(list(dict.fromkeys(itertools.chain(*found.values()))), metrics, groups)
    rows = [Row(model, [cells.get(column) for column in columns]) for model, cells in found.items() if cells]
    table = MainTable(columns, rows, _subtitles(columns))
    _mark_best(table)
    for number, column in enumerate(columns if tested else ()):
        if len(ranked := _contenders([row.cells[number] for row in rows])) > 1 and not column.unit:
            _judge(ranked, column.metric, column.group)
    return table

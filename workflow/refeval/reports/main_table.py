"""The main table as plain data: a row a model and a column a split."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import check_choice
from refeval.core.names import natural_order
from refeval.core.records import Score
from refeval.core.summaries import RunResult
from refeval.core.tasks import TASKS
from refeval.metrics.statistics import Comparison, PairedTests, Standing
from refeval.reports.averages import AveragedRuns, add_intervals, averaged_runs
from refeval.reports.formatting import format_score, metric_title, split_title
from refeval.store.query import replaced_among
from refeval.store.runs import KeptRun
from refeval.store.terms import terms_of_all

LAYOUTS = ("splits", "paper")
AVERAGE = "average"  # in place of a split's name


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
    # In the paper layout: its place among its split's columns, and the header that it shares with others.
    paper_place: int | None = None
    over: str = ""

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
    verdict: Standing | None = None  # against the best measured
    source: str | None = None  # of a score from elsewhere
    pair_test: Comparison | None = None  # of the best measured against this one, as `compare` gives it
    is_replaced: bool = False  # by a run of its model's present settings, and so not ranked

    @property
    def is_partial(self) -> bool:
        return any(run.result.partial for run in self.runs)


@dataclass(frozen=True)
class Row:
    model: str
    cells: list[Cell | None]  # one a column
    source: Literal["published", "given"] | None = None  # None for a measured row

    @property
    def title(self) -> str:
        """As papers write it: `ours + zoom`, unless its name says so."""
        runs = (run for cell in self.cells if cell for run in cell.runs)
        named = (name for run in runs for name in (run.strategy, run.entry.get("ablation")))
        chosen = dict.fromkeys(name for name in named if name and name != "ask-again")
        return " + ".join([self.model, *(name for name in chosen if name not in self.model.lower())])


class Span(NamedTuple):
    """A header over neighbouring columns."""

    title: str
    subtitle: str  # the paper layout's, else empty where the whole table has one task and metric
    width: int


@dataclass(frozen=True)
class MainTable:
    columns: list[Column]
    rows: list[Row]
    subtitles: dict[Column, str] = field(default_factory=dict)

    def spans(self) -> list[Span]:
        headers = ((column.title, self.subtitles.get(column, "")) for column in self.columns)
        return [Span(*header, len(list(alike))) for header, alike in itertools.groupby(headers)]

    def titles(self) -> list[Span]:
        """The spans of the first header alone."""
        titles = itertools.groupby(column.title for column in self.columns)
        return [Span(title, "", len(list(alike))) for title, alike in titles]

    @property
    def has_paper_columns(self) -> bool:
        return any(column.paper_place is not None for column in self.columns)

    def cells(self) -> Iterator[tuple[Row, Column, Cell]]:
        for row in self.rows:
            yield from (
                (row, column, cell) for column, cell in zip(self.columns, row.cells, strict=True) if cell
            )

    def part(self, start: int, stop: int) -> "MainTable":
        """These columns, and the rows that have a score in them, or are quoted."""
        shown = (row for row in self.rows if row.source or any(row.cells[start:stop]))
        rows = [replace(row, cells=row.cells[start:stop]) for row in shown]
        return replace(self, columns=self.columns[start:stop], rows=rows)

    def with_rows(self, rows: Sequence[Row]) -> "MainTable":
        """With scores from elsewhere above the measured ones. They can be the best, but not be tested."""
        table = replace(self, rows=[*rows, *self.rows])
        _mark_best(table)
        return table


def _benchmark_title(result: RunResult) -> str:
    data = result.data
    benchmark = BENCHMARKS.get(data.benchmark)
    title = benchmark.title if benchmark and data.label == data.benchmark else data.label
    if benchmark and data.partition != benchmark.papers_partition:
        title += f" ({data.partition})"
    return title


def split_heading(result: RunResult) -> str:
    return f"{_benchmark_title(result)} {result.data.split}"


def _column(result: RunResult, score: Score, *, names_group: bool) -> Column:
    data = result.data
    return Column(
        title=split_heading(result) if names_group else _benchmark_title(result),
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


def _paper_columns(
    result: RunResult, metrics: Sequence[str | None], *, names_task: bool
) -> dict[Column, Score]:
    """Those that its benchmark declares. `metrics` take the headline's place."""
    data, found = result.data, dict[Column, Score]()
    if not (benchmark := BENCHMARKS.get(data.benchmark)):
        return found
    title = split_heading(result) if len(benchmark.split_names) > 1 else _benchmark_title(result)
    title += f", {TASKS[data.task].title}" if names_task else ""
    declared = itertools.product(metrics, benchmark.paper_columns)
    for place, (chosen, paper) in enumerate(declared):
        score = result.score(paper.metric or chosen, paper.group)
        if score and paper.split in (None, data.split) and not any(score is s for s in found.values()):
            column = _column(result, score, names_group=False)
            own_title = f"{title}, {metric_title(chosen)}" if chosen and len(metrics) > 1 else title
            found[
                replace(column, title=own_title, heading=paper.heading, over=paper.over, paper_place=place)
            ] = score
    return found


def _average_column(averaged: AveragedRuns, score: Score, *, names_group: bool) -> Column:
    members = tuple(_column(run.result, score, names_group=names_group) for run in averaged.runs)
    return replace(
        members[0],
        title=members[0].title if len({member.title for member in members}) == 1 else "",
        heading="Avg.",
        place=f"{averaged.name} average",
        benchmark=averaged.name,
        label=averaged.name,
        partition=averaged.partition,
        split=AVERAGE,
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
        is_plain = column.paper_place is None
        return (
            list(TASKS).index(column.task),
            metrics.index(column.metric) if metrics and is_plain else 0,
            natural_order(column.label),
            column.partition,
            column.metric if is_plain else "",
            split_order(column.benchmark, column.partition, column.split),
            groups.index(column.group) if is_plain else column.paper_place,
        )

    return sorted(columns, key=place)


def measure_title(task: str, metric: str) -> str:
    """In words: "ACC@0.5 of boxes". A metric of points or counts may say so itself."""
    title = metric_title(metric)
    return title if title.lower().startswith(f"{task} ") else f"{title} of {TASKS[task].title}"


def _subtitles(columns: Sequence[Column]) -> dict[Column, str]:
    found = {column: column.over for column in columns if column.over}
    plain = [column for column in columns if column.paper_place is None]
    if len({column.task for column in columns}) > 1:
        return found | {column: measure_title(column.task, column.metric) for column in plain}
    if len({column.metric for column in columns}) > 1:
        return found | {column: metric_title(column.metric) for column in plain}
    return found


def _contenders(cells: Sequence[Cell | None]) -> list[Cell]:
    """Best first. A score on a part of a split does not compete with one on all of it."""
    present = [cell for cell in cells if cell and not cell.is_replaced]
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


def _judge(cells: Sequence[Cell], column: Column) -> None:
    """Give each cell its verdict against the first. One that keeps no samples to test on is untested."""
    terms = [terms_of_all(cell.runs, column.metric, column.group) for cell in cells]
    for cell in cells:
        cell.verdict = "untested"
    if terms[0]:
        seed = cells[0].runs[0].seed
        tests = PairedTests(list(filter(None, terms)), seed)
        testable = itertools.compress(cells, terms)
        for number, (cell, lead) in enumerate(zip(testable, tests.leads(), strict=True)):
            cell.verdict, cell.pair_test = lead.verdict, lead.alone
            if column.members and cell.runs[0].seed == seed:
                cell.score.ci_low, cell.score.ci_high = tests.interval(number) or (None, None)
    cells[0].verdict = "leader"


def _test(table: MainTable) -> None:
    for number, column in enumerate(table.columns):
        if len(ranked := _contenders([row.cells[number] for row in table.rows])) > 1 and not column.unit:
            _judge(ranked, column)
    add_intervals((cell.runs, cell.score) for _, column, cell in table.cells() if column.members)


def main_table(
    runs: Sequence[KeptRun],
    metrics: Sequence[str] = (),
    groups: Sequence[str] = (),
    *,
    tested: bool = True,
    layout: str = "splits",
    splits: Collection[str] = (),
) -> MainTable:
    """By default each split's headline metric on all samples. The models keep the order of the runs.

    With `tested` false no sample is read, so there are no verdicts, and an average has no interval.
    With `splits`, among which `average` may be, only their columns are shown.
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
    tasks = {(run.result.data.label, run.result.data.task) for run in runs}
    plain = []
    for run in runs:
        names_task = sum(label == run.result.data.label for label, _ in tasks) > 1
        scored = _paper_columns(run.result, wanted, names_task=names_task) if layout == "paper" else {}
        found[run.result.model] |= {column: Cell(score, (run,)) for column, score in scored.items()}
        if not scored:
            plain.append(run)
    for run, chosen, group in itertools.product(plain, wanted, groups):
        if score := run.result.score(chosen, group):
            found[run.result.model][_column(run.result, score, names_group=names_group)] = Cell(score, (run,))
    averages = list(averaged_runs(runs)) if "all" in groups else []
    for chosen, averaged in itertools.product(wanted, averages):
        if score := averaged.score(chosen):
            column = _average_column(averaged, score, names_group=names_group)
            found[averaged.runs[0].result.model][column] = Cell(score, averaged.runs)

    replaced = set(replaced_among(runs))
    for cell in (cell for cells in found.values() for cell in cells.values()):
        cell.is_replaced = not replaced.isdisjoint(cell.runs)

    columns = _ordered(list(dict.fromkeys(itertools.chain(*found.values()))), metrics, groups)
    columns = [column for column in columns if not splits or column.split in splits]
    rows = [Row(model, [cells.get(column) for column in columns]) for model, cells in found.items()]
    rows = [row for row in rows if any(row.cells)]
    # An average without its splits has no neighbours to say what it is of.
    columns = [
        replace(column, title=column.label)
        if not column.title and column.members[-1] not in columns
        else column
        for column in columns
    ]
    table = MainTable(columns, rows, _subtitles(columns))
    _mark_best(table)
    if tested:
        _test(table)
    return table


# What the text and LaTeX tables share: cutting one that is too wide into several.


def cuts(table: MainTable) -> list[set[int]]:
    """Where the table may be cut, from best to worst. An average stays with its splits, or with the last."""
    columns = table.columns
    averages = {number for number, column in enumerate(columns) if column.members and number}
    before_average = {n for n in averages if columns[n - 1] in columns[n].members}
    within_average = {
        place
        for n in before_average
        for place in range(min(columns.index(m) for m in columns[n].members if m in columns) + 1, n + 1)
    }
    titles, spans = (
        set(itertools.accumulate(s.width for s in row)) for row in (table.titles(), table.spans())
    )
    anywhere = set(range(1, len(columns) + 1))
    return [
        titles - within_average,
        titles - before_average,
        spans - before_average,
        anywhere - before_average,
    ]


def fitting_parts(table: MainTable, fits: Callable[[MainTable], bool]) -> Iterator[MainTable]:
    """Cut between benchmarks where that is enough, and else between columns."""
    choices, start, count = cuts(table), 0, len(table.columns)
    while start < count:
        stops = range(start + 1, count + 1)
        fitting = list(itertools.takewhile(lambda stop: fits(table.part(start, stop)), stops))  # noqa: B023
        stop = max(next(filter(None, (places.intersection(fitting) for places in choices)), [start + 1]))
        yield table.part(start, stop)
        start = stop


def header_titles(table: MainTable) -> list[Span]:
    """A benchmark's title stands over all of its groups, and else over each metric."""
    return table.titles() if table.has_paper_columns else [s._replace(subtitle="") for s in table.spans()]

"""The main table as plain data: a row a model and a column a split. `table_formats` writes it out."""

import itertools
import logging
import math
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.published import published_for, published_models
from refeval.core.errors import UserError, check_choice, excerpt, first_few, nearest_hint, within
from refeval.core.names import natural_order
from refeval.core.records import Score
from refeval.core.summaries import RunResult
from refeval.core.tasks import TASKS
from refeval.files import rows as files
from refeval.files.numbers import to_number
from refeval.files.rows import column_name
from refeval.metrics.statistics import Comparison, PairedTests, Standing
from refeval.reports.averages import AveragedRuns, add_intervals, averaged_runs
from refeval.reports.formatting import format_score, metric_title, split_title
from refeval.store.query import replaced_among
from refeval.store.runs import KeptRun
from refeval.store.terms import terms_of_all

LAYOUTS = ("splits", "paper")
AVERAGE = "average"  # in place of a split's name

log = logging.getLogger(__name__)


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
    """In words: "ACC@0.5 of boxes". A metric of points says so itself."""
    title = metric_title(metric)
    return title if task == "point" and title.startswith("Point") else f"{title} of {TASKS[task].title}"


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


# Rows of the main table that were not measured here: published scores, and those of a user's file.

_NO_SCORE = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "nan")
_NOT_SCORES = ("model", "source", "notes")


def _cell(column: Column, shown: float, source: str | None) -> Cell:
    value = shown if column.unit else shown / 100
    score = Score(
        group=column.group,
        metric=column.metric,
        value=value,
        ci_low=None,
        ci_high=None,
        n=0,
        unit=column.unit,
    )
    return Cell(score, source=source)


def _row(
    model: str, cells: Mapping[Column, Cell], columns: Sequence[Column], kind: Literal["published", "given"]
) -> Row:
    """An average that is not stated is worked out, where all of its splits are."""
    complete = dict(cells)
    for column in columns:
        if column.members and column not in cells and all(member in cells for member in column.members):
            mean = statistics.fmean(cells[member].score.value for member in column.members)
            complete[column] = _cell(column, 100 * mean, cells[column.members[0]].source)
    return Row(model, [complete.get(column) for column in columns], kind)


def _with_members(columns: Sequence[Column]) -> list[Column]:
    return list(dict.fromkeys(each for column in columns for each in (column, *column.members)))


def published_row(name: str, columns: Sequence[Column]) -> Row:
    scores = published_for(name)
    if not scores:
        hint = nearest_hint(name, published_models())
        raise UserError(f"No published scores of {excerpt(name)} are known. {hint} --rows takes your own.")
    cells: dict[Column, Cell] = {}
    for column, score in itertools.product(_with_members(columns), scores):
        place = (score.benchmark, score.split, score.task, score.metric, score.group)
        is_same = place == (column.benchmark, column.split, column.task, column.metric, column.group)
        if is_same and (column.members or column.partition == BENCHMARKS[score.benchmark].papers_partition):
            source = score.source + (" (second-hand)" if score.second_hand else "")
            cells.setdefault(column, _cell(column, score.percent, source))
    row = _row(scores[0].model, cells, columns, "published")
    if not any(row.cells):
        known = dict.fromkeys(f"{score.benchmark} {score.task} {score.metric}" for score in scores)
        log.warning(
            "Warning: none of the table's columns has a published score of %s. It has them for %s, in the "
            "partition that papers use.",
            row.model,
            ", ".join(known),
        )
    return row


def _spellings(column: Column) -> Iterator[str]:
    """`refcoco val` will do for `refcoco val (unc) bbox_rec ACC@0.5`, unless two columns have that name."""
    places = [column.place, f"{column.label} {column.split}", f"{column.label}/{column.split}"]
    places += ["avg", "avg.", "average"] if column.members else [column.heading, column.label]
    group = "" if column.group == "all" else column.group
    for words in itertools.product(places, (column.task, ""), (column.metric, ""), (group,)):
        yield column_name(" ".join(words))
    yield column_name(f"{column.title} {column.heading}")
    yield column_name(f"{column.over} {column.heading}")
    yield column_name(column.heading)


def _shown_value(row: files.Row, name: str) -> float | None:
    text = str(row.fields[name]).strip()
    if not row.has(name) or text.lower() in _NO_SCORE:
        return None
    with within(f"{row.place}: `{name}`"):
        value = to_number(text.removesuffix("%"), row.decimal_mark)
        if not 0 <= value < math.inf:
            raise UserError(f"{excerpt(text)} is not a score.")
    return value


def _matched_columns(path: Path, names: Sequence[str], columns: Sequence[Column]) -> dict[str, Column]:
    matched: dict[str, Column] = {}
    for name in names:
        fitting = [column for column in columns if name in _spellings(column)]
        if len(fitting) > 1:
            choices = first_few([column.name for column in fitting])
            raise UserError(f"{path}: the column `{name}` could be any of {choices}. Write one of those.")
        if fitting and fitting[0] in matched.values():
            raise UserError(f"{path}: two columns stand for {fitting[0].name}. Keep one.")
        if fitting:
            matched[name] = fitting[0]
    if not matched:
        example = ",".join(["model", *(column.name for column in columns[:2])])
        raise UserError(f"{path}: none of its columns is in the table. Start it with the line: {example}")
    if left := [
        name for name in names if name not in matched and not name.endswith(("_low", "_high", "_sd"))
    ]:
        log.warning("Warning: %s: the table has no column for %s.", path, first_few(left, 8))
    return matched


def given_rows(path: Path, columns: Sequence[Column]) -> list[Row]:
    """From a file like the table's own CSV: `model`, a column a split in percent, and maybe `source`."""
    known = list(dict.fromkeys(spelling for column in columns for spelling in _spellings(column)))
    try:
        read = list(files.read_rows(path, [*_NOT_SCORES, *known], numeric=known))
    except UserError as error:
        example = ",".join(["model", *(column.name for column in columns[:2])])
        cause = str(error).partition(" A header names")[0]
        raise UserError(f"{cause} A file of rows starts like this: {example}") from None
    names = list(dict.fromkeys(name for row in read for name in row.fields if name not in _NOT_SCORES))
    matched, found = _matched_columns(path, names, columns), []
    for row in read:
        with within(row.place):
            model, source = row.text("model"), row.text("source") if row.has("source") else None
        values = {
            name: value
            for name in matched
            if name in row.fields and (value := _shown_value(row, name)) is not None
        }
        has_sign = any("%" in str(row.fields[name]) for name in values)
        if 0 < max(values.values(), default=0) <= 1 and not has_sign:
            raise UserError(
                f"{row.place}: the scores look like fractions. Write percent, as 91.2, or as 0.4% if meant."
            )
        cells = {matched[name]: _cell(matched[name], value, source) for name, value in values.items()}
        found.append(_row(model, cells, columns, "given"))
    return found

"""The words in and around the main table, in any format: names, marks beside scores, and the notes below."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from refeval.core.errors import one_line
from refeval.core.notes import NOTES, PARTIAL, WORD, in_order
from refeval.core.signature import Signature
from refeval.metrics.statistics import INTERVAL_NOTE, LEVEL, NOT_SIGNIFICANT, SEVERAL_MODELS_NOTE
from refeval.reports.formatting import (
    coverage,
    format_score,
    interval,
    metric_title,
)
from refeval.reports.main_table import Cell, Column, MainTable, Row, measure_title


class Marks(NamedTuple):
    best: str  # how the notes name it
    not_significant: str
    untested: str
    partial: str
    noted: str = "!"

    def of(self, cell: Cell) -> str:
        verdicts = {NOT_SIGNIFICANT: self.not_significant, "untested": self.untested}
        verdict = "" if cell.is_best else verdicts.get(cell.verdict or "", "")
        doubts = (self.partial if cell.is_partial else "") + (self.noted if doubts_of(cell) else "")
        return verdict + doubts


def doubts_of(cell: Cell) -> list[str]:
    """Its notes, less `partial`, which has its own mark, and `word`, which holds for the whole table."""
    return [word for word in cell.score.notes if word not in (PARTIAL, WORD)]


PRINT_MARKS = Marks("Bold:", "\N{DAGGER}", "?", "\N{DOUBLE DAGGER}")
_REPLACED = "earlier settings under that name, not ranked beside the present ones"


def _listed(about: Mapping[str, Iterable[str]]) -> str:
    return "; ".join(f"{', '.join(dict.fromkeys(names))}: {fact}" for fact, names in about.items())


def _by_fact(facts: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, fact in facts:
        found.setdefault(fact, []).append(name)
    return found


def _single_runs(table: MainTable) -> Iterator[tuple[Row, Column, Cell]]:
    return (found for found in table.cells() if len(found[2].runs) == 1)


def _paper_metrics(table: MainTable) -> Iterator[str]:
    """For the columns of the paper layout whose headings do not name their metric."""
    unnamed = (
        c for c in table.columns if c.paper_place is not None and c.heading not in metric_title(c.metric)
    )
    for title, alike in itertools.groupby(unnamed, lambda column: column.title):
        columns = list(alike)
        metrics = _by_fact((column.heading, metric_title(column.metric)) for column in columns)
        if len(metrics) == 1 and len(set(*metrics.values())) > 1:
            yield f"{title}: {measure_title(columns[0].task, columns[0].metric)}."
        else:
            yield f"{_listed(metrics)}."


def what_is_shown(table: MainTable) -> Iterator[str]:
    first = table.columns[0]
    units = {column.unit or "percent" for column in table.columns}
    unit = units.pop() if len(units) == 1 else "percent, but for metrics with a unit"
    if len({(column.task, column.metric) for column in table.columns}) > 1:
        yield f"Scores in {unit}."
        yield from _paper_metrics(table)
    else:
        yield f"{measure_title(first.task, first.metric)}, in {unit}."
    if averages := dict.fromkeys(
        f"the {len(c.members)} splits of {c.label}" for c in table.columns if c.members
    ):
        yield f"Avg.: the mean of {', or of '.join(averages)}."
    measured = [(row, cell.runs[0].result) for row, _, cell in _single_runs(table)]
    protocols = _by_fact((row.model, result.protocol) for row, result in measured)
    if len(protocols) > 1:
        yield f"The protocols differ. {_listed(protocols)}."
    elif protocols and "standard" not in protocols:
        yield f"Protocol: {next(iter(protocols))}."
    if earlier := dict.fromkeys(row.model for row, _, cell in table.cells() if cell.is_replaced):
        yield f"{', '.join(earlier)}: {_REPLACED}."
    draws = _by_fact(
        (
            row.model,
            f"{len(run.members)} models" if (run := cell.runs[0]).members else f"{run.result.repeats} draws",
        )
        for row, _, cell in _single_runs(table)
        if cell.score.sd is not None
    )
    if draws:
        yield f"Mean and standard deviation for {_listed(draws)}."
    runs = [run for _, _, cell in table.cells() for run in cell.runs if WORD in cell.score.notes]
    if runs:
        yield f"Only the expressions with the word “{Signature.parse(runs[0].result.signature).word}”."


def _what_marks_mean(table: MainTable, marks: Marks) -> Iterator[str]:
    cells = [cell for _, _, cell in table.cells()]
    verdicts = {cell.verdict for cell in cells if not cell.is_best}
    best = "the best measured" if any(row.source for row in table.rows) else "the best"
    whole_best = {column for _, column, cell in table.cells() if cell.is_best and not cell.is_partial}
    if any(cell.is_partial and column in whole_best for _, column, cell in table.cells()):
        yield f"{marks.best} best; a partial score does not compete with a whole one."
    elif any(cell.is_best for cell in cells):
        yield f"{marks.best} best."
    if NOT_SIGNIFICANT in verdicts:
        test = f"paired test over images at {LEVEL}"
        yield f"{marks.not_significant} the gap to {best} is not significant ({test})."
        if sum(not row.source for row in table.rows) > 2:
            yield SEVERAL_MODELS_NOTE
    if "untested" in verdicts:
        yield f"{marks.untested} could not be tested against {best}."
    parts = {
        coverage(run.result).removesuffix(", partial")
        for cell in cells
        for run in cell.runs
        if run.result.partial
    }
    if parts:
        size = f" ({parts.pop()} samples)" if len(parts) == 1 else ""
        yield f"{marks.partial} partial: only a part of the split was scored{size}."
    for word in in_order(word for cell in cells for word in doubts_of(cell)):
        yield f"{marks.noted} {word} ({NOTES[word].meaning}): {_who_has(word, table)}."


def _who_has(word: str, table: MainTable) -> str:
    """The models whose scores have this note, and where, unless all of a model's scores have it."""
    named = []
    for row in table.rows:
        cells = [(column, cell) for column, cell in zip(table.columns, row.cells, strict=True) if cell]
        places = [column.place for column, cell in cells if word in cell.score.notes]
        if len(places) == len(cells):
            named.append(row.model)
        elif places:
            named.append(f"{row.model} on {', '.join(dict.fromkeys(places))}")
    return "; ".join(named)


def sources_and_gaps(table: MainTable) -> Iterator[str]:
    """What is not a model's own answers: samples without a prediction, and scores from elsewhere."""
    missing: dict[str, dict[str, int]] = {}
    for row, _, cell in _single_runs(table):
        if count := cell.runs[0].result.counts["missing"]:
            missing.setdefault(row.model, {})[cell.runs[0].split_name] = count
    if missing:
        counts = ", ".join(f"{model} {sum(by_split.values()):,}" for model, by_split in missing.items())
        yield f"Samples without a prediction count as wrong: {counts}."
    if sources := _by_fact((row.model, cell.source) for row, _, cell in table.cells() if cell.source):
        yield f"Quoted, not measured here. {_listed(sources)}."


def notes(table: MainTable, marks: Marks = PRINT_MARKS, *, intervals: bool = False) -> list[str]:
    """Sentences on what the numbers and the marks are."""
    shown = [*what_is_shown(table), *([INTERVAL_NOTE] if intervals else [])]
    return [*shown, *_what_marks_mean(table, marks), *sources_and_gaps(table)]


def row_notes(table: MainTable, row: Row) -> str:
    """For a format that has neither marks nor room under the table."""
    cells = [(column, cell) for found, column, cell in table.cells() if found is row]
    said: list[str] = [row.source] if row.source else []
    said += [cell.source for _, cell in cells if cell.source]
    said += [_REPLACED for _, cell in cells if cell.is_replaced]
    for column, cell in cells:
        for result in (run.result for run in cell.runs if not column.members):
            if result.protocol != "standard":
                said.append(f"protocol {result.protocol}")
            if word := Signature.parse(result.signature).word:
                said.append(f"word {word}")
            if result.partial:
                said.append(f"{column.place}: {coverage(result)}")
            if missing := result.counts["missing"]:
                said.append(f"{column.place}: {missing:,} missing")
        if words := [word for word in doubts_of(cell) if word != "missing" or column.members]:
            said.append(f"{column.place}: {' '.join(words)}")
    return "; ".join(dict.fromkeys(said))


def row_name(row: Row) -> str:
    return one_line(row.title) + (f" ({row.source})" if row.source else "")


def after_value(cell: Cell, plus_minus: str, *, intervals: bool) -> str:
    score = cell.score
    spread = "" if score.sd is None else f" {plus_minus}{format_score(score.sd, score.unit)}"
    return spread + (f" {interval(score)}".rstrip() if intervals else "")

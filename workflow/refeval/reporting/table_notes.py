"""The marks beside the main table's scores, and the notes under it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from refeval.metrics.statistics import INTERVAL_NOTE, LEVEL
from refeval.reporting.formatting import coverage
from refeval.reporting.main_table import Cell, Column, MainTable, Row


class Marks(NamedTuple):
    best: str  # how the notes name it
    tied: str
    untested: str
    partial: str

    def of(self, cell: Cell) -> str:
        verdict = {"tied": self.tied, "untested": self.untested}.get(cell.verdict or "", "")
        return ("" if cell.is_best else verdict) + (self.partial if cell.is_partial else "")


PLAIN_MARKS = Marks("*", "=", "?", "~")
PRINT_MARKS = Marks("Bold:", "\N{DAGGER}", "?", "\N{DOUBLE DAGGER}")


def _listed(about: Mapping[str, Iterable[str]]) -> str:
    return "; ".join(f"{', '.join(dict.fromkeys(names))}: {fact}" for fact, names in about.items())


def _by_fact(facts: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, fact in facts:
        found.setdefault(fact, []).append(name)
    return found


def _single_runs(table: MainTable) -> Iterator[tuple[Row, Column, Cell]]:
    return (found for found in table.cells() if len(found[2].runs) == 1)


def _what_is_shown(table: MainTable) -> Iterator[str]:
    first = table.columns[0]
    units = {column.unit or "percent" for column in table.columns}
    unit = units.pop() if len(units) == 1 else "percent, but for metrics with a unit"
    yield f"Scores in {unit}." if table.subtitles else f"{first.metric} ({first.task}), in {unit}."
    for label, count in dict.fromkeys((c.label, len(c.members)) for c in table.columns if c.members):
        yield f"Avg.: the mean of the {count} splits of {label}."
    measured = [(row, cell.runs[0].result) for row, _, cell in _single_runs(table)]
    protocols = _by_fact((row.model, result.protocol) for row, result in measured)
    if len(protocols) > 1:
        yield f"The protocols differ. {_listed(protocols)}."
    elif protocols and "standard" not in protocols:
        yield f"Protocol: {next(iter(protocols))}."
    draws = _by_fact((row.model, f"{result.repeats} draws") for row, result in measured if result.repeats > 1)
    if draws:
        yield f"Mean and standard deviation for {_listed(draws)}."


def _what_marks_mean(table: MainTable, marks: Marks) -> Iterator[str]:
    cells = [cell for _, _, cell in table.cells()]
    verdicts = {cell.verdict for cell in cells if not cell.is_best}
    best = "the best measured" if any(row.source for row in table.rows) else "the best"
    if any(cell.is_best for cell in cells):
        yield f"{marks.best} best."
    if "tied" in verdicts:
        yield f"{marks.tied} tied with {best} (paired test over images at {LEVEL}, corrected for all pairs)."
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


def legend(table: MainTable, marks: Marks, *, intervals: bool) -> list[str]:
    """Sentences on what the numbers and the marks are."""
    sentences = list(_what_is_shown(table))
    if intervals:
        sentences.append(INTERVAL_NOTE)
    return [*sentences, *_what_marks_mean(table, marks)]


def _gaps(table: MainTable) -> Iterator[str]:
    missing: dict[str, dict[str, int]] = {}
    for row, _, cell in _single_runs(table):
        if count := cell.runs[0].result.counts["missing"]:
            missing.setdefault(row.model, {})[cell.runs[0].split_name] = count
    if missing:
        counts = ", ".join(f"{model} {sum(by_split.values()):,}" for model, by_split in missing.items())
        yield f"Samples without a prediction count as wrong: {counts}."


def notes(table: MainTable, marks: Marks = PRINT_MARKS, *, intervals: bool = False) -> list[str]:
    """The legend, and where the scores from elsewhere are from."""
    sources = _by_fact((row.model, cell.source) for row, _, cell in table.cells() if cell.source)
    quoted = [f"Quoted, not measured here. {_listed(sources)}."] if sources else []
    return [*legend(table, marks, intervals=intervals), *_gaps(table), *quoted]


def row_notes(table: MainTable, row: Row) -> str:
    """For a format that has neither marks nor room under the table."""
    cells = [(column, cell) for found, column, cell in table.cells() if found is row]
    said: list[str] = [row.source] if row.source else []
    said += [cell.source for _, cell in cells if cell.source]
    for column, cell in cells:
        for result in (run.result for run in cell.runs if not column.members):
            if result.protocol != "standard":
                said.append(f"protocol {result.protocol}")
            if result.partial:
                said.append(f"{column.place}: {coverage(result)}")
            if missing := result.counts["missing"]:
                said.append(f"{column.place}: {missing:,} missing")
    return "; ".join(dict.fromkeys(said))

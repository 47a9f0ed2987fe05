"""The main table for a terminal. It needs no legend: the best score is bold, and doubts are in words."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from refeval.core.errors import one_line
from refeval.core.notes import in_order
from refeval.core.summaries import RunResult
from refeval.core.terminal import bold, dim, underlined, unstyled
from refeval.metrics.statistics import NOT_SIGNIFICANT
from refeval.reports.formatting import TEXT_WIDTH, format_score, paragraph
from refeval.reports.main_table import (
    Cell,
    Column,
    MainTable,
    Row,
    fitting_parts,
    header_titles,
    measure_title,
)
from refeval.reports.table_notes import after_value, doubts_of, row_name, sources_and_gaps, what_is_shown

_GAP = "  "
_NOTES_WIDTH = 18  # the least that the notes get; they take more lines where that is not enough
_MOST_NAMED = 2


def _width(text: str) -> int:
    return len(unstyled(text))


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _results(cells: Iterable[Cell]) -> list[RunResult]:
    """Each once, though several cells may show it."""
    return list({id(run): run.result for cell in cells for run in cell.runs}.values())


def _samples(cells: Iterable[Cell]) -> str:
    """Such as "200 of 10,834 samples", for those of the cells that are partial."""
    parts = {
        (result.data.label, result.data.split, result.counts["samples"], result.data.full_size)
        for result in _results(cells)
        if result.partial
    }
    counts = sorted(count for _, _, count, _ in parts)
    if len(parts) == 1 and (full := parts.pop()[3]):
        return f"{counts[0]:,} of {full:,} samples"
    span = f"{counts[0]:,}" + (f" to {counts[-1]:,}" if counts[-1] > counts[0] else "")
    return f"{span} samples" + (" a split" if len(counts) > 1 else "")


def _unread(result: RunResult) -> int:
    """Over all draws."""
    return sum(result.unread or [result.counts[status] for status in ("unparsed", "failed", "missing")])


class TextTable:
    """What holds for every score is said once, above the table. The rest is in each row's notes."""

    def __init__(self, table: MainTable, *, intervals: bool) -> None:
        self._table, self._intervals = table, intervals
        self._measured = [cell for _, _, cell in table.cells() if cell.runs]
        self._all_partial = all(cell.is_partial for cell in self._measured)
        self._none_tested = {cell.verdict for cell in self._measured if not cell.is_best} == {"untested"}

    def caption(self) -> list[str]:
        said = list(what_is_shown(self._table))
        if self._intervals and any(cell.score.ci_low is not None for cell in self._measured):
            said[0] = said[0].removesuffix(".") + ", with 95% intervals."
        if self._all_partial:
            said.append(f"Partial: {_samples(self._measured)}.")
        if self._none_tested:
            said.append("The gaps could not be tested.")
        return [*said, *sources_and_gaps(self._table)]

    def _scores(self, cells: Sequence[Cell | None]) -> list[str]:
        """One column's, with their decimal points in line."""
        values = [format_score(cell.score.value, cell.score.unit) if cell else "-" for cell in cells]
        width, shown = max(map(len, values)), []
        for cell, value in zip(cells, values, strict=True):
            indent = " " * (width - len(value))
            if cell is None:
                shown.append(indent + dim(value))
                continue
            if cell.is_best:
                styled = bold(value)
            elif cell.is_replaced or (cell.is_partial and not self._all_partial):
                styled = dim(value)
            else:
                styled = underlined(value) if cell.verdict == NOT_SIGNIFICANT else value
            shown.append(indent + styled + dim(after_value(cell, "+/-", intervals=self._intervals)))
        return shown

    def _notes(self, named: Sequence[tuple[str, Cell]]) -> str:
        """For a line of the table. `named` has its cells, each with the name of its column."""

        def note(words: str, having: Sequence[str], possible: int = len(named)) -> Iterator[str]:
            if having and len(having) == possible:
                yield words
            elif len(having) > _MOST_NAMED:
                yield f"{words} ({len(having)} of {len(named)} columns)"
            elif having:
                yield f"{words} ({', '.join(having)})"

        if not named:
            return ""
        notes: list[str] = []
        for word in in_order(word for _, cell in named for word in doubts_of(cell)):
            notes += note(word, [name for name, cell in named if word in cell.score.notes])
        partial = [(name, cell) for name, cell in named if cell.is_partial and not self._all_partial]
        if len(partial) == len(named):
            notes.append(f"partial ({_samples(cell for _, cell in partial)})")
        else:
            notes += note("partial", [name for name, _ in partial])
        if unread := sum(map(_unread, _results(cell for _, cell in named))):
            notes += note(f"{unread:,} unread", [n for n, c in named if any(map(_unread, _results([c])))])
        beaten = [(name, cell.verdict) for name, cell in named if not cell.is_best]
        gaps = {NOT_SIGNIFICANT: "gap not significant"}
        if not self._none_tested:
            gaps["untested"] = "gap untested"
        for wanted, words in gaps.items():
            notes += note(words, [name for name, verdict in beaten if verdict == wanted], len(beaten))
        return one_line(", ".join(notes))

    def _row_notes(self, part: MainTable, row: Row) -> str:
        def name(column: Column) -> str:
            """The shortest that tells it from the others."""
            above = f"{column.title} {column.heading}"
            if sum(other.heading == column.heading for other in part.columns) == 1:
                return column.heading
            if sum(f"{other.title} {other.heading}" == above for other in part.columns) == 1:
                return above
            return f"{column.over} {column.heading}" if column.over else f"{above} {column.task}"

        pairs = zip(part.columns, row.cells, strict=True)
        return self._notes([(name(column), cell) for column, cell in pairs if cell])

    def _by_model(self, part: MainTable) -> "_Grid":
        columns = [["model", *map(row_name, part.rows)]]
        for number, column in enumerate(part.columns):
            scores = self._scores([row.cells[number] for row in part.rows])
            columns.append([one_line(column.heading), *scores])
        widths = [max(map(_width, column)) for column in columns]
        above, start = [[" " * widths[0]] * 2 + ["-" * widths[0]]], 1
        title_starts = set(itertools.accumulate((span.width for span in header_titles(part)), initial=start))
        for span in part.spans():
            title = one_line(span.title) if start in title_starts else ""
            stop, texts = start + span.width, [title, one_line(span.subtitle)]
            room = sum(widths[start:stop]) + len(_GAP) * (span.width - 1)
            wider = max(room, *map(len, texts))
            widths[stop - 1] += wider - room
            above.append([*(text.ljust(wider) for text in texts), "-" * wider])
            start = stop
        *titles, rule = map(_GAP.join, zip(*above, strict=True))
        return _Grid(titles, columns, widths, rule, [self._row_notes(part, row) for row in part.rows])

    def _by_split(self) -> "_Grid":
        splits, rows = self._table.columns, self._table.rows
        columns = [["split", *(one_line(column.place) for column in splits)]]
        if len({(column.task, column.metric) for column in splits}) > 1:
            columns.append(["metric", *(one_line(measure_title(c.task, c.metric)) for c in splits)])
        columns += [[row_name(row), *self._scores(row.cells)] for row in rows]
        widths = [max(map(_width, column)) for column in columns]
        notes = [
            self._notes([(row.model, cell) for row in rows if (cell := row.cells[number])])
            for number in range(len(splits))
        ]
        return _Grid([], columns, widths, _GAP.join("-" * width for width in widths), notes)

    def in_one_piece(self) -> str | None:
        """A row a model, or else a row a split. None if neither fits."""
        grids = (self._by_model(self._table), self._by_split())
        return next((str(grid) for grid in grids if grid.fits), None)

    def in_parts(self) -> str:
        parts = fitting_parts(self._table, lambda part: self._by_model(part).fits)
        return "\n\n".join(str(self._by_model(part)) for part in parts)


class _Grid(NamedTuple):
    titles: list[str]  # the lines above the headings
    columns: list[list[str]]  # each starts with its heading
    widths: list[int]
    rule: str
    notes: list[str]  # one a row

    @property
    def fits(self) -> bool:
        notes = min(max(map(len, self.notes), default=0), _NOTES_WIDTH)
        return len(self.rule) + (notes and len(_GAP) + notes) <= TEXT_WIDTH

    def __str__(self) -> str:
        headings, *rows = (
            _GAP.join(map(_padded, cells, self.widths)) for cells in zip(*self.columns, strict=True)
        )
        rule, body = self.rule, list[str]()
        room = max(TEXT_WIDTH - len(rule) - len(_GAP), _NOTES_WIDTH)
        notes = [textwrap.wrap(text, room, break_on_hyphens=False) for text in self.notes]
        if any(notes):
            headings += f"{_GAP}notes"
            rule += _GAP + "-" * max(map(len, itertools.chain(["notes"], *notes)))
        for row, lines in zip(rows, notes, strict=True):
            starts = [row, *[" " * len(self.rule)] * (len(lines) - 1)]
            body += (start + _GAP + line for start, line in zip(starts, lines or [""], strict=True))
        return "\n".join(line.rstrip() for line in (*self.titles, headings, dim(rule), *body) if line.strip())


def styled_text(table: MainTable, *, intervals: bool) -> str:
    text = TextTable(table, intervals=intervals)
    return f"{paragraph(text.caption())}\n\n{text.in_parts()}\n"


def plain_text(table: MainTable, *, intervals: bool) -> str:
    return unstyled(styled_text(table, intervals=intervals))

"""The main table as Markdown or CSV, and the formats that it can be saved in."""

import csv
import io
from collections.abc import Callable, Sequence

from tabulate import tabulate

from refeval.core.errors import one_line
from refeval.reports.formatting import (
    for_markdown,
    for_spreadsheet,
    format_score,
)
from refeval.reports.main_table import Cell, Column, MainTable
from refeval.reports.table_latex import latex_table
from refeval.reports.table_notes import PRINT_MARKS, after_value, notes, row_name, row_notes


def _markdown_table(table: MainTable, *, intervals: bool) -> str:
    """Markdown has no spanning header, so each column names its benchmark."""

    def shown(cell: Cell | None) -> str:
        if cell is None:
            return "-"
        value = format_score(cell.score.value, cell.score.unit)
        after = after_value(cell, "\N{PLUS-MINUS SIGN} ", intervals=intervals)
        return (f"**{value}**" if cell.is_best else value) + PRINT_MARKS.of(cell) + after

    def heading(column: Column) -> str:
        if column.paper_place is None:
            return f"{column.title} {column.heading} {table.subtitles.get(column, '')}"
        return f"{column.title if len(table.titles()) > 1 else ''} {column.over} {column.heading}"

    header = list(map(heading, table.columns))
    grid = tabulate(
        [[for_markdown(row_name(row)), *map(shown, row.cells)] for row in table.rows],
        ["model", *map(for_markdown, header)],
        "pipe",
        disable_numparse=True,
        colalign=["left", *["right"] * len(header)],
    )
    return f"{grid}\n\n{for_markdown(' '.join(notes(table, intervals=intervals)))}\n"


def table_values(table: MainTable, *, intervals: bool) -> dict[str, Sequence[str | float | None]]:
    """By column, in percent and not rounded. A repeated run's spread and the intervals have their own."""
    found: dict[str, Sequence[str | float | None]] = {"model": [row.model for row in table.rows]}
    for number, column in enumerate(table.columns):
        scores = [cell.score if (cell := row.cells[number]) else None for row in table.rows]
        fields = {"": "value"}
        fields |= {" sd": "sd"} if any(score and score.sd is not None for score in scores) else {}
        fields |= {" low": "ci_low", " high": "ci_high"} if intervals else {}
        for suffix, field in fields.items():
            values = [getattr(score, field) if score else None for score in scores]
            found[column.name + suffix] = [v if v is None or column.unit else 100 * v for v in values]
    if any(remarks := [row_notes(table, row) for row in table.rows]):
        found["notes"] = remarks
    return found


def _csv_table(table: MainTable, *, intervals: bool) -> str:
    def shown(value: str | float | None) -> object:
        if isinstance(value, str):
            return for_spreadsheet(one_line(value))
        return "" if value is None else f"{value:.1f}"

    columns, file = table_values(table, intervals=intervals), io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(file, lineterminator="\n").writerows(map(shown, row) for row in rows)
    return file.getvalue()


FORMATS: dict[str, Callable[..., str]] = {"md": _markdown_table, "tex": latex_table, "csv": _csv_table}


def render(table: MainTable, format_name: str) -> str:
    return FORMATS[format_name](table, intervals=False) if table.columns else ""

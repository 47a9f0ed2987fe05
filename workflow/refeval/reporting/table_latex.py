"""The main table as a `tabular` that needs only booktabs, and fits the full width of a two-column paper.

Widths are estimated, since measuring them in TeX would need a further package to act on the result.
"""

import re
import textwrap
from typing import NamedTuple

from refeval.core.errors import one_line
from refeval.reporting.formatting import for_latex, format_score, interval
from refeval.reporting.main_table import Cell, MainTable, Row
from refeval.reporting.table_layout import fitting_parts
from refeval.reporting.table_notes import PRINT_MARKS, notes

_PAGE_POINTS = 450  # the narrowest common text width is ACL's 455
_LONGEST_NAME = 36  # characters on one line
_MARKS = {PRINT_MARKS.tied: r"\dagger", PRINT_MARKS.partial: r"\ddagger"}


class _Size(NamedTuple):
    """In points, for a paper of 10 or 11 points: the command fixes the size in both."""

    font: float
    padding: float


_SIZES = (_Size(10, 6), _Size(9, 5), _Size(8, 4.5), _Size(7, 3.5))  # each gap has room for two marks


def _ems(text: str) -> float:
    """A little over Computer Modern's widths, which are over those of Times."""

    def width(character: str) -> float:
        if character in " .,:;'()[]|!iljft-":
            return 0.34
        if character in "mwMW@%&" or not character.isascii():
            return 0.95
        return 0.78 if character.isupper() or character in "+=<>#" else 0.54

    return sum(map(width, text))


def _name_lines(row: Row) -> list[str]:
    return textwrap.wrap(one_line(row.model), _LONGEST_NAME) or [""]


def _spread(cell: Cell) -> str:
    return "" if cell.score.sd is None else format_score(cell.score.sd, cell.score.unit)


def _cell_ems(cell: Cell | None, *, intervals: bool) -> float:
    if cell is None:
        return 0.5
    value = 1.15 * _ems(format_score(cell.score.value, cell.score.unit))  # as if bold
    spread = 0.8 * _ems(f"+{_spread(cell)}") if _spread(cell) else 0
    return max(value + spread, 0.8 * _ems(interval(cell.score)) if intervals else 0)


def _width(table: MainTable, size: _Size, *, intervals: bool) -> float:
    names = ["Model", *(line for row in table.rows for line in _name_lines(row))]
    columns = [
        max(_ems(column.heading), *(_cell_ems(row.cells[number], intervals=intervals) for row in table.rows))
        for number, column in enumerate(table.columns)
    ]
    ems, start = max(map(_ems, names)), 0
    for span in table.spans():
        ems += max(sum(columns[start : start + span.width]), _ems(span.title), _ems(span.subtitle))
        start += span.width
    widening = 1 + 0.04 * (10 - size.font)  # smaller sizes of Computer Modern are drawn wider
    return ems * size.font * widening + 2 * size.padding * (len(columns) + 1)


def _font(points: float) -> str:
    return rf"\fontsize{{{points:g}}}{{{1.2 * points:g}}}\selectfont"


def _small(text: str, size: _Size) -> str:
    return f"{{{_font(size.font - 2)} {text}}}"


def _score(cell: Cell | None, size: _Size) -> str:
    if cell is None:
        return "--"
    text = format_score(cell.score.value, cell.score.unit)
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    if spread := _spread(cell):
        text += _small(rf"$\pm${spread}", size)
    marks = "".join(_MARKS.get(mark, mark) for mark in PRINT_MARKS.of(cell))
    return rf"{text}\rlap{{$^{{{marks}}}$}}" if marks else text  # in the gap, so the digits stay in line


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _header(table: MainTable) -> list[str]:
    spans, rules, start = table.spans(), [], 2
    for span in spans:
        if span.title:
            rules.append(rf"\cmidrule(lr){{{start}-{start + span.width - 1}}}")
        start += span.width

    def spanning(texts: list[str]) -> str:
        cells = (
            rf"\multicolumn{{{s.width}}}{{c}}{{{for_latex(t)}}}" for s, t in zip(spans, texts, strict=True)
        )
        return _line("", *cells)

    lines = [spanning([span.title for span in spans])]
    lines += [spanning([span.subtitle for span in spans])] if table.subtitles else []
    return [*lines, " ".join(rules), _line("Model", *(for_latex(column.heading) for column in table.columns))]


def _body(table: MainTable, size: _Size, *, intervals: bool) -> list[str]:
    lines = []
    for number, row in enumerate(table.rows):
        if number == 0 or bool(row.source) != bool(table.rows[number - 1].source):
            lines.append(r"\midrule")
        first, *rest = map(for_latex, _name_lines(row))
        lines.append(_line(first, *(_score(cell, size) for cell in row.cells)))
        shown = [interval(cell.score) if cell and intervals else "" for cell in row.cells]
        if any(shown):
            lines.append(_line(rest.pop(0) if rest else "", *(text and _small(text, size) for text in shown)))
        lines += map(_line, rest)
    return lines


def _notes(text: str, columns: int, points: float, size: _Size) -> list[str]:
    """Broken into lines here, since a paragraph in a cell would need the table's width."""
    small = max(size.font - 2, 6)
    per_character = _ems(text) / len(text) * small * (1 + 0.04 * (10 - small))
    joined = re.sub(f"({'|'.join(_MARKS)}) ", r"\1", text)  # no line ends in a mark
    escaped = list(map(for_latex, textwrap.wrap(joined, int(0.9 * max(points, 200) / per_character))))
    for mark, command in _MARKS.items():
        escaped = [line.replace(mark, rf"${command}$\,") for line in escaped]
    return [_line(rf"\multicolumn{{{columns}}}{{l}}{{{_font(small)} {line}}}") for line in escaped]


def latex_table(table: MainTable, *, intervals: bool = False) -> str:
    def fits(part: MainTable, size: _Size) -> bool:
        return _width(part, size, intervals=intervals) <= _PAGE_POINTS

    size = next((size for size in _SIZES if fits(table, size)), _SIZES[2])
    parts = list(fitting_parts(table, lambda part: fits(part, size)))
    tabulars = []
    for part in parts:
        lines = [rf"\begin{{tabular}}{{l{'c' * len(part.columns)}}}", r"\toprule", *_header(part)]
        lines += [*_body(part, size, intervals=intervals), r"\bottomrule"]
        if part is parts[-1]:
            text = one_line(" ".join(notes(table, intervals=intervals)))
            lines += _notes(text, len(part.columns) + 1, _width(part, size, intervals=intervals), size)
        tabulars.append("\n".join([*lines, r"\end{tabular}"]))
    return (
        "% Needs the booktabs package. Put it in a table* environment.\n"
        f"{{{_font(size.font)}\\setlength{{\\tabcolsep}}{{{size.padding:g}pt}}%\n"
        + "\\par\\medskip\n".join(tabulars)
        + "}\n"
    )

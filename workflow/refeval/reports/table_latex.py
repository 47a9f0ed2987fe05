"""The main table as a `tabular` that needs only booktabs, and fits the full width of a two-column paper.

Widths are estimated, since measuring them in TeX would need a further package to act on the result.
"""

import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from refeval.core.errors import one_line
from refeval.metrics.statistics import INTERVAL_NOTE
from refeval.reports.formatting import (
    for_latex,
    format_score,
    interval,
)
from refeval.reports.main_table import Cell, MainTable, Row, cuts, fitting_parts, header_titles
from refeval.reports.table_notes import PRINT_MARKS, notes

_PAGE_POINTS = 450  # the narrowest common text width is ACL's 455
_MARKS = {PRINT_MARKS.not_significant: r"\dagger", PRINT_MARKS.partial: r"\ddagger"}


class _Size(NamedTuple):
    """In points, for a paper of 10 or 11 points: the command fixes the size in both."""

    font: float
    padding: float
    name_length: int = 36  # characters on one line
    is_narrow: bool = False  # bold is no wider, and a deviation and an interval's ends each have a line


_SIZES = (_Size(10, 6), _Size(9, 5), _Size(8, 4.5), _Size(7, 3.5))  # each gap has room for two marks
_NARROW_SIZES = tuple(
    _Size(font, padding, length, is_narrow=True)
    for font, padding in ((7, 2.5), (6, 2), (6, 1.4), (5, 1.4), (5, 1))
    for length in (28, 20, 14, 10)
    if length > 10 or padding == 1
)


def _ems(text: str) -> float:
    """A little over Computer Modern's widths, which are over those of Times."""

    def width(character: str) -> float:
        if character in " .,:;'()[]|!iljft-":
            return 0.34
        if character in "mwMW@%&" or not character.isascii():
            return 0.95
        return 0.78 if character.isupper() or character in "+=<>#" else 0.54

    return sum(map(width, text))


def _name_lines(row: Row, size: _Size) -> list[str]:
    """Broken after a separator, where it has one."""
    lines = [""]
    for word in re.findall(r"[^-_/: ]+[-_/: ]*|[-_/: ]+", one_line(row.title)):
        for start in range(0, len(word), size.name_length):
            part = word[start : start + size.name_length]
            if len((lines[-1] + part).rstrip()) > size.name_length:
                lines.append("")
            lines[-1] += part
    return [line.strip() for line in lines]


def _spread(cell: Cell) -> str:
    return "" if cell.score.sd is None else format_score(cell.score.sd, cell.score.unit)


def _below(cell: Cell | None, size: _Size, *, intervals: bool) -> tuple[str, str, str]:
    """The small lines under a score."""
    ends = interval(cell.score) if cell and intervals else ""
    if not (cell and size.is_narrow):
        return ("", ends, "")
    low, _, high = ends.strip("[]").partition(", ")
    return (_spread(cell) and f"\N{PLUS-MINUS SIGN}{_spread(cell)}", low, high)


def _cell_ems(cell: Cell | None, size: _Size, *, intervals: bool) -> float:
    if cell is None:
        return 0.5
    as_if_bold = 1 if size.is_narrow else 1.15
    value = _ems(format_score(cell.score.value, cell.score.unit)) * as_if_bold
    spread = 0.8 * _ems(f"+{_spread(cell)}") if _spread(cell) and not size.is_narrow else 0
    small = max(0.8, _small_font(size) / size.font)
    return max(value + spread, *(small * _ems(text) for text in _below(cell, size, intervals=intervals)))


def _width(table: MainTable, size: _Size, *, intervals: bool) -> float:
    names = ["Model", *(line for row in table.rows for line in _name_lines(row, size))]
    columns = [
        max(
            _ems(column.heading),
            *(_cell_ems(row.cells[number], size, intervals=intervals) for row in table.rows),
        )
        for number, column in enumerate(table.columns)
    ]
    em = size.font * _widening(size.font)
    points = [ems * em + 2 * size.padding for ems in columns]
    for spans in (table.spans(), header_titles(table)):
        for span, stop in zip(spans, itertools.accumulate(span.width for span in spans), strict=True):
            header = _ems(span.subtitle or span.title) * em + 2 * size.padding
            points[stop - 1] += max(header - sum(points[stop - span.width : stop]), 0)
    marks = max((len(PRINT_MARKS.of(cell)) for _, _, cell in table.cells() if size.is_narrow), default=0)
    return (max(map(_ems, names)) + 0.5 * marks) * em + 2 * size.padding + sum(points)


def _widening(points: float) -> float:
    """Smaller sizes of Computer Modern are drawn wider."""
    return 1.27 if points < 6 else 1 + 0.04 * (10 - points)


def _small_font(size: _Size) -> float:
    return max(size.font - 2, 5)


def _font(points: float) -> str:
    return rf"\fontsize{{{points:g}}}{{{1.2 * points:g}}}\selectfont"


def _small(text: str, size: _Size) -> str:
    return f"{{{_font(_small_font(size))} {text}}}"


def _superscript(marks: str) -> str:
    return f"$^{{{''.join(_MARKS.get(mark, mark) for mark in marks)}}}$" if marks else ""


def _score(cell: Cell | None, size: _Size) -> str:
    if cell is None:
        return "--"
    text, marks = format_score(cell.score.value, cell.score.unit), PRINT_MARKS.of(cell)
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    if size.is_narrow:
        return rf"\underline{{{text}}}" if PRINT_MARKS.not_significant in marks else text
    if spread := _spread(cell):
        text += _small(rf"$\pm${spread}", size)
    # The marks hang into the gap, so that the digits stay in line.
    return rf"{text}\rlap{{{_superscript(marks)}}}" if marks else text


def _narrow_marks(row: Row) -> tuple[str, list[str]]:
    """The marks of a narrow table: those that a whole row has go by its name, and others under a score."""
    own = {n: PRINT_MARKS._replace(not_significant="").of(cell) for n, cell in enumerate(row.cells) if cell}
    shared = [mark for mark in next(iter(own.values()), "") if all(mark in marks for marks in own.values())]
    rest = ("".join(mark for mark in own.get(n, "") if mark not in shared) for n in range(len(row.cells)))
    return _superscript("".join(shared)), list(map(_superscript, rest))


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _header(table: MainTable, size: _Size) -> list[str]:
    trim = f"l{{{size.padding:g}pt}}r{{{size.padding:g}pt}}" if size.is_narrow else "lr"

    def spanning(texts: Sequence[tuple[str, int]]) -> str:
        return _line("", *(rf"\multicolumn{{{width}}}{{c}}{{{for_latex(text)}}}" for text, width in texts))

    def rules(texts: Sequence[tuple[str, int]]) -> str:
        stops = itertools.accumulate(width for _, width in texts)
        places = zip(texts, stops, strict=True)
        return " ".join(
            rf"\cmidrule({trim}){{{stop - width + 2}-{stop + 1}}}" for (text, width), stop in places if text
        )

    titles = [(span.title, span.width) for span in header_titles(table)]
    subtitles = [(span.subtitle, span.width) for span in table.spans()]
    if not any(text for text, _ in subtitles):
        lines = [spanning(titles), rules(titles)]
    elif table.has_paper_columns:
        lines = [spanning(titles), rules(titles), spanning(subtitles), rules(subtitles)]
    else:
        lines = [spanning(titles), spanning(subtitles), rules(titles)]
    return [*lines, _line("Model", *(for_latex(column.heading) for column in table.columns))]


def _body(table: MainTable, size: _Size, *, intervals: bool) -> list[str]:
    lines = []
    for number, row in enumerate(table.rows):
        if number == 0 or bool(row.source) != bool(table.rows[number - 1].source):
            lines.append(r"\midrule")
        names = list(map(for_latex, _name_lines(row, size)))
        by_name, under = _narrow_marks(row) if size.is_narrow else ("", [])
        first, *rest = [*names[:-1], names[-1] + by_name]
        lines.append(_line(first, *(_score(cell, size) for cell in row.cells)))
        below = zip(*(_below(cell, size, intervals=intervals) for cell in row.cells), strict=True)
        for texts in filter(any, (under, *below)):
            small = (text and _small(text.replace("\N{PLUS-MINUS SIGN}", r"$\pm$"), size) for text in texts)
            lines.append(_line(rest.pop(0) if rest else "", *small))
        lines += map(_line, rest)
        if len(names) > 1 and row is not table.rows[-1]:
            lines.append(r"\addlinespace[2pt]")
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


def _tabular(table: MainTable, size: _Size, text: str, *, intervals: bool) -> str:
    """With `text` under it."""
    lines = [rf"{{{_font(size.font)}\setlength{{\tabcolsep}}{{{size.padding:g}pt}}%"]
    lines += [r"\renewcommand{\bfdefault}{b}%"] if size.is_narrow else []
    lines += [rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}", r"\toprule", *_header(table, size)]
    lines += [*_body(table, size, intervals=intervals), r"\bottomrule"]
    if text:
        lines += _notes(text, len(table.columns) + 1, _width(table, size, intervals=intervals), size)
    return "\n".join([*lines, r"\end{tabular}}"])


def latex_table(table: MainTable, *, intervals: bool = False) -> str:
    def fits(part: MainTable, size: _Size) -> bool:
        return _width(part, size, intervals=intervals) <= _PAGE_POINTS

    # The paper layout is set narrow before it is cut. A table that must be cut keeps its benchmarks whole.
    narrow = [size for size in _NARROW_SIZES if table.has_paper_columns or size.font >= 7]
    sizes = (*_SIZES, *narrow)
    edges = sorted(cuts(table)[0])
    blocks = [table.part(start, stop) for start, stop in itertools.pairwise([0, *edges])]
    whole = (size for size in sizes if fits(table, size) and (size.font > 5 or len(blocks) == 1))
    in_blocks = (size for size in sizes[2:] if all(fits(block, size) for block in blocks))
    size = next(itertools.chain(whole, in_blocks), _SIZES[2])
    parts = list(fitting_parts(table, lambda part: fits(part, size)))
    marks = PRINT_MARKS._replace(not_significant="Underlined:") if size.is_narrow else PRINT_MARKS
    text = one_line(" ".join(notes(table, marks, intervals=intervals)))
    if size.is_narrow:
        text = text.replace(INTERVAL_NOTE, f"{INTERVAL_NOTE} Their ends stand under each score.")
    tabulars = []
    for part in parts:
        larger = (each._replace(is_narrow=True) for each in sizes[2:] if size.is_narrow and len(parts) > 1)
        own = next((each for each in larger if fits(part, each)), size)
        tabulars.append(_tabular(part, own, text if part is parts[-1] else "", intervals=intervals))
    return (
        "% Needs the booktabs package. Put it in a table* environment.\n"
        + "\\par\\medskip\n".join(tabulars)
        + "\n"
    )

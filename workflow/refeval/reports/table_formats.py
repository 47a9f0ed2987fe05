"""The main table as Markdown, LaTeX or CSV, and the sentences that go with it."""

import csv
import io
import itertools
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tabulate import tabulate

from refeval.core.errors import one_line
from refeval.core.notes import NOTES, PARTIAL, WORD, in_order
from refeval.core.signature import Signature
from refeval.metrics.statistics import INTERVAL_NOTE, LEVEL, NOT_SIGNIFICANT, SEVERAL_MODELS_NOTE
from refeval.reports.formatting import (
    coverage,
    for_latex,
    for_markdown,
    for_spreadsheet,
    format_score,
    interval,
    metric_title,
)
from refeval.reports.main_table import Cell, Column, MainTable, Row, Span, measure_title

# The marks beside the main table's scores, and the notes under it.


class Marks(NamedTuple):
    best: str  # how the notes name it
    not_significant: str
    untested: str
    partial: str
    noted: str = "!"

    def of(self, cell: Cell) -> str:
        verdict = {NOT_SIGNIFICANT: self.not_significant, "untested": self.untested}.get(
            cell.verdict or "", ""
        )
        doubts = (self.partial if cell.is_partial else "") + (self.noted if doubts_of(cell) else "")
        return ("" if cell.is_best else verdict) + doubts


def doubts_of(cell: Cell) -> list[str]:
    """Its notes, but for the one that has a mark of its own, and the one that holds for the whole table."""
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
    for label, count in dict.fromkeys((c.label, len(c.members)) for c in table.columns if c.members):
        yield f"Avg.: the mean of the {count} splits of {label}."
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
    if any(cell.is_best for cell in cells):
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


# What the text and LaTeX tables share: cutting one that is too wide into several.


def _cuts(table: MainTable) -> list[set[int]]:
    """Where it may be cut, from best to worst. An average stays with its splits, or with the last."""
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
    cuts, start, count = _cuts(table), 0, len(table.columns)
    while start < count:
        stops = range(start + 1, count + 1)
        fitting = list(itertools.takewhile(lambda stop: fits(table.part(start, stop)), stops))  # noqa: B023
        stop = max(next(filter(None, (places.intersection(fitting) for places in cuts)), [start + 1]))
        yield table.part(start, stop)
        start = stop


# The main table as a `tabular` that needs only booktabs, and fits the full width of a two-column paper.
# Widths are estimated, since measuring them in TeX would need a further package to act on the result.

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
    value = _ems(format_score(cell.score.value, cell.score.unit)) * (
        1 if size.is_narrow else 1.15
    )  # as if bold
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


def header_titles(table: MainTable) -> list[Span]:
    """A benchmark's title stands over all of its groups, and else over each metric."""
    return table.titles() if table.has_paper_columns else [s._replace(subtitle="") for s in table.spans()]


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
    return (
        rf"{text}\rlap{{{_superscript(marks)}}}" if marks else text
    )  # in the gap, so the digits stay in line


def _narrow_marks(row: Row) -> tuple[str, list[str]]:
    """The gaps have no room for them. So those of a whole row go by its name, and others under a score."""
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

    # The paper layout is rather set narrow than cut. A table that must be cut keeps its benchmarks whole.
    narrow = [size for size in _NARROW_SIZES if table.has_paper_columns or size.font >= 7]
    sizes = (*_SIZES, *narrow)
    edges = sorted(_cuts(table)[0])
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


# The main table as Markdown or CSV.

TEXT_WIDTH = 110


def row_name(row: Row) -> str:
    return one_line(row.title) + (f" ({row.source})" if row.source else "")


def after_value(cell: Cell, plus_minus: str, *, intervals: bool) -> str:
    score = cell.score
    spread = "" if score.sd is None else f" {plus_minus}{format_score(score.sd, score.unit)}"
    return spread + (f" {interval(score)}".rstrip() if intervals else "")


def paragraph(sentences: Sequence[str]) -> str:
    return textwrap.fill(one_line(" ".join(sentences)), TEXT_WIDTH, break_on_hyphens=False)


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
        return (
            for_spreadsheet(one_line(value))
            if isinstance(value, str)
            else ""
            if value is None
            else f"{value:.1f}"
        )

    columns, file = table_values(table, intervals=intervals), io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(file, lineterminator="\n").writerows(map(shown, row) for row in rows)
    return file.getvalue()


FORMATS: dict[str, Callable[..., str]] = {"md": _markdown_table, "tex": latex_table, "csv": _csv_table}


def render(table: MainTable, format_name: str) -> str:
    return FORMATS[format_name](table, intervals=False) if table.columns else ""

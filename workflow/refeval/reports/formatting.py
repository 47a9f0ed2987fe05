"""Scores and names as text, and keeping foreign text inert in each kind of file."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import one_line
from refeval.core.records import Score
from refeval.core.summaries import Average, RunResult
from refeval.files.atomic import write_file

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end, these two would be read as its options
    "*": "{*}",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
}


def format_score(value: float, unit: str = "") -> str:
    """In percent, unless it has a unit."""
    return f"{value:,.0f}" if unit else f"{100 * value:.1f}"


def format_cost(cost: float) -> str:
    """A trial's cost is far under a cent, and must not show as nothing."""
    return f"{cost:,.2f}" if cost >= 0.1 or not cost else f"{cost:.{1 - math.floor(math.log10(cost))}f}"


def interval(score: Score) -> str:
    if score.ci_low is None or score.ci_high is None:
        return ""
    return f"[{format_score(score.ci_low, score.unit)}, {format_score(score.ci_high, score.unit)}]"


def split_title(result: RunResult) -> str:
    """With the partition, wherever there is more than one."""
    data = result.data
    return f"{data.label} {data.split}" + ("" if data.partition == "default" else f" ({data.partition})")


def coverage(result: RunResult) -> str:
    count, full = result.counts["samples"], result.data.full_size
    if not result.partial:
        return f"{count:,}"
    return f"{count:,} of {full:,}, partial" if full else f"{count:,}, partial"


def for_spreadsheet(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def for_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


# Every score as a row: in scores.csv, and as `refeval score` prints them.

RUN_COLUMNS = ("model", "benchmark", "partition", "split", "task")
_VALUE_COLUMNS = ("group", "metric", "value", "ci_low", "ci_high", "n", "signature", "repeats", "sd")
SCORE_COLUMNS = (*RUN_COLUMNS, *_VALUE_COLUMNS, "notes")


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(for_spreadsheet, row) for row in rows)
    return text.getvalue().encode()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_file(path, csv_lines([header]) + csv_lines(rows))


def score_rows(
    results: Sequence[RunResult], averages: Sequence[Average] = ()
) -> Iterator[tuple[object, ...]]:
    def row(s: Score, of: RunResult | Average) -> tuple[object, ...]:
        values = (s.group, s.metric, s.value, s.ci_low, s.ci_high, s.n, of.signature, of.repeats, s.sd)
        return (*values, " ".join(s.notes))

    for result in results:
        place = (result.model, result.data.label, result.data.partition, result.data.split, result.data.task)
        yield from ((*place, *row(score, result)) for score in result.scores)
    for average in averages:
        place = (average.model, average.benchmark, average.partition, "average", average.task)
        yield (*place, *row(average.score, average))


def caveats(results: Sequence[RunResult]) -> list[str]:
    names = dict.fromkeys(result.data.benchmark for result in results)
    return [caveat for name in names if name in BENCHMARKS and (caveat := BENCHMARKS[name].caveat)]


def plain_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate([list(map(one_line, row)) for row in rows], header, disable_numparse=True)


def full_table(result: RunResult) -> str:
    """What `refeval score` prints: each metric on the whole split, and the headline on each group."""
    scores = [s for s in result.scores if s.group == "all" or s.metric == result.headline]
    rows = [(s.group, s.metric, format_score(s.value, s.unit), interval(s), f"{s.n:,}") for s in scores]
    counts = ", ".join(
        f"{count:,} {status}" for status, count in result.counts.items() if status != "samples"
    )
    title = f"{split_title(result)} {result.data.task}; samples: {coverage(result)} ({counts})"
    if result.doubts:
        title += f"\nnotes: {', '.join(result.doubts)}"
    return "\n\n".join(
        [title, plain_table(("group", "metric", "%", "95% interval", "n"), rows), result.signature]
    )

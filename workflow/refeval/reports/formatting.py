"""Scores and names as text, and keeping foreign text inert in each kind of file."""

import math
import re
import textwrap
from collections.abc import Sequence

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import one_line
from refeval.core.records import Score
from refeval.core.summaries import RunResult

TEXT_WIDTH = 110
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


def format_difference(value: float, unit: str = "") -> str:
    """With its sign, and with as many places as it takes to show on which side of 0 it lies."""
    text = format_score(abs(value), unit)
    if abs(value) < 1e-9:
        return text
    if not text.strip("0."):
        size = abs(value) if unit else 100 * abs(value)
        text = f"{size:.{-math.floor(math.log10(size))}f}"
    return f"-{text}" if value < 0 else f"+{text}"


def metric_title(metric: str) -> str:
    """In words: `Point_ACC_level_mean` is "Point accuracy, level mean"."""
    words = re.sub(r"_(\w+)_mean$", r", \1 mean", metric)
    words = re.sub(r"^(Point|Count)_ACC", r"\1 accuracy", words)
    return re.sub(r"_(?=\d|acc|L$)", "-", words).replace("_", " ")


def format_cost(cost: float) -> str:
    """A trial's cost is far under a cent, and must not show as nothing."""
    return f"{cost:,.2f}" if cost >= 0.1 or not cost else f"{cost:.{1 - math.floor(math.log10(cost))}f}"


def interval(score: Score) -> str:
    if score.ci_low is None or score.ci_high is None:
        return ""
    return f"[{format_score(score.ci_low, score.unit)}, {format_score(score.ci_high, score.unit)}]"


def split_title(*results: RunResult) -> str:
    """Of one benchmark's splits. With the partition, wherever there is more than one."""
    data, splits = results[0].data, ", ".join(result.data.split for result in results)
    return f"{data.label} {splits}" + ("" if data.partition == "default" else f" ({data.partition})")


def coverage(result: RunResult) -> str:
    count, full = result.counts["samples"], result.data.full_size
    if not result.partial:
        return f"{count:,}"
    return f"{count:,} of {full:,}, partial" if full else f"{count:,}, partial"


def caveats(results: Sequence[RunResult]) -> list[str]:
    names = dict.fromkeys(result.data.benchmark for result in results)
    return [caveat for name in names if name in BENCHMARKS and (caveat := BENCHMARKS[name].caveat)]


def paragraph(sentences: Sequence[str]) -> str:
    return textwrap.fill(one_line(" ".join(sentences)), TEXT_WIDTH, break_on_hyphens=False)


def for_spreadsheet(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def for_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

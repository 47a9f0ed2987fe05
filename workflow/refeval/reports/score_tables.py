"""Plain tables: every score as a row of scores.csv, and rows as CSV or as text for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import one_line
from refeval.core.notes import PARTIAL
from refeval.core.records import Score
from refeval.core.summaries import Average, RunResult
from refeval.core.terminal import bold, dim
from refeval.files.atomic import write_file
from refeval.reports.formatting import coverage, for_spreadsheet, format_score, interval, split_title

RUN_COLUMNS = ("model", "benchmark", "partition", "split", "task")
_VALUE_COLUMNS = ("group", "metric", "value", "ci_low", "ci_high", "n", "signature", "repeats", "sd")
SCORE_COLUMNS = (*RUN_COLUMNS, *_VALUE_COLUMNS, "notes")
_MOST_GROUPS = 20


def _csv_cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = for_spreadsheet(value)
    if "," in text or '"' in text or "\n" in text or "\r" in text:
        return '"' + text.replace('"', '""') + '"'
    return text


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    """As the csv module writes them, which takes ten times as long over a long answer."""
    return b"".join([",".join(map(_csv_cell, row)).encode() + b"\r\n" for row in rows])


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


def plain_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate([list(map(one_line, row)) for row in rows], header, disable_numparse=True)


def _main_groups(result: RunResult, groups: Sequence[Score]) -> list[Score]:
    """Of very many, those that papers print, or else the largest. Crossed ones, as "CAD icon", come last."""
    if len(groups) <= _MOST_GROUPS:
        return list(groups)
    benchmark = BENCHMARKS.get(result.data.benchmark)
    printed = {column.group for column in benchmark.paper_columns} if benchmark else set()
    chosen = [score for score in groups if score.group in printed] or groups
    return sorted(chosen, key=lambda score: (" " in score.group, -score.n))[:_MOST_GROUPS]


def run_table(result: RunResult, *, all_groups: bool = False) -> str:
    """What `refeval score` prints, with bold and dim: each metric on the split, and the headline by group."""
    whole = [score for score in result.scores if score.group == "all"]
    groups = [score for score in result.scores if score.group != "all" and score.metric == result.headline]
    shown = groups if all_groups else _main_groups(result, groups)

    def row(score: Score) -> list[str]:
        cells = [one_line(score.group), one_line(score.metric), format_score(score.value, score.unit)]
        if score is result.score():
            cells = list(map(bold, cells))
        return [*cells, dim(interval(score)), f"{score.n:,}"]

    counts = ", ".join(f"{n:,} {status}" for status, n in result.counts.items() if n and status != "samples")
    title = one_line(f"{split_title(result)} {result.data.task}; samples: {coverage(result)} ({counts})")
    if doubts := [word for word in result.doubts if word != PARTIAL]:
        title += f"\nnotes: {', '.join(doubts)}"
    table = tabulate(
        list(map(row, (*whole, *shown))),
        ("group", "metric", "%", "95% interval", "n"),
        disable_numparse=True,
        colalign=("left", "left", "right", "left", "right") if whole or shown else None,
    )
    if left_out := len(groups) - len(shown):
        table += f"\n`--all-groups` adds {left_out:,} more groups."
    return "\n\n".join([title, table, dim(result.signature)])

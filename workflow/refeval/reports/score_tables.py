"""Plain tables: every score as a row of scores.csv, and rows as CSV or as text for the terminal."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tabulate import tabulate

from refeval.core.errors import one_line
from refeval.core.records import Score
from refeval.core.summaries import Average, RunResult
from refeval.files.atomic import write_file
from refeval.reports.formatting import coverage, for_spreadsheet, format_score, interval, split_title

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

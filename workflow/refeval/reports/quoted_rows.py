"""Rows of the main table that were not measured here: published scores, and those of a user's file."""

import itertools
import logging
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.published import published_for, published_models
from refeval.core.errors import UserError, excerpt, first_few, nearest_hint, within
from refeval.core.records import Score
from refeval.files import rows as files
from refeval.files.numbers import to_number
from refeval.files.rows import column_name
from refeval.reports.main_table import Cell, Column, Row

log = logging.getLogger(__name__)

_NO_SCORE = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "nan")
_NOT_SCORES = ("model", "source", "notes")


def _cell(column: Column, shown: float, source: str | None) -> Cell:
    value = shown if column.unit else shown / 100
    score = Score(
        group=column.group,
        metric=column.metric,
        value=value,
        ci_low=None,
        ci_high=None,
        n=0,
        unit=column.unit,
    )
    return Cell(score, source=source)


def _row(
    model: str, cells: Mapping[Column, Cell], columns: Sequence[Column], kind: Literal["published", "given"]
) -> Row:
    """An average that is not stated is worked out, where all of its splits are."""
    complete = dict(cells)
    for column in columns:
        if column.members and column not in cells and all(member in cells for member in column.members):
            mean = statistics.fmean(cells[member].score.value for member in column.members)
            complete[column] = _cell(column, 100 * mean, cells[column.members[0]].source)
    return Row(model, [complete.get(column) for column in columns], kind)


def _with_members(columns: Sequence[Column]) -> list[Column]:
    return list(dict.fromkeys(each for column in columns for each in (column, *column.members)))


def published_row(name: str, columns: Sequence[Column]) -> Row:
    scores = published_for(name)
    if not scores:
        hint = nearest_hint(name, published_models())
        raise UserError(f"No published scores of {excerpt(name)} are known. {hint} `rows` takes your own.")
    cells: dict[Column, Cell] = {}
    for column, score in itertools.product(_with_members(columns), scores):
        place = (score.benchmark, score.split, score.task, score.metric, score.group)
        is_same = place == (column.benchmark, column.split, column.task, column.metric, column.group)
        if is_same and (column.members or column.partition == BENCHMARKS[score.benchmark].papers_partition):
            source = score.source + (" (second-hand)" if score.second_hand else "")
            cells.setdefault(column, _cell(column, score.percent, source))
    row = _row(scores[0].model, cells, columns, "published")
    if not any(row.cells):
        known = dict.fromkeys(f"{score.benchmark} {score.task} {score.metric}" for score in scores)
        log.warning(
            "Warning: none of the table's columns has a published score of %s. It has them for %s, in the "
            "partition that papers use.",
            row.model,
            ", ".join(known),
        )
    return row


def _spellings(column: Column) -> Iterator[str]:
    """`refcoco val` will do for `refcoco val (unc) bbox_rec ACC@0.5`, unless two columns have that name."""
    places = [column.place, f"{column.label} {column.split}", f"{column.label}/{column.split}"]
    places += ["avg", "avg.", "average"] if column.members else [column.heading, column.label]
    group = "" if column.group == "all" else column.group
    for words in itertools.product(places, (column.task, ""), (column.metric, ""), (group,)):
        yield column_name(" ".join(words))
    yield column_name(f"{column.title} {column.heading}")
    yield column_name(f"{column.over} {column.heading}")
    yield column_name(column.heading)


def _shown_value(row: files.Row, name: str) -> float | None:
    text = str(row.fields[name]).strip()
    if not row.has(name) or text.lower() in _NO_SCORE:
        return None
    with within(f"{row.place}: `{name}`"):
        value = to_number(text.removesuffix("%"), row.decimal_mark)
        if not 0 <= value < math.inf:
            raise UserError(f"{excerpt(text)} is not a score.")
    return value


def _matched_columns(path: Path, names: Sequence[str], columns: Sequence[Column]) -> dict[str, Column]:
    matched: dict[str, Column] = {}
    for name in names:
        fitting = [column for column in columns if name in _spellings(column)]
        if len(fitting) > 1:
            choices = first_few([column.name for column in fitting])
            raise UserError(f"{path}: the column `{name}` could be any of {choices}. Write one of those.")
        if fitting and fitting[0] in matched.values():
            raise UserError(f"{path}: two columns stand for {fitting[0].name}. Keep one.")
        if fitting:
            matched[name] = fitting[0]
    if not matched:
        example = ",".join(["model", *(column.name for column in columns[:2])])
        raise UserError(f"{path}: none of its columns is in the table. Start it with the line: {example}")
    if left := [
        name for name in names if name not in matched and not name.endswith(("_low", "_high", "_sd"))
    ]:
        log.warning("Warning: %s: the table has no column for %s.", path, first_few(left, 8))
    return matched


def given_rows(path: Path, columns: Sequence[Column]) -> list[Row]:
    """From a file like the table's own CSV: `model`, a column a split in percent, and maybe `source`."""
    known = list(dict.fromkeys(spelling for column in columns for spelling in _spellings(column)))
    try:
        read = list(files.read_rows(path, [*_NOT_SCORES, *known], numeric=known))
    except UserError as error:
        example = ",".join(["model", *(column.name for column in columns[:2])])
        cause = str(error).partition(" A header names")[0]
        raise UserError(f"{cause} A file of rows starts like this: {example}") from None
    names = list(dict.fromkeys(name for row in read for name in row.fields if name not in _NOT_SCORES))
    matched, found = _matched_columns(path, names, columns), []
    for row in read:
        with within(row.place):
            model, source = row.text("model"), row.text("source") if row.has("source") else None
        values = {
            name: value
            for name in matched
            if name in row.fields and (value := _shown_value(row, name)) is not None
        }
        has_sign = any("%" in str(row.fields[name]) for name in values)
        if 0 < max(values.values(), default=0) <= 1 and not has_sign:
            raise UserError(
                f"{row.place}: the scores look like fractions. Write percent, as 91.2, or as 0.4% if meant."
            )
        cells = {matched[name]: _cell(matched[name], value, source) for name, value in values.items()}
        found.append(_row(model, cells, columns, "given"))
    return found

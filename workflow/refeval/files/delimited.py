"""CSV and its relatives: finding the delimiter and the header, and reading the rows below it."""

import csv
import functools
import operator
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from refeval.core import limits
from refeval.core.errors import UserError
from refeval.files.text import lines_of

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_NAMES_SHOWN = 12


@functools.lru_cache(maxsize=1024)  # asked for each key of each row
def column_name(header: str) -> str:
    """`Image Name ` and `image_name` are one column."""
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _find_header(path: Path, lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """The line and the delimiter under which most known column names appear."""

    def known_names(place: tuple[int, str]) -> int:
        cells = lines[place[0]][:10_000].split(place[1])
        return len({column_name(cell.strip().strip("\"'")) for cell in cells}.intersection(known))

    above = range(min(len(lines), _LINES_ABOVE_HEADER))
    best = max(((number, mark) for number in above for mark in _DELIMITERS), key=known_names)
    if known_names(best) < 2:
        raise UserError(
            f"{path}, line 1: neither JSON nor a table with a header. "
            f"A header names columns among: {', '.join(list(known)[:_NAMES_SHOWN])}."
        )
    return best


def _cells(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict quoting catches a quote left open, which would swallow the rows after it.
    trimmed = (re.sub(r'" +(?=\r?\n?$)', '"', line) for line in lines[start:])
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip("\0\x1a").strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: a quote is misplaced or left open ({error}).") from None


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Tables joined with `cat` have their header again."""
    return len(cells) >= len(header) and all(map(operator.eq, header, map(column_name, cells)))


@contextmanager
def _long_cells() -> Iterator[None]:
    """The limit is the whole process's, so it is put back."""
    before = csv.field_size_limit(limits.LINE_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_cells()
def read_delimited(
    path: Path, known: Collection[str], encoding: str | None = None
) -> tuple[str, list[tuple[int, dict[str, str]]]]:
    """The delimiter, and each row that holds anything, with its line number."""
    lines = list(lines_of(path, encoding))
    start, delimiter = _find_header(path, lines, known)
    cells_by_line = _cells(path, lines, start, delimiter)
    header = [column_name(cell) for cell in next(cells_by_line)[1]]
    for name in known:
        if header.count(name) > 1:
            raise UserError(f"{path}, line {start + 1}: two columns are named {name!r}. Keep one.")
    while header and not header[-1]:
        header.pop()
    blank = dict.fromkeys((name for name in header if name in known), "")  # a row may end early
    rows = []
    for line, cells in cells_by_line:
        if not any(cells) or _repeats(header, cells):
            continue
        if cells[0].startswith("#") and not any(cells[1:]):
            continue
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: more cells than the header has columns. "
                f"Put quotes around a cell that holds {delimiter!r}."
            )
        rows.append((line, blank | dict(zip(header, cells, strict=False))))
    return delimiter, rows

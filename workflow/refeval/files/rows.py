"""Files of rows: JSON Lines, a JSON list, a delimited table or a workbook."""

import csv
import functools
import itertools
import math
import operator
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.core import limits
from refeval.core.advice import as_column
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.files.json_files import is_blank_or_comment, json_values
from refeval.files.numbers import decimal_mark_of, to_number
from refeval.files.text import lines_of

# CSV and its relatives: finding the delimiter and the header, and reading the rows below it.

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


# Rows, whatever the format of their file.


@dataclass(slots=True)
class Row:
    """One record, and where it stands."""

    path: Path
    line: int
    fields: dict[str, Any]
    number_in_line: int = 1  # a JSON list may stand on one line
    decimal_mark: str | None = None
    unit: str = "line"  # what `line` counts

    @property
    def position(self) -> str:
        record = f", record {self.number_in_line}" if self.number_in_line > 1 else ""
        return f"{self.unit} {self.line}{record}"

    @property
    def place(self) -> str:
        return f"{self.path}, {self.position}"

    def has(self, name: str) -> bool:
        value = self.fields.get(name)
        return bool(value.strip()) if isinstance(value, str) else value is not None

    def required(self, name: str) -> Any:
        if not self.has(name):
            found = (
                "is empty"
                if name in self.fields
                else f"is missing (found: {excerpt(list(self.fields), 120)})"
            )
            raise UserError(f"{as_column(name)} {found}.")
        return self.fields[name]

    def text(self, name: str) -> str:
        value = self.required(name)
        if isinstance(value, dict | list) or (isinstance(value, float) and math.isnan(value)):
            raise UserError(f"{as_column(name)} must be text, not {excerpt(value)}.")
        return str(value).strip()

    def number(self, name: str) -> float:
        value = self.required(name)
        with within(as_column(name)):
            return to_number(value, self.decimal_mark)


def read_rows(
    path: Path,
    columns: Collection[str],
    numeric: Collection[str] = (),
    *,
    encoding: str | None = None,
) -> Iterator[Row]:
    """Read rows whatever the file is called. Names are folded.

    Args:
        path: The file.
        columns: Those that the caller knows. They find a table's header, and rows inside a JSON object.
        numeric: Those that hold numbers. They settle a table's decimal mark.
        encoding: That of a file which is not Unicode.
    """
    first = next((line.strip() for line in lines_of(path, encoding) if not is_blank_or_comment(line)), "[")
    if first.startswith("{") or (first.startswith("[") and not first[1:].lstrip()[:1].isalpha()):
        yield from _json_rows(path, frozenset(columns), encoding)
        return
    delimiter, rows = read_delimited(path, columns, encoding)
    numeric = [name for name in numeric if rows and name in rows[0][1]]
    mark = decimal_mark_of(fields.get(name, "") for _, fields in rows for name in numeric)
    if mark is None and delimiter == ";":
        # Where semicolons part the cells, the comma is taken: `1,234` is a decimal there.
        mark = "," if any("," in fields.get(name, "") for _, fields in rows for name in numeric) else None
    for line, fields in rows:
        yield Row(path, line, fields, decimal_mark=mark)


def _filled(row: Row, record: Mapping[Any, Any]) -> Row:
    row.fields = {column_name(str(key)): value for key, value in record.items()}
    if len(row.fields) < len(record):
        raise UserError(f"{row.place}: two keys differ only in case or spacing. Keep one.")
    return row


def rows_of(records: Iterable[Any], name: Path) -> Iterator[Row]:
    """Rows from mappings in memory. `name` stands for them in messages."""
    for number, record in enumerate(records, 1):
        row = Row(name, number, {}, unit="row")
        if not isinstance(record, Mapping):
            raise UserError(f"{row.place}: a row must be a mapping, not {excerpt(record)}.")
        yield _filled(row, _plain(record))


def _plain(value: Any, depth: int = 0) -> Any:
    """Arrays, tensors and tuples as the lists that JSON would give."""
    if depth > limits.NESTING_DEPTH:
        raise UserError(f"a row is nested deeper than the limit of {limits.NESTING_DEPTH} levels.")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    return value


def _json_rows(path: Path, columns: Collection[str], encoding: str | None) -> Iterator[Row]:
    per_line = Counter[int]()
    values = json_values(path, encoding)
    first_two = list(itertools.islice(values, 2))
    for line, value in itertools.chain(first_two, values):
        with within(f"{path}, line {line}"):
            records = _unwrapped(value, columns, is_alone=len(first_two) == 1)
        for record in records:
            per_line[line] += 1
            row = Row(path, line, {}, per_line[line])
            if not isinstance(record, dict):
                raise UserError(f"{row.place}: a row must be a JSON object, not {excerpt(record)}.")
            if record:
                yield _filled(row, record)


def _lists_of_objects(value: dict[str, Any], above: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, inner in value.items():
        if isinstance(inner, dict):
            yield from _lists_of_objects(inner, f"{above}{key}.")
        elif isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield above + key, inner


def _unwrapped(value: Any, columns: Collection[str], *, is_alone: bool) -> list[Any]:
    """The rows of an export such as `{"data": [...]}`, under whichever key; any other value is one row."""

    def known(record: dict[str, Any]) -> int:
        return sum(column_name(key) in columns for key in record)

    if not isinstance(value, dict):
        return [value]
    outer = known(value)
    if (outer and not is_alone) or (outer > 1 and "id" in value):
        return [value]
    lists = dict(_lists_of_objects(value))
    # What stands around the rows may share some of their names, such as `prompt`.
    likely = [key for key, rows in lists.items() if known(rows[0]) >= max(2, outer)]
    if not likely and is_alone and not outer:
        likely = [key for key, rows in lists.items() if known(rows[0])] or list(lists)
        if not likely and [] in value.values():
            return []
    if len(likely) > 1:
        raise UserError(
            f"it has rows under several keys ({first_few(likely)}). "
            f"Save the ones that you mean as a file of their own, as `jq .{likely[0]}` does."
        )
    return lists[likely[0]] if likely else [value]


# The first sheet of an .xlsx workbook, which is how VLMEvalKit saves its tables.


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx" and path.is_file() and zipfile.is_zipfile(path)


def workbook_rows(path: Path) -> Iterator[Row]:
    """The first row is the header."""
    import openpyxl

    try:
        with path.open("rb") as file:
            sheet, *others = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            table = list(sheet.iter_rows(values_only=True))
            alike = [
                each.title
                for each in others
                if table and table[0] in each.iter_rows(max_row=1, values_only=True)
            ]
    except Exception as error:  # a damaged archive or its XML can raise nearly anything
        raise UserError(f"{path}: not a whole workbook ({error!r}). Save it as CSV.") from None
    if alike:
        raise UserError(
            f"{path}: the sheet {alike[0]!r} has such rows too. Save one sheet, with all that count."
        )
    header = [column_name(str(cell or "")) for cell in table[0]] if table else []
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path}: two columns are named {repeated[0]!r}. Keep one.")
    for number, cells in enumerate(table[1:], 2):
        if any(cell is not None for cell in cells):
            yield Row(
                path, number, dict.fromkeys(header) | dict(zip(header, cells, strict=False)), unit="row"
            )

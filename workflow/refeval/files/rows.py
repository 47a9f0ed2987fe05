"""The one reader for files of rows: JSON Lines, a JSON list, or a delimited table."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.core import limits
from refeval.core.errors import UserError, excerpt, within
from refeval.files.delimited import column_name, read_delimited
from refeval.files.json_values import is_blank_or_comment, json_values
from refeval.files.numbers import decimal_mark_of, to_number
from refeval.files.text import lines_of

_WRAPPERS = frozenset(
    ("annotations", "data", "items", "predictions", "records", "results", "rows", "samples")
)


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
            raise UserError(f"`{name}` {found}.")
        return self.fields[name]

    def text(self, name: str) -> str:
        value = self.required(name)
        if isinstance(value, dict | list) or (isinstance(value, float) and math.isnan(value)):
            raise UserError(f"`{name}` must be text, not {excerpt(value)}.")
        return str(value).strip()

    def number(self, name: str) -> float:
        value = self.required(name)
        with within(f"`{name}`"):
            return to_number(value, self.decimal_mark)


def read_rows(
    path: Path,
    columns: Collection[str],
    numeric: Collection[str] = (),
    wrappers: Collection[str] = (),
    *,
    encoding: str | None = None,
) -> Iterator[Row]:
    """Read rows whatever the file is called. Names are folded.

    Args:
        path: The file.
        columns: Those that the caller knows. They find a table's header.
        numeric: Those that hold numbers. They settle a table's decimal mark.
        wrappers: Further keys under which a JSON object may hold the rows.
        encoding: That of a file which is not Unicode.
    """
    first = next((line.strip() for line in lines_of(path, encoding) if not is_blank_or_comment(line)), "[")
    if first.startswith("{") or (first.startswith("[") and not first[1:].lstrip()[:1].isalpha()):
        yield from _json_rows(path, frozenset(columns), _WRAPPERS.union(wrappers), encoding)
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


def _json_rows(
    path: Path, columns: Collection[str], wrappers: frozenset[str], encoding: str | None
) -> Iterator[Row]:
    per_line = Counter[int]()
    values = json_values(path, encoding)
    first_two = list(itertools.islice(values, 2))
    for line, value in itertools.chain(first_two, values):
        for record in _unwrapped(value, columns, wrappers, is_alone=len(first_two) == 1):
            per_line[line] += 1
            row = Row(path, line, {}, per_line[line])
            if not isinstance(record, dict):
                raise UserError(f"{row.place}: a row must be a JSON object, not {excerpt(record)}.")
            if record:
                yield _filled(row, record)


def _unwrapped(
    value: Any, columns: Collection[str], wrappers: frozenset[str], *, is_alone: bool
) -> list[Any]:
    """The rows of an export such as `{"data": [...]}`; any other value is one row."""

    def known(record: object) -> int:
        return sum(column_name(key) in columns for key in record) if isinstance(record, dict) else 0

    for key in sorted(wrappers.intersection(value)) if isinstance(value, dict) else ():
        if not isinstance(rows := value[key], list):
            continue
        # What stands around the rows may share some of their names, such as `prompt`.
        inner = known(rows[0]) if rows and is_alone and "id" not in value else 0
        if not known(value) or inner >= max(2, known(value)):
            return rows
    return [value]

"""The one reader for files of rows: JSON Lines, a JSON list, or a delimited table."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.core.errors import UserError, excerpt, within
from refeval.files.delimited import column_name, read_delimited
from refeval.files.json_values import json_values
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

    @property
    def place(self) -> str:
        record = f", record {self.number_in_line}" if self.number_in_line > 1 else ""
        return f"{self.path}, line {self.line}{record}"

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


def read_rows(path: Path, columns: Collection[str], numeric: Collection[str] = ()) -> Iterator[Row]:
    """Read rows whatever the file is called. `columns` finds a table's header; names are folded."""
    content = (text for line in lines_of(path) if (text := line.strip()))
    first = next((text for text in content if not text.startswith(("#", "//"))), "[")
    if first.startswith("{") or (first.startswith("[") and not first[1:].lstrip()[:1].isalpha()):
        yield from _json_rows(path, columns)
        return
    delimiter, rows = read_delimited(path, columns)
    mark = decimal_mark_of(fields.get(name, "") for _, fields in rows for name in numeric)
    if mark is None and delimiter == ";":
        # Where semicolons part the cells, the comma is taken: `1,234` is a decimal there.
        mark = "," if any("," in fields.get(name, "") for _, fields in rows for name in numeric) else None
    for line, fields in rows:
        yield Row(path, line, fields, decimal_mark=mark)


def _json_rows(path: Path, columns: Collection[str]) -> Iterator[Row]:
    folded = functools.cache(column_name)
    per_line = Counter[int]()
    for line, value in json_values(path):
        for record in _unwrapped(value, columns):
            per_line[line] += 1
            row = Row(path, line, {}, per_line[line])
            if not isinstance(record, dict):
                raise UserError(f"{row.place}: a row must be a JSON object, not {excerpt(record)}.")
            row.fields = {folded(key): item for key, item in record.items()}
            if len(row.fields) < len(record):
                raise UserError(f"{row.place}: two keys differ only in case or spacing. Keep one.")
            if row.fields:
                yield row


def _unwrapped(value: Any, columns: Collection[str]) -> list[Any]:
    """The rows of an export such as `{"data": [...]}`; any other value is one row."""
    if isinstance(value, dict) and (wrappers := _WRAPPERS.intersection(value)):
        rows = value[min(wrappers)]
        if isinstance(rows, list) and not any(column_name(key) in columns for key in value):
            return rows
    return [value]

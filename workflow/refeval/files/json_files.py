"""Reading and writing JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from refeval.core import limits
from refeval.core.errors import UserError, excerpt, within
from refeval.files.atomic import replacing, write_file
from refeval.files.text import lines_of, read_text, well_formed

# JSON from outside: decoded within the stated limits, with errors that say where.

T = TypeVar("T")

_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING_DEPTH} levels."
_BLANKS = " \t\r\n\x1a"  # DOS tools end a file with Ctrl-Z
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise UserError(
                    f"the key {excerpt(key)} is given twice, "
                    f"as {excerpt(value)} and {excerpt(mapping[key])}. Keep one."
                )
    return mapping


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_unique_keys)


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(limits.NESTING_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise UserError(_TOO_DEEP)


def loads(text: str) -> Any:
    """As `json.loads`, within the limits. Bad syntax raises JSONDecodeError."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise UserError(_TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UserError("a number has thousands of digits.") from None
    if text.count("[") + text.count("{") > limits.NESTING_DEPTH:
        _check_depth(value)
    if _ESCAPED_SURROGATE.search(text):
        value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return value


def _not_valid(path: Path, first_line: int, error: json.JSONDecodeError) -> UserError:
    line = first_line + error.lineno - 1
    if error.msg == "Extra data":
        return UserError(
            f"{path}, line {line}: text follows the end of a JSON value, at column {error.colno}. "
            "Save one list, or one record a line with no comma after it, as `jq -c .` does."
        )
    cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    if line > first_line:
        cause += f", in the value that starts on line {first_line}"
    return UserError(
        f"{path}, line {line}: not valid JSON ({cause}). "
        "Fix the record, or fetch the file again if it is cut off."
    )


def _first_value(line: str, further_lines: Iterator[str]) -> Any:
    """A first line that is no whole value starts one that fills the file."""
    try:
        return loads(line.rstrip(_BLANKS))
    except json.JSONDecodeError:
        return loads((line + "".join(further_lines)).rstrip(_BLANKS))


def is_blank_or_comment(line: str) -> bool:
    return not line.strip(_BLANKS) or line.lstrip().startswith(("#", "//"))


def json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """The records of JSON Lines, which stream, or of one JSON value, each with the line where that starts."""
    lines = lines_of(path, encoding)
    is_first = True
    for number, line in enumerate(lines, 1):
        if is_blank_or_comment(line):
            continue
        try:
            with within(f"{path}, line {number}"):
                value = _first_value(line, lines) if is_first else loads(line.rstrip(_BLANKS))
        except json.JSONDecodeError as error:
            raise _not_valid(path, number, error) from None
        is_first = False
        for record in value if isinstance(value, list) else [value]:
            yield number, record


def read_document(path: Path, shape: type[T], encoding: str | None = None) -> T:
    """A benchmark's large JSON file, decoded straight into the fields that are needed."""
    try:
        return msgspec.json.decode(read_text(path, encoding), type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: not in the benchmark's layout ({error}).") from None
    except msgspec.DecodeError as error:
        raise UserError(f"{path}: not valid JSON ({error}). If it is cut off, fetch it again.") from None
    except RecursionError:
        raise UserError(f"{path}: {_TOO_DEEP}") from None


def convert(value: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"not in the benchmark's layout ({error}).") from None


# The project's own JSON and JSON Lines files.


class Versioned(msgspec.Struct):
    """Any stored file, read only for its format: a newer one may not fit our record."""

    format: int


def write_lines(path: Path, records: Iterable[object]) -> None:
    encoder = msgspec.json.Encoder()
    with replacing(path) as temporary, temporary.open("wb") as file:
        for record in records:
            file.write(encoder.encode(record) + b"\n")


def read_lines(path: Path, record_type: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(record_type)
    with path.open("rb") as file:
        yield from map(decoder.decode, file)


def write_record(path: Path, record: object) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def read_record(path: Path, record_type: type[T]) -> T:
    return msgspec.json.decode(path.read_bytes(), type=record_type)

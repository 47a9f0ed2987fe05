"""JSON from outside: decoded within the stated limits, with errors that say where."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from refeval.core import limits
from refeval.core.errors import UserError, excerpt
from refeval.files.text import lines_of, read_text, well_formed

T = TypeVar("T")

_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING_DEPTH} levels."
_BETWEEN_VALUES = re.compile(r"[\s,\x1a]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise UserError(f"the key {excerpt(key)} is given twice, with different values. Keep one.")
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


def decode_at(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that starts there, and where it ends. Bad syntax raises JSONDecodeError."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise UserError(_TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UserError("a number has thousands of digits.") from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.NESTING_DEPTH:
        _check_depth(value)
    if _ESCAPED_SURROGATE.search(text, start, end):
        value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    return value, end


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _values_in(text: str, path: Path, line: int) -> Iterator[tuple[int, Any]]:
    """The items of a JSON list, or values that follow one another, each with its line."""
    position = counted = _skip(text, 0)
    line += text.count("\n", 0, position)
    in_list = text.startswith("[", position)
    position = _skip(text, position + in_list)
    while position < len(text):
        line = line + text.count("\n", counted, position)
        counted = position
        if in_list and text[position] == "]":
            in_list, position = False, position + 1
        else:
            try:
                value, position = decode_at(text, position)
            except json.JSONDecodeError as error:
                noticed = line + text.count("\n", counted, min(error.pos, len(text.rstrip())))
                raise UserError(
                    f"{path}, line {line}: not valid JSON ({error.msg.removesuffix(' at')}"
                    f"{f' on line {noticed}' if noticed > line else ''}). "
                    "Fix the record, or fetch the file again if it is cut off."
                ) from None
            except UserError as error:
                raise UserError(f"{path}, line {line}: {error}") from None
            yield line, value
        position = _skip(text, position)
    if in_list:
        raise UserError(f"{path}, line {line}: the JSON list never closes; the file is cut off.")


def _is_whole_record(line: str) -> bool:
    if not (line.startswith("{") and line.endswith(("}", "},"))):
        return False
    if line.count("{") == line.count("}"):
        return True
    # Either a text holds a brace, or an inner object ends here and the outer one goes on.
    bare = _STRING.sub("", line)
    return bare.count("{") <= bare.count("}")


def json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """The records of JSON Lines, a JSON list or indented JSON, each with its line number."""
    lines = lines_of(path, encoding)
    for number, line in enumerate(lines, 1):
        text = line.strip()
        if not text or text.startswith(("#", "//")):
            continue
        if _is_whole_record(text):
            yield from _values_in(text, path, number)  # JSON Lines can be large, so they stream
        else:
            yield from _values_in(line + "".join(lines), path, number)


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

"""Checking config values against the schema, with a hint for each mistake."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import jsonschema
import yaml

from refeval.config.locations import SCHEMA
from refeval.config.mistakes import ConfigError
from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.files.numbers import to_flag, to_number

_TYPE_WORDS = {"array": "a list", "object": "a mapping", "string": "text", "integer": "a whole number"}


@functools.cache
def config_schema() -> dict[str, Any]:
    return dict(yaml.load(SCHEMA.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def _types(schema: Mapping[str, Any]) -> list[str]:
    stated = schema.get("type", [])
    return [stated] if isinstance(stated, str) else list(stated)


def _coerced_scalar(value: Any, types: list[str]) -> Any:
    if "null" in types and str(value).lower() in ("null", "none", "~", ""):
        return None
    if "string" in types:
        return value.strip("\ufeff") if isinstance(value, str) else value if value is None else str(value)
    with contextlib.suppress(UserError):
        if "boolean" in types:
            return to_flag(value)
        if "number" in types or "integer" in types:
            number = to_number(value)
            if not math.isfinite(number):
                return str(value)
            return value if isinstance(value, int) else int(number) if number.is_integer() else number
    return value


def _coerced(value: Any, schema: Mapping[str, Any]) -> Any:
    """Take what has one plain meaning: "32" for 32, `Name` for `name`, one word for a list of it."""
    types = _types(schema)
    if "array" in types and isinstance(value, str | Mapping):
        value = [value]
    if isinstance(value, list | tuple):
        return [_coerced(item, schema.get("items", {})) for item in value]
    if not isinstance(value, Mapping):
        return _coerced_scalar(value, types)
    known, closed = schema.get("properties", {}), schema.get("additionalProperties") is False
    result = {}
    for key, item in value.items():
        folded = str(key).lower()
        name = folded if folded in known and folded not in value else str(key)
        if item is not None or not closed or name not in known:  # an empty key is a key left out
            result[name] = _coerced(item, known.get(name, {}))
    return result


def _explained(error: jsonschema.ValidationError) -> ConfigError:
    keys = list(error.absolute_path)
    schema: Any = error.schema
    value: Any = error.instance
    if error.validator == "additionalProperties":
        unknown = next(key for key in value if key not in schema["properties"])
        if unknown.lower() in ("api_key", "key", "token"):
            remedy = "Put the key in an environment variable, and that variable's name in `api_key_env`."
        else:
            remedy = nearest_hint(unknown, schema["properties"])
        return ConfigError([*keys, unknown], f"unknown key. {remedy}")
    if error.validator == "enum":
        return ConfigError(keys, f"{excerpt(value)} is not known. {nearest_hint(str(value), schema['enum'])}")
    if error.validator == "type":
        wanted = " or ".join(_TYPE_WORDS.get(name, f"a {name}") for name in _types(schema) if name != "null")
        return ConfigError(keys, f"must be {wanted}, not {excerpt(value)}.")
    return ConfigError(keys, error.message[:200] + ".")


def validated(values: Mapping[str, Any]) -> dict[str, Any]:
    schema = config_schema()
    coerced: dict[str, Any] = _coerced(values, schema)
    errors = list(jsonschema.Draft202012Validator(schema).iter_errors(coerced))
    if errors:
        # A mistyped key also leaves a required one missing; the typo is the news.
        raise _explained(min(errors, key=lambda error: error.validator != "additionalProperties"))
    return coerced

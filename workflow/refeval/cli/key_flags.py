"""Flags that are made from the declared config keys, and the values that are typed for such keys.

This imports every backend and benchmark, so it is imported only by the command that needs it.
"""

import argparse
import contextlib
import functools
import json
from collections.abc import Mapping
from typing import Any

import yaml

from refeval.config.entries import Settings
from refeval.config.schema import SECTIONS, Schema, choices_of, keys_schema, schema_at, types_of
from refeval.core.errors import UserError

# Each command has its own flags for these keys of a benchmark.
_CHOOSING_KEYS = ("name", "splits", "tasks")
# Where a word may stand for a mapping, the field that it fills.
SHORT_FORMS = {"family": "base", "read_as": "base", "serve": "engine"}


@functools.cache
def _keys_of(section_name: str) -> dict[str, Schema]:
    section = SECTIONS[section_name]
    return dict(section.schema(*section.declarations())["properties"])


@functools.cache
def _all_keys() -> dict[str, Schema]:
    """A name that both have is the model's."""
    return dict(keys_schema(Settings)["properties"]) | _keys_of("benchmarks") | _keys_of("models")


def _parsed(text: str) -> Any:
    """JSON first, since YAML reads 1e-3 as text. What is neither stays text."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
        return yaml.safe_load(text)
    return text


def _value_of(text: str, schema: Schema) -> Any:
    """Where the key takes text, it stays as it is typed: a prompt, or the version 1.10."""
    types, value = types_of(schema), _parsed(text)
    if "array" in types and not isinstance(value, list):
        return _value_of(text, schema.get("items", {}))
    if "string" not in types:
        return value
    if "object" in types and isinstance(value, dict):
        # YAML reads the prompts "Find: {expression}" and "{expression}" as mappings too.
        known = schema.get("properties")
        return value if known is None or known.keys() & value.keys() else text
    return text


def _mapping(text: str) -> dict[str, Any]:
    if not isinstance(value := _parsed(text), dict):
        raise argparse.ArgumentTypeError("must be a JSON object, or a YAML mapping such as '{seed: 1}'")
    return value


def _help(schema: Schema) -> str:
    parts = [schema["description"]]
    if choices := choices_of(schema):
        parts.append(f"Choices: {', '.join(choices)}.")
    if schema.get("default") is not None and schema["default"] is not False:
        parts.append(f"Default: {schema['default']}.")
    return " ".join(parts).replace("%", "%%")


def _flag_options(schema: Schema) -> dict[str, Any]:
    match [name for name in types_of(schema) if name != "null"]:
        case ["boolean"]:
            return {
                "action": "store_true" if schema.get("default") is False else argparse.BooleanOptionalAction
            }
        case ["array"]:
            return {"nargs": "+", "type": functools.partial(_value_of, schema=schema.get("items", {}))}
        case ["object"]:
            return {"type": _mapping, "metavar": "JSON"}
        case ["integer"]:
            return {"type": int, "metavar": "N"}
        case ["number"]:
            return {"type": float, "metavar": "N"}
    return {"type": functools.partial(_value_of, schema=schema)}


def _add_flags(group: argparse._ArgumentGroup, keys: Mapping[str, Schema]) -> None:
    for name, schema in keys.items():
        # A flag that is there already keeps its meaning and its group, as the model's --revision does.
        with contextlib.suppress(argparse.ArgumentError):
            group.add_argument("--" + name.replace("_", "-"), help=_help(schema), **_flag_options(schema))


def add_flags(group: argparse._ArgumentGroup, *names: str) -> None:
    """For these keys of the run, the model or the benchmark."""
    keys = _all_keys()
    _add_flags(group, {name: keys[name] for name in names})


def add_model_flags(group: argparse._ArgumentGroup) -> None:
    """For those that have none yet, such as a plugin's."""
    _add_flags(group, _keys_of("models"))


def add_benchmark_flags(group: argparse._ArgumentGroup) -> None:
    _add_flags(group, {k: schema for k, schema in _keys_of("benchmarks").items() if k not in _CHOOSING_KEYS})


def key_and_value(assignment: str) -> tuple[str, Any]:
    """What follows --set. Its value is written as in a config, so it may be in quotes, or null."""
    name, equals, text = assignment.partition("=")
    if not equals or not (name := name.strip()):
        raise argparse.ArgumentTypeError("write KEY=VALUE, such as generation.temperature=0.7")
    if text in ("", "null", "~") or text.startswith(("'", '"')):
        return name, _parsed(text)
    known = _all_keys() | {"benchmark": {"properties": _keys_of("benchmarks")}}
    return name, _value_of(text, schema_at({"properties": known}, name.lower().split(".")))


def assign(options: dict[str, Any], name: str, value: Any) -> None:
    """`generation.temperature` is a key within a key."""
    *outer, last = name.split(".")
    mapping = options
    for part in outer:
        if isinstance(mapping.get(part), str) and part in SHORT_FORMS:
            mapping[part] = {SHORT_FORMS[part]: mapping[part]}
        mapping = mapping.setdefault(part, {})
        if not isinstance(mapping, dict):
            raise UserError(f"--set {name}: {part} is not a mapping.")
    if mapping.setdefault(last, value) != value:
        raise UserError(f"--set {name}: it is given twice, with different values. Give it once.")

"""The one validator, for configs, flags and Python arguments.

A value is first respelled where it has one plain meaning: "32" is 32, `Name` is `name`, a word is a list of
it. pydantic's core then checks it, and the first mistake is put into words. The values stay plain, since
they enter journal keys. pydantic's model layer is not needed for that, and is slow to import.
"""

import contextlib
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Any

from pydantic_core import CoreSchema, ErrorDetails, SchemaValidator, ValidationError, core_schema

from refeval.config.entries import variant_entry
from refeval.config.schema import (
    SECTIONS,
    Schema,
    Section,
    config_schema,
    keys_schema,
    schema_at,
    top_level_schema,
    types_of,
)
from refeval.core.config_keys import KEY_REMEDY, ConfigError, about, is_empty, names_a_secret
from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.files.numbers import to_flag, to_number
from refeval.files.text import well_formed

# None of these can confuse the day with the month.
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_SWITCHES = {"on": True, "off": False}
_PYTHON_TYPES = {
    "array": ["list"],
    "object": ["dict"],
    "string": ["str"],
    "integer": ["int"],
    "number": ["int", "float"],
    "boolean": ["bool"],
    "null": ["NoneType"],
}
_TYPE_WORDS = {
    "array": "a list",
    "object": "a mapping",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_CONTAINER_WORDS: dict[type, str] = {list: "a list", dict: "a mapping"}
# By pydantic's type of error, with the schema's keywords to fill in.
_BOUND_WORDS = {
    "greater_than_equal": "{minimum} or more",
    "less_than_equal": "{maximum} or less",
    "greater_than": "more than {exclusiveMinimum}",
    "less_than": "less than {exclusiveMaximum}",
}


def _iso_date(text: str) -> str:
    for date_format in _DATE_FORMATS:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, date_format).date().isoformat()
    return text


def _text(text: str, schema: Schema) -> str:
    if "enum" in schema:
        folded = unicodedata.normalize("NFKC", text).strip().lower()
        return folded if folded in schema["enum"] else text
    if schema.get("format") == "word":
        return text.strip().lower()
    if schema.get("format") == "date":
        return _iso_date(text)
    if schema.get("format") == "path" and text.startswith("~/"):
        return os.path.expanduser(text)  # noqa: PTH111 - a Path would break a URL and drop a final slash
    return text


def _scalar(value: Any, schema: Schema) -> Any:
    types = types_of(schema)
    if value is None or ("null" in types and str(value).lower() in ("null", "none", "~", "")):
        return None
    if "string" in types:
        return _text(str(value).lower() if isinstance(value, bool) else str(value), schema)
    with contextlib.suppress(UserError):
        if "boolean" in types:
            return _SWITCHES[word] if (word := str(value).lower()) in _SWITCHES else to_flag(value)
        if "number" in types or "integer" in types:
            number = to_number(value.replace("_", "") if isinstance(value, str) else value)
            if not math.isfinite(number):
                return str(value)  # as text, it is refused
            return value if isinstance(value, int) else int(number) if number.is_integer() else number
    return value


def _as_meant(value: Any, schema: Schema) -> Any:
    """The value in the schema's own spelling. What has no plain meaning stays, to be refused."""
    if "array" in types_of(schema) and value is not None and not isinstance(value, list | tuple):
        value = [value]
    if isinstance(value, list | tuple):
        return [_as_meant(item, schema.get("items", {})) for item in value]
    if not isinstance(value, Mapping):
        return _scalar(value, schema)
    known = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False
    result = {}
    for key, item in value.items():
        folded = str(key).lower()
        name = folded if folded in known and folded not in value else str(key)
        if item is not None or not closed or name not in known:  # an empty key is a key left out
            result[name] = _as_meant(item, known.get(name, {}))
    return result


def _without_repeats(items: list[Any]) -> list[Any]:
    if any(item in items[:number] for number, item in enumerate(items)):
        raise ValueError("lists one thing twice.")
    return items


def _mapping_validator(schema: Schema) -> CoreSchema:
    fields = {
        name: core_schema.typed_dict_field(_validator(inner), required=name in schema.get("required", ()))
        for name, inner in schema.get("properties", {}).items()
    }
    others = schema.get("additionalProperties", True)
    if others is False:
        return core_schema.typed_dict_schema(fields, extra_behavior="forbid")
    extras = _validator({} if others is True else others)
    return core_schema.typed_dict_schema(fields, extra_behavior="allow", extras_schema=extras)


def _validator_of_type(name: str, schema: Schema) -> CoreSchema:
    get = schema.get
    match name:
        case "object":
            return _mapping_validator(schema)
        case "array":
            items = core_schema.list_schema(
                _validator(get("items", {})), min_length=get("minItems"), max_length=get("maxItems")
            )
            if get("uniqueItems"):
                return core_schema.no_info_after_validator_function(_without_repeats, items)
            return items
        case "string" | "integer" | "number" if "enum" in schema:
            return core_schema.literal_schema(schema["enum"])
        case "string" if get("format") == "date":
            written = core_schema.str_schema(pattern=r"^\d{4}-\d\d-\d\d$")
            return core_schema.chain_schema([written, core_schema.date_schema()])
        case "string":
            text = core_schema.str_schema(
                min_length=get("minLength"),
                max_length=get("maxLength"),
                pattern=get("pattern"),
                regex_engine="python-re",
            )
            # pydantic refuses the surrogates that stand for the bytes of a file name that is not UTF-8.
            return core_schema.no_info_before_validator_function(well_formed, text)
        case "integer" | "number":
            return core_schema.float_schema(
                ge=get("minimum"),
                le=get("maximum"),
                gt=get("exclusiveMinimum"),
                lt=get("exclusiveMaximum"),
                multiple_of=get("multipleOf"),
            )
    return core_schema.any_schema()


def _validator(schema: Schema) -> CoreSchema:
    """A value is checked by the rules for its own type, so a key that takes two gets one clear error."""
    by_type = {
        python_type: _validator_of_type(name, schema)
        for name in types_of(schema)
        for python_type in _PYTHON_TYPES[name]
    }
    if not by_type:
        return core_schema.any_schema()
    return core_schema.tagged_union_schema(by_type, lambda value: type(value).__name__)


def _homes(key: str, schema: Schema, place: str = "at the top level") -> Iterator[str]:
    """Where this key is valid."""
    properties = schema.get("properties", {})
    if key in properties:
        yield place
    for name, inner in properties.items():
        if name in ("files", "prompt"):
            continue  # a stray `path` or `bbox` is hardly ever meant for these
        within = f"in an entry of `{name}`" if "items" in inner else f"under `{name}`"
        yield from _homes(key, inner.get("items", inner), within)


def _unknown_key(written: str, known: Collection[str]) -> tuple[str, str]:
    """As much of the key as is safe to show, and a remedy."""
    # Without a space after the colon, YAML takes `api_key:sk-...` for one key.
    key, colon, _ = re.split(r"([:=]|$)", written, maxsplit=1)
    if names_a_secret(key):
        remedy = KEY_REMEDY
    elif colon:
        remedy = "Write a colon and a space between a key and its value."
    elif key.lower() in known:
        remedy = f"'{key.lower()}' is there already. Keep one."
    elif f"{key.lower()}s" not in known and (home := next(_homes(key.lower(), config_schema()), None)):
        remedy = f"It belongs {home}."
    else:
        remedy = nearest_hint(key, known)
    return key[:60], remedy


def _problem(error: ErrorDetails, schema: Schema) -> str:
    value = error["input"]
    # A list or a mapping is never quoted, since it may hold a key.
    found = _CONTAINER_WORDS.get(type(value)) or excerpt(value)
    match error["type"]:
        case "union_tag_invalid":
            wanted = " or ".join(_TYPE_WORDS[name] for name in types_of(schema) if name != "null")
            return f"must be {wanted}, not {found}."
        case "literal_error":
            return f"{found} is not known. {nearest_hint(str(value), map(str, schema['enum']))}"
        case "too_short" | "string_too_short" if not value:
            return "must not be empty."
        case "value_error":
            return str(error["ctx"]["error"])
        case bound if bound in _BOUND_WORDS:
            return f"must be {_BOUND_WORDS[bound].format_map(schema)}, not {found}."
    if "examples" in schema:
        return f"{found} is not valid. Write it like {' or '.join(map(str, schema['examples']))}."
    return f"{found} is not valid. {error['msg']}."


def _mistake(errors: list[ErrorDetails], schema: Schema) -> ConfigError:
    # A mistyped key also leaves a required one missing, so the typo is reported first.
    error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    keys = error["loc"][1::2]  # pydantic puts the chosen type before each key
    if error["type"] == "extra_forbidden":
        key, remedy = _unknown_key(str(keys[-1]), schema_at(schema, keys[:-1]).get("properties", {}))
        return ConfigError([*keys[:-1], key], f"unknown key. {remedy}")
    if error["type"] == "missing":
        return ConfigError(keys[:-1], f"needs `{keys[-1]}`.")
    return ConfigError(keys, _problem(error, schema_at(schema, keys)))


def _checked(values: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
    meant: dict[str, Any] = _as_meant(values, schema)
    try:
        SchemaValidator(_validator(schema)).validate_python(meant)
    except ValidationError as error:
        raise _mistake(error.errors(), schema) from None
    return meant


def _without_foreign_keys(entry: dict[str, Any], section: Section, own: Collection[str]) -> dict[str, Any]:
    """Refuse a key of another backend or benchmark, unless it could mislead nobody."""
    for name in entry.keys() - own:
        field, value = section.fields()[name], entry[name]
        if not (field.metadata.get("ignored_elsewhere") or is_empty(value) or value == field.default):
            kind = f"{section.kind} {entry[section.kind_key]}"
            raise ConfigError([name], f"has no meaning for {kind}. Remove it.")
    return {name: value for name, value in entry.items() if name in own}


def validated_entry(section_name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """One entry of `models` or `benchmarks`, checked against the keys of its own kind."""
    section = SECTIONS[section_name]
    kind_schema = {"type": "string", "enum": list(section.kinds)}
    kind = _as_meant(entry, {"properties": {section.kind_key: kind_schema}}).get(section.kind_key)
    with about(section.kind_key):
        declaration = section.declaration(kind)
    schema = section.schema(declaration)
    own = set(schema["properties"])
    if not own.issuperset(entry):  # only then is every plugin imported
        schema = section.schema(declaration, *section.declarations())
    schema["properties"][section.kind_key] = kind_schema
    if entry.get("variants"):  # they may bring what the entry lacks
        schema["required"] = ["name", section.kind_key]
    return _without_foreign_keys(_checked(entry, schema), section, own)


def validated_keys(declaration: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """For arguments that are config keys, but make no whole config."""
    return _checked(values, keys_schema(declaration))


def _with_checked_variants(entry: dict[str, Any]) -> dict[str, Any]:
    """Each variant is checked as the entry that it stands for."""
    for name, written in entry.get("variants", {}).items():
        keys = {key.lower(): value for key, value in (written or {}).items()}
        with about("variants", name):
            if own := keys.keys() & {"name", "variants"}:
                raise ConfigError([min(own)], "a variant cannot have this key. Remove it.")
            whole = validated_entry("models", variant_entry(entry, name, keys))
        entry["variants"][name] = {
            key: whole.get(key) for key in (*keys, *(entry.keys() - whole.keys() - {"variants"}))
        }
    return entry


def validated(values: Mapping[str, Any]) -> dict[str, Any]:
    """The config in the schema's own spelling."""
    checked = _checked(values, top_level_schema())
    for name in SECTIONS:
        for number, entry in enumerate(checked[name]):
            with about(name, number):
                checked[name][number] = _with_checked_variants(validated_entry(name, entry))
    return checked

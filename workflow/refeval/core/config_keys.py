"""Declaring a config key, and errors that know which key they are about.

The schema, its checks and the rerun triggers all follow from a key's declaration.
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from refeval.core.errors import UserError

# What a change of the key can change:
#   results   a run's requests or scores, so its jobs run again
#   delivery  only how requests are sent; entries that differ in it get separate jobs
#   pace      only how fast they are sent; entries that share a job share the lowest value
#   report    no answer that is already there, and no score
Effect = Literal["results", "delivery", "pace", "report"]

NOT_A_KEY = {"is_key": False}  # the metadata of an entry's field that no config states

# The JSON Schema keywords that config/validation.py enforces.
_KEYWORDS = {
    *("type", "enum", "examples"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format"),
    *("items", "minItems", "maxItems", "uniqueItems"),
    *("properties", "required", "additionalProperties"),
}


def key(
    description: str,
    default: Any = dataclasses.MISSING,
    *,
    affects: Effect = "results",
    ignored_elsewhere: bool = False,
    see: str | None = None,
    **schema: Any,
) -> Any:
    """A field of a config entry's dataclass. Without a default it is required.

    Args:
        description: One or two sentences, for `--help`, the schema and the table in config/README.md.
        default: The value where the key is left out.
        affects: What a change of the key can change.
        ignored_elsewhere: Entries of other backends or benchmarks may hold the key, to no effect.
        see: The page under docs/ that says more, such as `runs.md#before-paying`.
        schema: Further JSON Schema keywords, such as `minimum=1`. `format="path"` expands `~/`, and
            `format="word"` ignores case.
    """
    if unknown := schema.keys() - _KEYWORDS:
        raise TypeError(f"key() has no keyword {min(unknown)}. It takes {', '.join(sorted(_KEYWORDS))}.")
    metadata = {
        "description": description,
        "schema": schema,
        "see": see,
        "affects": affects,
        "ignored_elsewhere": ignored_elsewhere,
    }
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def values_of(entry: Any, *effects: Effect) -> dict[str, Any]:
    """The entry's keys that have a value, as a config would state them. With `effects`, only such keys."""
    values = {
        field.name: getattr(entry, field.name)
        for field in fields_of(type(entry)).values()
        if not effects or field.metadata.get("affects", "results") in effects
    }
    return {name: value for name, value in values.items() if not is_empty(value)}


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def fields_of(declaration: type) -> dict[str, "dataclasses.Field[Any]"]:
    """The dataclass's fields that are config keys, by name."""
    return {field.name: field for field in dataclasses.fields(declaration) if field.metadata != NOT_A_KEY}


def field_names(declaration: type) -> set[str]:
    return set(fields_of(declaration))


KEY_REMEDY = "Put the key in an environment variable, and that variable's name in `api_key_env`."


def names_a_secret(key: str) -> bool:
    return bool(
        re.fullmatch(r"(?i).*api[-_ ]?key|(access_|auth_|hf_)?token|key|authorization|(extra_)?headers", key)
    )


class ConfigError(UserError):
    def __init__(self, keys: Sequence[str | int], problem: str) -> None:
        self.keys = list(keys)
        self.problem = problem
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        super().__init__(f"{path}: {problem}" if path else problem)


@contextmanager
def about(*keys: str | int) -> Iterator[None]:
    """Attribute the errors of a block to a key. Blocks nest."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError([*keys, *error.keys], error.problem) from None
    except UserError as error:
        raise ConfigError(keys, str(error)) from None

"""The declared keys as JSON Schema, from which the validator, the flags and the reference are made.

`python -m refeval.config.schema` prints the schema of a whole config.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from refeval.backends import BACKENDS
from refeval.backends.base import Backend
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.config.entries import Settings
from refeval.core.config_keys import fields_of, is_empty
from refeval.core.registry import Registry

Schema = dict[str, Any]

_SCALAR_TYPES = {str: "string", Path: "string", int: "integer", float: "number", bool: "boolean"}


def types_of(schema: Schema) -> list[str]:
    stated = schema.get("type", [])
    return [stated] if isinstance(stated, str) else list(stated)


def choices_of(schema: Schema) -> list[str]:
    """The fixed words that a key, or each item of its list, may be."""
    return [str(choice) for choice in schema.get("items", schema).get("enum", ())]


def schema_at(schema: Schema, keys: Sequence[str | int]) -> Schema:
    """The part for a key within a key. It is empty where anything goes."""
    for key in keys:
        if isinstance(key, int):
            inner = schema.get("items")
        else:
            inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
        schema = inner if isinstance(inner, dict) else {}
    return schema


def _annotation_schema(annotation: Any) -> Schema:
    origin, members = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        # None means that the key is left out.
        options = [_annotation_schema(member) for member in members if member is not types.NoneType]
        if not all(options):
            return {}
        merged = {name: value for option in options for name, value in option.items()}
        if len(options) > 1:
            merged["type"] = [option["type"] for option in options]
        return merged
    if origin is Literal:
        return {"type": _SCALAR_TYPES[type(members[0])], "enum": list(members)}
    if origin in _SCALAR_TYPES:
        return {"type": _SCALAR_TYPES[origin]}
    if isinstance(origin, type) and issubclass(origin, Mapping):
        values = _annotation_schema(members[1]) if members else {}
        return {"type": "object", "additionalProperties": values or True}
    if isinstance(origin, type) and issubclass(origin, Collection):
        item_types = set(members) - {...}
        return {"type": "array", "items": _annotation_schema(members[0]) if len(item_types) == 1 else {}}
    return {}


@functools.cache
def keys_schema(declaration: type) -> Schema:
    """For a dataclass whose fields are made by `key`."""
    annotations = typing.get_type_hints(declaration)
    properties, required = {}, []
    for field in fields_of(declaration).values():
        schema = {"description": field.metadata.get("description", "")}
        schema |= _annotation_schema(annotations[field.name]) | field.metadata.get("schema", {})
        if field.default is dataclasses.MISSING:
            if field.default_factory is dataclasses.MISSING:
                required.append(field.name)
        elif not is_empty(field.default) or "null" in types_of(schema):
            schema["default"] = field.default
        properties[field.name] = schema
    return {"type": "object", "additionalProperties": False, "required": required, "properties": properties}


@dataclass(frozen=True)
class Section:
    """A list of entries, each of whose keys depend on its kind."""

    description: str
    kind: str  # what messages call an entry's kind
    kind_key: str  # the key that names it
    common: type
    kinds: Registry[Any]
    declaration_of: Callable[[Any], type]

    def declaration(self, kind: object) -> type:
        """The keys of this backend or benchmark. For an unknown one, those that all have."""
        name = str(kind).strip()
        for spelling in (name, name.lower()):
            if spelling in self.kinds:
                return self.declaration_of(self.kinds[spelling])
        return self.common

    def declarations(self) -> list[type]:
        """The common one first."""
        return list(dict.fromkeys([self.common, *map(self.declaration_of, self.kinds.working())]))

    def fields(self) -> dict[str, "dataclasses.Field[Any]"]:
        """The keys of all kinds, each as it is first declared."""
        found: dict[str, dataclasses.Field[Any]] = {}
        for declaration in self.declarations():
            found = fields_of(declaration) | found
        return found

    def schema(self, *declarations: type) -> Schema:
        """For an entry of the first declaration, with the keys of the others too."""
        schemas = [keys_schema(declaration) for declaration in declarations]
        properties: Schema = {}
        for schema in schemas:
            properties |= {name: key for name, key in schema["properties"].items() if name not in properties}
        properties[self.kind_key] = {"description": f"Which {self.kind}.", "type": "string"}
        required = list(dict.fromkeys(["name", self.kind_key, *schemas[0]["required"]]))
        return {**schemas[0], "required": required, "properties": properties}


SECTIONS = {
    "models": Section(
        "A list of the models to evaluate.",
        "backend",
        "backend",
        Backend,
        BACKENDS,
        lambda kind: kind,
    ),
    "benchmarks": Section(
        "A list of the benchmarks to evaluate on.",
        "benchmark",
        "name",
        BenchmarkEntry,
        BENCHMARKS,
        lambda kind: kind.entry_type,
    ),
}


def top_level_schema() -> Schema:
    """The top-level keys. The entries of `models` and `benchmarks` are left open."""
    lists = {
        name: {
            "description": section.description,
            "type": "array",
            "minItems": 1,
            "items": {"type": "object"},
        }
        for name, section in SECTIONS.items()
    }
    settings = keys_schema(Settings)
    return {**settings, "required": list(SECTIONS), "properties": lists | settings["properties"]}


def config_schema() -> Schema:
    """The whole, in which an entry may have the keys of any backend or benchmark."""
    schema = top_level_schema()
    for name, section in SECTIONS.items():
        schema["properties"][name]["items"] = section.schema(*section.declarations())
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "refeval configuration"}
    return header | schema


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def schema_text() -> str:
    text = yaml.dump(config_schema(), Dumper=_Dumper, sort_keys=False, width=110, default_flow_style=None)
    return f"# Generated from the declared keys by `make schema`. Do not edit.\n{text}"


if __name__ == "__main__":
    print(schema_text(), end="")

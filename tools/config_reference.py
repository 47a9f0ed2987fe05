"""Rewrite the tables of keys in config/README.md from their declarations. `make docs` runs this."""

import json
import re
from pathlib import Path

from refeval.config.entries import Settings
from refeval.config.schema import SECTIONS, Schema, Section, choices_of, top_level_schema
from refeval.core.config_keys import fields_of

README = Path(__file__).parent.parent / "config" / "README.md"
_NOTE = "<!-- Generated from the declared keys by `make docs`. Do not edit. -->\n\n"


def _default(name: str, entry: Schema) -> str:
    if name in entry["required"]:
        return "required"
    if "default" not in entry["properties"][name]:
        return ""
    value = entry["properties"][name]["default"]
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _meaning(schema: Schema, page: str | None) -> str:
    parts = [schema["description"]]
    if choices := choices_of(schema):
        parts.append(f"Choices: {', '.join(f'`{word}`' for word in choices)}.")
    if "maximum" in schema:
        parts.append(f"At most {schema['maximum']}.")
    if page:
        parts.append(f"See [{page.partition('.')[0]}](../docs/{page}).")
    return " ".join(parts).replace("|", r"\|")


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [re.sub(" +", " ", f"| {' | '.join(cells)} |\n") for cells in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|\n")
    return "".join(lines)


def _top_level_table() -> str:
    entry = top_level_schema()
    pages = {name: field.metadata["see"] for name, field in fields_of(Settings).items()}
    rows = [
        [f"`{name}`", _default(name, entry), _meaning(schema, pages.get(name))]
        for name, schema in entry["properties"].items()
    ]
    return _table(["Key", "Default", "Meaning"], rows)


def _section_table(section: Section) -> str:
    entry = section.schema(*section.declarations())
    entry["properties"][section.kind_key]["enum"] = list(section.kinds)
    pages = {name: field.metadata["see"] for name, field in section.fields().items()}
    rows = []
    for name in dict.fromkeys([*entry["required"], *entry["properties"]]):
        owners = [kind for kind in section.kinds if name in fields_of(section.declaration(kind))]
        only_for = "" if len(owners) == len(section.kinds) else ", ".join(owners)
        meaning = _meaning(entry["properties"][name], pages.get(name))
        rows.append([f"`{name}`", _default(name, entry), only_for, meaning])
    return _table(["Key", "Default", "Only for", "Meaning"], rows)


def page() -> str:
    """The README as it is, with the first table under each of three headings made anew."""
    tables = {"Top level": _top_level_table()}
    tables |= {name.title(): _section_table(section) for name, section in SECTIONS.items()}
    text = README.read_text("utf-8")
    for heading, table in tables.items():
        start = text.index(_NOTE, text.index(f"\n## {heading}\n")) + len(_NOTE)
        text = text[:start] + table + re.sub(r"^(\|.*\n)+", "", text[start:])
    return text


if __name__ == "__main__":
    README.write_text(page(), "utf-8")

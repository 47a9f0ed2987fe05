"""Looking families up: by name, by a config's mapping, by a model's name, or by a checkpoint's type."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.core.registry import Registry
from refeval.families.family import Family, Spec, checked_fields

DEFAULT_FAMILY = "generic-unit"
# These name a backbone, but do not write its coordinates.
_OWN_MASK_HEAD = re.compile("sa2va")


def _shipped() -> list[Family]:
    files = (Path(__file__).with_name(name) for name in ("families.toml", "screens.toml"))
    entries = tomllib.loads("".join(file.read_text(encoding="utf-8") for file in files))
    families: dict[str, Family] = {}
    for name, entry in entries.items():
        fields = {"name": name, "models": "", "model_types": (), **checked_fields(entry)}
        base = fields.pop("base", None)
        families[name] = replace(families[base], **fields) if base else Family(**fields)
    return list(families.values())


FAMILIES: Registry[Family] = Registry(
    "families", _shipped, lambda part: part.name if isinstance(part, Family) else None
)


@cache
def _named(name: str) -> Family:
    if name not in FAMILIES:
        raise UserError(f"there is no family {excerpt(name)}. {nearest_hint(name, FAMILIES)}")
    return FAMILIES[name]


def get_family(spec: Spec) -> Family:
    """The family of that name, or a mapping's `base` with the mapping's other fields in place of its own."""
    if isinstance(spec, str):
        return _named(spec)
    if not isinstance(spec, Mapping):
        raise UserError(f"a family is a name, or a mapping with `base`; {excerpt(spec)} is neither.")
    fields = checked_fields(spec)
    base = _named(fields.pop("base", DEFAULT_FAMILY))
    if fields.keys() & {"prompts", "instruction_prompts", "system", "leading_text"}:
        fields = {"has_own_prompts": True, "on_screens": None, "on_points": None, **fields}
    # A config's own prompt for a kind also serves rows that are instructions.
    inherited = {
        k: text for k, text in base.instruction_prompts.items() if k not in fields.get("prompts", {})
    }
    fields["instruction_prompts"] = inherited | fields.get("instruction_prompts", {})
    for other in filter(None, (fields.get("on_screens"), fields.get("on_points"))):
        _named(other)
    fields["prompts"] = {**base.prompts, **fields.get("prompts", {})}
    if fields.get("seen_size"):
        fields.setdefault("frame", "resized")
    if fields.get("resize") == "claude":
        fields.setdefault("max_pixels", _named("claude").max_pixels)
    family = replace(base, **{"models": "", "model_types": (), **fields})
    if family.min_pixels > family.max_pixels:
        raise UserError(
            f"the family's `min_pixels` ({family.min_pixels}) exceeds its `max_pixels` ({family.max_pixels})."
        )
    return family


def family_over(base: str, spec: Spec | None, **fields: Any) -> Family:
    """The family that a config's `family` or `read_as` gives, where `base` and `fields` are its defaults."""
    return get_family({"base": base, **fields, **({"base": spec} if isinstance(spec, str) else spec or {})})


def _matches(name: str, owner: str) -> list[str]:
    """The families whose patterns match the name, by the match's start and then by its length.

    A derived model names itself before its backbone, as in InternVL3-Qwen2.5-VL, and a longer match has
    the version too.
    """
    if _OWN_MASK_HEAD.search(name):
        return []
    words = f"{owner}/{name}"
    matches = [
        (found.start(), -found.end(), family.name)
        for family in FAMILIES.working()
        if family.models
        for found in re.finditer(rf"(?<![a-z])(?:{family.models})", words)
        if found.end() > len(owner)
    ]
    return [family for _, _, family in sorted(matches)]


@cache
def families_in_name(model: str) -> tuple[str, ...]:
    """The families that a hub name, served name or path mentions, from its last part backwards."""
    parts = [re.sub(r"[^a-z0-9]+", "-", part) for part in re.split(r"[/\\]", model.lower())]
    owned = reversed(list(pairwise(["", *parts])))
    return tuple(dict.fromkeys(family for owner, part in owned for family in _matches(part, owner)))


def guess_family(model: str) -> str | None:
    return next(iter(families_in_name(model)), None)


def _bare_type(name: str) -> str:
    """Equal for a type and its classes, such as `qwen2_5_vl` and `Qwen2_5_VLForConditionalGeneration`."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r"(For[A-Z]\w*|Model)$", "", name).lower())


def family_of_model_type(config: Mapping[str, Any]) -> str | None:
    """The family that a checkpoint's config.json implies, or None where its type leaves the format open."""
    families = {_bare_type(kind): family.name for family in FAMILIES.working() for kind in family.model_types}
    architectures = config.get("architectures")
    # The class comes first, since a derived model often keeps its backbone's `model_type`.
    names = [*(architectures if isinstance(architectures, list) else ()), config.get("model_type")]
    types = (_bare_type(name) for name in names if isinstance(name, str))
    return next((families[kind] for kind in types if kind in families), None)

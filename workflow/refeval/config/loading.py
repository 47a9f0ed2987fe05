"""From a config's sources to a checked plan."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.config.entries import Config
from refeval.config.plan import Plan
from refeval.config.sources import ConfigSources
from refeval.config.validation import validated


def load_plan(sources: ConfigSources, *, claims_versions: bool = False) -> tuple[dict[str, Any], Plan]:
    """The checked values, and their plan."""
    with sources.naming_the_line():
        values = validated(sources.values)
        return values, Plan(Config.from_mapping(values), claims_versions=claims_versions)


def load_config(paths: Sequence[Path], overrides: Mapping[str, Any]) -> dict[str, Any]:
    return load_plan(ConfigSources(paths, overrides))[0]

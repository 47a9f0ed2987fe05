"""Running a config."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from refeval.api.launcher import launch, lock_advice
from refeval.api.results import Result, load_results
from refeval.config.entries import Config
from refeval.config.yaml_file import ConfigFile
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG, DEFAULT_RESULTS
from refeval.files.atomic import write_file
from refeval.jobs.results_folders import free_results_folder
from refeval.planning.plan import Plan

if TYPE_CHECKING:
    from refeval.api.estimating import Estimate


def run(*arguments: str) -> Result | None:
    """Run the workflow in the current folder with Snakemake's arguments.

    Args:
        *arguments: Such as `"--configfile", "mine.yaml"`.

    Returns:
        The results, or None if the arguments did not lead to them, as with `--dry-run` or `download`.
    """
    results = launch(arguments, Path(), {})
    return load_results(results) if results else None


def _cache_of(folder: Path) -> dict[str, str]:
    """The one key that is taken from the folder's config, which may also be another workflow's."""
    with contextlib.suppress(UserError, OSError):
        stated = {
            str(key).lower(): value for key, value in ConfigFile(folder / DEFAULT_CONFIG).values.items()
        }
        if {"models", "benchmarks"} <= stated.keys() and isinstance(stated.get("cache"), str):
            return {"cache": stated["cache"]}
    return {}


def run_config(
    values: dict[str, Any], folder: Path, environment: Mapping[str, str], *, dry_run: bool
) -> "Result | Estimate":
    values = _cache_of(folder) | values
    is_here = folder.resolve() == Path.cwd()
    if not is_here:
        config = Config.from_mapping(values)
        values["models"] = [model.values() | model.absolute_paths() for model in config.models]
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.nullcontext() if is_here else contextlib.chdir(folder):
        plan = Plan(Config.from_mapping(values))
        if dry_run:
            from refeval.api.estimating import estimate_plan

            return estimate_plan(plan)

    with free_results_folder(folder) as results:
        is_parallel = results != DEFAULT_RESULTS
        config_file = (folder / results / "eval-config.yaml").absolute()
        # The folder's own config/config.yaml, which may be another project's, has no further say.
        arguments = ["--replace-workflow-config", "--configfile", str(config_file)]
        if is_parallel:
            values["results"] = results
            arguments.append("--nolock")  # the folder is ours, and Snakemake's lock is not safe in a race
        elif advice := lock_advice(folder):
            raise UserError(advice)
        write_file(config_file, yaml.safe_dump(values, sort_keys=False, allow_unicode=True))
        launch(arguments, folder, environment)
        return load_results(folder / results)

"""`refeval init` and `refeval run`: starting a config, and running it through Snakemake."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from refeval.config.sources import ConfigFile, ConfigSources, base_config
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG, REPOSITORY
from refeval.files.atomic import write_file
from refeval.pipeline.lifeline import lifeline

if TYPE_CHECKING:
    from refeval.api.results import Result
    from refeval.pipeline.estimate import Estimate

_ASKING_NO_MODEL = {"download", "--unlock", "--lint", "--list-rules", "--dag", "--rulegraph", "--summary"}


def init(folder: str | Path = ".") -> Path:
    """Write a commented config/config.yaml to start from, and return its path.

    Args:
        folder: The project's folder.
    """
    path = Path(folder) / DEFAULT_CONFIG
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is. Move it away to start anew.")
    write_file(path, (REPOSITORY / "config" / "starter.yaml").read_bytes())
    return path


def _config_flags(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """The flags that say which config runs, and all others. Of two `--config`, Snakemake drops the first."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", default=[], type=Path)
    parser.add_argument("--config", "-C", nargs="+", action="extend", default=[])
    try:
        return parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise UserError(f"{error}.") from None


def _readable(path: Path, earlier: Sequence[Path]) -> Path:
    """The file, or a clean copy of it: Snakemake reads a config first, and only as plain UTF-8 YAML."""
    text = ConfigFile(path).text
    try:
        yaml.safe_load(path.read_text("utf-8"))
    except (UnicodeError, yaml.YAMLError):
        # Checked first, so that a mistake names the user's file and a pasted key is never copied.
        from refeval.config.loading import load_config

        load_config([base_config(), *earlier, path], {})
        copy = Path(".snakemake/configs") / digest_of(str(path), 8) / path.name
        write_file(copy, text)
        return copy.resolve()
    return path


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    flags, others = _config_flags(arguments)
    files: list[Path] = []
    for path in flags.configfile:
        files.append(_readable(path, files))
    command = [sys.executable, str(REPOSITORY / "workflow/scripts/start_snakemake.py")]
    if files:
        command += ["--configfile", *map(str, files)]
    if flags.config:
        command += ["--config", *flags.config]
    return [*command, "--snakefile", str(REPOSITORY / "Snakefile"), *others]


def snakemake_environment(arguments: Sequence[str]) -> dict[str, str]:
    from refeval.pipeline.triggers import ALWAYS_CHECK

    return {**os.environ, ALWAYS_CHECK: "1" if _ASKING_NO_MODEL.isdisjoint(arguments) else ""}


def estimate(arguments: Sequence[str]) -> "Estimate":
    """For the config that Snakemake's arguments name. Their other flags change no request."""
    from refeval.config.loading import load_plan
    from refeval.pipeline.estimate import estimate_plan

    flags, others = _config_flags(arguments)
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", default=".")
    files = [path.absolute() for path in flags.configfile]
    try:
        overrides = {key: yaml.safe_load(value) for key, value in (w.split("=", 1) for w in flags.config)}
    except (ValueError, yaml.YAMLError):
        raise UserError("--config takes KEY=VALUE, with the value in YAML.") from None
    with contextlib.chdir(parser.parse_known_args(others)[0].directory):
        base = [] if "--replace-workflow-config" in others else [base_config()]
        return estimate_plan(load_plan(ConfigSources([*base, *files], overrides))[1])


def run(*arguments: str) -> "Result | None":
    """Run the workflow in the current folder with Snakemake's arguments.

    Args:
        *arguments: Such as `"--configfile", "mine.yaml"`.

    Returns:
        The results, or None if the arguments did not lead to them, as with `--dry-run` or `download`.
    """
    from refeval.api.results import load_results
    from refeval.pipeline.messages import OUTCOME_VARIABLE

    with tempfile.TemporaryDirectory() as scratch, lifeline() as tied:
        outcome_file = Path(scratch) / "outcome.json"
        environment = {**snakemake_environment(arguments), **tied, OUTCOME_VARIABLE: str(outcome_file)}
        process = subprocess.Popen(snakemake_command(arguments), env=environment)
        try:
            process.wait()
        except KeyboardInterrupt:
            # Snakemake got the Ctrl-C too, and has a cluster's jobs to cancel.
            process.wait()
            raise
        outcome = json.loads(outcome_file.read_bytes()) if outcome_file.exists() else {}
    if process.returncode:
        raise UserError(" ".join(outcome.get("errors", ())) or "The workflow failed; its output says why.")
    return load_results(os.path.relpath(outcome["results"])) if "results" in outcome else None

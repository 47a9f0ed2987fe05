"""Starting Snakemake on the packaged workflow."""

import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from refeval.config.locations import REPOSITORY
from refeval.config.yaml_file import ConfigFile
from refeval.core.digests import digest_of
from refeval.files.atomic import write_file

_CONFIG_FLAGS = ("--configfile", "--configfiles")


def _readable_copy(name: str) -> str:
    """Snakemake reads a config before the workflow does, and only as UTF-8 without tabs."""
    path = Path(name)
    values = ConfigFile(path).values
    try:
        yaml.safe_load(path.read_text("utf-8"))
    except (UnicodeError, yaml.YAMLError):
        copy = Path(".snakemake/configs") / digest_of(name, 8) / path.name
        write_file(copy, yaml.safe_dump(values, sort_keys=False))
        return str(copy.resolve())
    return name


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    passed, is_config = [], False
    for argument in arguments:
        flag, equals, value = argument.partition("=")
        if equals and flag in _CONFIG_FLAGS:
            passed.append(f"{flag}={_readable_copy(value)}")
        else:
            passed.append(
                _readable_copy(argument) if is_config and not argument.startswith("-") else argument
            )
        is_config = argument in _CONFIG_FLAGS or (is_config and not argument.startswith("-"))
    return [sys.executable, "-m", "snakemake", "--snakefile", str(REPOSITORY / "Snakefile"), *passed]


def lock_advice(folder: Path) -> str | None:
    """What to do about the lock that a killed run leaves behind."""
    if not any((folder / ".snakemake" / "locks").glob("*")):
        return None
    return (
        "This folder is locked: another run is going on here, or one was killed. If it was killed, run "
        "`refeval run --unlock` and then the same command again. Every answer so far is kept, "
        "and is not asked again."
    )

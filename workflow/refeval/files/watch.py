"""Noticing that users' files changed, for files that a job only finds as it runs.

Snakemake reruns a job when its params change. A job notes each file's state the first time that it
reads it, and its param digests the files that differ from their noted state. That digest is the
same before and after the first run, and changes with every later edit.
"""

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

from refeval.core.digests import digest_of
from refeval.files.atomic import write_file


def file_state(path: str | Path) -> list[int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - thousands of images; a Path each would double the time
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


def watch_list_of(output: str) -> Path:
    """The list's path, beside a job's output. It is no output itself, which Snakemake would delete."""
    return Path(output).with_name(f".{Path(output).stem}.watched.json")


def _noted(watch_list: Path) -> dict[str, list[int] | None]:
    try:
        return dict(json.loads(watch_list.read_bytes()))
    except (OSError, ValueError):
        return {}


def watch(watch_list: Path, paths: Iterable[str | Path], read_since: float = math.inf) -> None:
    """A file that was saved after `read_since` may have been read too early, so it is noted as changed."""
    states = {path: file_state(path) for path in set(map(str, paths))}
    saved_meanwhile: dict[str, list[int] | None] = {
        path: [] for path in states if _saved_since(path, read_since)
    }
    write_file(watch_list, json.dumps(states | saved_meanwhile | _noted(watch_list)))


def _saved_since(path: str, moment: float) -> bool:
    try:
        return os.stat(path).st_ctime >= moment  # noqa: PTH116 - as above
    except (OSError, ValueError):
        return False


def states_digest(paths: Iterable[str | Path]) -> str:
    return digest_of({path: file_state(path) for path in map(str, paths)}, 12)


def changes(watch_list: Path) -> str:
    noted = _noted(watch_list)
    return digest_of({path: state for path in noted if (state := file_state(path)) != noted[path]}, 12)


def losses(watch_list: Path) -> str:
    """As `changes`, for files that other jobs may still be adding to: growth does not count."""
    changed = {
        path: state
        for path, noted in _noted(watch_list).items()
        if (state := file_state(path)) != noted and not (state and noted and state[0] > noted[0])
    }
    return digest_of(changed, 12)


def checkpoint_files(folder: Path) -> list[Path]:
    """The files that make a local checkpoint what it is: not its notes, nor a trainer's state."""
    ignored = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", "README", ".")
    files = [*folder.glob("*"), *folder.glob("additional_chat_templates/*")]
    return sorted(file for file in files if file.is_file() and not file.name.startswith(ignored))

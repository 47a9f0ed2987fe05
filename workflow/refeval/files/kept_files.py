"""The files of a kept run, and whether they are whole. The Snakefile asks too, so this needs no library."""

import functools
import json
from pathlib import Path

from refeval.core.digests import file_digest
from refeval.core.locations import KEPT_RUNS
from refeval.files.watch import file_state

RECORD_FILE = "run.json"
ANSWERS_FILE = "answers.parquet"


@functools.lru_cache(maxsize=100_000)
def _digest(path: Path, state: str) -> str:
    return file_digest(path)


def digest_now(path: Path) -> str:
    """A file's SHA-256, which a process works out once for as long as the file stays as it is."""
    return _digest(path.absolute(), str(file_state(path)))


def record_paths(project: Path) -> list[Path]:
    """The run.json of every run that the project keeps."""
    return list((project / KEPT_RUNS).glob(f"runs/*/*/{RECORD_FILE}"))


def samples_path(folder: Path, name: str) -> Path:
    """The runs of many models share this file, which is named by its content."""
    return folder.parents[2] / "splits" / Path(name).name


def damaged_file(folder: Path, samples_file: str | None, answers_sha256: str | None) -> Path | None:
    """The run's samples or answers, if they are gone or changed. The first releases noted no digest."""
    if samples_file is None:
        return None
    samples = samples_path(folder, samples_file)
    for path, expected in ((samples, samples.stem), (folder / ANSWERS_FILE, answers_sha256)):
        if not path.is_file() or (expected and not digest_now(path).startswith(expected)):
            return path
    return None


def is_whole(folder: Path) -> bool:
    try:
        record = json.loads((folder / RECORD_FILE).read_bytes())
        return not damaged_file(folder, record["samples_file"], record.get("answers_sha256"))
    except (OSError, ValueError, LookupError, TypeError):
        return False

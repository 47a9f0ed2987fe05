"""The note by which inference tells that a run is under way. Keeping the run removes it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from refeval.config.runs import Run
from refeval.core.digests import digest_of
from refeval.core.locations import KEPT_RUNS
from refeval.core.records import Request, Sample
from refeval.core.summaries import Weights
from refeval.files.atomic import is_locked, locked
from refeval.files.json_files import write_lines, write_record

NOTES = KEPT_RUNS / "under-way"


class ProgressNote(Struct):
    entry: dict[str, Any]
    split: dict[str, Any]
    weights: Weights | None
    requests: str  # this file and the next start at the project's folder
    samples: str


def _path(run: Run) -> Path:
    return NOTES / f"{digest_of([run.model.name, str(run.split)], 20)}.json"


@contextlib.contextmanager
def noting_progress(
    run: Run, weights: Weights | None, samples: Sequence[Sample], requests: Sequence[Request]
) -> Iterator[None]:
    """A lock beside the note tells a run that is alive from one that was stopped."""
    path = _path(run)
    files = [str(path.with_suffix(suffix)) for suffix in (".requests", ".samples")]
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the answers matter more
            write_lines(run.project / files[0], requests)
            write_lines(run.project / files[1], samples)
            write_record(
                run.project / path, ProgressNote(run.model.values(), run.split.settings(), weights, *files)
            )
            held.enter_context(locked(run.project / path.with_suffix(".lock"), shared=True))
        yield


def is_at_work(note: Path) -> bool:
    """Whether the process that wrote this note is still alive."""
    lock = note.with_suffix(".lock")
    return lock.exists() and is_locked(lock)


def delete_note(note: Path) -> None:
    for suffix in (".json", ".requests", ".samples", ".lock"):
        note.with_suffix(suffix).unlink(missing_ok=True)


def forget_progress(run: Run) -> None:
    delete_note(run.project / _path(run))

"""Deleting kept runs, which only `refeval forget` does."""

import contextlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from refeval.files.json_files import read_record
from refeval.kept.progress_notes import NOTES, ProgressNote, delete_note, is_at_work
from refeval.kept.record import RECORD_FILE
from refeval.kept.run import KeptRun


def delete_runs(runs: Sequence[KeptRun]) -> None:
    """Their samples stay, since a run that is being kept at this moment may share them."""
    for run in runs:
        (run.folder / RECORD_FILE).unlink(missing_ok=True)  # first: a folder without it is no run
        shutil.rmtree(run.folder)
        with contextlib.suppress(OSError):
            run.folder.parent.rmdir()


def delete_stopped(project: Path, is_meant: Callable[[ProgressNote], bool]) -> list[ProgressNote]:
    """The notes of runs that began, and that no job is at work on."""
    deleted = []
    for path in (project / NOTES).glob("*.json"):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):  # it may end at this moment
            note = read_record(path, ProgressNote)
            if is_meant(note) and not is_at_work(path):
                delete_note(path)
                deleted.append(note)
    return deleted

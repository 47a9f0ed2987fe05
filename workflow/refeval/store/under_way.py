"""Runs that have begun and are not kept yet: the note that tells of each, and its score so far."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct

from refeval.backends import model_entry
from refeval.backends.base import Identity, RequestBackend
from refeval.benchmarks.split import Split
from refeval.config.runs import Run
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.records import Request, Sample
from refeval.core.summaries import Weights
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.atomic import is_locked, locked
from refeval.files.json_files import read_lines, read_record, write_lines, write_record
from refeval.inference.journal import journals_of
from refeval.inference.rounds import Question, stored_rounds
from refeval.metrics.scorer import measure
from refeval.scoring.scored_model import ScoredModel
from refeval.strategies.base import Strategy

# The note by which inference tells that a run is under way. Keeping the run removes it.

NOTES = KEPT_RUNS / "under-way"


class ProgressNote(Struct):
    entry: dict[str, Any]
    split: dict[str, Any]
    weights: Weights | None
    requests: str  # this file and the next start at the project's folder
    samples: str
    found: Identity = Identity()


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
            note = ProgressNote(
                run.model.values(), run.split.settings(), weights, files[0], files[1], run.model.found
            )
            write_record(run.project / path, note)
            held.enter_context(locked(run.project / path.with_suffix(".lock"), shared=True))
        yield


def _is_at_work(note: Path) -> bool:
    """Whether the process that wrote this note is still alive."""
    lock = note.with_suffix(".lock")
    return lock.exists() and is_locked(lock)


def _delete_note(note: Path) -> None:
    for suffix in (".json", ".requests", ".samples", ".lock"):
        note.with_suffix(suffix).unlink(missing_ok=True)


def forget_progress(run: Run) -> None:
    _delete_note(run.project / _path(run))


def delete_stopped(project: Path, is_meant: Callable[[ProgressNote], bool]) -> list[ProgressNote]:
    """Delete these notes, unless a job is still at work on their run. Gives the deleted ones."""
    deleted = []
    for path in (project / NOTES).glob("*.json"):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):  # it may end at this moment
            note = read_record(path, ProgressNote)
            if is_meant(note) and not _is_at_work(path):
                _delete_note(path)
                deleted.append(note)
    return deleted


# The runs that have begun and are not scored yet, each with its score so far.


@dataclass(frozen=True)
class RunUnderWay:
    model: str
    benchmark: str  # its label
    split: str
    task: str
    state: Literal["running", "stopped"]
    answered: int  # over all draws
    total: int
    metric: str | None  # None for captions and for masks from a segmenter, which are too slow to score here
    value: float | None  # on the first draw's answers so far


def _under_way(path: Path, project: Path) -> RunUnderWay:
    note = read_record(path, ProgressNote)
    model = cast(RequestBackend, model_entry(**note.entry, found=note.found))
    split = Split.from_settings(note.split)
    samples = list(read_lines(project / note.samples, Sample))
    requests = list(read_lines(project / note.requests, Request))
    for sample in samples:
        sample.path = sample.path and str(project / sample.path)
    multi_target = requests[0].multi_target
    strategy = ScoredModel.of(model, split).strategy_for(split, multi_target=multi_target)
    if strategy.crops:  # the crops depend on how all first answers are read, so only those are scored
        strategy = Strategy(strategy.parser, strategy.retries)
    questions = [Question(*pair, strategy) for pair in zip(samples, requests, strict=True)]
    draws = [
        stored_rounds(model, questions, journal)
        for journal in journals_of(model, split.protocol, note.weights, project)
    ]

    answered = [pair for pair in zip(samples, draws[0], strict=True) if pair[1][-1].answer]
    metric = value = None
    if answered and split.task not in CAPTION_TASKS and not model.segments(split.task):
        predictions = [strategy.predict(sample, rounds) for sample, rounds in answered]
        options = split.scoring(multi_target=multi_target)
        measured = measure([sample for sample, _ in answered], predictions, options)
        metric, value = measured.headline, measured.headline_metric.value
    return RunUnderWay(
        model.name,
        split.entry.shown_name,
        split.name,
        split.task,
        state="running" if _is_at_work(path) else "stopped",
        answered=sum(rounds[-1].answer is not None for draw in draws for rounds in draw),
        total=len(draws) * len(samples),
        metric=metric,
        value=None if value is None or math.isnan(value) else value,
    )


def runs_under_way(project: str | Path = ".") -> list[RunUnderWay]:
    found = []
    for path in Path(project, NOTES).glob("*.json"):
        # The run may end at this moment, or its files may be gone.
        with contextlib.suppress(OSError, ValueError, LookupError, UserError, msgspec.DecodeError):
            found.append(_under_way(path, Path(project)))
    return sorted(found, key=lambda run: (run.model, run.benchmark, run.split, run.task))

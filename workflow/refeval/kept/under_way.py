"""The runs that have begun and are not scored yet, each with its score so far."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

import msgspec

from refeval.backends import model_entry
from refeval.backends.base import RequestBackend
from refeval.benchmarks.split import Split
from refeval.core.errors import UserError
from refeval.core.records import Request, Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.json_files import read_lines, read_record
from refeval.inference.journal import journals_of
from refeval.inference.rounds import Question, stored_rounds
from refeval.kept.progress_notes import NOTES, ProgressNote, is_at_work
from refeval.metrics.scorer import measure
from refeval.scoring.scored_model import ScoredModel


@dataclass(frozen=True)
class RunUnderWay:
    model: str
    benchmark: str  # its label
    split: str
    task: str
    state: Literal["running", "stopped"]
    answered: int  # over all draws
    total: int
    metric: str | None  # None for captions and for masks from a segmenter, which are too dear to score now
    value: float | None  # on the first draw's answers so far


def _under_way(path: Path, project: Path) -> RunUnderWay:
    note = read_record(path, ProgressNote)
    model, split = cast(RequestBackend, model_entry(**note.entry)), Split.from_settings(note.split)
    samples = list(read_lines(project / note.samples, Sample))
    requests = list(read_lines(project / note.requests, Request))
    for sample in samples:
        sample.path = sample.path and str(project / sample.path)
    multi_target = requests[0].multi_target
    strategy = ScoredModel.of(model, split).strategy_for(split, multi_target=multi_target)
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
        state="running" if is_at_work(path) else "stopped",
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

"""Reading all of a model's kept runs in one coordinate format, in whatever order they were scored."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core.digests import file_digest
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import slug
from refeval.core.notes import DOUBTFUL_READING, FORMAT, INFERRED_READING
from refeval.core.records import Round
from refeval.core.signature import Signature
from refeval.core.summaries import RunResult, SplitSummary, WarningDetail
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.json_files import write_record
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE
from refeval.scoring.predictions import Reading, parse_rounds
from refeval.scoring.reading import Answered, choose_readings, read_in
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import score_run
from refeval.store.runs import KeptModel, KeptRun, write_rows

log = logging.getLogger(__name__)


def _same_model(first: KeptModel, second: KeptModel) -> bool:
    """Training can change how a model writes, so the versions of a series are each judged alone."""
    labels = ("name", "series", "version", "date")
    return first.id == second.id and all(first.entry.get(key) == second.entry.get(key) for key in labels)


def _place(data: SplitSummary, samples: int) -> tuple[object, ...]:
    return (data.label, data.split, data.task, data.id, samples)


def _kept_place(run: KeptRun) -> tuple[object, ...]:
    return _place(run.result.data, run.result.counts["samples"])


def runs_of_model(model: KeptModel, project: Path) -> list[KeptRun]:
    """The kept runs with these settings whose answers can be read again."""
    runs = []
    for path in sorted((project / KEPT_RUNS / "runs" / slug(model.entry["name"])).glob(f"*/{RECORD_FILE}")):
        try:
            run = KeptRun.open(path.parent)
        except UserError:
            continue  # the commands that read runs say so
        data = run.result.data
        can_be_read = run.has_samples and run.record.scored_as and data.benchmark in BENCHMARKS
        # A run's crops were chosen by its reading, which therefore stays.
        can_be_read = can_be_read and not (run.result.effect and run.result.effect.outside is not None)
        if can_be_read and data.task not in CAPTION_TASKS and _same_model(run.record.model, model):
            runs.append(run)
    # Later answers to the same samples replace the earlier ones' evidence: a file may come from anywhere.
    by_time = sorted(runs, key=lambda run: run.record.last_run)
    latest = {_kept_place(run): run for run in by_time}
    return [run for run in runs if run in latest.values()]


def _answered(run: KeptRun) -> Answered:
    """As it was before its reading was settled."""
    model = ScoredModel.from_fields(run.record.scored_as or {}).as_first_guessed()
    split, data = Split.from_settings(run.record.split), run.result.data
    rounds = [[*case.earlier, Round(case.request, case.answer)] for case in run.cases(all_draws=True)]
    parsed = parse_rounds(model.strategy_for(split, multi_target=data.multi_target), run.samples, rounds)
    return Answered(model, split, data, run.samples, parsed)


def choose_with_kept(runs: Sequence[Answered], model: KeptModel, project: Path) -> list[Reading]:
    """The readings that `read_alike` will find, once these runs of the model are kept beside its others."""
    replaced = {_place(run.data, len(run.samples)) for run in runs}
    others = [kept for kept in runs_of_model(model, project) if _kept_place(kept) not in replaced]
    return choose_readings([*runs, *map(_answered, others)])[: len(runs)]


def _with_warnings(result: RunResult, details: list[WarningDetail]) -> RunResult:
    """In place of those that scoring found. The others are about the source and the answers' origin."""
    replaced = {detail.text for detail in result.warning_details}
    others = [text for text in result.warnings if text not in replaced]
    return replace(result, warnings=[*(detail.text for detail in details), *others], warning_details=details)


def _score_again(kept: KeptRun, run: Answered, reading: Reading) -> None:
    scored = score_run(run.model, run.split, run.data, run.samples, read_in(reading, run))
    new, read_by = scored.result, Signature.parse(scored.result.signature)
    signature = dataclasses.replace(
        Signature.parse(kept.result.signature), read_as=read_by.read_as, version=read_by.version
    )
    measured = {name: getattr(new, name) for name in ("family", "scores", "counts", "outcomes", "curve")}
    result = replace(kept.result, signature=str(signature), unread=new.unread, **measured)
    result = _with_warnings(result, new.warning_details)
    metrics = dict.fromkeys(score.metric for score in result.scores)
    write_rows(kept.folder / ANSWERS_FILE, scored.cases(), list(metrics))
    digest = file_digest(kept.folder / ANSWERS_FILE)
    record = replace(
        kept.record, scored_as=msgspec.to_builtins(scored.model), result=result, answers_sha256=digest
    )
    write_record(kept.folder / RECORD_FILE, record)


def _bring_in_line(kept: KeptRun, run: Answered, reading: Reading) -> bool:
    """Whether that changes the kept run."""
    stored = ScoredModel.from_fields(kept.record.scored_as or {})
    if run.model.read_as(reading.read_as).inferred_format == stored.inferred_format:
        others = [d for d in kept.result.warning_details if d.code not in (FORMAT, INFERRED_READING)]
        result = _with_warnings(kept.result, [*reading.warnings, *others])
    elif not stored.segmenter:
        _score_again(kept, run, reading)
        return True
    else:
        text = "The model's runs show another coordinate format than its masks were made in. Run it again."
        others = [d for d in kept.result.warning_details if d.code != FORMAT]
        result = _with_warnings(kept.result, [WarningDetail(FORMAT, text), *others])
    if result.doubts == kept.result.doubts:
        return False
    write_record(kept.folder / RECORD_FILE, replace(kept.record, result=result))
    return True


def _may_be_misread(runs: Sequence[KeptRun]) -> bool:
    """Where no run has even a hint of another format, no answer needs to be opened."""
    doubts = {word for run in runs for word in run.result.doubts}
    has_hint = any(run.result.format_leads for run in runs) or doubts & {DOUBTFUL_READING, INFERRED_READING}
    return len(runs) > 1 and bool(has_hint)


def read_alike(folders: Iterable[Path]) -> list[Path]:
    """For runs that were just kept: judge each one's model over all of its kept runs, and read them so.

    Gives the folders of the runs that this changed.
    """
    new, changed, seen = list(folders), [], set[Path]()
    for folder in new:
        if folder in seen:
            continue
        just_kept = KeptRun.open(folder)
        model, project = just_kept.record.model, just_kept.project
        kept = runs_of_model(model, project)
        seen.update(run.folder for run in kept)
        if not _may_be_misread(kept):
            continue
        from filelock import FileLock  # slow to import, and seldom needed

        # Jobs of one model may end at the same time, and the last of them is to see all the others' runs.
        with FileLock(project / KEPT_RUNS / "reading.lock"):
            kept = runs_of_model(model, project)
            runs = list(map(_answered, kept))
            for old, run, reading in zip(kept, runs, choose_readings(runs), strict=True):
                if _bring_in_line(old, run, reading):
                    changed.append(old.folder)
                    if old.folder not in new:
                        log.warning(
                            "The reading of %s, kept earlier, now follows the model's other runs.", old
                        )
    return changed

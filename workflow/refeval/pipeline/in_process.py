"""Running a plan's stages one after another in this process, as `refeval eval` does."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from refeval.backends.base import Checkpoint
from refeval.backends.job import SharedParts
from refeval.benchmarks.prepare import Prepared, download_split
from refeval.benchmarks.split import Split
from refeval.config.plan import Plan
from refeval.config.runs import Run
from refeval.core.errors import UserError
from refeval.core.locations import REPORT_STAMP
from refeval.core.summaries import ShardSummary, Weights
from refeval.download.images import download_images
from refeval.download.weights import download_weights
from refeval.files.json_files import read_record, write_record
from refeval.pipeline import command, stages
from refeval.pipeline.logs import logging_to
from refeval.pipeline.stages import RunInputs
from refeval.scoring.predictions import Parsed

log = logging.getLogger(__name__)


def _weights(plan: Plan, checkpoint: Checkpoint) -> Weights:
    """A hub's model stays at the commit that the project first fetched, or a new one would be asked anew."""
    record = plan.project / plan.config.prepared / "weights" / f"{checkpoint.wildcard}.json"
    if not checkpoint.local_folders:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            known = read_record(record, Weights)
            if Path(known.folder).is_dir() and Path(known.adapter_folder).is_dir():
                return known
    weights = download_weights(
        checkpoint.model, checkpoint.revision, Path(plan.config.cache), checkpoint.adapter
    )
    if not checkpoint.local_folders:
        write_record(record, weights)
    return weights


class Fetched:
    """The data and the weights of a plan's runs, each downloaded and prepared once."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._splits: dict[str, Prepared] = {}
        self._weights: dict[Checkpoint, Weights] = {}

    def weights(self, checkpoint: Checkpoint | None) -> Weights | None:
        if checkpoint and checkpoint not in self._weights:
            self._weights[checkpoint] = _weights(self._plan, checkpoint)
        return self._weights[checkpoint] if checkpoint else None

    def prepared(self, split: Split) -> Prepared:
        if str(split) not in self._splits:
            self._splits[str(split)] = stages.prepare(split, download_split(split))
        return self._splits[str(split)]

    def inputs(self, run: Run) -> RunInputs:
        prepared, model = self.prepared(run.split), run.requested_model
        if run.fetches_images:
            download_images(prepared.samples)
        requests = stages.render(model, run.split, prepared) if model else []
        return RunInputs(
            run, prepared, requests, self.weights(run.weights), self.weights(run.segmenter_weights)
        )


def _with_families(plan: Plan, fetched: Fetched, command_id: str, loaded: SharedParts | None) -> Plan:
    found = {
        run.model.name: stages.identify(
            run,
            fetched.weights(run.weights),
            command_id,
            plan.config.models,
            plan.results / "logs/infer",
            loaded,
        )
        for run in plan.first_runs_wanting_family().values()
    }
    if found:
        plan = plan.with_found(found)
        if command.lacks_java(plan):
            command.leave_out_captions(plan)
    return plan


def _segment_and_score(runs: Sequence[tuple[RunInputs, Parsed]]) -> Iterator[tuple[str, Path]]:
    """For runs of one model. They come last, so that all of its answers can show their reading first."""
    for (inputs, guessed), reading in zip(runs, stages.settle_readings(runs), strict=True):
        parsed = stages.read_as(reading, inputs, guessed)
        stages.segment(inputs, parsed)
        yield str(inputs.run), stages.score(inputs, parsed)


def _answer_and_score(
    plan: Plan, fetched: Fetched, command_id: str, loaded: SharedParts | None
) -> dict[str, Path]:
    """The kept runs' folders. A failure stops only its own group, and is raised at the end."""
    inputs = {str(run): fetched.inputs(run) for run in plan.runs}
    folders: dict[str, Path] = {}
    summaries: list[ShardSummary] = []
    to_segment: dict[str, list[tuple[RunInputs, Parsed]]] = {}
    causes = []
    unasked = [(None, (run,)) for run in plan.runs if not run.sends_requests]
    for group, runs in (*unasked, *((group, group.runs) for group in plan.groups)):
        try:
            own = [inputs[str(run)] for run in runs]
            if group:
                logs, allowed = plan.results / "logs/infer", plan.config.allow_failed
                summaries.append(stages.infer(group, own, command_id, logs, allowed, loaded=loaded))
            for each in own:
                stages.check_model_failures(each.run.model.name, summaries, plan.config.allow_failed)
                answered = each.answered_by(summaries)
                parsed = stages.parse(answered, summaries)
                if each.run.is_segmented:
                    to_segment.setdefault(each.run.model.name, []).append((answered, parsed))
                else:
                    folders[str(each.run)] = stages.score(answered, parsed)
        except UserError as error:
            causes.append(str(error))
    for waiting in to_segment.values():
        try:
            folders.update(_segment_and_score(waiting))
        except UserError as error:
            causes.append(str(error))
    stages.read_alike(folders.values())
    if causes:
        for line in command.failure_lines(plan, len(folders)):
            log.info("%s", line)
        raise UserError(" ".join(dict.fromkeys(causes)))
    return folders


def run_plan(plan: Plan) -> None:
    """Call it while holding the plan's results folder."""
    if command.lacks_java(plan):
        command.leave_out_captions(plan)
    command.keep_earlier_results(plan.project)
    with logging_to(plan.results / "logs" / "eval.log"):
        for line in command.opening_lines(plan):
            log.info("%s", line)
        fetched, command_id = Fetched(plan), os.urandom(8).hex()
        for run in plan.runs:  # before the first request, so that a mistake in the last source costs nothing
            fetched.prepared(run.split)
        with SharedParts() as parts:
            # A model stays loaded from its probe to its answers, unless another needs the memory.
            loaded = parts if len(plan.groups) == 1 and plan.groups[0].model.is_local else None
            plan = _with_families(plan, fetched, command_id, loaded)
            folders = _answer_and_score(plan, fetched, command_id, loaded)
        (plan.results / REPORT_STAMP).unlink(missing_ok=True)
        stages.report(plan, folders)
        if plan.config.log_to:
            from refeval.reports.tracking import send_scores

            send_scores(folders.values(), plan.config.log_to)
    command.print_closing_lines(plan, list(folders.values()))

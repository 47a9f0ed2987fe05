"""Running a plan's stages one after another in this process, as `refeval eval` does."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from refeval.backends.base import Checkpoint
from refeval.benchmarks.prepare import Prepared, download_split
from refeval.config.plan import Plan
from refeval.config.runs import Run
from refeval.core.errors import UserError
from refeval.core.summaries import ShardSummary, Weights
from refeval.download.images import download_images
from refeval.download.weights import download_weights
from refeval.files.json_files import read_record, write_record
from refeval.pipeline import command, stages
from refeval.pipeline.logs import logging_to
from refeval.pipeline.stages import RunInputs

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


def inputs_of(plan: Plan, runs: Sequence[Run]) -> Iterator[RunInputs]:
    """Download, prepare and render."""
    splits: dict[str, Prepared] = {}
    weights: dict[Checkpoint | None, Weights] = {}
    for run in runs:
        if (prepared := splits.get(str(run.split))) is None:
            prepared = splits[str(run.split)] = stages.prepare(run.split, download_split(run.split))
        if run.fetches_images:
            download_images(prepared.samples)
        for checkpoint in (run.weights, run.segmenter_weights):
            if checkpoint and checkpoint not in weights:
                weights[checkpoint] = _weights(plan, checkpoint)
        requests = stages.render(run.requested_model, run.split, prepared) if run.requested_model else []
        yield RunInputs(run, prepared, requests, weights.get(run.weights), weights.get(run.segmenter_weights))


def _score(plan: Plan, inputs: RunInputs, summaries: Sequence[ShardSummary]) -> Path:
    stages.check_model_failures(inputs.run.model.name, summaries, plan.config.allow_failed)
    parsed = stages.parse(inputs, summaries)
    if inputs.run.is_segmented:
        stages.segment(inputs, parsed)
    return stages.score(inputs, parsed)


def _answer_and_score(plan: Plan) -> dict[str, Path]:
    """The kept runs' folders. A failure stops only its own group, and is raised at the end."""
    # Every source is read before the first request, so that a mistake in the last one costs nothing.
    inputs = {str(each.run): each for each in inputs_of(plan, plan.runs)}
    folders: dict[str, Path] = {}
    summaries: list[ShardSummary] = []
    causes = []
    unasked = [(None, (run,)) for run in plan.runs if not run.sends_requests]
    for group, runs in (*unasked, *((group, group.runs) for group in plan.groups)):
        try:
            own = [inputs[str(run)] for run in runs]
            if group:
                summaries.append(
                    stages.infer(group, own, plan.results / "logs/infer", plan.config.allow_failed)
                )
            for each in own:
                folders[str(each.run)] = _score(plan, each, summaries)
        except UserError as error:
            causes.append(str(error))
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
        folders = _answer_and_score(plan)
        (plan.results / command.REPORT_STAMP).unlink(missing_ok=True)
        stages.report(plan, folders)
        if plan.config.log_to:
            from refeval.reports.tracking import send_scores

            send_scores(folders.values(), plan.config.log_to)
    command.print_closing_lines(plan, list(folders.values()))

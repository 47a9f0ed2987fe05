"""The stages, each a plain function of a run.

    download -> prepare -> identify -> render -> infer -> (segment) -> score -> report

`in_process` calls them one after another, and `jobs` calls each between cached files. The first two need only
the run's split: they are `download_split` and `prepare_split`.

A job runs one stage, so each imports the heavy parts that only it needs.
"""

import datetime
import logging
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from refeval.backends.base import Backend, Identity, RequestBackend
from refeval.backends.job import InferenceJob, SharedParts
from refeval.backends.predictions import Predictions
from refeval.backends.prompts import Prompter
from refeval.benchmarks.prepare import Prepared, prepare_split
from refeval.benchmarks.split import Split
from refeval.config.runs import InferenceGroup, Run
from refeval.core.errors import UserError
from refeval.core.locations import ANSWERS
from refeval.core.progress import tracked
from refeval.core.records import Answer, Request, Round
from refeval.core.summaries import OTHER_SERVED_MODELS, Download, Failure, ShardSummary, Weights
from refeval.core.tasks import CAPTION_TASKS
from refeval.inference import frames
from refeval.inference.journal import Journal, journals_of
from refeval.inference.requests import Renderer
from refeval.inference.rounds import Question, stored_rounds
from refeval.inference.storing import check_failures, describe_reuse
from refeval.inference.token_counts import rule_out_assumed_limits
from refeval.parsing.thinking import Thinking
from refeval.scoring.predictions import (
    Parsed,
    Reading,
    in_seen_frame,
    parse_imported,
    parse_rounds,
    single_rounds,
)
from refeval.scoring.scored_model import ScoredModel
from refeval.store.under_way import forget_progress, noting_progress
from refeval.strategies.base import Strategy

if TYPE_CHECKING:
    from refeval.config.plan import Plan
    from refeval.inference.identify import Identified, Identifying
    from refeval.inference.shards import Shard
    from refeval.scoring.reading import Answered

log = logging.getLogger(__name__)

_PILOT = 32  # first answers that show how they are to be read, before any crop is bought


@dataclass(frozen=True)
class RunInputs:
    """A run, with what the stages before inference have made for it."""

    run: Run
    prepared: Prepared
    requests: Sequence[Request] = ()  # the first for each sample; none where the model is sent none
    weights: Weights | None = None
    segmenter_weights: Weights | None = None
    first_round: Parsed | None = None  # of a run that crops; its windows rest on how that is read

    @property
    def scored_model(self) -> ScoredModel:
        """The model, with the format in which its answers are read."""
        first = self.first_round
        if first and first.model and first.reading:
            return first.model.read_as(first.reading.read_as)
        return ScoredModel.of(self.run.model, self.run.split)

    @property
    def strategy(self) -> Strategy:
        return self.scored_model.strategy_for(self.run.split, multi_target=self.prepared.summary.multi_target)

    @property
    def questions(self) -> list[Question]:
        strategy, model = self.strategy, cast(RequestBackend, self.run.model)
        renderer = _renderer(model, self.run.split, self.prepared) if strategy.crops else None
        pairs = zip(self.prepared.samples, self.requests, strict=True)
        return [Question(*pair, strategy, renderer) for pair in pairs]

    @property
    def first_questions(self) -> list[Question]:
        """Without the strategy, as a plain run asks them."""
        strategy = self.strategy
        plain = Strategy(strategy.parser, strategy.retries)
        return [Question(*pair, plain) for pair in zip(self.prepared.samples, self.requests, strict=True)]

    def answered_by(self, summaries: Sequence[ShardSummary]) -> "RunInputs":
        """With the model as `infer` found it."""
        name = self.run.model.name
        found = next((summary.found[name] for summary in reversed(summaries) if name in summary.found), None)
        return replace(self, run=self.run.with_found(Identity(**found))) if found else self


def prepare(split: Split, download: Download | None) -> Prepared:
    prepared = prepare_split(split, download)
    data = prepared.summary
    partition = "" if data.partition == "default" else f" ({data.partition})"
    log.info("%s", f"{split}{partition}: {data.samples:,} samples on {data.images:,} images.")
    return prepared


def identifying(
    run: Run, weights: Weights | None, command: str, entries: Sequence[Backend] = ()
) -> "Identifying":
    """`entries` are the config's models, some of which may share the run's budget."""
    from refeval.inference.budget import Budget
    from refeval.inference.identify import Identifying

    model, split = cast(RequestBackend, run.model), run.split
    others = [entry for entry in entries if isinstance(entry, RequestBackend)]
    return Identifying(
        model=model,
        protocol=split.protocol,
        cache=split.cache,
        command=command,
        project=run.project,
        weights=weights,
        budget=Budget.of(model, others, split.protocol, run.project),
        wants_family=run.wants_family or bool(model.found.family),
    )


def identify(
    run: Run,
    weights: Weights | None,
    command: str,
    entries: Sequence[Backend],
    log_folder: Path,
    loaded: SharedParts | None = None,
) -> Identity:
    """What can be found out before the requests are rendered. `infer` finds out the rest.

    A model that a probe has loaded is released at the end, unless `loaded` is given to hold it for `infer`.
    """
    with SharedParts() as own:
        job = InferenceJob.loading(weights, log_folder, loaded or own)
        return replace(identifying(run, weights, command, entries), job=job).run().model.found


def _renderer(model: RequestBackend, split: Split, prepared: Prepared) -> Renderer:
    multi_target = prepared.summary.multi_target
    return Renderer(
        model,
        split.task,
        cache=split.cache,
        protocol=split.protocol,
        multi_target=multi_target,
        setup=split.setup,
        seed=split.seed,
    )


def render(model: RequestBackend, split: Split, prepared: Prepared) -> list[Request]:
    """Each sample's first request."""
    renderer = _renderer(model, split, prepared)
    samples = tracked(prepared.samples, f"images for {split}", len(prepared.samples))
    return [renderer.first(sample, leaves_large=True) for sample in samples]


def with_first_round(inputs: RunInputs) -> RunInputs:
    """For a run that crops, read its stored first answers as the plain run's would be: frame, then format."""
    inputs, model = replace(inputs, first_round=None), inputs.run.requested_model
    if not (model and inputs.scored_model.crops):
        return inputs
    from refeval.scoring.reading import choose_readings

    split, prepared, questions = inputs.run.split, inputs.prepared, inputs.first_questions
    journal = journals_of(model, split.protocol, inputs.weights, inputs.run.project)[0]
    rounds = stored_rounds(model, questions, journal)
    first = _in_seen_frame(inputs, parse_rounds(questions[0].strategy, prepared.samples, rounds), journal)
    (reading,) = choose_readings([_answered(inputs, first)])
    return replace(inputs, first_round=replace(first, reading=reading))


def _questions(inputs: Iterable[RunInputs]) -> list[Question]:
    return [question for each in inputs for question in each.questions]


def _as_found(inputs: Iterable[RunInputs], found: Identity) -> list[RunInputs]:
    return [with_first_round(replace(each, run=each.run.with_found(found))) for each in inputs]


def _identified(shard: "Shard", inputs: Sequence[RunInputs], command: str) -> "Identified":
    """`inputs` are those of one model. If it seemed off but has answers to give, it is checked after all."""
    first = max(inputs, key=lambda each: each.run.wants_family)
    requests = [request for each in inputs for request in each.requests]
    stage = identifying(first.run, first.weights, command, shard.group.entries)
    model = shard.with_limits(stage.model)
    stage = replace(stage, model=model, requests=requests, job=shard.job)
    identified = stage.run()
    if identified.is_off and shard.lacks_answers(
        identified.model, _questions(_as_found(inputs, identified.model.found))
    ):
        identified = replace(stage, must_answer=True).run()
    if identified.model.prompt_family.name != model.prompt_family.name:
        raise UserError(f"{model.name} is now of family {identified.model.prompt_family.name}. Run again.")
    return identified


def _measure_frames(
    shard: "Shard", inputs: Sequence[RunInputs], answers: Mapping[str, Answer], since: str
) -> None:
    """Ask for token counts where needed. If all answers are old, only a running server is asked, and only
    if their counts rule out the assumed limits.
    """
    for each in inputs:
        model, split = cast(RequestBackend, each.run.model), each.run.split
        if (
            model.spot_check
            and model.takes_more_room
            and frames.needs_frame(model, split.task, split.protocol)
        ):
            rounds = [Round(request, answers.get(request.key)) for request in each.requests]
            is_new = any(own.answer and (own.answer.date or "") >= since for own in rounds)
            counts = frames.counts_of(each.prepared.samples, [[own] for own in rounds])
            if is_new or (not model.is_local and rule_out_assumed_limits(counts, model.coordinate_family)):
                shard.measure_frame(model, rounds)


def _answered_first(inputs: RunInputs) -> int:
    return sum(answer is not None for answer in inputs.first_round.answers) if inputs.first_round else 0


def _answer_with_crops(
    shard: "Shard",
    model: RequestBackend,
    inputs: Sequence[RunInputs],
    check_keys: Container[str],
    started: str,
) -> list[dict[str, Answer]]:
    """Crops depend on how the first answers are read, so a pilot of a few settles that beforehand.

    If all first answers together show another reading, the crops are made and asked again.
    """
    before = list(map(_answered_first, inputs))
    for each, answered in zip(inputs, before, strict=True):
        if answered < min(_PILOT, len(each.requests)) and not each.scored_model.has_read_as:
            # They are in the order of their images' digests, so the first are a fair draw.
            pilot = shard.share_of(each.first_questions)[: max(_PILOT, getattr(model, "concurrency", 0))]
            _measure_frames(shard, [each], shard.answer(model, pilot, check_keys, is_quiet=True)[0], started)
    inputs, takes_all = list(map(with_first_round, inputs)), False
    while True:
        draws = shard.answer(model, _questions(inputs), check_keys, takes_all=takes_all)
        _measure_frames(shard, inputs, draws[0], started)
        used, inputs = inputs, list(map(with_first_round, inputs))
        is_changed = any(
            old.scored_model.family != new.scored_model.family for old, new in zip(used, inputs, strict=True)
        )
        if is_changed:
            log.warning(
                "%s: further answers show another way to read them. The crops are made anew.", model.name
            )
        # Other shards may have cropped by another reading. The last to end asks their samples again.
        completed = [
            e for e, n in zip(inputs, before, strict=True) if n < _answered_first(e) == len(e.requests)
        ]
        is_reread = any(e.scored_model.family != e.run.model.coordinate_family for e in completed)
        mends_others = (
            shard.group.shards > 1 and not takes_all and bool(completed) and (is_changed or is_reread)
        )
        if not (is_changed or mends_others):
            return draws
        takes_all |= mends_others


def infer(
    group: InferenceGroup,
    inputs: Sequence[RunInputs],
    command: str,
    log_folder: Path,
    allow_failed: int,
    number: int = 0,
    loaded: SharedParts | None = None,
) -> ShardSummary:
    """Put one shard's answers into the journal. `inputs` are those of the group's runs.

    `loaded` is as `identify` left it, and is released at the end.
    """
    from refeval.inference.shards import Shard

    weights = inputs[0].weights
    shard = Shard(group, number, weights, allow_failed, InferenceJob.loading(weights, log_folder, loaded))
    counts, failures, reuse_notes, found = {}, [], [], {}
    started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    with shard.job.shared as held:
        for entry in group.models:
            own = [each for each in inputs if each.run.model.name == entry.name]
            identified = _identified(shard, own, command)
            model = replace(entry, found=identified.model.found)
            found[model.name] = asdict(model.found)
            own = _as_found(own, model.found)
            for each in own:
                held.enter_context(noting_progress(each.run, weights, each.prepared.samples, each.requests))
            if any(each.first_round for each in own):
                draws = _answer_with_crops(shard, model, own, identified.check_keys, started)
            else:
                draws = shard.answer(model, _questions(own), identified.check_keys)
                if not identified.is_off:
                    _measure_frames(shard, own, draws[0], started)
            counts[model.name], stored = sum(map(len, draws)), []
            for draw, answers in enumerate(draws):
                for key, answer in answers.items():
                    if answer.error:
                        failures.append(Failure(model.name, draw, key, answer.error))
                    else:
                        stored.append(answer)
            reuse_notes.append(describe_reuse(group.title(model, number), stored))
    summary = ShardSummary(counts, failures, reuse_notes, time.time(), found)
    for model in group.models:
        check_model_failures(model.name, [summary], allow_failed)
    return summary


def check_model_failures(model: str, summaries: Sequence[ShardSummary], allow_failed: int) -> None:
    """`allow_failed` holds for a model, over all of its shards and benchmarks."""
    errors = [
        failure.error for summary in summaries for failure in summary.failures if failure.model == model
    ]
    check_failures(model, errors, sum(summary.requests.get(model, 0) for summary in summaries), allow_failed)


def _other_served_models(journal: Journal, served: Sequence[str]) -> list[str]:
    """A warning, if earlier runs with these settings had their answers from another model."""
    others = sorted({answer.served_model for answer in journal if answer.served_model} - {*served})
    if not served or not others:
        return []
    return [
        f"{OTHER_SERVED_MODELS}: {', '.join(served)} here, and "
        f"{', '.join(others)} on other samples. If the model was changed, give a new `revision`."
    ]


def _in_seen_frame(inputs: RunInputs, parsed: Parsed, journal: Journal | None = None) -> Parsed:
    entry, split, prepared = inputs.run.model, inputs.run.split, inputs.prepared
    model, multi_target = ScoredModel.of(entry, split), prepared.summary.multi_target
    return in_seen_frame(
        entry, model, split, prepared.samples, parsed, multi_target=multi_target, journal=journal
    )


def _parse_journalled(model: RequestBackend, inputs: RunInputs, failures: Sequence[Failure]) -> Parsed:
    inputs = with_first_round(inputs)
    split, questions = inputs.run.split, inputs.questions
    journals = journals_of(model, split.protocol, inputs.weights, inputs.run.project)
    rounds: list[list[Round]] = []
    for draw, journal in enumerate(journals):
        failed = {f.key: Answer(error=f.error) for f in failures if (f.model, f.draw) == (model.name, draw)}
        found = stored_rounds(model, questions, journal, failed)
        if lost := sum(own[-1].answer is None for own in found):
            raise UserError(f"{model.name}: {lost:,} answers are gone from {journal.folder}. Run again.")
        rounds += found

    parsed = parse_rounds(inputs.strategy, inputs.prepared.samples, rounds)
    parsed.summary.warnings += _other_served_models(journals[0], parsed.summary.served_models)
    multi_target = inputs.prepared.summary.multi_target
    prompter = Prompter(model, split.task, split.protocol, multi_target=multi_target, setup=split.setup)
    parsed.summary.template, parsed.summary.prompt_digest = prompter.template, prompter.digest
    if first := inputs.first_round:
        parsed.summary.warnings = list(dict.fromkeys([*parsed.summary.warnings, *first.summary.warnings]))
        return replace(parsed, model=first.model, reading=first.reading)
    return _in_seen_frame(inputs, parsed, journals[0])


def parse(inputs: RunInputs, summaries: Sequence[ShardSummary] = ()) -> Parsed:
    """The run's answers as predictions, which `segment` and `score` start from. `summaries` are `infer`'s."""
    run, samples = inputs.run, inputs.prepared.samples
    if model := run.requested_model:
        return _parse_journalled(model, inputs, [f for summary in summaries for f in summary.failures])
    if file := run.predictions_file:
        encoding = cast(Predictions, run.model).encoding_of(file)
        parser, left_out = inputs.strategy.parser, inputs.prepared.left_out
        thinking = None if run.split.task in CAPTION_TASKS else Thinking(model=run.model.model)
        parsed = parse_imported(parser, samples, file, run.split, left_out, encoding, thinking)
        return _in_seen_frame(inputs, parsed)
    answers = (run.model.direct_answer(sample, run.split.task) for sample in samples)
    return parse_rounds(inputs.strategy, samples, single_rounds(answers))


def _answered(inputs: RunInputs, parsed: Parsed) -> "Answered":
    from refeval.scoring.reading import Answered

    run, prepared = inputs.run, inputs.prepared
    model = parsed.model or ScoredModel.of(run.model, run.split)
    return Answered(model, run.split, prepared.summary, prepared.samples, parsed)


def _weights_identities(inputs: RunInputs) -> dict[str, str]:
    run = inputs.run
    checkpoints = ((run.weights, inputs.weights), (run.segmenter_weights, inputs.segmenter_weights))
    return {named.name: found.identity for named, found in checkpoints if named and found}


def settle_readings(runs: Sequence[tuple[RunInputs, Parsed]]) -> list[Reading]:
    """For runs of one model, with the evidence of its kept runs too. A segmenter needs that beforehand."""
    from refeval.store.keeping import kept_model
    from refeval.store.rereading import choose_with_kept

    if settled := [
        parsed.reading for _, parsed in runs if parsed.reading
    ]:  # their crops were chosen by these
        return settled
    inputs = runs[0][0]
    model = kept_model(inputs.run.model, inputs.run.split.protocol, _weights_identities(inputs))
    return choose_with_kept([_answered(*pair) for pair in runs], model, inputs.run.project)


def read_as(reading: Reading, inputs: RunInputs, parsed: Parsed) -> Parsed:
    from refeval.scoring.reading import read_in

    return read_in(reading, _answered(inputs, parsed))


def segment(inputs: RunInputs, parsed: Parsed) -> None:
    """Give a mask to each prediction that has only boxes or points. `parsed` is as `read_as` gives it."""
    from refeval.inference.segmenting import add_masks

    add_masks(
        inputs.run.model,
        inputs.prepared.samples * inputs.run.repeats,
        parsed.predictions,
        multi_target=inputs.prepared.summary.multi_target,
        weights=inputs.segmenter_weights,
        journal_root=inputs.run.project / ANSWERS,
    )


def _cost(model: RequestBackend, parsed: Parsed, samples: int) -> float | None:
    """Samples that share a request share its cost."""
    bought = {
        (position // samples, each.answer.key): each.answer
        for position, rounds in enumerate(parsed.rounds)
        for each in rounds
        if each.answer
    }
    prompt = sum(answer.prompt_tokens or 0 for answer in bought.values())
    return model.cost(prompt, sum(answer.completion_tokens or 0 for answer in bought.values()))


def score(inputs: RunInputs, parsed: Parsed) -> Path:
    """Score the run and keep it. Gives its folder in the store."""
    from refeval.scoring.scores import score_run
    from refeval.store.keeping import keep_run

    run, prepared = inputs.run, inputs.prepared
    scored = score_run(*_answered(inputs, parsed))
    if run.requested_model:
        scored.result.usage.cost = _cost(run.requested_model, parsed, len(prepared.samples))
    folder = keep_run(run.model, scored, _weights_identities(inputs), run.project)
    forget_progress(run)
    return folder


def read_alike(folders: Iterable[Path]) -> list[Path]:
    """After `score`: give each model's kept runs one reading. Gives the folders that this changed."""
    from refeval.store import rereading

    return rereading.read_alike(folders)


def report(plan: "Plan", folders: Mapping[str, Path]) -> None:
    """Write the results folder. `folders` are the kept runs', by each run's name."""
    from refeval.reports.exports import write_exports
    from refeval.reports.results_folder import write_report
    from refeval.store.runs import KeptRun

    runs = [KeptRun.open(folders[str(run)]) for run in plan.runs]
    revisions: dict[str, object] = {}
    for run in runs:
        revision = run.record.model.answer_settings.get("found_revision")
        if revisions.setdefault(run.result.model, revision) != revision:
            raise UserError(
                f"{run.result.model} has other weights than when some of its benchmarks were answered. "
                "Run again, to have those answered too."
            )
    write_exports(runs, plan.results)
    write_report(runs, plan)

"""Making a bundle's runs kept runs. What is kept is what was scored here, and not what the bundle claims."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refeval.core.anonymity import shared_settings
from refeval.core.digests import digest_of
from refeval.core.errors import UserError, excerpt, first_few, one_line, within
from refeval.core.names import version_tag
from refeval.core.records import Sample
from refeval.core.summaries import Case, RunResult
from refeval.scoring.predictions import REFUSED
from refeval.scoring.scores import ScoredRun
from refeval.store.bundles import Archive, BundledRun, opened
from refeval.store.keeping import keep
from refeval.store.query import all_runs
from refeval.store.runs import KeptModel, KeptRun
from refeval.store.verifying import scored_again, verdicts_of

_LONGEST_NAME = 500
_ANSWER_SETTINGS = ("generation", "extra_body", "processor", "system_prompt", "dtype")


class Imported(NamedTuple):
    run: BundledRun
    model: str  # its name here
    label: str  # its benchmark's
    is_new: bool


class _Settings(Struct):
    """The types that the readers of a kept run rely on."""

    model: str = ""
    generation: dict[str, Any] = {}
    system_prompt: str | None = None


class _Checked(NamedTuple):
    run: BundledRun
    answers: str  # a digest of them
    twins: list[KeptRun]  # the runs that are kept here with these very answers


def _answers_digest(cases: Iterable[Case]) -> str:
    """The same for a run and for its copy in a bundle, which holds no requests."""
    digest = hashlib.sha256()
    for case in cases:
        answer = case.answer
        said = answer and (answer.text, answer.boxes, answer.points, answer.mask, answer.absent)
        digest.update(msgspec.json.encode([case.draw, said, case.result.outcome]))
    return digest.hexdigest()


def _truth(sample: Sample) -> tuple[object, ...]:
    return (sample.expression, sample.boxes, sample.mask, sample.absent)


def _check_truth(samples: Sequence[Sample], alike: Sequence[KeptRun]) -> None:
    """Runs are paired by the digest of their data, which a bundle only states."""
    theirs = {sample.id: _truth(sample) for sample in samples}
    for run in {run.record.samples_file: run for run in alike}.values():
        for sample in run.samples:
            if sample.id in theirs and theirs[sample.id] != _truth(sample):
                raise UserError(
                    f"it claims the data of {run.split_name}, but its sample {excerpt(sample.id)} has "
                    "another expression or truth than the runs that are kept here."
                )


def _checked(run: BundledRun, archive: Archive, kept: Sequence[KeptRun]) -> _Checked:
    for name in (run.model, run.data.label, run.data.split):
        if not one_line(name) or len(name) > _LONGEST_NAME:
            raise UserError(f"{excerpt(name)} cannot be a name.")
    try:
        msgspec.convert(run.settings, _Settings)
    except msgspec.ValidationError as error:
        raise UserError(f"its settings are not as a bundle has them ({excerpt(str(error), 200)}).") from None
    scored, _ = scored_again(run, archive)
    answers, place = _answers_digest(scored.cases()), (run.data.digest, run.data.task)
    alike = [k for k in kept if k.has_samples and (k.result.data.digest, k.result.data.task) == place]
    _check_truth(scored.samples, alike)
    twins = [
        other
        for other in alike
        if other.result.model.partition("@")[0] == run.model.partition("@")[0]
        and (other.result.data.id, other.result.data.split) == (run.data.id, run.data.split)
        and other.result.protocol == scored.result.protocol
        and _answers_digest(other.cases(all_draws=True)) == answers
    ]
    return _Checked(run, answers, twins)


def _label(run: BundledRun, kept: Sequence[KeptRun]) -> str:
    """The benchmark's label, with a tag if it already stands for other data here."""
    data = run.data
    name = f"{data.label} {data.split} {data.task}"
    is_taken = any(other.split_name == name and other.result.data.id != data.id for other in kept)
    return data.label + version_tag(data.id) if is_taken else data.label


def _name_and_id(runs: Sequence[_Checked], kept: Sequence[KeptRun]) -> tuple[str, str]:
    """For one model's runs. They join a kept model only if they supersede none of its runs."""
    first = runs[0].run
    own_id = digest_of(["bundle", first.settings, first.split.get("protocol")], 12)
    twins = {twin for run in runs for twin in run.twins}
    splits = {f"{_label(run, kept)} {run.data.split} {run.data.task}" for run, _, _ in runs}
    tag = version_tag(digest_of([r.answers for r in runs]))
    candidates = itertools.chain(
        ((twin.result.model, twin.record.model.id) for run in runs for twin in run.twins),
        [(first.model, own_id)],
        ((first.model + tag * count, own_id) for count in itertools.count(1)),
    )

    def is_in_the_way(other: KeptRun, name: str, model_id: str) -> bool:
        has_twin = any((twin.result.model, twin.split_name) == (name, other.split_name) for twin in twins)
        is_rival = other.split_name in splits and not has_twin
        return is_rival or other.record.model.id != model_id

    return next(
        (name, model_id)
        for name, model_id in candidates
        if not any(is_in_the_way(other, name, model_id) for other in kept if other.result.model == name)
    )


def _model(run: BundledRun, scored: ScoredRun, name: str, model_id: str, project: Path) -> KeptModel:
    settings = shared_settings(run.settings, project)
    method = name + (f" ({settings['model']})" if "model" in settings else "") + " was run elsewhere"
    if generation := settings.get("generation"):
        method += " with " + ", ".join(
            f"{option} {json.dumps(value)}" for option, value in generation.items()
        )
    return KeptModel(
        id=model_id,
        entry={"name": name, **settings},
        method=method,
        answer_settings={key: settings[key] for key in _ANSWER_SETTINGS if settings.get(key)},
        sends_requests=scored.model.sends_requests,
        has_own_prompt=bool(settings.get("prompt") or settings.get("system_prompt")),
    )


def _result(run: BundledRun, again: RunResult, name: str, label: str) -> RunResult:
    """The new result, with the warnings that a bundle's answers no longer show."""
    warnings = [REFUSED.format(option, count) for option, count in run.refused_options.items()]
    if len(run.served_models) > 1:
        warnings.append("The answers come from several served models.")
    return replace(
        again,
        model=name,
        data=replace(again.data, label=label, warnings=[]),
        template=run.template,
        served_models=run.served_models,
        urls=[],
        signature=run.signature,
        warnings=[*again.warnings, *warnings],
        is_kept=True,
    )


def _verified(archive: Archive, kept: Sequence[KeptRun]) -> list[_Checked]:
    verdicts = verdicts_of(archive)
    if failed := [verdict for verdict in verdicts if verdict.state != "reproduced"]:
        raise UserError(
            f"nothing is imported, since {len(failed)} of its {len(verdicts)} runs are not reproduced. "
            f"{failed[0].run}: {failed[0].problems[0].removesuffix('.')}. `refeval verify` says more."
        )
    names = [str(verdict.run) for verdict in verdicts]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise UserError(f"it holds {first_few(twice)} twice.")
    checked = []
    for verdict in verdicts:
        with within(one_line(str(verdict.run))):
            checked.append(_checked(verdict.run, archive, kept))
    return checked


def import_bundle(path: Path, project: Path) -> list[Imported]:
    """Nothing is written before all runs are checked. So each is scored anew, and only one is in memory."""
    imported = []
    with within(path), opened(path) as archive:
        by_model: dict[str, list[_Checked]] = {}
        kept = all_runs(project)
        for checked in _verified(archive, kept):
            by_model.setdefault(checked.run.model, []).append(checked)
        for runs in by_model.values():
            name, model_id = _name_and_id(runs, kept)
            for run, _, twins in runs:
                if twin := next((other for other in twins if other.result.model == name), None):
                    imported.append(Imported(run, name, twin.result.data.label, is_new=False))
                    continue
                scored, label = scored_again(run, archive)[0], _label(run, kept)
                folder = keep(
                    _model(run, scored, name, model_id, project),
                    scored.model,
                    scored.split.settings(),
                    _result(run, scored.result, name, label),
                    scored.samples,
                    scored.cases(),
                    project=project,
                )
                kept.append(KeptRun.open(folder))
                imported.append(Imported(run, name, label, is_new=True))
    return imported

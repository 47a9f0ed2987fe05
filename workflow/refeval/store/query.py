"""Finding kept runs. Every reading command starts here."""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import answered, claim_to_name, natural_order, split_at_commas, version_tag
from refeval.core.summaries import RunResult
from refeval.files.kept_files import record_paths
from refeval.store.migrations import migrate_results
from refeval.store.runs import KeptRun

FORGOTTEN = KEPT_RUNS / "forgotten"
_THREADS = 2

log = logging.getLogger(__name__)


def _version_tags(
    runs: Sequence[KeptRun], name_of: Callable[[KeptRun], Hashable], version_of: Callable[[KeptRun], str]
) -> list[str]:
    """For each run, the tag like `@3fa2c1` after its name, or none if it owns the name. Oldest run first."""
    by_claim = sorted(runs, key=lambda run: claim_to_name(run.result.counts, is_partial=run.result.partial))
    named = {name_of(run): version_of(run) for run in by_claim}
    return ["" if version_of(run) == named[name_of(run)] else version_tag(version_of(run)) for run in runs]


def _told_apart(runs: Sequence[KeptRun]) -> list[KeptRun]:
    """With a tag on each name that stands for several settings, and each label with several sources."""
    model_tags = _version_tags(runs, lambda run: run.result.model, lambda run: run.record.model.id)
    label_tags = _version_tags(runs, lambda run: run.split_name, lambda run: run.result.data.id)
    renamed = []
    for run, model_tag, label_tag in zip(runs, model_tags, label_tags, strict=True):
        data = replace(run.result.data, label=run.result.data.label + label_tag)
        result = replace(run.result, model=run.result.model + model_tag, data=data)
        renamed.append(dataclasses.replace(run, result=result, has_name=not model_tag))
    return renamed


def replaced_among(runs: Sequence[KeptRun]) -> list[KeptRun]:
    """Runs like `ours@3fa2c1` on a split that `ours` has too, as after a wrong family was corrected."""
    named = {(run.record.result.model, run.split_name) for run in runs if run.has_name}
    return [run for run in runs if not run.has_name and (run.record.result.model, run.split_name) in named]


def _with_states(runs: Sequence[KeptRun]) -> list[KeptRun]:
    """Of one model's runs on one split, the one with the most answers counts, and of those the latest."""
    counting = {str(run): run for run in sorted(runs, key=lambda run: answered(run.result.counts))}
    return [
        run if counting[str(run)] is run else dataclasses.replace(run, state="superseded") for run in runs
    ]


def all_runs(project: str | Path = ".", *, skip_damaged: bool = True) -> list[KeptRun]:
    """Every run that the project keeps, superseded ones too, by model and then by split."""
    migrate_results(Path(project))
    with ThreadPoolExecutor(_THREADS) as pool:  # most of the work is the files' digests
        opened = [pool.submit(KeptRun.open, path.parent) for path in record_paths(Path(project))]
    runs = []
    for run in opened:
        try:
            runs.append(run.result())
        except UserError as error:
            if not skip_damaged:
                raise
            log.warning("Warning: %s It is left out.", error)
    runs.sort(key=lambda run: run.record.last_run)
    return sorted(
        _with_states(_told_apart(runs)), key=lambda run: (natural_order(run.result.model), run.split_name)
    )


def _kept_name(name: str, kept: Collection[str]) -> str:
    """A table shows only the last part of a path, which stands for the model if no other ends so."""
    longer = [each for each in kept if each.endswith(f"/{name}")]
    if name not in kept and len(longer) == 1:
        return longer[0]
    check_choice("model", name, kept)
    return name


def members_of(model: str, kept: Collection[str]) -> tuple[str, list[str]]:
    """`ours=s1,s2,s3` is a name and the models that it stands for. Any other model stands for itself."""
    if model in kept or "=" not in model:
        whole = _kept_name(model, kept)
        return whole, [whole]
    # A variant's own name may hold the sign too.
    readings = [(model[:at], model[at + 1 :]) for at, letter in enumerate(model) if letter == "="]
    name, rest = next((r for r in readings if split_at_commas([r[1]], kept)[0] in kept), readings[0])
    members = split_at_commas([rest], kept)
    if not name.strip() or not all(members):
        raise UserError(f"{excerpt(model)}: write a mean of models as ours=s1,s2,s3, without spaces.")
    members = list(dict.fromkeys(_kept_name(member, kept) for member in members))
    if rest not in kept and len(members) <= rest.count(","):
        raise UserError(f"{excerpt(model)} names a model twice.")
    return name.strip(), members


def find_runs(
    models: Collection[str] = (),
    *,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> list[KeptRun]:
    """The runs that count, of these models in this order, or of all. `benchmark` is a label or a name.

    A filter may list several, with commas between them. A model like `ours=s1,s2` gives its members' runs.

    Raises:
        UserError: if a name matches nothing.
    """
    return runs_among(all_runs(project), models, benchmark=benchmark, split=split, task=task, project=project)


def runs_among(
    kept: Sequence[KeptRun],
    models: Collection[str],
    *,
    benchmark: str | None,
    split: str | None,
    task: str | None,
    project: str | Path,
) -> list[KeptRun]:
    """As `find_runs`, for a caller that has opened all of the project's runs."""
    runs = [run for run in kept if run.state == "finished"]
    if not runs:
        raise UserError(
            f"No run is kept in {Path(project, KEPT_RUNS).absolute()}. `refeval eval`, `refeval run` and "
            "`refeval score --name` keep theirs in the folder that they run in."
        )
    if models:
        known = dict.fromkeys(run.result.model for run in runs)
        members = dict.fromkeys(member for model in models for member in members_of(model, known)[1])
        runs = [run for model in members for run in runs if run.result.model == model]
    labels = {run.result.data.label for run in runs}
    filters: tuple[tuple[str, str | None, Callable[[KeptRun, str], str]], ...] = (
        (
            "benchmark",
            benchmark,
            lambda r, name: r.result.data.label if name in labels else r.result.data.benchmark,
        ),
        ("split", split, lambda run, _: run.result.data.split),
        ("task", task, lambda run, _: run.result.data.task),
    )
    for word, wanted, value_of in filters:
        if wanted is not None:
            names = split_at_commas([wanted], {value_of(run, wanted) for run in runs})
            for name in names:
                check_choice(word, name, dict.fromkeys(value_of(run, name) for run in runs))
            runs = [run for run in runs if any(value_of(run, name) == name for name in names)]
    return runs


def runs_with_results(results: Sequence[RunResult], project: Path) -> list[KeptRun]:
    """The kept runs that these are the results of."""

    def identity(result: RunResult) -> bytes:
        return msgspec.json.encode([result.model, result.data, result.signature, result.scores, result.usage])

    kept = {identity(run.record.result): run for run in all_runs(project)}
    for result in results:
        if identity(result) not in kept:
            data = result.data
            raise UserError(
                f"The run of {result.model} on {data.label} {data.split} {data.task} is no longer kept in "
                f"{(project / KEPT_RUNS).absolute()}. Run it again; no request is repeated."
            )
    return [kept[identity(result)] for result in results]


def move_to_forgotten(runs: Sequence[KeptRun]) -> None:
    """Not deleted, since a run may hold the only copy of its answers. Back in runs/, it counts again."""
    for run in runs:
        target = run.project / FORGOTTEN / run.folder.parent.name / run.folder.name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(target, ignore_errors=True)  # by its name, it has the same answers
        run.folder.rename(target)
        with contextlib.suppress(OSError):
            run.folder.parent.rmdir()

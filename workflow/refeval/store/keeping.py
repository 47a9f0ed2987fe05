"""Keeping a finished run. Any number of processes may do so at once."""

import contextlib
import datetime
import functools
import hashlib
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from refeval.backends.base import Backend, RequestBackend
from refeval.backends.predictions import Predictions
from refeval.core import images, journal_keys
from refeval.core.config_keys import values_of
from refeval.core.digests import bytes_digest, digest_of, file_digest
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import slug
from refeval.core.records import Request, Round, Sample
from refeval.core.summaries import Case, RunResult
from refeval.families import get_family
from refeval.files.atomic import write_file
from refeval.files.json_files import read_record, write_record
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE, digest_now
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import ScoredRun
from refeval.store.image_sets import image_keys, image_set_of, with_image_set
from refeval.store.runs import KeptModel, KeptRecord, KeptRun, for_encoding, write_rows
from refeval.version import __version__

_PACKAGES = ("numpy", "pillow", "pycocotools", "pycocoevalcap")
_SAID = ("text", "reasoning", "boxes", "scores", "points", "mask", "polygons", "absent", "finish_reason")
# These say nothing of the model itself.
_NOT_THE_MODEL = ("name", "tasks", "files", "repeats", "price")


def kept_model(model: Backend, protocol: str, weights: Mapping[str, str] | None = None) -> KeptModel:
    """`weights` holds the identity of the model's own checkpoint, and of its segmenter's if it ran."""
    weights = dict(weights or {})
    settings, has_own_prompt = model.answer_settings(protocol), False
    if isinstance(model, RequestBackend):
        settings = journal_keys.with_found_revision(settings | model.code_settings(), model.found.revision)
        usual = get_family(model.guessed_family or {}).prompts
        has_own_prompt = bool(
            model.prompt or settings.get("system_prompt") or model.prompt_family.prompts != usual
        )
    stated = {key: value for key, value in values_of(model, "results").items() if key not in _NOT_THE_MODEL}
    # A key that a later release adds, or a family spelled out as it was guessed, makes no other model.
    defaults = {field: getattr(type(model), field, None) for field in stated}
    chosen = {key: value for key, value in stated.items() if value != defaults[key] and key not in settings}
    chosen["family"] = model.family or model.prompt_family.name
    checkpoint = model.checkpoint if isinstance(model, RequestBackend) else None
    return KeptModel(
        id=digest_of(
            [settings, chosen, protocol, weights.get(checkpoint.name if checkpoint else model.model)], 12
        ),
        entry=model.values(),
        method=model.method(protocol),
        answer_settings=settings,
        weights=weights,
        sends_requests=isinstance(model, RequestBackend),
        has_own_prompt=has_own_prompt,
        found={name: value for name, value in asdict(model.found).items() if value},
    )


def package_versions(names: Iterable[str] = _PACKAGES) -> dict[str, str]:
    found = {"python": platform.python_version(), "refeval": __version__}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _keep_samples(samples: Sequence[Sample], root: Path) -> str:
    content = msgspec.json.Encoder().encode_lines(samples)
    digest = bytes_digest(content)
    path = root / "splits" / f"{digest[:20]}.jsonl"
    if not path.exists() or digest_now(path) != digest:
        write_file(path, content)
    return path.name


def _answers_digest(cases: Iterable[Case]) -> str:
    """Of what was asked and what was said, but not of when, where or how fast."""
    digest, encoder = hashlib.sha256(), msgspec.json.Encoder()
    for case in cases:
        for each in (*case.earlier, Round(case.request, case.answer)):
            said = each.answer and [for_encoding(getattr(each.answer, name)) for name in _SAID]
            digest.update(encoder.encode([case.sample.id, each.request and each.request.key, said]))
    return digest.hexdigest()


def _is_this_run(folder: Path, answers: str, place: Sequence[object], image_set: str) -> bool:
    """Whether an earlier release kept this same run in the folder. A damaged one there is overwritten."""
    try:
        run = KeptRun.open(folder)
    except UserError:
        return folder.is_dir()
    if not run.has_samples:
        return True
    is_alike = (_place_in_series(run.entry), run.result.data.image_set) == (place, image_set)
    return is_alike and _answers_digest(run.cases(all_draws=True)) == answers


def _place_in_series(entry: Mapping[str, Any]) -> list[object]:
    return [entry.get(key) for key in ("series", "version", "date")]


def keep(
    model: KeptModel,
    scored_as: ScoredModel | None,
    split: Mapping[str, Any],
    result: RunResult,
    samples: Sequence[Sample],
    cases: Iterable[Case],
    *,
    origin: str | None = None,
    finished: datetime.datetime | None = None,
    project: Path = Path(),
) -> Path:
    """Keep the run, and give its folder. Only the very same answers, scored again, are ever written over.

    Args:
        split: As `Split.settings` gives them.
        samples: Those that were scored. Empty if only the scores are left.
        cases: For each draw, one a sample.
        origin: For imported answers a digest of them, which the first releases' ids hold.
    """
    root, data, cases = project / KEPT_RUNS, result.data, list(cases)
    if data.image_set:
        result.signature = with_image_set(result, data.image_set).signature
    chosen = (
        result.repeats,
        split["limit"],
        split["seed"],
        result.counts["samples"],
        split["entry"].get("scorer"),
    )

    def folder_of(identity: Sequence[object]) -> Path:
        name = f"{slug(data.label)}.{slug(data.split)}.{data.task}.{digest_of(identity, 10)}"
        return root / "runs" / slug(result.model) / name

    settings = [model.id, data.digest, data.partition, data.multi_target, chosen]
    content = (_answers_digest(cases), _place_in_series(model.entry), data.image_set)
    folder = folder_of([*settings, origin])
    if samples and not _is_this_run(folder, *content):
        folder = folder_of([*settings, content])
    if samples:
        metrics = dict.fromkeys(score.metric for score in result.scores)
        write_rows(folder / ANSWERS_FILE, cases, list(metrics))
    record = KeptRecord(
        finished=(finished or datetime.datetime.now(datetime.UTC)).isoformat(timespec="microseconds"),
        model=model,
        split=dict(split),
        scored_as=msgspec.to_builtins(scored_as),
        samples_file=_keep_samples(samples, root) if samples else None,
        answers_sha256=file_digest(folder / ANSWERS_FILE) if samples else None,
        packages={} if finished else package_versions(),
        result=result,
    )
    with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
        earlier = read_record(folder / RECORD_FILE, KeptRecord)
        if msgspec.json.encode(earlier.result) == msgspec.json.encode(result):
            record.finished, record.repeated = earlier.finished, record.finished
    write_record(folder / RECORD_FILE, record)  # last: a folder without it is no run yet
    return folder


def _from_project(project: Path) -> Callable[[str], str]:
    """Spells a path from the project's folder if it lies in there, so that the project can be moved."""
    here, is_here = Path.cwd(), project.resolve() == Path.cwd()
    starts = [f"{folder}/" for folder in (project.absolute(), project.resolve())]

    @functools.cache
    def spelled(path: str) -> str:
        whole = path if is_here else str(here / path)
        return next((whole.removeprefix(start) for start in starts if whole.startswith(start)), whole)

    return spelled


def _movable(cases: Sequence[Case], project: Path) -> Iterator[Case]:
    spelled = _from_project(project)

    def moved(request: Request | None) -> Request | None:
        return request and replace(request, image_path=spelled(request.image_path))

    for case in cases:
        yield case._replace(
            sample=replace(case.sample, path=case.sample.path and spelled(case.sample.path)),
            request=moved(case.request),
            earlier=[Round(moved(each.request), each.answer) for each in case.earlier],
        )


def keep_run(
    entry: Backend, scored: ScoredRun, weights: Mapping[str, str] | None = None, project: Path = Path()
) -> Path:
    """Keep a run that has just been scored, and give its folder. `weights` is as for `kept_model`."""
    for sample in scored.samples:
        with contextlib.suppress(UserError):
            images.known_size(sample)  # noted, so that the run can be parsed again without its images
    origin = None
    if isinstance(entry, Predictions):
        origin = bytes_digest(msgspec.json.Encoder().encode_lines(scored.parsed.answers))
    result, cases = scored.result, list(scored.cases())
    result.is_kept = True
    result.data = replace(result.data, image_set=image_set_of(image_keys(cases), result.data, project))
    cases = list(_movable(cases, project))
    return keep(
        kept_model(entry, scored.split.protocol, weights),
        scored.model,
        scored.split.settings(),
        result,
        [case.sample for case in cases[: len(scored.samples)]],
        cases,
        origin=origin,
        project=project,
    )

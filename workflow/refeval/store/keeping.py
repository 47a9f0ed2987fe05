"""Keeping a finished run. Any number of processes may do so at once."""

import contextlib
import datetime
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from refeval.backends.base import Backend, RequestBackend
from refeval.backends.predictions import Predictions
from refeval.core import images
from refeval.core.config_keys import values_of
from refeval.core.digests import bytes_digest, digest_of
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import slug
from refeval.core.records import Sample
from refeval.core.summaries import Case, RunResult
from refeval.families import get_family
from refeval.files.atomic import write_file
from refeval.files.json_files import read_record, write_record
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import ScoredRun
from refeval.store.runs import ANSWERS_FILE, RECORD_FILE, KeptModel, KeptRecord, write_rows
from refeval.version import __version__

_PACKAGES = ("numpy", "pillow", "pycocotools", "pycocoevalcap")
# These say nothing of the model itself.
_NOT_THE_MODEL = ("name", "tasks", "files", "repeats", "price")


def kept_model(model: Backend, protocol: str, weights: Mapping[str, str] | None = None) -> KeptModel:
    """`weights` holds the identity of the model's own checkpoint, and of its segmenter's if it ran."""
    weights = dict(weights or {})
    settings, has_own_prompt = model.answer_settings(protocol), False
    if isinstance(model, RequestBackend):
        settings |= model.code_settings()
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
    )


def package_versions(names: Iterable[str] = _PACKAGES) -> dict[str, str]:
    found = {"python": platform.python_version(), "refeval": __version__}
    for name in names:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _keep_samples(samples: Sequence[Sample], root: Path) -> str:
    content = msgspec.json.Encoder().encode_lines(samples)
    path = root / "splits" / f"{bytes_digest(content)[:20]}.jsonl"
    if not path.exists():
        write_file(path, content)
    return path.name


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
    """Keep the run, and give its folder. Only the very same run, scored again, is ever written over.

    Args:
        split: As `Split.settings` gives them.
        samples: Those that were scored. Empty if only the scores are left.
        cases: For each draw, one a sample.
        origin: For imported answers a digest of them, since no setting tells two files apart.
    """
    root, data = project / KEPT_RUNS, result.data
    chosen = (
        result.repeats,
        split["limit"],
        split["seed"],
        result.counts["samples"],
        split["entry"].get("scorer"),
    )
    run_id = digest_of([model.id, data.digest, data.partition, data.multi_target, chosen, origin], 10)
    folder = (
        root / "runs" / slug(result.model) / f"{slug(data.label)}.{slug(data.split)}.{data.task}.{run_id}"
    )
    if samples:
        metrics = dict.fromkeys(score.metric for score in result.scores)
        write_rows(folder / ANSWERS_FILE, cases, list(metrics))
    record = KeptRecord(
        finished=(finished or datetime.datetime.now(datetime.UTC)).isoformat(timespec="microseconds"),
        model=model,
        split=dict(split),
        scored_as=msgspec.to_builtins(scored_as),
        samples_file=_keep_samples(samples, root) if samples else None,
        packages={} if finished else package_versions(),
        result=result,
    )
    with contextlib.suppress(OSError, msgspec.DecodeError):
        earlier = read_record(folder / RECORD_FILE, KeptRecord)
        if msgspec.json.encode(earlier.result) == msgspec.json.encode(result):
            record.finished, record.repeated = earlier.finished, record.finished
    write_record(folder / RECORD_FILE, record)  # last: a folder without it is no run yet
    return folder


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
    scored.result.is_kept = True
    return keep(
        kept_model(entry, scored.split.protocol, weights),
        scored.model,
        scored.split.settings(),
        scored.result,
        scored.samples,
        scored.cases(),
        origin=origin,
        project=project,
    )

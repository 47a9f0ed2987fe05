"""Telling apart the images that one split has been run on, such as clean and blurred ones.

A run may see only some of a split's images, so a digest of them would not match that of a run on more.
Instead it belongs to the first of the project's sets that has no other image for any of its samples. The
first set's name is empty, which is also what runs from before there were sets have.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.journal_keys import rendered_image_key
from refeval.core.locations import KEPT_RUNS
from refeval.core.signature import Signature
from refeval.core.summaries import Case, RunResult, SplitSummary
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.atomic import locked
from refeval.files.json_files import read_record, write_record
from refeval.files.kept_files import RECORD_FILE, digest_now, record_paths
from refeval.store.runs import KeptRun

ImageKeys = dict[str, str]  # the key of each sample's stored image, by the sample's id

_KEY_LENGTH = 32  # as in the journal
_ENCODINGS = ("jpeg95", "png", "jpeg75", "jpeg75-twice-png")


class _Sets(Struct):
    """kept-runs/images/<data>.json. Where it is gone, it is made again from the runs."""

    format: int = 1
    sets: dict[str, ImageKeys] = {}

    def name_for(self, keys: ImageKeys) -> str:
        for name, images in self.sets.items():
            if all(images.get(sample, key) == key for sample, key in keys.items()):
                return name
        return digest_of(keys, 8) if self.sets else ""


def _stored_key(case: Case, project: Path) -> str | None:
    """The key of the image before resizing, which differs between models. None if it cannot be known."""
    request, path = case.earlier[0].request if case.earlier else case.request, case.sample.path
    if request and request.conversion:
        return request.conversion.source_key
    if request and request.file_digest == request.image_key:
        return request.image_key
    with contextlib.suppress(OSError, ValueError):
        return digest_now(project / path)[:_KEY_LENGTH] if path else None
    return None


def image_keys(cases: Iterable[Case]) -> ImageKeys:
    """The keys of a run's images, just after it was scored."""
    first_draw = itertools.takewhile(lambda case: not case.draw, cases)
    return {case.sample.id: key for case in first_draw if (key := _stored_key(case, Path()))}


def _kept_keys(run: KeptRun) -> Iterator[tuple[str, str]]:
    """A kept run's keys. If a file has changed since, the key of the image that was sent stands for it."""
    can_be_checked = not run.record.answers_sha256 and run.result.data.task not in CAPTION_TASKS
    for case in run.cases():
        if not (key := _stored_key(case, run.project)):
            continue
        if can_be_checked and (request := case.request) and request.image_key != key:
            ways = itertools.product((False, True), _ENCODINGS)
            sent = (
                rendered_image_key(key, turn=t, size=request.size, encoding=e, drawn=None) for t, e in ways
            )
            key = key if request.image_key in sent else request.image_key
        yield case.sample.id, key


def with_image_set(result: RunResult, name: str) -> RunResult:
    signature = dataclasses.replace(Signature.parse(result.signature), images=name or None)
    return replace(result, data=replace(result.data, image_set=name), signature=str(signature))


def _sets_of_runs(data: SplitSummary, project: Path) -> _Sets:
    """A run of the first releases that contradicts an earlier one is given its own set here."""
    runs = []
    for path in record_paths(project):
        with contextlib.suppress(OSError, UserError):
            if data.digest.encode() in path.read_bytes():
                runs.append(KeptRun.open(path.parent))
    found = _Sets()
    for run in sorted(runs, key=lambda run: run.record.finished):
        if not run.has_samples or run.result.data.digest != data.digest:
            continue
        keys, name = dict(_kept_keys(run)), run.result.data.image_set
        if not (name or run.record.answers_sha256) and (name := found.name_for(keys)):
            record = replace(run.record, result=with_image_set(run.result, name))
            write_record(run.folder / RECORD_FILE, record)
        found.sets[name] = keys | found.sets.get(name, {})
    return found


def image_set_of(keys: ImageKeys, data: SplitSummary, project: Path) -> str:
    """The name of the set that these images belong to, which from now on includes them."""
    if not keys:
        return ""
    path = project / KEPT_RUNS / "images" / f"{data.digest}.json"
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # a file system without locks
            held.enter_context(locked(path.with_suffix(".lock")))
        try:
            known, is_stored = read_record(path, _Sets), True
        except (OSError, ValueError, msgspec.DecodeError):
            known, is_stored = _sets_of_runs(data, project), False
        name = known.name_for(keys)
        if not is_stored or not keys.keys() <= known.sets.get(name, {}).keys():
            known.sets[name] = known.sets.get(name, {}) | keys
            write_record(path, known)
    return name

"""Bundles: one file from which anyone can parse and score kept runs again. docs/results.md describes it."""

import contextlib
import dataclasses
import hashlib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from refeval.benchmarks import BENCHMARKS
from refeval.core import images
from refeval.core.anonymity import (
    is_location,
    shared_family,
    shared_settings,
    short_checkpoint,
    stand_ins,
)
from refeval.core.errors import UserError, excerpt
from refeval.core.geometry import Box, Point
from refeval.core.limits import check_limit
from refeval.core.names import slug
from refeval.core.records import Answer, Rle, Sample, Score
from refeval.core.signature import Signature
from refeval.core.summaries import SplitSummary
from refeval.files.atomic import replacing
from refeval.metrics import SCORERS
from refeval.scoring.predictions import refused_options
from refeval.store.runs import KeptRun
from refeval.store.sharing import anonymous

# What a bundle holds. Stored, so fields may only be added.

BUNDLE_FORMAT = 1
MANIFEST = "manifest.json"
MANIFEST_DIGEST = "manifest.sha256"


class BundledAnswer(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A line of a run's answers: for each draw, one a sample, in the samples' order."""

    id: str
    draw: int = 0
    answer: Answer | None = None  # None for a missing one
    earlier: tuple[Answer, ...] = ()  # to the sample's requests before the last, oldest first
    # How it was read then. No score is made from these; they name the samples behind a difference.
    status: str
    boxes: tuple[Box, ...] = ()
    points: tuple[Point, ...] = ()
    segmented: Rle | None = None  # the mask that a segmenter made of those shapes


class BundledRun(Struct, kw_only=True):
    model: str
    settings: dict[str, Any]  # those of the model's entry that cannot tell of its user or machine
    served_models: list[str]
    template: str | None
    signature: str
    packages: dict[str, str]  # that scored it
    plugins: list[str]  # the packages that brought its benchmark or scorer
    split: dict[str, Any]  # as `Split.settings` gives them
    scored_as: dict[str, Any]  # the fields of `ScoredModel`
    data: SplitSummary
    repeats: int
    headline: str
    scores: list[Score]
    samples_file: str
    answers_file: str
    refused_options: dict[str, int] = {}  # of `settings`, with how many answers were made without each

    def __str__(self) -> str:
        return f"{self.model} on {self.data.label} {self.data.split} {self.data.task}"


class Manifest(Struct, kw_only=True):
    format: int = BUNDLE_FORMAT
    runs: list[BundledRun]
    sha256: dict[str, str]  # of each file of samples or answers
    has_digest: bool = False  # its own SHA-256 lies beside it, which the first releases did not write


# A bundle's zip file. It is read as foreign input: line by line, within limits, and never unpacked.

FILES = 20_000
FILE_BYTES = 2_000_000_000
# Answers shrink about tenfold. A zip bomb shrinks a thousandfold.
GROWTH = 200
_BYTES_AT_ANY_GROWTH = 32_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


def add_file(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    """With a fixed date and mode, so that the same runs give the same bundle."""
    check_limit(len(content), FILE_BYTES, f"bytes in the bundle's {name}")
    info = zipfile.ZipInfo(name)
    info.external_attr = 0o644 << 16
    # A model that repeats itself can shrink like a bomb, and `verify` would refuse that.
    is_repetitive = len(content) > GROWTH / 2 * len(zlib.compress(content))
    archive.writestr(info, content, zipfile.ZIP_STORED if is_repetitive else zipfile.ZIP_DEFLATED)


def _check_entry(info: zipfile.ZipInfo) -> None:
    name = PurePosixPath(info.filename.replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts:
        raise UserError(f"the name {excerpt(info.filename)} leads out of the archive.")
    # Only of these two does zipfile unpack no more than is asked for.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
        raise UserError(f"{excerpt(info.filename)} is encrypted, or packed by another method than deflate.")
    check_limit(info.file_size, FILE_BYTES, f"bytes in {excerpt(info.filename)}")


class Archive:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        entries = [info for info in archive.infolist() if not info.filename.endswith("/")]
        check_limit(len(entries), FILES, "files in a bundle")
        for info in entries:
            _check_entry(info)
        most = max(_BYTES_AT_ANY_GROWTH, GROWTH * size)
        check_limit(
            sum(info.file_size for info in entries), most, f"bytes unpacked from a bundle of {size:,}"
        )
        self._archive, self._entries = archive, {info.filename: info for info in entries}
        if len(self._entries) < len(entries):
            raise UserError(
                "two of its files have one name, so a reader could be shown another than is checked."
            )
        manifests = [name for name in self._entries if PurePosixPath(name).name == MANIFEST]
        if len(manifests) != 1:
            raise UserError(f"not a bundle, which holds one {MANIFEST}. `refeval bundle` makes one.")
        self._folder = manifests[0].removesuffix(MANIFEST)  # it may have been unpacked and zipped again

    @property
    def names(self) -> list[str]:
        return [name.removeprefix(self._folder) for name in self._entries if name.startswith(self._folder)]

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        if not (info := self._entries.get(self._folder + name)):
            raise UserError(f"{excerpt(name)} is missing from the bundle.")
        try:
            with self._archive.open(info) as file:
                yield file
        except _DAMAGE as error:
            raise UserError(f"{excerpt(name)} is damaged ({excerpt(str(error), 100)}).") from None

    def read(self, name: str) -> bytes:
        with self._opened(name) as file:
            return file.read(FILE_BYTES)

    def lines(self, name: str, longest: int) -> Iterator[bytes]:
        """A longer line is given in pieces."""
        with self._opened(name) as file:
            while line := file.readline(longest):
                yield line

    def digest(self, name: str) -> str:
        digest = hashlib.sha256()
        with self._opened(name) as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise UserError("no such file.")
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE:
        raise UserError("not a zip file, or one that was cut short.") from None
    with archive:
        yield Archive(archive, path.stat().st_size)


def is_bundle(path: Path) -> bool:
    with contextlib.suppress(UserError), opened(path):
        return True
    return False


# Writing a bundle.

_README = """\
Raw answers of models, the truth that they were scored against, and their scores.

    refeval verify THIS.zip

parses and scores every answer again, with no model, image or network, and names any score that differs.
manifest.json lists the runs, each with its settings, its scores, and its files in samples/ and answers/.
"""


def _size(sample: Sample, project: Path) -> tuple[int, int] | None:
    """The image's size, read from its file if the sample lacks it, since a bundle holds no image."""
    return sample.size or images.known_size(replace(sample, path=sample.path and str(project / sample.path)))


def _samples(run: KeptRun) -> list[Sample]:
    names = stand_ins(sample.image for sample in run.samples)
    ids = stand_ins(name for s in run.samples for name in (s.id, *s.inputs, s.object_id) if name)
    return [
        replace(
            sample,
            id=ids.get(sample.id, sample.id),
            object_id=ids.get(sample.object_id or "", sample.object_id),
            inputs=tuple(ids.get(name, name) for name in sample.inputs),
            image=names.get(sample.image, sample.image),
            size=_size(sample, run.project),
            path=None,
            url=None,
        )
        for sample in run.samples
    ]


def _shared(answer: Answer) -> Answer:
    """Without what could tell of the server. The cause of a failure quotes its address."""
    return replace(answer, key="", url=None, served_model=None, error=answer.error and "failed")


def _answers(run: KeptRun, samples: Sequence[Sample]) -> Iterator[BundledAnswer]:
    has_segmenter = bool((run.record.scored_as or {}).get("segmenter"))
    for position, (_, _, answer, read, _, draw, earlier) in enumerate(run.cases(all_draws=True)):
        sample = samples[position % len(samples)]
        if sample.size is None and not sample.absent and read.text and (read.boxes or read.points):
            raise UserError(
                f"{run}: its answers were read in the size of the image {sample.image}, which is gone. "
                "Put the images back, or run it again."
            )
        yield BundledAnswer(
            id=sample.id,
            draw=draw,
            answer=answer and _shared(answer),
            earlier=tuple(_shared(each.answer) for each in earlier if each.answer),
            status=read.status,
            boxes=read.boxes,
            points=read.points,
            segmented=read.mask if has_segmenter and read.status == "ok" else None,
        )


def _split_settings(run: KeptRun) -> dict[str, Any]:
    entry = {
        key: value
        for key, value in run.record.split["entry"].items()
        if key not in ("source", "images") and not (isinstance(value, str) and is_location(value))
    }
    return {**run.record.split, "entry": entry, "cache": ""}


def _plugins(run: KeptRun) -> list[str]:
    entry = run.record.split["entry"]
    found = (BENCHMARKS.plugin(entry["name"]), SCORERS.plugin(entry.get("scorer", "")))
    return sorted({f"{plugin.package} {plugin.version}" for plugin in found if plugin})


def _described(run: KeptRun, samples_file: str, answers_file: str) -> BundledRun:
    def short(name: str) -> str:
        return short_checkpoint(name, run.project)

    result, scored_as = run.result, {k: shared_family(v) for k, v in (run.record.scored_as or {}).items()}
    signature = Signature.parse(result.signature)
    if segmenter := scored_as["segmenter"]:
        scored_as["segmenter"] = short(segmenter)
        signature = dataclasses.replace(signature, segmenter=short(segmenter))
    return BundledRun(
        model=result.model,
        settings=shared_settings(run.entry, run.project),
        served_models=list(map(short, result.served_models)),
        template=result.template,
        signature=str(signature),
        packages=run.record.packages,
        plugins=_plugins(run),
        split=_split_settings(run),
        scored_as=scored_as | {"name": result.model},
        data=replace(result.data, warnings=[]),  # warnings name files
        repeats=result.repeats,
        headline=result.headline,
        scores=result.scores,
        samples_file=samples_file,
        answers_file=answers_file,
        refused_options=refused_options(result),
    )


def answers_name(number: int, model: str, data: SplitSummary) -> str:
    return f"answers/{number}.{slug(model)}.{slug(data.benchmark)}.{slug(data.split)}.{data.task}.jsonl"


def write_bundle(path: Path, runs: Sequence[KeptRun]) -> Manifest:
    manifest = Manifest(runs=[], sha256={}, has_digest=True)
    encode_lines = msgspec.json.Encoder().encode_lines
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def add(name: str, content: bytes) -> str:
            if name not in manifest.sha256:
                manifest.sha256[name] = hashlib.sha256(content).hexdigest()
                add_file(archive, name, content)
            return name

        for number, run in enumerate(anonymous(runs), 1):
            samples = _samples(run)
            content = encode_lines(samples)
            samples_file = add(f"samples/{hashlib.sha256(content).hexdigest()[:16]}.jsonl", content)
            name = answers_name(number, run.result.model, run.result.data)
            answers_file = add(name, encode_lines(_answers(run, samples)))
            manifest.runs.append(_described(run, samples_file, answers_file))
        content = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        add_file(archive, MANIFEST, content)
        add_file(archive, MANIFEST_DIGEST, f"{hashlib.sha256(content).hexdigest()}  {MANIFEST}\n".encode())
        add_file(archive, "README.txt", _README.encode())
    return manifest

"""Writing a bundle."""

import dataclasses
import hashlib
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from refeval.benchmarks import BENCHMARKS
from refeval.bundles.archive import add_file
from refeval.bundles.contents import MANIFEST, BundledAnswer, BundledRun, Manifest
from refeval.core import images
from refeval.core.anonymity import (
    distinct_short_names,
    is_location,
    shared_family,
    shared_settings,
    short_checkpoint,
    stand_ins,
)
from refeval.core.errors import UserError
from refeval.core.names import slug
from refeval.core.records import Answer, Sample
from refeval.core.signature import Signature
from refeval.files.atomic import replacing
from refeval.kept.run import KeptRun
from refeval.metrics import SCORERS

_README = """\
Raw answers of models, the truth that they were scored against, and their scores.

    refeval verify THIS.zip

parses and scores every answer again, with no model, image or network, and names any score that differs.
manifest.json lists the runs, each with its settings, its scores, and its files in samples/ and answers/.
"""


def _size(sample: Sample, project: Path) -> tuple[int, int] | None:
    """Where only the image tells it, it is written down, since the bundle holds no image."""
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
    """The cause of a failure quotes the server's address."""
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


def _described(run: KeptRun, model: str, samples_file: str, answers_file: str) -> BundledRun:
    def short(name: str) -> str:
        return short_checkpoint(name, run.project)

    result, scored_as = run.result, {k: shared_family(v) for k, v in (run.record.scored_as or {}).items()}
    signature = Signature.parse(result.signature)
    if segmenter := scored_as["segmenter"]:
        scored_as["segmenter"] = short(segmenter)
        signature = dataclasses.replace(signature, segmenter=short(segmenter))
    return BundledRun(
        model=model,
        settings=shared_settings(run.entry, run.project),
        served_models=list(map(short, result.served_models)),
        template=result.template,
        signature=str(signature),
        packages=run.record.packages,
        plugins=_plugins(run),
        split=_split_settings(run),
        scored_as=scored_as | {"name": model},
        data=replace(result.data, label=short(result.data.label), warnings=[]),  # warnings name files
        repeats=result.repeats,
        headline=result.headline,
        scores=result.scores,
        samples_file=samples_file,
        answers_file=answers_file,
    )


def write_bundle(path: Path, runs: Sequence[KeptRun]) -> Manifest:
    manifest = Manifest(runs=[], sha256={})
    models = (run.result.model for run in runs)
    names = distinct_short_names(models, lambda name: short_checkpoint(name, runs[0].project))
    encode_lines = msgspec.json.Encoder().encode_lines
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def add(name: str, content: bytes) -> str:
            if name not in manifest.sha256:
                manifest.sha256[name] = hashlib.sha256(content).hexdigest()
                add_file(archive, name, content)
            return name

        for number, run in enumerate(runs, 1):
            samples, model, data = _samples(run), names[run.result.model], run.result.data
            content = encode_lines(samples)
            samples_file = add(f"samples/{hashlib.sha256(content).hexdigest()[:16]}.jsonl", content)
            name = (
                f"answers/{number}.{slug(model)}.{slug(data.benchmark)}.{slug(data.split)}.{data.task}.jsonl"
            )
            answers_file = add(name, encode_lines(_answers(run, samples)))
            manifest.runs.append(_described(run, model, samples_file, answers_file))
        add_file(archive, MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        add_file(archive, "README.txt", _README.encode())
    return manifest

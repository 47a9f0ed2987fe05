"""The stages as Snakemake's jobs: each reads its cached inputs, calls its stage, and writes what that gives.

A job's folder has a file or a folder for each split, named by `Split.file_name`.
"""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.backends import model_entry
from refeval.backends.base import Identity, RequestBackend
from refeval.benchmarks.prepare import Prepared, download_split
from refeval.benchmarks.split import Split
from refeval.config.runs import InferenceGroup, Run, requests_id
from refeval.core.errors import UserError
from refeval.core.records import Request, Rle, Sample
from refeval.core.summaries import Download, Receipt, ShardSummary, SplitSummary, Weights
from refeval.download.images import download_images
from refeval.files.json_files import read_lines, read_record, write_lines, write_record
from refeval.files.watch import watch, watch_list_of
from refeval.inference.journal import journals_of
from refeval.pipeline import stages
from refeval.pipeline.stages import RunInputs
from refeval.pipeline.triggers import command_id
from refeval.scoring.predictions import Reading

if TYPE_CHECKING:  # the validator is slow to import, and only the report has a plan
    from refeval.config.plan import Plan

Values = Mapping[str, Any]  # a config, or the settings of a run or a split


def _write_prepared(folder: Path, prepared: Prepared) -> None:
    write_lines(folder / "samples.jsonl", prepared.samples)
    write_record(folder / "summary.json", prepared.summary)
    write_record(folder / "left_out.json", sorted(prepared.left_out))


def _read_prepared(prepared: str, split: Split) -> Prepared:
    folder = Path(prepared, split.file_name)
    return Prepared(
        samples=list(read_lines(folder / "samples.jsonl", Sample)),
        summary=read_record(folder / "summary.json", SplitSummary),
        left_out=set(read_record(folder / "left_out.json", list[str])),
        local_files=set(),
    )


def _split_file(folder: str, split: Split) -> Path:
    return Path(folder, f"{split.file_name}.jsonl")


def _read_inputs(
    run: Run,
    prepared: str,
    requests: str | None = None,
    weights: str | None = None,
    segmenter_weights: str | None = None,
) -> RunInputs:
    return RunInputs(
        run,
        _read_prepared(prepared, run.split),
        list(read_lines(_split_file(requests, run.split), Request)) if requests else [],
        read_record(Path(weights), Weights) if weights else None,
        read_record(Path(segmenter_weights), Weights) if segmenter_weights else None,
    )


def _read_summaries(paths: Sequence[str]) -> list[ShardSummary]:
    return [read_record(Path(path), ShardSummary) for path in paths]


def _download_name(split: Split) -> str:
    return f"{split.entry.shown_name} {split.name}"


def download(splits: Sequence[Values], output: str) -> None:
    each = map(Split.from_settings, splits)
    write_record(Path(output), {_download_name(split): download_split(split) for split in each})


def fetch_images(splits: Sequence[Values], prepared: str, output: str) -> None:
    each = map(Split.from_settings, splits)
    paths = download_images(sample for split in each for sample in _read_prepared(prepared, split).samples)
    write_record(Path(output), list(map(str, paths)))


def prepare(splits: Sequence[Values], downloads: str | None, output: str) -> None:
    started, local_files = time.time(), set()
    fetched = read_record(Path(downloads), dict[str, Download]) if downloads else {}
    for split in map(Split.from_settings, splits):
        prepared = stages.prepare(split, fetched.get(_download_name(split)))
        _write_prepared(Path(output, split.file_name), prepared)
        local_files |= prepared.local_files
    watch(watch_list_of(output), local_files, started)


def identify(
    config: Values, settings: Values, log_folder: Path, output: str, weights: str | None = None
) -> None:
    """Find a model's family. `settings` are those of one of its runs."""
    run, entries = Run.from_settings(settings, config), [model_entry(**entry) for entry in config["models"]]
    fetched = read_record(Path(weights), Weights) if weights else None
    found = stages.identify(run, fetched, command_id(), entries, log_folder)
    if [split for split, _ in run.with_found(found).model.assignments([run.split])] != [run.split]:
        raise UserError(
            f"{run.model.name} is of family {found.family}, which does other tasks than {run.split.task} by "
            f"default. Give it `family: {found.family}`."
        )
    write_record(
        Path(output), {run.model.name: Identity(family=found.family, family_source=found.family_source)}
    )


def _read_families(paths: Sequence[str]) -> dict[str, Identity]:
    return {
        name: found for path in paths for name, found in read_record(Path(path), dict[str, Identity]).items()
    }


def render(
    config: Values,
    wanted_id: str,
    splits: Sequence[Values],
    output: str,
    prepared: str,
    families: Sequence[str] = (),
) -> None:
    """For all models that have this `requests_id`."""
    models = (model_entry(**entry) for entry in config["models"])
    model = next(m for m in models if isinstance(m, RequestBackend) and requests_id(m) == wanted_id)
    model = replace(model, found=_read_families(families).get(model.name, model.found))
    made = []
    for split in map(Split.from_settings, splits):
        requests = stages.render(model, split, _read_prepared(prepared, split))
        write_lines(_split_file(output, split), requests)
        made += [r.image_path for r in requests if r.file_digest != r.image_key and not r.conversion]
    # These are the cache's own files, which may be deleted or damaged. Preparing watches the user's.
    watch(watch_list_of(output), made)


def infer(
    config: Values,
    settings: Values,
    shard: int,
    log_folder: Path,
    output: str,
    *,
    prepared: Sequence[str],
    requests: Sequence[str],
    families: Sequence[str] = (),
    weights: str | None = None,
) -> None:
    """`prepared` and `requests` have a folder for each of the group's runs."""
    group = InferenceGroup.from_settings(settings, config)
    found = _read_families(families)
    runs = [run.with_found(found.get(run.model.name, Identity())) for run in group.runs]
    inputs = [_read_inputs(*parts, weights) for parts in zip(runs, prepared, requests, strict=True)]
    summary = stages.infer(group, inputs, command_id(), log_folder, config.get("allow_failed", 0), shard)
    # An answer that is taken out of the journal is then requested again.
    protocol = group.runs[0].split.protocol
    models = (replace(model, found=Identity(**summary.found[model.name])) for model in group.models)
    journals = [journal for model in models for journal in journals_of(model, protocol, inputs[0].weights)]
    watch(watch_list_of(output), (file for journal in journals for file in journal.files))
    write_record(Path(output), summary)


def _reading_file(masks: str, split: Split) -> Path:
    return Path(masks, f"{split.file_name}.reading.json")


def segment(config: Values, runs: Sequence[Values], evidence: Sequence[Values], output: str) -> None:
    """`evidence` has the settings and files of `runs`, and of the model's others that show how it writes."""
    started, local_files, answered = time.time(), set(), []
    for each in evidence:
        files = {name: path for name, path in each["files"].items() if name != "shards"}
        summaries = _read_summaries(each["files"].get("shards", ()))
        inputs = _read_inputs(Run.from_settings(each["run"], config), **files).answered_by(summaries)
        answered.append((inputs, stages.parse(inputs, summaries)))
    for each, (inputs, guessed), reading in zip(
        evidence, answered, stages.settle_readings(answered), strict=True
    ):
        local_files |= guessed.local_files
        if each["run"] in runs:
            parsed = stages.read_as(reading, inputs, guessed)
            stages.segment(inputs, parsed)
            write_lines(_split_file(output, inputs.run.split), (read.mask for read in parsed.predictions))
            write_record(_reading_file(output, inputs.run.split), reading)
    watch(watch_list_of(output), local_files, started)


def score(
    config: Values,
    runs: Sequence[Values],
    other_shards: Sequence[str],
    output: str,
    *,
    shards: Sequence[str] = (),
    masks: str | None = None,
    **files: str,
) -> None:
    """`other_shards` are those of the model's other benchmarks, which count as far as they are answered."""
    started, local_files, folders = time.time(), set(), {}
    summaries, others = _read_summaries(shards), []
    for path in other_shards:
        with contextlib.suppress(FileNotFoundError):
            others += _read_summaries([path])
    for settings in runs:
        run = Run.from_settings(settings, config)
        stages.check_model_failures(run.model.name, summaries + others, config.get("allow_failed", 0))
        inputs = _read_inputs(run, **files).answered_by(summaries)
        parsed = stages.parse(inputs, summaries)
        if masks:
            parsed = stages.read_as(read_record(_reading_file(masks, run.split), Reading), inputs, parsed)
            mask_type: Any = Rle | None
            found = read_lines(_split_file(masks, run.split), mask_type)
            for prediction, mask in zip(parsed.predictions, found, strict=True):
                prediction.mask = mask
        folders[str(run)] = str(stages.score(inputs, parsed))
        local_files |= parsed.local_files
    stages.read_alike(map(Path, folders.values()))
    watch(watch_list_of(output), local_files, started)
    write_record(Path(output), Receipt(folders, time.time()))


def kept_folders(receipts: Sequence[str]) -> dict[str, Path]:
    each = (read_record(Path(path), Receipt) for path in receipts)
    return {name: Path(folder) for receipt in each for name, folder in receipt.folders.items()}


def report(plan: "Plan", receipts: Sequence[str], stamp: str) -> None:
    stages.report(plan, kept_folders(receipts))
    write_record(Path(stamp), time.time())

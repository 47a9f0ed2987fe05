"""Expanding a benchmark's entry into the splits and tasks to prepare."""

from collections.abc import Sequence
from pathlib import Path

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import SplitNotFoundError
from refeval.benchmarks.split import Split, locate
from refeval.config.entries import Settings
from refeval.core.config_keys import ConfigError, about
from refeval.core.errors import UserError, nearest_hint
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import CAPTION_TASKS
from refeval.download import refuse_password_in
from refeval.files.text import check_encoding
from refeval.metrics import SCORERS


def _download_partition(entry: BenchmarkEntry, protocol: str) -> str:
    benchmark = BENCHMARKS[entry.name]
    tools = benchmark.tool_partition if PROTOCOLS[protocol].follows_tool else None
    return entry.partition or tools or benchmark.papers_partition


def _partition_of(entry: BenchmarkEntry, split: str, protocol: str) -> str:
    benchmark = BENCHMARKS[entry.name]
    if split not in benchmark.split_names and not benchmark.takes_any_split:
        hint = nearest_hint(split, benchmark.split_names)
        raise ConfigError(["splits"], f"{entry.name} has no split {split!r}. {hint}")
    if entry.local_source:
        return locate(entry, split).partition
    partition = _download_partition(entry, protocol)
    if not benchmark.takes_any_split and benchmark.stored_split(split) not in benchmark.partitions[partition]:
        other = next(name for name, splits in benchmark.partitions.items() if split in splits)
        raise ConfigError(["splits"], f"partition {partition} has no {split}. It is in `partition: {other}`.")
    return partition


def _default_splits(entry: BenchmarkEntry, protocol: str) -> list[str]:
    partitions = BENCHMARKS[entry.name].partitions
    if not entry.local_source:
        return list(partitions[_download_partition(entry, protocol)])
    wanted = [entry.partition] if entry.partition else partitions
    found, first_error = [], None
    for split in dict.fromkeys(name for partition in wanted for name in partitions[partition]):
        try:
            locate(entry, split)
        except SplitNotFoundError as error:
            first_error = first_error or error
        else:
            found.append(split)
    if first_error and not found:
        raise first_error
    return found


def _check_entry(entry: BenchmarkEntry) -> None:
    benchmark = BENCHMARKS[entry.name]
    partitions = benchmark.partitions
    if entry.partition and entry.partition not in partitions:
        hint = "Leave it out." if len(partitions) == 1 else nearest_hint(entry.partition, partitions)
        raise ConfigError(["partition"], f"{entry.name} has no partition {entry.partition}. {hint}")
    for task in entry.tasks:
        if task not in benchmark.tasks:
            hint = nearest_hint(task, benchmark.tasks)
            raise ConfigError(["tasks"], f"{entry.name} has no task {task!r}. {hint}")
    if entry.encoding:
        with about("encoding"):
            check_encoding(entry.encoding)
    with about("images"):
        refuse_password_in(entry.images_url or "")
    benchmark.check_entry(entry)
    if not (entry.source or benchmark.downloads or benchmark.is_bundled):
        raise UserError(f"{entry.name} has no download, so it needs `source`.")
    if entry.images_folder and not Path(entry.images_folder).is_dir():
        raise ConfigError(["images"], f"{entry.images}: no such folder.")


def _check_scorer(entry: BenchmarkEntry, splits: Sequence[Split]) -> None:
    if entry.scorer is None:
        return
    if entry.scorer not in SCORERS:
        raise UserError(f"{entry.scorer!r} is not known. {nearest_hint(entry.scorer, SCORERS)}")
    tasks = SCORERS[entry.scorer].tasks
    if not any(split.task in tasks for split in splits):
        raise UserError(f"{entry.scorer} scores only {', '.join(tasks)}. Check `tasks`.")


def _check_one_file_per_split(entry: BenchmarkEntry, names: Sequence[str]) -> None:
    if len(names) > 1 and Path(entry.source or "").is_file() and locate(entry, names[0]).layout.file_is_split:
        raise ConfigError(
            ["splits"], f"{entry.source} holds one split. Say which, or name a folder as `source`."
        )


def _tasks(entry: BenchmarkEntry, split: str) -> list[str]:
    offered = list(BENCHMARKS[entry.name].tasks_of(split))
    if tasks := [task for task in entry.tasks or offered[:1] if task in offered]:
        return tasks
    raise ConfigError(["tasks"], f"split {split} has only the task {', '.join(offered)}.")


def _check_protocol(split: Split) -> None:
    """The other tools are followed for one box, for captions, and where a benchmark has their prompt."""
    is_known = (
        split.task in CAPTION_TASKS
        or (split.task == "bbox_rec" and "one" in split.possible_targets)
        or split.protocol in split.setup.tool_prompts
    )
    if PROTOCOLS[split.protocol].follows_tool and not is_known:
        raise UserError(
            f"The protocol {split.protocol} does not cover {split.task} on {split.entry.name}. "
            "Use `protocol: standard`, which reads that tool's logs too."
        )


def expand(entry: BenchmarkEntry, settings: Settings) -> list[Split]:
    _check_entry(entry)
    names = list(entry.splits) or _default_splits(entry, settings.protocol)
    _check_one_file_per_split(entry, names)
    splits = []
    for name in names:
        partition = _partition_of(entry, name, settings.protocol)
        for task in _tasks(entry, name):
            split = Split(
                entry,
                name,
                task,
                partition,
                settings.protocol,
                settings.limit,
                settings.seed,
                Path(settings.cache),
            )
            _check_protocol(split)
            with about("tasks"):
                split.benchmark.check_task(task, partition)
            splits.append(split)
    for task in entry.tasks:
        if all(split.task != task for split in splits):
            raise ConfigError(["tasks"], f"split {' and '.join(names)} has no task {task}. Remove it.")
    with about("scorer"):
        _check_scorer(entry, splits)
    return splits

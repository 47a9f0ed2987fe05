"""From a config to the runs and jobs that it stands for."""

import contextlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from refeval.backends.base import Identity, RequestBackend
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import SplitNotFoundError
from refeval.benchmarks.split import Split, locate
from refeval.config.checks import (
    ablation_splits,
    alike_draws,
    boxes_left_out,
    check_published,
    check_sources_differ,
    check_told_apart,
    check_unique,
    check_versions_differ,
    family_note,
    strategy_splits,
    tasks_left_out,
)
from refeval.config.entries import Config, Settings
from refeval.config.runs import InferenceGroup, Run
from refeval.config.versions import VersionOwners
from refeval.core.config_keys import ConfigError, about
from refeval.core.digests import digest_of
from refeval.core.errors import UserError, nearest_hint
from refeval.core.names import slug
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import CAPTION_TASKS
from refeval.download import refuse_password_in
from refeval.files.atomic import write_file
from refeval.files.text import check_encoding
from refeval.metrics import SCORERS

# Expanding a benchmark entry into the splits and tasks to prepare.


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


# Which runs of a local model share an inference job.
# All that are new to a command share one, so that the model loads once. Those that were answered before stay
# with their job, so that adding a benchmark or a variant does not parse and score them again.

Batches = Mapping[str, str]  # each run's batch, by `_identity`


def _path(results: str) -> Path:
    return Path(results, "jobs", "answers", "batches.json")


def _identity(run: Run) -> str:
    """A digest of the run's settings, so that a changed run joins the new batch."""
    return digest_of(InferenceGroup((run,), ()).settings(), 12)


def stored_batches(results: str, *, only_answered: bool) -> Batches:
    """A cluster's node needs the unanswered ones too: its batch must be what it was when submitted."""
    with contextlib.suppress(OSError, ValueError):
        stored = json.loads(_path(results).read_bytes())
        return {
            run: batch
            for run, (folder, batch) in stored.items()
            if not only_answered or (_path(results).parent / folder / batch / "shard-0.json").exists()
        }
    return {}


def store_batches(results: str, groups: Sequence[InferenceGroup]) -> None:
    batches = {
        _identity(run): (slug(group.model.name), group.batch)
        for group in groups
        for run in group.runs
        if group.batch
    }
    if batches or _path(results).exists():
        write_file(_path(results), json.dumps(batches))


def in_batches(runs: Sequence[Run], earlier: Batches) -> dict[str, list[Run]]:
    known = [earlier.get(_identity(run)) for run in runs]
    new = next(name for number in itertools.count(1) if (name := f"batch-{number}") not in known)
    batches: dict[str, list[Run]] = {}
    for run, batch in zip(runs, known, strict=True):
        batches.setdefault(batch or new, []).append(run)
    return batches


# Which model runs on which split, and which jobs send the requests.


class Plan:
    def __init__(self, config: Config, *, claims_versions: bool = False, project: Path = Path()) -> None:
        """Check the config and expand it. `claims_versions` is for a plan that is about to run."""
        labels = {("benchmarks", number): entry.shown_name for number, entry in enumerate(config.benchmarks)}
        names = dict(zip(config.model_places, (model.name for model in config.models), strict=True))
        check_unique(names.items(), "Give each its own `name`.")
        check_unique(labels.items(), "Give each a `label`.")
        if config.limit and config.limit > 1 and config.limit % 1:
            raise ConfigError(["limit"], "must be a whole number, or a fraction under 1.")

        splits: list[Split] = []
        for number, entry in enumerate(config.benchmarks):
            with about("benchmarks", number):
                splits += expand(entry, config)
        check_sources_differ(splits)
        owners = VersionOwners(config.protocol, project, claims=claims_versions)
        models, runs = [], []
        for place, stated in zip(config.model_places, config.models, strict=True):
            with about(*place):
                stated.check()
                stated.check_under(config.protocol)
                check_published(stated)
                models.append(model := owners.with_own_answers(stated))
                runs += [
                    Run(model, split, file, project)
                    for split, file in model.assignments(
                        strategy_splits(model, ablation_splits(model, splits))
                    )
                ]
        self.config = config = replace(config, models=models)
        self.project, self.results = project, project / config.results
        self.version_notes = owners.notes
        self._batches: Batches = {}

        places = {name: place for place, name in names.items()}
        check_told_apart(places, runs)
        check_versions_differ(places, runs)
        unboxed = boxes_left_out(models, splits)
        if not runs:
            raise UserError(
                " ".join(["no model can do any of the benchmarks' tasks. Check `tasks` on both.", *unboxed])
            )
        # A model that only points may run another task than the default one that was planned.
        planned = [run.split if run.split in splits else run.split.with_default_task for run in runs]
        self.notes = [f"No model can do {split}." for split in splits if split not in planned] + unboxed
        self.notes += [
            f"{model.name} can do none of the benchmarks' tasks, and is left out."
            for model in config.models
            if all(run.model is not model for run in runs)
        ]
        self.notes += tasks_left_out(splits) + alike_draws(runs)
        self.keep([run for split in splits for run, own in zip(runs, planned, strict=True) if own == split])

    def keep(self, runs: list[Run]) -> None:
        """Plan only these runs."""
        self.runs = runs
        self.groups = self._inference_groups()
        needed = (found for run in runs for found in (run.weights, run.segmenter_weights) if found)
        self.weights = {checkpoint.wildcard: checkpoint for checkpoint in needed}
        self._by_wildcards: dict[tuple[str, ...], dict[tuple[str | None, ...], list[Run]]] = {}
        self._group_of = {str(run): group for group in self.groups for run in group.runs}
        self._groups_by_wildcards = {tuple(group.wildcards.values()): group for group in self.groups}

    def follow_batches(self, earlier: Batches) -> None:
        self._batches = earlier
        self.keep(self.runs)

    def _inference_groups(self) -> list[InferenceGroup]:
        by_engine: dict[str, list[Run]] = {}
        for run in self.runs:
            if model := run.requested_model:
                by_engine.setdefault(digest_of(model.engine()), []).append(run)
        entries = tuple(model for model in self.config.models if isinstance(model, RequestBackend))
        groups = []
        for runs in by_engine.values():
            sharing = tuple(
                {run.model.name: model for run in runs if (model := run.requested_model)}.values()
            )
            group = partial(
                InferenceGroup, sharing=sharing, wanted_shards=self.config.shards, entries=entries
            )
            if sharing[0].is_local:
                batches = in_batches(runs, self._batches)
                groups += [group(tuple(part), batch=batch) for batch, part in batches.items()]
                continue
            parts: dict[tuple[str, str], list[Run]] = {}
            for run in runs:
                parts.setdefault((run.model.name, run.split.suite), []).append(run)
            has_others = len(self.config.benchmarks) > 1
            for (_, suite), part in parts.items():
                groups.append(group(tuple(part), suite=suite if has_others else None))
        return groups

    def runs_of(self, wildcards: Mapping[str, str]) -> list[Run]:
        """The runs that a job with these wildcards works for."""
        names = tuple(wildcards.keys())
        if names not in self._by_wildcards:
            index = self._by_wildcards[names] = {}
            for run in self.runs:
                index.setdefault(tuple(map(run.wildcards.get, names)), []).append(run)
        return self._by_wildcards[names][tuple(wildcards[name] for name in names)]

    def splits_of(self, wildcards: Mapping[str, str]) -> list[Split]:
        splits = {run.split.file_name: run.split for run in self.runs_of(wildcards)}
        return [splits[name] for name in sorted(splits)]

    def group(self, wildcards: Mapping[str, str]) -> InferenceGroup:
        return self._groups_by_wildcards[wildcards["group"], wildcards["part"]]

    def group_of(self, run: Run) -> InferenceGroup:
        return self._group_of[str(run)]

    def first_runs_wanting_family(self) -> dict[str, Run]:
        """One run of each model whose family is still to be found, by the model's wildcard."""
        return {run.wildcards["model"]: run for run in reversed(self.runs) if run.wants_family}

    def with_found(self, found: Mapping[str, Identity]) -> "Plan":
        """With what `identify` found, by model name. A family that only points may change the runs."""
        models = [replace(model, found=found.get(model.name, model.found)) for model in self.config.models]
        return Plan(replace(self.config, models=models), project=self.project)

    def family_notes(self) -> list[str]:
        grounding = {
            model.name: model
            for run in self.runs
            if (model := run.requested_model) and model.writes_text and run.split.task not in CAPTION_TASKS
        }
        return list(filter(None, (family_note(model, self.config.protocol) for model in grounding.values())))

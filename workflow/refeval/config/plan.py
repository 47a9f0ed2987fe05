"""From a config to the runs and jobs that it stands for."""

import contextlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from refeval.backends.base import Identity, RequestBackend
from refeval.benchmarks.split import Split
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
from refeval.config.entries import Config
from refeval.config.runs import InferenceGroup, Run
from refeval.config.splits import expand
from refeval.config.versions import VersionOwners
from refeval.core.config_keys import ConfigError, about
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.names import slug
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.atomic import write_file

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

"""Which model runs on which split, and which jobs ask the models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from refeval.config.entries import ASKED_BACKENDS, FILL_BOXES, Config, ModelEntry, slug
from refeval.config.mistakes import ConfigError, about
from refeval.config.model_checks import check_model, check_told_apart
from refeval.config.splits import Split, expand
from refeval.core.digests import digest_of
from refeval.core.errors import UserError, nearest_hint
from refeval.core.types import CAPTION_TASKS, PEER_PROTOCOLS, Size
from refeval.families import sent_size


class Checkpoint(NamedTuple):
    """A local model's weights: a hub name or a folder."""

    model: str
    revision: str | None

    @property
    def wildcard(self) -> str:
        return slug(self.model + (f"@{self.revision}" if self.revision else ""))


@dataclass(frozen=True)
class Run:
    """One model on one split and task."""

    model: ModelEntry
    split: Split
    predictions_file: Path | None = None

    @property
    def wildcards(self) -> dict[str, str]:
        return {"model": slug(self.model.name), **self.split.wildcards}

    @property
    def asks_a_model(self) -> bool:
        return self.model.backend in ASKED_BACKENDS

    @property
    def is_segmented(self) -> bool:
        return self.split.task == "mask" and bool(self.model.segmenter)

    @property
    def asked_task(self) -> str:
        """A segmenter makes the mask, so the model before it is asked for boxes or points."""
        if not self.is_segmented:
            return self.split.task
        return "bbox_rec" if self.model.asking_family.gives_boxes else "point"

    @property
    def uses_family_prompts(self) -> bool:
        """Whether the model's family, and not a peer's protocol, shapes the requests."""
        return self.model.is_chat and self.split.protocol not in PEER_PROTOCOLS

    def sent_size(self, size: Size) -> Size:
        """The size at which a picture goes out: resized here where the family's pixel limits bite."""
        resizes = self.uses_family_prompts and self.split.task not in CAPTION_TASKS
        return sent_size(self.model.asking_family, size) if resizes else size

    @property
    def weights(self) -> Checkpoint | None:
        model = self.model
        return (
            Checkpoint(model.model, model.revision) if model.backend in ("transformers", "detector") else None
        )

    @property
    def segmenter_weights(self) -> Checkpoint | None:
        segmenter = self.model.segmenter
        return (
            Checkpoint(segmenter, None)
            if self.is_segmented and segmenter and segmenter != FILL_BOXES
            else None
        )

    def __str__(self) -> str:
        return f"{self.model.name} on {self.split}"


@dataclass(frozen=True)
class Asker:
    """The runs that put their requests to one model with one set of settings.

    They share jobs, so a local model loads once, a request that several runs make is asked once,
    and the limits on concurrency and rate hold over all of them.
    """

    runs: tuple[Run, ...]
    wanted_shards: int

    @property
    def model(self) -> ModelEntry:
        return self.runs[0].model

    @property
    def protocol(self) -> str:
        return self.runs[0].split.protocol

    @property
    def concurrency(self) -> int:
        return min(run.model.concurrency for run in self.runs)

    @property
    def requests_per_minute(self) -> float | None:
        return min((rate for run in self.runs if (rate := run.model.requests_per_minute)), default=None)

    @property
    def shards(self) -> int:
        """Each job keeps at least one request in flight, so a server gets no more jobs than that allows."""
        return (
            min(self.wanted_shards, self.concurrency)
            if self.model.backend == "openai"
            else self.wanted_shards
        )


def _check_unique(names: Iterable[str], section: str, remedy: str) -> None:
    seen = set()
    for number, name in enumerate(names):
        # Folded, since names become folders and some file systems ignore case.
        if name.casefold() in seen:
            raise ConfigError([section, number], f"{name!r} is listed twice. {remedy}")
        seen.add(name.casefold())


def _imported_runs(model: ModelEntry, splits: list[Split]) -> list[Run]:
    runs: dict[str, Run] = {}
    for number, file in enumerate(model.files):
        matches = [split for split in splits if split.entry.shown_name == file["benchmark"]]
        matches = matches or [split for split in splits if split.benchmark == file["benchmark"]]
        matches = [
            split
            for split in matches
            if file.get("split", split.name) == split.name and file.get("task", split.task) == split.task
        ]
        if len(matches) != 1:
            wanted = " ".join(file[key] for key in ("benchmark", "split", "task") if key in file)
            problem = "needs `split` and `task` to tell" if matches else "is not among `benchmarks`"
            raise ConfigError(
                ["files", number], f"{wanted} {problem}. {nearest_hint(wanted, map(str, splits))}"
            )
        if str(matches[0]) in runs:
            raise ConfigError(["files", number], f"{matches[0]} already has a file.")
        runs[str(matches[0])] = Run(model, matches[0], Path(file["path"]))
    return list(runs.values())


def _runs_of(model: ModelEntry, splits: list[Split]) -> list[Run]:
    if model.backend == "predictions":
        return [run for run in _imported_runs(model, splits) if model.takes(run.split.task)]
    # Masks for a program's steps can only be imported.
    stepwise = ("clevr-ref+", "steps")
    return [Run(model, s) for s in splits if model.takes(s.task) and (s.benchmark, s.name) != stepwise]


class Plan:
    def __init__(self, config: Config, *, captions: bool = True) -> None:
        """Check the config and expand it. Without `captions`, the caption tasks are left out."""
        self.config = config
        _check_unique((model.name for model in config.models), "models", "Give each its own `name`.")
        _check_unique((entry.shown_name for entry in config.benchmarks), "benchmarks", "Give each a `label`.")
        if config.limit and config.limit > 1 and config.limit % 1:
            raise ConfigError(["limit"], "must be a whole number, or a fraction under 1.")
        splits: list[Split] = []
        for number, entry in enumerate(config.benchmarks):
            with about("benchmarks", number):
                splits += expand(entry, config)
        runs: list[Run] = []
        for number, model in enumerate(config.models):
            with about("models", number):
                check_model(model)
                runs += _runs_of(model, splits)
        check_told_apart(config.models, config.protocol)
        if not runs:
            raise UserError("no model can do any of the benchmarks' tasks. Check `tasks` on both.")
        self.notes = [f"No model can do {s}." for s in splits if all(run.split is not s for run in runs)]
        self.notes += [
            f"{model.name} can do none of the benchmarks' tasks, and is left out."
            for model in config.models
            if all(run.model is not model for run in runs)
        ]
        runs.sort(key=lambda run: splits.index(run.split))
        self.runs = [run for run in runs if captions or run.split.task not in CAPTION_TASKS]
        self.askers = self._group_askers()
        needed = (found for run in self.runs for found in (run.weights, run.segmenter_weights) if found)
        self.weights = {checkpoint.wildcard: checkpoint for checkpoint in needed}
        self._by_wildcards = {tuple(run.wildcards.values()): run for run in self.runs}

    def _group_askers(self) -> dict[str, Asker]:
        groups: dict[str, list[Run]] = {}
        for run in self.runs:
            if run.asks_a_model:
                settings = run.model.answer_settings(self.config.protocol)
                groups.setdefault(digest_of([settings, run.model.api_url]), []).append(run)
        return {slug(runs[0].model.name): Asker(tuple(runs), self.config.shards) for runs in groups.values()}

    def run(self, wildcards: Mapping[str, str]) -> Run:
        return self._by_wildcards[tuple(wildcards[key] for key in ("model", "benchmark", "split", "task"))]

    def split(self, wildcards: Mapping[str, str]) -> Split:
        """The split with these wildcards; with any task, where they name none."""
        wanted = dict(wildcards).items()
        return next(run.split for run in self.runs if wanted <= run.split.wildcards.items())

    def asker_name(self, run: Run) -> str:
        return next(name for name, asker in self.askers.items() if run in asker.runs)

    def family_notes(self) -> list[str]:
        """What was assumed about each chat model's coordinates."""
        grounding = [run.model for run in self.runs if run.split.task not in CAPTION_TASKS]
        notes = []
        for model in self.config.models:
            if not model.is_chat or model not in grounding:
                continue
            if self.config.protocol in PEER_PROTOCOLS:
                notes.append(
                    f"{model.name}: protocol {self.config.protocol} brings its own prompt and parser."
                )
            elif model.guessed_family and not model.family:
                notes.append(f"{model.name}: family {model.guessed_family}, guessed from {model.model!r}.")
            elif not model.family:
                notes.append(
                    f"{model.name}: no family is known for {model.model!r}, so it is generic-unit. "
                    "`refeval probe` can find a better one."
                )
        return notes

"""A run, and the group of runs whose requests go through the same jobs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from refeval.backends import BACKENDS, model_entry
from refeval.backends.base import FILL_BOXES, Backend, Checkpoint, Identity, RequestBackend
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core.config_keys import values_of
from refeval.core.digests import digest_of
from refeval.core.names import slug
from refeval.core.protocols import PROTOCOLS
from refeval.core.registry import Plugin
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import FAMILIES
from refeval.metrics import SCORERS
from refeval.strategies import STRATEGIES


def requests_id(model: RequestBackend) -> str:
    """Equal for entries that are sent the same prompts and images, such as the checkpoints of one model."""
    own = values_of(model, "results")
    shared = {name: value for name, value in own.items() if name not in ("name", "model", "revision")}
    if model.lacks_family:  # its prompt is still to be found
        return digest_of([model.backend, own], 12)
    if model.asks_full_resolution("standard"):  # which images that matters for depends on the model
        shared |= {"model": model.model, "address": model.address}
    return digest_of([model.backend, asdict(model.prompt_family), shared], 12)


@dataclass(frozen=True)
class Run:
    """One model on one split and task. Every stage is a function of this."""

    model: Backend
    split: Split
    predictions_file: Path | None = None
    project: Path = Path()  # the folder that keeps its answers and its result

    @cached_property
    def wildcards(self) -> dict[str, str]:
        """Runs share the jobs whose wildcards they have in common."""
        split, model = self.split, self.requested_model
        own = {"model": slug(self.model.name), "suite": slug(split.suite), "task": split.task}
        return own | ({"requests": requests_id(model)} if model else {})

    @property
    def requested_model(self) -> RequestBackend | None:
        """The model, if it is one that requests are sent to."""
        return self.model if isinstance(self.model, RequestBackend) else None

    @property
    def sends_requests(self) -> bool:
        return self.requested_model is not None

    @property
    def wants_family(self) -> bool:
        """Whether `identify` must find the model's family before the requests can be rendered."""
        model, split = self.requested_model, self.split
        uses_family = split.task not in CAPTION_TASKS and not PROTOCOLS[split.protocol].follows_tool
        return model is not None and model.lacks_family and uses_family

    def with_found(self, found: Identity) -> "Run":
        return replace(self, model=replace(self.model, found=found))

    @property
    def repeats(self) -> int:
        return self.requested_model.repeats if self.requested_model else 1

    @property
    def is_segmented(self) -> bool:
        return self.model.segments(self.split.task)

    @property
    def fetches_images(self) -> bool:
        needs_images = self.sends_requests or self.segmenter_weights or self.split.scoring_needs_images
        return bool(needs_images) and self.split.may_fetch_images

    @property
    def weights(self) -> Checkpoint | None:
        return self.requested_model.checkpoint if self.requested_model else None

    @property
    def segmenter_weights(self) -> Checkpoint | None:
        segmenter = self.model.segmenter
        return (
            Checkpoint(segmenter, None)
            if self.is_segmented and segmenter and segmenter != FILL_BOXES
            else None
        )

    def settings(self) -> dict[str, Any]:
        """All that can change the run's requests or scores, as plain values."""
        return {
            "model": {"backend": self.model.backend, **values_of(self.model, "results")},
            "split": self.split.settings(),
            "predictions_file": self.predictions_file and str(self.predictions_file),
        }

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], config: Mapping[str, Any]) -> "Run":
        """For a job, which checks nothing again: another model's missing file must not fail it."""
        entry = next(entry for entry in config["models"] if entry["name"] == settings["model"]["name"])
        file = settings["predictions_file"]
        return cls(model_entry(**entry), Split.from_settings(settings["split"]), Path(file) if file else None)

    def __str__(self) -> str:
        return f"{self.model.name} on {self.split}"


@dataclass(frozen=True)
class InferenceGroup:
    """The runs whose requests go through one job, or through one job for each shard.

    A server's entry has a group for each suite, which is then scored as soon as it is answered.
    A model that has to be loaded has one for each batch of its benchmarks and variants.
    """

    runs: tuple[Run, ...]
    sharing: tuple[RequestBackend, ...]  # all entries with the same engine; limits hold over them together
    wanted_shards: int = 1
    suite: str | None = None  # for messages, where the model has other groups too
    batch: str | None = None  # of a model that has to be loaded
    entries: tuple[RequestBackend, ...] = ()  # all of the config's; an entry's variants have one budget

    @property
    def models(self) -> list[RequestBackend]:
        return list({run.model.name: model for run in self.runs if (model := run.requested_model)}.values())

    @property
    def model(self) -> RequestBackend:
        return self.models[0]

    @property
    def wildcards(self) -> dict[str, str]:
        part = self.batch or self.runs[0].wildcards["suite"]
        return {"group": slug(self.model.name), "part": part}

    @property
    def shards(self) -> int:
        return min(self.wanted_shards, self.model.most_shards(self.sharing) or self.wanted_shards)

    def title(self, model: Backend, shard: int) -> str:
        """What messages call a model's requests in one job."""
        name = f"{model.name} on {self.suite}" if self.suite else model.name
        return name + (f" (shard {shard + 1} of {self.shards})" if self.shards > 1 else "")

    def settings(self) -> dict[str, Any]:
        """As plain values, for a job. A change of any makes it look at the journal again."""
        protocol = self.runs[0].split.protocol
        return {
            "answers": {
                m.name: [m.answer_settings(protocol), m.code_settings(), m.repeats] for m in self.models
            },
            "runs": [{"model": run.model.name, "split": run.split.settings()} for run in self.runs],
            "shards": self.shards,
        }

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], config: Mapping[str, Any]) -> "InferenceGroup":
        """The keys that rerun nothing, such as the URL, come from the config."""
        models = {entry["name"]: model_entry(**entry) for entry in config["models"]}
        runs = tuple(Run(models[run["model"]], Split.from_settings(run["split"])) for run in settings["runs"])
        first, requested = runs[0], [m for m in models.values() if isinstance(m, RequestBackend)]
        engine = cast(RequestBackend, first.model).engine()
        sharing = tuple(model for model in requested if model.engine() == engine)
        has_others = len(config["benchmarks"]) > 1 and not sharing[0].is_local
        suite = first.split.suite if has_others else None
        return cls(runs, sharing, settings["shards"], suite, entries=tuple(requested))


def split_plugins(split: Split) -> list[Plugin]:
    scorers = [split.scoring(multi_target=targets == "any").scorer for targets in split.possible_targets]
    found = [BENCHMARKS.plugin(split.entry.name), *(SCORERS.plugin(scorer.name) for scorer in scorers)]
    return list(dict.fromkeys(filter(None, found)))


def plugins_of(run: Run) -> list[Plugin]:
    model = run.model
    families = [FAMILIES.plugin(family.name) for family in (model.prompt_family, model.coordinate_family)]
    found = [*split_plugins(run.split), BACKENDS.plugin(model.backend), *families]
    if run.requested_model and (strategy := run.requested_model.chosen_strategy):
        found.append(STRATEGIES.plugin(strategy[0]))
    return list(dict.fromkeys(filter(None, found)))

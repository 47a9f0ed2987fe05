"""The config's top level. Backends and benchmarks declare the keys of their own entries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from refeval.backends import model_entry
from refeval.backends.base import Backend
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.split import benchmark_entry
from refeval.core.config_keys import key, values_of
from refeval.core.locations import DEFAULT_RESULTS
from refeval.core.protocols import PROTOCOLS

KeyPath = tuple[str | int, ...]

# Each names a client's package, the extra that installs it, and a module reports/trackers/to_<name>.py.
# With it are the environment variables that say where the scores go.
TRACKERS = {
    "mlflow": ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"),
    "tensorboard": ("TENSORBOARD_LOGGING_DIR",),
    "wandb": ("WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_PROJECT", "WANDB_MODE", "WANDB_DIR"),
}


def variant_entry(entry: Mapping[str, Any], name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    """The entry with the variant's keys in place of its own. A null removes a key."""
    merged = {**entry, "name": f"{entry['name']}:{name}", "variants": None}
    if "series" in entry and not keys.keys() & {"version", "date"}:
        merged["series"] = f"{entry['series']}:{name}"  # or all variants would be one point of one line
    return {key: value for key, value in {**merged, **keys}.items() if value is not None}


def with_variants(entries: Sequence[Mapping[str, Any]]) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """The entries that run, each with where it stands in the config."""
    for number, entry in enumerate(entries):
        if not entry.get("variants"):
            yield ("models", number), dict(entry)
        for name, keys in entry.get("variants", {}).items():
            yield ("models", number, "variants", name), variant_entry(entry, name, keys or {})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keys that hold for all models and benchmarks."""

    protocol: str = key(
        "Whose prompts, parser and rules for missing answers apply.",
        "standard",
        see="metrics.md#protocols",
        enum=list(PROTOCOLS),
    )
    limit: float | None = key(
        "Samples per split, or a fraction under 1. A seeded draw, in which a larger limit includes a "
        "smaller one. The protocols `evalscope` and `lmms-eval` take the first rows.",
        None,
        type=["number", "null"],
        exclusiveMinimum=0,
    )
    seed: int = key("Seeds the draw, the bootstrap and generated splits.", 0, minimum=0)
    shards: int = key("Jobs that share one model's requests.", 1, see="clusters.md", minimum=1, maximum=512)
    allow_failed: int = key("How many of a model's requests may fail and be scored as wrong.", 0, minimum=0)
    cache: str = key(
        "The folder for downloads and images. Projects can share one.", "resources", format="path"
    )
    results: str = key(
        "The folder for the report and the exports. Runs with different ones can go on in one project at "
        "the same time.",
        DEFAULT_RESULTS,
        format="path",
        pattern="^[^{}]+$",
        examples=["results/ablation"],
    )
    log_to: Sequence[str] = key(
        "Trackers that the scores are sent to, by step for a series.",
        (),
        see="training.md#trackers",
        affects="report",
        uniqueItems=True,
        items={"type": "string", "enum": list(TRACKERS)},
    )

    @property
    def prepared(self) -> str:
        """The folder for prepared splits and records of downloads. Two runs at once must not share it."""
        return "resources" if self.results == DEFAULT_RESULTS else f"{self.results}/resources"


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    models: Sequence[Backend]
    benchmarks: Sequence[BenchmarkEntry]
    model_places: Sequence[KeyPath]  # where each model stands in the config; variants stand in their entry

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Config":
        """From values that have passed the schema."""
        places, entries = zip(*with_variants(values["models"]), strict=True)
        models = [model_entry(**entry) for entry in entries]
        benchmarks = [benchmark_entry(**entry) for entry in values["benchmarks"]]
        return cls(**{**values, "models": models, "benchmarks": benchmarks, "model_places": places})

    def values(self) -> dict[str, Any]:
        """As a config file would state it, defaults included."""
        models = [model.values() for model in self.models]
        benchmarks = [values_of(entry) for entry in self.benchmarks]
        settings = {field.name: getattr(self, field.name) for field in fields(Settings)}
        return {"models": models, "benchmarks": benchmarks, **settings}

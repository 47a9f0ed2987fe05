"""The config's top level. Backends and benchmarks declare the keys of their own entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from refeval.backends import model_entry
from refeval.backends.base import Backend
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.split import benchmark_entry
from refeval.config.variants import KeyPath, with_variants
from refeval.core.config_keys import key, values_of
from refeval.core.locations import DEFAULT_RESULTS
from refeval.core.protocols import PROTOCOLS
from refeval.trackers import TRACKERS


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
        """The folder for the jobs' own files that are no results. No two runs at once may share it."""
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

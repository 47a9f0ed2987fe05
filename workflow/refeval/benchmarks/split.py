"""One split of one benchmark, as one task sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import Benchmark, Counts, TaskSetup
from refeval.benchmarks.entry import BenchmarkEntry, SplitSettings
from refeval.benchmarks.layouts import Layout, Located
from refeval.core.config_keys import values_of
from refeval.core.errors import UserError
from refeval.core.names import slug
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import TASKS
from refeval.download import Fetched
from refeval.download.sources import DownloadSource
from refeval.families import Targets
from refeval.metrics import SCORERS
from refeval.metrics.scorer import Scorer, ScoringOptions
from refeval.parsing.official import OfficialParser


def benchmark_entry(name: str, **keys: Any) -> BenchmarkEntry:
    """From values that have passed the schema."""
    return BENCHMARKS[name].entry_type(name=name, **keys)


def locate(entry: BenchmarkEntry, split: str) -> Located:
    """A split's files in the entry's `source`."""
    source = Path(entry.source or "")
    if not source.exists():
        raise UserError(f"{source}: no such file or folder. Check `source` of benchmark {entry.name}.")
    return BENCHMARKS[entry.name].locate(source, split, entry.partition)


@dataclass(frozen=True)
class Split(SplitSettings):
    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS[self.entry.name]

    @property
    def setup(self) -> TaskSetup:
        setup, possible = self.benchmark.tasks_of(self.name)[self.task], self.possible_targets
        return replace(setup, targets=possible[0]) if len(possible) == 1 else setup

    @property
    def official_parser(self) -> OfficialParser | None:
        if PROTOCOLS[self.protocol].follows_authors:
            return self.setup.official_parser
        return self.setup.tool_parsers.get(self.protocol)

    @property
    def follow_up(self) -> str | None:
        """What a model is told if its answer cannot be read, where the protocol asks again."""
        return self.official_parser.follow_up if self.official_parser else None

    @property
    def with_default_task(self) -> "Split":
        return replace(self, task=next(iter(self.benchmark.tasks_of(self.name))))

    @property
    def counts(self) -> Counts:
        """The published size of the split whose files hold this one."""
        splits = self.benchmark.partitions[self.partition]
        return splits.get(self.benchmark.stored_split(self.name), Counts())

    @property
    def possible_targets(self) -> tuple[Targets, ...]:
        return self.benchmark.possible_targets(self.entry, self.name, self.task)

    @property
    def is_imported_only(self) -> bool:
        derived = self.benchmark.derived_splits.get(self.name)
        return bool(derived and derived.imported_only)

    @property
    def suite(self) -> str:
        """The benchmark's label, or one name for all that papers average. A suite's splits share jobs."""
        average = self.benchmark.average
        return average.partition(",")[0] if average else self.entry.shown_name

    @property
    def file_name(self) -> str:
        return f"{slug(self.entry.shown_name)}.{slug(self.name)}.{self.task}"

    @property
    def is_downloaded(self) -> bool:
        is_published = self.entry.source is None and self.partition in self.benchmark.downloads
        return is_published or self.entry.named_download is not None

    @property
    def download_source(self) -> DownloadSource:
        return self.entry.named_download or self.benchmark.downloads[self.partition]

    def download(self, *, with_images: bool = True) -> Fetched:
        stored = self.benchmark.stored_split(self.name)
        return self.download_source.fetch(self.entry.name, stored, self.cache, with_images=with_images)

    @property
    def local_source(self) -> Located | None:
        return locate(self.entry, self.name) if self.entry.local_source else None

    @property
    def layout(self) -> Layout:
        local = self.local_source
        return local.layout if local else self.benchmark.download_layout(self.partition)

    @property
    def may_fetch_images(self) -> bool:
        """False where the source holds its images, or the user has named their folder."""
        return self.layout.images is not None and not self.entry.images_folder

    @property
    def scoring_needs_images(self) -> bool:
        return self.is_downloaded and bool(self.layout.images and self.layout.images.gives_sizes)

    def scoring(self, *, multi_target: bool) -> ScoringOptions:
        task, chosen = TASKS[self.task], self.entry.scorer
        if chosen and self.task in SCORERS[chosen].tasks:
            return ScoringOptions(SCORERS[chosen], self.task, multi_target, self.protocol)
        own = self.setup.scorer or (task.multi_target_scorer if multi_target else task.scorer)
        scorer = own if isinstance(own, Scorer) else SCORERS[own]
        return ScoringOptions(scorer, self.task, multi_target, self.protocol, self.setup.headline)

    def settings(self) -> dict[str, Any]:
        """The split as plain values for a job, without the entry's other splits and tasks."""
        entry = {key: value for key, value in values_of(self.entry).items() if key not in ("splits", "tasks")}
        return {**vars(self), "entry": entry, "cache": str(self.cache)}

    def download_settings(self) -> dict[str, Any]:
        """The settings that decide what is downloaded. A download serves every task and limit."""
        plain = self.benchmark.entry_type(name=self.entry.name, label=self.entry.label)
        entry = self.entry if self.entry.named_download else plain
        return Split(entry, self.name, "", self.partition, cache=self.cache).settings()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Split":
        typed = {"entry": benchmark_entry(**settings["entry"]), "cache": Path(settings["cache"])}
        return cls(**{**settings, **typed})

    def __str__(self) -> str:
        return f"{self.entry.shown_name} {self.name} {self.task}"

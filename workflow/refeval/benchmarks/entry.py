"""An entry of the config's `benchmarks`. A benchmark with keys of its own declares them in a subclass."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from refeval.core.config_keys import key
from refeval.core.tasks import TASKS
from refeval.download.sources import DownloadSource

TASK_LIST: dict[str, Any] = {
    "minItems": 1,
    "uniqueItems": True,
    "items": {"type": "string", "enum": list(TASKS)},
}


@dataclass(frozen=True, kw_only=True)
class BenchmarkEntry:
    name: str = key("Which benchmark.")
    label: str = key(
        "Its name in results, by default `name`. Needed where one benchmark is listed twice.", "", minLength=1
    )
    splits: Sequence[str] = key(
        "The splits to run. By default all that the source has.",
        (),
        minItems=1,
        uniqueItems=True,
        items={"type": "string", "minLength": 1},
    )
    tasks: Sequence[str] = key(
        "The tasks to run. By default the benchmark's first.", (), see="benchmarks.md", **TASK_LIST
    )
    partition: str | None = key(
        "`unc`, `umd`, `google` or `lmms-lab`. By default the one that papers use or that a local source "
        "holds, and `lmms-lab` under the protocols `evalscope` and `lmms-eval`.",
        None,
        format="word",
    )
    source: str | None = key(
        "A local file or folder instead of the download. Its layout is recognised.",
        None,
        format="path",
        minLength=1,
    )
    images: str | None = key(
        "The images' folder, where the source has none. For a public benchmark, a mirror's URL will do.",
        None,
        format="path",
    )
    encoding: str | None = key(
        "The encoding of local text files that are not UTF-8 or UTF-16, such as cp1250.",
        None,
        see="files.md#encodings",
        minLength=1,
    )
    scorer: str | None = key(
        "A scorer in place of the benchmark's own, for the tasks that it scores.",
        None,
        see="extending.md#entry-points",
    )

    @property
    def shown_name(self) -> str:
        return self.label or self.name

    @property
    def named_download(self) -> DownloadSource | None:
        """Where `source` names something to fetch."""
        return None

    @property
    def local_source(self) -> str | None:
        return None if self.named_download else self.source

    @property
    def images_folder(self) -> str | None:
        return self.images if self.images and "://" not in self.images else None

    @property
    def images_url(self) -> str | None:
        return None if self.images_folder else self.images


@dataclass(frozen=True, kw_only=True)
class BilingualEntry(BenchmarkEntry):
    language: Literal["en", "cn"] = key("The language of the instructions: English or Chinese.", "en")


@dataclass(frozen=True)
class SplitSettings:
    """Which split is meant, as its reader sees it. `Split` adds what the benchmark says of it."""

    entry: BenchmarkEntry
    name: str
    task: str
    partition: str
    protocol: str = "standard"
    limit: float | None = None
    seed: int = 0
    cache: Path = Path("resources")

"""The benchmark `custom`: its keys, and where its files lie."""

import glob
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, TaskSetup
from refeval.benchmarks.custom.labelling import labelling_advice
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import Layout, Located, SplitNotFoundError, find_files
from refeval.core.config_keys import ConfigError, key
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.lazy import Lazy
from refeval.core.tasks import CAPTION_TASKS, TASKS
from refeval.download import SPLIT_LISTING
from refeval.download.sources import DownloadSource, NamedDataset, hub_name
from refeval.families import Targets

# Finding a split among a user's files. The Snakefile imports this.

_TABLE_ENDINGS = ("jsonl", "json", "csv", "tsv")
# Roboflow's exports, and the `imagefolder` of `datasets`.
_IN_A_SPLITS_FOLDER = (
    "_annotations.coco.json",
    "_annotations.csv",
    "metadata.jsonl",
    "metadata.csv",
    "metadata.parquet",
)
_USUAL_SPLITS = ("test", "val", "valid", "validation", "dev", "eval", "train")


def _saved_dataset(folder: Path) -> tuple[Path, ...]:
    """The shards of a `save_to_disk` folder. Beside them may lie the caches of `map`."""
    return find_files(folder, "data-*.arrow", "dataset.arrow") if (folder / "state.json").is_file() else ()


def _split_files(folder: Path, split: str) -> tuple[Path, ...]:
    name = glob.escape(split)
    shards = (f"{name}.parquet", f"{name}-*.parquet", f"{name}/*.parquet")
    patterns = (
        *(f"{name}.{ending}" for ending in _TABLE_ENDINGS),
        *(f"{name}/{file}" for file in _IN_A_SPLITS_FOLDER),
        *(f"{parent}{pattern}" for parent in ("", "data/") for pattern in shards),
        *(f"data/{name}.{ending}" for ending in _TABLE_ENDINGS),
    )
    return find_files(folder, *patterns) or _saved_dataset(folder / split)


def find_split(folder: Path, split: str) -> tuple[Path, ...]:
    if (
        files := _split_files(folder, split)
        or _saved_dataset(folder)
        or find_files(folder, *_IN_A_SPLITS_FOLDER)
    ):
        return files
    others = [name for name in _USUAL_SPLITS if _split_files(folder, name)]
    if others:
        advice = f"It has {', '.join(others)}: set `splits: [{others[0]}]`."
    elif exported := labelling_advice(folder):
        raise SplitNotFoundError(exported)
    elif tables := find_files(folder, "annotations/*.json", *(f"*.{ending}" for ending in _TABLE_ENDINGS)):
        advice = f"Name a file as `source`, such as {tables[0]}."
    else:
        advice = "Check `source` and `splits`."
    raise SplitNotFoundError(
        f"{folder}: there is no {split}.jsonl in it, nor that split in another form. {advice}"
    )


def listed_files(source: Path) -> tuple[Path, ...] | None:
    """A split of a data set from the hub, whose download has listed its files."""
    if source.suffix != SPLIT_LISTING:
        return None
    return tuple(source.parent / name for name in json.loads(source.read_bytes()))


# The entry's keys, and the benchmark.

_ROLES = ("image", "expression", "box", "boxes", "mask", "id", "group", "width", "height")


@dataclass(frozen=True, kw_only=True)
class CustomEntry(BenchmarkEntry):
    box_format: Literal["xyxy", "xywh", "cxcywh", "yxyx"] = key(
        "How a custom benchmark writes its boxes.", "xyxy"
    )
    normalized: bool | None = key(
        "A custom benchmark's coordinates are fractions of the image's width and height. `false` states "
        "that they are pixels, where they look like another scale.",
        None,
    )
    box_scale: int | None = key(
        "What stands for the image's whole width or height in a custom benchmark: 100 or 1000.",
        None,
        minimum=1,
    )
    targets: Targets | None = key(
        "How many targets a custom benchmark's rows may have. By default, what its rows show. That decides "
        "every row's prompt and metrics, so state it if rows will be added.",
        None,
    )
    columns: Mapping[str, Any] = key(
        "A custom benchmark's own names for image, expression, box, mask, id, group, width and height. "
        "`box` may be four columns, and `group` several.",
        {},
        see="files.md#other-names",
    )
    question: str | None = key("The words around {expression} in a custom benchmark's questions.", None)
    revision: str | None = key(
        "The commit, tag or branch of a `source` on the hub. By default main.",
        None,
        see="files.md#parquet-saved-data-sets-and-the-hub",
    )
    subset: str | None = key("The configuration of a `source` on the hub, where it has several.", None)

    @property
    def named_download(self) -> DownloadSource | None:
        if not (named := hub_name(self.source or "")):
            return None
        return NamedDataset(named[0], self.revision or named[1] or "main", self.subset)


def _check_columns(columns: Mapping[str, Any]) -> None:
    for role, value in columns.items():
        check_choice("`columns`", role, _ROLES)
        names = value if isinstance(value, list | tuple) else [value]
        counts = {"box": (1, 4), "boxes": (1, 4), "group": range(1, 100)}.get(role, (1,))
        if len(names) not in counts or not all(
            isinstance(name, str | int) and str(name).strip() for name in names
        ):
            raise ConfigError(["columns", role], f"must be a column's name, not {excerpt(value)}.")


class _Custom(Benchmark):
    def check_entry(self, entry: BenchmarkEntry) -> None:
        own = cast(CustomEntry, entry)
        if not own.source:
            raise UserError("a custom benchmark needs `source`, the file of its rows.")
        _check_columns(own.columns)
        if own.normalized and own.box_scale not in (None, 1):
            raise ConfigError(["box_scale"], "`normalized: true` means a scale of 1. Keep one of them.")
        if own.question and own.question.count("{expression}") != 1:
            raise ConfigError(["question"], "must hold {expression}, once.")
        named = hub_name(own.source)
        for name in ("revision", "subset"):
            if getattr(own, name) and not named:
                raise ConfigError([name], f"is for a data set on the hub, and {own.source} is a path.")
        if named and named[1] and own.revision not in (None, named[1]):
            raise ConfigError(["revision"], f"`source` names the revision {named[1]}. Keep one.")

    def possible_targets(self, entry: BenchmarkEntry, split: str, task: str) -> tuple[Targets, ...]:
        stated = cast(CustomEntry, entry).targets
        if task in CAPTION_TASKS:
            return ("one",)
        if task == "detect":
            return ("any",)
        return (stated,) if stated else get_args(Targets)

    def locate(self, source: Path, split: str, partition: str | None) -> Located:
        located = super().locate(source, split, partition)
        return replace(located, files=listed_files(source) or located.files)


CUSTOM = _Custom(
    name="custom",
    title="Custom",
    tasks={task: TaskSetup() for task in TASKS if task != "count"},
    partitions={DEFAULT_PARTITION: {"test": Counts()}},
    takes_any_split=True,
    entry_type=CustomEntry,
    layouts=(
        Layout(
            name="custom",
            read=Lazy(f"{__name__}.reader:read_custom"),
            find=find_split,
            file_is_split=True,
            has_shards=True,
            checks_own_boxes=True,
        ),
    ),
)

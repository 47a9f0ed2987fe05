"""Finding a split among a user's files. The Snakefile imports this."""

import glob
import json
from pathlib import Path

from refeval.benchmarks.layouts import SplitNotFoundError, find_files
from refeval.download import SPLIT_LISTING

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
    advice = (
        f"It has {', '.join(others)}: set `splits: [{others[0]}]` (--split)."
        if others
        else "Check `source` and `splits`."
    )
    raise SplitNotFoundError(
        f"{folder}: there is no {split}.jsonl in it, nor that split in another form. {advice}"
    )


def listed_files(source: Path) -> tuple[Path, ...] | None:
    """A split of a data set from the hub, whose download has listed its files."""
    if source.suffix != SPLIT_LISTING:
        return None
    return tuple(source.parent / name for name in json.loads(source.read_bytes()))

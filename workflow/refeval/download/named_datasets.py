"""A split of any data set on the hub. Its card names the files, or else `datasets`' conventions do."""

import glob
import json
import re
from pathlib import Path
from typing import Any

from refeval.core.errors import UserError, nearest_hint
from refeval.download.hub import HubDataset, hub_errors
from refeval.files.atomic import write_file

_TABLES = (".parquet", ".arrow", ".jsonl", ".json", ".csv", ".tsv")  # a split's files are of the first found
_NOT_ROWS = ("state.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_IMAGES = (".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".gif", ".bmp", ".ppm")


def _configuration(repository: str, subset: str | None, card: Any) -> dict[str, Any]:
    configs = {each.get("config_name", "default"): each for each in (card and card.get("configs")) or ()}
    defaults = [
        name
        for name, each in configs.items()
        if each.get("default") or name == "default" or len(configs) == 1
    ]
    chosen = subset or next(iter(defaults), None)
    if chosen in configs or not (configs or subset):
        return dict(configs.get(chosen, {}))
    problem = f"has no subset {chosen!r}" if chosen else "has several subsets, so it needs `subset`"
    raise UserError(
        f"The data set {repository} {problem}. {nearest_hint(chosen or '', configs or ['default'])}"
    )


def _split_files(repository: str, subset: str | None, commit: str, card: Any, split: str) -> list[str]:
    from datasets.data_files import get_data_patterns, resolve_pattern, sanitize_patterns

    config = _configuration(repository, subset, card)
    root = f"hf://datasets/{repository}@{commit}"
    base = f"{root}/{config.get('data_dir') or ''}".rstrip("/")
    patterns = (
        sanitize_patterns(config["data_files"]) if config.get("data_files") else get_data_patterns(base)
    )
    by_split = {str(name): found for name, found in patterns.items()}
    if split not in by_split:
        raise UserError(
            f"The data set {repository} has no split {split!r}. "
            f"It has {', '.join(by_split)}: set `splits: [{next(iter(by_split))}]` (--split)."
        )
    names = []
    for pattern in by_split[split]:
        try:
            names += [path.partition(f"@{commit}/")[2] for path in resolve_pattern(pattern, base)]
        except FileNotFoundError:
            continue  # the conventions are several patterns, of which few match
    rows = [name for name in dict.fromkeys(names) if name.rpartition("/")[2] not in _NOT_ROWS]
    for ending in _TABLES:
        if found := [name for name in rows if name.endswith(ending)]:
            return found
    raise UserError(f"The split {split} of {repository} has no table of rows ({', '.join(_TABLES)}).")


def _is_whole(listing: Path) -> bool:
    return listing.exists() and all(
        (listing.parent / name).exists() for name in json.loads(listing.read_bytes())
    )


def fetch_split(
    repository: str, revision: str, subset: str | None, split: str, cache: Path, listing: str
) -> HubDataset:
    """The file `listing` then names the split's files. A commit that was fetched once needs no network."""
    dataset = HubDataset(repository, revision, cache)
    if re.fullmatch("[0-9a-f]{40}", revision) and _is_whole(dataset.folder / listing):
        return dataset
    from huggingface_hub import HfApi

    with hub_errors(repository):
        info = HfApi().dataset_info(repository, revision=revision)
        commit = str(info.sha)
        names = _split_files(repository, subset, commit, info.card_data, split)
        holds_images = names[0].endswith(_TABLES[:2]) and not names[0].endswith("metadata.parquet")
        others = (
            [] if holds_images else HfApi().list_repo_files(repository, revision=commit, repo_type="dataset")
        )
    dataset = HubDataset(repository, commit, cache)
    for name in names:
        dataset.fetch(glob.escape(name))
    for ending in sorted({Path(name).suffix for name in others if name.lower().endswith(_IMAGES)}):
        dataset.fetch(f"**/*{ending}")
    write_file(dataset.folder / listing, json.dumps(names))
    return dataset

"""Data set files from the Hugging Face hub.

`datasets` resolves a split to its files. They then come through our own downloader, because the
hub client starts a broken download over, and `load_dataset` would write every image out again.
"""

import contextlib
import glob
import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from refeval.core.errors import UserError, nearest_hint, without_password
from refeval.core.network import share_ca_bundle
from refeval.core.progress import tracked
from refeval.download import HUB_URL, PARALLEL_DOWNLOADS
from refeval.download.http import check_content, fetch
from refeval.files.atomic import write_file

if TYPE_CHECKING:
    from huggingface_hub.hf_api import RepoFile

_NAMES_AT_ONCE = 500  # in one question to the hub


@contextlib.contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    """Turn the errors of a call to the hub into one message."""
    share_ca_bundle()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the client's HTTP library, and so its errors, vary by release
        cause = without_password(str(error)).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"The data set {repository} could not be fetched from the hub ({cause}). "
            "Check the network, or name a local copy in `source`."
        ) from None


def _address(repository: str, commit: str, path: str) -> tuple[str, dict[str, str]]:
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return hf_hub_url(repository, path, repo_type="dataset", revision=commit), build_hf_headers()


def located_file(hub_url: str) -> tuple[str, dict[str, str]]:
    """The address of a `HUB_URL` at the user's hub, and the headers with the user's token."""
    repository, _, rest = hub_url.removeprefix(HUB_URL).partition("@")
    commit, _, path = rest.partition("/")
    return _address(repository, commit, unquote(path))


class HubDataset:
    """One repository at one commit, mirrored in the cache. What was fetched once needs no network."""

    def __init__(self, repository: str, commit: str, cache: Path) -> None:
        self.repository = repository
        self.commit = commit
        self.folder = cache / "datasets" / repository / commit

    def _remote_files(self, pattern: str) -> list["RepoFile"]:
        # These take a second to import, and a run from the cache needs neither.
        from datasets.data_files import resolve_pattern
        from huggingface_hub.hf_api import HfApi, RepoFile

        base = f"{HUB_URL}{self.repository}@{self.commit}"
        infos = []
        with hub_errors(self.repository), contextlib.suppress(FileNotFoundError):
            # Asked first: `datasets` reports a hub that it cannot reach as files that are not there.
            HfApi().dataset_info(self.repository, revision=self.commit)
            names = [path.partition(f"@{self.commit}/")[2] for path in resolve_pattern(pattern, base)]
            infos = [
                info
                for start in range(0, len(names), _NAMES_AT_ONCE)
                for info in HfApi().get_paths_info(
                    self.repository,
                    names[start : start + _NAMES_AT_ONCE],
                    revision=self.commit,
                    repo_type="dataset",
                )
            ]
        return [info for info in infos if isinstance(info, RepoFile)]

    def _fetch_file(self, file: "RepoFile") -> Path:
        url, headers = _address(self.repository, self.commit, file.path)
        if file.lfs:
            check = partial(check_content, size=file.size, sha256=file.lfs.sha256)
        else:
            check = partial(check_content, size=file.size, git_blob=file.blob_id)
        return fetch(url, self.folder / file.path, check, headers=headers)

    def fetch(self, pattern: str) -> list[Path]:
        """Fetch the files that match, and no others."""
        listing = self.folder / ".fetched" / re.sub(r"\W", "_", pattern)
        if listing.exists():
            paths = [self.folder / name for name in listing.read_text(encoding="utf-8").splitlines()]
            if all(path.exists() for path in paths):
                return paths
        files = self._remote_files(pattern)
        if not files:
            raise UserError(
                f"The data set {self.repository} has no {pattern} at revision {self.commit}. "
                "Name a local copy in `source`."
            )
        if len(files) <= PARALLEL_DOWNLOADS:  # a few large files; in this thread, Ctrl-C stops them at once
            paths = list(map(self._fetch_file, files))
        else:
            with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
                paths = list(tracked(pool.map(self._fetch_file, files), pattern, len(files)))
        write_file(listing, "\n".join(file.path for file in files))
        return paths


# A split of any data set on the hub. Its card names the files, or else `datasets`' conventions do.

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
    root = f"{HUB_URL}{repository}@{commit}"
    base = f"{root}/{config.get('data_dir') or ''}".rstrip("/")
    patterns = (
        sanitize_patterns(config["data_files"]) if config.get("data_files") else get_data_patterns(base)
    )
    by_split = {str(name): found for name, found in patterns.items()}
    if split not in by_split:
        raise UserError(
            f"The data set {repository} has no split {split!r}. "
            f"It has {', '.join(by_split)}: set `splits: [{next(iter(by_split))}]`."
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

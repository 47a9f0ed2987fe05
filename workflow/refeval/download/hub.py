"""Data set files from the Hugging Face hub.

`datasets` resolves a split to its files. They then come through our own downloader, because the
hub client starts a broken download over, and `load_dataset` would write every image out again.
"""

import contextlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.core.errors import UserError
from refeval.core.network import share_ca_bundle
from refeval.core.progress import tracked
from refeval.download.http import check_content, fetch
from refeval.files.atomic import write_file

if TYPE_CHECKING:
    from huggingface_hub import RepoFile

_NAMES_AT_ONCE = 500  # in one question to the hub
_PARALLEL_DOWNLOADS = 8


@contextlib.contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    """Around every call to the hub."""
    share_ca_bundle()
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the client's HTTP library, and so its errors, vary by release
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"The data set {repository} could not be fetched from the hub ({cause}). "
            "Check the network, or name a local copy in `source`."
        ) from None


class HubDataset:
    """One repository at one commit, mirrored in the cache. What was fetched once needs no network."""

    def __init__(self, repository: str, commit: str, cache: Path) -> None:
        self.repository = repository
        self.commit = commit
        self.folder = cache / "datasets" / repository / commit

    def _remote_files(self, pattern: str) -> list["RepoFile"]:
        # These take a second to import, and a run from the cache needs neither.
        from datasets.data_files import resolve_pattern
        from huggingface_hub import HfApi, RepoFile

        base = f"hf://datasets/{self.repository}@{self.commit}"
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
        from huggingface_hub import hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url = hf_hub_url(self.repository, file.path, repo_type="dataset", revision=self.commit)
        if file.lfs:
            check = partial(check_content, size=file.size, sha256=file.lfs.sha256)
        else:
            check = partial(check_content, size=file.size, git_blob=file.blob_id)
        return fetch(url, self.folder / file.path, check, headers=build_hf_headers())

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
        if len(files) <= _PARALLEL_DOWNLOADS:  # a few large files; in this thread, Ctrl-C stops them at once
            paths = list(map(self._fetch_file, files))
        else:
            with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
                paths = list(tracked(pool.map(self._fetch_file, files), pattern, len(files)))
        write_file(listing, "\n".join(file.path for file in files))
        return paths

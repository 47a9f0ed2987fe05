"""Data set files from the Hugging Face hub.

`datasets` resolves a split to its files. They then come through our own downloader, because the
hub client starts a broken download over, and `load_dataset` would write every picture out again.
"""

import re
from pathlib import Path

from datasets.data_files import resolve_pattern
from huggingface_hub import HfApi, hf_hub_url
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from refeval.core.errors import UserError
from refeval.download.http import RemoteFile, fetch
from refeval.files.atomic import write_file


class HubDataset:
    """One repository at one revision, mirrored in the cache. What was fetched once needs no network."""

    def __init__(self, repository: str, revision: str, cache: Path) -> None:
        self.repository = repository
        self._root = cache / "datasets" / repository
        self.commit = revision if re.fullmatch("[0-9a-f]{40}", revision) else self._pin(revision)
        self.folder = self._root / self.commit

    def _unreachable(self, error: Exception) -> UserError:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        return UserError(
            f"The data set {self.repository} could not be fetched from the hub ({cause}). "
            "Check the network, or name a local copy in `source`."
        )

    def _pin(self, branch: str) -> str:
        """A branch is pinned to the commit that it had when it was first fetched."""
        pin = self._root / f"{branch}.commit"
        if not pin.exists():
            try:
                write_file(pin, str(HfApi().dataset_info(self.repository, revision=branch).sha))
            except Exception as error:  # the client's HTTP library, and so its errors, vary by release
                raise self._unreachable(error) from None
        return pin.read_text()

    def url_of(self, name: str) -> str:
        return hf_hub_url(self.repository, name, repo_type="dataset", revision=self.commit)

    def _remote_files(self, pattern: str) -> dict[str, RemoteFile]:
        base = f"hf://datasets/{self.repository}@{self.commit}"
        try:
            # Asked first: `datasets` reports a hub that it cannot reach as files that are not there.
            HfApi().dataset_info(self.repository, revision=self.commit)
            try:
                names = [path.partition(f"@{self.commit}/")[2] for path in resolve_pattern(pattern, base)]
            except FileNotFoundError:
                return {}
            infos = HfApi().get_paths_info(self.repository, names, revision=self.commit, repo_type="dataset")
        except Exception as error:
            raise self._unreachable(error) from None
        files = {}
        for info in infos:
            large = getattr(info, "lfs", None)
            size, sha256 = getattr(info, "size", None), large.sha256 if large else None
            files[info.path] = RemoteFile(self.url_of(info.path), size, sha256, build_hf_headers())
        return files

    def fetch(self, pattern: str, *, optional: bool = False) -> list[Path]:
        """Fetch the files that match, and no others."""
        listing = self.folder / ".fetched" / re.sub(r"\W", "_", pattern)
        if listing.exists():
            paths = [self.folder / name for name in listing.read_text().splitlines()]
            if all(path.exists() for path in paths):
                return paths
        files = self._remote_files(pattern)
        if not files and not optional:
            raise UserError(f"The data set {self.repository} has no {pattern} at revision {self.commit}.")
        paths = [fetch(remote, self.folder / name) for name, remote in files.items()]
        write_file(listing, "\n".join(files))
        return paths

"""The ways in which a benchmark can be fetched. The Snakefile imports this, so HTTP libraries load late."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from refeval.core.digests import digest_of
from refeval.core.errors import UserError, within
from refeval.download import SPLIT_LISTING, Fetched, RemoteFile, refuse_password_in

_HUB_PREFIX = re.compile(r"hf://datasets/|https://huggingface\.co/datasets/")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?/?")
_FILE_ENDING = re.compile(r"\.(jsonl?|[ct]sv|txt|parquet|arrow|xlsx)$", re.IGNORECASE)


class DownloadSource(Protocol):
    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        """Bring the split's files into the cache, unless they are there.

        Without `with_images`, the files that scoring can do without may be left out.
        """
        ...


@dataclass(frozen=True)
class FromHub:
    """Files of a data set on the Hugging Face hub, at one commit."""

    repository: str
    commit: str
    patterns: tuple[str, ...]  # `{split}` stands for the split's name
    image_archive: str | None = None  # unpacked into one folder of its own name, whatever folders it has
    image_patterns: tuple[str, ...] = ()  # files that only a model needs

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        from refeval.download.archives import unpack
        from refeval.download.hub import HubDataset

        dataset = HubDataset(self.repository, self.commit, cache)
        for pattern in (*self.patterns, *(self.image_patterns if with_images else ())):
            dataset.fetch(pattern.format(split=split))
        if self.image_archive:
            archive = dataset.fetch(self.image_archive)[0]
            unpack(archive, archive.with_suffix(""), flat=True)
        return Fetched(dataset.folder, f"{self.repository}@{self.commit}")


def hub_name(source: str) -> tuple[str, str | None] | None:
    """The data set and the revision, if `source` names one and no path of this machine."""
    prefix = _HUB_PREFIX.match(source)
    name = _HUB_NAME.fullmatch(source, prefix.end() if prefix else 0)
    if not name or (not prefix and (_FILE_ENDING.search(name[1]) or Path(source.partition("/")[0]).exists())):
        return None
    return name[1], name[2]


@dataclass(frozen=True)
class NamedDataset:
    """A data set on the hub that a user names. Only the hub knows which files hold a split."""

    repository: str
    revision: str
    subset: str | None = None

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        from refeval.download.hub import fetch_split

        listing = digest_of([self.subset, split], 12) + SPLIT_LISTING
        dataset = fetch_split(self.repository, self.revision, self.subset, split, cache, listing)
        return Fetched(dataset.folder / listing, f"{self.repository}@{dataset.commit}")


@dataclass(frozen=True)
class FromFile:
    remote: RemoteFile
    name: str

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        return Fetched(self.remote.fetch(cache / "datasets" / benchmark / self.name), self.remote.url)


@dataclass(frozen=True)
class FromGitHub:
    """JSON files on GitHub, at one commit. It states no digests, so each is checked to be whole JSON."""

    repository: str
    commit: str
    paths: tuple[str, ...]

    def url(self, path: str) -> str:
        endpoint = os.environ.get("REFEVAL_GITHUB_ENDPOINT") or "https://raw.githubusercontent.com"
        return f"{endpoint.rstrip('/')}/{self.repository}/{self.commit}/{quote(path)}"

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        from refeval.download.http import fetch
        from refeval.files.json_files import read_document

        with within("REFEVAL_GITHUB_ENDPOINT"):
            refuse_password_in(self.url(""))
        folder = cache / "datasets" / self.repository / self.commit
        for path in self.paths:
            fetch(self.url(path), folder / path, lambda part: read_document(part, object))
        return Fetched(folder, f"{self.repository}@{self.commit}")


@dataclass(frozen=True)
class FromZip:
    remote: RemoteFile
    members: str = "*"  # a pattern for those to unpack

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        from refeval.download.archives import check_zip, unpack

        folder = cache / "datasets" / benchmark
        archive = self.remote.fetch(folder / self.remote.url.rpartition("/")[2], check_zip)
        unpack(archive, folder, self.members)
        return Fetched(folder, self.remote.url)


@dataclass(frozen=True)
class ByHand:
    """Files that the user puts into data/<benchmark>."""

    steps: str  # `{folder}` stands for that folder

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        folder = Path("data") / benchmark
        if not folder.is_dir():
            steps = self.steps.format(folder=folder)
            raise UserError(f"{benchmark} must be fetched by hand. {steps}; or name a copy in `source`.")
        return Fetched(folder, None)

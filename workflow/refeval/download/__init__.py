"""Fetching benchmarks, images and weights into the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

HUB_URL = "hf://datasets/"  # then `owner/name@commit/` and a quoted path
PARALLEL_DOWNLOADS = 8
SPLIT_LISTING = ".split-files"  # the ending of a JSON list of a split's files, which lie in its folder


@dataclass(frozen=True)
class RemoteFile:
    url: str
    size: int | None = None
    sha256: str | None = None

    def fetch(self, target: Path, *checks: Callable[[Path], object]) -> Path:
        from refeval.download.http import check_content, fetch

        return fetch(self.url, target, partial(check_content, size=self.size, sha256=self.sha256), *checks)


class Fetched(NamedTuple):
    source: Path
    revision: str | None  # None for files fetched by hand, whose counts are not enforced

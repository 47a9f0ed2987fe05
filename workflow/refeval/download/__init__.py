"""Fetching benchmarks, images and weights into the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import UserError, without_password

HUB_URL = "hf://datasets/"  # then `owner/name@commit/` and a quoted path
PARALLEL_DOWNLOADS = 8
SPLIT_LISTING = ".split-files"  # the ending of a JSON list of a split's files, which lie in its folder


def refuse_password_in(url: str) -> None:
    """A download's URL is stored with each sample, and quoted in errors."""
    if without_password(url) != url:
        raise UserError(
            "the URL holds a password, which would be stored with the results. "
            "Put the host's login and password in ~/.netrc instead."
        )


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

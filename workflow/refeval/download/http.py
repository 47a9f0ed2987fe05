"""Downloads that resume, are checked, and never leave a part that passes for the whole."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import requests
import tenacity
from filelock import FileLock

from refeval.core.digests import file_digest
from refeval.core.errors import UserError
from refeval.core.progress import progress

_ATTEMPTS = 5


@dataclass(frozen=True)
class RemoteFile:
    url: str
    size: int | None = None
    sha256: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


class _TransientError(Exception):
    pass


def _continue_download(remote: RemoteFile, part: Path) -> None:
    offset = part.stat().st_size if part.exists() else 0
    headers = {**remote.headers, "Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(remote.url, headers=headers, stream=True, timeout=(10, 60)) as response:
        status = response.status_code
        if status == 416 and response.headers.get("Content-Range") == f"bytes */{offset}":
            return
        if status == 416:
            part.unlink()
        if status in (408, 416, 429) or status >= 500:
            raise _TransientError(f"HTTP {status}")
        if status not in (200, 206):
            raise UserError(
                f"{remote.url}: HTTP {status}. Fetch it by hand, and name it in `source` or `images`."
            )
        offset = offset if status == 206 else 0  # a server may ignore the range and start over
        total = offset + int(response.headers.get("Content-Length", 0))
        bar = progress(part.stem, total or None, initial=offset, unit="B", unit_scale=True, leave=False)
        with part.open("ab" if offset else "wb") as file, bar:
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))


def _verify(remote: RemoteFile, part: Path, check: Callable[[Path], object] | None) -> None:
    size = part.stat().st_size
    if remote.size is not None and size != remote.size:
        raise UserError(f"it has {size:,} bytes where {remote.size:,} are expected")
    if remote.sha256 and file_digest(part) != remote.sha256:
        raise UserError("its SHA-256 is not the expected one")
    if check:
        check(part)


def fetch(remote: RemoteFile, target: Path, check: Callable[[Path], object] | None = None) -> Path:
    """Bring a file to `target`, unless it is there. `check` raises UserError for a damaged one."""
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    part, lock = (target.with_name(target.name + ending) for ending in (".part", ".lock"))
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((_TransientError, requests.RequestException)),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(0.25),
        reraise=True,
    )
    with FileLock(lock):  # projects may share the cache
        if not target.exists():
            try:
                retrying(_continue_download, remote, part)
            except (_TransientError, requests.RequestException) as error:
                cause = error if isinstance(error, _TransientError) else type(error).__name__
                raise UserError(
                    f"{target.name} could not be fetched from {urlsplit(remote.url).netloc} ({cause}). "
                    "Run again to resume, or name a local copy in `source` or `images`."
                ) from None
            try:
                _verify(remote, part, check)
            except UserError as error:
                part.unlink()
                raise UserError(f"{remote.url} arrived damaged: {error}. Run again to start over.") from None
            part.replace(target)
        lock.unlink(missing_ok=True)  # whoever still waits for it will find the target
    return target

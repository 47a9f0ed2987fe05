"""Downloads that resume, are checked, and never leave a part that passes for the whole."""

import hashlib
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import requests
import tenacity
from filelock import FileLock

from refeval.core.digests import file_digest
from refeval.core.errors import UserError, without_password
from refeval.core.network import TLS_REMEDY, ca_bundle, requested_wait, tls_cause
from refeval.core.progress import progress

_ATTEMPTS = 5  # in a row that bring nothing new
_FIRST_WAIT = 0.25  # seconds; it doubles with each
_WAIT_TO_MENTION = 5

log = logging.getLogger(__name__)


class _TransientError(Exception):
    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    requested = error.wait if isinstance(error, _TransientError) else 0
    return max(requested, tenacity.wait_exponential(_FIRST_WAIT)(state))


def _host_of(url: str) -> str:
    return urlsplit(without_password(url)).netloc


def _get(url: str, headers: Mapping[str, str]) -> requests.Response:
    try:
        return requests.get(url, headers=headers, stream=True, timeout=(10, 60), verify=ca_bundle() or True)
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise
        raise UserError(f"{_host_of(url)}: {tls_cause(error).rstrip('.')}. {TLS_REMEDY}") from None


def _size_of(part: Path) -> int:
    return part.stat().st_size if part.exists() else 0


def _continue_download(url: str, part: Path, headers: Mapping[str, str]) -> None:
    offset = _size_of(part)
    headers = {**headers, "Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with _get(url, headers) as response:
        status = response.status_code
        sent_range = response.headers.get("Content-Range", "")
        if status == 416 and sent_range == f"bytes */{offset}":
            return
        if status == 416 or (status == 206 and not sent_range.startswith(f"bytes {offset}-")):
            part.unlink(missing_ok=True)
            raise _TransientError("the server cannot go on from where the download stopped")
        if status in (408, 429) or status >= 500:
            wait = requested_wait(response.headers)
            if wait >= _WAIT_TO_MENTION:
                log.warning("%s asks for a wait of %.0f s (HTTP %d).", _host_of(url), wait, status)
            raise _TransientError(f"HTTP {status}", wait)
        if status not in (200, 206):
            raise UserError(
                f"{without_password(url)}: HTTP {status}. "
                "Fetch it by hand, and name it in `source` or `images`."
            )
        offset = offset if status == 206 else 0  # a server may ignore the range and start over
        total = offset + int(response.headers.get("Content-Length", 0))
        bar = progress(part.stem, total or None, initial=offset, unit="B", unit_scale=True)
        with part.open("ab" if offset else "wb") as file, bar:
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))


def _download(url: str, part: Path, headers: Mapping[str, str]) -> None:
    """Try for as long as the part grows: a download of many gigabytes may break often."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((_TransientError, requests.RequestException)),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_wait,
        reraise=True,
    )

    def get_further(reached: int) -> bool:
        """Whether the download has ended."""
        try:
            _continue_download(url, part, headers)
        except requests.RequestException:
            if _size_of(part) <= reached:
                raise
            return False
        return True

    while not retrying(get_further, _size_of(part)):
        pass


def _cause_of(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return tls_cause(error)
    return str(error) if isinstance(error, _TransientError) else type(error).__name__


def check_content(
    path: Path, size: int | None = None, sha256: str | None = None, git_blob: str | None = None
) -> None:
    """Against whatever the publisher states. For a small file the hub states only git's digest."""
    found = path.stat().st_size
    if size is not None and found != size:
        raise UserError(f"it has {found:,} bytes where {size:,} are expected")
    if sha256 and file_digest(path) != sha256:
        raise UserError("its SHA-256 is not the expected one")
    if git_blob:
        blob = b"blob %d\0" % found + path.read_bytes()
        if hashlib.sha1(blob, usedforsecurity=False).hexdigest() != git_blob:
            raise UserError("its git digest is not the expected one")


def fetch(
    url: str, target: Path, *checks: Callable[[Path], object], headers: Mapping[str, str] | None = None
) -> Path:
    """Bring a file to `target`, unless it is there. Each check raises UserError for a damaged one."""
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    part, lock = (target.with_name(target.name + ending) for ending in (".part", ".lock"))
    with FileLock(lock):  # projects may share the cache
        if not target.exists():
            try:
                _download(url, part, headers or {})
            except (_TransientError, requests.RequestException) as error:
                raise UserError(
                    f"{target.name} could not be fetched from {_host_of(url)} "
                    f"({_cause_of(error)}). Run again to resume, or name a local copy in `source` or "
                    "`images`."
                ) from None
            try:
                for check in checks:
                    check(part)
            except UserError as error:
                part.unlink()
                cause = str(error).removeprefix(f"{part}: ").partition(". ")[0].rstrip(".")
                raise UserError(
                    f"{without_password(url)} arrived damaged: {cause}. Run again to start over."
                ) from None
            part.replace(target)
        lock.unlink(missing_ok=True)  # whoever still waits for it will find the target
    return target

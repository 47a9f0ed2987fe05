"""What downloads and requests to a model share: certificates, and waiting when a server asks for it."""

import contextlib
import email.utils
import math
import os
import re
import ssl
import time
from collections.abc import Mapping
from pathlib import Path

from refeval.core.errors import UserError

# Each HTTP library reads another of these. Any of them serves all.
_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
TLS_REMEDY = "For a private certificate authority, put the path of its PEM file in SSL_CERT_FILE."


def _bundles() -> list[Path]:
    return [Path(value) for name in _VARIABLES if (value := os.environ.get(name)) and Path(value).exists()]


def ca_bundle() -> str | None:
    """The file of trusted certificates that the user has named, if any."""
    return next(map(str, _bundles()), None)


def share_ca_bundle() -> None:
    """Pass the certificates on to libraries that read only the environment.

    Call it before their first use.
    """
    if (bundle := ca_bundle()) and Path(bundle).is_file():
        # The hub's client before 1.0 reads the second.
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            os.environ.setdefault(name, bundle)


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those of each of the variables."""
    context = ssl.create_default_context()
    for bundle in _bundles():
        try:
            context.load_verify_locations(*((None, bundle) if bundle.is_dir() else (bundle,)))
        except OSError as error:
            raise UserError(f"{bundle}: not a PEM file of certificates ({error.strerror}).") from None
    return context


def tls_cause(error: BaseException) -> str:
    """OpenSSL's own words, from the layers that HTTP libraries wrap around them."""
    found = re.search(r"\[SSL(?::[^\]]*)?\] (.+?) \(_ssl\.c", str(error))
    return f"TLS: {found[1] if found else str(error)[:200]}"


# How long a server asks to be left alone.

_LONGEST_WAIT = 900.0
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|s|m(?!illi)|h)"  # as in 1m30s, 20ms or 7 seconds
_STATED_WAIT = re.compile(rf"(?:retry|try again) (?:in|after) ((?:{_AMOUNT})+)", re.IGNORECASE)
# The Hugging Face hub's header: no request is left, and the window ends in `t` seconds.
_SPENT_WINDOW = re.compile(r"\br=0\s*;\s*t=(\d+)")


def _stated_seconds(headers: Mapping[str, str], complaint: str) -> float:
    if "retry-after-ms" in headers:
        return float(headers["retry-after-ms"]) / 1000
    if stated := headers.get("Retry-After"):
        is_date = any(character.isalpha() for character in stated)
        return (
            email.utils.parsedate_to_datetime(stated).timestamp() - time.time() if is_date else float(stated)
        )
    if window := _SPENT_WINDOW.search(headers.get("RateLimit", "")):
        return float(window[1]) + 1  # it is rounded down
    if match := _STATED_WAIT.search(complaint):
        return sum(
            float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_AMOUNT, match[1].lower())
        )
    return 0.0


def requested_wait(headers: Mapping[str, str], complaint: str = "") -> float:
    """In seconds: from retry-after-ms, Retry-After (seconds or a date), RateLimit or the error's text."""
    seconds = 0.0
    with contextlib.suppress(ValueError, OverflowError):
        seconds = _stated_seconds(headers, complaint)
    return min(max(seconds, 0.0), _LONGEST_WAIT) if math.isfinite(seconds) else 0.0

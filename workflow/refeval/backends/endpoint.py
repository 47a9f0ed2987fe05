"""Where requests go, and the key that goes with them."""

import json
import os
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

from refeval.core.errors import UserError


class Endpoint(NamedTuple):
    """Where a job's requests go."""

    url: str
    model: str  # the name that the server knows it by
    origin: str  # what the journal notes as the source of an answer
    check_alive: Callable[[], None] = lambda: None  # raises UserError if the server is known to be gone


def check_url(url: str) -> None:
    """The URL is written to logs and the journal, so it is never quoted before it is known to be clean."""
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if not is_http:
        raise UserError("must be a URL such as http://localhost:8000/v1.")
    names = " ".join(name for name, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or re.search("key|token|secret|sig|password|auth", names, re.IGNORECASE):
        raise UserError("holds a key or a password, which would reach the logs. Use `api_key_env`.")


# The API key: read from the environment, and kept out of everything that is written down.

_HIDDEN = "[key]"
# Anything shorter is a stand-in such as "EMPTY" or "1", and hiding it would damage answers.
_SHORTEST_SECRET = 8


class Key:
    def __init__(self, variable: str | None) -> None:
        self.value = os.environ.get(variable, "").strip() if variable else ""
        if variable and not self.value:
            raise UserError(
                f"The variable {variable} (`api_key_env`) is not set. Export the key, and run again."
            )
        if not (self.value.isascii() and self.value.isprintable()):
            raise UserError(
                f"The variable {variable} holds characters that no key has. Export the key alone."
            )
        spellings = {self.value, quote(self.value, safe=""), json.dumps(self.value)[1:-1]}
        spellings.add(self.value.replace("/", "\\/"))
        self._pattern = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))

    def hidden_in(self, text: str) -> str:
        """Servers echo keys in errors, whole or in JSON or URL spelling."""
        return self._pattern.sub(_HIDDEN, text) if len(self.value) >= _SHORTEST_SECRET else text

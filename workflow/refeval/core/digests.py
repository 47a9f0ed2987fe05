"""Digests that name content."""

import hashlib
import json
from pathlib import Path


def digest_of(value: object, length: int = 32) -> str:
    """Digest plain data. Journal keys rest on this, so its result for a value must never change."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seeded_rank(seed: int, name: str) -> bytes:
    """Shuffles names, the same way whichever other names are there."""
    return hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()

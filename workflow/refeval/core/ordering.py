"""Sort keys."""

import hashlib
import re


def seeded_rank(seed: int, name: str) -> bytes:
    """Shuffles names, the same way whichever other names are there."""
    return hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest()


def natural_order(name: str) -> list[tuple[bool, int, str]]:
    """Puts step-900 before step-1000."""
    parts = re.findall(r"([0-9]{1,18})|(.)", name, re.DOTALL)
    return [(not digits, int(digits or 0), letter) for digits, letter in parts]

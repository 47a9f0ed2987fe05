"""Users' names: as file names, in lists, in order, and with their versions."""

import math
import re
from collections.abc import Container, Iterable, Mapping

from refeval.core.digests import digest_of

# COCO's 2014 and 2017 files are named differently, and number an image alike.
COCO_NAME = re.compile(r"(?<![0-9A-Za-z])(0\d{11})(?![0-9A-Za-z])")
_MOST_NAMED = 4


def coco_id(name: str) -> int | None:
    match = COCO_NAME.search(name)
    return int(match[1]) if match else None


def slug(name: str) -> str:
    """A name that is safe as a folder and on a command line. Plain names stay as they are."""
    safe = re.sub(r"[^A-Za-z0-9._+-]+", "_", name).lstrip(".+-")[:80]
    return name if safe == name else f"{safe}-{digest_of(name, 6)}".lstrip("-")


def split_at_commas(names: Iterable[str], known: Container[str] = ()) -> list[str]:
    """`a,b` is two names, unless it is a known one."""
    parts = (part for name in names for part in ([name] if name in known else name.split(",")))
    return list(dict.fromkeys(part if part in known else part.strip() for part in parts))


def first_names(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = len(unique) - _MOST_NAMED
    return ", ".join(unique[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def data_id(digest: str, partition: str, image_set: str = "") -> str:
    """Tells apart the data that one label has stood for."""
    return digest_of([digest, partition, image_set] if image_set else [digest, partition])


def answered(counts: Mapping[str, int]) -> int:
    return counts["samples"] - counts.get("missing", 0)


def claim_to_name(counts: Mapping[str, int], *, is_partial: bool) -> float:
    """A name goes to the latest run with the greatest claim, so that no trial takes it from a whole run."""
    return answered(counts) if is_partial or counts.get("missing") else math.inf


def version_tag(version_id: str) -> str:
    """Follows a name that has since been used for other settings, or other data."""
    return f"@{version_id[:6]}"


def natural_order(name: str) -> list[tuple[bool, int, str]]:
    """Puts step-900 before step-1000."""
    parts = re.findall(r"([0-9]{1,18})|(.)", name, re.DOTALL)
    return [(not digits, int(digits or 0), letter) for digits, letter in parts]


def as_number(name: str) -> int | str:
    """An id as other programs' files have it, since they join on the type too."""
    return int(name) if re.fullmatch("0|[1-9][0-9]{0,14}", name) else name

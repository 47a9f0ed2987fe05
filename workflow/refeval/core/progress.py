"""Progress bars that also suit a log file."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(label: str, total: int | None = None, **options: Any) -> "tqdm[Any]":
    """A bar with the time left. Quick work shows none, and a log gets a line now and then."""
    interval = 0.5 if sys.stderr.isatty() else 15
    return tqdm(desc=label, total=total, delay=1, mininterval=interval, miniters=1, smoothing=0, **options)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return progress(label, total, iterable=items)

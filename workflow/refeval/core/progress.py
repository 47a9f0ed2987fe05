"""Progress bars that also suit a log file."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 30


class _WholeLines:
    """In a log, a bar that returns to the start of its line would run into the others'."""

    def write(self, text: str) -> None:
        if text.strip():
            sys.stderr.write(text.strip() + "\n")

    def flush(self) -> None:
        sys.stderr.flush()


def progress(label: str, total: int | None = None, **options: Any) -> "tqdm[Any]":
    """A bar with the time left. Quick work shows none, and a log gets a line now and then."""
    from tqdm import tqdm  # slow to import, and many jobs have no bar

    if sys.stderr.isatty():
        shown: dict[str, Any] = {"delay": 1, "mininterval": 0.5}
    else:
        shown = {
            "delay": _SECONDS_BETWEEN_LINES,
            "mininterval": _SECONDS_BETWEEN_LINES,
            "file": _WholeLines(),
            "ncols": 0,
        }
    shown |= {**options, "leave": False}
    return tqdm(desc=label, total=total, miniters=1, smoothing=0, **shown)


def tracked(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return progress(label, total, iterable=items)

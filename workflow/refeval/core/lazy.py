"""Keeping a short process short: late imports, and few passes of the garbage collector."""

import atexit
import gc
import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Lazy:
    """The function `module:name`, imported when it is first called.

    The Snakefile loads every benchmark and backend, and must not wait for numpy or PyTorch.
    """

    reference: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return pkgutil.resolve_name(self.reference)(*arguments, **keywords)


def collect_garbage_rarely() -> None:
    """For a process of our own. Walking its modules and records again and again, and once more at its exit,
    would be a tenth of a short job."""
    gc.freeze()
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)

"""Naming a function without importing it."""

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

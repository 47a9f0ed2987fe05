"""The backends. Each is a `Backend` class in a package of its own, and is found without being listed.

The Snakefile imports each package's `__init__`, which therefore uses the standard library only.
"""

from functools import partial
from typing import Any

from refeval.backends.base import Backend
from refeval.core.registry import Registry, declared_in


def _name_of(part: object) -> str | None:
    return getattr(part, "backend", None) if isinstance(part, type) and issubclass(part, Backend) else None


_declared = partial(declared_in, __name__)
BACKENDS: Registry[type[Backend]] = Registry("backends", _declared, _name_of, likely=_declared)


def model_entry(backend: str, **keys: Any) -> Backend:
    """From values that have passed the schema."""
    return BACKENDS[backend](**keys)

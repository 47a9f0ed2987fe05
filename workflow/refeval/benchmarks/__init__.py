"""The benchmarks. Each is a `Benchmark` in a package of its own, and is found without being listed.

The Snakefile imports each package's `__init__`, which therefore uses the standard library only and
names its reader and scorer with `Lazy`.
"""

from functools import partial

from refeval.benchmarks.base import Benchmark
from refeval.core.registry import Registry, declared_in


def _name_of(part: object) -> str | None:
    return part.name if isinstance(part, Benchmark) else None


_declared = partial(declared_in, __name__)
BENCHMARKS: Registry[Benchmark] = Registry("benchmarks", _declared, _name_of, likely=_declared)

"""Measure how well vision-language models ground referring expressions."""

import importlib
from typing import TYPE_CHECKING, Any

from refeval.core.errors import UserError
from refeval.core.notes import ScoreWarning
from refeval.version import __version__

if TYPE_CHECKING:
    from refeval.api.bundling import bundle, import_runs, verify
    from refeval.api.comparing import compare
    from refeval.api.evaluating import evaluate
    from refeval.api.evaluator import Evaluator
    from refeval.api.listing import forget, listing
    from refeval.api.overlapping import overlap
    from refeval.api.parsing import parse
    from refeval.api.plotting import plot
    from refeval.api.probing import probe
    from refeval.api.results import Result, load_results
    from refeval.api.rewards import reward
    from refeval.api.running import init, run
    from refeval.api.scoring import score
    from refeval.api.tabulating import methods, table
    from refeval.api.viewing import report, samples, view

__all__ = [
    "Evaluator",
    "Result",
    "ScoreWarning",
    "UserError",
    "__version__",
    "bundle",
    "compare",
    "evaluate",
    "forget",
    "import_runs",
    "init",
    "listing",
    "load_results",
    "methods",
    "overlap",
    "parse",
    "plot",
    "probe",
    "report",
    "reward",
    "run",
    "samples",
    "score",
    "table",
    "verify",
    "view",
]

_MODULES = {
    "evaluate": "evaluating",
    **dict.fromkeys(("init", "run"), "running"),
    **dict.fromkeys(("Result", "load_results"), "results"),
    "Evaluator": "evaluator",
    "overlap": "overlapping",
    "parse": "parsing",
    "plot": "plotting",
    "probe": "probing",
    "reward": "rewards",
    "score": "scoring",
    "compare": "comparing",
    **dict.fromkeys(("forget", "listing"), "listing"),
    **dict.fromkeys(("methods", "table"), "tabulating"),
    **dict.fromkeys(("bundle", "import_runs", "verify"), "bundling"),
    **dict.fromkeys(("report", "samples", "view"), "viewing"),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Import on first use: the Snakefile and every job import this package, and need none of these."""
    name = "listing" if name == "list" else name  # the command's name, kept out of `__all__`
    if name not in _MODULES:
        raise AttributeError(f"module 'refeval' has no attribute {name!r}")
    return getattr(importlib.import_module(f"refeval.api.{_MODULES[name]}"), name)

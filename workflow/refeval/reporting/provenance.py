"""provenance.json: what it takes to make these results again."""

from collections.abc import Sequence
from typing import Any

from refeval.backends.base import Backend
from refeval.config.plan import Plan
from refeval.config.runs import plugins_of
from refeval.core.summaries import RESULTS_FORMAT
from refeval.store.keeping import package_versions
from refeval.store.runs import KeptRun

_PACKAGES = [
    "snakemake",
    "datasets",
    "huggingface-hub",
    "numpy",
    "pandas",
    "pyarrow",
    "pillow",
    "pycocotools",
    "pycocoevalcap",
    "aiohttp",
    "msgspec",
    "torch",
    "transformers",
]


def _model(entry: Backend, protocol: str, runs: Sequence[KeptRun]) -> dict[str, Any]:
    results = [run.result for run in runs if run.result.model == entry.name]
    return {
        "settings": entry.answer_settings(protocol),
        "served_models": sorted({name for result in results for name in result.served_models}),
        "answered_by": sorted({url for result in results for url in result.urls}),
    }


def provenance(plan: Plan, runs: Sequence[KeptRun]) -> dict[str, Any]:
    config = plan.config
    return {
        "format": RESULTS_FORMAT,
        "config": config.values(),
        "packages": package_versions(_PACKAGES)
        | {p.package: p.version for run in plan.runs for p in plugins_of(run)},
        "data": list({run.split_name: run.result.data for run in runs}.values()),
        "models": {entry.name: _model(entry, config.protocol, runs) for entry in config.models},
        "weights": {name: found for run in runs for name, found in run.record.model.weights.items()},
        "signatures": {str(run): run.result.signature for run in runs},
    }

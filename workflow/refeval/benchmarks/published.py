"""Published scores, from each benchmark's TOML file, and finding a model's rows among them.

A file has `[[tables]]`. A table's `columns` names a list under `[columns]`, which holds what differs from
the table's `fixed` fields. A row has one percentage a column, or nan. `second_hand` marks scores that
were read in a third party's copy. An average that is published without its splits has the split `average`,
and the average's name as its benchmark.
"""

import functools
import math
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from refeval.benchmarks import BENCHMARKS


@dataclass(frozen=True, kw_only=True)
class Published:
    model: str
    benchmark: str
    split: str = "test"
    task: str
    group: str = "all"
    metric: str
    percent: float
    source: str
    second_hand: bool
    caveat: str | None


def _read(path: Path) -> tuple[Published, ...]:
    document = tomllib.loads(path.read_text("utf-8"))
    return tuple(
        Published(
            model=model,
            percent=percent,
            source=table["source"],
            second_hand=table.get("second_hand", False),
            caveat=table.get("caveat"),
            **table["fixed"] | column,
        )
        for table in document["tables"]
        for model, row in table["rows"].items()
        for column, percent in zip(document["columns"][table["columns"]], row, strict=True)
        if not math.isnan(percent)
    )


@functools.cache
def published_scores() -> tuple[Published, ...]:
    files = dict.fromkeys(benchmark.published for benchmark in BENCHMARKS.working() if benchmark.published)
    return tuple(score for file in files for score in _read(file))


def published_models() -> list[str]:
    return sorted({score.model for score in published_scores()})


def _bare(name: str) -> str:
    """`Qwen/Qwen2.5-VL-7B-Instruct` and `qwen2_5-vl-7b` name one model."""
    return re.sub(r"(instruct|hf)+$", "", re.sub(r"[^a-z0-9]", "", name.rpartition("/")[2].lower()))


@functools.cache
def _by_bare_name() -> list[tuple[str, Published]]:
    return [(_bare(score.model), score) for score in published_scores()]


def published_for(*models: str) -> list[Published]:
    """The scores of the model that goes by any of these names."""
    names = set(map(_bare, models))
    return [score for name, score in _by_bare_name() if name in names]

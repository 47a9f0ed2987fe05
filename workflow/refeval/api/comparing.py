"""`refeval compare`."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa

from refeval.api.results import Result
from refeval.api.scoring import score
from refeval.core.errors import UserError, excerpt
from refeval.core.records import Sample
from refeval.core.summaries import Case, RunResult
from refeval.reports.averages import ScoredSamples
from refeval.reports.comparison import Difference, differences
from refeval.reports.summary import warning_lines
from refeval.store.query import all_runs, find_runs
from refeval.store.runs import VALUE_PREFIX, Headlines

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _InMemory:
    """A scored file, which reads like a kept run."""

    result: RunResult
    cases: Sequence[Case]
    seed: int
    has_samples: bool = True

    @cached_property
    def samples(self) -> list[Sample]:
        return [case.sample for case in self.cases]

    @cached_property
    def headlines(self) -> Headlines:
        scored = [case.result for case in self.cases]
        ids, images, outcomes = (
            [getattr(row, name) for row in scored] for name in ("id", "image", "outcome")
        )
        return Headlines(ids, images, outcomes, np.array([row.headline for row in scored]))

    def columns(self, *names: str) -> pa.Table:
        if names == ("prediction",):
            return pa.table({"prediction": [msgspec.json.encode(case.prediction) for case in self.cases]})
        metrics = (name.removeprefix(VALUE_PREFIX) for name in names)
        values = [pa.array([case.result.values.get(m) for case in self.cases], pa.float64()) for m in metrics]
        return pa.table(values, names=list(names))


def _scored_file(path: str | Path, filters: dict[str, Any], keys: dict[str, Any]) -> list[ScoredSamples]:
    if filters["benchmark"] is None:
        raise UserError(f"{path} is a file, so name its benchmark with --benchmark, as for `refeval score`.")
    scored: Result = score(predictions=path, **filters, **keys)
    return [_InMemory(scored.runs[0], scored.cases[0], keys.get("seed", 0))]


def compared(
    a: str | Path,
    b: str | Path,
    *,
    metric: str | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
    **score_keys: Any,
) -> tuple[list[Difference], list[Difference]]:
    """By split, and overall. A kept model's name goes before a file of the same name."""
    filters: dict[str, Any] = {"benchmark": benchmark, "split": split, "task": task}
    kept = {run.result.model for run in all_runs(project)}
    files = [given for given in (a, b) if given not in kept and Path(given).is_file()]
    for given in (a, b):
        if given not in kept and given not in files and (not kept or isinstance(given, Path)):
            raise UserError(f"{excerpt(str(given), 200)} is neither a file nor a model of a kept run.")
    if score_keys and not files:
        flags = ", ".join("--" + name.replace("_", "-") for name in score_keys)
        raise UserError(f"{flags}: only a predictions file is scored here. A kept run has its own settings.")
    sides: list[Sequence[ScoredSamples]] = [
        _scored_file(given, filters, score_keys)
        if given in files
        else find_runs([str(given)], **filters, project=project)
        for given in (a, b)
    ]
    found = differences(sides[0], sides[1], metric)
    shown = {(row.split, row.task) for row in found[0]}
    results = [run.result for side in sides for run in side]
    for line in warning_lines([r for r in results if (r.data.split, r.data.task) in shown]):
        log.warning("%s", line)
    return found


def as_dict(row: Difference) -> dict[str, Any]:
    return dataclasses.asdict(row) | {"groups": [group._asdict() for group in row.groups]}


def compare(
    a: str | Path,
    b: str | Path,
    *,
    metric: str | None = None,
    overall: bool = False,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
    **score_keys: Any,
) -> "pd.DataFrame":
    """Compare two models, sample by sample, on each split that both have.

    Args:
        a, b: Each is the model of kept runs, or a predictions file.
        metric: By default each split's headline.
        overall: Add a row for the mean of the splits.
        benchmark, split, task: Only these runs. For a file, what it is scored on.
        project: The folder that keeps the runs.
        **score_keys: For a file, further arguments of `score`, such as `source` and `family`.

    Returns:
        A row a split, with `a`, `b`, `difference` and its `ci_low` and `ci_high` as fractions, `p`,
        `verdict`, `only_a`, `only_b`, `n`, the `groups` that moved most, and `notes` on what is not alike.

    Raises:
        UserError: If no split can be compared.
    """
    import pandas as pd

    by_split, means = compared(
        a, b, metric=metric, benchmark=benchmark, split=split, task=task, project=project, **score_keys
    )
    return pd.DataFrame(map(as_dict, [*by_split, *(means if overall else ())]))

"""`refeval compare`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.api.inputs import Names, listed
from refeval.api.scoring import score
from refeval.core.errors import UserError, excerpt
from refeval.reports.comparison import Difference, differences
from refeval.reports.summary import log_warnings
from refeval.store.runs import KeptRun, RunInMemory
from refeval.store.selection import RunQuery

if TYPE_CHECKING:
    import pandas as pd


def _scored_file(path: str | Path, filters: dict[str, Any], keys: dict[str, Any]) -> KeptRun:
    if filters["benchmark"] is None:
        raise UserError(f"{path} is a file, so name its `benchmark`, as for `refeval score`.")
    scored = score(predictions=path, **filters, **keys)
    return RunInMemory.of(scored.runs[0], scored.cases[0], keys.get("seed", 0))


def compared(
    a: str | Path,
    b: str | Path,
    *,
    metric: str | None = None,
    group: Names = (),
    word: str | None = None,
    exclude: str | Path | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
    **score_keys: Any,
) -> tuple[list[Difference], list[Difference]]:
    """The differences by split, and overall. A name is a kept model's if there is one, and else a file's."""
    filters: dict[str, Any] = {"benchmark": benchmark, "split": split, "task": task}
    query = RunQuery(
        **filters,
        exclude=exclude,
        word=word,
        metrics=listed(metric or ()),
        groups=listed(group),
        intervals=False,
        project=project,
    )
    kept = {run.result.model for run in query.kept}
    files = [given for given in (a, b) if given not in kept and Path(given).is_file()]
    for given in (a, b):
        if given not in kept and given not in files and (not kept or isinstance(given, Path)):
            raise UserError(f"{excerpt(str(given), 200)} is neither a file nor a model of a kept run.")
    if score_keys and not files:
        flags = ", ".join("--" + name.replace("_", "-") for name in score_keys)
        raise UserError(f"{flags}: only a predictions file is scored here. A kept run has its own settings.")
    scored = {given: _scored_file(given, filters, score_keys | {"project": project}) for given in files}
    query.unkept = list(scored.values())
    sides = [
        query.narrow([scored[given]]) if given in files else query.runs([str(given)]) for given in (a, b)
    ]
    found = differences(sides[0], sides[1], metric, listed(group))
    shown = {(row.split, row.task) for row in found[0]}
    results = [run.result for side in sides for run in side]
    log_warnings([r for r in results if (r.data.split, r.data.task) in shown])
    return found


def as_dict(row: Difference) -> dict[str, Any]:
    return dataclasses.asdict(row) | {"groups": [group._asdict() for group in row.groups]}


def compare(
    a: str | Path,
    b: str | Path,
    *,
    metric: str | None = None,
    group: Names = (),
    word: str | None = None,
    exclude: str | Path | None = None,
    overall: bool = False,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
    **score_keys: Any,
) -> "pd.DataFrame":
    """Compare two models, sample by sample, on each split that both have.

    Args:
        a, b: Each is the model of kept runs, a mean such as `ours=s1,s2,s3`, or a predictions file.
        metric: By default each split's headline.
        group: One or several, in place of the whole split.
        word, exclude: Only these samples, as for `table`.
        overall: Add a row for the mean of the splits.
        benchmark, split, task: Only these runs. For a file, what it is scored on.
        project: The folder that keeps the runs.
        **score_keys: For a file, further arguments of `score`, such as `source` and `family`.

    Returns:
        A row a split and `group`, with `a`, `b`, `difference` and its `ci_low` and `ci_high` as fractions,
        `p`, `verdict`, `only_a`, `only_b`, `n`, the `groups` that moved most, and `notes` on what is not
        alike.

    Raises:
        UserError: If no split can be compared.
    """
    import pandas as pd

    by_split, means = compared(
        a,
        b,
        metric=metric,
        group=group,
        word=word,
        exclude=exclude,
        benchmark=benchmark,
        split=split,
        task=task,
        project=project,
        **score_keys,
    )
    return pd.DataFrame(map(as_dict, [*by_split, *(means if overall else ())]))

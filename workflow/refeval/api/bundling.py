"""`refeval bundle`, `refeval verify` and `refeval import`."""

import logging
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.api.inputs import Names, listed
from refeval.core.errors import UserError
from refeval.scoring.scores import is_partial
from refeval.store.bundles import is_bundle, write_bundle
from refeval.store.importing import Imported, import_bundle
from refeval.store.query import find_runs
from refeval.store.verifying import Verdict, verify_bundle

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def bundle(
    file: str | Path,
    models: Names = (),
    *more_models: str,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> Path:
    """Write kept runs into one file, from which anyone can parse and score their raw answers again.

    It holds no image, key, local path, server address or user name.

    Args:
        file: The zip file to write.
        models, *more_models: By default all.
        benchmark, split, task: Only these runs.
        project: The folder that keeps the runs.

    Returns:
        The file's path.

    Raises:
        UserError: If a name matches nothing.
    """
    path = Path(file)
    if path.suffix.lower() != ".zip":  # else a forgotten file name would turn a model's into one
        raise UserError(f"{path}: the bundle's name comes first, and ends in .zip.")
    if zipfile.is_zipfile(path) and not is_bundle(path):
        raise UserError(f"{path} exists, and is no bundle. It is left as it is; choose another name.")
    runs = find_runs(
        listed(models, more_models), benchmark=benchmark, split=split, task=task, project=project
    )
    whole = [run for run in runs if run.has_samples and run.record.scored_as]
    if lacking := "; ".join(str(run) for run in runs if run not in whole):
        cause = f"The answers or settings of {lacking} were not kept. Run that again; no request is repeated."
        if not whole:
            raise UserError(cause)
        log.warning("Warning: %s The bundle has the rest.", cause)
    write_bundle(path, whole)
    return path


def verdict_row(verdict: Verdict) -> dict[str, Any]:
    run, again = verdict.run, verdict.again and verdict.again.score(verdict.run.headline)
    recorded = next((s for s in run.scores if (s.group, s.metric) == ("all", run.headline)), None)
    return {
        "model": run.model,
        "benchmark": run.data.label,
        "split": run.data.split,
        "task": run.data.task,
        "metric": run.headline,
        "recorded": recorded.value if recorded else None,
        "value": again.value if again else None,
        "partial": verdict.again.partial if verdict.again else is_partial(run.data, run.data.samples),
        "scores": len(run.scores),
        "reproduced": verdict.state == "reproduced",
        "state": verdict.state,
        "problems": verdict.problems,
        "notes": verdict.notes,
    }


def verify(file: str | Path) -> "pd.DataFrame":
    """Parse and score a bundle's answers again, with no model, image or network.

    Args:
        file: What `bundle` wrote.

    Returns:
        A row a run, with the `recorded` headline score and its `value` now. The bundle holds if the column
        `reproduced` is true throughout; `problems` names each score that differs.

    Raises:
        UserError: If the file is no bundle, or is past a limit.
    """
    import pandas as pd

    return pd.DataFrame(map(verdict_row, verify_bundle(Path(file))))


def imported_row(imported: Imported) -> dict[str, Any]:
    run = imported.run
    return {
        "model": imported.model,
        "in_bundle": run.model,
        "benchmark": imported.label,
        "split": run.data.split,
        "task": run.data.task,
        "state": "imported" if imported.is_new else "kept already",
    }


def import_runs(file: str | Path, *, project: str | Path = ".") -> "pd.DataFrame":
    """Verify a bundle, and make its runs kept runs. No run that is kept here is replaced or renamed.

    Args:
        file: What `bundle` wrote.
        project: The folder that keeps the runs.

    Returns:
        A row a run, whose `state` is `imported` or `kept already`. Its `model` is its name here: like
        `ours@3fa2c1`, where its name `in_bundle` stands for another model.

    Raises:
        UserError: If the file is no bundle, or any run is not reproduced. Nothing is kept then.
    """
    import pandas as pd

    return pd.DataFrame(map(imported_row, import_bundle(Path(file), Path(project))))

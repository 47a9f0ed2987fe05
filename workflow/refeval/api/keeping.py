"""Keeping a run whose answers were made outside the workflow."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from refeval.api.results import Result
from refeval.backends.base import Backend
from refeval.backends.predictions import Predictions
from refeval.core.names import answered
from refeval.scoring.scores import ScoredRun
from refeval.store.keeping import keep_run
from refeval.store.query import all_runs
from refeval.store.rereading import read_alike
from refeval.store.runs import KeptRun

log = logging.getLogger(__name__)


def _warn_if_name_reused(run: KeptRun, earlier: list[KeptRun]) -> None:
    """A name that is used again must not change a table in silence."""
    rivals = [
        old
        for old in earlier
        if (str(old), old.result.data.id) == (str(run), run.result.data.id) and old.folder != run.folder
    ]
    if not rivals:
        return
    if answered(rivals[0].result.counts) > answered(run.result.counts):
        outcome = "That one has more answers, so it still counts. Give this one a name of its own."
    elif rivals[0].record.model.id != run.record.model.id:
        outcome = "That one was read with other settings, and is now shown with @ and an id after its name."
    else:
        outcome = "This one counts from now on; `refeval list runs` shows that one as superseded."
    log.warning("A run of %s was kept before. %s", run, outcome)


def kept_result(folders: Sequence[Path]) -> Result:
    """From the store, where a model's other runs may have changed how these are read."""
    runs = list(map(KeptRun.open, folders))
    return Result([run.result for run in runs], cases=[list(run.cases()) for run in runs])


def keep_given(model: Backend, scored: ScoredRun, trackers: Sequence[str], project: Path) -> Path:
    """Keep a run under the backend `predictions`, since its answers came from no request of ours."""
    common = {field.name: getattr(model, field.name) for field in dataclasses.fields(Backend)}
    earlier = [run for run in all_runs(project) if run.state == "finished"]
    folder = keep_run(Predictions(**common, files=()), scored, project=project)
    _warn_if_name_reused(KeptRun.open(folder), earlier)
    changed = read_alike([folder])
    if trackers:
        from refeval.reports.tracking import send_scores

        send_scores([*changed, folder], trackers)
    return folder

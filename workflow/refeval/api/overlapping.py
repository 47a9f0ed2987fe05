"""`refeval overlap`: checking a training list against the images of all kept runs."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from refeval.api.results import load_results
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.files.atomic import write_file
from refeval.reports.summary import log_warnings
from refeval.store.narrowing import Part, Wanted, narrowed
from refeval.store.query import all_runs, runs_with_results
from refeval.store.runs import KeptRun
from refeval.store.training_lists import TrainingList

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SeenAndUnseen:
    """A run's headline score on the images in the list, and on the others. None where there are none."""

    model: str
    task: str
    metric: str
    seen: float | None
    unseen: float | None
    n_seen: int
    n_unseen: int


@dataclass(frozen=True)
class Overlap:
    """One split, over all the runs on it."""

    benchmark: str
    partition: str
    split: str
    evaluated: int  # the images that could be checked
    shared: list[str]  # those of them that are in the list
    not_checked: list[str]  # the runs whose images are unknown
    clear: bool
    scores: list[SeenAndUnseen]


def _has_the_samples_of(run: KeptRun, other: KeptRun) -> bool:
    """Whether `run` shows which images `other` had, of which only the scores are left."""

    def draw(of: KeptRun) -> tuple[object, ...]:
        return (of.record.split["limit"], of.seed, of.result.counts["samples"])

    is_same_data = run.result.data.digest == other.result.data.digest
    return run.has_samples and is_same_data and (not run.result.partial or draw(run) == draw(other))


def _score_on(run: KeptRun, part: Part) -> float | None:
    if not part.samples:
        return None
    score = (run if part.kept.all() else narrowed(run, part, Wanted(intervals=False))).result.score()
    return score.value if score else None


def _seen_and_unseen(runs: Sequence[KeptRun], shared: set[str]) -> Iterator[SeenAndUnseen]:
    parts: dict[Path, list[Part]] = {}
    for run in (run for run in runs if run.state == "finished" and run.has_samples):
        if run.samples_path not in parts:
            is_seen = np.array([sample.image in shared for sample in run.samples])
            parts[run.samples_path] = [Part(run.samples, flags, {}, []) for flags in (is_seen, ~is_seen)]
        (seen, unseen), result = parts[run.samples_path], run.result
        scores = (_score_on(run, seen), _score_on(run, unseen))
        counts = (len(seen.samples), len(unseen.samples))
        yield SeenAndUnseen(result.model, result.data.task, result.headline, *scores, *counts)


def _overlap(runs: Sequence[KeptRun], listed: TrainingList) -> Overlap:
    data = runs[0].result.data
    files: dict[str, Path | None] = {}
    for run in {run.samples_path: run for run in runs if run.has_samples}.values():
        for sample in run.samples:
            if not files.get(sample.image):
                files[sample.image] = run.project / sample.path if sample.path else None
    shared = [image for image, file in files.items() if listed.holds(image, file)]
    unknown = [
        str(run)
        for run in runs
        if not run.has_samples and not any(_has_the_samples_of(other, run) for other in runs)
    ]
    is_clear = not (shared or unknown or listed.nameless)
    scores = list(_seen_and_unseen(runs, set(shared)))
    return Overlap(data.label, data.partition, data.split, len(files), shared, unknown, is_clear, scores)


def _export(file: Path, found: Sequence[Overlap], training_list: Path, runs: Sequence[KeptRun]) -> None:
    """Only an earlier export is replaced."""
    if file.exists():
        known = {sample.image for run in runs if run.has_samples for sample in run.samples}
        lines = file.read_bytes().decode(errors="replace").splitlines() if file.is_file() else ["/"]
        if file.samefile(training_list) or not known.issuperset(lines):
            raise UserError(f"{file} exists, is no earlier export, and is left as it is. Give another name.")
    write_file(file, "".join(f"{image}\n" for image in sorted({i for row in found for i in row.shared})))


def overlaps(training_list: Path, project: Path, export: str | Path | None = None) -> list[Overlap]:
    runs = all_runs(project, skip_damaged=False)
    if not runs:
        raise UserError(f"No run is kept in {(project / KEPT_RUNS).absolute()}, so nothing can be checked.")
    listed = TrainingList.read(training_list)
    if listed.nameless:
        log.warning(
            "Warning: %s holds %d images without a name. Only their exact copies can be found, so no split "
            "is called clear.",
            training_list,
            listed.nameless,
        )
    by_split: dict[tuple[str, str, str], list[KeptRun]] = {}
    for run in runs:
        data = run.result.data
        by_split.setdefault((data.label, data.partition, data.split), []).append(run)
    found = [_overlap(by_split[split], listed) for split in sorted(by_split)]
    log_warnings([run.result for run in runs if run.state == "finished"])
    if export is not None:
        _export(Path(export), found, training_list, runs)
    return found


def project_of_results(results: Path) -> Path:
    """The folder that keeps the runs of a results folder. Another's would give a false all-clear."""
    with contextlib.suppress(UserError):
        result = load_results(results)
        runs_with_results(result.runs, result.project)
        return result.project
    raise UserError(
        f"{results}: the kept runs of these results were not found. "
        "Name the project's folder instead, as `project`."
    )


def overlap(
    training_list: str | Path, *, export: str | Path | None = None, project: str | Path = "."
) -> "pd.DataFrame":
    """Check a training list against the images of all kept runs, superseded ones too.

    Args:
        training_list: A text, CSV, JSON or Parquet file with images' file names or COCO ids, or a folder of
            such files or of images.
        export: Write the shared images' names to this file, for `exclude`.
        project: The folder that keeps the runs.

    Returns:
        A row for each `benchmark`, `partition` and `split`. `evaluated` counts its images, and `shared` names
        those that are in the list. `not_checked` names the runs of which only the scores were kept. `clear`
        is true if both are empty. `scores` has each run's headline on the `seen` and the `unseen` images.

    Raises:
        UserError: If the list names no image, no run is kept, or a kept run is damaged.
    """
    import pandas as pd

    found = overlaps(Path(training_list), Path(project), export)
    return pd.DataFrame(map(asdict, found))

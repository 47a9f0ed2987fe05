"""`refeval overlap`: checking a training list against the images of all kept runs."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.api.results import load_results
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import COCO_NAME, coco_id
from refeval.files.text import read_text
from refeval.store.query import all_runs, runs_with_results
from refeval.store.runs import KeptRun

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_ID = re.compile(
    r'"(?:image_id|coco_id)"\s*:\s*"?(\d{1,12})\b|(?:^|[\[,])[ \t]*"?(\d{1,12})"?[ \t]*(?=[,\]]|$)',
    re.MULTILINE,
)
_FILE_NAME = re.compile(
    r"""(?<![^/\\"',;\t\n])[^/\\"',;\t\n]{1,200}?\.(?:jpe?g|png|webp|bmp|tiff?)\b""", re.IGNORECASE
)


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


def _listed(path: Path) -> tuple[set[int], set[str]]:
    """The COCO ids and file names in any list. Bare numbers count only in a list of nothing else."""
    text = read_text(path)
    ids = set(map(int, COCO_NAME.findall(text)))
    names = {name.strip() for name in _FILE_NAME.findall(text)}
    is_bare = not names and "{" not in text
    ids |= {int(keyed or bare) for keyed, bare in _PLAIN_ID.findall(text) if keyed or is_bare}
    if not ids and not names:
        raise UserError(f"{path}: it holds no COCO id and no image's file name.")
    return ids, names


def _has_the_samples_of(run: KeptRun, other: KeptRun) -> bool:
    """As it has when `other`, of which only the scores are left, was run again."""

    def draw(of: KeptRun) -> tuple[object, ...]:
        return (of.record.split["limit"], of.seed, of.result.counts["samples"])

    is_same_data = run.result.data.digest == other.result.data.digest
    return run.has_samples and is_same_data and (not run.result.partial or draw(run) == draw(other))


def _overlap(runs: Sequence[KeptRun], ids: set[int], names: set[str]) -> Overlap:
    data = runs[0].result.data
    distinct = {run.samples_path: run for run in runs if run.has_samples}.values()
    images = dict.fromkeys(sample.image for run in distinct for sample in run.samples)
    shared = [image for image in images if coco_id(image) in ids or Path(image).name in names]
    unknown = [
        str(run)
        for run in runs
        if not run.has_samples and not any(_has_the_samples_of(other, run) for other in runs)
    ]
    is_clear = not shared and not unknown
    return Overlap(data.label, data.partition, data.split, len(images), shared, unknown, is_clear)


def overlaps(training_list: Path, project: Path) -> list[Overlap]:
    runs = all_runs(project, skip_damaged=False)
    if not runs:
        raise UserError(f"No run is kept in {(project / KEPT_RUNS).absolute()}, so nothing can be checked.")
    ids, names = _listed(training_list)
    by_split: dict[tuple[str, str, str], list[KeptRun]] = {}
    for run in runs:
        data = run.result.data
        by_split.setdefault((data.label, data.partition, data.split), []).append(run)
    return [_overlap(by_split[split], ids, names) for split in sorted(by_split)]


def project_of_results(results: Path) -> Path:
    """The folder that keeps the runs of a results folder. Another's would give a false all-clear."""
    with contextlib.suppress(UserError):
        result = load_results(results)
        runs_with_results(result.runs, result.project)
        return result.project
    raise UserError(
        f"--results {results}: the kept runs of these results were not found. "
        "Name the project's folder with --work-dir instead."
    )


def overlap(training_list: str | Path, *, project: str | Path = ".") -> "pd.DataFrame":
    """Check a training list against the images of all kept runs, superseded ones too.

    Args:
        training_list: A text, CSV or JSON file with images' file names or COCO ids.
        project: The folder that keeps the runs.

    Returns:
        A row for each `benchmark`, `partition` and `split`. `evaluated` counts its images, and `shared` names
        those that are in the list. `not_checked` names the runs of which only the scores were kept. `clear`
        is true if both are empty.

    Raises:
        UserError: If the list names no image, no run is kept, or a kept run is damaged.
    """
    import pandas as pd

    found = overlaps(Path(training_list), Path(project))
    return pd.DataFrame(map(vars, found))

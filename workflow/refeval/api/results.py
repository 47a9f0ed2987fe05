"""What `refeval.evaluate` and `refeval.score` return."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from refeval.core.advice import as_keyword, worded
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS, LIBRARY
from refeval.core.notes import ScoreWarning, in_order, notes_from
from refeval.core.summaries import RESULTS_FORMAT, Average, Case, Results, RunResult
from refeval.files.json_files import Versioned, read_record
from refeval.reports.warnings import merged_warnings

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    """The scores of one or more runs. A run is one model on one split and task.

    With several runs, use `table`: `metrics`, `intervals`, `groups`, `counts` and `signature` are of one.

    Attributes:
        runs: Each run's record, as results.json holds it.
        report: The path of the report, if the workflow wrote one.
    """

    runs: Sequence[RunResult]
    report: Path | None = None
    averages: Sequence[Average] = ()
    # Each run's samples are in memory, or else among the kept runs of this project.
    cases: Sequence[Sequence[Case]] = field(default=(), repr=False, compare=False, kw_only=True)
    project: Path = field(default=Path(), repr=False, compare=False, kw_only=True)

    @property
    def table(self) -> "pd.DataFrame":
        """Every score, with the columns of scores.csv."""
        import pandas as pd

        from refeval.reports.score_tables import SCORE_COLUMNS, score_rows

        frame = pd.DataFrame(score_rows(self.runs, self.averages), columns=list(SCORE_COLUMNS))
        return frame.astype({"ci_low": float, "ci_high": float, "sd": float})

    @property
    def samples(self) -> "pd.DataFrame":
        """A row a sample: `benchmark`, `split`, `task`, `id`, `image`, `expression`, `status`, `outcome`,
        `answer`, `boxes`, `points`, and its value of each metric. With repeats, of the first draw.
        """
        import pandas as pd

        from refeval.store.query import runs_with_results

        cases: Sequence[Iterable[Case]] = self.cases or [
            run.cases() for run in runs_with_results(self.runs, self.project)
        ]
        return pd.DataFrame(
            {"benchmark": run.data.label, "split": run.data.split, "task": run.data.task}
            | {"id": sample.id, "image": sample.image, "expression": sample.expression}
            | {"status": read.status, "outcome": scored.outcome, "answer": read.text}
            | {"boxes": list(map(list, read.boxes)), "points": list(map(list, read.points))}
            | scored.values
            for run, own in zip(self.runs, cases, strict=True)
            for sample, _, _, read, scored, *_ in own
        )

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt a score, each with its remedy."""
        return list(dict.fromkeys(warning.text for warning in merged_warnings(self.runs)))

    @property
    def notes(self) -> list[str]:
        """A short word for each doubt about a score, such as `cut-off`. `table` has them score by score."""
        return list(in_order(word for run in self.runs for word in run.doubts))

    @property
    def _only_run(self) -> RunResult:
        if len(self.runs) != 1:
            raise UserError(f"This result holds {len(self.runs)} runs. Use its `table` or `runs`.")
        return self.runs[0]

    @property
    def metrics(self) -> dict[str, float]:
        """Each metric's value on all samples. Shares are fractions, not percent."""
        return {score.metric: score.value for score in self._only_run.scores if score.group == "all"}

    @property
    def intervals(self) -> dict[str, list[float]]:
        """Each metric's 95% interval, where it has one."""
        return {
            score.metric: [score.ci_low, score.ci_high]
            for score in self._only_run.scores
            if score.group == "all" and score.ci_low is not None and score.ci_high is not None
        }

    @property
    def groups(self) -> dict[str, dict[str, float]]:
        """The metrics of each group of samples."""
        groups: dict[str, dict[str, float]] = {}
        for score in self._only_run.scores:
            if score.group != "all":
                groups.setdefault(score.group, {})[score.metric] = score.value
        return groups

    @property
    def counts(self) -> dict[str, int]:
        """How many samples there are, and how many have each status."""
        return self._only_run.counts

    @property
    def signature(self) -> str:
        """The line that says how the scores were made."""
        return self._only_run.signature

    def to_dict(self) -> dict[str, Any]:
        """What `refeval score --json` prints."""
        names = ("metrics", "intervals", "groups", "counts", "warnings", "signature", "notes")
        return {name: getattr(self, name) for name in names}


def warned(result: Result) -> Result:
    """The result, after a Python warning for each of its doubts. They point at the caller's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(LIBRARY):
        frame, level = frame.f_back, level + 1
    for warning in merged_warnings(result.runs):
        if words := notes_from([warning.code], [warning.text]):
            text = f"{words[0]}: {warning.subject}: {worded(warning.text, as_keyword)}"
            warnings.warn(text, ScoreWarning, stacklevel=level)
    return result


def _project_of(results: Path) -> Path:
    """A results folder lies in its project, unless the config names one elsewhere."""
    around = [*results.resolve().parents, Path.cwd()]
    return next((folder for folder in around if (folder / KEPT_RUNS).is_dir()), around[0])


def load_results(folder: str | Path = "results") -> Result:
    """Open the results of a finished run, of this release or an earlier one.

    Args:
        folder: The folder that holds results.json.

    Raises:
        UserError: If it holds no results, or those of a newer release.
    """
    path = Path(folder) / "results.json"
    try:
        if (found := read_record(path, Versioned).format) > RESULTS_FORMAT:
            raise UserError(f"{path}: written in results format {found} by a newer refeval. Upgrade.")
        results = read_record(path, Results)
        return Result(
            results.runs, Path(folder) / "report.html", results.averages, project=_project_of(Path(folder))
        )
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"{path}: these are not a finished run's results ({error}).") from None

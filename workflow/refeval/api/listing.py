"""`refeval list`, and `refeval forget`."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refeval.core.errors import UserError, check_choice
from refeval.core.locations import HISTORY
from refeval.core.names import split_at_commas

if TYPE_CHECKING:
    import pandas as pd

    from refeval.store.runs import KeptRun
    from refeval.store.under_way import ProgressNote

Listed = dict[str, Any]
Filters = Mapping[str, str | None]

RUN_COLUMNS = (
    *("model", "benchmark", "split", "task", "metric", "value", "state", "partition"),
    *("samples", "total", "partial", "repeats", "warnings", "cost", "finished", "notes"),
)


def _passes(filters: Filters, **values: tuple[str, ...]) -> bool:
    return all(
        wanted is None or set(split_at_commas([wanted], values[name])).intersection(values[name])
        for name, wanted in filters.items()
    )


def _benchmarks(filters: Filters, _: Path) -> Iterator[Listed]:
    from refeval.benchmarks import BENCHMARKS

    for found in sorted(BENCHMARKS.working(), key=lambda benchmark: benchmark.name):
        if _passes(filters, benchmark=(found.name,), split=tuple(found.split_names), task=tuple(found.tasks)):
            yield {
                "name": found.name,
                "title": found.title,
                "splits": [*found.partitions[found.papers_partition], *found.derived_splits],
                "tasks": list(found.tasks),
                "partitions": list(found.partitions),
                "data": "download" if found.downloads else "bundled" if found.is_bundled else "needs source",
            }


def _families(filters: Filters, _: Path) -> Iterator[Listed]:
    from refeval.families import FAMILIES

    if any(filters.values()):
        raise UserError("A family has no benchmark, split or task. Leave the filters out.")
    for family in sorted(FAMILIES.working(), key=lambda family: family.name):
        yield {
            name: getattr(family, name) for name in ("name", "syntax", "order", "scale", "frame", "models")
        }


def _kept_run(run: "KeptRun") -> Listed:
    result, score = run.result, run.result.score()
    return {
        "model": result.model,
        "benchmark": result.data.label,
        "split": result.data.split,
        "task": result.data.task,
        "metric": result.headline,
        "value": score.value if score else None,
        "state": run.state,
        "partition": result.data.partition,
        "samples": result.counts["samples"],
        "total": result.data.full_size,
        "partial": result.partial,
        "repeats": result.repeats,
        "warnings": len(result.warnings) - len(result.data.warnings),
        "cost": result.usage.cost,
        "finished": run.record.finished,
        "notes": " ".join(result.doubts),
    }


def _matching(filters: Filters, project: Path) -> list["KeptRun"]:
    from refeval.store.query import all_runs

    return [
        run
        for run in all_runs(project)
        if _passes(
            filters,
            benchmark=(run.result.data.label, run.result.data.benchmark),
            split=(run.result.data.split,),
            task=(run.result.data.task,),
        )
    ]


def _runs(filters: Filters, project: Path) -> Iterator[Listed]:
    from refeval.store.under_way import runs_under_way

    yield from map(_kept_run, _matching(filters, project))
    for run in runs_under_way(project):
        if _passes(filters, benchmark=(run.benchmark,), split=(run.split,), task=(run.task,)):
            so_far = {name: value for name, value in vars(run).items() if name in RUN_COLUMNS}
            yield dict.fromkeys(RUN_COLUMNS) | so_far | {"samples": run.answered, "partial": True}


def _history(filters: Filters, project: Path) -> Iterator[Listed]:
    from refeval.reports import history

    charts = history.charts(project / HISTORY, _matching({}, project))
    for values in history.rows(charts, headlines_only=True):
        row: Listed = dict(zip(history.COLUMNS, values, strict=True))
        if _passes(filters, **{name: (row[name],) for name in filters}):
            yield row | {"step": row["step"] and float(row["step"])}


KINDS: dict[str, Callable[[Filters, Path], Iterator[Listed]]] = {
    "benchmarks": _benchmarks,
    "families": _families,
    "runs": _runs,
    "history": _history,
}


def listed_rows(
    what: str,
    *,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> list[Listed]:
    check_choice("what to list", what, KINDS)
    return list(KINDS[what]({"benchmark": benchmark, "split": split, "task": task}, Path(project)))


def listing(
    what: str = "runs",
    *,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> "pd.DataFrame":
    """List the benchmarks, the families, or the runs that are kept or under way.

    It is also `refeval.list`, a name that `import *` leaves out so that Python's own stays.

    Args:
        what: `benchmarks`, `families`, `runs`, or `history` for each series' headline scores.
        benchmark, split, task: Only these.
        project: The folder that keeps the runs.

    Returns:
        A row each. A run's `state` is `finished`, `superseded`, `running` or `stopped`.
    """
    import pandas as pd

    found = listed_rows(what, benchmark=benchmark, split=split, task=task, project=project)
    return pd.DataFrame(found, columns=list(RUN_COLUMNS) if what == "runs" else None)


def forget(
    model: str,
    *,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> list[str]:
    """Take a model's runs out of tables and the history. No answer is lost.

    Finished runs go to kept-runs/forgotten/, and count again if they are moved back to kept-runs/runs/.

    Args:
        model: Its name as `list` shows it.
        benchmark, split, task: Only these runs.
        project: The folder that keeps the runs.

    Returns:
        The runs that were taken out, in words.

    Raises:
        UserError: If no run matches.
    """
    from refeval.reports import history
    from refeval.store.query import find_runs, move_to_forgotten
    from refeval.store.under_way import delete_stopped

    def is_meant(note: "ProgressNote") -> bool:
        entry, filters = note.split["entry"], {"benchmark": benchmark, "split": split, "task": task}
        place = {"split": (note.split["name"],), "task": (note.split["task"],)}
        return note.entry["name"] == model and _passes(
            filters, benchmark=(entry["name"], entry.get("label")), **place
        )

    stopped = [
        "the stopped run of {} on {entry[name]} {name} {task}".format(model, **note.split)
        for note in delete_stopped(Path(project), is_meant)
    ]
    try:
        found = find_runs([model], benchmark=benchmark, split=split, task=task, project=project)
    except UserError:
        if stopped:
            return stopped
        raise
    names = set(map(str, found))
    runs = [run for run in _matching({}, Path(project)) if str(run) in names]  # the superseded ones too
    history.forget(runs, Path(project, HISTORY))
    move_to_forgotten(runs)
    return [*map(str, runs), *stopped]

"""What a command does before and after its stages, whether it runs them itself or through Snakemake.

The Snakefile imports this module, so it reads kept runs as plain JSON.
"""

import contextlib
import datetime
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from refeval.config.plan import Plan
from refeval.core.errors import UserError, printable
from refeval.core.locations import DEFAULT_RESULTS, KEPT_RUNS
from refeval.core.names import data_id, version_tag
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.atomic import locked, write_file
from refeval.metrics import JAVA_ADVICE, has_java

# In a results folder, while its report is the one that Snakemake wrote.
REPORT_STAMP = "jobs/report.json"
_MODELS_NAMED = 4


def holding(results: Path) -> contextlib.AbstractContextManager[None]:
    """Keep other commands from writing to a results folder. Raises BlockingIOError if one is doing so."""
    return locked(results / ".in-use", wait=False)


@contextlib.contextmanager
def free_results_folder(project: Path) -> Iterator[str]:
    """results/, or results/parallel-1 and so on while other commands are writing to that."""
    with contextlib.ExitStack() as held:
        for number in itertools.count():
            results = f"{DEFAULT_RESULTS}/parallel-{number}" if number else DEFAULT_RESULTS
            try:
                held.enter_context(holding(project / results))
            except BlockingIOError:
                continue
            except OSError:  # a file system without locks
                results = DEFAULT_RESULTS
            break
        yield results


def lacks_java(plan: Plan) -> bool:
    return any(run.split.task in CAPTION_TASKS for run in plan.runs) and not has_java()


def leave_out_captions(plan: Plan) -> None:
    others = [run for run in plan.runs if run.split.task not in CAPTION_TASKS]
    if not others:
        raise UserError(JAVA_ADVICE)
    plan.keep(others)
    plan.notes.append(f"{JAVA_ADVICE} Those tasks are left out of this run.")


def keep_earlier_results(project: Path) -> None:
    """Results from before runs were kept are about to be written over."""
    with contextlib.suppress(OSError, ImportError):  # the host of a conda run may have Snakemake alone
        if b'"is_kept"' not in (project / DEFAULT_RESULTS / "results.json").read_bytes():
            from refeval.store.migrations import take_in

            take_in(project)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def opening_lines(plan: Plan, notes: Sequence[str] = ()) -> list[str]:
    """They come before anything is paid for."""
    models, splits = {run.model.name for run in plan.runs}, {str(run.split) for run in plan.runs}
    runs = counted(len(plan.runs), "run")
    size = f"{runs}: {counted(len(models), 'model')} on {counted(len(splits), 'split')}."
    warnings = [f"Warning: {note}" for note in plan.notes]
    return [size, *notes, *plan.version_notes, *plan.family_notes(), *warnings]


def failure_lines(plan: Plan, scored: int) -> list[str]:
    lines = []
    if scored:
        lines.append(f"Scored and kept: {scored:,} of {counted(len(plan.runs), 'run')}. See `refeval table`.")
    if (plan.results / "report.html").exists():
        lines.append(f"The report and the scores in {plan.results}/ are still those of an earlier command.")
    return lines


def mark_as_latest(folders: Iterable[Path]) -> None:
    """A name stands for the settings that it last ran with, even if that run had nothing to do."""
    own = set(folders)
    for model_folder in {folder.parent for folder in own}:
        with contextlib.suppress(OSError, ValueError, LookupError):
            records = {path: json.loads(path.read_bytes()) for path in model_folder.glob("*/run.json")}
            latest = max(records, key=lambda path: records[path].get("repeated") or records[path]["finished"])
            if latest.parent not in own:
                now = datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")
                for path in records:
                    if path.parent in own:
                        write_file(path, json.dumps(records[path] | {"repeated": now}))


class _Kept(NamedTuple):
    model: str
    model_id: str
    split: tuple[str, str, str]  # its label, name and task
    data_id: str


def _read(folders: Iterable[Path]) -> Iterator[_Kept]:
    for folder in sorted(folders):
        with contextlib.suppress(OSError, ValueError, LookupError):
            record = json.loads((folder / "run.json").read_bytes())
            model, data = record["result"]["model"], record["result"]["data"]
            split = (data["label"], data["split"], data["task"])
            yield _Kept(model, record["model"]["id"], split, data_id(data["digest"], data["partition"]))


def _kept_beside(project: Path, own_folders: Iterable[Path]) -> list[str]:
    own = set(own_folders)
    every = {path.parent for path in (project / KEPT_RUNS).glob("runs/*/*/run.json")}
    others = list(_read(every - own))
    if not others:
        return []
    names = list(dict.fromkeys(run.model for run in others))
    listed = ", ".join(names[:_MODELS_NAMED]) + (", ..." if len(names) > _MODELS_NAMED else "")
    runs = counted(len(others), "earlier run")
    lines = [f"Also kept: {runs} of {listed}. See `refeval table` and `refeval list runs`."]

    current = list(_read(own))
    model_ids = {run.model: run.model_id for run in current}
    data_ids = {run.split: run.data_id for run in current}
    for run in others:
        if model_ids.get(run.model, run.model_id) != run.model_id:
            lines.append(
                f"{run.model} was run before with other settings. Those runs are now "
                f"{run.model}{version_tag(run.model_id)}. Give each its own `name` (--name) to keep them "
                "apart."
            )
        if data_ids.get(run.split, run.data_id) != run.data_id:
            label = run.split[0]
            lines.append(
                f"{label} held other data before. Those runs are now on {label}{version_tag(run.data_id)}. "
                "Give each data set its own `label` (--label) to keep them apart."
            )
    return list(dict.fromkeys(lines))


def print_closing_lines(plan: Plan, folders: Sequence[Path], notes: Sequence[str] = ()) -> None:
    """`folders` are those of the plan's kept runs."""
    print(f"\n{(plan.results / 'summary.txt').read_text('utf-8')}")
    for line in (*notes, *_kept_beside(plan.project, folders)):
        print(printable(line))
    print(f"Report: {(plan.results / 'report.html').absolute()}", flush=True)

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
from refeval.core.advice import worded
from refeval.core.errors import UserError, printable
from refeval.core.locations import DEFAULT_RESULTS, STYLED_SUMMARY
from refeval.core.names import claim_to_name, data_id, first_names, version_tag
from refeval.core.tasks import CAPTION_TASKS
from refeval.core.terminal import shows_styles
from refeval.files.atomic import is_locked, locked, write_file
from refeval.files.kept_files import RECORD_FILE, record_paths
from refeval.metrics import JAVA_ADVICE, has_java

# It stays in a results folder, and so marks it as ours.
_IN_USE = ".in-use"
_OTHER_RESULTS = "refeval-results"
_CLONES_README = b"# results\n\nA run writes its report, scores and exports here"


def _was_made_by_a_release(folder: Path) -> bool:
    """The first releases left no mark, and may have been stopped before they wrote results.json."""
    try:
        stored = json.loads((folder / "results.json").read_bytes())
    except (OSError, ValueError):
        return any(any(folder.glob(f"runs/*/*/*/*/{name}")) for name in ("requests.jsonl", "reading.json"))
    with contextlib.suppress(LookupError, TypeError):
        return "format" in stored and str(stored["runs"][0]["signature"]).startswith("benchmark:")
    return False


def _is_ours(path: Path) -> bool:
    """Whether it holds nothing of the user's that a run could write over."""
    if not path.exists() or path.name in (".gitkeep", ".gitignore", ".DS_Store"):
        return True
    if not path.is_dir():
        return path.name == "README.md" and path.read_bytes().replace(b"\r", b"").startswith(_CLONES_README)
    names = {entry.name for entry in path.iterdir()}
    if _IN_USE in names or _was_made_by_a_release(path):
        return True
    if path.name == "logs" and names <= {"download", "prepare", "weights"}:  # of a release's first jobs
        return True
    return all(_is_ours(path / name) for name in names)


def check_is_ours(results: Path) -> None:
    if not _is_ours(results):
        raise UserError(
            f"{results}/ holds files that refeval did not write, and is left as it is. Move it away, or name "
            f"another folder in the config, such as `results: {_OTHER_RESULTS}`."
        )


def holding(results: Path) -> contextlib.AbstractContextManager[None]:
    """Keep other commands from writing to a results folder. Raises BlockingIOError if one is doing so."""
    return locked(results / _IN_USE, wait=False)


def mark_as_ours(results: Path) -> None:
    results.mkdir(parents=True, exist_ok=True)
    (results / _IN_USE).touch()


def is_in_use(results: Path) -> bool:
    """Raises OSError on a file system without locks."""
    return (results / _IN_USE).exists() and is_locked(results / _IN_USE)


@contextlib.contextmanager
def free_results_folder(project: Path) -> Iterator[str]:
    """results/, or refeval-results/ where that is the user's own.

    While other commands are writing to it, its parallel-1/ and so on.
    """
    first = DEFAULT_RESULTS if _is_ours(project / DEFAULT_RESULTS) else _OTHER_RESULTS
    if not _is_ours(project / first):
        raise UserError(
            f"{DEFAULT_RESULTS}/ and {first}/ hold files that refeval did not write, and stay as they are. "
            "Name another folder with `work_dir`."
        )
    with contextlib.ExitStack() as held:
        for number in itertools.count():
            results = f"{first}/parallel-{number}" if number else first
            try:
                held.enter_context(holding(project / results))
            except BlockingIOError:
                continue
            except OSError:  # a file system without locks
                results = first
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
    """Keep the runs of a release that kept none, before their results are written over."""
    with contextlib.suppress(OSError, ImportError):  # the host of a conda run may have Snakemake alone
        if b'"is_kept"' not in (project / DEFAULT_RESULTS / "results.json").read_bytes():
            from refeval.store.migrations import migrate_results

            migrate_results(project)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def folded(lines: Iterable[str]) -> list[str]:
    """Of lines such as "a: checked.", those that say the same become one: "a, b: checked."."""
    names: dict[str, list[str]] = {}
    for line in lines:
        name, _, said = line.partition(": ")
        names.setdefault(said or line, []).extend([name] if said else [])
    return [f"{first_names(own)}: {said}" if own else said for said, own in names.items()]


def opening_lines(plan: Plan, notes: Sequence[str] = ()) -> list[str]:
    """What a command says before anything is paid for."""
    models, splits = {run.model.name for run in plan.runs}, {str(run.split) for run in plan.runs}
    runs = counted(len(plan.runs), "run")
    size = f"{runs}: {counted(len(models), 'model')} on {counted(len(splits), 'split')}."
    warnings = [f"Warning: {note}" for note in plan.notes]
    return [size, *folded([*notes, *plan.version_notes, *plan.family_notes()]), *warnings]


def failure_lines(plan: Plan, scored: int) -> list[str]:
    lines = []
    if scored:
        lines.append(f"Scored and kept: {scored:,} of {counted(len(plan.runs), 'run')}. See `refeval table`.")
    if (plan.results / "report.html").exists():
        lines.append(f"The report and the scores in {plan.results}/ are still those of an earlier command.")
    return lines


class _Kept(NamedTuple):
    folder: Path
    model: str
    model_id: str
    split: tuple[str, str, str]  # its label, name and task
    data_id: str
    claim: float
    last_run: str


def _read(folders: Iterable[Path]) -> Iterator[_Kept]:
    for folder in sorted(folders):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads((folder / RECORD_FILE).read_bytes())
            result, data = record["result"], record["result"]["data"]
            yield _Kept(
                folder,
                result["model"],
                record["model"]["id"],
                (data["label"], data["split"], data["task"]),
                data_id(data["digest"], data["partition"], data.get("image_set", "")),
                claim_to_name(result["counts"], is_partial=result["partial"]),
                record.get("repeated") or record["finished"],
            )


def mark_as_latest(folders: Iterable[Path]) -> None:
    """Stamp runs that Snakemake found up to date, so that the model's name goes to their settings."""
    own, now = set(folders), datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")
    for model_folder in {folder.parent for folder in own}:
        runs = list(_read(model_folder.glob("*")))
        if runs and max(runs, key=lambda run: run.last_run).folder not in own:
            for path in (run.folder / RECORD_FILE for run in runs if run.folder in own):
                with contextlib.suppress(OSError):
                    write_file(path, json.dumps(json.loads(path.read_bytes()) | {"repeated": now}))


def _renaming_lines(others: Sequence[_Kept], current: Sequence[_Kept]) -> Iterator[str]:
    """Where a name or a label now stands for two things. store/query.py tells them apart in this way."""
    by_claim = sorted([*others, *current], key=lambda run: run.claim)
    named_models = {run.model: run.model_id for run in by_claim}
    named_data = {run.split: run.data_id for run in by_claim}
    model_ids = {run.model: run.model_id for run in current}
    data_ids = {run.split: run.data_id for run in current}

    for run in others:
        if (own := model_ids.get(run.model, run.model_id)) != run.model_id:
            if named_models[run.model] == own:
                outcome = f"Those runs are now {run.model}{version_tag(run.model_id)}."
            else:
                outcome = f"Those runs have more answers, so this one is {run.model}{version_tag(own)}."
            yield (
                f"{run.model} was run before with other settings or weights. {outcome} "
                "Give each its own `name` to keep them apart."
            )
        if (own := data_ids.get(run.split, run.data_id)) != run.data_id:
            label = run.split[0]
            if named_data[run.split] == own:
                outcome = f"Those runs are now on {label}{version_tag(run.data_id)}."
            else:
                outcome = f"Those runs have more answers, so this one is on {label}{version_tag(own)}."
            yield (
                f"{label} held other data or images before. {outcome} "
                "Give each data set its own `label` to keep them apart."
            )


def _kept_beside(project: Path, own_folders: Iterable[Path]) -> list[str]:
    own = set(own_folders)
    every = {path.parent for path in record_paths(project)}
    others = list(_read(every - own))
    if not others:
        return []
    listed = first_names(run.model for run in others)
    runs = counted(len(others), "earlier run")
    also_kept = f"Also kept: {runs} of {listed}. See `refeval table` and `refeval list runs`."
    return [also_kept, *dict.fromkeys(_renaming_lines(others, list(_read(own))))]


def print_closing_lines(plan: Plan, folders: Sequence[Path]) -> None:
    """`folders` are those of the plan's kept runs."""
    summary = plan.results / (STYLED_SUMMARY if shows_styles() else "summary.txt")
    print(f"\n{worded(summary.read_text('utf-8'))}")
    for line in _kept_beside(plan.project, folders):
        print(printable(worded(line)))
    print(f"Report: {(plan.results / 'report.html').absolute()}", flush=True)

"""From kept runs to trackers. The scores are kept first, so a tracker's fault is only ever a warning."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from refeval.benchmarks import BENCHMARKS
from refeval.core.locations import KEPT_RUNS, LIBRARY
from refeval.files.json_files import read_record, write_record
from refeval.reports.history import steps_of
from refeval.reports.trackers import Curves, Point
from refeval.store.query import all_runs
from refeval.store.runs import KeptRun

PATIENCE = 120  # seconds for a tracker, and as long again for other commands that are writing to it
_SECRET_NAME = re.compile("KEY|TOKEN|PASSWORD|SECRET")

log = logging.getLogger(__name__)


def _step(run: KeptRun) -> int | None:
    version = str(run.entry.get("version") or "")
    step = steps_of([version]).get(version)
    return int(step) if run.entry.get("series") and step is not None and step.is_integer() else None


class _Names(Struct):
    """The name that each data set's curves have. Stored, so fields may only be added."""

    format: int = 1
    names: dict[str, dict[str, str]] = {}  # by split and task, then by label and data


def _data_name(run: KeptRun, known: _Names) -> str:
    """A label stays with the first data that it was sent for. Others take their file's name, or a tag."""
    data = run.record.result.data
    benchmark = BENCHMARKS.get(data.benchmark)  # a plugin's may be gone
    is_usual = benchmark is None or data.partition == benchmark.papers_partition
    label = data.label if is_usual else f"{data.label}-{data.partition}"
    own, names = data.id, known.names.setdefault(f"{data.split}/{data.task}", {})
    is_unnamed = benchmark and benchmark.takes_any_split and data.label == data.benchmark  # a user's own data
    source = run.record.split["entry"].get("source") if is_unnamed else None
    other = Path(source).stem if source else label
    free = (name for name in (label, other) if name not in names.values())
    return names.setdefault(f"{label} {own}", next(free, f"{other}-{own[:6]}"))


def _place(run: KeptRun, known: _Names) -> tuple[str, ...]:
    """Other data, a part of a split and another protocol each have curves of their own."""
    result = run.record.result
    split = result.data.split + (f"-partial-{result.counts['samples']}" if result.partial else "")
    if result.counts["missing"]:  # such as one rank's share, which would look like a collapse
        split += "-incomplete"
    task = result.data.task + ("" if result.protocol == "standard" else f"-{result.protocol}")
    return (_data_name(run, known), split, task)


def _places(runs: Sequence[KeptRun]) -> dict[Path, tuple[str, ...]]:
    """By each run's folder. The names are stored, so that a curve keeps its data when runs are forgotten."""
    path = runs[0].project / KEPT_RUNS / "trackers" / "names.json"
    with FileLock(path.with_suffix(".lock"), timeout=PATIENCE):
        known = read_record(path, _Names) if path.exists() else _Names()
        places = {run.folder: _place(run, known) for run in sorted(runs, key=lambda run: run.record.finished)}
        write_record(path, known)
    return places


def curves_of(runs: Sequence[KeptRun]) -> list[Curves]:
    """Where two runs have the same step and place, the later in `runs` counts.

    Each of a series' notes, such as `cut-off`, is a curve too: 1 at the steps that have it, else 0.
    """
    places, notes = _places(runs), defaultdict[tuple[str, ...], set[str]](set)
    names = [run.record.result.model if _step(run) is None else run.entry["series"] for run in runs]
    for name, run in zip(names, runs, strict=True):
        notes[name, *places[run.folder]].update(run.record.result.doubts)
    points = defaultdict[str, dict[tuple[int, str], Point]](dict)
    for name, run in zip(names, runs, strict=True):
        result, place = run.record.result, places[run.folder]
        values = {score.metric: score.value for score in result.scores if score.group == "all"}
        values |= {f"note-{note}": float(note in result.doubts) for note in notes[name, *place]}
        for metric, value in values.items():
            point = Point(place, metric, _step(run) or 0, value, result.signature)
            points[name][point.step, point.key] = point
    return [Curves(name, [own[key] for key in sorted(own)]) for name, own in points.items()]


def _with_their_series(runs: Sequence[KeptRun], project: Path) -> list[KeptRun]:
    """With the other runs of their series, so that a checkpoint that a tracker missed is sent now."""
    series = {run.entry["series"] for run in runs if _step(run) is not None}
    others = [run for run in all_runs(project) if run.entry.get("series") in series] if series else []
    return [*sorted(others, key=lambda run: run.record.last_run), *runs]


def _cause(output: bytes) -> str:
    """The client's last line, less anything that could be a key."""
    cause = (output.decode(errors="replace").strip() or "it gave no reason").splitlines()[-1]
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) > 5:
            cause = cause.replace(value, "...")
    return "".join(filter(str.isprintable, re.sub(r"://[^/\s]*@", "://...@", cause)))[:300].rstrip(".")


def _send(tracker: str, curves: Sequence[Curves], project: Path, python: str) -> str | None:
    """The cause of a failure, if any. A process of its own can be stopped, and leaves the caller's own
    tracker run, logging and environment as they are."""
    found_in = [*filter(None, [os.environ.get("PYTHONPATH")]), str(LIBRARY.parent)]
    with tempfile.TemporaryFile() as output:  # a client's helper process may outlive it, and hold a pipe
        # With -P, a folder such as wandb/ in the project is not taken for the package.
        process = subprocess.Popen(
            [python, "-P", "-m", "refeval.reports.trackers.client", tracker],
            cwd=project,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(found_in)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=output,
            start_new_session=True,
        )
        try:
            process.communicate(msgspec.json.encode(curves), timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            return f"it took over {PATIENCE} seconds"
        finally:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return _cause(output.read()) if process.returncode else None


def log_runs(runs: Sequence[KeptRun], trackers: Iterable[str], python: str = sys.executable) -> list[str]:
    """Send what each tracker lacks, and give a warning for each that fails.

    `python` is the interpreter that has the trackers' clients.
    """
    if not runs:
        return []
    project = runs[0].project
    warnings = []
    for tracker in trackers:
        try:
            # Two checkpoints' jobs that end together would each create their series' run.
            with FileLock(project / KEPT_RUNS / "trackers" / f"{tracker}.lock", timeout=PATIENCE):
                cause = _send(tracker, curves_of(_with_their_series(runs, project)), project, python)
        except Timeout:
            cause = "other commands in this folder are still writing to it"
        except (OSError, msgspec.DecodeError) as error:
            cause = str(error)
        if cause:
            remedy = "They are kept; run the command again to send them."
            warnings.append(f"The scores did not reach {tracker}: {cause}. {remedy}")
    return warnings


def send_scores(folders: Iterable[Path], trackers: Iterable[str], python: str = sys.executable) -> list[str]:
    """As `log_runs`, for the runs that are kept in these folders. Its warnings are shown too."""
    warnings = log_runs(list(map(KeptRun.open, folders)), trackers, python)
    for warning in warnings:
        log.warning("Warning: %s", warning)
    return warnings

"""From kept runs to trackers. The scores are kept first, so a tracker's fault is only ever a warning."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from refeval.benchmarks import BENCHMARKS
from refeval.core.locations import KEPT_RUNS, LIBRARY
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


def _place(run: KeptRun) -> tuple[str, ...]:
    """A part of a split, another partition and another protocol each have curves of their own."""
    result = run.record.result
    split = result.data.split + (f"-partial-{result.counts['samples']}" if result.partial else "")
    task = result.data.task + ("" if result.protocol == "standard" else f"-{result.protocol}")
    benchmark = BENCHMARKS.get(result.data.benchmark)  # a plugin's may be gone
    is_usual = benchmark is None or result.data.partition == benchmark.papers_partition
    return (result.data.label + ("" if is_usual else f"-{result.data.partition}"), split, task)


def curves_of(runs: Iterable[KeptRun]) -> list[Curves]:
    """Where two runs have the same step and place, the later in `runs` counts."""
    points: dict[str, dict[tuple[int, str], Point]] = {}
    for run in runs:
        result, step = run.record.result, _step(run)
        own = points.setdefault(result.model if step is None else run.entry["series"], {})
        for score in result.scores:
            if score.group == "all":
                point = Point(_place(run), score.metric, step or 0, score.value, result.signature)
                own[point.step, point.key] = point
    return [Curves(name, [own[key] for key in sorted(own)]) for name, own in points.items()]


def _with_their_series(runs: Sequence[KeptRun], project: Path) -> list[KeptRun]:
    """A checkpoint that a tracker missed goes with the next one."""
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
        process = subprocess.Popen(
            [
                python,
                "-P",
                "-m",
                "refeval.reports.trackers.client",
                tracker,
            ],  # -P: a folder wandb/ is no package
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
        except OSError as error:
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

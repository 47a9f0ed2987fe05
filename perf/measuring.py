"""Measuring a whole command: wall time, CPU, the peak memory of its process tree, and disk."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

REFEVAL = [sys.executable, "-m", "refeval"]
_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Setting:
    reference: Path  # the folder whose data/ holds the public test data
    work: Path
    repeats: int

    def fresh(self, name: str) -> Path:
        folder = self.work / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder


@dataclass(frozen=True)
class Cost:
    started: float
    wall: float
    cpu: float
    peak_mb: float  # the largest sum of memory over the tree
    disk_mb: float
    output: str

    def __str__(self) -> str:
        return (
            f"{self.wall:.2f} s wall, {self.cpu:.1f} s CPU, {self.peak_mb:.0f} MB peak, "
            f"{self.disk_mb:.0f} MB disk"
        )


def _own_bytes(process: psutil.Process) -> int:
    """A page that processes share is split between them, where the system can tell."""
    memory = process.memory_full_info()
    return int(getattr(memory, "pss", memory.rss))


def _tree_bytes(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += _own_bytes(process)
    return total


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(
    command: Sequence[object], folder: Path, environment: Mapping[str, str] | None = None, stdin: str = ""
) -> Cost:
    log = folder / "output.log"
    cpu_before = _children_cpu()
    peak = 0
    # Users' Python caches compiled modules, so both sides may.
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with log.open("w") as output:
        started = time.time()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**variables, **(environment or {})},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
        with process.stdin or contextlib.nullcontext() as pipe:
            if pipe:
                pipe.write(stdin.encode())
        root = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, _tree_bytes(root))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
        wall = time.time() - started
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{log.read_text()[-3000:]}")
    disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return Cost(started, wall, _children_cpu() - cpu_before, peak / 1e6, disk / 1e6, log.read_text())


@contextlib.contextmanager
def using_revision(revision: str, folder: Path) -> Iterator[None]:
    """Within it, each new process imports the refeval of that git revision, unpacked into `folder`."""
    git = ["git", "-C", str(Path(__file__).parents[1]), "archive", revision]
    archive = subprocess.run(git, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    measure([sys.executable, "-m", "compileall", "-q", "workflow"], folder)  # as an installation is
    with mock.patch.dict(os.environ, PYTHONPATH=str(folder / "workflow")):
        yield


def median(costs: Sequence[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.wall)[len(costs) // 2]

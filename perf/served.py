"""refeval and EvalScope side by side against a mock server, each from an empty folder to its report."""

import contextlib
import csv
import json
import math
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perf.measuring import REFEVAL, Cost, Setting, measure, median

_EVALSCOPE = ("evalscope==1.14.1", "pycocoevalcap==1.2")
_CAPTION = "man in the red shirt"
_EVALSCOPE_CAPTIONS = 10
_TOOLS = Path(__file__).parents[1] / "tools"


@dataclass(frozen=True)
class Served:
    cost: Cost
    requests: int
    first_request: float  # seconds after the start
    rate: float  # requests a second, from the first request to the last reply

    def __str__(self) -> str:
        return f"{self.cost}; {self.requests:,} requests, the first after {self.first_request:.1f} s"


def _dataset(setting: Setting, copies: int = 1) -> Path:
    folder = setting.work / f"testA-x{copies}"
    if not (folder / "README.md").exists():
        tool = _TOOLS / "make_hub_dataset.py"
        subprocess.run(
            [
                sys.executable,
                tool,
                folder,
                "--data",
                setting.reference / "data/refcoco",
                "--copies",
                str(copies),
            ],
            check=True,
        )
    return folder


def _evalscope_program(setting: Setting) -> Path:
    venv = setting.work / "evalscope"
    if not (venv / "bin" / "evalscope").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin" / "pip", "install", "--quiet", *_EVALSCOPE], check=True)
    return venv / "bin" / "evalscope"


@contextlib.contextmanager
def _mock(*options: str) -> Iterator[str]:
    command = [sys.executable, str(_TOOLS / "mock_server.py"), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip() if server.stdout else ""
        finally:
            server.terminate()


def against_mock(options: tuple[str, ...], run: Callable[[str], Cost]) -> Served:
    with _mock(*options) as url:
        cost = run(url)
        with urllib.request.urlopen(url.removesuffix("/v1") + "/stats") as reply:
            stats = json.load(reply)
    first, last = stats["first_request_time"], stats["last_response_time"]
    if not stats["requests"]:
        return Served(cost, 0, math.nan, math.nan)
    return Served(cost, stats["requests"], first - cost.started, stats["requests"] / (last - first))


def _refeval(
    setting: Setting,
    mock: tuple[str, ...] = (),
    *,
    task: str = "bbox_rec",
    in_flight: int = 32,
    copies: int = 1,
    protocol: str = "standard",
    command: Literal["run", "eval"] = "run",
    limit: int | None = None,
) -> Served:
    source, folder = str(_dataset(setting, copies)), setting.fresh("refeval")

    def by_flags(url: str) -> Cost:
        model = ["--model", "mock", "--family", "generic-unit", "--api-url", url, "--concurrency", in_flight]
        data = ["--datasets", "refcoco", "--source", source, "--splits", "testA", "--task", task]
        rest = ["--protocol", protocol, *(["--limit", limit] if limit else [])]
        return measure([*REFEVAL, "eval", *model, *data, *rest], folder)

    def by_config(url: str) -> Cost:
        benchmark = {"name": "refcoco", "source": source, "splits": ["testA"], "tasks": [task]}
        model = {
            "name": "mock",
            "backend": "openai",
            "model": "mock",
            "family": "generic-unit",
            "api_url": url,
            "concurrency": in_flight,
        }
        config = {"models": [model], "benchmarks": [benchmark], "protocol": protocol, "limit": limit}
        (folder / "run.yaml").write_text(json.dumps(config))
        return measure([*REFEVAL, "run", "--cores", "8", "--configfile", "run.yaml"], folder)

    return against_mock(mock, by_flags if command == "eval" else by_config)


def _evalscope(
    setting: Setting,
    mock: tuple[str, ...] = (),
    *,
    task: str = "bbox_rec",
    in_flight: int = 32,
    limit: int | None = None,
    copies: int = 1,
) -> Served:
    arguments = {
        "local_path": str(_dataset(setting, copies)),
        "subset_list": ["testA"],
        "extra_params": {"eval_mode": task},
    }
    program = _evalscope_program(setting)
    folder = setting.fresh("evalscope-run")
    # The data set cache stays warm between runs and outside the measured folder, in EvalScope's favour.
    caches = {
        name: str(setting.work / "evalscope-cache")
        for name in ("HF_HOME", "EVALSCOPE_CACHE", "MODELSCOPE_CACHE")
    }
    environment = {**caches, "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "DO_NOT_TRACK": "1"}

    def run(url: str) -> Cost:
        command = [
            program,
            "eval",
            "--model",
            "mock",
            "--eval-type",
            "openai_api",
            "--api-url",
            url,
            "--api-key",
            "EMPTY",
        ]
        command += [
            "--datasets",
            "refcoco",
            "--eval-batch-size",
            str(in_flight),
            "--work-dir",
            "out",
            "--no-timestamp",
        ]
        command += [
            "--dataset-args",
            json.dumps({"refcoco": arguments}),
            *(["--limit", str(limit)] if limit else []),
        ]
        return measure(command, folder, environment)

    return against_mock(mock, run)


def _median(runs: list[Served]) -> Served:
    return sorted(runs, key=lambda served: served.cost.wall)[len(runs) // 2]


def _check_same_scores(setting: Setting) -> str:
    with (setting.work / "refeval/results/scores.csv").open() as file:
        ours = {round(float(row["value"]), 4) for row in csv.DictReader(file) if row["group"] == "all"}
    report = json.loads((setting.work / "evalscope-run/out/reports/mock/refcoco.json").read_text())
    theirs = [metric["score"] for metric in report["metrics"]]
    if len(theirs) != 7 or not ours.issuperset(theirs):
        raise SystemExit(f"The scores differ: {theirs} against {sorted(ours)}")
    return f"EvalScope's seven figures are also refeval's: {theirs}"


def _beside(theirs: Served, ours: Served) -> str:
    return (
        f"{theirs.cost.wall / ours.cost.wall:.1f}x faster; CPU {ours.cost.cpu / theirs.cost.cpu:.2f}x, "
        f"memory {ours.cost.peak_mb / theirs.cost.peak_mb:.2f}x, "
        f"disk {ours.cost.disk_mb / theirs.cost.disk_mb:.2f}x, "
        f"first request {ours.first_request / theirs.first_request:.2f}x"
    )


def boxes(setting: Setting) -> Iterator[str]:
    turns = [
        (_evalscope(setting), _refeval(setting, command="run"), _refeval(setting, command="eval"))
        for _ in range(setting.repeats)
    ]
    theirs, by_run, by_eval = (_median(list(runs)) for runs in zip(*turns, strict=True))
    yield f"EvalScope: {theirs}"
    yield f"refeval eval: {by_eval}; {_beside(theirs, by_eval)}"
    yield f"refeval run: {by_run}; {_beside(theirs, by_run)}"
    yield _check_same_scores(setting)
    yield f"refeval eval under protocol evalscope: {_refeval(setting, protocol='evalscope', command='eval')}"


def tenfold(setting: Setting) -> Iterator[str]:
    theirs, ours = _evalscope(setting, copies=10), _refeval(setting, copies=10, command="eval")
    yield f"EvalScope: {theirs}"
    yield f"refeval eval: {ours}; {_beside(theirs, ours)}"
    yield _check_same_scores(setting)


def small(setting: Setting) -> Iterator[str]:
    yield f"eval of 40 samples: {_median([_refeval(setting, command='eval', limit=40) for _ in range(5)])}"


def latency(setting: Setting) -> Iterator[str]:
    seconds, in_flight = 0.2, 64
    for name, tool in (("EvalScope", _evalscope), ("refeval", _refeval)):
        served = tool(setting, ("--latency", str(seconds)), in_flight=in_flight)
        yield f"{name}: {served.rate * seconds / in_flight:.1%} of the ideal rate; {served}"


def captions(setting: Setting) -> Iterator[str]:
    reply = ("--reply", _CAPTION)
    theirs = _evalscope(setting, reply, task="bbox", in_flight=1, limit=_EVALSCOPE_CAPTIONS)
    ours = _refeval(setting, reply, task="bbox")
    # EvalScope's start-up is left out, since a full run would spread it thin. Ours is counted.
    their_each = (theirs.cost.wall - theirs.first_request) / theirs.requests
    our_each = ours.cost.wall / ours.requests
    yield f"EvalScope, on {theirs.requests} samples only: {their_each:.2f} s a sample; {theirs}"
    yield f"refeval: {1000 * our_each:.1f} ms a sample; {ours}"
    yield f"{their_each / our_each:.0f}x faster a sample"


def growth(setting: Setting) -> Iterator[str]:
    once, ten_times = _refeval(setting), _refeval(setting, copies=10)
    yield f"once: {once}"
    yield f"ten times the data: {ten_times}"
    yield (
        f"time {ten_times.cost.wall / once.cost.wall:.1f}x, memory "
        f"{ten_times.cost.peak_mb / once.cost.peak_mb:.2f}x"
    )
    yield f"report.html: {(setting.work / 'refeval/results/report.html').stat().st_size / 1e6:.1f} MB"


def start_up(setting: Setting) -> Iterator[str]:
    _refeval(setting)
    done = setting.work / "refeval"
    trivial = setting.fresh("trivial")
    (trivial / "Snakefile").write_text('rule all:\n    output: touch("done")\n')
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "8"]
    measure(snakemake, trivial)
    parse = [*REFEVAL, "parse", "--family", "qwen2.5-vl", "--size", "640x480"]
    commands: dict[str, Callable[[], Cost]] = {
        "rerun": lambda: measure([*REFEVAL, "run", "--cores", "8", "--configfile", "run.yaml"], done),
        "trivial": lambda: measure(snakemake, trivial),
        "help": lambda: measure([*REFEVAL, "--help"], trivial),
        "parse": lambda: measure(parse, trivial, stdin='[{"bbox_2d": [212, 96, 431, 455]}]'),
    }
    walls = {name: median([run() for _ in range(5)]).wall for name, run in commands.items()}
    yield (
        f"nothing to do: {walls['rerun']:.2f} s, {walls['rerun'] / walls['trivial']:.2f}x a trivial "
        f"Snakefile's {walls['trivial']:.2f} s"
    )
    yield f"refeval --help: {walls['help']:.2f} s; refeval parse: {walls['parse']:.2f} s"

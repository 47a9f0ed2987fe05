"""The viewer on 30 models and the eight full RefCOCO splits."""

import contextlib
import json
import os
import random
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import psutil
import pyarrow.parquet as pq
from msgspec.structs import replace

import refeval
from perf.measuring import REFEVAL, Setting
from refeval.core.digests import file_digest
from refeval.core.records import Sample
from refeval.files.json_files import write_record
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE
from refeval.store.query import all_runs
from refeval.store.runs import KeptRun

_MODELS = 30
_FILTERS: tuple[dict[str, object], ...] = (
    {},
    {"model": "model-7", "outcome": "mistakes", "sort": "iou"},
    {"right": "model-3", "wrong": "model-21"},
    {"all_wrong": 1},
    {"min_iou": 0.4, "max_iou": 0.5, "sort": "iou-desc"},
    {"image": "0581"},
    {"model": "model-7", "search": "left"},
    {"search": "left"},
    {"search": "no such text"},
)


def _answer(sample: Sample) -> str:
    """As Qwen2.5-VL words it. About one in six is wrong."""
    x1, y1, x2, y2 = sample.boxes[0]
    across = random.Random(sample.id).expovariate(5) * (x2 - x1)
    found = {"bbox_2d": [round(n) for n in (x1 + across, y1, x2 + across, y2)], "label": sample.expression}
    return f"```json\n[\n\t{json.dumps(found)}\n]\n```"


def _copy(template: KeptRun) -> None:
    """Scoring 240 runs would take minutes. Each copy has the rows moved along, so the models disagree."""
    table = pq.read_table(template.folder / ANSWERS_FILE)
    for number in range(1, _MODELS):
        name, record = f"model-{number}", template.record
        folder = template.folder.parent.with_name(name) / template.folder.name
        folder.mkdir(parents=True)
        moved = table.take(np.roll(np.arange(len(table)), 97 * number))
        pq.write_table(moved, folder / ANSWERS_FILE, row_group_size=2000, compression="zstd")
        result, digest = replace(record.result, model=name), file_digest(folder / ANSWERS_FILE)
        write_record(folder / RECORD_FILE, replace(record, result=result, answers_sha256=digest))


def many_runs(setting: Setting) -> tuple[Path, int]:
    folder, source = setting.fresh("viewer"), setting.reference / "data/refcoco/annotations"
    with contextlib.chdir(folder):
        for path in sorted(source.glob("*.json")):
            benchmark, split = path.stem.split("_")
            evaluator = refeval.Evaluator(benchmark, split, family="generic-pixel", source=source)
            for sample in evaluator.samples:
                evaluator.update(sample.id, _answer(sample))
            evaluator.keep("model-0")
    templates = all_runs(folder)
    for template in templates:
        _copy(template)
    return folder, _MODELS * sum(run.result.counts["samples"] for run in templates)


def _fetch(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return bytes(response.read())


def measure_viewer(folder: Path) -> Iterator[str]:
    """CPU time is the server's. It stands beside wall time, which a busy machine inflates."""
    command, started = [*REFEVAL, "view", "--port", "0", "--no-browser"], time.perf_counter()
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        server, peak = psutil.Process(process.pid), 0

        def cpu() -> float:
            return float(sum(server.cpu_times()[:2]))

        try:
            url = process.stdout.readline().decode().strip() if process.stdout else ""
            _fetch(url)
            yield f"first page: {time.perf_counter() - started:.2f} s wall, {cpu():.2f} s CPU"
            while server.cpu_percent(0.5):  # it reads the answers ahead of the first search
                peak = max(peak, server.memory_info().rss)
            yield f"ready to search: {time.perf_counter() - started:.2f} s wall, {cpu():.2f} s CPU"
            for filters in _FILTERS:
                started, spent = time.perf_counter(), cpu()
                page = json.loads(_fetch(f"{url}api/samples?{urlencode({**filters, 'count': 40})}"))
                took = f"{time.perf_counter() - started:.2f} s wall, {cpu() - spent:.2f} s CPU"
                peak = max(peak, server.memory_info().rss)
                yield f"{urlencode(filters) or 'no filter'}: {page['total']:,} samples, {took}"
            yield f"memory: {peak / 1e6:.0f} MB at most"
        finally:
            process.terminate()


def viewer(setting: Setting) -> Iterator[str]:
    folder, rows = many_runs(setting)
    yield f"{_MODELS} models, {rows:,} rows"
    yield from measure_viewer(folder)

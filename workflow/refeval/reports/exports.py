"""Per-sample results for pandas, predictions in the benchmarks' own formats, and the images' ids.

Each run's part of them is made once and then only joined, so one more checkpoint costs only its own rows.
"""

import contextlib
import functools
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import PredictionFormat
from refeval.core import masks
from refeval.core.digests import digest_of
from refeval.core.names import coco_id, slug
from refeval.core.records import Prediction, Sample
from refeval.files.atomic import replacing
from refeval.files.json_files import write_lines
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE
from refeval.importers.detections import result_rows
from refeval.importers.predictions import prediction_row
from refeval.reports.score_tables import RUN_COLUMNS, csv_lines, write_csv
from refeval.store.runs import KeptRun, as_table, in_batches, predictions_in
from refeval.version import __version__

_IMAGE_COLUMNS = ("benchmark", "partition", "split", "image", "coco_id")
_SAMPLE_COLUMNS = {  # the metrics follow
    **dict.fromkeys(RUN_COLUMNS, pa.string()),
    "draw": pa.int32(),
    **dict.fromkeys(("id", "image", "image_path"), pa.string()),
    **dict.fromkeys(("width", "height"), pa.int32()),
    **dict.fromkeys(("groups", "expression", "status", "outcome", "prompt", "picture"), pa.string()),
    **dict.fromkeys(("answer", "reasoning", "boxes", "points", "true_boxes"), pa.string()),
    **dict.fromkeys(("prompt_tokens", "completion_tokens", "seconds"), pa.float64()),
    "notes": pa.string(),  # those of the run's scores
}
_COLUMNS_OF_TASK = {  # only where a run has that task
    "detect": dict.fromkeys(("labels", "scores", "true_labels"), pa.string()),
    "count": dict.fromkeys(("count", "true_count"), pa.int64()),
}
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_LONG_ROW_BYTES = 2000  # as a kept run has it, compressed

Row = dict[str, Any]


def _as_json(shapes: Sequence[Sequence[float]]) -> str | None:
    return str([[round(number, 2) for number in shape] for shape in shapes]) if shapes else None


def _as_list(values: Sequence[object]) -> str | None:
    return msgspec.json.encode(values).decode() if values else None


def _openable(project: Path, image: str | None) -> str | None:
    """A path that opens from any folder."""
    return str(project / image) if image and (project / image).is_file() else None


def _sample_rows(run: KeptRun) -> Iterator[list[Row]]:
    """A batch at a time."""
    data, notes = run.result.data, " ".join(run.result.doubts)
    openable = functools.cache(functools.partial(_openable, run.project.absolute()))
    for batch in in_batches(run.cases(all_draws=True)):
        rows = []
        for case in batch:
            sample, request, prediction = case.sample, case.request, case.prediction
            width, height = sample.size or (None, None)
            prompt_tokens, completion_tokens = prediction.tokens or (None, None)
            rows.append(
                {
                    "model": run.result.model,
                    "benchmark": data.label,
                    "partition": data.partition,
                    "split": data.split,
                    "task": data.task,
                    "draw": case.draw,
                    "id": sample.id,
                    "image": sample.image,
                    "image_path": openable(sample.path),
                    "width": width,
                    "height": height,
                    "groups": "; ".join(sample.groups),
                    "expression": sample.expression or "; ".join(sample.references),
                    "status": prediction.status,
                    "outcome": case.result.outcome,
                    "prompt": request and request.prompt,
                    "picture": request and (openable(request.image_path) or request.image_path),
                    "answer": prediction.text,
                    "reasoning": case.answer and case.answer.reasoning,
                    "boxes": _as_json(prediction.boxes),
                    "points": _as_json(prediction.points),
                    "true_boxes": _as_json(sample.boxes),
                    "labels": _as_list(prediction.labels),
                    "scores": _as_list(prediction.scores),
                    "true_labels": _as_list(sample.labels),
                    "count": prediction.count,
                    "true_count": sample.count,
                    "prompt_tokens": prompt_tokens,
                    "completion_tokens": completion_tokens,
                    "seconds": prediction.seconds,
                    "notes": notes,
                    **case.result.values,
                }
            )
        yield rows


def _predictions(run: KeptRun) -> Iterator[tuple[Sample, Prediction]]:
    """Of the first draw."""
    return zip(run.samples, predictions_in(run.folder / ANSWERS_FILE), strict=False)


def _write_coco_results(run: KeptRun, path: Path) -> None:
    """One JSON list, as pycocotools loads it, with a detection a line."""
    rows = (row for pair in _predictions(run) for row in result_rows(*pair))
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(b"[")
        file.writelines(
            (b",\n" if number else b"\n") + msgspec.json.encode(row) for number, row in enumerate(rows)
        )
        file.write(b"\n]\n")


def _write_predictions(run: KeptRun, path: Path) -> None:
    """In the authors' format where the benchmark has one, else in ours. `refeval score` reads both."""
    data = run.result.data
    if data.task == "detect":
        _write_coco_results(run, path)
        return
    official = BENCHMARKS[data.benchmark].prediction_format or PredictionFormat()

    def rows(is_wanted: Callable[[str], bool]) -> Iterator[Row]:
        for sample, prediction in _predictions(run):
            if is_wanted(prediction.status):
                if prediction.status == "abstained" and data.task == "mask" and sample.size:
                    prediction.mask = prediction.mask or masks.empty(sample.size)
                yield prediction_row(data.benchmark, data.task, prediction)

    if official.has_every_row:
        ordered = rows(lambda status: True)
    else:  # HumanRef's script crashes if the first row is empty, so those that found something come first
        found = rows(lambda status: status == "ok")
        ordered = itertools.chain(found, rows(lambda status: status not in ("ok", "missing")))
    if official.wrapper or official.is_list:
        write_lines(path, [{official.wrapper: list(ordered)} if official.wrapper else list(ordered)])
    else:
        write_lines(path, ordered)


def _new_rows(run: KeptRun, schema: pa.Schema) -> Iterator[tuple[pa.Table, bytes]]:
    """A batch at a time, for the Parquet file and for the spreadsheet."""
    names = schema.names
    for rows in _sample_rows(run):
        yield as_table(rows, schema), csv_lines(map(row.get, names) for row in rows)


def _part_of(run: KeptRun, schema: pa.Schema, cache: Path) -> Path:
    """The run's rows lie in this path with `.arrow` and `.zst`, and its predictions with `.jsonl`."""
    times = [(run.folder / name).stat().st_mtime_ns for name in (RECORD_FILE, ANSWERS_FILE)]
    return cache / digest_of([__version__, schema.names, str(run), run.folder.absolute(), times])


def _has_long_answers(run: KeptRun) -> bool:
    """Their rows are made about as fast as they are copied, so a part would only fill the disk."""
    rows = run.result.counts["samples"] * run.result.repeats
    return (run.folder / ANSWERS_FILE).stat().st_size > rows * _LONG_ROW_BYTES


def _write_part(run: KeptRun, schema: pa.Schema, part: Path) -> None:
    with (
        replacing(part.with_suffix(".arrow")) as arrow_path,
        replacing(part.with_suffix(".zst")) as csv_path,
        pa.ipc.new_stream(str(arrow_path), schema, options=_COMPRESSED) as arrow,
        pa.output_stream(csv_path, compression="zstd") as spreadsheet,
    ):
        for table, lines in _new_rows(run, schema):
            arrow.write_table(table)
            spreadsheet.write(lines)


def _write_samples(runs: Sequence[KeptRun], parts: Sequence[Path], schema: pa.Schema, folder: Path) -> None:
    with (
        replacing(folder / "samples.parquet") as parquet_path,
        replacing(folder / "samples.csv") as csv_path,
        pq.ParquetWriter(
            parquet_path, schema, compression="zstd", write_statistics=list(RUN_COLUMNS)
        ) as parquet,
        csv_path.open("wb") as spreadsheet,
    ):
        spreadsheet.write(csv_lines([schema.names]))
        for run, part in zip(runs, parts, strict=True):
            if _has_long_answers(run):
                for table, lines in _new_rows(run, schema):
                    parquet.write_table(table)
                    spreadsheet.write(lines)
                continue
            if not (part.with_suffix(".arrow").exists() and part.with_suffix(".zst").exists()):
                _write_part(run, schema, part)
            with pa.OSFile(str(part.with_suffix(".arrow"))) as file:
                for batch in pa.ipc.open_stream(file):
                    parquet.write_batch(batch)
            with pa.input_stream(part.with_suffix(".zst"), compression="zstd") as file:
                shutil.copyfileobj(file, spreadsheet, 1 << 20)


def _copy_predictions(runs: Sequence[KeptRun], parts: Sequence[Path], folder: Path) -> None:
    """Those of an earlier command's other runs are removed."""
    stale = set(folder.glob("*/*.*.*.jsonl"))
    for run, part in zip(runs, parts, strict=True):
        data = run.result.data
        path = folder / slug(run.result.model) / f"{slug(data.label)}.{slug(data.split)}.{data.task}.jsonl"
        if not part.with_suffix(".jsonl").exists():
            _write_predictions(run, part.with_suffix(".jsonl"))
        with replacing(path) as temporary:
            shutil.copyfile(part.with_suffix(".jsonl"), temporary)
        stale.discard(path)
    for path in stale:
        path.unlink()
        with contextlib.suppress(OSError):  # it still holds other files
            path.parent.rmdir()


def _write_images(runs: Sequence[KeptRun], path: Path) -> None:
    listed: dict[tuple[str, str, str, str], None] = {}
    for run in {(run.split_name, run.samples_path): run for run in runs}.values():
        data = run.result.data
        for sample in run.samples:
            listed[data.label, data.partition, data.split, sample.image] = None
    write_csv(path, _IMAGE_COLUMNS, ((*row, coco_id(row[-1])) for row in listed))


def write_exports(runs: Sequence[KeptRun], results_folder: Path) -> None:
    """Write samples.parquet, samples.csv, images.csv and predictions/ into the folder's exports/."""
    folder, cache = results_folder / "exports", results_folder / "runs" / ".exported"
    metrics = {score.metric: pa.float64() for run in runs for score in run.result.scores}
    of_tasks = dict(item for run in runs for item in _COLUMNS_OF_TASK.get(run.result.data.task, {}).items())
    schema = pa.schema(_SAMPLE_COLUMNS | of_tasks | metrics)
    parts = [_part_of(run, schema, cache) for run in runs]
    _write_samples(runs, parts, schema, folder)
    _copy_predictions(runs, parts, folder / "predictions")
    _write_images(runs, folder / "images.csv")
    needed = {part.with_suffix(suffix) for part in parts for suffix in (".arrow", ".zst", ".jsonl")}
    for path in cache.glob("*"):
        if path not in needed:
            path.unlink()

"""Per-sample results for pandas, predictions in the benchmarks' own formats, and the images' ids."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import PredictionFormat
from refeval.core import masks
from refeval.core.names import coco_id
from refeval.files.records import write_lines
from refeval.importers.writing import prediction_row
from refeval.kept.rows import Case, in_batches
from refeval.kept.run import KeptRun
from refeval.reporting.tables import RUN_COLUMNS, write_csv

_IMAGE_COLUMNS = ("benchmark", "partition", "split", "image", "coco_id")
_SAMPLE_COLUMNS = ("id", "image", "groups", "expression")
_ANSWER_COLUMNS = ("status", "outcome", "prompt", "picture", "answer", "boxes", "points", "true_boxes")
_TEXT_COLUMNS = RUN_COLUMNS + _SAMPLE_COLUMNS + _ANSWER_COLUMNS
_NUMBER_COLUMNS = ("prompt_tokens", "completion_tokens", "seconds")
# They follow the metrics, so that no released column moves.
_LAST_COLUMNS = {
    "reasoning": pa.string(),
    "draw": pa.int32(),
    "width": pa.int32(),
    "height": pa.int32(),
    "image_path": pa.string(),
}


def _as_json(shapes: Sequence[Sequence[float]]) -> str | None:
    return str([[round(number, 2) for number in shape] for shape in shapes]) if shapes else None


def _openable(project: Path, image: str | None) -> str | None:
    """A path that opens from any folder."""
    return str(project / image) if image and (project / image).is_file() else None


def metrics_of(runs: Iterable[KeptRun]) -> list[str]:
    return list(dict.fromkeys(score.metric for run in runs for score in run.result.scores))


def sample_schema(metrics: Sequence[str]) -> pa.Schema:
    return pa.schema(
        [(name, pa.string()) for name in _TEXT_COLUMNS]
        + [(name, pa.float64()) for name in (*_NUMBER_COLUMNS, *metrics)]
        + list(_LAST_COLUMNS.items())
    )


def sample_rows(run: KeptRun, metrics: Sequence[str]) -> Iterator[list[tuple[Any, ...]]]:
    """A batch at a time."""
    data = run.result.data
    place = (run.result.model, data.label, data.partition, data.split, data.task)
    openable = functools.cache(functools.partial(_openable, run.project.absolute()))

    def row(case: Case) -> tuple[Any, ...]:
        sample, request, answer, prediction, result, draw, _ = case
        expression = sample.expression or "; ".join(sample.references)
        return (
            *place,
            *(sample.id, sample.image, "; ".join(sample.groups), expression),
            *(prediction.status, result.outcome, request and request.prompt, request and request.image_path),
            *(prediction.text, *map(_as_json, (prediction.boxes, prediction.points, sample.boxes))),
            *(*(prediction.tokens or (None, None)), prediction.seconds),
            *map(result.values.get, metrics),
            *(answer and answer.reasoning, draw, *(sample.size or (None, None)), openable(sample.path)),
        )

    return (list(map(row, batch)) for batch in in_batches(run.cases(all_draws=True)))


def write_predictions(run: KeptRun, path: Path) -> None:
    """In the authors' format where the benchmark has one, else in ours. `refeval score` reads both."""
    data = run.result.data
    official = BENCHMARKS[data.benchmark].prediction_format or PredictionFormat()

    def rows(is_wanted: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
        for sample, _, _, prediction, *_ in run.cases():
            if is_wanted(prediction.status):
                if prediction.status == "abstained" and data.task == "mask" and sample.size:
                    prediction.mask = prediction.mask or masks.empty(sample.size)
                yield prediction_row(data.benchmark, data.task, prediction)

    if official.has_every_row:
        ordered = rows(lambda status: True)
    else:  # HumanRef's script crashes if the first row is empty, so those that found something come first
        found = rows(lambda status: status == "ok")
        ordered = (
            row for part in (found, rows(lambda status: status not in ("ok", "missing"))) for row in part
        )
    if official.wrapper or official.is_list:
        write_lines(path, [{official.wrapper: list(ordered)} if official.wrapper else list(ordered)])
    else:
        write_lines(path, ordered)


def write_images(runs: Sequence[KeptRun], path: Path) -> None:
    listed = {
        (run.result.data.label, run.result.data.partition, run.result.data.split, name): None
        for run in {run.samples_path: run for run in runs}.values()
        for name in run.headlines.images
    }
    write_csv(path, _IMAGE_COLUMNS, ((*row, coco_id(row[-1])) for row in listed))

"""answers.parquet: a row for each draw and sample, in the samples' order.

What a query filters or sorts by has a column of its own. The rest is JSON, less the texts.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from msgspec.structs import replace
from numpy.typing import NDArray

from refeval.core.records import Answer, Prediction, Request, Round, Sample
from refeval.core.summaries import Case, SampleResult
from refeval.files.atomic import replacing

T = TypeVar("T")

VALUE_PREFIX = "value:"  # before a metric's name, in the column of each sample's value
_COLUMNS = {
    "draw": pa.int32(),
    "id": pa.string(),
    "status": pa.string(),
    "outcome": pa.string(),
    "numerator": pa.float64(),  # this and the next are what the sample adds to the headline metric
    "denominator": pa.float64(),
    "answer": pa.string(),  # the model's text, or the cause of a failure
    "reasoning": pa.string(),
    "request": pa.binary(),
    "given": pa.binary(),  # the answer as it was journalled or imported
    "prediction": pa.binary(),
    "earlier": pa.binary(),  # the rounds before the last, if any. Runs of the first releases lack the column.
}
_ROWS_AT_ONCE = 2000
_CHARACTERS_AT_ONCE = 4_000_000  # a thinking model's answers would otherwise fill the memory


def in_batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Each makes a row group."""
    batch, characters = list[Case](), 0
    for case in cases:
        batch.append(case)
        characters += len(case.text or "") + len((case.answer and case.answer.reasoning) or "")
        if len(batch) == _ROWS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def as_table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """By way of JSON, since pyarrow imports pandas to convert Python's own lists."""
    lines = msgspec.json.Encoder().encode_lines(rows)
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines)),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def as_floats(table: pa.Table) -> NDArray[np.float64]:
    """Its columns side by side, with NaN for null. `to_numpy` on a column would import pandas."""
    (batch,) = table.combine_chunks().to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True).to_numpy(), float)


def _as_sent(request: Request) -> Request:
    return replace(request, conversion=None)  # that is done, and names a local path


def _json(record: object) -> str:
    return msgspec.json.encode(record).decode()


def _row(case: Case) -> dict[str, Any]:
    _, request, answer, prediction, result, draw, earlier = case
    rounds = [Round(each.request and _as_sent(each.request), each.answer) for each in earlier]
    return {
        "draw": draw,
        "id": result.id,
        "status": prediction.status,
        "outcome": result.outcome,
        "numerator": result.headline[0],
        "denominator": result.headline[1],
        "answer": answer.text if answer and answer.text else prediction.text,
        "reasoning": answer and answer.reasoning,
        "request": request and _json(_as_sent(request)),
        # In these two, an empty text stands for the one in the column `answer`.
        "given": answer and _json(replace(answer, text=answer.text and "", reasoning=None)),
        "prediction": _json(replace(prediction, text=prediction.text and "")),
        "earlier": _json(rounds) if rounds else None,
        **{VALUE_PREFIX + name: value for name, value in result.values.items()},
    }


def write_rows(path: Path, cases: Iterable[Case], metrics: Sequence[str]) -> None:
    schema = pa.schema([*_COLUMNS.items(), *((VALUE_PREFIX + name, pa.float64()) for name in metrics)])
    with replacing(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        for batch in in_batches(cases):
            writer.write_table(as_table(list(map(_row, batch)), schema))


def _decoded(content: bytes | None, record_type: type[T]) -> T | None:
    return None if content is None else msgspec.json.decode(content, type=record_type)


def case_from(row: dict[str, Any], sample: Sample) -> Case:
    answer = _decoded(row["given"], Answer)
    if answer:
        answer.reasoning = row["reasoning"]
        answer.text = None if answer.text is None else row["answer"]
    prediction = msgspec.json.decode(row["prediction"], type=Prediction)
    prediction.text = None if prediction.text is None else row["answer"]
    values = {
        name.removeprefix(VALUE_PREFIX): value
        for name, value in row.items()
        if name.startswith(VALUE_PREFIX) and value is not None
    }
    result = SampleResult(
        row["id"], sample.image, row["outcome"], (row["numerator"], row["denominator"]), values
    )
    earlier = _decoded(row.get("earlier"), list[Round]) or ()
    return Case(sample, _decoded(row["request"], Request), answer, prediction, result, row["draw"], earlier)


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, use_threads=False).to_pylist()


def rows_at(path: Path, positions: Sequence[int]) -> list[dict[str, Any]]:
    """These rows, for which only their own row groups are read."""
    found: dict[int, dict[str, Any]] = {}
    with pq.ParquetFile(path) as file:
        start = 0
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            if wanted := [position for position in positions if start <= position < end]:
                # `take` would import pandas to convert a list.
                buffer = pa.py_buffer(np.array(wanted, np.int64) - start)
                offsets = pa.Array.from_buffers(pa.int64(), len(wanted), [None, buffer])
                rows = file.read_row_group(group).take(offsets)
                found.update(zip(wanted, rows.to_pylist(), strict=True))
            start = end
    return [found[position] for position in positions]

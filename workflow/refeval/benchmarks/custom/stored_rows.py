"""The rows of a user's files, whatever they are stored as. Binary tables are read a few rows at a time."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from refeval.benchmarks.custom.columns import NUMERIC_NAMES
from refeval.core.errors import UserError
from refeval.files.rows import Row, column_name, is_workbook, read_rows, workbook_rows

_ROWS_AT_ONCE = 16  # each may hold an image


def _class_names(path: Path, schema: Any) -> dict[str, list[str]]:
    """`datasets` stores a class as its number, and the names beside the table."""
    stored = (schema.metadata or {}).get(b"huggingface", b"{}")
    try:
        features = (json.loads(stored).get("info", {}).get("features") or {}).items()
    except (ValueError, AttributeError):
        raise UserError(f"{path}: its list of features is damaged. Save the data set again.") from None
    return {name: each["names"] for name, each in features if isinstance(each, dict) and "names" in each}


def _named(fields: Mapping[str, Any], classes: Mapping[str, list[str]]) -> dict[str, Any]:
    names = {key: dict(enumerate(known)).get(fields[key]) for key, known in classes.items() if key in fields}
    return {column_name(key): value for key, value in {**fields, **names}.items()}


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow.parquet as pq

    from refeval.files.parquet import parquet_rows

    classes = None
    for number, (_, fields) in enumerate(parquet_rows(path)):
        classes = _class_names(path, pq.read_schema(path)) if classes is None else classes
        yield Row(path, number, _named(fields, classes), unit="row")


def _arrow_rows(path: Path) -> Iterator[Row]:
    """A shard of a `save_to_disk` folder."""
    from datasets import Dataset

    from refeval.files.parquet import ARROW_DAMAGE

    try:
        table = Dataset.from_file(str(path)).data.table  # mapped, not loaded
        classes = _class_names(path, table.schema)
        records = (fields for batch in table.to_batches(_ROWS_AT_ONCE) for fields in batch.to_pylist())
        for number, fields in enumerate(records):
            yield Row(path, number, _named(fields, classes), unit="row")
    except (*ARROW_DAMAGE, TypeError) as error:  # `datasets` raises TypeError for damaged features
        raise UserError(f"{path}: not a whole Arrow file ({error}). Save the data set again.") from None


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def is_text(path: Path) -> bool:
    return not (path.suffix == ".arrow" or _is_parquet(path) or is_workbook(path))


def stored_rows(
    path: Path, known: Collection[str], numeric: Collection[str], encoding: str | None = None
) -> Iterator[Row]:
    if is_text(path):
        return read_rows(path, known, (*NUMERIC_NAMES, *numeric), encoding=encoding)
    if is_workbook(path):
        return workbook_rows(path)
    return _arrow_rows(path) if path.suffix == ".arrow" else _parquet_rows(path)

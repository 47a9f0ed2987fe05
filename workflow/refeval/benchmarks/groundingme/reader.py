"""GroundingME: Parquet shards that hold their images. Every row states its image's size."""

from collections.abc import Iterator

from msgspec import Struct

from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import Side
from refeval.core.errors import within
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file, parquet_rows


class _Row(Struct):
    id: int | str
    description: str
    bbox: list[float] | None
    subtask_l1: str
    subtask_l2: str | None
    width: Side
    height: Side


def _sample(row: _Row, source: Source) -> Sample:
    is_rejection = row.subtask_l1 == "Rejection"
    return Sample(
        id=str(row.id),
        image=str(row.id),  # the rows do not name their images
        size=(row.width, row.height),
        expression=row.description,
        boxes=() if is_rejection else (source.row_box(row.bbox or (), str(row.id)),),
        absent=is_rejection,
        groups=(row.subtask_l1, *([f"{row.subtask_l1} {row.subtask_l2}"] if row.subtask_l2 else [])),
    )


def read_groundingme(source: Source) -> Iterator[Sample]:
    for path in source.files:
        for place, fields in parquet_rows(path, () if source.keeps_images else ("image",)):
            with within(place):
                sample = _sample(convert(fields, _Row), source)
                if source.keeps_images:
                    source.embed(sample, embedded_file(fields, "image"))
            yield sample

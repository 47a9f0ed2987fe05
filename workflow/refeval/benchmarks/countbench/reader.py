"""Reading CountBenchQA. Its column `text` is a caption that states the count, so it is never read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from refeval.benchmarks.source import Source
from refeval.core.errors import within
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file, parquet_rows
from refeval.files.rows import read_rows


class _Row(Struct):
    question: str
    number: Annotated[int, Meta(ge=0)]


def _rows(path: Path, source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    if path.suffix == ".parquet":
        return parquet_rows(path, ("text",))
    return (
        (row.place, row.fields) for row in read_rows(path, _Row.__struct_fields__, encoding=source.encoding)
    )


def read_countbench(source: Source) -> Iterator[Sample]:
    rows = (row for path in source.files for row in _rows(path, source))
    for position, (place, fields) in enumerate(rows):
        with within(place):
            row, image = convert(fields, _Row), fields.get("image")
            sample = Sample(
                id=str(position),
                image=f"image {position}",
                expression=row.question.strip(),
                count=row.number,
                groups=(f"count:{row.number}",),
            )
            if isinstance(image, str):
                sample.path = str(Path(source.split.entry.images or source.folder, image))
            elif image is not None:
                sample.path, sample.size = source.embedded_image(embedded_file(fields, "image"), sample.image)
        yield sample

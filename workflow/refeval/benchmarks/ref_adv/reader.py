"""Ref-Adv-s: one Parquet file that holds its images. The hub calls its only split `train`."""

from collections.abc import Iterator

from msgspec import Struct

from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import Side
from refeval.core.errors import within
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file, parquet_rows


class _Row(Struct):
    file_name: str
    normal_caption: str
    solution: list[float]
    width: Side
    height: Side
    distractors: int  # written as text
    image_source: str
    human_authored: bool
    use_negation: bool
    row_idx: int | None = None


def _groups(row: _Row) -> tuple[str, ...]:
    count = row.distractors
    distractors = "0-1" if count < 2 else "2-3" if count <= 3 else "4-6" if count <= 6 else ">=7"
    return (
        f"distractors:{distractors}",
        f"images:{row.image_source}",
        "author:human" if row.human_authored else "author:model",
        "negation:yes" if row.use_negation else "negation:no",
    )


def read_ref_adv(source: Source) -> Iterator[Sample]:
    skipped = () if source.keeps_images else ("image",)
    rows = (row for path in source.files for row in parquet_rows(path, skipped))
    for position, (place, fields) in enumerate(rows):
        with within(place):
            row = convert(fields, _Row)
            sample_id = str(position if row.row_idx is None else row.row_idx)
            sample = Sample(
                id=sample_id,
                image=row.file_name,
                size=(row.width, row.height),
                expression=row.normal_caption,
                boxes=(source.row_box(row.solution, sample_id),),
                groups=_groups(row),
            )
            if source.keeps_images:
                source.embed(sample, embedded_file(fields, "image"))
        yield sample

"""Ref-L4: a Parquet file for each of val and test. Every row states its image's size."""

from collections.abc import Iterator

from msgspec import Struct

from refeval.benchmarks.coco import size_group
from refeval.benchmarks.ref_l4.categories import merged_category
from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import Side
from refeval.core.errors import within
from refeval.core.geometry import Box
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.parquet import parquet_rows


class _Row(Struct):
    id: int | str
    caption: str
    bbox: list[float]
    ori_category_id: str
    file_name: str
    width: Side
    height: Side


def _size_group(box: Box) -> str:
    """Rounded, since x + 128 - x is not always 128, and the bounds are exact."""
    width, height = (max(round(side, 9), 0) for side in (box[2] - box[0], box[3] - box[1]))
    return size_group((0, 0, width, height))


def read_ref_l4(source: Source) -> Iterator[Sample]:
    for path in source.files:
        for place, fields in parquet_rows(path):
            with within(place):
                row = convert(fields, _Row)
                box = source.row_box(row.bbox, str(row.id))
            yield Sample(
                id=str(row.id),
                image=row.file_name,
                size=(row.width, row.height),
                expression=row.caption,
                boxes=(box,),
                category=merged_category(row.ori_category_id),
                groups=(_size_group(box),),
            )

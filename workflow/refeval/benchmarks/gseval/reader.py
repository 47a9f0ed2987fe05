"""GSEval: one JSON Lines file. Each mask states its image's size."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from refeval.benchmarks.source import Source
from refeval.core import masks
from refeval.core.errors import within
from refeval.core.geometry import Box
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.rows import read_rows
from refeval.files.shapes import to_rle

# The authors never name the classes; this order reproduces the rows of their paper.
_CLASSES = {1: "stuff", 2: "part", 3: "multi", 4: "single"}


class _Row(Struct):
    idx: int | str
    image_path: str
    class_id: Literal[1, 2, 3, 4]
    caption: str
    box: Box
    segmentation: dict[str, Any]


def read_gseval(source: Source) -> Iterator[Sample]:
    for line in read_rows(source.files[0], _Row.__struct_fields__, encoding=source.encoding):
        with within(line.place):
            row = convert(line.fields, _Row)
            boxes = (source.box(row.box),)
            mask = to_rle(row.segmentation)
        yield Sample(
            id=str(row.idx),
            image=row.image_path.rpartition("/")[2],
            size=masks.size_of(mask),
            expression=row.caption,
            boxes=boxes,
            mask=mask if source.task == "mask" else None,
            groups=(_CLASSES[row.class_id],),
        )

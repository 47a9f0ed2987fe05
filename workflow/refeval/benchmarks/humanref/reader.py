"""HumanRef: any number of people an expression, none included."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import finite_boxes
from refeval.core import masks
from refeval.core.errors import UserError, within
from refeval.core.geometry import Box, Size
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.rows import read_rows
from refeval.files.shapes import mask_at, to_rle

_ODD_SHARE = 0.1  # of the rows; with more, the copy is damaged


class _Row(Struct):
    id: int | str
    image_name: str
    referring: str
    domain: str
    sub_domain: str
    candidate_boxes: tuple[Box, ...]
    answer_boxes: tuple[Box, ...] | None = None
    answer_segmentations: list[dict[str, Any]] | None = None


def _people_group(count: int) -> str:
    return "people:" + ("1" if count == 1 else "2-5" if count <= 5 else "6-10" if count <= 10 else ">10")


def _frame(shapes: Sequence[dict[str, Any]]) -> Size:
    """The image's size, as the masks state it. Where they disagree, that of most; of equals, the largest."""
    agree = all(shape.get("size") == shapes[0].get("size") for shape in shapes)
    sizes = [masks.size_of(to_rle(shape)) for shape in (shapes[:1] if agree else shapes)]
    return max(statistics.multimode(sizes), key=math.prod)


def _sample(row: _Row, task: str) -> Sample:
    sample = Sample(
        id=str(row.id),
        image=row.image_name,
        expression=row.referring,
        candidates=finite_boxes(row.candidate_boxes),
        absent=row.domain == "rejection",
        groups=(row.domain, row.sub_domain),
    )
    if sample.absent:
        return sample
    shapes = row.answer_segmentations or []
    if not row.answer_boxes:
        raise UserError("only a row of the domain `rejection` may have no `answer_boxes`.")
    if task == "point" and len(shapes) != len(row.answer_boxes):
        raise UserError(f"{len(row.answer_boxes)} answer boxes but {len(shapes)} `answer_segmentations`.")
    sample.boxes = finite_boxes(row.answer_boxes)
    sample.groups += (_people_group(len(row.answer_boxes)),)
    if shapes:
        sample.size = _frame(shapes)
        sample.target_masks = tuple(map(to_rle, shapes)) if task == "point" else ()
    return sample


def read_humanref(source: Source) -> Iterator[Sample]:
    """The authors look a point up in each mask as it is, so a mask of another size is kept while few are."""
    lines = list(read_rows(source.files[0], _Row.__struct_fields__, encoding=source.encoding))
    tolerated = int(_ODD_SHARE * len(lines))
    for line in lines:
        with within(line.place):
            sample = _sample(convert(line.fields, _Row), source.task)
            odd = [mask for mask in sample.target_masks if masks.size_of(mask) != sample.size]
            if odd and sample.size:
                if (tolerated := tolerated - 1) < 0:
                    mask_at(odd[0], sample.size)  # refuses, naming both sizes
                source.odd_row(sample.id, "a mask of another size than the others, which is not resized")
                sample.target_masks = tuple(masks.laid_on(mask, sample.size) for mask in sample.target_masks)
        yield sample

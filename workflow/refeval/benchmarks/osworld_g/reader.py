"""OSWorld-G: one file a split, and one that sorts the rows into overlapping categories."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from refeval.benchmarks.osworld_g import CATEGORIES_FILE
from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import finite_boxes
from refeval.benchmarks.typed_rows import Side, typed_rows
from refeval.core import geometry
from refeval.core.errors import UserError, within
from refeval.core.records import Sample
from refeval.files.json_files import read_document


class _Row(Struct):
    id: str
    image_path: str
    image_size: tuple[Side, Side]
    instruction: str
    box_type: Literal["bbox", "polygon", "refusal"]
    box_coordinates: list[float] = []


class _Member(Struct):
    id: str


class _Categories(Struct):
    classified: dict[str, list[_Member]]
    unclassified: list[_Member] = []


def _categories_by_id(source: Source) -> dict[str, list[str]]:
    path = source.files[0].with_name(CATEGORIES_FILE)
    source.also_read.add(path)
    found: dict[str, list[str]] = defaultdict(list)
    if not path.is_file():
        source.warnings.append(f"{path} is missing, so there are no scores by the paper's categories.")
        return found
    categories = read_document(path, _Categories, source.encoding)
    for name, members in {**categories.classified, "unclassified": categories.unclassified}.items():
        for member in members:
            found[member.id].append(name)
    return found


def _set_truth(sample: Sample, row: _Row, source: Source) -> None:
    numbers = row.box_coordinates
    if row.box_type == "bbox":
        sample.boxes = (source.row_box(numbers, row.id),)
    elif row.box_type == "polygon":
        if len(numbers) % 2 or not numbers:
            raise UserError(f"a polygon is x, y, x, y, ..., but this one has {len(numbers)} numbers.")
        sample.outline, sample.boxes = (numbers,), finite_boxes([geometry.polygon_box(numbers)])
    else:
        sample.absent = True


def read_osworld_g(source: Source) -> Iterator[Sample]:
    categories = _categories_by_id(source)
    for place, row in typed_rows(source.files[0], _Row, source.encoding):
        kind = ("refusal",) if row.box_type == "refusal" else ("with target", f"shape:{row.box_type}")
        sample = Sample(
            id=row.id,
            image=row.image_path,
            size=row.image_size,
            expression=row.instruction,
            groups=tuple(dict.fromkeys((*categories[row.id], *kind))),
        )
        with within(place):
            _set_truth(sample, row, source)
        yield sample

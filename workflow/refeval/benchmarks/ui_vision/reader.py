"""Reading UI-Vision's element grounding: one file a split, whose rows have no ids."""

from collections.abc import Iterator

from msgspec import Struct

from refeval.benchmarks.source import Side, Source, typed_rows
from refeval.core.errors import within
from refeval.core.geometry import sorted_corners
from refeval.core.records import Sample


class _Row(Struct):
    image_path: str
    image_size: tuple[Side, Side]
    prompt_to_evaluate: str
    bbox: list[float]
    platform: str  # the application
    category: str
    element_type: str


def read_ui_vision(source: Source) -> Iterator[Sample]:
    for position, (place, row) in enumerate(typed_rows(source.files[0], _Row, source.encoding)):
        with within(place):
            box = source.box(row.bbox)
        yield Sample(
            id=str(position),
            image=row.image_path,
            size=row.image_size,
            expression=row.prompt_to_evaluate,
            boxes=(sorted_corners(box),),  # as the authors' script sorts them
            groups=(row.element_type, row.category, f"application:{row.platform}"),
        )

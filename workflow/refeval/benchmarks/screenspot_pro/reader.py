"""ScreenSpot-Pro: one file for each application. Every row states its screenshot's size."""

from collections.abc import Iterator
from typing import Literal, cast

from msgspec import Struct

from refeval.benchmarks.screenspot_pro import ScreenSpotProEntry
from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import Side, typed_rows
from refeval.core.errors import UserError, within
from refeval.core.records import Sample


class _Row(Struct):
    id: str | int
    img_filename: str
    img_size: tuple[Side, Side]
    bbox: list[float]
    instruction: str
    application: str
    platform: str
    group: str
    ui_type: Literal["text", "icon"]
    instruction_cn: str | None = None


def _groups(row: _Row) -> tuple[str, ...]:
    kinds = (row.group, f"platform:{row.platform}", f"application:{row.application}")
    return (row.ui_type, *kinds, *(f"{kind} {row.ui_type}" for kind in kinds))


def read_screenspot_pro(source: Source) -> Iterator[Sample]:
    is_chinese = cast(ScreenSpotProEntry, source.split.entry).language == "cn"
    for path in source.files:
        for place, row in typed_rows(path, _Row, source.encoding):
            with within(place):
                instruction = row.instruction_cn if is_chinese else row.instruction
                if instruction is None:
                    raise UserError("the row has no `instruction_cn`, which `language: cn` needs.")
                yield Sample(
                    id=str(row.id),
                    image=row.img_filename,
                    size=row.img_size,
                    expression=instruction,
                    boxes=(source.row_box(row.bbox, str(row.id)),),
                    groups=_groups(row),
                )

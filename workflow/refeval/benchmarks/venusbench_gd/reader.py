"""Reading VenusBench-GD: one file for each kind of instruction, whose rows have neither ids nor sizes."""

from collections.abc import Iterator
from typing import cast

from msgspec import Struct

from refeval.benchmarks.entry import BilingualEntry
from refeval.benchmarks.source import Source, typed_rows
from refeval.benchmarks.venusbench_gd import KINDS
from refeval.core.errors import UserError, within
from refeval.core.records import Sample

_BASIC = ("element_grounding", "visual_grounding", "spatial_grounding")
_REFUSAL = "refusal_grounding"


class _Row(Struct):
    img_filename: str  # its first folder is the platform
    instruction: str
    instruction_zh: str | None = None
    bbox: list[float] | None = None


def _sample(row: _Row, kind: str, position: int, source: Source) -> Sample:
    is_chinese = cast(BilingualEntry, source.split.entry).language == "cn"
    instruction = row.instruction_zh if is_chinese else row.instruction
    if instruction is None:
        raise UserError("the row has no `instruction_zh`, which `language: cn` needs.")
    platform = row.img_filename.partition("/")[0]
    sample = Sample(
        id=f"{kind}:{position}",
        image=row.img_filename,
        expression=instruction,
        absent=kind == _REFUSAL,
        groups=("basic" if kind in _BASIC else "advanced", kind, f"platform:{platform}"),
    )
    if not sample.absent:
        sample.boxes = (source.row_box(row.bbox or (), sample.id),)
    return sample


def read_venusbench(source: Source) -> Iterator[Sample]:
    for path in source.files:
        for position, (place, row) in enumerate(typed_rows(path, _Row, source.encoding)):
            with within(place):
                yield _sample(row, KINDS[path.name], position, source)

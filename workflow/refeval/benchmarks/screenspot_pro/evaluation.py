"""Reading ScreenSpot-Pro, and its authors' format."""

from collections.abc import Iterator
from typing import Any, Literal, cast

from msgspec import Struct

from refeval.benchmarks.entry import BilingualEntry
from refeval.benchmarks.source import Side, Source, typed_rows
from refeval.core import geometry
from refeval.core.errors import UserError, within
from refeval.core.records import Prediction, Sample
from refeval.files.rows import Row
from refeval.metrics.boxes import chosen_box, chosen_point

# ScreenSpot-Pro: one file for each application. Every row states its screenshot's size.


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
    is_chinese = cast(BilingualEntry, source.split.entry).language == "cn"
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


# Predictions as ScreenSpot-Pro's script logs them.


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]] | None:
    """`pred` is a point in pixels, or null. None where it is anything else, such as a model's text."""
    point = row.fields["pred"]
    if "pred_box" in row.fields or not (point is None or (isinstance(point, list) and len(point) == 2)):
        return None
    return {sample_id: {"points": point, "answer": point and row.fields.get("raw_response")}}


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    if task == "point":
        return {"id": sample_id, "pred": chosen_point(prediction), "raw_response": prediction.text}
    box = chosen_box(prediction)
    return {"id": sample_id, "pred": box and geometry.centre(box), "pred_box": box}

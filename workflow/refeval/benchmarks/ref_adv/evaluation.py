"""Reading Ref-Adv-s, and its authors' formats."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from refeval.benchmarks.source import Side, Source, embedded_samples
from refeval.core import geometry, images
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.families import get_family
from refeval.files.json_files import convert
from refeval.files.rows import Row
from refeval.files.shapes import structured
from refeval.metrics.boxes import chosen_box, exported_points
from refeval.parsing.official import to_box
from refeval.parsing.parser import Parser
from refeval.parsing.raw_shapes import RawShapes

# Ref-Adv-s: one Parquet file that holds its images. The hub calls its only split `train`.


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


def _sample(source: Source, position: int, fields: dict[str, Any]) -> Sample:
    row = convert(fields, _Row)
    sample_id = str(position if row.row_idx is None else row.row_idx)
    return Sample(
        id=sample_id,
        image=row.file_name,
        size=(row.width, row.height),
        expression=row.normal_caption,
        boxes=(source.row_box(row.solution, sample_id),),
        groups=_groups(row),
    )


def read_ref_adv(source: Source) -> Iterator[Sample]:
    return embedded_samples(source, _sample)


# Answers and predictions as Ref-Adv's scripts read and write them.

_OPENING = re.compile(r"[\[{]")
# Looked under first, in this order.
_BOX_KEYS = ("bboxes", "boxes", "bbox", "bbox_2d", "predictions", "results", "objects", "coordinates")
_LONGEST_TAIL = 20_000  # characters in which unfenced JSON is sought; each bracket costs a parse


def _json_texts(text: str) -> Iterator[str]:
    """The fenced blocks from the last, then whatever runs from a bracket to the end."""
    for block in reversed(text.split("```")[1:-1:2]):
        yield block[4:] if block[:4].lower() == "json" else block
    tail = text.rstrip()[-_LONGEST_TAIL:]
    if tail.endswith(("]", "}")):
        yield from (tail[found.start() :] for found in _OPENING.finditer(tail))


def _first_box(value: Any) -> Box | None:
    if isinstance(value, dict):
        keys = [*(key for key in _BOX_KEYS if key in value), *(key for key in value if key not in _BOX_KEYS)]
        return next(filter(None, (_first_box(value[key]) for key in keys)), None)
    inner = value if isinstance(value, list) else ()
    return to_box(value) or next(filter(None, map(_first_box, inner)), None)


def _written_box(text: str) -> Box | None:
    for candidate in _json_texts(text):
        with contextlib.suppress(ValueError, RecursionError):
            return _first_box(json.loads(candidate))
    return None


def parse_json(text: str, sample: Sample, parser: Parser) -> Prediction:
    """The scale is the family's, but pixels are those of the original image: no resize is undone."""
    box = _written_box(text)
    if box is None:
        return Prediction(status="unparsed")
    if parser.family.scale == "pixel" and not (parser.has_read_as or parser.has_stated_limits):
        return Prediction(status="ok", boxes=(box,))
    return parser.to_pixels(RawShapes(boxes=(box,)), images.answer_frame(sample))


def parse_as_evalscope(text: str, sample: Sample, parser: Parser) -> Prediction:
    """From 0 to 1000 whatever the family, unless `read_as` stands for EvalScope's `pred_box_format`."""
    if not parser.has_read_as:
        parser = dataclasses.replace(parser, family=get_family("qwen3-vl"))
    return parse_json(text, sample, parser)


def sort_and_clip(prediction: Prediction, sample: Sample) -> Prediction:
    size = images.answer_frame(sample)
    boxes = (geometry.sorted_corners(geometry.clipped(box, size)) for box in prediction.boxes)
    return replace(prediction, boxes=tuple(boxes))


def read_row(row: Row, sample_id: str, split: str) -> dict[str, dict[str, Any]]:
    """An empty list is a failure to read a box, and does not say that nothing is there."""
    return {sample_id: {"boxes": structured(row.fields["pred_box_xyxy_first"]) or None}}


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    if task == "point":
        return {"row_idx": sample_id, "points": exported_points(prediction), "status": prediction.status}
    box = chosen_box(prediction)
    return {
        "row_idx": sample_id,
        "pred_box_xyxy_first": box or (),
        "parse_error": "" if box else "no_bbox_found",
    }

"""COCO annotations, and the samples of the benchmarks that refer to one COCO object."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from refeval.benchmarks.truth import truth_mask
from refeval.core import geometry
from refeval.core.geometry import Box, Polygon
from refeval.core.records import Rle, Sample
from refeval.files.shapes import to_polygons


class Sentence(msgspec.Struct):
    sent_id: int | str
    sent: str
    raw: str = ""


def image_name(name: str) -> str:
    """Sources add an object's number to COCO's file name, or drop its ending."""
    match = re.fullmatch(r"(COCO_[a-z]+\d{4}_\d{12})(_\d+)?(\.jpg)?", name)
    return f"{match[1]}.jpg" if match else name if re.search(r"\.\w{3,4}$", name) else f"{name}.jpg"


def size_group(box: Box) -> str:
    """Ref-L4's bounds on the square root of the area. By COCO's, nearly every target is large."""
    side = math.sqrt(max(geometry.area(box), 0))  # an inverted box is judged later, with the whole file
    return "size:small" if side < 128 else "size:medium" if side <= 256 else "size:large"


def length_group(expression: str) -> str:
    words = len(expression.split())
    return "words:1-2" if words <= 2 else "words:3-5" if words <= 5 else "words:6+"


def object_samples(
    base: Sample, task: str, box: Box, segmentation: Any, expressions: Iterable[tuple[object, str]]
) -> Iterator[Sample]:
    """One sample for each (id, text) of an object. `base` holds its image and `object_id`."""
    mask: Rle | None = None
    outline: tuple[Polygon, ...] = ()
    if task == "seg" and segmentation and isinstance(segmentation, list):
        outline = to_polygons(segmentation)
    elif task in ("mask", "seg") and base.size:
        mask = truth_mask(segmentation, base.size)
    boxes, size = (box,), size_group(box)
    for sample_id, text in expressions:
        groups = (size, length_group(text))
        yield msgspec.structs.replace(
            base, id=str(sample_id), expression=text, boxes=boxes, mask=mask, outline=outline, groups=groups
        )

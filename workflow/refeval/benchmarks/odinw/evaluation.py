"""Reading and scoring ODinW-13, and how Qwen3-VL's script reads an answer."""

import ast
from collections.abc import Iterator, Sequence

from refeval.benchmarks.coco import detection_samples
from refeval.benchmarks.odinw import DATA_SETS
from refeval.benchmarks.source import Source
from refeval.core import images
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.metrics.detection import Rules, measure_with
from refeval.metrics.measurement import Measurement
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.official import to_box
from refeval.parsing.parser import Parser
from refeval.parsing.raw_shapes import RawShapes

_QWENS_RULES = Rules(most_boxes_beside_map=1000, loses_id_zero=True, places=3)
_LONGEST_LITERAL = 1_000_000  # characters


def read_data_sets(source: Source) -> Iterator[Sample]:
    for data_set, path in zip(DATA_SETS, source.files, strict=True):
        folder = data_set.annotations(source.split.name).rpartition("/")[0]
        for sample in detection_samples(path, source.encoding):
            sample.id, sample.image = f"{data_set.name}:{sample.id}", f"{folder}/{sample.image}"
            sample.category, sample.groups = data_set.name, (data_set.name,)
            yield sample


def measure_data_sets(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    return measure_with(samples, predictions, _QWENS_RULES if options.official else Rules())


def _boxes_by_label(text: str) -> dict[str, list[Box]] | None:
    """The boxes by their label as written. None unless the text is one list, and every item has both keys."""
    listed = text.rpartition("</think>")[2].replace("```json", "").replace("```", "").strip()
    found: dict[str, list[Box]] = {}
    try:
        items = ast.literal_eval(listed) if len(listed) <= _LONGEST_LITERAL else None
        if not isinstance(items, list):
            return None
        for item in items:
            if box := to_box(item["bbox_2d"]):
                found.setdefault(str(item["label"]), []).append(box)
    except (ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
        return None
    return found


def parse_answer(text: str, sample: Sample, parser: Parser) -> Prediction:
    """On a scale of 1000, or in the pixels of a family that writes those: the script has both."""
    found = _boxes_by_label(text)
    if not found:
        return Prediction(status="unparsed" if found is None else "abstained")
    written, (width, height) = [box for boxes in found.values() for box in boxes], images.answer_frame(sample)
    if parser.has_read_as or parser.family.scale == "pixel":
        boxes = parser.to_pixels(RawShapes(boxes=tuple(written)), (width, height)).boxes
    else:
        boxes = tuple(
            (x1 / 1000 * width, y1 / 1000 * height, x2 / 1000 * width, y2 / 1000 * height)
            for x1, y1, x2, y2 in written
        )
    classes = {name.lower(): name for name in sample.classes}
    labels = tuple(classes.get(label.lower(), label) for label, own in found.items() for _ in own)
    return Prediction(status="ok", boxes=boxes, labels=labels)

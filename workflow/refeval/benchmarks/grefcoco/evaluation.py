"""Reading and scoring gRefCOCO."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from refeval.benchmarks.coco import Ref, referred
from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import truth_mask
from refeval.core import masks
from refeval.core.errors import within
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import read_document
from refeval.metrics.masks import measure_masks
from refeval.metrics.measurement import Measurement, absent, presence_metrics
from refeval.metrics.scorer import ScoringOptions

# gRefCOCO: the `refer` layout as JSON, with any number of targets a ref.


def read_grefcoco(source: Source) -> Iterator[Sample]:
    refs = read_document(source.files[0], list[Ref], source.encoding)
    for place, ref, name, size, targets in referred(source, refs):
        with within(place):
            boxes = tuple(source.box(target.bbox) for target in targets)
            mask = None
            if source.task == "mask":
                # The authors leave crowds out of the mask, and keep them among the boxes.
                shapes = [
                    msgspec.json.decode(target.segmentation) for target in targets if not target.iscrowd
                ]
                mask = masks.union([truth_mask(shape, size) for shape in shapes], size)
        for sentence in ref.sentences:
            yield Sample(
                id=str(sentence.sent_id),
                image=name,
                size=size,
                # As in the authors' loaders: raw text for masks, cleaned text for boxes.
                expression=sentence.raw if source.task == "mask" and sentence.raw else sentence.sent,
                object_id=str(ref.ref_id),
                boxes=boxes,
                mask=mask,
                absent=not targets,
                groups=({0: "no target", 1: "single"}.get(len(targets), "multi"),),
            )


# gRefCOCO's masks, and its cut on confidence. Its boxes have the scorer `box-sets`.


def measure_gres(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """T_acc is given even for a draw that holds no absent target."""
    measured = measure_masks(samples, predictions, options)
    if absent(samples).any():
        return measured
    return replace(measured, metrics=[*measured.metrics, *presence_metrics(samples, predictions)])


def as_float32(number: float) -> float:
    """The authors hold confidences as float32, so one of 0.7 falls just short of their cut."""
    return float(struct.unpack("f", struct.pack("f", min(max(number, -1e30), 1e30)))[0])

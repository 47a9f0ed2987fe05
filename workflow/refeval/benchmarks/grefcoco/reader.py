"""gRefCOCO: the `refer` layout as JSON, with any number of targets a ref."""

from collections.abc import Iterator

import msgspec

from refeval.benchmarks.refer import Ref, referred
from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import truth_mask
from refeval.core import masks
from refeval.core.errors import within
from refeval.core.records import Sample
from refeval.files.json_files import read_document


def read_grefcoco(source: Source) -> Iterator[Sample]:
    for place, ref, name, size, targets in referred(
        source, read_document(source.files[0], list[Ref], source.encoding)
    ):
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

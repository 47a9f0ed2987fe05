"""RefCOCOm: objects and their parts, with a PNG for each mask."""

import itertools
from collections.abc import Iterator

from msgspec import Struct

from refeval.benchmarks.source import Source
from refeval.core import masks
from refeval.core.errors import UserError
from refeval.core.progress import tracked
from refeval.core.records import Sample
from refeval.files.json_files import read_document
from refeval.files.shapes import read_mask_file


class _Sentence(Struct):
    sent: str
    sent_id: int | str | None = None


class _Segment(Struct):
    img_name: str
    segment_id: int | str
    sentences: list[_Sentence | str]

    @property
    def texts(self) -> list[_Sentence]:
        return [_Sentence(item) if isinstance(item, str) else item for item in self.sentences]


def _part_ids(source: Source, segments: list[_Segment]) -> set[str]:
    if len(source.files) == 1:
        source.warnings.append(f"{source.files[0]} has no _part_only.json beside it: no 'part only' scores.")
        return set()
    parts = {
        str(segment.segment_id) for segment in read_document(source.files[1], list[_Segment], source.encoding)
    }
    if strays := parts.difference(str(segment.segment_id) for segment in segments):
        raise UserError(f"{source.files[1]}: segment {min(strays)} is not in {source.files[0].name}.")
    return parts


def read_refcocom(source: Source) -> Iterator[Sample]:
    segments = read_document(source.files[0], list[_Segment], source.encoding)
    parts = _part_ids(source, segments)
    own_ids = [sentence.sent_id for segment in segments for sentence in segment.texts]
    ids = iter(own_ids) if None not in own_ids and len(set(own_ids)) == len(own_ids) else itertools.count()
    for segment in tracked(segments, "masks"):
        path = source.folder / "masks" / f"{segment.segment_id}.png"
        if not path.is_file():
            raise UserError(f"{path}: the mask is missing. Unpack the whole of RefCOCOm's zip.")
        source.also_read.add(path)
        mask = read_mask_file(path)
        groups = ("object and part", *(["part only"] if str(segment.segment_id) in parts else []))
        for sentence in segment.texts:
            yield Sample(
                id=str(next(ids)),
                image=segment.img_name,
                size=masks.size_of(mask),
                expression=sentence.sent,
                object_id=str(segment.segment_id),
                mask=mask,
                groups=groups,
            )

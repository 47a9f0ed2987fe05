"""RefCOCO, RefCOCO+ and RefCOCOg in the hub's two Parquet layouts, which hold their images."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from refeval.benchmarks.coco import Sentence, image_name, object_samples
from refeval.benchmarks.source import Source, shard_rows
from refeval.core.errors import within
from refeval.core.records import Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file


class _ObjectRow(Struct):
    question_id: str | int
    answer: list[str]
    bbox: list[float]
    file_name: str
    segmentation: list[float] | None = None


class _Annotation(Struct):
    bbox: list[float]
    segmentation: Any = None


class _Ref(Struct):
    ref_id: int | str
    sentences: list[Sentence]


class _RefEntry(Struct):
    ann_info: _Annotation
    ref_info: _Ref


class _ImageInfo(Struct):
    file_name: str


class _ImageRow(Struct):
    image_info: _ImageInfo
    ref_list: list[_RefEntry]


def _base(source: Source, row: dict[str, Any], name: str) -> Sample:
    path, size = source.embedded_image(embedded_file(row, "image"), name)
    return Sample(id="", image=image_name(name), path=path, size=size)


def read_lmms_lab(source: Source) -> Iterator[Sample]:
    """One row an object. Expressions have no ids, so they get their positions, as in other tools' logs."""
    positions = itertools.count()
    repeats: Counter[str] = Counter()
    for place, fields in shard_rows(source):
        with within(place):
            row = convert(fields, _ObjectRow)
            base = _base(source, fields, row.file_name)
            # A split that joins two partitions can hold an object twice.
            object_id = str(row.question_id)
            repeats[object_id] += 1
            base.object_id = object_id if repeats[object_id] == 1 else f"{object_id}#{repeats[object_id]}"
            expressions = [(next(positions), text) for text in row.answer]
            yield from object_samples(base, source.task, source.box(row.bbox), row.segmentation, expressions)


def read_jxu124(source: Source) -> Iterator[Sample]:
    """One row an image."""
    for place, fields in shard_rows(source):
        with within(place):
            row = convert(fields, _ImageRow)
            base = _base(source, fields, row.image_info.file_name)
            for entry in row.ref_list:
                base.object_id = str(entry.ref_info.ref_id)
                expressions = [(sentence.sent_id, sentence.sent) for sentence in entry.ref_info.sentences]
                box = source.box(entry.ann_info.bbox)
                segmentation = entry.ann_info.segmentation
                yield from object_samples(base, source.task, box, segmentation, expressions)

"""The `refer` layout: a list of refs beside COCO's instances.json."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from refeval.benchmarks.coco import Sentence
from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import Side
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.files.json_files import read_document


class Ref(Struct):
    ref_id: int
    image_id: int
    split: str
    ann_id: int | list[int | None] | None
    sentences: list[Sentence] = []


class _Image(Struct):
    id: int
    file_name: str
    width: Side
    height: Side


class _Annotation(Struct):
    id: int
    bbox: list[float]
    iscrowd: int = 0
    # Left undecoded: a split needs few of the file's 200,000.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class _Instances(Struct):
    images: list[_Image]
    annotations: list[_Annotation]


class _Referred(NamedTuple):
    place: str
    ref: Ref
    name: str
    size: Size
    targets: list[_Annotation]


def referred(source: Source, refs: list[Ref]) -> Iterator[_Referred]:
    refs_path, instances_path = source.files
    instances = read_document(instances_path, _Instances, source.encoding)
    images = {image.id: image for image in instances.images}
    annotations = {annotation.id: annotation for annotation in instances.annotations}
    for ref in refs:
        if ref.split != source.split.name or not ref.sentences:
            continue
        ids = ref.ann_id if isinstance(ref.ann_id, list) else [ref.ann_id]
        try:
            image = images[ref.image_id]  # a ref's own file name can carry a suffix
            targets = [annotations[number] for number in ids if number is not None and number != -1]
        except KeyError as error:
            raise UserError(
                f"{refs_path}: ref {ref.ref_id} names the image or annotation {error}, which "
                f"{instances_path} lacks. The two files must be of one release."
            ) from None
        place = f"{instances_path}, the target of ref {ref.ref_id}"
        yield _Referred(place, ref, image.file_name, (image.width, image.height), targets)

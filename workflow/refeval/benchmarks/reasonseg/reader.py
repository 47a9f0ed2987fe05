"""ReasonSeg: a JSON file beside each image. Only the image tells the size."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from refeval.benchmarks.reasonseg.painting import Shape, painted
from refeval.benchmarks.source import Source
from refeval.core import images, masks
from refeval.core.errors import UserError, within
from refeval.core.progress import tracked
from refeval.core.records import Sample
from refeval.files.json_files import read_document
from refeval.files.text import EncodingError


class _Annotation(Struct):
    text: Annotated[list[str], Meta(min_length=1)]
    is_sentence: bool
    shapes: list[Shape]


def _image_path(annotation: Path, source: Source) -> Path:
    image = annotation.with_suffix(".jpg")
    if not (stated := source.split.entry.images):
        return image
    in_split = Path(stated) / source.split.name / image.name
    return in_split if in_split.is_file() else Path(stated) / image.name


def _annotation(path: Path, source: Source) -> _Annotation:
    """Some of the published files are in Windows-1252, and the authors' loader reads them so."""
    try:
        return read_document(path, _Annotation, source.encoding)
    except EncodingError:
        return read_document(path, _Annotation, source.encoding or "cp1252")


def _sample(path: Path, source: Source) -> Sample:
    annotation, image = _annotation(path, source), _image_path(path, source)
    text = annotation.text[0].strip()
    question = text if annotation.is_sentence else f"What is {text} in this image?"
    sample = Sample(
        id=path.stem,
        image=image.name,
        path=str(image),
        upright=True,  # OpenCV turns an image as it reads it
        expression=text,
        instruction=f"{question} Please output segmentation mask.",
        groups=("long" if annotation.is_sentence else "short",),
    )
    size = images.sample_size(sample)
    with within(path):
        target, ignored = painted(annotation.shapes, size)
    sample.mask, sample.ignore = target, ignored if masks.area(ignored) else None
    sample.absent = not masks.area(target)
    sample.boxes = () if sample.absent else (masks.bounding_box(target),)
    return sample


def read_reasonseg(source: Source) -> Iterator[Sample]:
    if source.split.entry.images_url:
        raise UserError("ReasonSeg's images are not fetched one by one. Name a folder as `images`.")
    return (_sample(path, source) for path in tracked(source.files, "ReasonSeg's masks"))

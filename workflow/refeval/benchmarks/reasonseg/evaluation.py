"""Reading and scoring ReasonSeg."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from refeval.benchmarks.source import Source
from refeval.core import images, limits, masks
from refeval.core.errors import UserError, within
from refeval.core.geometry import Point, Size
from refeval.core.progress import tracked
from refeval.core.records import Prediction, Rle, Sample
from refeval.files.json_files import read_document
from refeval.files.text import EncodingError
from refeval.metrics.masks import measure_masks
from refeval.metrics.measurement import Measurement, mean
from refeval.metrics.scorer import ScoringOptions

# ReasonSeg's truth, painted by OpenCV as its authors paint it. Other rasterisers give other pixels.

_TARGET, _IGNORED = 1, 255
_FARTHEST = 1_000_000  # pixels; OpenCV's fixed-point arithmetic overflows on far larger coordinates


class Shape(Struct):
    label: str
    points: list[Point]


def _paint(canvas: NDArray[np.uint8], shape: Shape, value: int) -> NDArray[np.uint8]:
    vertices = [np.array(shape.points).astype(np.int32)]
    cv2.polylines(canvas, vertices, True, (value,), 1)
    cv2.fillPoly(canvas, vertices, (value,))
    return canvas


def painted(shapes: Sequence[Shape], size: Size) -> tuple[Rle, Rle]:
    """The target and the ignored pixels. A smaller shape is painted over a larger one."""
    shapes = [shape for shape in shapes if shape.points and shape.label.lower() != "flag"]
    limits.check_limit(
        sum(len(shape.points) for shape in shapes), limits.POLYGON_VERTICES, "vertices in a mask"
    )
    if not all(np.abs(shape.points).max() < _FARTHEST for shape in shapes):
        raise UserError("a polygon's vertices are not finite, or lie far outside the image.")
    canvas = np.zeros(size[::-1], np.uint8)
    areas = [np.count_nonzero(_paint(np.zeros_like(canvas), shape, 1)) for shape in shapes]
    for index in np.argsort(areas, kind="stable")[::-1]:
        _paint(canvas, shapes[index], _IGNORED if "ignore" in shapes[index].label.lower() else _TARGET)
    return masks.from_array(canvas == _TARGET), masks.from_array(canvas == _IGNORED)


# ReasonSeg: a JSON file beside each image. Only the image tells the size.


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


# ReasonSeg: the usual metrics of masks. To its authors' script, an empty union has an IoU of 1.


def measure_reasoning(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """A model's empty mask is right where there is no target. Only `official` takes silence for one."""
    measured = measure_masks(samples, predictions, options)
    is_empty = measured.metric("cIoU").terms[:, 1] == 0
    is_answered = np.array([options.official or prediction.status == "ok" for prediction in predictions])
    overlaps = np.where(is_empty & is_answered, 1, measured.metric("gIoU").terms[:, 0])
    metrics = [mean("gIoU", overlaps) if metric.name == "gIoU" else metric for metric in measured.metrics]
    return replace(measured, metrics=metrics)

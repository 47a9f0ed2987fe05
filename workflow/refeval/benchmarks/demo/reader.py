"""The demo's labels, as samples."""

import itertools
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from refeval.benchmarks.coco import object_samples
from refeval.benchmarks.source import Source
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Polygon
from refeval.core.records import Sample
from refeval.files.json_files import read_record

# SAM takes many seconds a photo on a CPU.
_MINI_PHOTOS = ("astronaut.png", "coffee.png")


class _Photo(Struct):
    width: int
    height: int


class _Object(Struct):
    id: str
    photo: str
    box: Box
    outline: list[Polygon]
    expressions: list[str]


class _Labels(Struct):
    photos: dict[str, _Photo]
    objects: list[_Object]


def _photo_folder() -> Path:
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise UserError("The demo's photos come with scikit-image. Install refeval's `local` extra.")
    return Path(package.origin).parent / "data"


def read_demo(source: Source) -> Iterator[Sample]:
    labels = read_record(Path(__file__).with_name("labels.json"), _Labels)
    folder = _photo_folder()
    positions = itertools.count()
    for item in labels.objects:
        if source.split.name == "mini" and item.photo not in _MINI_PHOTOS:
            continue
        photo = labels.photos[item.photo]
        size = (photo.width, photo.height)
        base = Sample(id="", image=item.photo, path=str(folder / item.photo), size=size, object_id=item.id)
        expressions = [(next(positions), text) for text in item.expressions]
        yield from object_samples(base, source.task, item.box, item.outline, expressions)

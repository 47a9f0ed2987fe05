"""A sample's image for a browser, in the frame of its truth."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from PIL import Image

from refeval.core import images
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Sample

_AS_STORED = {"JPEG": "image/jpeg", "PNG": "image/png"}


class Encoded(NamedTuple):
    content: bytes
    media_type: str


def stored_size(sample: Sample, project: Path) -> Size | None:
    """None if the image is not at hand, as after scoring a file of predictions."""
    with contextlib.suppress(UserError), images.opened(project / images.image_path(sample)) as image:
        return images.frame_size(image, sample)
    return None


def pixels(sample: Sample, project: Path, side: int | None = None) -> Image.Image:
    """With `side`, no longer than that."""
    with images.opened(project / images.image_path(sample)) as image:
        turn = images.needs_turning(image, sample)
        if side:
            image.draft(
                "RGB", (side * image.width // max(image.size), side * image.height // max(image.size))
            )
        decoded = images.to_rgb(image, turn=turn)
    return shrunken(decoded, side) if side else decoded


def shrunken(image: Image.Image, side: int) -> Image.Image:
    """In place."""
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return image


def as_jpeg(image: Image.Image, quality: int) -> Encoded:
    return Encoded(images.encode(image, "JPEG", quality=quality), "image/jpeg")


def full_size(sample: Sample, project: Path) -> Encoded:
    """The file is opened as an image first, so no path in a kept run can give out any other kind of file."""
    path = project / images.image_path(sample)
    with images.opened(path) as image:
        # A browser would obey an EXIF turn even where the truth does not.
        if image.format in _AS_STORED and image.mode in ("RGB", "L") and images.orientation(image) == 1:
            return Encoded(path.read_bytes(), _AS_STORED[image.format])
    return Encoded(images.encode(pixels(sample, project), "PNG", compress_level=1), "image/png")


def as_sent(sample: Sample, sent_path: str, project: Path) -> Encoded:
    return full_size(replace(sample, path=sent_path, size=None, upright=False), project)

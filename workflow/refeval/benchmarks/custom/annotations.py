"""What every layout of a user's rows comes down to: an image, an expression and the truth as written."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from refeval.benchmarks.base import Targets
from refeval.benchmarks.conventions import Convention
from refeval.core.geometry import Box, Size


@dataclass(slots=True, kw_only=True)
class Annotation:
    place: str
    position: str  # the place, without the file
    id: str | None
    image: Any  # a path, or the image itself as `datasets` stores it
    size: Size | None
    expression: str
    boxes: tuple[Box, ...] | None  # None where only the mask gives the target
    mask: Any = None
    groups: tuple[str, ...] = ()
    implied: Convention | None = None  # how this layout writes boxes, unless the entry says otherwise
    is_one_of_many: bool = False  # the others with this image and expression are further targets
    coco_ids: tuple[str, str] | None = None
    # As `refeval samples --export` states them.
    upright: bool = True
    stretch: bool = False
    targets: Targets | None = None


def plain_words(text: str) -> str:
    """Texts that look the same are the same, however their accents and spaces were saved."""
    return " ".join(unicodedata.normalize("NFC", text).split())

"""The images in report.html: shrunken, and with an inset where a target would be lost."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Sample
from refeval.store.samples import Match
from refeval.viewer import images
from refeval.viewer.documents import Document

_IMAGE_BYTES = 8_000_000  # as base64
_SIDES = ((40, 1280), (160, 640))  # for up to so many images, their longer side
_SHORTEST_SIDE = 420
_INSET_SIDE = 200
_THREADS = 2

_File = tuple[str | None, bool]
_Part = tuple[int, int, int, int]  # left, top, width and height


class _Shrunken(NamedTuple):
    whole: images.Encoded
    insets: dict[_Part, images.Encoded]


def _file(match: Match) -> _File:
    return match.sample.path, match.sample.upright


def _lost_part(sample: Sample, side: int) -> _Part | None:
    """The surroundings of a target that is too small for an image of this longer side."""
    if not sample.size or len(sample.boxes) != 1 or sample.stretch or max(sample.size) < 2 * side:
        return None
    x1, y1, x2, y2 = sample.boxes[0]
    if max(x2 - x1, y2 - y1) > _INSET_SIDE / 2:
        return None
    width, height = (min(_INSET_SIDE, length) for length in sample.size)
    left = min(max(round((x1 + x2 - width) / 2), 0), sample.size[0] - width)
    return (left, min(max(round((y1 + y2 - height) / 2), 0), sample.size[1] - height), width, height)


def _shrink(matches: Sequence[Match], side: int) -> _Shrunken | None:
    """The image of these samples, which is decoded once."""
    parts = {part for match in matches if (part := _lost_part(match.sample, side))}
    try:
        image = images.pixels(matches[0].sample, matches[0].split.project, None if parts else side)
    except UserError:  # scoring needs no images
        return None
    insets = {
        (left, top, width, height): images.as_jpeg(image.crop((left, top, left + width, top + height)), 80)
        for left, top, width, height in parts
    }
    return _Shrunken(images.as_jpeg(images.shrunken(image, side), quality=60), insets)


class Thumbnails:
    """Data URLs, each shown by any number of samples, until the budget is spent."""

    def __init__(self, matches: Sequence[Match]) -> None:
        by_file: dict[_File, list[Match]] = {}
        for match in matches:
            by_file.setdefault(_file(match), []).append(match)
        self._side = next((side for most, side in _SIDES if len(by_file) <= most), _SHORTEST_SIDE)
        self._pool = ThreadPoolExecutor(_THREADS)
        self._shrunken = {
            file: self._pool.submit(_shrink, found, self._side) for file, found in by_file.items()
        }
        self._places: dict[_File, int | None] = {}
        self._sizes: dict[object, Size | None] = {}
        self._room = _IMAGE_BYTES
        self.urls: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _within_budget(self, match: Match) -> _Shrunken | None:
        return self._shrunken[_file(match)].result() if self._room > 0 else None

    def _url(self, encoded: images.Encoded) -> str:
        url = f"data:{encoded.media_type};base64,{base64.b64encode(encoded.content).decode()}"
        self._room -= len(url)
        if self._room <= 0:
            self._pool.shutdown(wait=False, cancel_futures=True)
        return url

    def stored_size(self, match: Match) -> Size | None:
        if (key := (_file(match), match.sample.size)) not in self._sizes:
            self._sizes[key] = images.stored_size(match.sample, match.split.project)
        return self._sizes[key]

    def place(self, match: Match) -> int | None:
        """Of the sample's image in `urls`."""
        if (file := _file(match)) not in self._places:
            self._places[file] = None
            if small := self._within_budget(match):
                self._places[file] = len(self.urls)
                self.urls.append(self._url(small.whole))
        return self._places[file]

    def inset(self, match: Match) -> Document | None:
        """At full resolution."""
        if (part := _lost_part(match.sample, self._side)) and (small := self._within_budget(match)):
            return {"part": part, "url": self._url(small.insets[part])}
        return None

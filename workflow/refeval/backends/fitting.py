"""Making an image fit a server that has refused it as too large. The answer records what was sent."""

import asyncio
from collections.abc import Iterator

from PIL import Image

from refeval.core import images
from refeval.core.records import Fit, Request

_QUALITIES = (95, 85)
_STEP = 0.85  # of each side
_SHORTEST_LONG_SIDE = 512  # no server's limit is lower, so the fault is another


def _fits(request: Request, *, needs_fewer_pixels: bool) -> Iterator[Fit]:
    """The sizes and qualities to try, the best first.

    They depend on the image alone, so every run sends the same.
    """
    if not needs_fewer_pixels:
        yield from (Fit(request.size, quality) for quality in _QUALITIES)
    width, height = (side * _STEP for side in request.size)
    while max(width, height) >= _SHORTEST_LONG_SIDE:
        size = max(round(width), 1), max(round(height), 1)
        yield Fit(size, _QUALITIES[0] if needs_fewer_pixels else _QUALITIES[-1])
        width, height = width * _STEP, height * _STEP


class Fitter:
    def __init__(self) -> None:
        self._fits: dict[str, Fit] = {}  # by image, the first that has not been refused
        self._last: dict[tuple[str, Fit], bytes] = {}  # an image's requests come one after another
        self._one_at_a_time = asyncio.Lock()  # such an image takes hundreds of megabytes

    def fit_of(self, request: Request) -> Fit | None:
        return self._fits.get(request.image_key)

    def refused(self, request: Request, fit: Fit | None, *, needs_fewer_pixels: bool) -> bool:
        """Go on to the next fit. False if there is none."""
        if self.fit_of(request) == fit:  # or another request for this image has done so
            fits = _fits(request, needs_fewer_pixels=needs_fewer_pixels)
            smaller = next((each for each in fits if fit is None or each < fit), None)
            if smaller is None:
                return False
            self._fits[request.image_key] = smaller
        return True

    async def content(self, request: Request, fit: Fit) -> bytes:
        def encoded() -> bytes:
            image = images.sent_image(request).resize(fit.size, Image.Resampling.BICUBIC)
            return images.encode(image, "JPEG", quality=fit.quality, subsampling=0)  # keeps small text sharp

        async with self._one_at_a_time:
            if (name := (request.image_key, fit)) not in self._last:
                self._last = {name: await asyncio.to_thread(encoded)}
            return self._last[name]

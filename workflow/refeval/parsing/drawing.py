"""Drawing an answer's polygons, PNGs and run lengths as one mask. Imported only for the mask task."""

import base64
import io
import json
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from refeval.core import masks
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Polygon, Size
from refeval.core.records import Rle
from refeval.families import Family, seen_size
from refeval.parsing.raw_shapes import PixelMapping, RawShapes

# A few bytes of answer can describe a great deal of drawing, so the work is bounded, not just the text.
_MAX_PARTS = 256
_MAX_OUTLINE = 500_000  # pixels along all polygons
_MAX_PNG_PIXELS = 8_000_000  # decoded and drawn, beyond what two whole-image PNGs need
_FOREGROUND_ABOVE = 127


def _from_polygons(polygons: Sequence[Polygon], size: Size) -> Rle:
    outline = 0.0
    for polygon in polygons:
        vertices = np.reshape(polygon, (-1, 2))
        outline += np.abs(vertices - np.roll(vertices, 1, axis=0)).max(axis=1).sum()
    if outline > _MAX_OUTLINE:
        raise UserError("the polygons are too long to draw.")
    mask = masks.from_polygons(polygons, size)
    if not masks.area(mask):
        # Most likely a wrong scale. It must not pass for a statement that nothing is there.
        raise UserError("the polygons cover no pixel of the image.")
    return mask


def _grey(png: Image.Image) -> Image.Image:
    """Probabilities from 0 to 255, whether the PNG holds those, 0 and 1, or a shape on a clear ground."""
    if png.has_transparency_data:
        alpha = png.convert("RGBA").getchannel("A")
        if alpha.getextrema() != (255, 255):
            return alpha
    grey = png.convert("L")
    return grey.point([0] + [255] * 255) if grey.getextrema()[1] == 1 else grey


def _paint(canvas: NDArray[np.bool_], grey: Image.Image, box: Box) -> int:
    """Stretch the PNG over the box, as far as that lies on the canvas. Returns the pixels drawn."""
    x1, y1, x2, y2 = map(round, box)
    left = max(x1, 0)
    top = max(y1, 0)
    right = min(x2, canvas.shape[1])
    bottom = min(y2, canvas.shape[0])
    if left >= right or top >= bottom:
        raise UserError("a mask's box covers no pixel of the image.")
    width, height = grey.size
    visible = (
        (left - x1) * width / (x2 - x1),
        (top - y1) * height / (y2 - y1),
        (right - x1) * width / (x2 - x1),
        (bottom - y1) * height / (y2 - y1),
    )
    stretched = grey.resize((right - left, bottom - top), Image.Resampling.BILINEAR, visible)
    canvas[top:bottom, left:right] |= np.asarray(stretched) > _FOREGROUND_ABOVE
    return (right - left) * (bottom - top)


def _covered_box(png_size: Size, box: Box | None, family: Family, size: Size) -> Box:
    image_sized = png_size in (size, seen_size(family, size))
    if box is not None and (family.png_covers == "box" or not image_sized):
        return box
    if image_sized or math.isclose(png_size[0] / png_size[1], size[0] / size[1], rel_tol=0.02):
        return (0, 0, *size)
    raise UserError("a PNG has neither a box nor the image's shape.")


def _decoded(encoded: str, most_pixels: int) -> Image.Image:
    # Extra digits make any length decodable; PNG ignores what follows its end.
    content = base64.b64decode(encoded + "A" * (-len(encoded) % 4))
    try:
        png = PngImagePlugin.PngImageFile(io.BytesIO(content))
        if png.width * png.height <= most_pixels:
            return _grey(png)
    except Exception as error:  # on damaged chunks Pillow raises even IndexError and AssertionError
        raise UserError("a PNG is damaged.") from error
    raise UserError("the PNGs are too large to draw.")


def _from_pngs(raw: RawShapes, mapping: PixelMapping, family: Family, size: Size) -> Rle:
    canvas = np.zeros(size[::-1], bool)
    budget = _MAX_PNG_PIXELS + 4 * canvas.size
    for encoded, box in raw.pngs:
        grey = _decoded(encoded, budget)
        drawn = _paint(canvas, grey, _covered_box(grey.size, box and mapping.box(box), family, size))
        budget -= grey.width * grey.height + drawn
    return masks.from_array(canvas)


def _from_counts(mask_size: Size, counts: str, size: Size) -> Rle:
    if mask_size != size:
        raise UserError("the mask is not of the image's size.")
    return masks.checked(size, json.loads(counts))


def draw_mask(raw: RawShapes, family: Family, size: Size) -> Rle | None:
    """All parts as one mask; None if any part is unreadable."""
    if len(raw.polygons) + len(raw.pngs) + len(raw.rles) > _MAX_PARTS:
        return None
    mapping = PixelMapping(raw, family, size)
    try:
        masks.check_size(size)
        parts = [_from_counts(mask_size, counts, size) for mask_size, counts in raw.rles]
        if raw.pngs:
            parts.append(_from_pngs(raw, mapping, family, size))
        if raw.polygons:
            parts.append(_from_polygons([mapping.polygon(polygon) for polygon in raw.polygons], size))
        return parts[0] if len(parts) == 1 else masks.union(parts, size)
    except (UserError, ValueError):  # the latter: `counts` is not JSON
        return None

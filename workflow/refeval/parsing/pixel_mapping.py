"""From numbers as written to pixels of the original image."""

from refeval.core.geometry import Box, Point, Polygon, Size
from refeval.families import Family, covered_area, seen_size
from refeval.parsing.raw_shapes import RawShapes


class PixelMapping:
    """The mapping for one answer on one image."""

    def __init__(self, raw: RawShapes, family: Family, size: Size) -> None:
        self._size = size
        self._padded = family.frame == "padded"
        self._corner, self._extent = covered_area(family, size)
        self._offset = 0 if raw.scale else family.offset
        self._y_first = family.order == "yx" and not raw.named_axes
        self._vertex_y_first = family.polygon_order == "yx" and not raw.named_axes
        scale = raw.scale or family.scale
        self._units: tuple[float, float]
        if isinstance(scale, str):
            self._units = seen_size(family, self._extent)
        else:
            self._units = (scale, scale)

    def _along(self, axis: int, number: float) -> float:
        extent, units = self._extent[axis], self._units[axis]
        pixels = number + self._offset
        if extent != units:  # so that pixels come back exactly as written
            pixels = pixels * extent / units
        return float(pixels + self._corner[axis])

    def point(self, point: Point) -> Point:
        x, y = point[::-1] if self._y_first else point
        x, y = self._along(0, x), self._along(1, y)
        if self._padded:
            return (min(max(x, 0.0), float(self._size[0])), min(max(y, 0.0), float(self._size[1])))
        return (x, y)

    def box(self, box: Box) -> Box:
        return self.point((box[0], box[1])) + self.point((box[2], box[3]))

    def polygon(self, polygon: Polygon) -> Polygon:
        """Not clipped, which would bend its edges: drawing it leaves out what lies outside."""
        firsts, seconds = polygon[::2], polygon[1::2]
        xs, ys = (seconds, firsts) if self._vertex_y_first else (firsts, seconds)
        pixels = list(polygon)
        pixels[::2] = [self._along(0, x) for x in xs]
        pixels[1::2] = [self._along(1, y) for y in ys]
        return pixels

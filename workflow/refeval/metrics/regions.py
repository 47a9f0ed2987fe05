"""Whether points lie on a sample's target: in its polygon, else in its mask, else in a box."""

import math
from collections.abc import Sequence

from refeval.core import geometry, masks
from refeval.core.geometry import Point
from refeval.core.records import Sample


def on_target(sample: Sample, points: Sequence[Point]) -> list[bool]:
    """A point belongs to the pixel that its coordinates name once they are cut toward zero."""
    if sample.outline:
        return [any(geometry.in_polygon(polygon, point) for polygon in sample.outline) for point in points]
    if sample.mask:
        return masks.covers(sample.mask, points, math.trunc)
    return [any(geometry.contains(box, point) for box in sample.boxes) for point in points]

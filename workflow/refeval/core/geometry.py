"""Boxes and points, and arithmetic on them. Coordinates are continuous, and may lie off the image."""

from collections.abc import Sequence

Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Point = tuple[float, float]  # x, y
Size = tuple[int, int]  # width, height
Window = tuple[int, int, int, int]  # a part of an image: left, top, right, bottom
Polygon = list[float]  # x, y, x, y, ...

# 0.1 * 1920 is a hair above 192, and a point on an edge must not miss by that.
_EDGE = 1e-9


def from_xywh(x: float, y: float, width: float, height: float) -> Box:
    return (x, y, x + width, y + height)


def to_xywh(box: Box) -> Box:
    return (box[0], box[1], box[2] - box[0], box[3] - box[1])


def to_corners(numbers: Box, box_format: str) -> Box:
    """The box that these four numbers stand for."""
    a, b, c, d = numbers
    match box_format:
        case "xywh":
            return from_xywh(a, b, c, d)
        case "cxcywh":
            return (a - c / 2, b - d / 2, a + c / 2, b + d / 2)
        case "yxyx":
            return (b, a, d, c)
        case "xxyy":
            return (a, c, b, d)
        case "reversed":
            return (c, d, a, b)
    return numbers


def scale_box(box: Box, x_factor: float, y_factor: float) -> Box:
    return (box[0] * x_factor, box[1] * y_factor, box[2] * x_factor, box[3] * y_factor)


def clipped(box: Box, size: Size) -> Box:
    x1, y1, x2, y2 = (min(max(value, 0.0), side) for value, side in zip(box, size * 2, strict=True))
    return (x1, y1, x2, y2)


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def is_inverted(box: Box) -> bool:
    return box[2] < box[0] or box[3] < box[1]


def centre(box: Box) -> Point:
    return ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)


def contains(box: Box, point: Point) -> bool:
    """Whether the point lies in the box, edges included."""
    x, y = point
    return box[0] - _EDGE <= x <= box[2] + _EDGE and box[1] - _EDGE <= y <= box[3] + _EDGE


def in_polygon(polygon: Polygon, point: Point) -> bool:
    """By the even-odd rule. The left and top borders are inside, and the right and bottom ones outside."""
    x, y = point
    vertices = list(zip(polygon[::2], polygon[1::2], strict=True))
    edges = zip(vertices, vertices[-1:] + vertices[:-1], strict=True)
    crossings = sum(
        (y1 > y) != (y2 > y) and x < (x2 - x1) * (y - y1) / (y2 - y1) + x1 for (x1, y1), (x2, y2) in edges
    )
    return crossings % 2 == 1


def polygon_box(polygon: Polygon) -> Box:
    return (min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2]))


def sorted_corners(box: Box) -> Box:
    return polygon_box(list(box))


def iou(first: Box, second: Box) -> float:
    """Intersection over union; 0 for an inverted box, which overlaps nothing."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    overlap = width * height
    union = area(first) + area(second) - overlap
    return overlap / union if union > 0 else 0.0


def most_confident(boxes: Sequence[Box], scores: Sequence[float]) -> Box:
    """The box that counts where one is wanted: the highest score, else the first."""
    return boxes[max(range(len(scores)), key=scores.__getitem__, default=0)]

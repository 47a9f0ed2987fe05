"""How a source writes its boxes, and noticing when the expected way is the wrong one."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from refeval.core import geometry
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Polygon, Size

BoxFormat = Literal["xyxy", "xywh"]
_OVERSHOOT = 0.02  # labelling tools let a box run a little past the edge
_FAR_OUT = 1.1  # of a side; no slip of the hand goes so far
_TOLERATED_SHARE = 0.05
_DECISIVE_SHARE = 0.25  # of xyxy boxes that are read as xywh, over half leave their images
_FEWEST_FOR_A_PATTERN = 6
_BY_CHANCE = 1e-6
_SCALES = {1: "normalised", 100: "percent", 1000: "0-1000"}


class Convention(NamedTuple):
    box_format: str = "xyxy"
    scale: int | None = None  # what stands for the image's whole width or height; None for pixels

    def corners(self, numbers: Box) -> Box:
        return geometry.to_corners(numbers, self.box_format)

    def to_pixels(self, numbers: Box, size: Size | None) -> Box:
        box = self.corners(numbers)
        if self.scale and size:
            return geometry.scale_box(box, size[0] / self.scale, size[1] / self.scale)
        return box

    def polygon_to_pixels(self, polygon: Polygon, size: Size) -> Polygon:
        if polygon and (max(polygon) <= 1 + _OVERSHOOT) != (self.scale == 1):
            unit, other = ("pixels", "false") if self.scale == 1 else ("fractions", "true")
            raise UserError(f"the polygon seems to be in {unit}. If so, set `normalized: {other}`.")
        if not self.scale:
            return polygon
        return [value * size[axis % 2] / self.scale for axis, value in enumerate(polygon)]

    def frame(self, size: Size | None) -> Size | None:
        return (self.scale, self.scale) if self.scale else size

    def fits(self, numbers: Box, size: Size | None) -> bool:
        x1, y1, x2, y2 = self.corners(numbers)
        if x2 <= x1 or y2 <= y1:
            return False
        if self.scale != 1 and max(numbers) <= 1 + _OVERSHOOT:
            return False  # a target within the first pixel
        if (frame := self.frame(size)) is None:
            return True
        width, height = frame
        return min(x1 / width, y1 / height) >= -_OVERSHOOT and max(x2 / width, y2 / height) <= 1 + _OVERSHOOT

    @property
    def name(self) -> str:
        return f"{_SCALES[self.scale] if self.scale else 'pixel'} {self.box_format}"

    def __str__(self) -> str:
        """As a custom benchmark's entry states it."""
        scale = {None: "normalized: false", 1: "normalized: true"}.get(self.scale, f"box_scale: {self.scale}")
        return f"`box_format: {self.box_format}` and `{scale}`"


_COMMON = [Convention(form, scale) for scale in (1, None) for form in ("xyxy", "xywh")]


class WrittenBox(NamedTuple):
    place: str
    numbers: Box
    size: Size | None


def _misfits(boxes: Sequence[WrittenBox], convention: Convention) -> list[WrittenBox]:
    return [box for box in boxes if not convention.fits(box.numbers, box.size)]


def _better_convention(boxes: Sequence[WrittenBox], misfits: int, stated: Convention) -> Convention | None:
    """A convention that fits the boxes much better, if any.

    A few bad rows neither hide a convention nor suggest one.
    """
    if misfits <= _TOLERATED_SHARE * len(boxes):
        return None
    same_scale = [stated._replace(box_format=form) for form in ("xyxy", "xywh")]
    counts = {convention: len(_misfits(boxes, convention)) for convention in (*same_scale, *_COMMON)}
    best = min(counts, key=lambda convention: (counts[convention], convention.scale != 1))
    return best if counts[best] <= misfits / 4 else None


def _may_be_thousandths(boxes: Sequence[WrittenBox], misfits: int) -> bool:
    return 2 * misfits > len(boxes) and any(
        not _misfits(boxes, Convention(form, 1000)) for form in ("xyxy", "xywh")
    )


def _fills(boxes: Sequence[WrittenBox], stated: Convention, other: Convention) -> bool:
    """Whether the boxes reach the edge of the other's frame and never pass it, though they have room to."""
    log_chance, reach = 0.0, 0.0
    for box in boxes:
        frame, room = other.frame(box.size), stated.frame(box.size)
        if frame is None or not other.fits(box.numbers, box.size):
            return False
        far_corner = other.corners(box.numbers)[2:]
        reach = max(reach, *(value / side for value, side in zip(far_corner, frame, strict=True)))
        room = room or (2 * frame[0], frame[1])  # a guess, for images that are not here
        log_chance += sum(math.log(min(1, side / whole)) for side, whole in zip(frame, room, strict=True))
    return 0.9 < reach <= 1.005 and log_chance < math.log(_BY_CHANCE)


def _are_varied(boxes: Collection[Box]) -> bool:
    """Whether each of the four numbers takes enough values for a pattern to be more than chance."""
    return all(len({box[axis] for box in boxes}) >= _FEWEST_FOR_A_PATTERN for axis in range(4))


def unnoticed_scale(boxes: Sequence[WrittenBox], stated: Convention) -> Convention | None:
    """Boxes in percent fit any photo as pixels, and those from 0 to 1000 any screen, but keep to a corner."""
    distinct = list({box.numbers: box for box in boxes}.values())
    if not _are_varied([box.numbers for box in distinct]):
        return None
    others = (stated._replace(scale=scale) for scale in (100, 1000, None) if scale != stated.scale)
    return next((other for other in others if _fills(distinct, stated, other)), None)


def _look_like_corners(boxes: Sequence[WrittenBox]) -> bool:
    """Whether "xywh" boxes without image sizes are xyxy. Few real widths exceed x, but x2 always does."""
    distinct = {box.numbers for box in boxes if box.size is None}
    ordered = sum(x2 > x1 and y2 > y1 for x1, y1, x2, y2 in distinct)
    are_unsized = all(box.size is None for box in boxes)
    return are_unsized and _are_varied(distinct) and ordered >= (1 - _OVERSHOOT) * len(distinct)


def _finding(
    boxes: Sequence[WrittenBox], misfits: Sequence[WrittenBox], stated: Convention, reading: str
) -> str:
    inverted = [box for box in misfits if geometry.is_inverted(stated.corners(box.numbers))]
    first = (inverted or misfits)[0]
    if inverted:
        fault = "is inverted"
    elif geometry.area(stated.corners(first.numbers)) == 0:
        fault = "has no area"
    else:
        fault = "does not fit " + ("its {}x{} image".format(*first.size) if first.size else "an image")
    return (
        f"{first.place}: the box {list(first.numbers)} {fault} {reading} "
        f"({len(misfits):,} of {len(boxes):,} boxes do not fit)."
    )


def swapped_format(boxes: Sequence[WrittenBox], usual: Convention) -> Convention | None:
    """For files whose layout implies a format: the other one, where the boxes leave no doubt of it."""
    other = usual._replace(box_format="xyxy" if usual.box_format == "xywh" else "xywh")
    misfits = len(_misfits(boxes, usual))
    if misfits >= max(2, _DECISIVE_SHARE * len(boxes)):
        return other if _better_convention(boxes, misfits, usual) == other else None
    return other if usual.box_format == "xywh" and _look_like_corners(boxes) else None


def check_public_boxes(boxes: Sequence[WrittenBox], expected: Convention) -> list[str]:
    """Refuse a copy of a public benchmark in another convention. Its few known odd rows pass in silence."""
    misfits = _misfits(boxes, expected)
    remedy = f"Convert them to {expected.name}, or use the benchmark's own files."
    if len(misfits) <= _TOLERATED_SHARE * len(boxes):
        if other := unnoticed_scale(boxes, expected):
            raise UserError(
                f"{boxes[0].place}: no box passes {other.scale}, so they seem to be {other.name}. {remedy}"
            )
        return []
    finding = _finding(boxes, misfits, expected, f"as {expected.name}")
    better = _better_convention(boxes, len(misfits), expected)
    if better:
        message = f"{finding} They fit as {better.name}. {remedy}"
    elif _may_be_thousandths(boxes, len(misfits)):
        message = f"{finding} They may be on a 0-1000 scale. {remedy}"
    else:
        message = f"{finding} Check that the rows name the right images."
    if len({box.numbers for box in misfits}) > 2 and (better or 2 * len(misfits) > len(boxes)):
        raise UserError(message)
    return [message] if better or len(misfits) > 1 else []


def check_boxes(boxes: Sequence[WrittenBox], stated: Convention) -> list[str]:
    """Refuse boxes that the stated convention cannot explain. A few that overshoot only get a warning."""
    misfits = _misfits(boxes, stated)
    if not misfits:
        is_checked = stated.scale and boxes and all(box.size for box in boxes)  # pixels have `check_pixels`
        other = unnoticed_scale(boxes, stated) if is_checked else None
        if boxes and stated.box_format == "xywh" and not stated.scale and _look_like_corners(boxes):
            other = Convention()
        doubt = "{0.place}: the boxes fit under {1}, but look like {2.name}. If that is meant, set {2}."
        return [doubt.format(boxes[0], stated, other)] if other else []
    cause = None
    if better := _better_convention(boxes, len(misfits), stated):
        fitting = len(boxes) - len(_misfits(boxes, better))
        cause = f"{fitting:,} fit as {better.name}: if that is meant, set {better}."
    elif _may_be_thousandths(boxes, len(misfits)):
        cause = (
            "They may be on a 0-1000 scale: set `box_scale: 1000`, "
            "or divide them by 1000 and set `normalized: true`."
        )
    advice = cause or "Fix the row, or check that it names the right image."
    message = f"{_finding(boxes, misfits, stated, f'under {stated}')} {advice}"
    is_inverted = any(geometry.is_inverted(stated.corners(box.numbers)) for box in misfits)
    if is_inverted or cause or 2 * len(misfits) > len(boxes):
        raise UserError(message)
    return [message]


def _lies_far_out(box: WrittenBox, convention: Convention) -> bool:
    far_corner = convention.corners(box.numbers)[2:]
    return any(end > _FAR_OUT * side for end, side in zip(far_corner, box.size or (), strict=True))


def check_pixels(boxes: Sequence[WrittenBox], assumed: Convention) -> None:
    """Where no scale is stated: refuse boxes that mostly pass as pixels, but are plainly on another scale."""
    sized = [box for box in boxes if box.size and geometry.area(assumed.corners(box.numbers)) > 0]
    far_out = [box for box in sized if _lies_far_out(box, assumed)]
    thousandths = assumed._replace(scale=1000)
    if len(far_out) >= max(2, _TOLERATED_SHARE * len(sized)) and not _misfits(sized, thousandths):
        scale, sign = 1000, f"{len(far_out):,} of {len(sized):,} targets lie far outside their images"
    elif sized and (other := unnoticed_scale(sized, assumed)) and other.scale:
        scale, sign = other.scale, "the targets keep to the top left of their images"
    else:
        return
    raise UserError(
        f"{(far_out or sized)[0].place}: as pixels, {sign}, and none passes {scale}. If they are on a "
        f"{_SCALES[scale]} scale, set `box_scale: {scale}`. If they are pixels, "
        "set `normalized: false`."
    )

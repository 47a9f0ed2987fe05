"""How a custom benchmark writes its boxes, and noticing when the stated way is the wrong one."""

from collections.abc import Sequence
from typing import NamedTuple

from refeval.core import geometry
from refeval.core.errors import UserError
from refeval.core.types import Box, Size

_OVERSHOOT = 0.02  # labelling tools let a box run a little past the edge
_TOLERATED_SHARE = 0.05


class Convention(NamedTuple):
    box_format: str
    normalized: bool

    def to_pixels(self, numbers: Box, size: Size | None) -> Box:
        box = geometry.from_xywh(*numbers) if self.box_format == "xywh" else numbers
        return geometry.scale_box(box, *size) if self.normalized and size else box

    def fits(self, numbers: Box, size: Size | None) -> bool:
        box = self.to_pixels(numbers, size)
        if geometry.is_inverted(box) or geometry.area(box) == 0:
            return False
        if not self.normalized and max(numbers) <= 1 + _OVERSHOOT:
            return False  # a target within the first pixel
        if self.normalized:
            box, size = self.to_pixels(numbers, None), (1, 1)
        return size is None or all(
            -_OVERSHOOT * side <= value <= (1 + _OVERSHOOT) * side
            for value, side in zip(box, size * 2, strict=True)
        )

    def __str__(self) -> str:
        return f"`box_format: {self.box_format}` and `normalized: {str(self.normalized).lower()}`"


class WrittenBox(NamedTuple):
    place: str
    numbers: Box
    size: Size | None


def _likely_cause(boxes: Sequence[WrittenBox]) -> str | None:
    for normalized in (True, False):
        for box_format in ("xyxy", "xywh"):
            convention = Convention(box_format, normalized)
            if all(convention.fits(box.numbers, box.size) for box in boxes):
                spelled = "normalised" if normalized else "pixel"
                return f"All of them fit as {spelled} {box_format}: set {convention}."
    if all(Convention("xyxy", False).fits(box.numbers, (1000, 1000)) for box in boxes):
        return "They may be on a 0-1000 scale: divide them by 1000 and set `normalized: true`."
    return None


def check_boxes(boxes: Sequence[WrittenBox], stated: Convention) -> list[str]:
    """Refuse boxes that the stated convention cannot explain. A few that overshoot only get a warning."""
    misfits = [box for box in boxes if not stated.fits(box.numbers, box.size)]
    if not misfits:
        return []
    inverted = [box for box in misfits if geometry.is_inverted(stated.to_pixels(box.numbers, box.size))]
    first = (inverted or misfits)[0]
    picture = "its {}x{} picture".format(*first.size) if first.size else "a picture"
    cause = _likely_cause(boxes)
    message = (
        f"{first.place}: the box {list(first.numbers)} "
        f"{'is inverted' if inverted else f'does not fit {picture}'} "
        f"under {stated} ({len(misfits):,} of {len(boxes):,} boxes do not fit). "
        + (cause or "Mend the row, or check that it names the right picture.")
    )
    if inverted or (cause and len(misfits) > _TOLERATED_SHARE * len(boxes)):
        raise UserError(message)
    return [message]

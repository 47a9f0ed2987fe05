"""Zoom-in: ask again on a crop around the answer, with the same prompt, in a new conversation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from refeval.core.config_keys import ConfigError, key
from refeval.core.geometry import Size
from refeval.core.records import Prediction
from refeval.strategies.base import Look, Step, Strategy

_MARGIN = 1.25  # a window is at least so many times as wide and high as the answer
_SMALLEST_SIDE = 28  # Qwen's processors refuse less


@dataclass(frozen=True, kw_only=True)
class Zoom(Strategy):
    name: ClassVar[str] = "zoom"
    crops: ClassVar[bool] = True
    takes_every_step: ClassVar[bool] = True

    ratio: float | None = key(
        "The window's share of each side. By default 0.5.", None, exclusiveMinimum=0, exclusiveMaximum=1
    )
    size: Sequence[int] = key(
        "In place of `ratio`, the window's width and height.",
        (),
        minItems=2,
        maxItems=2,
        items={"type": "integer", "minimum": _SMALLEST_SIDE},
    )
    border: Literal["shift", "clip"] = key("Moves the window inside the image, or cuts it.", "shift")
    enlarge: bool = key("Sends the crop at the image's own size.", True)
    depth: int = key("How many times to zoom in.", 1, minimum=1, maximum=10)
    min_side: int | None = key("The window is made no smaller than this.", None, minimum=1)

    def __post_init__(self) -> None:
        if not (self.size or self.ratio):
            object.__setattr__(self, "ratio", 0.5)

    @classmethod
    def check(cls, stated: Mapping[str, Any]) -> None:
        unused = [name for name in ("ratio", "min_side") if stated.get(name)]
        if stated.get("depth", 1) > 1:
            unused.append("depth")
        if stated.get("size") and unused:
            raise ConfigError(unused[:1], "would have no effect, since `size` fixes the window. Keep one.")

    @property
    def most_steps(self) -> int:
        return 1 + self.depth

    def _coordinates(self, prediction: Prediction) -> list[float]:
        """The numbers of all the shapes, x and y by turns. Empty where it has none to zoom in on."""
        is_by_points = self.parser.task == "point" or not prediction.boxes
        numbers = [n for shape in (prediction.points if is_by_points else prediction.boxes) for n in shape]
        return numbers if prediction.status == "ok" and all(map(math.isfinite, numbers)) else []

    def _span(self, axis: int, start: int, end: int, coordinates: Sequence[float]) -> tuple[int, int]:
        """The next window along one axis, within the last one's `start` and `end`."""
        low, high = (min(max(pick(coordinates), start), end) for pick in (min, max))
        wanted = self.size[axis] if self.size else int((end - start) * (self.ratio or 1))
        holding = math.ceil((high - low) * _MARGIN) + 4
        length = min(max(wanted, holding, self.min_side or 0, _SMALLEST_SIDE), end - start)
        centre = (low + high) / 2
        # Each rule is rounded as in the code that published it, so that their scores come out the same.
        if self.border == "clip":
            half = length // 2 if holding < end - start else end - start
            middle = round(round(centre, 6))
            return max(middle - half, start), min(middle + half, end)
        first = min(max(int(centre) - length // 2, start), end - length)
        return first, first + length

    def next_step(self, size: Size, looks: Sequence[Look]) -> Step | None:
        if not (coordinates := self._coordinates(looks[-1].prediction)):
            return None
        view = looks[-1].step.window or (0, 0, *size)
        left, right = self._span(0, view[0], view[2], coordinates[0::2])
        top, bottom = self._span(1, view[1], view[3], coordinates[1::2])
        if (left, top, right, bottom) == view or left >= right or top >= bottom:
            return None
        return Step(window=(left, top, right, bottom), size=size if self.enlarge else None)

    def conclude(self, looks: Sequence[Look]) -> Prediction:
        """The last answer with a shape. A first one without stands."""
        with_shape = [look.prediction for look in looks if self._coordinates(look.prediction)]
        return with_shape[-1] if with_shape else looks[0].prediction

    def method(self) -> str:
        window = "{} by {} pixels".format(*self.size) if self.size else f"{self.ratio:g} of each side"
        if self.min_side:
            window += f" and at least {self.min_side} pixels"
        border = "moved inside the image" if self.border == "shift" else "cut at the image's borders"
        sent = "enlarged to the image's size" if self.enlarge else "not enlarged"
        times = "once" if self.depth == 1 else f"up to {self.depth} times"
        return (
            f"We used zoom-in: the model was asked again, {times}, on a crop around its answer ({window}, "
            f"{border}, {sent}), and its last answer with a shape was scored"
        )

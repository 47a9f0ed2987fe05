"""A way of asking more than once. It is imported only where a config names it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from refeval.core.config_keys import key
from refeval.core.geometry import Size
from refeval.strategies.base import Look, Step, Strategy


@dataclass(frozen=True, kw_only=True)
class Strips(Strategy):
    """Where the model finds nothing, it is shown one strip of the image after another."""

    name: ClassVar[str] = "strips"
    crops: ClassVar[bool] = True

    count: int = key("How many strips, from left to right.", 2, minimum=2)

    @property
    def most_steps(self) -> int:
        return 1 + self.count

    def next_step(self, size: Size, looks: Sequence[Look]) -> Step | None:
        if looks[-1].prediction.status == "ok":
            return None
        left, right = (size[0] * edge // self.count for edge in (len(looks) - 1, len(looks)))
        return Step(window=(left, 0, right, size[1]))

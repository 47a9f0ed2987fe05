"""A figure as plain data: `charts` makes one from runs, and `drawing` draws it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from refeval.core.notes import in_order


class Point(NamedTuple):
    x: float
    value: float  # in percent, unless it has a unit
    ends: tuple[float, float] | None = None  # of its interval
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Panel:
    title: str
    measure: str  # the title of the values' axis
    points: dict[str, list[Point]]  # by model, or by series
    across: str = ""  # the title of the other axis
    ticks: dict[str, float] = field(default_factory=dict)  # of that axis, where it shows no plain numbers


@dataclass(frozen=True)
class Figure:
    kind: Literal["bars", "history", "iou"]
    panels: list[Panel]
    names: list[str]  # in the legend's order

    def notes_of(self, name: str) -> tuple[str, ...]:
        return in_order(w for panel in self.panels for p in panel.points.get(name, ()) for w in p.notes)

    def range_of(self, measure: str) -> tuple[float, float]:
        """Panels of one metric have one range, so that their slopes can be compared."""
        lines = (line for panel in self.panels if panel.measure == measure for line in panel.points.values())
        values = [value for line in lines for point in line for value in (point.value, *(point.ends or ()))]
        return min(values), max(values)

"""Experiment trackers, each through its own client. `reports/tracking.py` says what they are sent."""

from msgspec import Struct


class Point(Struct, frozen=True):
    place: tuple[str, ...]  # benchmark, split and task
    metric: str
    step: int
    value: float
    signature: str

    @property
    def key(self) -> str:
        return "/".join((*self.place, self.metric))


class Curves(Struct):
    """One run of a tracker: a series, or a model that is in none. It has one point a key and step."""

    name: str
    points: list[Point]

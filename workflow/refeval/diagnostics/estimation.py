"""Estimating a coordinate format that no table lists: any scale, pixel limits or fixed size.

Each answer implies a value, if it is taken to lie on its target. Right answers agree and wrong ones
scatter, so the commonest values are tried, and the best is refined.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from refeval.core.errors import UserError
from refeval.diagnostics.written_shapes import Shapes
from refeval.families import get_family
from refeval.families.formats import CELL
from refeval.metrics.measurement import Floats

Fields = dict[str, Any]

_AGREEMENT = 0.03  # implied values this close, in their logarithm, count as one
_VALUES_TRIED = 2
_SIZE_QUANTILES = (0, 0.7, 0.9, 0.97)
_ESTIMATES_REFINED = 3
_LEAST_GAIN = 0.002
_LISTED_SCALES, _BIAS = (1, 100, 1000), 0.015  # a scale this near a usual one is only a model's bias
_NO_EDGE_LIMIT, _NO_AREA_LIMIT = 100_000, 10**9


class Estimate(NamedTuple):
    spec: Fields
    closeness: Floats
    estimated: tuple[str, ...]  # the fields that the answers decided

    @property
    def fit(self) -> float:
        return float(self.closeness.mean())


def standard_errors_ahead(first: Floats, second: Floats) -> float:
    gains = first - second
    return float(gains.sum() / max(math.sqrt(np.square(gains).sum()), 1e-9))


def _commonest(values: Floats, count: int = _VALUES_TRIED) -> list[float]:
    logs = np.sort(np.log(values[values > 0]))
    found: list[float] = []
    while logs.size and len(found) < count:
        ends = np.searchsorted(logs, logs + 2 * _AGREEMENT)
        start = int(np.argmax(ends - np.arange(logs.size)))
        middle = float(np.median(logs[start : ends[start]]))
        found.append(math.exp(middle))
        logs = logs[np.abs(logs - middle) > 2 * _AGREEMENT]
    return found


def _implied_values(shapes: Shapes, spec: Fields, field: str) -> list[float]:
    family = get_family(spec)
    units = shapes.implied_units(family)
    if field == "scale":
        return _commonest(units.ravel())
    if field in ("width", "height"):
        return _commonest(units[:, int(field == "height")])
    return _implied_limits(shapes, units, shapes.units(family), field)


def _implied_limits(shapes: Shapes, implied: Floats, explained: Floats, field: str) -> list[float]:
    """A limit shows only on the images that it resizes, which may be just the very largest or smallest."""
    zooms = implied / shapes.sent_sizes
    zoom = np.sqrt(zooms.prod(axis=1))
    seen = shapes.sent_sizes * zoom[:, None]
    is_minimum = field == "min_pixels"
    if field == "max_edge":
        sides, sizes, power = seen.max(axis=1), shapes.sent_sizes.max(axis=1), 1
    else:
        rounding = -CELL / 2 if is_minimum else CELL / 2  # sides are rounded to within the limit
        sides, power = np.sqrt((seen + rounding).clip(min=0).prod(axis=1)), 2
        sizes = shapes.sent_sizes.prod(axis=1) * (-1 if is_minimum else 1)
    keeps_its_shape = np.abs(np.log(zooms[:, 0] / zooms[:, 1])) < 5 * _AGREEMENT
    is_unexplained = np.abs(np.log((implied / explained).prod(axis=1))) > _AGREEMENT
    telling = keeps_its_shape & is_unexplained & ((zoom > 1) == is_minimum)
    cuts = np.unique(np.quantile(sizes, _SIZE_QUANTILES, method="lower"))
    return [side**power for cut in cuts for side in _commonest(sides[telling & (sizes >= cut)], 1)]


def _value_in(spec: Fields, field: str) -> float:
    return float(spec["seen_size"][field == "height"] if field in ("width", "height") else spec[field])


def _tried(shapes: Shapes, start: Estimate, field: str, value: float) -> Estimate:
    number = round(value) if value >= 50 or field != "scale" else float(f"{value:.3g}")
    change: Fields = {field: number}
    if field in ("width", "height"):
        width, height = start.spec["seen_size"]
        change = {"seen_size": [number, height] if field == "width" else [width, number]}
    try:
        family = get_family(start.spec | change)
    except UserError:  # such as a minimum above the maximum
        return start
    estimated = tuple(dict.fromkeys([*start.estimated, field]))
    return Estimate(start.spec | change, shapes.fit(family).closeness, estimated)


def _best(estimates: list[Estimate]) -> Estimate:
    return max(estimates, key=lambda estimate: estimate.fit)


def _with_field(shapes: Shapes, start: Estimate, field: str) -> Estimate:
    values = _implied_values(shapes, start.spec, field)
    return _best([_tried(shapes, start, field, value) for value in values] or [start])


def _round_values(value: float) -> Iterator[float]:
    """Near the value, the roundest first."""
    rounders: tuple[Callable[[float], float], ...] = (
        lambda number: float(f"{number:.1g}"),
        lambda number: 2.0 ** round(math.log2(number)),
        lambda number: float(f"{number:.2g}"),
        lambda number: round(number / CELL) * CELL if number < _NO_EDGE_LIMIT / 10 else 0,
        lambda number: float(f"{number:.3g}"),
        lambda number: float(f"{number:.4g}"),
    )
    return (rounded for rounder in rounders if abs((rounded := rounder(value)) / value - 1) < 0.1)


def _refined(shapes: Shapes, best: Estimate, field: str) -> Estimate:
    """The best value nearby; or a round one, which people set, if it fits as well."""
    for step in (0.02, 0.004, 0.0008):
        value = _value_in(best.spec, field)
        best = _best(
            [best, *(_tried(shapes, best, field, value * (1 + step * n)) for n in range(-4, 5) if n)]
        )
    rounded = (_tried(shapes, best, field, value) for value in _round_values(_value_in(best.spec, field)))
    return next((r for r in rounded if standard_errors_ahead(best.closeness, r.closeness) <= 1), best)


def _first_guesses(shapes: Shapes, common: Mapping[str, Any]) -> Iterator[tuple[Estimate, str | None]]:
    """An estimate of each kind, and the limit that may hold beside its own."""

    def start(**fields: Any) -> Estimate:
        return Estimate({**fields, **common}, np.zeros(1), ())

    for frame in ({}, {"frame": "padded"}, {"frame": "cropped"}):
        yield _with_field(shapes, start(base="generic-unit", scale=1, **frame), "scale"), None
    qwen = start(base="qwen2.5-vl")
    yield _with_field(shapes, qwen, "max_pixels"), "min_pixels"
    yield _with_field(shapes, qwen, "min_pixels"), "max_pixels"
    claude = start(base="claude", max_edge=_NO_EDGE_LIMIT, max_pixels=_NO_AREA_LIMIT)
    yield _with_field(shapes, claude, "max_edge"), "max_pixels"
    yield _with_field(shapes, claude, "max_pixels"), "max_edge"
    fixed = start(base="generic-pixel", seen_size=[1, 1])
    widths, heights = (_implied_values(shapes, fixed.spec, side) for side in ("width", "height"))
    if widths and heights:
        yield _tried(shapes, _tried(shapes, fixed, "width", widths[0]), "height", heights[0]), None


def _finished(shapes: Shapes, estimate: Estimate, other_limit: str | None) -> Estimate:
    for field in estimate.estimated:
        estimate = _refined(shapes, estimate, field)
    both = _with_field(shapes, estimate, other_limit) if other_limit else estimate
    if both.fit <= estimate.fit:
        return estimate
    for field in reversed(both.estimated):
        both = _refined(shapes, _best([both, _with_field(shapes, both, field)]), field)
    return both if standard_errors_ahead(both.closeness, estimate.closeness) > 2 else estimate


def _is_only_bias(spec: Fields) -> bool:
    if "seen_size" in spec:  # if square, it is a scale
        return bool(abs(spec["seen_size"][0] / spec["seen_size"][1] - 1) < 2 * _BIAS)
    return any(0 < abs(spec.get("scale", 0) / scale - 1) < _BIAS for scale in _LISTED_SCALES)


def estimate_formats(shapes: Shapes, to_beat: float, fields: Mapping[str, Any]) -> list[Estimate]:
    """The estimates whose mean closeness is above `to_beat`. Each spec gets these `fields` too."""
    guesses = [
        (guess, other_limit)
        for order in ({}, {"order": "yx"})
        for guess, other_limit in _first_guesses(shapes, {**order, **fields})
        if guess.estimated and guess.fit > to_beat + _LEAST_GAIN
    ]
    guesses.sort(key=lambda pair: -pair[0].fit)
    finished = (_finished(shapes, *guess) for guess in guesses[:_ESTIMATES_REFINED])
    return [estimate for estimate in finished if not _is_only_bias(estimate.spec)]

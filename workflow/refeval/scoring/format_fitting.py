"""Fitting a coordinate format to a run's answers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refeval.core.errors import UserError
from refeval.core.geometry import Box, Size, to_corners
from refeval.core.records import Sample
from refeval.families import Family, covered_area, get_family, seen_size
from refeval.families.formats import CELL
from refeval.metrics.measurement import Floats

# A run's boxes or points beside their targets, as arrays, so that a coordinate format is quick to try.

_MOST_TARGETS = 16  # of one sample
_FAR = 1e9  # keeps the arithmetic on absurd numbers finite
_NEAR_OVERLAP = 0.1
_NEAR_SHARE = 0.05  # of the image's longer side
_LEAST_REACH, _MOST_REACH = 0.02, 2  # of a shape's largest number, as a share of that side


class Fit(NamedTuple):
    """How well each sample's shapes lie on its targets, from 0 to 1."""

    closeness: Floats  # smooth, to rank formats by
    score: Floats  # a point's hit; for a box, about the share of the IoU thresholds 0.5 to 0.95 it passes
    hits: Floats
    near: Floats  # at least aimed at a target


def _area(starts: Floats, ends: Floats) -> Floats:
    sides = np.maximum(ends - starts, 0)
    areas: Floats = sides[:, 0] * sides[:, 1]
    return areas


class Shapes:
    """Each shape is paired with each target of its sample. A point is a box of no extent, and where
    points are scored, a box stands for its centre.

    Arrays have a row for each pair, and x and y on their last axis. `sent_sizes` are the sizes of the
    images that the model got, to which its numbers refer.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        shapes: Sequence[Sequence[Box]],
        sizes: Sequence[Size],
        sent_sizes: Sequence[Size],
        *,
        are_points: bool,
    ) -> None:
        self.are_points = are_points
        owners = [(row, shape) for row, found in enumerate(shapes) for shape in found]
        pairs = [
            (row, number, shape, truth)
            for number, (row, shape) in enumerate(owners)
            for truth in samples[row].boxes[:_MOST_TARGETS]
        ]
        rows = np.array([pair[0] for pair in pairs], int)
        self._sample_of_shape = np.array([row for row, _ in owners], int)
        self._shape_counts = np.bincount(self._sample_of_shape, minlength=len(samples)).clip(min=1)
        self._first_pairs = np.flatnonzero(np.diff([pair[1] for pair in pairs], prepend=-1))
        self._numbers, self._truths = (
            np.array([pair[column] for pair in pairs], float).reshape(-1, 2, 2).clip(-_FAR, _FAR)
            for column in (2, 3)
        )
        self._largest_numbers = self._numbers.max(axis=(1, 2))
        self._is_box = (self._numbers[:, 0] != self._numbers[:, 1]).any(axis=1)
        self._sizes = np.array(sizes, float)[rows]
        self.sent_sizes: Floats = np.array(sent_sizes, float)[rows]
        distinct = {size: number for number, size in enumerate(dict.fromkeys(sent_sizes))}
        self._distinct_sizes = list(distinct)
        self._size_index = np.array([distinct[size] for size in sent_sizes], int)[rows]
        self._true_areas = _area(self._truths[:, 0], self._truths[:, 1])
        self._frames: dict[object, tuple[Floats, Floats, Floats]] = {}

    def _frame(self, family: Family) -> tuple[Floats, Floats, Floats]:
        """The corner and extent of what the model saw, in pixels of the original; and its size as seen."""
        key: object = family.frame
        if family.frame == "resized":
            limits = (family.min_pixels, family.max_pixels, family.max_edge)
            key = (family.resize, family.cell, family.seen_size, limits)
        if key not in self._frames:
            areas = (covered_area(family, size) for size in self._distinct_sizes)
            by_size = np.array([(*area, seen_size(family, area[1])) for area in areas], float)
            corner, extent, seen = by_size[self._size_index].transpose(1, 0, 2)
            to_original = self._sizes / self.sent_sizes
            self._frames[key] = corner * to_original, extent * to_original, seen
        return self._frames[key]

    def _ordered(self, family: Family) -> Floats:
        numbers: Floats = self._numbers
        if family.box_format != "xyxy":
            columns: Any = numbers.reshape(-1, 4).T
            corners = np.column_stack(to_corners(columns, family.box_format)).reshape(-1, 2, 2)
            numbers = np.where(self._is_box[:, None, None], corners, numbers)
        numbers = numbers + family.offset
        return numbers[..., ::-1] if family.order == "yx" else numbers

    def units(self, family: Family) -> Floats:
        """The numbers that stand for the whole width and height in this format."""
        seen = self._frame(family)[2]
        return seen if isinstance(family.scale, str) else np.full(seen.shape, family.scale, float)

    def are_on_scale_of(self, family: Family) -> bool:
        """Whether any shape's numbers are of a size that this format could have, in whatever order."""
        reach = self._largest_numbers / self.units(family).max(axis=1)
        return bool(((reach > _LEAST_REACH) & (reach < _MOST_REACH)).any())

    def implied_units(self, family: Family) -> Floats:
        """The same, as each pair would have them if its shape lay on its target. NaN where it cannot say."""
        corner, extent, _ = self._frame(family)
        places = ((self._truths - corner[:, None]) / extent[:, None]).mean(axis=1)
        numbers = self._ordered(family).mean(axis=1)
        return np.where((places > 0.05) & (numbers > 0), numbers / np.maximum(places, 0.05), np.nan)

    @property
    def has_boxes(self) -> bool:
        return bool(self._is_box.any())

    @property
    def inverted_share(self) -> float:
        return float((self._numbers[:, 0] > self._numbers[:, 1]).any(axis=1).mean())

    def zooms(self, family: Family, other: Family) -> Floats:
        """For each pair, how much more one format stretches its numbers than the other, as a logarithm."""
        first, second = (self._frame(each)[1] / self.units(each) for each in (family, other))
        zooms: Floats = np.abs(np.log(first / second)).max(axis=1)
        return zooms

    def fit(self, family: Family) -> Fit:
        corner, extent, _ = self._frame(family)
        placed = self._ordered(family) * (extent / self.units(family))[:, None] + corner[:, None]
        if family.frame == "padded":
            placed = placed.clip(0, self._sizes[:, None])
        by_pair = self._point_fit(placed) if self.are_points else self._box_fit(placed)
        return Fit(*map(self._by_sample, by_pair))

    def _by_sample(self, by_pair: Floats) -> Floats:
        """The mean over a sample's shapes, each against the target that it fits best."""
        best = np.maximum.reduceat(by_pair, self._first_pairs) if len(by_pair) else by_pair
        means: Floats = np.bincount(self._sample_of_shape, best, len(self._shape_counts)) / self._shape_counts
        return means

    def _box_fit(self, boxes: Floats) -> Fit:
        starts, ends = boxes[:, 0], boxes[:, 1]
        shared = _area(np.maximum(starts, self._truths[:, 0]), np.minimum(ends, self._truths[:, 1]))
        overlap = shared / np.maximum(_area(starts, ends) + self._true_areas - shared, 1e-9)
        score = np.minimum(np.maximum(2 * overlap - 0.9, 0), 1)
        hits, near = (overlap >= 0.5).astype(float), (overlap >= _NEAR_OVERLAP).astype(float)
        return Fit(overlap**2, score, hits, near)

    def _point_fit(self, shapes: Floats) -> Fit:
        is_inverted = (shapes[:, 0] > shapes[:, 1]).any(axis=1, keepdims=True)
        points = np.where(is_inverted, -_FAR, shapes.mean(axis=1))  # the scorer has those lie nowhere
        reach = np.maximum(self._truths[:, 1] - self._truths[:, 0], 1e-6) / 2
        offsets = np.abs(points - self._truths.mean(axis=1))
        hits = 1.0 * (offsets <= reach + 1e-9).all(axis=1)
        near = (offsets <= reach + _NEAR_SHARE * self._sizes.max(axis=1, keepdims=True)).all(axis=1)
        return Fit(1 / (1 + np.square(offsets / reach).sum(axis=1)), hits, hits, 1.0 * near)

    def chance(self) -> Floats:
        """About how often a shape that is put anywhere would hit, for each sample."""
        shares = (self._truths[:, 1] - self._truths[:, 0]).prod(axis=1) / self._sizes.prod(axis=1)
        return self._by_sample(shares if self.are_points else shares / 4)


# Estimating a coordinate format that no table lists: any scale, pixel limits or fixed size.
# Each answer implies a value, if it is taken to lie on its target. Right answers agree and wrong ones
# scatter, so the commonest values are tried, and the best is refined.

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

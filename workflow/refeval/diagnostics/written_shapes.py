"""A run's boxes or points beside their targets, as arrays, so that a coordinate format is quick to try."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from refeval.core.geometry import Box, Size
from refeval.core.records import Sample
from refeval.families import Family, covered_area, seen_size
from refeval.metrics.measurement import Floats

_MOST_TARGETS = 16  # of one sample
_FAR = 1e9  # keeps the arithmetic on absurd numbers finite
_NEAR_OVERLAP = 0.1
_NEAR_SHARE = 0.05  # of the image's longer side


class Fit(NamedTuple):
    """How well each sample's shapes lie on its targets, from 0 to 1."""

    closeness: Floats  # smooth, to rank formats by
    score: Floats  # a point's hit; for a box, about the share of the IoU thresholds 0.5 to 0.95 it passes
    hits: Floats
    near: Floats  # at least aimed at a target


class Shapes:
    """Each shape is paired with each target of its sample. A point is a box of no extent.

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
        self._sample_count = len(samples)
        owners = [(row, shape) for row, found in enumerate(shapes) for shape in found]
        pairs = [
            (row, number, shape, truth)
            for number, (row, shape) in enumerate(owners)
            for truth in samples[row].boxes[:_MOST_TARGETS]
        ]
        rows = np.array([pair[0] for pair in pairs], int)
        self._sample_of_shape = np.array([row for row, _ in owners], int)
        self._first_pairs = np.flatnonzero(np.diff([pair[1] for pair in pairs], prepend=-1))
        self._numbers, self._truths = (
            np.array([pair[column] for pair in pairs], float).reshape(-1, 2, 2).clip(-_FAR, _FAR)
            for column in (2, 3)
        )
        self._sizes = np.array(sizes, float)[rows]
        self.sent_sizes: Floats = np.array(sent_sizes, float)[rows]
        distinct = {size: number for number, size in enumerate(dict.fromkeys(sent_sizes))}
        self._distinct_sizes = list(distinct)
        self._size_index = np.array([distinct[size] for size in sent_sizes], int)[rows]
        self._frames: dict[object, Floats] = {}

    def _frame(self, family: Family) -> tuple[Floats, Floats, Floats]:
        """The corner and extent of what the model saw, in pixels of the original; and its size as seen."""
        key: object = family.frame
        if family.frame == "resized":
            limits = (family.min_pixels, family.max_pixels, family.max_edge)
            key = (family.resize, family.cell, family.seen_size, limits)
        if key not in self._frames:
            areas = (covered_area(family, size) for size in self._distinct_sizes)
            self._frames[key] = np.array([(*area, seen_size(family, area[1])) for area in areas], float)
        corner, extent, seen = self._frames[key][self._size_index].transpose(1, 0, 2)
        to_original = self._sizes / self.sent_sizes
        return corner * to_original, extent * to_original, seen

    def _ordered(self, family: Family) -> Floats:
        numbers: Floats = self._numbers + family.offset
        return numbers[..., ::-1] if family.order == "yx" else numbers

    def units(self, family: Family) -> Floats:
        """The numbers that stand for the whole width and height in this format."""
        seen = self._frame(family)[2]
        return seen if isinstance(family.scale, str) else np.full(seen.shape, family.scale, float)

    def implied_units(self, family: Family) -> Floats:
        """The same, as each pair would have them if its shape lay on its target. NaN where it cannot say."""
        corner, extent, _ = self._frame(family)
        places = ((self._truths - corner[:, None]) / extent[:, None]).mean(axis=1)
        numbers = self._ordered(family).mean(axis=1)
        return np.where((places > 0.05) & (numbers > 0), numbers / np.maximum(places, 0.05), np.nan)

    def fit(self, family: Family) -> Fit:
        corner, extent, _ = self._frame(family)
        placed = self._ordered(family) * (extent / self.units(family))[:, None] + corner[:, None]
        if family.frame == "padded":
            placed = placed.clip(0, self._sizes[:, None])
        by_pair = self._point_fit(placed[:, 0]) if self.are_points else self._box_fit(placed)
        return Fit(*map(self._by_sample, by_pair))

    def _by_sample(self, by_pair: Floats) -> Floats:
        """The mean over a sample's shapes, each against the target that it fits best."""
        best = np.maximum.reduceat(by_pair, self._first_pairs) if len(by_pair) else by_pair
        counts = np.bincount(self._sample_of_shape, minlength=self._sample_count)
        return np.bincount(self._sample_of_shape, best, self._sample_count) / np.maximum(counts, 1)

    def _box_fit(self, boxes: Floats) -> Fit:
        def area(starts: Floats, ends: Floats) -> Floats:
            result: Floats = (ends - starts).clip(min=0).prod(axis=1)
            return result

        starts, ends = self._truths[:, 0], self._truths[:, 1]
        shared = area(np.maximum(boxes[:, 0], starts), np.minimum(boxes[:, 1], ends))
        overlap = shared / np.maximum(area(boxes[:, 0], boxes[:, 1]) + area(starts, ends) - shared, 1e-9)
        score = (2 * overlap - 0.9).clip(0, 1)
        return Fit(
            overlap**2, score, (overlap >= 0.5).astype(float), (overlap >= _NEAR_OVERLAP).astype(float)
        )

    def _point_fit(self, points: Floats) -> Fit:
        reach = np.maximum(self._truths[:, 1] - self._truths[:, 0], 1e-6) / 2
        offsets = np.abs(points - self._truths.mean(axis=1))
        hits = 1.0 * (offsets <= reach + 1e-9).all(axis=1)
        near = (offsets <= reach + _NEAR_SHARE * self._sizes.max(axis=1, keepdims=True)).all(axis=1)
        return Fit(1 / (1 + np.square(offsets / reach).sum(axis=1)), hits, hits, 1.0 * near)

    def chance(self) -> Floats:
        """About how often a shape that is put anywhere would hit, for each sample."""
        shares = (self._truths[:, 1] - self._truths[:, 0]).prod(axis=1) / self._sizes.prod(axis=1)
        return self._by_sample(shares if self.are_points else shares / 4)

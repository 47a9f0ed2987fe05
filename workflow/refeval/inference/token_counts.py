"""What a server's `prompt_tokens` show of the image that its model saw.

By Qwen's rule a prompt has one token for each cell of the resized image, beside those of its text.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.geometry import Size
from refeval.families import Family

Floats = NDArray[np.float64]

_MOST_COUNTS = 120
_FEWEST_COUNTS, _FEWEST_MEASURED = 8, 5
_MOST_TEMPLATE_TOKENS = 1500  # of a chat template and a system message that lists tools
_DECISIVE = 9.0  # a log-likelihood ratio
_MOST_DISPUTED = 0.1  # the share of images on whose frame two fits that are as good may differ
_MOST_PIXELS_A_TOKEN = 1600  # no known model packs more


class Count(NamedTuple):
    size: Size  # of the image that was sent
    tokens: int
    text_bytes: int


class Limits(NamedTuple):
    min_pixels: int
    max_pixels: int


def cells(sizes: Floats, cell: int, lowest: Floats | float, highest: Floats | float) -> Floats:
    """`families.seen_size` in cells, for many limits at once. They broadcast against the sizes' rows."""
    width, height = sizes.T
    rounded = np.maximum(1, np.round(width / cell)) * np.maximum(1, np.round(height / cell))
    shrink, grow = np.sqrt(width * height / highest), np.sqrt(lowest / (width * height))
    columns, rows = (np.maximum(1, np.floor(side / shrink / cell)) for side in (width, height))
    enlarged = np.ceil(width * grow / cell) * np.ceil(height * grow / cell)
    area = rounded * cell**2
    found: Floats = np.where(area > highest, columns * rows, np.where(area < lowest, enlarged, rounded))
    return found


def _plausible_limits(low: float, high: float, cell: int) -> Floats:
    """Round limits, as people choose them, come first: of several that fit alike, the first is taken."""
    low = max(low, cell**2)
    steps = [*(cell**2 * 2**power for power in range(8, 5, -1)), 100_000, 1024**2, 16 * cell**2, 10_000]
    chosen = [step * np.arange(math.ceil(low / step), high // step + 1) for step in (*steps, cell**2, 1024)]
    return np.concatenate([*chosen, np.geomspace(low, max(low, high), 4000).round()])


class _Counts:
    """Arrays have a column for each count."""

    def __init__(self, counts: Sequence[Count], family: Family) -> None:
        self.assumed, self.cell = Limits(family.min_pixels, family.max_pixels), family.cell
        self.sizes = np.array([count.size for count in counts], float)
        self.tokens = np.array([count.tokens for count in counts], float)
        self.text = np.array([count.text_bytes for count in counts], float)
        self.unlimited = self.cells(Limits(1, 10**10))
        # A text's length gives its tokens only roughly, and the longer texts differ, the more roughly.
        self.tolerance = 1 + 0.1 * self.text.std() if np.ptp(self.text) else 0.0

    def cells(self, limits: Limits) -> Floats:
        return cells(self.sizes, self.cell, *limits)

    def misfit(self, image_tokens: Floats, among: NDArray[np.bool_] | None = None) -> Floats:
        """For each row, the root mean square of what the texts' lengths leave unexplained."""
        weights = np.ones_like(image_tokens) if among is None else among.astype(float)
        weights /= np.maximum(1, weights.sum(-1, keepdims=True))
        rest = self.tokens - image_tokens
        is_possible = (rest >= 0) & (rest <= self.text + _MOST_TEMPLATE_TOKENS)
        rest = rest - (rest * weights).sum(-1, keepdims=True)
        text = self.text - (self.text * weights).sum(-1, keepdims=True)
        slope = (rest * text * weights).sum(-1) / np.maximum((text**2 * weights).sum(-1), 1e-9)
        squares = (rest - np.clip(slope, 0, 1)[..., None] * text) ** 2
        misfit = np.sqrt((squares * weights).sum(-1)).round(6)
        return np.where((is_possible | (weights == 0)).all(-1), misfit, np.inf)

    def _one_sided(self, *, is_highest: bool) -> tuple[Floats, Floats]:
        """The limits on one side that explain the images which they change, and the cells that they give."""
        extreme = int(np.argmax(self.unlimited) if is_highest else np.argmin(self.unlimited))
        most = self.tokens[extreme]
        least = most - self.text[extreme] - _MOST_TEMPLATE_TOKENS
        tried = _plausible_limits(0.7 * least * self.cell**2, (1.3 * most + 8) * self.cell**2, self.cell)
        usual = Family.max_pixels if is_highest else Family.min_pixels
        limits = np.array([self.assumed[is_highest], usual, *tried, 10**10 if is_highest else 1], float)
        column = limits[:, None]
        found = cells(self.sizes, self.cell, *((1, column) if is_highest else (column, 10**10)))
        distinct = np.sort(np.unique(found @ np.sqrt(np.arange(2, found.shape[1] + 2)), return_index=True)[1])
        limits, found = limits[distinct], found[distinct]
        fits = self.misfit(found, found != self.unlimited) <= 2 * self.tolerance
        return limits[fits], found[fits]

    def fits(self) -> Iterator[tuple[float, Limits]]:
        """The limits that explain the counts, each with its misfit. The likeliest come first."""
        lowest, enlarged = self._one_sided(is_highest=False)
        for highest, shrunk in zip(*self._one_sided(is_highest=True), strict=True):
            misfits = self.misfit(np.where(shrunk != self.unlimited, shrunk, enlarged))
            for index in np.flatnonzero((misfits <= self.tolerance) & (lowest <= highest)):
                yield float(misfits[index]), Limits(int(lowest[index]), int(highest))

    def lead(self, misfit: float, other: float) -> float:
        """The log-likelihood ratio of two misfits. Rounding to whole tokens alone leaves a misfit of 0.5."""
        return (len(self.tokens) - 4) / 2 * math.log((other**2 + 0.25) / (misfit**2 + 0.25))

    def misfit_of_other_rules(self) -> float:
        """Where an image costs a fixed number of tokens, or one that grows evenly with its area."""
        terms = np.column_stack([np.ones_like(self.text), self.text, self.sizes.prod(axis=1)])
        return float((self.tokens - terms @ np.linalg.lstsq(terms, self.tokens, rcond=None)[0]).std())


def _spread(counts: Sequence[Count]) -> list[Count]:
    ordered = sorted(set(counts), key=lambda count: (math.prod(count.size), count))
    places = np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_COUNTS)).round().astype(int)
    return [ordered[place] for place in places]


def limits_from_run(counts: Sequence[Count], family: Family) -> Limits | None:
    """The limits that a run's own counts show beyond doubt, though its texts differ."""
    if len(set(counts)) < _FEWEST_COUNTS:
        return None
    run = _Counts(_spread(counts), family)
    assumed = run.cells(run.assumed)
    # Then other limits would have made the counts differ less, or in another way.
    if run.misfit(assumed) <= run.tolerance and np.ptp(assumed) > 0.2 * assumed.max() > 10 * run.tolerance:
        return run.assumed
    fits = list(run.fits())
    if not fits:
        return None
    misfit, best = min(fits, key=lambda fit: fit[0])
    other_rules = run.misfit_of_other_rules()
    if run.lead(misfit, other_rules) < _DECISIVE or other_rules < 2 * misfit:
        return None
    rivals = [limits for other, limits in fits if run.lead(misfit, other) < _DECISIVE]
    if any(np.mean(run.cells(limits) != run.cells(best)) > _MOST_DISPUTED for limits in rivals):
        return None
    # A limit that no image needs is left as it was assumed.
    return min(rivals, key=lambda limits: (np.not_equal(limits, run.assumed).sum(), limits != best))


def rule_out_assumed_limits(counts: Sequence[Count], family: Family) -> bool:
    """Whether the counts fit Qwen's rule, but cannot come from the family's limits."""
    if len({count.tokens for count in counts}) < 2:
        return False
    run = _Counts(_spread(counts), family)
    return not np.isfinite(run.misfit(run.cells(run.assumed))) and next(run.fits(), None) is not None


def limits_from_measurement(measured: Sequence[Count], own: Sequence[Count], family: Family) -> Limits | None:
    """The limits that fit counts of one text exactly. Among several, the run's `own` counts choose."""
    if len(measured) < _FEWEST_MEASURED or len({count.tokens for count in measured}) < 2:
        return None
    fitting = [limits for _, limits in _Counts(measured, family).fits()]
    if not (fitting and own):
        return next(iter(fitting), None)
    run = _Counts(_spread(own), family)
    best = min(fitting, key=lambda limits: float(run.misfit(run.cells(limits))))
    return best if np.isfinite(run.misfit(run.cells(best))) else None


def stalled_size(counts: Sequence[Count]) -> tuple[Count, Count] | None:
    """A count and that of a far larger image which is no higher, if the server shrinks large images."""
    by_size: dict[Size, Count] = {}
    for count in sorted(counts, key=lambda count: count.text_bytes):
        by_size.setdefault(count.size, count)
    ordered = sorted(by_size.values(), key=lambda count: math.prod(count.size))
    if len({count.tokens for count in counts}) < 2:  # such a server does not count at all
        return None
    largest, area = ordered[-1], math.prod(ordered[-1].size)
    counts_images = largest.tokens >= min(1000, 1.5 * ordered[0].tokens + largest.text_bytes)
    alike = [c for c in ordered if 1.5 * math.prod(c.size) <= area and 1.1 * c.tokens >= largest.tokens]
    is_shrunk = counts_images and area > _MOST_PIXELS_A_TOKEN * largest.tokens
    return (alike[0], largest) if alike and is_shrunk else None

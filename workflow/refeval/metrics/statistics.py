"""Intervals and paired tests that resample images, since an image's expressions are not independent."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from refeval.core.names import natural_order
from refeval.core.records import Sample, Score
from refeval.metrics.measurement import Flags, Floats, Measurement, Metric, Weighted, on_rows, quotient

RESAMPLES = 1000
SWAPS = 2000
LEVEL = 0.05
FEWEST_IMAGES = 5  # for an interval
FEWEST_IMAGES_UNBOUNDED = 10  # for an interval of a metric that has no bounds, such as CIDEr
INTERVAL_NOTE = f"95% bootstrap intervals over images; none under {FEWEST_IMAGES} images."
TIE_NOTE = (
    f"Tied: not behind the leader at p < {LEVEL}, by a paired test over images that allows for all pairs "
    "of models. Untested: too few shared images for any lead to be significant."
)
_UNSEEN_WEIGHT = 0.6  # of an image. At 1, intervals cover 98%; at 0.5, as little as 92%
INTERVAL_METHOD = (
    f"Intervals are 95% intervals from {RESAMPLES:,} Bayesian bootstrap resamples of the images, in which "
    f"each end allows for an unseen image of weight {_UNSEEN_WEIGHT} at the metric's extreme; a score on "
    f"fewer than {FEWEST_IMAGES} images has none"
)
HALVES_METHOD = (
    f"AP is no mean over images, so its intervals and paired tests come from computing it again on "
    f"{RESAMPLES:,} random halves of the images"
)
TEST_METHOD = (
    "Two models are compared on their shared samples by a two-sided paired permutation test over images "
    f"({SWAPS:,} random swaps, or all where there are fewer). A model is tied with the leader unless it is "
    f"behind at p < {LEVEL} after a max-T correction for all pairs of models."
)

_CELLS_AT_ONCE = 1_000_000  # bounds the memory of the resampling weights
_CELLS_KEPT = 10_000_000
_UNSEEN_DEVIATIONS = 5  # how far out an unseen image is put, where a metric has no bounds

Interval = tuple[float, float]


class Terms(NamedTuple):
    """One split's samples under one model: each one's numerator and denominator, and its image.

    With `ids`, two models are compared on the samples that both have. Without, row by row.
    """

    terms: Floats
    images: Sequence[str]
    ids: Sequence[str] | None = None
    weighted: Weighted | None = None  # gives the score, where the terms only count the samples

    @property
    def value(self) -> float:
        if self.weighted:
            return float(self.weighted(np.ones((1, len(self.terms))))[0])
        return float(quotient(self.terms.sum(axis=0)))

    def take(self, rows: Sequence[int]) -> "Terms":
        """These samples, in this order."""
        return Terms(
            self.terms[np.array(rows, int)],
            [self.images[row] for row in rows],
            None if self.ids is None else [self.ids[row] for row in rows],
            self.weighted and on_rows(self.weighted, np.array(rows, int), len(self.terms)),
        )


def _by_image(terms: Floats, index: ArrayLike, count: int) -> Floats:
    return np.stack([np.bincount(np.asarray(index, int), column, count) for column in terms.T], axis=1)


def _batches(draws: int, images: int) -> Iterator[tuple[int, int]]:
    step = max(1, _CELLS_AT_ONCE // max(images, 1))
    return ((min(step, draws - done), images) for done in range(0, draws, step))


def _image_weights(images: int, seed: int) -> Iterator[Floats]:
    """The Bayesian bootstrap: each image gets a random weight, so none ever drops out."""
    return map(np.random.default_rng(seed).standard_exponential, _batches(RESAMPLES, images))


@functools.lru_cache(maxsize=1)
def _kept_weights(images: int, seed: int) -> list[Floats]:
    return list(_image_weights(images, seed))


def _resampled_sums(rows: Floats, seed: int, *, is_repeated: bool = False) -> Floats:
    """`is_repeated` says that other models will follow on the same images, and so with the same weights."""
    keeps = is_repeated and RESAMPLES * len(rows) <= _CELLS_KEPT
    weights = (_kept_weights if keeps else _image_weights)(len(rows), seed)
    return np.concatenate([batch @ rows for batch in weights])


def _on_halves(weighted: Weighted, images: int, seed: int) -> tuple[float, Floats]:
    """The value of a function of the images' weights, and how far it strays on random halves of them.

    A half varies as much as a bootstrap resample does. Unlike Bayesian weights, it also leaves out classes
    that few images show, whose luck is much of a small set's. AP is higher on fewer images, so the halves
    are held against their own mean.
    """
    generator = np.random.default_rng(seed)
    halves = (1.0 * (generator.random(shape) < 0.5) for shape in _batches(RESAMPLES, images))
    value = float(weighted(np.ones((1, images)))[0])
    values = np.concatenate(list(map(weighted, halves)))
    known = values[~np.isnan(values)]
    return value, values - (known.mean() if known.size else 0)


@functools.lru_cache(maxsize=64)  # a group's metrics mostly have the same images
def _unseen_shares(images: float, count: int, seed: int) -> Floats:
    return np.random.default_rng([seed, 1]).beta(_UNSEEN_WEIGHT, images, count)


def _quantile(values: Floats, share: float) -> float:
    """As `np.quantile` with method "weibull", which takes six times as long on so few values."""
    return float(np.interp(share * (values.size + 1) - 1, np.arange(values.size), np.sort(values)))


def _interval(values: Floats, weights: Floats, bounds: Interval | None, seed: int) -> Interval | None:
    """Percentiles of the resampled values. `weights` is how much each image counts in the score.

    Resampling knows only the images that were drawn, so alone it is far too sure of few images, or of a
    rate near 0 or 1. Each end therefore allows for an unseen image at that end's bound, as in
    Gaffke's bound. Where every image scores 0, or every one 1, Clopper and Pearson's bound is given.
    """
    values = values[~np.isnan(values)]
    if not values.size or np.count_nonzero(weights) < (FEWEST_IMAGES if bounds else FEWEST_IMAGES_UNBOUNDED):
        return None
    images = weights.sum() ** 2 / np.square(weights).sum()  # Kish's: unequal images count as fewer
    if bounds is None:
        reach = _UNSEEN_DEVIATIONS * values.std() * math.sqrt(images)
        if reach < 1e-9:
            return None
        bounds = (values.mean() - reach, values.mean() + reach)
    if any(np.abs(values - bound).max() < 1e-12 for bound in bounds):
        unseen = np.full(values.size, 1 - (LEVEL / 2) ** (1 / images))
    else:
        unseen = _unseen_shares(images, values.size, seed)
    low, high = (
        _quantile(values + unseen * (bound - values), share)
        for bound, share in zip(bounds, (LEVEL / 2, 1 - LEVEL / 2), strict=True)
    )
    # Rounded, since the last bits of a matrix product differ between machines.
    return (round(low, 8), round(high, 8))


def _of_images(weighted: Weighted, images: ArrayLike, counted: Flags) -> Weighted:
    """The function of the images' weights, given the image of each sample."""
    return lambda weights: weighted(weights[:, np.asarray(images)] * counted)


def intervals(
    metrics: Sequence[Metric], rows: ArrayLike, images: ArrayLike, seed: int
) -> list[Interval | None]:
    """A 95% interval for each metric over these rows. None where it rests on too few images."""
    rows = np.asarray(rows)
    names, index = np.unique(np.asarray(images), return_inverse=True)  # sorted: the order has no say
    if len(names) < FEWEST_IMAGES:
        return [None] * len(metrics)
    blocks = [_by_image(metric.terms[rows], index, len(names)) for metric in metrics]
    sums = _resampled_sums(np.hstack(blocks), seed)
    parts = np.split(sums, np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)
    found = []
    for metric, block, part in zip(metrics, blocks, parts, strict=True):
        weights = block[:, 1]
        values = metric.combine(part)
        if metric.combine is not quotient or metric.weighted:
            weights = np.bincount(index, metric.counted[rows]).astype(float)
        if metric.weighted:
            of_rows = on_rows(metric.weighted, rows, len(metric.terms))
            value, strays = _on_halves(_of_images(of_rows, index, metric.counted[rows]), len(names), seed)
            values = (value + strays).clip(0, 1)
        found.append(_interval(values, weights, (0, 1) if metric.is_share else None, seed))
    return found


def _mean_ratio(sums: Floats) -> Floats:
    """From two columns a split, the plain mean of the splits' scores."""
    result: Floats = quotient(sums.reshape(*sums.shape[:-1], -1, 2)).mean(axis=-1)
    return result


def _weights(rows: Floats) -> Floats:
    """Each image's part in the mean of several splits. Nothing, if any split is too small to resample."""
    sizes = rows[:, 1::2]
    if np.count_nonzero(sizes, axis=0).min() < FEWEST_IMAGES:
        return np.zeros(len(rows))
    result: Floats = (sizes / sizes.sum(axis=0)).sum(axis=1)
    return result


def _are_shares(splits: Sequence[Terms]) -> bool:
    return all(((s.terms[:, 0] >= 0) & (s.terms[:, 0] <= s.terms[:, 1] + 1e-9)).all() for s in splits)


class _Aligned:
    """Models side by side: a row an image and two columns a split, so that splits share an image's draw."""

    def __init__(self, models: Sequence[Sequence[Terms]]) -> None:
        # Runs on one split mostly share one list of its images.
        lists = {id(split.images): split.images for model in models for split in model}
        names = sorted(set().union(*lists.values()))
        number = {name: row for row, name in enumerate(names)}
        self.image_count = len(names)
        self._models = models
        numbered = {key: np.fromiter(map(number.get, images), int) for key, images in lists.items()}
        self._images = [[numbered[id(split.images)] for split in model] for model in models]
        # Models that have the same samples, as nearly all do, share their work.
        kinds: dict[object, int] = {}
        self._ids = [
            tuple(range(len(s.images)) if s.ids is None else tuple(s.ids) for s in m) for m in models
        ]
        self._kind = [kinds.setdefault(ids, model) for model, ids in enumerate(self._ids)]
        self.is_weighted = any(split.weighted for model in models for split in model)
        self._halves: dict[tuple[int, int], tuple[float, Floats]] = {}

    def view(self, model: int, other: int) -> tuple[int, int]:
        """Names the part of a model's samples that the other has too."""
        return (model, self._kind[other])

    def shared(self, model: int, other: int) -> list[Flags]:
        if self._kind[model] == self._kind[other]:
            return [np.ones(len(ids), bool) for ids in self._ids[model]]
        pairs = zip(self._ids[model], map(set, self._ids[other]), strict=True)
        return [np.array([name in theirs for name in ours], bool) for ours, theirs in pairs]

    def rows(self, model: int, other: int) -> Floats:
        parts = zip(self._models[model], self._images[model], self.shared(model, other), strict=True)
        return np.hstack(
            [_by_image(s.terms[kept], images[kept], self.image_count) for s, images, kept in parts]
        )

    def on_halves(self, model: int, other: int, seed: int) -> tuple[float, Floats]:
        """For the mean of the model's splits, on the shared samples. All models get the same halves."""
        if (view := self.view(model, other)) not in self._halves:
            parts = zip(self._models[model], self._images[model], self.shared(model, other), strict=True)
            splits = [_of_images(_as_weighted(split), images, kept) for split, images, kept in parts]
            self._halves[view] = _on_halves(
                lambda weights: np.mean([split(weights) for split in splits], axis=0), self.image_count, seed
            )
        return self._halves[view]


def _as_weighted(split: Terms) -> Weighted:
    return split.weighted or (lambda weights: quotient(weights @ split.terms))


def mean_interval(splits: Sequence[Terms], seed: int) -> Interval | None:
    """An interval for the plain mean of several splits' scores."""
    aligned = _Aligned([splits])
    rows = aligned.rows(0, 0)
    if aligned.is_weighted:
        value, strays = aligned.on_halves(0, 0, seed)
        return _interval((value + strays).clip(0, 1), _weights(rows), (0, 1), seed)
    bounds = (0, 1) if _are_shares(splits) else None
    return _interval(_mean_ratio(_resampled_sums(rows, seed, is_repeated=True)), _weights(rows), bounds, seed)


def _swapped_sums(rows: Floats, seed: int) -> Floats:
    """Sums over the images that are swapped: none in the first row. Few images are swapped in every way."""
    count = len(rows)
    if count <= math.log2(SWAPS):
        return ((np.arange(2**count)[:, None] >> np.arange(count)) & 1) @ rows
    generator = np.random.default_rng(seed)
    drawn = [generator.integers(2, size=shape, dtype=bool) @ rows for shape in _batches(SWAPS, count)]
    return np.concatenate([np.zeros((1, rows.shape[1])), *drawn])


class _Test(NamedTuple):
    difference: float
    p_value: float
    images: int


def _test_on_halves(aligned: _Aligned, count: int, seed: int) -> list[_Test]:
    """As `_test_against_first`, with the spread of each difference over halves of the images."""
    largest, observed = np.zeros(RESAMPLES), []
    for a, b in itertools.combinations(range(count), 2):
        (ours, our_strays), (theirs, their_strays) = (
            aligned.on_halves(a, b, seed),
            aligned.on_halves(b, a, seed),
        )
        strays = np.nan_to_num(our_strays - their_strays)
        spread = max(float(strays.std()), 1e-12)
        largest = np.maximum(largest, np.abs(strays) / spread)
        images = 0 if math.isnan(ours - theirs) else int(aligned.rows(a, b).any(axis=1).sum())
        observed.append((ours - theirs, abs(ours - theirs) / spread, images))
    tests = []
    for difference, size, images in observed[: count - 1]:
        # A lead on every one of a few images has no spread, yet may be luck.
        least = min(1.0, math.comb(count, 2) * 2.0 ** (1 - images))
        p_value = (1 + np.sum(largest >= size - 1e-9)) / (1 + RESAMPLES)
        tests.append(_Test(difference, max(float(p_value), least), images))
    return tests


def _test_against_first(aligned: _Aligned, count: int, seed: int) -> list[_Test]:
    """Swap each pair's results image by image. A difference is held against the largest that any pair
    then shows, in units of that pair's spread (Westfall and Young's max-T)."""
    if aligned.is_weighted:
        return _test_on_halves(aligned, count, seed)
    pairs = [(aligned.view(a, b), aligned.view(b, a)) for a, b in itertools.combinations(range(count), 2)]
    rows = {view: aligned.rows(*view) for view in dict.fromkeys(itertools.chain(*pairs))}
    differs = np.any([(rows[first] != rows[second]).any(axis=1) for first, second in pairs], axis=0)
    sums = _swapped_sums(np.hstack([block[differs] for block in rows.values()]), seed)
    swapped = dict(zip(rows, np.split(sums, len(rows), axis=1), strict=True))
    totals = {view: block.sum(axis=0) for view, block in rows.items()}
    largest, observed = np.zeros(len(sums)), []
    for first, second in pairs:
        moved = swapped[second] - swapped[first]
        differences = _mean_ratio(totals[first] + moved) - _mean_ratio(totals[second] - moved)
        spread = math.sqrt(np.square(np.nan_to_num(differences)).mean())  # 0 if they share no sample
        sizes = np.abs(differences) / spread if spread > 1e-12 else np.zeros(len(sums))
        largest = np.maximum(largest, np.nan_to_num(sizes, nan=np.inf))
        observed.append((float(differences[0]), sizes[0], (rows[first] + rows[second]).any(axis=1).sum()))
    return [
        _Test(
            difference, float(np.mean(largest >= size - 1e-9)), 0 if math.isnan(difference) else int(images)
        )
        for difference, size, images in observed[: count - 1]
    ]


def _could_tell_apart(images: int, models: int) -> bool:
    """Even a lead on every image arises in 2 of the 2^images ways to swap them, for each pair."""
    return images > math.log2(2 * math.comb(models, 2) / LEVEL)


@dataclass(frozen=True)
class Comparison:
    difference: float  # the first model less the second; NaN if they share no sample
    interval: Interval | None
    p_value: float
    samples: int
    images: int

    @property
    def verdict(self) -> Literal["different", "tied", "untested"]:
        """With too few images no difference is significant, and that does not make the models alike."""
        if self.p_value < LEVEL:
            return "different"
        return "tied" if _could_tell_apart(self.images, 2) or abs(self.difference) < 1e-12 else "untested"


def compare(first: Sequence[Terms], second: Sequence[Terms], seed: int) -> Comparison:
    """A paired test of two models on one split, or on the mean of several. It holds at any size."""
    aligned = _Aligned([first, second])
    (test,) = _test_against_first(aligned, 2, seed)
    ours, theirs = aligned.rows(0, 1), aligned.rows(1, 0)
    if aligned.is_weighted:
        resampled = [np.add(*aligned.on_halves(*view, seed)) for view in ((0, 1), (1, 0))]
    else:
        sums = _resampled_sums(np.hstack([ours, theirs]), seed, is_repeated=True)
        resampled = list(map(_mean_ratio, np.split(sums, 2, axis=1)))
    bounds = (-1, 1) if _are_shares([*first, *second]) else None
    interval = _interval(resampled[0] - resampled[1], _weights(ours + theirs), bounds, seed)
    samples = sum(int(kept.sum()) for kept in aligned.shared(0, 1))
    return Comparison(test.difference, interval, test.p_value, samples, test.images)


@dataclass(frozen=True)
class Lead:
    """How a model stands to the leader."""

    verdict: Literal["leader", "tied", "behind", "untested"]
    p_value: float | None


def against_leader(models: Sequence[Sequence[Terms]], seed: int) -> list[Lead]:
    """Each model's standing, where the first is the leader.

    The leader was picked by these very scores, so any pair might have been the one to be tested. The
    p-values allow for all pairs: of equally good models, none is called behind in 95 tables of 100.
    """
    if len(models) < 2:
        return [Lead("leader", None)] * len(models)

    def lead(test: _Test) -> Lead:
        if test.p_value < LEVEL:  # a model that covers a part can be ahead on that part
            return Lead("behind" if test.difference > 0 else "tied", test.p_value)
        is_tested = _could_tell_apart(test.images, len(models)) or abs(test.difference) < 1e-12
        return Lead("tied" if is_tested else "untested", test.p_value)

    return [Lead("leader", None), *map(lead, _test_against_first(_Aligned(models), len(models), seed))]


def format_p(p_value: float) -> str:
    """To three places, and never on the other side of the threshold."""
    if p_value < 0.001:
        return "< 0.001"
    return f"{min(p_value, LEVEL - 0.001) if p_value < LEVEL else p_value:.3f}"


def group_scores(samples: Sequence[Sample], measured: Measurement, seed: int) -> Iterator[Score]:
    members = defaultdict(list)
    for row, sample in enumerate(samples):
        for group in set(sample.groups):
            members[group].append(row)
    _, images = np.unique([sample.image for sample in samples], return_inverse=True)
    in_groups = [
        metric for metric in measured.group_metrics or measured.metrics if not metric.whole_split_only
    ]
    for group in ("all", *sorted(members, key=natural_order)):
        rows = np.arange(len(samples)) if group == "all" else np.array(members[group])
        metrics = measured.metrics if group == "all" else in_groups
        for metric, interval in zip(metrics, intervals(metrics, rows, images[rows], seed), strict=True):
            value = metric.value_on(rows)
            count = int(metric.counted[rows].sum())
            if count and not math.isnan(value):  # a metric with nothing to count has no value, not a 0
                low, high = (min(interval[0], value), max(interval[1], value)) if interval else (None, None)
                yield Score(
                    group=group,
                    metric=metric.name,
                    value=value,
                    ci_low=low,
                    ci_high=high,
                    n=count,
                    unit=metric.unit,
                )

"""Intervals and paired tests that resample images, since an image's expressions are not independent."""

import functools
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Final, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refeval.core.names import natural_order
from refeval.core.records import Sample, Score
from refeval.metrics.measurement import Flags, Floats, Measurement, Metric, Weighted, on_rows, quotient

RESAMPLES = 1000
TEST_RESAMPLES = 2000
LEVEL = 0.05
FEWEST_IMAGES = 5  # for an interval
FEWEST_IMAGES_UNBOUNDED = 10  # for an interval of a metric that has no bounds, such as CIDEr
INTERVAL_NOTE = f"95% bootstrap intervals over images; none under {FEWEST_IMAGES} images."
SEVERAL_MODELS_NOTE = (
    "With more than two models this allows for all their pairs, so it is stricter than the test of one pair."
)
LEAD_NOTE = (
    f"Not significant: behind the leader, but not at p < {LEVEL} in a paired test over images. "
    f"{SEVERAL_MODELS_NOTE} Untested: too few images for any lead to be significant."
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
    f"The difference between two models has its 95% interval and its two-sided p-value from one paired "
    f"Bayesian bootstrap of the images ({TEST_RESAMPLES:,} resamples), so it is significant at {LEVEL} "
    "exactly when the interval excludes 0. Where the best of more than two models is marked, the p-values "
    "are corrected for all pairs by Tukey's method."
)
SEEDS_METHOD = (
    "Intervals and tests of a mean of several models, such as training seeds, also allow for their spread, "
    "by Student's t."
)

_CELLS_AT_ONCE = 1_000_000  # bounds the memory of the resampling weights
_CELLS_KEPT = 6_000_000
_UNSEEN_DEVIATIONS = 5  # how far out an unseen image is put, where a metric has no bounds

Interval = tuple[float, float]


class Terms(NamedTuple):
    """One split's samples under one model: each one's numerator and denominator, and its image."""

    terms: Floats
    images: Sequence[str]
    ids: Sequence[str] | None = None
    weighted: Weighted | None = None  # gives the score, where the terms only count the samples
    seeds: tuple["Terms", ...] = ()  # of a mean of several models, whose mean terms these then are

    @property
    def value(self) -> float:
        if self.seeds:
            return float(np.mean([seed.value for seed in self.seeds]))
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
            tuple(seed.take(rows) for seed in self.seeds),
        )


def _by_image(terms: Floats, index: ArrayLike, count: int) -> Floats:
    return np.stack([np.bincount(np.asarray(index, int), column, count) for column in terms.T], axis=1)


def _batches(draws: int, images: int) -> Iterator[tuple[int, int]]:
    step = max(1, _CELLS_AT_ONCE // max(images, 1))
    return ((min(step, draws - done), images) for done in range(0, draws, step))


class _KeptWeights:
    """A seed gives one run of numbers, of which any number of images and draws takes the start."""

    def __init__(self, seed: int) -> None:
        self._generator, self._lock = np.random.default_rng(seed), threading.Lock()
        self._numbers, self._drawn = np.empty(_CELLS_KEPT), 0

    def first(self, count: int) -> Floats:
        with self._lock:
            self._generator.standard_exponential(out=self._numbers[self._drawn : count])
            self._drawn = max(self._drawn, count)
        return self._numbers[:count]


_kept_weights = functools.lru_cache(maxsize=1)(_KeptWeights)
forget_weights = _kept_weights.cache_clear  # for a process that lives on after its tests


def _image_weights(images: int, seed: int, draws: int, *, is_repeated: bool) -> Iterable[Floats]:
    """The Bayesian bootstrap: each image gets a random weight, so none ever drops out. A row is a draw.

    `is_repeated` says that other scores will follow, for which the weights are worth their memory.
    """
    if is_repeated and draws * images <= _CELLS_KEPT:
        return [_kept_weights(seed).first(draws * images).reshape(draws, images)]
    return map(np.random.default_rng(seed).standard_exponential, _batches(draws, images))


def _on_halves(weighted: Weighted, images: int, seed: int) -> tuple[float, Floats]:
    """The value of a function of the images' weights, and how far it strays on random halves of them.

    A half varies as much as a bootstrap resample does. Unlike Bayesian weights, it also leaves out classes
    that few images show, whose luck is much of a small set's. AP is higher on fewer images, so the halves
    are held against their own mean.
    """
    generator = np.random.default_rng(seed)
    halves = ((generator.random(shape) < 0.5).astype(float) for shape in _batches(RESAMPLES, images))
    value = float(weighted(np.ones((1, images)))[0])
    values = np.concatenate(list(map(weighted, halves)))
    known = values[~np.isnan(values)]
    return value, values - (known.mean() if known.size else 0)


@functools.lru_cache(maxsize=64)  # a group's metrics mostly have the same images
def _unseen_shares(images: float, count: int, seed: int, weight: float = _UNSEEN_WEIGHT) -> Floats:
    return np.random.default_rng([seed, 1]).beta(weight, images, count)


def _effective_images(weights: Floats) -> float:
    """Kish's count, in which unequal images are fewer."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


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
    images = _effective_images(weights)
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
    metrics: Sequence[Metric], rows: ArrayLike, images: ArrayLike, seed: int, *, is_repeated: bool = False
) -> list[Interval | None]:
    """A 95% interval for each metric over these rows. None where it rests on too few images."""
    rows = np.asarray(rows)
    names, index = np.unique(np.asarray(images), return_inverse=True)  # sorted: the order has no say
    if len(names) < FEWEST_IMAGES:
        return [None] * len(metrics)
    blocks = [_by_image(metric.terms[rows], index, len(names)) for metric in metrics]
    columns, batches = np.hstack(blocks), _image_weights(len(names), seed, RESAMPLES, is_repeated=is_repeated)
    sums = np.concatenate([batch @ columns for batch in batches])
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


def _are_shares(splits: Sequence[Terms]) -> bool:
    return all(((s.terms[:, 0] >= 0) & (s.terms[:, 0] <= s.terms[:, 1] + 1e-9)).all() for s in splits)


def _as_weighted(split: Terms) -> Weighted:
    return split.weighted or (lambda weights: quotient(weights @ split.terms))


class _Images(NamedTuple):
    """A split's images, among those of all splits that are resampled together."""

    places: NDArray[np.intp]  # of each one among all
    of_samples: NDArray[np.intp]  # each sample's place among these


class _ByImage(NamedTuple):
    """One split's terms under one model and seed, summed for each image."""

    split: Terms
    images: _Images
    numerators: Floats
    denominators: Floats

    @classmethod
    def of(cls, split: Terms, images: _Images) -> "_ByImage":
        return cls(split, images, *_by_image(split.terms, images.of_samples, len(images.places)).T)


@dataclass(frozen=True)
class _Resampled:
    """A model's score, which is the mean over its splits and seeds."""

    value: float
    values: Floats  # one a resample of the images
    seeds: list[float]  # each one's score
    parts: list[_ByImage]
    all_images: int
    samples: int
    is_share: bool

    def _summed(self, values: Iterable[Floats]) -> Floats:
        """For each of all images, from an array for each part."""
        total = np.zeros(self.all_images)
        for part, own in zip(self.parts, values, strict=True):
            total[part.images.places] += own
        return total

    @functools.cached_property
    def by_image(self) -> Floats:
        numerators = self._summed(part.numerators for part in self.parts)
        return quotient(np.stack([numerators, self._summed(part.denominators for part in self.parts)]).T)

    @functools.cached_property
    def fewest_images(self) -> int:
        return min(int(np.count_nonzero(part.denominators)) for part in self.parts)

    @functools.cached_property
    def images(self) -> int:
        return int(np.count_nonzero(self._summed(abs(p.numerators) + p.denominators for p in self.parts)))

    @functools.cached_property
    def weights(self) -> Floats:
        """Each image's share in the mean of the splits. Nothing, if any split is too small to resample."""
        if self.fewest_images < FEWEST_IMAGES:
            return np.zeros(self.all_images)
        return self._summed(part.denominators / part.denominators.sum() for part in self.parts)

    @property
    def seed_error(self) -> float:
        return float(np.std(self.seeds, ddof=1)) / math.sqrt(len(self.seeds)) if self.seeds[1:] else 0.0

    def with_seed_spread(self, seed: int, side: int) -> Floats:
        """Other training seeds would have given another mean. Few seeds tell little of how far off."""
        if not self.seed_error:
            return self.values
        strays = np.random.default_rng([seed, 2, side]).standard_t(len(self.seeds) - 1, self.values.size)
        return self.values + self.seed_error * strays


def _resampled_means(models: Sequence[Sequence[_ByImage]], batches: Iterable[Floats]) -> list[Floats]:
    """For each model, the plain mean of its parts' scores under each draw of weights."""
    # Each split takes one product for all models. Their denominators are mostly the same, and enter it once.
    places = {id(part.images): part.images.places for parts in models for part in parts}
    columns: dict[int, dict[bytes, int]] = {split: {} for split in places}

    def number_of(part: _ByImage, column: Floats) -> int:
        known = columns[id(part.images)]
        return known.setdefault(column.tobytes(), len(known))

    located = [
        [(id(p.images), [number_of(p, p.numerators), number_of(p, p.denominators)]) for p in parts]
        for parts in models
    ]
    matrices = {key: np.frombuffer(b"".join(own)).reshape(len(own), -1).T for key, own in columns.items()}
    products: dict[int, list[Floats]] = {split: [] for split in places}
    for batch in batches:
        for split, own in places.items():
            weights = batch if len(own) == batch.shape[1] else batch.take(own, axis=1)
            products[split].append(weights @ matrices[split])
    sums = {split: np.concatenate(found) for split, found in products.items()}
    return [np.mean([quotient(sums[split][:, pair]) for split, pair in own], axis=0) for own in located]


def _mean_on_halves(parts: Sequence[_ByImage], all_images: int, seed: int) -> Floats:
    splits = [
        _of_images(_as_weighted(split), images.places[images.of_samples], np.ones(len(split.terms), bool))
        for split, images, *_ in parts
    ]
    value, strays = _on_halves(lambda w: np.mean([split(w) for split in splits], axis=0), all_images, seed)
    return (value + np.nan_to_num(strays)).clip(0, 1)


def _resample(models: Sequence[Sequence[Terms]], seed: int, draws: int) -> list[_Resampled]:
    """An image has one weight in all models and splits, which is what pairs them."""
    # Runs on one split mostly share one list of its images.
    lists = {id(split.images): split.images for model in models for split in model}
    number = {name: row for row, name in enumerate(sorted(set().union(*lists.values())))}
    images = {
        key: _Images(*np.unique(np.fromiter(map(number.get, names), np.intp), return_inverse=True))
        for key, names in lists.items()
    }
    parts = [
        [_ByImage.of(each, images[id(split.images)]) for split in model for each in split.seeds or [split]]
        for model in models
    ]
    if any(part.split.weighted for own in parts for part in own):
        resampled = [_mean_on_halves(own, len(number), seed) for own in parts]
    else:
        resampled = _resampled_means(parts, _image_weights(len(number), seed, draws, is_repeated=True))
    found = []
    for model, values, own in zip(models, resampled, parts, strict=True):
        seeds = np.mean([[each.value for each in split.seeds or [split]] for split in model], axis=0)
        samples = sum(len(split.terms) for split in model)
        value, is_share = float(seeds.mean()), _are_shares(model)
        found.append(_Resampled(value, values, seeds.tolist(), own, len(number), samples, is_share))
    return found


def _mean_interval(score: _Resampled, seed: int) -> Interval | None:
    values = score.with_seed_spread(seed, 0)
    if score.is_share and score.seed_error:
        values = values.clip(0, 1)
    return _interval(values, score.weights, (0, 1) if score.is_share else None, seed)


def mean_intervals(models: Sequence[Sequence[Terms]], seed: int) -> list[Interval | None]:
    """For each model, of the plain mean of its splits' scores, or of its seeds'.

    Those on the very same images are resampled together, which is faster and gives each what it gets alone.
    """
    alike: dict[object, list[int]] = {}
    for place, model in enumerate(models):
        alike.setdefault(tuple((id(split.images), not split.weighted) for split in model), []).append(place)
    found: dict[int, Interval | None] = {}
    for places in alike.values():
        scores = _resample([models[place] for place in places], seed, RESAMPLES)
        found |= {place: _mean_interval(score, seed) for place, score in zip(places, scores, strict=True)}
    return [found[place] for place in range(len(models))]


def mean_interval(splits: Sequence[Terms], seed: int) -> Interval | None:
    return mean_intervals([splits], seed)[0]


# The difference between two models.

NOT_SIGNIFICANT: Final = "not significant"
_NORMAL = NormalDist()
_GRID = np.linspace(-8, 8, 161)
_BELOW_GRID = np.array([_NORMAL.cdf(x) for x in _GRID])


def _could_tell_apart(images: int, models: int) -> bool:
    """Even a lead on every image arises by chance 2 times in 2^images, for each pair."""
    return images > math.log2(2 * math.comb(models, 2) / LEVEL)


@dataclass(frozen=True)
class Comparison:
    """Its interval holds 0 exactly when p is 0.05 or more. Without an interval, p always is."""

    difference: float  # the first model less the second
    interval: Interval | None
    p_value: float
    samples: int
    images: int
    standard_errors: float = 0  # how far it lies from 0, for the correction for many pairs

    @property
    def verdict(self) -> Literal["different", "not significant", "untested"]:
        """With too few images no difference is significant, and that does not make the models alike."""
        if self.p_value < LEVEL:
            return "different"
        is_tested = self.interval and _could_tell_apart(self.images, 2)
        return NOT_SIGNIFICANT if is_tested or abs(self.difference) < 1e-12 else "untested"


def _unseen_weight(first: _Resampled, second: _Resampled) -> float:
    """Where whole images are won and lost it is 1, which makes the test McNemar's exact one."""
    gaps = np.abs(first.by_image - second.by_image)
    gaps = gaps[gaps > 1e-12]  # nor NaN, of an image that one of them lacks
    return min(max(float(gaps.mean()), _UNSEEN_WEIGHT), 1.0) if gaps.size else 1.0


def _lead_of(first: _Resampled, second: _Resampled, seed: int) -> Comparison:
    """Each end allows for an unseen image that goes wholly the other way, as in `_interval`."""
    difference, samples = first.value - second.value, max(first.samples, second.samples)
    fewest, count = min(first.fewest_images, second.fewest_images), min(first.images, second.images)
    is_share = first.is_share and second.is_share
    if fewest < (FEWEST_IMAGES if is_share else FEWEST_IMAGES_UNBOUNDED):
        return Comparison(difference, None, 1.0, samples, count)

    images = min(_effective_images(first.weights), _effective_images(second.weights))
    by_images = first.values - second.values
    bounds = (-1.0, 1.0)
    if not is_share:
        spread = max(by_images.std(), first.values.std() / 2, second.values.std() / 2)
        reach = max(_UNSEEN_DEVIATIONS * spread * math.sqrt(images), 2 * abs(difference))
        bounds = (difference - reach, difference + reach)
    values = first.with_seed_spread(seed, 0) - second.with_seed_spread(seed, 1)
    values = values.clip(-1, 1) if is_share else values
    unseen = _unseen_shares(images, values.size, seed, _unseen_weight(first, second))
    # Rounded, since the last bits of a matrix product differ between machines.
    lows, highs = (np.sort(values + unseen * (bound - values)).round(8) for bound in bounds)

    # The interval's ends are the last resamples that may lie across 0 while p stays under the level.
    across = min(np.count_nonzero(lows <= 0), np.count_nonzero(highs >= 0))
    p_value = min(1.0, (2 * int(across) + 1) / (values.size + 1))
    allowed = math.ceil((LEVEL * (values.size + 1) - 1) / 2) - 1
    interval = (float(lows[allowed]), float(highs[-1 - allowed]))

    # The spread is taken about 0, as in a score test, so that a few images that agree prove little.
    shifted = by_images + unseen * (bounds[0] - by_images)
    variance = shifted.var() + shifted.mean() ** 2 / images + first.seed_error**2 + second.seed_error**2
    errors = max(float(shifted.mean()), 0) / math.sqrt(variance) if variance else 0.0
    if across and (first.seed_error or second.seed_error):  # Student's t has longer tails
        errors = min(errors, -_NORMAL.inv_cdf(p_value / 2))
    return Comparison(difference, interval, p_value, samples, count, errors)


def _p_of_widest_gap(standard_errors: float, models: int) -> float:
    """Tukey's: how often the best and the worst of equally good models lie this far apart."""
    gap = standard_errors * math.sqrt(2)
    errors = np.fromiter(map(math.erf, ((_GRID + gap) / math.sqrt(2)).tolist()), float)
    between = 0.5 * (1 + errors) - _BELOW_GRID
    within = np.exp(-(_GRID**2) / 2) / math.sqrt(math.tau) * between ** (models - 1)
    return float(1 - models * within.sum() * (_GRID[1] - _GRID[0]))


Standing = Literal["leader", "not significant", "behind", "untested"]


@dataclass(frozen=True)
class Lead:
    """How a model stands to the leader."""

    verdict: Standing
    p_value: float | None
    alone: Comparison | None = field(default=None, compare=False)  # the test of just this pair


class PairedTests:
    """Of any two of these models, each on one split or on the mean of several. They are resampled once.

    A model counts with all of the samples that it is given, so a test is of the very scores that are shown.
    """

    def __init__(self, models: Sequence[Sequence[Terms]], seed: int) -> None:
        self._scores, self._seed = _resample(models, seed, TEST_RESAMPLES), seed

    def interval(self, model: int) -> Interval | None:
        """That of `mean_interval`, whose draws are the first of these. None where they are not."""
        score = self._scores[model]
        is_on_halves = any(part.split.weighted for each in self._scores for part in each.parts)
        if is_on_halves or score.images < score.all_images:
            return None
        return _mean_interval(replace(score, values=score.values[:RESAMPLES]), self._seed)

    def compare(self, first: int, second: int) -> Comparison:
        """With the higher score first, so that the order of the two has no say."""
        ours, theirs = self._scores[first], self._scores[second]
        if ours.value >= theirs.value:
            return _lead_of(ours, theirs, self._seed)
        test = _lead_of(theirs, ours, self._seed)
        interval = test.interval and (-test.interval[1], -test.interval[0])
        return replace(test, difference=-test.difference, interval=interval)

    def _lead(self, other: int) -> Lead:
        """Of the first model, which is the leader.

        The leader was picked by these very scores, so any pair might have been the one to be tested. The
        p-value allows for all pairs: of equally good models, none is called behind in 95 tables of 100.
        """
        test, models = self.compare(0, other), len(self._scores)
        p_value = max(test.p_value, _p_of_widest_gap(test.standard_errors, models) if models > 2 else 0)
        if p_value < LEVEL and test.difference > 0:
            return Lead("behind", p_value, test)
        is_tested = test.verdict != "untested" and _could_tell_apart(test.images, models)
        is_level = abs(test.difference) < 1e-12
        return Lead(NOT_SIGNIFICANT if is_tested or is_level else "untested", p_value, test)

    def leads(self) -> list[Lead]:
        """Each model's standing, where the first is the leader."""
        return [Lead("leader", None), *map(self._lead, range(1, len(self._scores)))]


def compare(first: Sequence[Terms], second: Sequence[Terms], seed: int) -> Comparison:
    return PairedTests([first, second], seed).compare(0, 1)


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

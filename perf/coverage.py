"""How often intervals cover the truth, and equal models are called different, in simulated splits.

python -m perf.coverage [TRIALS]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tabulate import tabulate

from refeval.metrics.measurement import Floats, mean, ratio
from refeval.metrics.statistics import Interval, PairedTests, Terms, compare, intervals, mean_interval

IMAGE_COUNTS = (5, 10, 30, 100, 300)
_POPULATION = 200_000  # images, whose score is taken as the truth

Images = NDArray[np.intp]
# From a number of images: each sample's image, and its terms in each split or under each model.
Draw = Callable[[Generator, int], tuple[Images, list[Floats]]]


def _images(generator: Generator, count: int, *, skewed: bool = False) -> Images:
    sizes = np.ceil(generator.lognormal(0.5, 1.2, count)) if skewed else generator.integers(1, 9, count)
    return np.repeat(np.arange(count), sizes.astype(int))


def _hits(generator: Generator, images: Images, rate: float, alike: float = 0.5) -> Floats:
    """`alike` is the correlation between two expressions of one image."""
    chances = generator.beta(rate * (1 / alike - 1), (1 - rate) * (1 / alike - 1), images[-1] + 1)
    return mean("", generator.random(len(images)) < chances[images]).terms


def accuracy(
    generator: Generator, count: int, rate: float, *, skewed: bool = False
) -> tuple[Images, list[Floats]]:
    images = _images(generator, count, skewed=skewed)
    return images, [_hits(generator, images, rate)]


def rare_bad_images(generator: Generator, count: int) -> tuple[Images, list[Floats]]:
    images = _images(generator, count)
    chances = np.where(generator.random(count) < 0.08, 0, 0.97)
    return images, [mean("", generator.random(len(images)) < chances[images]).terms]


def cumulative_iou(generator: Generator, count: int) -> tuple[Images, list[Floats]]:
    """Heavy-tailed areas, and large objects are found more often."""
    images = _images(generator, count)
    log_areas = generator.normal(0, 1.2, count)[images] + generator.normal(0, 0.5, len(images))
    is_found = generator.random(len(images)) < 1 / (1 + np.exp(-0.5 - log_areas))
    overlaps = is_found * generator.beta(8, 2, count)[images]
    return images, [ratio("", overlaps * np.exp(log_areas), np.exp(log_areas)).terms]


def cider(generator: Generator, count: int) -> tuple[Images, list[Floats]]:
    images = _images(generator, count)
    return images, [mean("", generator.gamma(1, generator.gamma(3, 0.35, count)[images])).terms]


def three_splits(generator: Generator, count: int) -> tuple[Images, list[Floats]]:
    images = _images(generator, count)
    return images, [_hits(generator, images, rate) for rate in (0.98, 0.9, 0.8)]


def _single(splits: list[Terms], seed: int, *, is_share: bool = True) -> Interval | None:
    ((terms, images, *_),) = splits
    metric = mean("", terms[:, 0], is_share=False) if not is_share else ratio("", *terms.T)
    return intervals([metric], np.arange(len(terms)), images, seed)[0]


CASES: dict[str, tuple[Draw, Callable[[list[Terms], int], Interval | None]]] = {
    **{f"accuracy {rate}": (partial(accuracy, rate=rate), _single) for rate in (0.02, 0.5, 0.9, 0.99)},
    "accuracy 0.8, very unequal images": (partial(accuracy, rate=0.8, skewed=True), _single),
    "accuracy, 8% of images all wrong": (rare_bad_images, _single),
    "cIoU, heavy-tailed areas": (cumulative_iou, _single),
    "CIDEr": (cider, partial(_single, is_share=False)),
    "mean of three splits": (three_splits, mean_interval),
}


def coverage(case: str, image_count: int, trials: int) -> float | None:
    """The share of the intervals shown that hold the truth; None if none is shown."""
    draw, interval_of = CASES[case]
    generator = np.random.default_rng(image_count)
    scores = [terms[:, 0].sum() / terms[:, 1].sum() for terms in draw(generator, _POPULATION)[1]]
    truth = np.mean(scores)
    covered = []
    for trial in range(trials):
        images, drawn = draw(generator, image_count)
        if found := interval_of([Terms(terms, list(map(str, images))) for terms in drawn], trial):
            covered.append(found[0] <= truth <= found[1])
    return float(np.mean(covered)) if covered else None


# Two models. Each case draws a pair of which the first is better by `gap`, which may be 0.

Pair = tuple[list[Terms], list[Terms]]


def _terms(values: NDArray[np.generic], images: Images) -> Terms:
    return Terms(mean("", values).terms, list(map(str, images)))


def clustered(generator: Generator, count: int, gap: float, *, skewed: bool = False, splits: int = 1) -> Pair:
    """Several splits have the same images, as RefCOCO's and RefCOCO+'s do, and fewer of them in turn."""
    images = _images(generator, count, skewed=skewed)
    first, second = (
        [
            _terms(_hits(generator, own, rate)[:, 0], own)
            for own in (images[images < max(count // (1 + split), 5)] for split in range(splits))
        ]
        for rate in (0.7 + gap, 0.7)
    )
    return first, second


def rare_wins(generator: Generator, count: int, gap: float, *, differing: float = 0.04) -> Pair:
    """One sample an image, and the models agree on most."""
    chance, images = generator.random(count), np.arange(count)
    is_won, is_lost = chance < (differing + gap) / 2, chance > 1 - (differing - gap) / 2
    return [_terms(~is_lost, images)], [_terms(~is_won, images)]


def whole_images(generator: Generator, count: int, gap: float) -> Pair:
    """Every image is won or lost with all of its samples."""
    images = _images(generator, count)
    is_won = (generator.random(count) < (1 + gap) / 2)[images]
    return [_terms(is_won, images)], [_terms(~is_won, images)]


def rare_disasters(generator: Generator, count: int, gap: float) -> Pair:
    """A slightly better IoU nearly everywhere, and a total miss on one image in 25."""
    images = _images(generator, count)
    first = np.where(generator.random(count) < 0.04, 0, (0.8 + gap) / 0.96)
    return [_terms(first[images], images)], [_terms(generator.uniform(0.78, 0.82, len(images)), images)]


def captions(generator: Generator, count: int, gap: float) -> Pair:
    images = _images(generator, count)
    first, second = (
        [_terms(generator.gamma(1, generator.gamma(3, (1 + more) / 3, count)[images]), images)]
        for more in (gap, 0)
    )
    return first, second


def _trained(generator: Generator, ease: Floats, images: Images, rate: float, seeds: int) -> list[Terms]:
    """A seed moves the score by 3 points, as a standard deviation. `ease` lies evenly between 0 and 1."""
    if seeds == 1:
        return [_terms(ease < rate, images)]
    runs = tuple(_terms(ease < own, images) for own in generator.normal(rate, 0.03, seeds))
    return [runs[0]._replace(terms=np.mean([run.terms for run in runs], axis=0), seeds=runs)]


def seeds(generator: Generator, count: int, gap: float, *, ours: int, theirs: int) -> Pair:
    images = _images(generator, count)
    ease = generator.random(len(images))
    first = _trained(generator, ease, images, 0.7 + gap, ours)
    return first, _trained(generator, ease, images, 0.7, theirs)


PAIRS: dict[str, tuple[Callable[[Generator, int, float], Pair], float]] = {
    "clustered samples": (clustered, 0.1),
    "very unequal images": (partial(clustered, skewed=True), 0.1),
    "mean of three splits": (partial(clustered, splits=3), 0.1),
    "rare wins": (rare_wins, 0.03),
    "whole images won or lost": (whole_images, 0.4),
    "rare total misses": (rare_disasters, 0.05),
    "CIDEr": (captions, 0.3),
    "2 seeds against one model": (partial(seeds, ours=2, theirs=1), 0.1),
    "3 seeds against one model": (partial(seeds, ours=3, theirs=1), 0.1),
    "3 seeds against 3": (partial(seeds, ours=3, theirs=3), 0.1),
}


class Verdicts(NamedTuple):
    covered: float | None  # of the intervals shown
    different: float
    contradictions: int  # of an interval and its verdict


def verdicts(case: str, image_count: int, trials: int, *, are_equal: bool) -> Verdicts:
    draw, gap = PAIRS[case]
    generator, truth = np.random.default_rng(image_count), 0 if are_equal else gap
    tests = [compare(*draw(generator, image_count, truth), seed=trial % 5) for trial in range(trials)]
    covered = [test.interval[0] <= truth <= test.interval[1] for test in tests if test.interval]
    different = [test.verdict == "different" for test in tests]
    apart = [bool(test.interval and not test.interval[0] <= 0 <= test.interval[1]) for test in tests]
    contradictions = int(np.not_equal(different, apart).sum())
    return Verdicts(float(np.mean(covered)) if covered else None, float(np.mean(different)), contradictions)


def any_called_behind(image_count: int, trials: int, models: int = 12) -> float:
    """The share of tables of equally good models in which the leader is set apart from one."""
    generator, alarms = np.random.default_rng(image_count), 0
    for trial in range(trials):
        images = _images(generator, image_count)
        drawn = [_terms(_hits(generator, images, 0.7)[:, 0], images) for _ in range(models)]
        ranked = [[terms] for terms in sorted(drawn, key=lambda terms: -terms.value)]
        alarms += any(lead.verdict == "behind" for lead in PairedTests(ranked, trial % 5).leads())
    return alarms / trials


def seed_coverage(image_count: int, trials: int) -> float:
    generator = np.random.default_rng(image_count)
    drawn = (seeds(generator, image_count, 0, ours=3, theirs=1)[0] for _ in range(trials))
    found = filter(None, (mean_interval(terms, trial % 5) for trial, terms in enumerate(drawn)))
    return float(np.mean([low <= 0.7 <= high for low, high in found]))


def _table(title: str, rows: dict[str, list[float | None]]) -> str:
    cells = [[case, *row] for case, row in rows.items()]
    return tabulate(cells, [title, *map(str, IMAGE_COUNTS)], "pipe", floatfmt=".1%", missingval="none") + "\n"


def _tables(trials: int) -> Iterator[str]:
    unequal, equal = (
        {case: [verdicts(case, count, trials, are_equal=same) for count in IMAGE_COUNTS] for case in PAIRS}
        for same in (False, True)
    )
    yield _table("a difference is covered", {case: [v.covered for v in row] for case, row in unequal.items()})
    yield _table("and is found", {case: [v.different for v in row] for case, row in unequal.items()})
    alarms: dict[str, list[float | None]] = {case: [v.different for v in row] for case, row in equal.items()}
    alarms["any of 12 models"] = [any_called_behind(count, trials) for count in IMAGE_COUNTS]
    yield _table("equal models are called different", alarms)
    found = [each for row in (*unequal.values(), *equal.values()) for each in row]
    contradictions = sum(each.contradictions for each in found)
    yield f"Interval and verdict disagree in {contradictions} of {trials * len(found):,} comparisons.\n"
    scores = {case: [coverage(case, count, trials) for count in IMAGE_COUNTS] for case in CASES}
    scores["mean of 3 seeds"] = [seed_coverage(count, trials) for count in IMAGE_COUNTS]
    yield _table("a score is covered", scores)


if __name__ == "__main__":
    for table in _tables(int(sys.argv[1]) if sys.argv[1:] else 1000):
        print(table, flush=True)

"""How often the intervals that are shown cover the truth, in simulated splits.

python -m perf.coverage [TRIALS]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tabulate import tabulate

from refeval.metrics.measurement import Floats, mean, ratio
from refeval.metrics.statistics import Interval, Terms, compare, intervals, mean_interval

IMAGE_COUNTS = (5, 10, 30, 100)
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


def two_models(generator: Generator, count: int, changed: float) -> tuple[Images, list[Floats]]:
    """The second model is worse on a share of the images, and the same on the rest."""
    images = _images(generator, count)
    first, other = _hits(generator, images, 0.9), _hits(generator, images, 0.4)
    return images, [first, np.where((generator.random(count) < changed)[images, None], other, first)]


def three_splits(generator: Generator, count: int) -> tuple[Images, list[Floats]]:
    images = _images(generator, count)
    return images, [_hits(generator, images, rate) for rate in (0.98, 0.9, 0.8)]


def _single(splits: list[Terms], seed: int, *, is_share: bool = True) -> Interval | None:
    ((terms, images, *_),) = splits
    metric = mean("", terms[:, 0], is_share=False) if not is_share else ratio("", *terms.T)
    return intervals([metric], np.arange(len(terms)), images, seed)[0]


def _difference(splits: list[Terms], seed: int) -> Interval | None:
    return compare(splits[:1], splits[1:], seed).interval


CASES: dict[str, tuple[Draw, Callable[[list[Terms], int], Interval | None]]] = {
    **{f"accuracy {rate}": (partial(accuracy, rate=rate), _single) for rate in (0.02, 0.5, 0.9, 0.99)},
    "accuracy 0.8, very unequal images": (partial(accuracy, rate=0.8, skewed=True), _single),
    "accuracy, 8% of images all wrong": (rare_bad_images, _single),
    "cIoU, heavy-tailed areas": (cumulative_iou, _single),
    "CIDEr": (cider, partial(_single, is_share=False)),
    "mean of three splits": (three_splits, mean_interval),
    "difference, 5% of images differ": (partial(two_models, changed=0.05), _difference),
    "difference, all images differ": (partial(two_models, changed=1), _difference),
}


def coverage(case: str, image_count: int, trials: int) -> float | None:
    """The share of the intervals shown that hold the truth; None if none is shown."""
    draw, interval_of = CASES[case]
    generator = np.random.default_rng(image_count)
    scores = [terms[:, 0].sum() / terms[:, 1].sum() for terms in draw(generator, _POPULATION)[1]]
    truth = scores[0] - scores[1] if interval_of is _difference else np.mean(scores)
    covered = []
    for trial in range(trials):
        images, drawn = draw(generator, image_count)
        if found := interval_of([Terms(terms, list(map(str, images))) for terms in drawn], trial):
            covered.append(found[0] <= truth <= found[1])
    return float(np.mean(covered)) if covered else None


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    rows = [[case, *(coverage(case, count, trials) for count in IMAGE_COUNTS)] for case in CASES]
    print(tabulate(rows, ["images", *map(str, IMAGE_COUNTS)], "pipe", floatfmt=".1%", missingval="none"))

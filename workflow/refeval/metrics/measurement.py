"""What a scorer gives: for each metric, per-sample terms and a way to combine their sums.

A metric that is no such sum, as AP is not, is a function of weights on the samples instead.
Groups, intervals and paired tests all follow from that, so no scorer computes them itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from refeval.core.records import Prediction, Sample

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
# From rows of weights, one a sample, to a value for each row. Weights of 0 and 1 pick a subset.
Weighted = Callable[[Floats], Floats]

# A miss that overlaps its target this much found the right thing, but not tightly.
_LOOSE_OVERLAP = 0.25
_CELLS_AT_ONCE = 4_000_000  # bounds the memory of weights


def quotient(sums: Floats) -> Floats:
    """The first sum over the second; NaN where there is nothing to divide by."""
    result: Floats = np.divide(
        sums[..., 0], sums[..., 1], out=np.full(sums.shape[:-1], np.nan), where=sums[..., 1] != 0
    )
    return result


@dataclass(frozen=True)
class Metric:
    name: str
    terms: Floats  # a row for each sample
    counted: Flags  # the samples that it speaks of
    combine: Callable[[Floats], Floats] = quotient  # from sums of terms, along the last axis
    whole_split_only: bool = False
    is_share: bool = True  # it lies between 0 and 1
    unit: str = ""  # empty for a value that is shown in percent
    weighs_classes: bool = False  # a sample's denominator follows from the size of its class
    weighted: Weighted | None = None  # in place of the terms, which are then 0

    @property
    def value(self) -> float:
        return self.value_on(slice(None))

    def at(self, weights: Floats) -> Floats:
        """Any metric as a function of weights."""
        return self.weighted(weights * self.counted) if self.weighted else self.combine(weights @ self.terms)

    def value_on(self, rows: NDArray[np.intp] | slice) -> float:
        if self.weighted is None:
            return float(self.combine(self.terms[rows].sum(axis=0)))
        weights = np.zeros((1, len(self.terms)))
        weights[:, rows] = 1
        return float(self.at(weights)[0])

    def only(self, where: Flags) -> "Metric":
        """The metric with all other samples left out."""
        return replace(self, terms=self.terms * where[:, None], counted=self.counted & where)


def of_weights(name: str, weighted: Weighted, samples: int) -> Metric:
    """A share that is no sum over the samples. It gives NaN where the weights leave nothing to judge."""
    return Metric(name, np.zeros((samples, 2)), np.ones(samples, bool), weighted=weighted)


def on_rows(weighted: Weighted, rows: ArrayLike, samples: int) -> Weighted:
    """The function of these samples' weights alone, in this order. All others weigh nothing."""

    def at(weights: Floats) -> Floats:
        values = []
        step = max(1, _CELLS_AT_ONCE // samples)
        for start in range(0, len(weights), step):
            whole = np.zeros((len(weights[start : start + step]), samples))
            whole[:, np.asarray(rows)] = weights[start : start + step]
            values.append(weighted(whole))
        return np.concatenate(values)

    return at


def mean_over_draws(draws: Sequence[Metric]) -> Weighted | None:
    """A metric's mean over draws, as a function of weights that apply to all draws alike."""
    return (lambda weights: np.mean([metric.at(weights) for metric in draws], axis=0)) if draws else None


def over_draws(draws: Sequence[Metric]) -> Metric:
    """Each sample's mean terms, so that resampling images takes all of an image's draws along."""
    if len(draws) == 1:
        return draws[0]
    return replace(
        draws[0],
        terms=np.mean([metric.terms for metric in draws], axis=0),
        counted=np.any([metric.counted for metric in draws], axis=0),
        weighted=draws[0].weighted and mean_over_draws(draws),
    )


def ratio(name: str, numerators: ArrayLike, denominators: ArrayLike, where: ArrayLike = True) -> Metric:
    above, below, counted = np.broadcast_arrays(numerators, denominators, np.asarray(where, bool))
    return Metric(name, np.stack([above * counted, below * counted], axis=1).astype(float), counted)


def mean(name: str, values: ArrayLike, where: ArrayLike = True, *, is_share: bool = True) -> Metric:
    return replace(ratio(name, values, 1, where), is_share=is_share)


def class_mean(name: str, values: ArrayLike, classes: Sequence[str | None]) -> Metric:
    """The mean of the classes' means, as a weighted mean: each class weighs the same, whatever its size."""
    _, index, sizes = np.unique(list(map(str, classes)), return_inverse=True, return_counts=True)
    weights = len(classes) / (len(sizes) * sizes[index])
    return replace(ratio(name, np.asarray(values) * weights, weights), weighs_classes=True)


@dataclass(frozen=True)
class Measurement:
    metrics: list[Metric]
    headline: str  # a ratio, a mean or a function of weights
    outcomes: list[str]
    overlaps: Floats | None = None  # the IoU of each sample that has a target, for the curve
    group_metrics: list[Metric] | None = None  # where the authors count groups differently
    notes: list[str] = field(default_factory=list)

    def metric(self, name: str) -> Metric:
        return next(metric for metric in self.metrics if metric.name == name)

    @property
    def headline_metric(self) -> Metric:
        return self.metric(self.headline)


def has_status(predictions: Sequence[Prediction], *statuses: str) -> Flags:
    return np.array([prediction.status in statuses for prediction in predictions], bool)


def absent(samples: Sequence[Sample]) -> Flags:
    return np.array([sample.absent for sample in samples], bool)


def presence_metrics(samples: Sequence[Sample], predictions: Sequence[Prediction]) -> list[Metric]:
    """An answer that could not be read is wrong on both sides."""
    nothing = absent(samples)
    return [
        mean("N_acc", has_status(predictions, "abstained"), nothing),
        mean("T_acc", has_status(predictions, "ok"), ~nothing),
    ]


def outcomes_of(
    samples: Sequence[Sample], predictions: Sequence[Prediction], hits: ArrayLike, overlaps: ArrayLike = 0
) -> list[str]:
    """Sort each sample into a kind of hit or miss."""

    def outcome(sample: Sample, prediction: Prediction, hit: bool, overlap: float) -> str:
        if prediction.status == "abstained":
            return "hit" if sample.absent else "nothing found"
        if prediction.status != "ok":
            return prediction.status
        if hit:
            return "hit"
        if sample.absent:
            return "invented target"
        loose = "loose mask" if prediction.mask else "loose box"
        return loose if overlap >= _LOOSE_OVERLAP else "wrong object"

    is_hit, overlap = np.broadcast_arrays(hits, overlaps)
    return list(map(outcome, samples, predictions, is_hit.tolist(), overlap.tolist()))

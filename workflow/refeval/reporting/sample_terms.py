"""A kept run's score, sample by sample, as intervals and paired tests need it."""

import itertools
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa

from refeval.core.records import Sample
from refeval.core.summaries import RunResult
from refeval.metrics.measurement import Floats, quotient
from refeval.metrics.statistics import Terms
from refeval.store.runs import VALUE_PREFIX, Headlines, as_floats


class ScoredSamples(Protocol):
    """What is read of a kept run here. A file that was scored in memory can stand in for one."""

    @property
    def result(self) -> RunResult: ...
    @property
    def seed(self) -> int: ...
    @property
    def has_samples(self) -> bool: ...
    @property
    def samples(self) -> list[Sample]: ...
    @property
    def headlines(self) -> Headlines: ...
    def columns(self, *names: str) -> pa.Table: ...


def _mean_terms(run: ScoredSamples, metric: str) -> Floats:
    values = as_floats(run.columns(VALUE_PREFIX + metric)).reshape(-1, len(run.samples))
    terms: Floats = np.stack([np.nan_to_num(values), ~np.isnan(values)], axis=-1).mean(axis=0)
    return terms


def terms_of(
    run: ScoredSamples, metric: str | None = None, group: str = "all", *, answered_only: bool = False
) -> Terms | None:
    """None where the score cannot be rebuilt from what is kept of each sample.

    That holds for a run of which only the scores are left, and for a metric such as cIoU, which is no
    mean of the samples' values, unless it is the headline.
    """
    score = run.result.score(metric, group)
    if score is None or not run.has_samples:
        return None
    headlines, is_headline = run.headlines, score.metric == run.result.headline
    terms = headlines.terms if is_headline else _mean_terms(run, score.metric)
    rows = np.ones(len(terms), bool) if group == "all" else np.array([group in s.groups for s in run.samples])
    rebuilt = float(quotient(terms[rows].sum(axis=0)))
    if not (is_headline and group == "all") and not math.isclose(rebuilt, score.value, abs_tol=1e-9):
        return None
    if (
        answered_only and "missing" in headlines.outcomes
    ):  # a file that covers a part is not beaten by its gaps
        rows &= np.array(headlines.outcomes) != "missing"
    if not rows.any():
        return None
    if rows.all():
        return Terms(terms, headlines.images, headlines.ids)
    images, ids = (list(itertools.compress(names, rows)) for names in (headlines.images, headlines.ids))
    return Terms(terms[rows], images, ids)


def terms_of_all(
    runs: Sequence[ScoredSamples],
    metric: str | None = None,
    group: str = "all",
    *,
    answered_only: bool = False,
) -> list[Terms] | None:
    """Of an average's runs: of all of them, or of none."""
    found = [terms for run in runs if (terms := terms_of(run, metric, group, answered_only=answered_only))]
    return found if len(found) == len(runs) else None

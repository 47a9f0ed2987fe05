"""Every metric on every group, with its interval."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from refeval.core.names import natural_order
from refeval.core.records import Sample, Score
from refeval.metrics.measurement import Measurement
from refeval.metrics.statistics import intervals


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
            value = float(metric.combine(metric.terms[rows].sum(axis=0)))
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

"""Comparing a benchmark's scores with those of its authors' own scorer."""

import pytest

import refeval
from support.scoring import per_sample, split_of
from support.sources import write


class Scored:
    """One predictions file on one split: overall, by group and by sample."""

    def __init__(self, benchmark, source, predictions, split=None, family=None, protocol="standard"):
        self.result = refeval.score(
            benchmark, predictions, source=source, split=split, family=family, protocol=protocol
        )
        self.metrics, self.groups = self.result.metrics, self.result.groups
        self.samples = {case.sample.id: case.result for case in self.result.cases[0]}

    def values(self, metric):
        return {key: sample.values.get(metric) for key, sample in self.samples.items()}

    def check_samples(self, metric, rows, field, tolerance=1e-9):
        expected = {str(row["id"]): float(row[field]) for row in rows}
        assert self.values(metric) == pytest.approx(expected, abs=tolerance)


def value_of(benchmark, source, folder, row, metric, **options):
    """What one row of predictions earns. None if it is left out of the metric."""
    path = write(folder / "row.jsonl", [row])
    family = options.pop("family", None)
    return per_sample(split_of(benchmark, source, **options), path, family=family)[str(row["id"])].values.get(
        metric
    )

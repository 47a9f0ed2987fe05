"""A kept run on a part of its samples, scored again as if the split had no others."""

import dataclasses
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import UserError
from refeval.core.records import STATUSES, Prediction, Sample, Score
from refeval.core.signature import Signature
from refeval.core.summaries import Case, RunResult, WarningDetail
from refeval.core.tasks import CAPTION_TASKS
from refeval.metrics.measurement import Flags, Metric, absent, mean, over_draws, quotient, ratio
from refeval.metrics.scorer import measure
from refeval.metrics.statistics import intervals
from refeval.store.runs import VALUE_PREFIX, Headlines, KeptRun, as_codes, as_floats
from refeval.store.terms import metric_of_draws, scoring_of

EVERY = ("*",)  # in place of a list of metrics or groups


class Wanted(NamedTuple):
    """The scores that a query shows. Only those are worked out, and the headline on the whole split."""

    metrics: Sequence[str] = ()
    groups: Sequence[str] = ()
    intervals: bool = True

    def among(self, result: RunResult) -> list[Score]:
        metrics, groups = {result.headline, *self.metrics}, {"all", *self.groups}
        return [
            score
            for score in result.scores
            if (self.metrics is EVERY or score.metric in metrics)
            and (self.groups is EVERY or score.group in groups)
        ]


class Part:
    """Some of a split's samples. The runs of all models on it share this work."""

    def __init__(
        self, samples: Sequence[Sample], kept: Flags, signature: dict[str, str], warnings: list[WarningDetail]
    ) -> None:
        self.kept, self.signature, self.warnings = kept, signature, warnings
        self.samples = list(itertools.compress(samples, kept))
        self.ids, self.images = [s.id for s in self.samples], [s.image for s in self.samples]
        self.has_target = ~absent(self.samples)
        self._all_samples = samples
        self._groups = {"all": np.ones(len(samples), bool)}
        self._unanswered: dict[object, dict[str, Metric]] = {}

    @cached_property
    def image_numbers(self) -> NDArray[np.intp]:
        return np.unique(self.images, return_inverse=True)[1]

    def in_group(self, group: str) -> Flags:
        """A flag for each of the split's samples, kept or not."""
        if group not in self._groups:
            self._groups[group] = np.array([group in sample.groups for sample in self._all_samples], bool)
        return self._groups[group]

    def unanswered(self, result: RunResult) -> dict[str, Metric]:
        """The metrics of a model that answers nothing, which tell how each is summed over these samples."""
        key = (result.protocol, Signature.parse(result.signature).scorer)
        if key not in self._unanswered:
            nothing = [Prediction(status="missing")] * len(self.samples)
            measured = measure(self.samples, nothing, scoring_of(result))
            self._unanswered[key] = {metric.name: metric for metric in measured.metrics}
        return self._unanswered[key]


@dataclass(frozen=True, eq=False, kw_only=True)
class PartOfRun(KeptRun):
    whole: KeptRun
    part: Part
    own_headlines: Headlines | None = None  # None while it is being scored

    @property
    def samples(self) -> list[Sample]:
        return self.part.samples

    def columns(self, *names: str) -> pa.Table:
        return _filtered(self.whole.columns(*names), self.part.kept)

    def cases(self, *, all_draws: bool = False) -> Iterator[Case]:
        return itertools.compress(self.whole.cases(all_draws=all_draws), itertools.cycle(self.part.kept))

    def cases_at(self, positions: Sequence[int]) -> list[Case]:
        rows = np.flatnonzero(np.tile(self.part.kept, self.result.repeats))
        return self.whole.cases_at(rows[list(positions)].tolist())

    def _names(self) -> tuple[list[str], list[str]]:
        return self.part.ids, self.part.images

    @property
    def headlines(self) -> Headlines:
        return self.own_headlines or super().headlines


def _filtered(table: pa.Table, kept: Flags) -> pa.Table:
    """By way of a buffer, since pyarrow imports pandas to convert an array."""
    bits = np.packbits(np.tile(kept, len(table) // len(kept)), bitorder="little")
    return table.filter(pa.Array.from_buffers(pa.bool_(), len(table), [None, pa.py_buffer(bits)]))


def _from_columns(run: KeptRun, table: pa.Table, part: Part, score: Score) -> list[Metric] | None:
    """A metric in each draw, from each sample's kept value. None unless those add up to the kept score."""
    if run.result.data.task in CAPTION_TASKS:  # even CIDEr of one caption depends on all the references
        return None
    kind = part.unanswered(run.result).get(score.metric)
    if kind is None or kind.weighted or kind.combine is not quotient:
        return None
    size, group = len(part.kept), part.in_group(score.group)
    if score.metric == run.result.headline:
        terms = as_floats(table.select(["numerator", "denominator"])).reshape(-1, size, 2)
        whole = [ratio(score.metric, each[:, 0], each[:, 1], each[:, 1] > 0) for each in terms]
    else:
        values = as_floats(table.select([VALUE_PREFIX + score.metric])).reshape(-1, size)
        whole = [mean(score.metric, np.nan_to_num(each), ~np.isnan(each)) for each in values]
    rebuilt = statistics.fmean(metric.value_on(np.flatnonzero(group)) for metric in whole)
    if not math.isclose(rebuilt, score.value, abs_tol=1e-9):
        return None
    draws = []
    for metric in whole:
        terms, counted = metric.terms[part.kept], metric.counted[part.kept]
        if kind.weighs_classes:
            weights = kind.terms[:, 1]
            terms = ratio("", np.nan_to_num(quotient(terms)) * weights, weights, counted).terms
        draws.append(dataclasses.replace(kind, terms=terms, counted=counted))
    return draws


def _scored(old: Score, draws: Sequence[Metric], part: Part, seed: int | None) -> Score | None:
    """None where nothing is left to count. Without a seed, it has no interval."""
    rows = np.flatnonzero(part.in_group(old.group)[part.kept])
    values = [value for metric in draws if not math.isnan(value := metric.value_on(rows))]
    if not rows.size or not values:
        return None
    pooled, value, ends = over_draws(draws), statistics.fmean(values), None
    if seed is not None:
        (ends,) = intervals([pooled], rows, part.image_numbers[rows], seed, is_repeated=old.group == "all")
    return replace(
        old,
        value=value,
        ci_low=ends and min(ends[0], value),
        ci_high=ends and max(ends[1], value),
        n=int(pooled.counted[rows].sum()),
        sd=statistics.stdev(values) if old.sd is not None and values[1:] else None,
    )


def _texts(column: pa.ChunkedArray, kept: Flags) -> list[str]:
    """Of the first draw."""
    names, codes = as_codes(column[: len(kept)])
    texts: list[str] = np.array(names, object)[codes[kept]].tolist()
    return texts


def _curve(run: KeptRun, table: pa.Table, overlap: str, part: Part) -> list[tuple[float, float]]:
    overlaps = as_floats(table.select([overlap]))[: len(part.kept), 0][part.kept]
    overlaps = overlaps[part.has_target & ~np.isnan(overlaps)]
    return [(at, float(np.mean(overlaps >= at))) for at, _ in run.result.curve if overlaps.size]


def narrowed(run: KeptRun, part: Part, wanted: Wanted) -> PartOfRun:
    """The run, scored on the part. Its earlier warnings keep the counts of the whole run."""
    old = run.result
    if old.data.benchmark not in BENCHMARKS:
        raise UserError(f"{run} cannot be scored again: the benchmark {old.data.benchmark} is not installed.")
    asked = wanted.among(old)
    overlaps = [run.iou_column] if old.curve and run.iou_column else []
    values = [VALUE_PREFIX + score.metric for score in asked if score.metric != old.headline]
    table = run.columns("status", "outcome", "numerator", "denominator", *dict.fromkeys(values + overlaps))
    view = PartOfRun(run.folder, run.record, old, has_name=run.has_name, whole=run, part=part)

    scores, terms = list[Score](), np.zeros((len(part.samples), 2))
    for score in asked:
        draws = _from_columns(run, table, part, score) or metric_of_draws(view, score.metric, score.group)
        if (score.group, score.metric) == ("all", old.headline):
            terms = np.mean([metric.terms for metric in draws], axis=0)
        scores += filter(None, [_scored(score, draws, part, run.seed if wanted.intervals else None)])

    statuses, outcomes = Counter(_texts(table["status"], part.kept)), _texts(table["outcome"], part.kept)
    count = len(part.samples)
    signature = Signature.parse(old.signature)
    changed = part.signature | {"n": f"{count}/{signature.n.partition('/')[2]}"}
    gone = [
        d for d in old.warning_details if d.code in STATUSES and old.repeats == 1 and not statuses[d.code]
    ]
    result = replace(
        old,
        signature=str(dataclasses.replace(signature, **changed)),  # type: ignore[arg-type]
        scores=scores,
        counts={"samples": count, **{status: statuses[status] for status in STATUSES}},
        outcomes=dict(Counter(outcomes).most_common()),
        curve=_curve(run, table, overlaps[0], part) if overlaps else [],
        warnings=[
            *(d.text for d in part.warnings),
            *(w for w in old.warnings if all(w != d.text for d in gone)),
        ],
        warning_details=[*part.warnings, *(d for d in old.warning_details if d not in gone)],
    )
    headlines = Headlines(part.ids, part.images, terms)
    return dataclasses.replace(view, result=with_notes(result), own_headlines=headlines)


def with_notes(result: RunResult) -> RunResult:
    """With its scores' notes, which `replace` alone does not bring up to date."""
    result.__post_init__()
    return result

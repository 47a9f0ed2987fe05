"""Two models side by side: on each split that both have, and on the mean of those."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from refeval.core.errors import UserError, check_choice, excerpt, one_line
from refeval.core.names import natural_order, split_at_commas
from refeval.core.notes import EXCLUDED, PARTIAL, WORD
from refeval.core.signature import Signature
from refeval.core.summaries import RunResult
from refeval.core.tasks import TASKS
from refeval.metrics.measurement import quotient
from refeval.metrics.statistics import Terms, compare, format_p
from refeval.reports.formatting import format_difference, format_score, paragraph
from refeval.reports.main_table import split_order
from refeval.reports.score_tables import plain_table
from refeval.store.runs import KeptRun
from refeval.store.terms import terms_of

_GROUPS_SHOWN = 3


class GroupChange(NamedTuple):
    group: str
    a: float
    b: float
    n: int


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The fields of `refeval compare --json`. Scores are fractions, on the samples that both answered."""

    benchmark: str
    partition: str
    split: str
    task: str
    metric: str
    group: str = "all"
    a: float | None
    b: float | None
    difference: float | None = None  # a less b
    ci_low: float | None = None
    ci_high: float | None = None
    p: float | None = None
    verdict: str = "not comparable"  # or different, not significant or untested
    only_a: int | None = None
    only_b: int | None = None
    n: int | None = None
    images: int | None = None  # that those samples lie on; the test is over these
    partial: bool = False
    unit: str = ""
    groups: list[GroupChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Paired(NamedTuple):
    """The samples that both answered, in one order."""

    a: Terms
    b: Terms
    groups: list[tuple[str, ...]]
    only_a: int
    only_b: int


def _pooled_value(parts: Sequence[Terms]) -> float:
    """Of samples from several splits. AP cannot be pooled, so it is the splits' mean."""
    if seeds := list(zip(*(part.seeds for part in parts), strict=True)):
        return float(np.mean(list(map(_pooled_value, seeds))))
    if any(part.weighted for part in parts):
        return float(np.mean([part.value for part in parts]))
    return float(quotient(np.concatenate([part.terms for part in parts]).sum(axis=0)))


def _is_on_other_images(a: RunResult, b: RunResult) -> bool:
    """Known only of kept runs: a predictions file does not say which images its model saw."""
    return a.is_kept and b.is_kept and a.data.image_set != b.data.image_set


def _obstacle(a: RunResult, b: RunResult, metric: str, group: str) -> str | None:
    if a.data.partition != b.data.partition:
        return f"the partitions differ ({a.data.partition} and {b.data.partition})"
    if (a.data.digest, a.data.multi_target) != (b.data.digest, b.data.multi_target):
        return "the samples or their truth differ"
    if _is_on_other_images(a, b):
        return "the images differ"
    if lacking := [result.model for result in (a, b) if not result.score(metric, group)]:
        return f"{lacking[0]} has no {metric}"
    return None


_HAS_NOTES, _IS_A_MEAN, _ONLY = " has the notes ", " is the mean of ", "only on the "
_PASSED_ON = (_HAS_NOTES, _IS_A_MEAN, _ONLY)  # notes with these words hold for the mean of the splits too


def _caveats(a: RunResult, b: RunResult, shared: int, is_partial: bool) -> Iterator[str]:
    if a.protocol != b.protocol:
        yield f"the protocols differ ({a.protocol} and {b.protocol}), which is a part of the difference"
    if a.headline != b.headline:
        yield f"the scorers differ, and lead with {a.headline} and {b.headline}"
    counts = [result.counts["samples"] for result in (a, b)]
    if is_partial:
        answered = [count - result.counts["missing"] for count, result in zip(counts, (a, b), strict=True)]
        yield (
            f"partial: on the {shared:,} samples that both answered "
            f"({a.model} answered {answered[0]:,}, {b.model} {answered[1]:,})"
        )
    if max(a.repeats, b.repeats) > 1:
        yield "scores are the mean over the draws, and right or wrong is by the first"
    if word := Signature.parse(a.signature).word:
        yield f"{_ONLY}expressions with the word {excerpt(word)}"
    if EXCLUDED in (*a.doubts, *b.doubts):
        yield f"{_ONLY}samples that are not excluded"
    for result in (a, b):
        if words := [word for word in result.doubts if word not in (PARTIAL, "missing", WORD, EXCLUDED)]:
            yield f"{result.model}{_HAS_NOTES}{', '.join(words)}"


def _seeds_note(run: KeptRun) -> str:
    return f"{run.result.model}{_IS_A_MEAN}{len(run.members)} models, and the test allows for their spread"


def _paired(a: KeptRun, b: KeptRun, metric: str, group: str) -> _Paired | None:
    found = [terms_of(side, metric, group, answered_only=True) for side in (a, b)]
    if not (found[0] and found[0].ids and found[1] and found[1].ids):
        return None
    in_both = set(found[0].ids) & set(found[1].ids)
    samples = [sample for sample in a.samples if sample.id in in_both]
    images, sides, wins = [sample.image for sample in samples], [], []
    for side, terms in zip((a, b), (found[0], found[1]), strict=True):
        rows = {sample_id: row for row, sample_id in enumerate(terms.ids or ())}
        sides.append(terms.take([rows[sample.id] for sample in samples])._replace(images=images, ids=None))
        is_hit = dict(zip(side.headlines.ids, side.has_outcome("hit"), strict=True))
        by_outcome = (
            metric == a.result.headline == b.result.headline and not TASKS[a.result.data.task].is_caption
        )
        hits = np.array([is_hit[sample.id] for sample in samples], float)
        wins.append(
            hits if (by_outcome and not side.members) or terms.weighted else quotient(sides[-1].terms)
        )
    if not all(side.terms[:, 1].any() for side in sides):
        return None
    only_a, only_b = int((wins[0] > wins[1]).sum()), int((wins[1] > wins[0]).sum())
    return _Paired(sides[0], sides[1], [sample.groups for sample in samples], only_a, only_b)


def _moved_most(splits: Sequence[_Paired]) -> list[GroupChange]:
    """By the change times the root of the size, so that a handful of samples does not lead by chance.

    The greatest gain and the worst loss are always among them.
    """
    parts = defaultdict(list)
    for split in splits:
        members = defaultdict(list)
        for row, groups in enumerate(split.groups):
            for group in dict.fromkeys(groups):
                members[group].append(row)
        for group, rows in members.items():
            parts[group].append((split.a.take(rows), split.b.take(rows)))
    changes = []
    for group, pairs in parts.items():
        a, b = zip(*pairs, strict=True)
        changes.append(GroupChange(group, _pooled_value(a), _pooled_value(b), sum(len(p.terms) for p in a)))
    total = sum(len(split.groups) for split in splits)
    moved = [change for change in changes if abs(change.a - change.b) > 1e-12 and change.n < total]
    moved.sort(key=lambda c: (-abs(c.a - c.b) * math.sqrt(c.n), c.group))
    shown = []
    for alike in filter(None, ([c for c in moved if c.a > c.b], [c for c in moved if c.a < c.b])):
        shown += [alike[0], max(alike, key=lambda c: abs(c.a - c.b))]
    shown = list(dict.fromkeys([*shown, *moved]))[: max(_GROUPS_SHOWN, len(set(shown)))]
    return [change for change in moved if change in shown]


def _tested(row: Difference, splits: Sequence[_Paired], seed: int) -> Difference:
    test = compare([split.a for split in splits], [split.b for split in splits], seed)
    low, high = test.interval or (None, None)
    return replace(
        row,
        a=float(np.mean([split.a.value for split in splits])),
        b=float(np.mean([split.b.value for split in splits])),
        difference=test.difference,
        ci_low=low,
        ci_high=high,
        p=test.p_value,
        verdict=test.verdict,
        only_a=sum(split.only_a for split in splits),
        only_b=sum(split.only_b for split in splits),
        n=test.samples,
        images=test.images,
        groups=_moved_most(splits),
    )


def _untestable(a: KeptRun, b: KeptRun, metric: str, group: str) -> str:
    if not (a.has_samples and b.has_samples):
        return "only the scores of one run were kept; run it again, which repeats no request"
    if not (terms_of(a, metric, group) and terms_of(b, metric, group)):
        return f"{metric} is no mean over samples, so it has no paired test"
    return "no sample was answered by both"


def _on_split(a: KeptRun, b: KeptRun, metric: str | None, group: str) -> tuple[Difference, _Paired | None]:
    data, metric = a.result.data, metric or a.result.headline
    first, second = a.result.score(metric, group), b.result.score(metric, group)
    row = Difference(
        benchmark=a.result.data.label if a.result.data.label == b.result.data.label else _label(a.result),
        partition=data.partition,
        split=data.split,
        task=data.task,
        metric=metric,
        group=group,
        a=first.value if first else None,
        b=second.value if second else None,
        partial=a.result.partial or b.result.partial,
        unit=first.unit if first else "",
    )
    obstacle = _obstacle(a.result, b.result, metric, group)
    if obstacle or not (paired := _paired(a, b, metric, group)):
        return replace(row, notes=[obstacle or _untestable(a, b, metric, group)]), None
    shared = len(paired.groups)
    lacks_some = shared < max(
        sum(group == "all" or group in s.groups for s in side.samples) for side in (a, b)
    )
    notes = list(_caveats(a.result, b.result, shared, lacks_some))
    notes += [_seeds_note(side) for side in (a, b) if side.members]
    return _tested(replace(row, notes=notes, partial=row.partial or lacks_some), [paired], a.seed), paired


def _label(result: RunResult) -> str:
    """Without the tag that tells an earlier source of the same label from the latest."""
    return result.data.label.partition("@")[0] or result.data.label


def _couples(first: Sequence[KeptRun], second: Sequence[KeptRun]) -> Iterator[tuple[KeptRun, KeptRun]]:
    def place(run: KeptRun) -> tuple[str, str, str]:
        return (_label(run.result), run.result.data.split, run.result.data.task)

    def order(run: KeptRun) -> tuple[object, ...]:
        data = run.result.data
        return (
            list(TASKS).index(data.task),
            natural_order(_label(run.result)),
            split_order(data.benchmark, data.partition, data.split),
        )

    for wanted in dict.fromkeys(map(place, sorted(first, key=order))):
        couples = [(a, b) for a in first if place(a) == wanted for b in second if place(b) == wanted]
        alike = [
            (a, b)
            for a, b in couples
            if a.result.data.digest == b.result.data.digest and not _is_on_other_images(a.result, b.result)
        ]
        yield from alike or couples[:1]


def differences(
    first: Sequence[KeptRun], second: Sequence[KeptRun], metric: str | None = None, groups: Sequence[str] = ()
) -> tuple[list[Difference], list[Difference]]:
    """One for each shared split, and one for the mean of the splits that share a task and a metric.

    Raises:
        UserError: if no split can be compared.
    """
    names = f"{first[0].result.model} and {second[0].result.model}"
    if metric:
        check_choice("metric", metric, {s.metric: None for run in first for s in run.result.scores})
    couples = [(a, b) for a, b in _couples(first, second) if not metric or a.result.score(metric)]
    if not couples:
        splits = (
            ", ".join(f"{_label(r.result)} {r.result.data.split} {r.result.data.task}" for r in runs)
            for runs in (first, second)
        )
        raise UserError("{} share no split. The first has {}; the second has {}.".format(names, *splits))
    known = dict.fromkeys(score.group for a, _ in couples for score in a.result.scores)
    groups = split_at_commas(groups, known) or ["all"]
    for group in groups:
        check_choice("group", group, known)
    found = [
        _on_split(a, b, metric, group)
        for a, b in couples
        for group in groups
        if group == "all" or any(score.group == group for score in a.result.scores)
    ]
    alike = defaultdict(list)
    for row, paired in found:
        if paired:
            alike[row.task, row.metric, row.group].append((row, paired))
    if not alike:
        causes = "; ".join(f"on {row.benchmark} {row.split}, {row.notes[0]}" for row, _ in found)
        raise UserError(f"{names} cannot be compared: {causes}.")
    overall = []
    for pairs in (pairs for pairs in alike.values() if len(pairs) > 1):
        rows = [row for row, _ in pairs]
        doubts = dict.fromkeys(
            note for row in rows for note in row.notes if any(words in note for words in _PASSED_ON)
        )
        whole = replace(
            rows[0],
            benchmark="overall",
            partition="+".join(dict.fromkeys(row.partition for row in rows)),
            split="mean",
            partial=any(row.partial for row in rows),
            notes=[f"the mean of {len(rows)} splits, each with the same weight", *doubts],
        )
        overall.append(_tested(whole, [paired for _, paired in pairs], first[0].seed))
    return [row for row, _ in found], overall


# What `refeval compare` prints.

_HEADER = (
    "split",
    "metric",
    "A",
    "B",
    "A - B",
    "95% interval",
    "p",
    "verdict",
    "only A",
    "only B",
    "n",
    "images",
)
_LEGEND = (
    "In percent, on the samples that both answered. The interval and p are from one paired test over images, "
    "of this pair and each row by itself. "
    "only A: right for A and wrong for B; for captions or another metric than the headline, higher for A."
)


def _cells(row: Difference, place: str) -> list[str]:
    scores = ["-" if value is None else format_score(value, row.unit) for value in (row.a, row.b)]
    if row.difference is None or row.p is None:
        return [place, row.metric, *scores, "", "", "", row.verdict, "", "", "", ""]
    ends = [format_difference(end, row.unit) for end in (row.ci_low, row.ci_high) if end is not None]
    verdict: str = row.verdict
    if verdict == "different":
        verdict = "B is higher" if row.difference < 0 else "A is higher"
    test = (
        format_difference(row.difference, row.unit),
        f"[{', '.join(ends)}]" if ends else "",
        format_p(row.p),
        verdict,
    )
    counts = (f"{row.only_a:,}", f"{row.only_b:,}", f"{row.n:,}", f"{row.images:,}")
    return [place, row.metric, *scores, *test, *counts]


def comparison_text(a: str, b: str, rows: Sequence[Difference]) -> str:
    places = [f"{row.benchmark} {row.split}" for row in rows]
    if len({row.task for row in rows}) > 1:
        places = [f"{row.benchmark} {row.split} {row.task}" for row in rows]
    if any(row.group != "all" for row in rows):
        places = [f"{place}, {row.group}" for place, row in zip(places, rows, strict=True)]
    moved = [
        f"  {one_line(place)}: "
        + ", ".join(
            f"{one_line(g.group)} {format_difference(g.a - g.b, row.unit)} (n {g.n:,})" for g in row.groups
        )
        for place, row in zip(places, rows, strict=True)
        if row.groups
    ]
    noted: dict[str, list[str]] = {}
    for place, row in zip(places, rows, strict=True):
        for note in row.notes:
            noted.setdefault(note, []).append(place)
    for note, where in noted.items():
        if len(where) == len(rows) > 1:
            noted[note] = ["Every row"]
    blocks = (
        f"A: {one_line(a)}\nB: {one_line(b)}",
        plain_table(_HEADER, map(_cells, rows, places)),
        "\n".join(["Groups that moved most (A - B, not tested):", *moved]) if moved else "",
        "\n".join(paragraph([f"{', '.join(where)}: {note}."]) for note, where in noted.items()),
        paragraph([_LEGEND]),
    )
    return "\n\n".join(filter(None, blocks))

"""Choosing samples: the one query behind `refeval samples` and `refeval view`.

report.html answers it offline, in embedded-source.js, which must select the same samples.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refeval.core.errors import UserError, check_choice
from refeval.core.records import STATUSES, Sample
from refeval.core.summaries import Case
from refeval.kept.sample_index import HIT, NOT_RUN, Positions, SampleIndex, SplitIndex
from refeval.metrics.measurement import Flags, Floats

MISTAKES = "mistakes"  # in place of an outcome: all that are wrong
SORT_ORDERS = ("iou", "iou-desc")
# Asking for one of these where no run has it selects nothing, and is no typing mistake.
_USUAL_OUTCOMES = (
    *(MISTAKES, HIT, "loose box", "loose mask", "wrong object", "nothing found", "invented target"),
    *(status for status in STATUSES if status not in ("ok", "abstained")),
)
_CASES_AT_ONCE = 30_000


@dataclass(frozen=True, kw_only=True)
class Query:
    """All conditions must hold.

    `outcome`, the IoU range, a search in the answer and the order speak of one model's answer: that of
    `model`, else of a `wrong` one, else of a `right` one, else of any.
    """

    split: str | None = None  # as `KeptRun.split_name` gives it
    model: str | None = None
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    all_wrong: bool = False
    group: str | None = None
    outcome: str | None = None
    min_iou: float | None = None
    max_iou: float | None = None
    search: str | None = None
    image: str | None = None
    id: str | None = None
    sort: str | None = None

    @property
    def named_models(self) -> list[str]:
        return list(dict.fromkeys([*self.right, *self.wrong, *filter(None, [self.model])]))

    def check(self, index: SampleIndex) -> None:
        splits = index.splits.values()
        outcomes = [*_USUAL_OUTCOMES, *(name for split in splits for name in split.outcome_names[1:])]
        for model in self.named_models:
            check_choice("model", model, index.models)
        if self.split is not None:
            check_choice("split", self.split, index.splits)
        if self.group is not None:
            check_choice("group", self.group, dict.fromkeys(name for s in splits for name in s.groups))
        if self.outcome is not None:
            check_choice("outcome", self.outcome, dict.fromkeys(outcomes))
        if self.sort is not None:
            check_choice("sort", self.sort, SORT_ORDERS)
        for bound in (self.min_iou, self.max_iou):
            if bound is not None and not 0 <= bound <= 1:
                raise UserError(f"An IoU lies between 0 and 1, which {bound:g} does not.")


class Match(NamedTuple):
    split: SplitIndex
    position: int
    rows: list[int]  # of the runs that the query names, or else of those whose answers meet it

    @property
    def sample(self) -> Sample:
        return self.split.samples[self.position]


class _SplitMatches(NamedTuple):
    split: SplitIndex
    positions: Positions
    answers: Flags  # which run's answer to which sample meets the query


def _file_name(image: str) -> str:
    return re.split(r"[/\\]", image)[-1]


def _images_named(name: str, splits: Iterable[SplitIndex]) -> set[str]:
    """Those with this very name, or failing that, those whose name holds it."""
    images = {image for split in splits for image in split.images}
    exact = {image for image in images if image.endswith(name) and name in (image, _file_name(image))}
    return exact or {image for image in images if name.lower() in image.lower()}


def _only(split: SplitIndex, positions: Iterable[int]) -> Flags:
    flags = np.zeros(len(split.samples), bool)
    flags[list(positions)] = True
    return flags


def _sample_conditions(split: SplitIndex, query: Query, images: set[str] | None) -> Iterator[Flags]:
    yield from (split.hits[split.models.index(model)] for model in query.right)
    wrong = split.answered_wrongly if query.right else split.mistakes
    yield from (wrong[split.models.index(model)] for model in query.wrong)
    if query.all_wrong:
        yield split.wrong_for_all
    if query.group is not None:
        yield _only(split, split.groups.get(query.group, ()))
    if query.id is not None:
        yield _only(split, [split.position_of[query.id]] if query.id in split.position_of else [])
    if images is not None:
        yield _only(split, (position for name in images for position in split.images.get(name, ())))


def _answers_meeting(split: SplitIndex, query: Query, images: set[str] | None) -> Flags:
    meant = [query.model] if query.model else query.wrong or query.right or split.models
    answers = ~split.has_outcome(NOT_RUN) & np.array([[model in meant] for model in split.models])
    for condition in _sample_conditions(split, query, images):
        answers &= condition
    if query.outcome is not None:
        answers &= split.mistakes if query.outcome == MISTAKES else split.has_outcome(query.outcome)
    if query.min_iou is not None:
        answers &= split.ious >= query.min_iou
    if query.max_iou is not None:
        answers &= split.ious <= query.max_iou
    if query.search:
        lowered = unicodedata.normalize("NFC", query.search).lower()
        in_expression = split.expressions_with(lowered)
        for row in np.flatnonzero((answers & ~in_expression).any(axis=1)).tolist():
            answers[row] &= in_expression | split.answers_with(row, lowered)
    return np.asarray(answers)


def _mean_ious(found: _SplitMatches) -> Floats:
    ious = found.split.ious[:, found.positions]
    counted = found.answers[:, found.positions] & ~np.isnan(ious)
    with np.errstate(invalid="ignore"):
        means: Floats = np.where(counted, ious, 0).sum(axis=0) / counted.sum(axis=0)
    return means


class Selection:
    """The samples that meet a query, in its order."""

    def __init__(self, index: SampleIndex, query: Query) -> None:
        query.check(index)
        self.query = query
        splits = [
            split
            for name, split in index.splits.items()
            if query.split in (None, name) and set(query.named_models) <= set(split.models)
        ]
        images = _images_named(unicodedata.normalize("NFC", query.image), splits) if query.image else None
        self._found = []
        for split in splits:
            answers = _answers_meeting(split, query, images)
            if (positions := np.flatnonzero(answers.any(axis=0))).size:
                self._found.append(_SplitMatches(split, positions, answers))

        # A row for each selected sample: its split's place in `_found`, and its position there.
        self._order = np.empty((0, 2), np.intp)
        if self._found:
            places = np.repeat(range(len(self._found)), [len(found.positions) for found in self._found])
            self._order = np.column_stack([places, np.concatenate([f.positions for f in self._found])])
            if query.sort:
                ious = np.concatenate(list(map(_mean_ious, self._found)))
                self._order = self._order[np.argsort(ious if query.sort == "iou" else -ious, kind="stable")]

    def __len__(self) -> int:
        return len(self._order)

    @property
    def splits(self) -> list[SplitIndex]:
        return [found.split for found in self._found]

    def matches(self, start: int = 0, stop: int | None = None) -> list[Match]:
        matches = []
        for place, position in self._order[start:stop].tolist():
            split, _, answers = self._found[place]
            named = [split.models.index(model) for model in self.query.named_models]
            matches.append(Match(split, position, named or np.flatnonzero(answers[:, position]).tolist()))
        return matches

    def rank_of(self, split: SplitIndex, position: int) -> int | None:
        places = [place for place, found in enumerate(self._found) if found.split is split]
        ranks = np.flatnonzero(np.isin(self._order[:, 0], places) & (self._order[:, 1] == position))
        return int(ranks[0]) if ranks.size else None


def positions_by_run(matches: Iterable[Match]) -> dict[tuple[SplitIndex, int], list[int]]:
    """So that each run's file is opened once."""
    positions: dict[tuple[SplitIndex, int], list[int]] = {}
    for match in matches:
        for row in match.rows:
            positions.setdefault((match.split, row), []).append(match.position)
    return positions


def with_cases(matches: Sequence[Match]) -> Iterator[tuple[Match, dict[str, Case]]]:
    """Each match with its runs' cases, by model. Only a batch of them is in memory at a time."""
    step = max(_CASES_AT_ONCE // max((len(match.rows) for match in matches), default=1), 1)
    remaining = iter(matches)
    while batch := list(itertools.islice(remaining, step)):
        read = {key: key[0].cases(key[1], found) for key, found in positions_by_run(batch).items()}
        for match in batch:
            cases = {
                match.split.models[row]: read[match.split, row].get(match.position) for row in match.rows
            }
            yield match, {model: case for model, case in cases.items() if case}

"""Telling whether a model is the one that gave some stored answers, by asking a few of them again.

A GPU makes about a tenth of the same weights' answers move by a few units. Other weights move most.
perf/spot_check.py measures how often each is mistaken for the other.
"""

import enum
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from refeval.core import masks
from refeval.core.records import Answer, Request

_NOISY_SHARE = 0.1
_FALSE_ALARMS = 0.01
_NEAR_SHARE, _NEAR_UNITS = 0.05, 20
_SAME_PIXELS, _SAME_IOU = 0.5, 0.98  # for a model that gives floats or masks, which noise always touches
_SAME_LOGPROBS = 0.05  # their mean difference; rounding to bfloat16 alone moves a single one by 0.1
# Noise changes one word of nearly every long thought, and all that follows it.
_SHARED_OPENING, _LONG_REST = 100, 200
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_REPEATS_TO_JUDGE = 4


class Move(enum.IntEnum):
    """How an answer differs from the stored one. The value is its weight as evidence of other weights."""

    NONE = 0
    NEAR = 1
    FAR = 3


def _whole_text(answer: Answer) -> str:
    return (answer.reasoning or "") + (answer.text or "")


def _numbers(answer: Answer) -> list[float]:
    if answer.text is not None:
        return [float(number[:30]) for number in _NUMBER.findall(answer.text)]
    return [number for shape in (*(answer.boxes or ()), *(answer.points or ())) for number in shape]


def _is_elsewhere(old: Answer, new: Answer, request: Request) -> bool:
    """Whether the shapes lie far apart. Raw numbers are compared, since the family may be wrong."""
    if request.task not in ("bbox_rec", "point") or request.multi_target or old.is_cut_off or new.is_cut_off:
        return False
    count = 2 if request.task == "point" else 4
    before, after = _numbers(old)[-count:], _numbers(new)[-count:]
    if len(before) != len(after) or not before:
        return len(before) != len(after)
    largest = max(*before, *after)
    near = _NEAR_SHARE if largest < 1.5 else max(_NEAR_UNITS, _NEAR_SHARE * max(largest, *request.size))
    return any(abs(first - second) > near for first, second in zip(before, after, strict=True))


def _has_same_shapes(old: Answer, new: Answer) -> bool:
    if old.mask and new.mask and old.mask.size == new.mask.size:
        shared, either = masks.overlap(old.mask, new.mask)
        return shared >= _SAME_IOU * either
    before, after = (
        [*_numbers(answer), *(number for polygon in answer.polygons or () for number in polygon)]
        for answer in (old, new)
    )
    if old.mask or new.mask or len(before) != len(after):
        return False
    return all(abs(first - second) <= _SAME_PIXELS for first, second in zip(before, after, strict=True))


def _has_other_logprobs(old: Answer, new: Answer) -> bool:
    """For answers whose first tokens are the same."""
    differences = [abs(first - second) for first, second in zip(old.logprobs, new.logprobs, strict=False)]
    return bool(differences) and fmean(differences) > _SAME_LOGPROBS


def move_between(old: Answer, new: Answer, request: Request) -> Move:
    if old.text is None and new.text is None and not old.reasoning:
        is_same, has_drifted = _has_same_shapes(old, new), False
    else:
        before, after = _whole_text(old), _whole_text(new)
        shared = len(os.path.commonprefix([before, after]))  # noqa: RUF071 - these are texts, not paths
        is_same = before == after
        has_drifted = shared >= _SHARED_OPENING and min(len(before), len(after)) - shared > _LONG_REST
    if not is_same and _is_elsewhere(old, new, request):
        return Move.NEAR if has_drifted else Move.FAR
    # Other counts mean another chat template, or another size of the image.
    has_other_prompt = old.prompt_tokens and new.prompt_tokens and old.prompt_tokens != new.prompt_tokens
    if not (is_same or has_drifted) or has_other_prompt or _has_other_logprobs(old, new):
        return Move.NEAR
    return Move.NONE


def too_many(answers: int) -> int:
    """The fewest changed answers, among this many, that noise does not explain."""
    chance = 1.0  # of at least `moves`
    for moves in range(answers + 1):
        if chance <= _FALSE_ALARMS + 1e-9:
            return moves
        chance -= math.comb(answers, moves) * _NOISY_SHARE**moves * (1 - _NOISY_SHARE) ** (answers - moves)
    return answers + 1


Revision = str | None
# Sends the requests of these positions again. A failure is left out.
AskAgain = Callable[[Sequence[int]], Mapping[int, Answer]]


@dataclass
class SpotCheck:
    """One model against the stored answers of several revisions, in no more requests than `requests` has."""

    requests: Sequence[Request]
    stored: Mapping[Revision, Mapping[int, Answer]]  # by position in `requests`; the likeliest comes first
    ask: AskAgain
    budget: int
    fresh: dict[int, Answer] = field(default_factory=dict)
    sent: int = 0

    def _ask(self, positions: Sequence[int]) -> Mapping[int, Answer]:
        positions = positions[: self.budget - self.sent]
        self.sent += len(positions)
        return self.ask(positions) if positions else {}

    def moves(self, revision: Revision) -> dict[int, Move]:
        """Of each answer that could be compared."""
        stored = self.stored[revision]
        return {
            position: move_between(stored[position], answer, self.requests[position])
            for position, answer in self.fresh.items()
            if position in stored
        }

    def _still_fitting(self, *, is_final: bool) -> list[Revision]:
        """Best first."""
        weights = {}
        for revision, stored in self.stored.items():
            moves = self.moves(revision)
            if sum(moves.values()) < too_many(len(moves) if is_final else len(stored)):
                weights[revision] = sum(moves.values()) / len(moves) if moves else math.inf
        return sorted(weights, key=weights.__getitem__)

    def _repeats_itself(self, positions: Sequence[int]) -> list[bool]:
        return [
            move_between(self.fresh[position], answer, self.requests[position]) is Move.NONE
            for position, answer in self._ask(positions).items()
        ]

    def _lone_change(self, revision: Revision) -> int | None:
        """The position of the only changed answer, if it moved far. Noise would move others a little too."""
        moved = {position: move for position, move in self.moves(revision).items() if move}
        return next(iter(moved)) if Counter(moved.values()) == {Move.FAR: 1} else None

    def fitting(self) -> list[Revision]:
        """The revisions whose stored answers fit those that the model gives now, best first."""
        positions = range(len(self.requests))
        # In steps, since a clear change needs few requests, and the last one may be needed for a repeat.
        half, last = (self.budget + 1) // 2, max(self.budget - 1, 1)
        for step in (positions[:half], positions[half:last]):
            self.fresh |= self._ask(step)
            if not (fitting := self._still_fitting(is_final=False)):
                return []
        if (changed := self._lone_change(fitting[0])) is None:
            self.fresh |= self._ask(positions[last:])
        elif self._repeats_itself([changed]) == [True]:
            return [revision for revision in fitting if not any(self.moves(revision).values())]
        return self._still_fitting(is_final=True)

    def answers_at_random(self) -> bool:
        """Whether the model differs from itself too, as far as the budget can show."""
        if self.budget - self.sent < _REPEATS_TO_JUDGE:
            return False
        repeats = self._repeats_itself(list(self.fresh)[:_REPEATS_TO_JUDGE])
        return repeats.count(False) >= too_many(_REPEATS_TO_JUDGE)

"""Keeping the cost of a model's answers within `max_cost`."""

import datetime
import logging
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from refeval.backends.base import RequestBackend
from refeval.backends.job import OnAnswer
from refeval.core.errors import UserError
from refeval.core.progress import progress
from refeval.core.records import Answer, Sample
from refeval.inference.journal import Journal, claiming

log = logging.getLogger(__name__)


# Keeping the cost of a model's answers within `max_cost`.


def cost_of(model: RequestBackend, answer: Answer) -> float:
    return model.cost(answer.prompt_tokens or 0, answer.completion_tokens or 0) or 0.0


class Budget:
    """Hands requests out in batches that the money is sure to cover, so that none is dropped in flight.

    Stored answers count too. So a job that a cluster starts again does not spend the sum a second time.
    """

    def __init__(self, model: RequestBackend, journals: Sequence[Iterable[Answer]], shards: int) -> None:
        self._model, self._journals, self._shards = model, journals, shards
        self._count_stored()

    def _count_stored(self) -> None:
        costs = [cost_of(self._model, answer) for journal in self._journals for answer in journal]
        self._spent, self._dearest, self._seen = sum(costs), max(costs, default=None), len(costs)

    def spend(self, answer: Answer) -> None:
        if answer.prompt_tokens is None and answer.completion_tokens is None:
            raise UserError(
                f"{self._model.name}: the answers have no token counts, so `max_cost` cannot be kept. "
                "Remove it."
            )
        cost = cost_of(self._model, answer)
        self._spent += cost
        self._dearest = max(self._dearest or 0, cost)
        self._seen += 1

    def _affordable(self) -> int | None:
        """None where answers have been free."""
        if self._shards > 1:  # the others spend from the same sum
            self._count_stored()
        left = (self._model.max_cost or 0) - self._spent
        if self._dearest is None:
            return int(left > 0)
        if self._dearest == 0:
            return None
        count = int((left + 1e-12) / self._dearest)
        # Half of it, and not many more than have been seen, since later answers may be longer.
        return min(count, count // (2 * self._shards) + 1, 4 * self._seen)

    def batches(self, keys: Sequence[str]) -> Iterator[Sequence[str]]:
        while keys:
            if (count := self._affordable()) is None:
                count = len(keys)
            if count <= 0:
                raise UserError(
                    f"{self._model.name}: stopped at `max_cost: {self._model.max_cost:g}`. Its answers "
                    f"have cost {self._spent:.4g} and are kept; at least {len(keys):,} requests are left. "
                    "Raise `max_cost` to go on."
                )
            yield keys[:count]
            keys = keys[count:]


# Stopping before paying for a whole run of answers that are cut off or empty.

_ANSWERS_TO_JUDGE = 20
_USELESS_SHARE = 0.9
_ANY_SAMPLE = Sample(id="", image="", size=(1000, 1000))


class EarlyStop:
    def __init__(self, model: RequestBackend, keys: Container[str]) -> None:
        """`keys` are those of grounding requests: a caption that is cut off is still a caption."""
        self._model, self._keys = model, keys
        self._seen = self._cut_off = self._empty = 0

    def _is_unparsed(self, answer: Answer) -> bool:
        from refeval.parsing.parser import Parser  # most jobs meet no cut-off answer, and need no numpy

        return Parser(family=self._model.coordinate_family).read(answer, _ANY_SAMPLE).status == "unparsed"

    def note(self, answer: Answer) -> None:
        if answer.key not in self._keys or answer.error:
            return
        self._seen += 1
        if answer.is_cut_off:  # some models give their box and then ramble on
            self._cut_off += self._is_unparsed(answer)
        elif answer.is_empty:
            self._empty += 1

    def check(self, pending: int) -> None:
        useless = self._cut_off + self._empty
        if min(self._seen, pending) < _ANSWERS_TO_JUDGE or useless < _USELESS_SHARE * self._seen:
            return
        if self._cut_off >= self._empty:
            remedy = (
                "A model that thinks needs room: set `generation: {max_tokens: 8192}`, or turn its thinking "
                "off in `extra_body`. Answers that were whole are not requested again."
            )
        else:
            remedy = (
                "Check the server and its reasoning parser, then run with `--redo empty` (`redo: [empty]`)."
            )
        raise UserError(
            f"{self._model.name}: stopped with {pending:,} requests left, since {useless} of the first "
            f"{self._seen} answers are cut off or empty. {remedy} "
            "To go on all the same, set `allow_cut_off: true`."
        )


# Getting an answer for each key: from the journal where it is, else from the model.

# So many failures in a row mean that the model is down, not that some requests are bad.
_FAILURES_IN_A_ROW = 100


def check_failures(name: str, errors: Collection[str], requests: int, allowed: int) -> None:
    if len(errors) > allowed:
        commonest = "; ".join(f"{count:,} x {cause}" for cause, count in Counter(errors).most_common(3))
        raise UserError(
            f"{name}: {len(errors):,} of {requests:,} requests failed ({commonest}). "
            "The other answers are kept: run again to send only the rest, or set "
            f"`allow_failed: {len(errors)}` to score the failures as wrong."
        )


def describe_reuse(name: str, reused: Collection[Answer], pending: int = 0) -> str:
    message = f"{name}: {pending:,} requests to make, {len(reused):,} stored answers reused"
    if reused:
        urls = sorted({answer.url for answer in reused if answer.url}) or ["this model"]
        dates = sorted({(answer.date or "")[:10] for answer in reused})
        span = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
        message += f" (from {', '.join(urls[:3])}, {span}). If the weights changed, give a new `revision`"
    return message + "."


@dataclass
class Recalled:
    """What the journal can give for some keys."""

    answers: dict[str, Answer]
    inherited: dict[str, Answer]  # those among them that are stored under a lower token limit only
    replaced: dict[str, Answer]  # stored, but to be redone


def recall(journal: Journal, keys: Collection[str], redo: Collection[str] = ()) -> Recalled:
    stored = journal.recall(keys)
    replaced = {
        key: answer
        for key, answer in stored.items()
        if ("cut-off" in redo and answer.is_cut_off) or ("empty" in redo and answer.is_empty)
    }
    missing = {key for key in keys if key not in stored}
    inherited = journal.finished_within_lower_limit(missing) if missing else {}
    answers = {key: answer for key, answer in stored.items() if key not in replaced}
    return Recalled(answers | inherited, inherited, replaced)


@dataclass
class Runner:
    """Sends what one journal lacks, and stores each answer as it arrives."""

    name: str
    journal: Journal
    send: Callable[[Sequence[str], OnAnswer], None]
    allow_failed: int = 0
    redo: Collection[str] = ()
    budget: Budget | None = None
    early_stop: EarlyStop | None = None
    _answers: dict[str, Answer] = field(default_factory=dict)
    _replaced: dict[str, Answer] = field(default_factory=dict)

    def answer(self, keys: Collection[str]) -> dict[str, Answer]:
        """An answer or a failure for each key. They are sent in this order."""
        recalled = recall(self.journal, keys, self.redo)
        self._answers, self._replaced = recalled.answers, recalled.replaced
        pending = [key for key in keys if key not in self._answers]
        log.info("%s", describe_reuse(self.name, self._answers.values(), len(pending)))
        if recalled.inherited:
            with self.journal.appending() as store:
                for answer in recalled.inherited.values():
                    store(answer)
        if pending and self.early_stop:
            for answer in self._answers.values():
                self.early_stop.note(answer)
            self.early_stop.check(len(pending))
        while pending:
            with claiming(self.journal.folder, pending) as claim:
                self._take_newly_stored(claim.keys)
                if own := [key for key in claim.keys if key not in self._answers]:
                    self._send(own)
            if claim.rivals:
                log.info("%s: another job is sending the same requests. Waiting for its answers.", self.name)
                claim.wait_for_rivals()
            pending = [key for key in pending if key not in self._answers]
        return self._answers

    def _redo_count(self, key: str) -> int:
        return self._replaced[key].redo + 1 if key in self._replaced else 0

    def _take_newly_stored(self, keys: Sequence[str]) -> None:
        """Another job may have ended since the journal was read."""
        for key, answer in self.journal.recall(set(keys)).items():
            if answer.redo >= self._redo_count(key):
                self._answers[key] = answer

    def _send(self, keys: Sequence[str]) -> None:
        left, failures, failures_in_a_row = len(keys), 0, 0
        with self.journal.appending() as store, progress(self.name, len(keys), unit=" answers") as bar:

            def on_answer(answer: Answer) -> None:
                nonlocal left, failures, failures_in_a_row
                left -= 1
                self._answers[answer.key] = answer
                if answer.error is None:
                    failures_in_a_row = 0
                    answer.date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
                    answer.redo = self._redo_count(answer.key)
                    store(answer)
                    bar.update()
                    self._check_answer(answer, left)
                    return
                failures, failures_in_a_row = failures + 1, failures_in_a_row + 1
                bar.set_postfix_str(f"{failures:,} failed", refresh=False)
                if failures_in_a_row > max(_FAILURES_IN_A_ROW, self.allow_failed) and left:
                    raise UserError(
                        f"{self.name}: stopped after {failures_in_a_row} requests in a row failed "
                        f"({answer.error}). The answers so far are kept; run again to go on."
                    )

            for batch in self.budget.batches(keys) if self.budget else [keys]:
                self.send(batch, on_answer)
        if left > 0:
            raise UserError(f"{self.name}: the backend gave no answer for {left:,} of its requests.")

    def _check_answer(self, answer: Answer, left: int) -> None:
        if self.budget:
            self.budget.spend(answer)
        if self.early_stop:
            self.early_stop.note(answer)
            self.early_stop.check(left)

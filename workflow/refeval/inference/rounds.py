"""Inference goes in rounds: from a sample's answers so far, a strategy gives its next request."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from refeval.backends.base import RequestBackend
from refeval.core import journal_keys
from refeval.core.journal_keys import Retry
from refeval.core.protocols import MOST_TOKENS
from refeval.core.records import Answer, FollowUp, Prediction, Request, Round, Sample
from refeval.inference.journal import Journal
from refeval.inference.requests import with_key
from refeval.parsing.parser import Parser

# Gives the answers that it has, by their requests' keys.
Recall = Callable[[Collection[str]], Mapping[str, Answer]]


@dataclass(frozen=True, kw_only=True)
class Step:
    """How a later request differs from the sample's first."""

    follow_ups: tuple[FollowUp, ...] = ()


def standing(answers: Sequence[Answer]) -> list[Answer]:
    """One for each step: those that no retry has replaced."""
    return [answer for answer in answers if not answer.replaced]


@dataclass(frozen=True)
class Retries:
    """When the same request is made again, whatever the strategy."""

    more_room: bool = False  # the limit on an answer's length is ours, and gives way
    empty: bool = False
    multi_target: bool = False


@dataclass(frozen=True)
class Strategy:
    """The plain case: one request for a sample. A strategy never looks at a sample's truth."""

    parser: Parser
    retries: Retries = Retries()

    most_steps: ClassVar[int] = 1

    def next_step(self, sample: Sample, answers: Sequence[Answer]) -> Step | None:
        """`answers` has one for each request so far, and no failure."""
        return None

    def conclude(self, sample: Sample, answers: Sequence[Answer]) -> Prediction:
        """The prediction, once there is no next step."""
        return self.parser.read(answers[-1], sample)

    @property
    def asks_once(self) -> bool:
        return self.most_steps == 1 and not (self.retries.more_room or self.retries.empty)

    @cached_property
    def _plain_parser(self) -> Parser:
        """The authors' parser would take a draft in an unfinished thought for an answer."""
        return Parser(family=self.parser.family, task=self.parser.task)

    def is_unfinished(self, sample: Sample, answer: Answer) -> bool:
        """Whether the answer was cut off with nothing final in it. Some models give a box and ramble on."""
        if not answer.is_cut_off:
            return False
        is_list = self.retries.multi_target or self.parser.task == "mask"
        read = self._plain_parser.read(answer, sample)
        return read.status != "ok" or (is_list and read.caption is None)

    def retry(self, sample: Sample, answers: Sequence[Answer]) -> Retry | None:
        """Why the last request is made again, if it is. `answers` are those of all rounds so far."""
        last = answers[-1]
        if last.is_cut_off:
            has_more = self.retries.more_room and not (last.more_room or last.full_context)
            return "room" if has_more and self.is_unfinished(sample, last) else None
        if not (self.retries.empty and last.is_empty):
            return None
        tries = itertools.takewhile(lambda answer: answer.replaced, reversed(answers[:-1]))
        is_first = all(answer.is_cut_off for answer in tries)
        return "empty" if is_first and self._plain_parser.read(last, sample).status == "unparsed" else None

    def allows(self, sample: Sample, earlier: Sequence[Answer], last: Answer | None) -> bool:
        """Whether these are the rounds that it makes: none too many, and no step left out."""
        answers = [*earlier, last]
        for count, (answer, following) in enumerate(itertools.pairwise(answers), 1):
            if answer is None or answer.error:
                return False
            retry = self.retry(sample, earlier[:count])
            if answer.replaced != bool(retry) or not (
                retry or self.next_step(sample, standing(earlier[:count]))
            ):
                return False
            if retry == "room" and following and not (following.more_room or following.error):
                return False
        if last is None or last.error:
            return True
        return not last.replaced and self.next_step(sample, standing([*earlier, last])) is None

    def predict(self, sample: Sample, rounds: Sequence[Round]) -> Prediction:
        """With the tokens and the time of all rounds."""
        last = rounds[-1].answer
        answers = [each.answer for each in rounds if each.answer]
        if last is None or last.error:
            prediction = self.parser.read(last, sample)
        else:
            prediction = self.conclude(sample, standing(answers))
        prediction.full_context = bool(prediction.cut_off and last and last.full_context)
        if len(rounds) > 1:
            prompt = sum(answer.prompt_tokens or 0 for answer in answers)
            completion = sum(answer.completion_tokens or 0 for answer in answers)
            prediction.tokens = (prompt, completion) if prompt or completion else None
            prediction.seconds = sum(answer.seconds or 0 for answer in answers) or None
        return prediction


@dataclass(frozen=True, kw_only=True)
class AskAgain(Strategy):
    """Where nothing can be read from the first answer, the conversation goes on with one more message."""

    message: str

    name: ClassVar[str] = "ask-again"
    most_steps: ClassVar[int] = 2

    def next_step(self, sample: Sample, answers: Sequence[Answer]) -> Step | None:
        if len(answers) > 1 or self.parser.read(answers[0], sample).status != "unparsed":
            return None
        return Step(follow_ups=(FollowUp(answers[0].text or "", self.message),))


class Question(NamedTuple):
    """A sample that a model is to be asked about."""

    sample: Sample
    request: Request  # the first
    strategy: Strategy


def retried(request: Request, retry: Retry) -> Request:
    max_tokens = MOST_TOKENS if retry == "room" else request.max_tokens
    return replace(request, key=journal_keys.retry_key(request.key, retry), max_tokens=max_tokens)


class Exchange:
    """One question's rounds so far, and the request that comes next."""

    __slots__ = ("_model", "answered", "is_retry", "question", "request")

    def __init__(self, model: RequestBackend, question: Question) -> None:
        self._model, self.question = model, question
        self.answered: list[Round] = []
        self.request: Request | None = question.request
        self.is_retry = False

    @property
    def rounds(self) -> list[Round]:
        """They end with no answer at a request that is still to be made."""
        return [*self.answered, Round(self.request, None)] if self.request else self.answered

    @property
    def steps_to_follow(self) -> int:
        """The most that can come after the next request's."""
        done = standing([each.answer for each in self.answered if each.answer])
        return self.question.strategy.most_steps - len(done) - 1

    @property
    def may_start_with_room(self) -> bool:
        return self.question.strategy.retries.more_room and not self.is_retry

    def next_keys(self) -> list[str]:
        """Those whose answer will do next. A model that always needs more room is given it at once."""
        if self.request is None:
            return []
        key = self.request.key
        return [key, journal_keys.retry_key(key, "room")] if self.may_start_with_room else [key]

    def advance(self, found: Mapping[str, Answer], is_stale: Callable[[Answer], bool] | None = None) -> bool:
        """Go on by one round, if its answer is among those found. A stale one cannot end a step."""
        key = next((key for key in self.next_keys() if key in found), None)
        if self.request is None or key is None:
            return False
        if key != self.request.key:
            self.request, self.is_retry = retried(self.request, "room"), True
        (sample, first, strategy), request, answer = self.question, self.request, found[key]
        answers = [*(each.answer for each in self.answered if each.answer), answer]
        retry = None if answer.error else strategy.retry(sample, answers)
        if is_stale and not (retry or answer.error) and is_stale(answer):
            return False

        self.answered.append(Round(request, replace(answer, replaced=True) if retry else answer))
        self.request, self.is_retry = None, retry is not None
        if retry:
            self.request = retried(request, retry)
        elif not answer.error and (step := strategy.next_step(sample, standing(answers))):
            self.request = with_key(self._model, replace(first, follow_ups=step.follow_ups))
        return True


def replay(
    exchanges: Sequence[Exchange], recall: Recall, is_stale: Callable[[Answer], bool] | None = None
) -> list[Exchange]:
    """Take each as far as there are answers. Gives those that still have a request to make."""
    moving = [exchange for exchange in exchanges if exchange.request]
    while moving:
        found = recall({key for exchange in moving for key in exchange.next_keys()})
        moving = [exchange for exchange in moving if exchange.advance(found, is_stale) and exchange.request]
    return [exchange for exchange in exchanges if exchange.request]


def stored_rounds(
    model: RequestBackend,
    questions: Sequence[Question],
    journal: Journal,
    failures: Mapping[str, Answer] | None = None,
) -> list[list[Round]]:
    """As far as the journal has them. It holds no failure, so those are given by their keys."""
    exchanges = [Exchange(model, question) for question in questions]
    replay(exchanges, lambda keys: {**(failures or {}), **journal.recall(keys)})
    return [exchange.rounds for exchange in exchanges]

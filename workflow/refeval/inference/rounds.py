"""Inference goes in rounds: from a sample's answers so far, a strategy gives its next request."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from refeval.backends.base import RequestBackend
from refeval.core import journal_keys
from refeval.core.errors import UserError
from refeval.core.journal_keys import Retry
from refeval.core.protocols import MOST_TOKENS
from refeval.core.records import Answer, Request, Round, Sample
from refeval.inference.journal import Journal
from refeval.inference.requests import Renderer, with_key
from refeval.parsing.parser import Parser
from refeval.strategies.base import Retries, Step, Strategy, standing

# Gives the answers that it has, by their requests' keys.
Recall = Callable[[Collection[str]], Mapping[str, Answer]]


class Question(NamedTuple):
    """A sample that a model is to be asked about."""

    sample: Sample
    request: Request  # the first
    strategy: Strategy
    renderer: Renderer | None = None  # for a strategy that crops


def bare_question(model: RequestBackend, request: Request, *, more_room: bool = False) -> Question:
    """For a request that belongs to no sample, and whose answer is not scored."""
    strategy = Strategy(Parser(family=model.coordinate_family), Retries(more_room=more_room))
    return Question(Sample(id=request.id, image="", size=request.size), request, strategy)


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
        """If a request is still to be made, it is the last round, with no answer."""
        return [*self.answered, Round(self.request, None)] if self.request else self.answered

    @property
    def steps_to_follow(self) -> int:
        """How many steps may follow the next request, at most."""
        done = standing([each.answer for each in self.answered if each.answer])
        return self.question.strategy.most_steps - len(done) - 1

    @property
    def may_start_with_room(self) -> bool:
        return self.question.strategy.retries.more_room and not self.is_retry

    def next_keys(self) -> list[str]:
        """The keys that can answer the next request: its own, or that of its retry with more tokens."""
        if self.request is None:
            return []
        key = self.request.key
        return [key, journal_keys.retry_key(key, "room")] if self.may_start_with_room else [key]

    def advance(self, found: Mapping[str, Answer], is_stale: Callable[[Answer], bool] | None = None) -> bool:
        """Go on by one round if its answer is in `found`. A stale one counts only if a retry follows."""
        key = next((key for key in self.next_keys() if key in found), None)
        if self.request is None or key is None:
            return False
        if key != self.request.key:
            self.request, self.is_retry = retried(self.request, "room"), True
        sample, strategy = self.question.sample, self.question.strategy
        request, answer = self.request, found[key]
        answers = [*(each.answer for each in self.answered if each.answer), answer]
        retry = None if answer.error else strategy.retry(sample, answers)
        if is_stale and not (retry or answer.error) and is_stale(answer):
            return False

        self.answered.append(Round(request, replace(answer, replaced=True) if retry else answer))
        self.request, self.is_retry = None, retry is not None
        if retry:
            self.request = retried(request, retry)
        elif not answer.error and (step := strategy.step_after(sample, answers)):
            self.request = self._request_for(step)
        return True

    def _request_for(self, step: Step) -> Request:
        sample, request, strategy, renderer = self.question
        if step.window and step.crop_size:
            if not (renderer and strategy.crops):
                raise UserError(f"The strategy {strategy.name} asks for a window, so it must set `crops`.")
            request = renderer.on_crop(sample, request, step.window, step.crop_size)
        return with_key(self._model, replace(request, follow_ups=step.follow_ups))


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
    """Each question's rounds, as far as the journal has them. It stores no `failures`, so they are given."""
    exchanges = [Exchange(model, question) for question in questions]
    replay(exchanges, lambda keys: {**(failures or {}), **journal.recall(keys)})
    return [exchange.rounds for exchange in exchanges]

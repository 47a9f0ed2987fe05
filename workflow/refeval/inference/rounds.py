"""Inference goes in rounds: from a sample's answers so far, a strategy gives its next request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from refeval.backends.base import RequestBackend
from refeval.core.records import Answer, FollowUp, Prediction, Request, Round, Sample
from refeval.inference.journal import Journal
from refeval.inference.requests import with_key
from refeval.parsing.parser import Parser

# Gives the answers that it has or can get, by their requests' keys.
Ask = Callable[[Sequence[Request]], Mapping[str, Answer]]


@dataclass(frozen=True)
class Strategy:
    """The plain case: one request for a sample. A strategy never looks at a sample's truth."""

    parser: Parser

    most_rounds: ClassVar[int] = 1

    def asks_again(self, sample: Sample, answers: Sequence[Answer]) -> bool:
        return False

    def next_request(self, request: Request, answers: Sequence[Answer]) -> Request:
        """The request after this one, where `asks_again` says so. It gets its key afterwards."""
        raise NotImplementedError

    def predict(self, sample: Sample, rounds: Sequence[Round]) -> Prediction:
        """The last answer as it is read, with the tokens and the time of all rounds."""
        prediction = self.parser.read(rounds[-1].answer, sample)
        if len(rounds) > 1:
            answers = [each.answer for each in rounds if each.answer]
            prompt = sum(answer.prompt_tokens or 0 for answer in answers)
            completion = sum(answer.completion_tokens or 0 for answer in answers)
            prediction.tokens = (prompt, completion) if prompt or completion else None
            prediction.seconds = sum(answer.seconds or 0 for answer in answers) or None
        return prediction


@dataclass(frozen=True)
class AskAgain(Strategy):
    """Where nothing can be read from the first answer, the conversation goes on with one more message."""

    message: str

    name: ClassVar[str] = "ask-again"
    most_rounds: ClassVar[int] = 2

    def asks_again(self, sample: Sample, answers: Sequence[Answer]) -> bool:
        return len(answers) == 1 and self.parser.read(answers[0], sample).status == "unparsed"

    def next_request(self, request: Request, answers: Sequence[Answer]) -> Request:
        return replace(request, follow_ups=(FollowUp(answers[0].text or "", self.message),))


class Question(NamedTuple):
    """A sample that a model is to be asked about."""

    sample: Sample
    request: Request  # the first
    strategy: Strategy


def in_rounds(model: RequestBackend, questions: Sequence[Question], ask: Ask) -> list[list[Round]]:
    """Each question's rounds. They end early, with no answer, at a request that `ask` leaves out."""
    rounds: list[list[Round]] = [[] for _ in questions]
    pending = {number: question.request for number, question in enumerate(questions)}
    while pending:
        found, following = ask(list(pending.values())), {}
        for number, request in pending.items():
            sample, _, strategy = questions[number]
            rounds[number].append(Round(request, found.get(request.key)))
            answers = [each.answer for each in rounds[number] if each.answer]
            if request.key in found and strategy.asks_again(sample, answers):
                following[number] = with_key(model, strategy.next_request(request, answers))
        pending = following
    return rounds


def stored_rounds(
    model: RequestBackend,
    questions: Sequence[Question],
    journal: Journal,
    failures: Mapping[str, Answer] | None = None,
) -> list[list[Round]]:
    """As far as the journal has them. It holds no failure, so those are given by their keys."""

    def recall(requests: Sequence[Request]) -> dict[str, Answer]:
        return {**(failures or {}), **journal.recall({request.key for request in requests})}

    return in_rounds(model, questions, recall)

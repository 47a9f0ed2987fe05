"""What a strategy is: from a sample's answers so far, it gives the next request or the prediction."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from refeval.core import images
from refeval.core.config_keys import NOT_A_KEY, values_of
from refeval.core.geometry import Size, Window
from refeval.core.journal_keys import Retry
from refeval.core.records import Answer, FollowUp, Prediction, Round, Sample
from refeval.parsing.parser import Parser


@dataclass(frozen=True, kw_only=True)
class Step:
    """How a request differs from the sample's first."""

    follow_ups: tuple[FollowUp, ...] = ()  # further turns of the conversation
    window: Window | None = None  # the part of the image that is sent, as an image of its own
    size: Size | None = None  # of that image, before the model's pixel limits; by default the window's

    @property
    def crop_size(self) -> Size | None:
        if self.window is None:
            return None
        left, top, right, bottom = self.window
        return self.size or (right - left, bottom - top)


class Look(NamedTuple):
    """A step that has been answered."""

    step: Step
    answer: Answer
    prediction: Prediction  # in pixels of the whole image


def standing(answers: Sequence[Answer]) -> list[Answer]:
    """The answers that no retry has replaced, and so one for each step."""
    return [answer for answer in answers if not answer.replaced]


@dataclass(frozen=True)
class Retries:
    """When the same request is made again, whatever the strategy."""

    more_room: bool = False  # the limit on an answer's length is ours, and gives way
    empty: bool = False
    multi_target: bool = False


@dataclass(frozen=True)
class Strategy:
    """The plain case is one request for a sample. A subclass's fields are its config keys."""

    parser: Parser = field(metadata=NOT_A_KEY)
    retries: Retries = field(default=Retries(), metadata=NOT_A_KEY)

    name: ClassVar[str] = ""  # in a config
    crops: ClassVar[bool] = False  # its steps have windows, so it takes only boxes and points
    follows_up: ClassVar[bool] = False  # its steps have further turns, which not every backend can send
    takes_every_step: ClassVar[bool] = False  # nearly always, so an estimate counts them all

    @classmethod
    def check(cls, stated: Mapping[str, Any]) -> None:
        """Raise ConfigError for a mistake in the keys that their schema cannot see."""

    @property
    def most_steps(self) -> int:
        """The first included."""
        return 1

    def next_step(self, size: Size, looks: Sequence[Look]) -> Step | None:
        """The next request for an image of this size. It is replayed, so it may use only its arguments."""
        return None

    def conclude(self, looks: Sequence[Look]) -> Prediction:
        """The prediction, once there is no next step."""
        return looks[-1].prediction

    def method(self) -> str:
        """Its sentence in the methods paragraph."""
        return f"Samples were asked up to {self.most_steps} times, by the strategy {self}"

    def __str__(self) -> str:
        """As the signature has it."""
        values = [
            f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
            for key, value in values_of(self).items()
        ]
        return f"{self.name}({','.join(values)})" if values else self.name

    # The rest is the same for every strategy.

    @property
    def asks_once(self) -> bool:
        return self.most_steps == 1 and not (self.retries.more_room or self.retries.empty)

    def _read(self, sample: Sample, step: Step, answer: Answer) -> Prediction:
        if not (step.window and (size := step.crop_size)):
            return self.parser.read(answer, sample)
        crop = Sample(id=sample.id, image=sample.image, size=size, expression=sample.expression)
        prediction, (left, top, right, bottom) = self.parser.read(answer, crop), step.window

        def back(x: float, y: float) -> tuple[float, float]:
            return left + x / size[0] * (right - left), top + y / size[1] * (bottom - top)

        boxes = tuple((*back(x1, y1), *back(x2, y2)) for x1, y1, x2, y2 in prediction.boxes)
        points = tuple(itertools.starmap(back, prediction.points))
        return replace(prediction, boxes=boxes, points=points, mask=None)

    def looks(self, sample: Sample, answers: Sequence[Answer]) -> list[Look]:
        """The steps so far with their answers, from the answers of all rounds."""
        looks: list[Look] = []
        for answer in standing(answers):
            step = self.next_step(images.answer_frame(sample), looks) if looks else Step()
            if step is None:
                break
            looks.append(Look(step, answer, self._read(sample, step, answer)))
        return looks

    def step_after(self, sample: Sample, answers: Sequence[Answer]) -> Step | None:
        if len(standing(answers)) >= self.most_steps:
            return None
        return self.next_step(images.answer_frame(sample), self.looks(sample, answers))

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
            if answer.replaced != bool(retry) or not (retry or self.step_after(sample, earlier[:count])):
                return False
            if retry == "room" and following and not (following.more_room or following.error):
                return False
        if last is None or last.error:
            return True
        return not last.replaced and self.step_after(sample, [*earlier, last]) is None

    def predict(self, sample: Sample, rounds: Sequence[Round]) -> Prediction:
        """The sample's prediction, with the tokens and the time of all its rounds."""
        last = rounds[-1].answer
        answers = [each.answer for each in rounds if each.answer]
        if last is None or last.error or len(rounds) == 1 == self.most_steps:
            prediction = self.parser.read(last, sample)
        else:
            prediction = self.conclude(self.looks(sample, answers))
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

    message: str = field(metadata=NOT_A_KEY)  # the benchmark's authors'

    name: ClassVar[str] = "ask-again"
    follows_up: ClassVar[bool] = True

    @property
    def most_steps(self) -> int:
        return 2

    def next_step(self, size: Size, looks: Sequence[Look]) -> Step | None:
        if looks[0].prediction.status != "unparsed":
            return None
        return Step(follow_ups=(FollowUp(looks[0].answer.text or "", self.message),))

    def method(self) -> str:
        return "Where no answer could be read, the authors' second request was sent"

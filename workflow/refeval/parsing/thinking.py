"""Telling a model's answer from the thinking that led to it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from refeval.core.errors import UserError, excerpt
from refeval.core.records import Answer
from refeval.parsing.cleaning import clean

Span = tuple[int, int]

_THINK = r"(?:[a-z]{1,16}+[_:])?(?:think|thinking|thoughts?|reason|reasoning|analysis|scratchpad)"
_MARK = re.compile(
    rf"""
    (?P<open><{_THINK}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis|<\|channel>)
    | (?P<close></{_THINK}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>
        |<channel\|>)
    | (?P<answer><answer>(?!\ *+(?:tags?\b|and\b|\.\.\.|</answer>)))  # not a mention of the format
    | (?P<answer_end></answer>)
    # Inside a JSON string, value or key, a tag is only text.
    | "\s*+:\s*+"(?:[^"\\\n]++|\\.)*+(?="\s*+[,}}\]])
    | '\s*+:\s*+'(?:[^'\\\n]++|\\.)*+(?='\s*+[,}}\]])
    | "</?\w++>(?="\s*+:)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MARK_START = re.compile(r"""["'<\[◁]""")
_ANY_TAG = re.compile(
    r"<(?:/?(?:[a-z]{1,16}+[_:])?(?:th|rea|an|scr)|\|(?:begin_of_t|end_of_t|cha)|cha)|\[/?THINK|◁",
    re.IGNORECASE,
)
_FINAL_ANSWER = re.compile(r"final[ _]answer\**+(?: is\b|\ ?:|\n)|最终答案", re.IGNORECASE)
# An agent's turn, or Gemma 4's channel when the server drops its tokens.
_THOUGHT = re.compile(
    r"[\s#*]*+(?:(?:thoughts?|thinking|reasoning|observation)\**+:|thought\n)", re.IGNORECASE
)
_ACTION = re.compile(r"(?<![a-z])(?:Action|Answer|ACTION|ANSWER)\**+:")
_CODE = re.compile(r"## ?Code:")
_FENCED = re.compile(r"```(?:[^`]++|`(?!``))*+```")
_NOT_WORDS = re.compile(r"""```\w*+|<[^<>]{1,40}+>|"[^"\n]{0,200}+"|\w++[=(]""")
_PROSE = re.compile(r"(?<![^\W\d])[^\W\d]++(?:[ ,.'?!\n]++[^\W\d]++){2}|[\u4e00-\u9fff]{6}")
_FIRST_SHAPE = re.compile(r"```|[\[{]|\(\s?[-\d.]|<(?:\d|loc|patch|point|b?box|\|box|\|det)|\d,\s?\d|\Z")
_DOUBT = re.compile(
    r"\b(?:wait|hm+|maybe|perhaps|let me|let's|candidates?|(?:may|might|could) be|the user)\b"
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\u3002")
_CLAUSE_END = re.compile(r"[.,\n\u3002]")
_INTRODUCTION = re.compile(r"\s*+(?:\w++[!.,] )?[^.!?:\n]*+:\s*+")
_EXCERPT = 4_000  # characters in which prose is looked for
_MOST_SECTIONS = 8  # counted from the end


class Parts(NamedTuple):
    """Where the answer may be, likeliest first."""

    spans: Iterable[Span]
    unfinished: bool = False  # the thinking never ends


def _is_prose(text: str) -> bool:
    return _PROSE.search(_NOT_WORDS.sub("|", clean(text[:_EXCERPT]))) is not None


def _deliberates(text: str) -> bool:
    return _DOUBT.search(_NOT_WORDS.sub("|", clean(text[:_EXCERPT])).lower()) is not None


def _reads_as_thinking(text: str) -> bool:
    """Prose before the first shape, other than its label or "Here are the boxes:"; or doubts after it."""
    if _deliberates(text):
        return True
    text = clean(text[:_EXCERPT])
    shape = _FIRST_SHAPE.search(text)
    lead, rest = (text[: shape.start()], text[shape.start() :]) if shape else (text, "")
    is_label = lead[-1:].isalnum() and not _CLAUSE_END.search(lead)
    if rest and (is_label or not lead):
        return False
    if rest and _is_prose(rest):
        return True
    return _is_prose(lead) and not (rest and _INTRODUCTION.fullmatch(lead))


def _final_answer(text: str, start: int, end: int) -> list[Span]:
    """Thinking can end in its answer. One that it goes on to discuss is only a draft."""
    heading = max((found.end() for found in _FINAL_ANSWER.finditer(text, start, end)), default=0)
    return [(heading, end)] if heading and not _is_prose(text[heading:end]) else []


def _after_thought(text: str, start: int, end: int) -> list[Span]:
    """Where the answer may be, if the thinking has a heading in place of tags."""
    if not (thought := _THOUGHT.match(text, start, end)):
        return [(start, end)]
    if action := _CODE.search(text, thought.end(), end) or _ACTION.search(text, thought.end(), end):
        return [(action.start(), end)]
    last_fence = max((found.start() for found in _FENCED.finditer(text, start, end)), default=0)
    last_line = text.rfind("\n", start, start + len(text[start:end].rstrip())) + 1
    continues_a_list = text[:last_line].rstrip().endswith((",", ")", "]", "}"))
    stands_alone = not continues_a_list and not _is_prose(text[last_line:end])
    conclusion = last_fence or (last_line if stands_alone else 0)
    return [(conclusion, end), (start, end)] if conclusion > start else [(start, end)]


def _without_tags(text: str, may_be_thinking: bool) -> Parts:
    spans = _after_thought(text, 0, len(text))
    has_acted = len(spans) == 1 and spans[0][0] > 0
    if may_be_thinking and not has_acted and _reads_as_thinking(text):
        return Parts(_final_answer(text, 0, len(text)), unfinished=True)
    return Parts(spans)


class _Section(NamedTuple):
    """The text between two thinking tags."""

    start: int
    end: int
    opened: bool  # by a tag that begins thinking
    closed: bool  # by one that ends it
    answer: Span | None  # what its last <answer> tag holds
    ends_in_answer: bool


def _marks(text: str) -> Iterator[re.Match[str]]:
    """As `_MARK.finditer` gives them, which would try the whole pattern at each letter of a long thought."""
    end = 0
    for start in _MARK_START.finditer(text):
        if start.start() >= end and (mark := _MARK.match(text, start.start())):
            end = mark.end()
            yield mark


def _sections(text: str) -> Iterator[_Section]:
    start, opened = 0, False
    answer_start = answer_end = after_answer = None
    for mark in chain(_marks(text), [None]):
        kind, here = (mark.lastgroup, mark.start()) if mark else ("end", len(text))
        if mark and kind == "answer":
            answer_start, answer_end, after_answer = mark.end(), None, None
        elif mark and kind == "answer_end":
            if answer_start and not answer_end:
                answer_end, after_answer = here, mark.end()
        elif kind:
            answer = (answer_start, answer_end or here) if answer_start else None
            if not mark or text[start:here].strip():
                is_last = not text[after_answer or here : here].strip()
                yield _Section(start, here, opened, kind == "close", answer, bool(answer) and is_last)
            start, opened = mark.end() if mark else here, kind == "open"
            answer_start = answer_end = after_answer = None


def _earlier_answers(text: str, sections: list[_Section], last: _Section) -> Iterator[Span]:
    """Finished answers that a stray closing tag, or more thinking, came after."""
    for start, end, opened, closed, answer, ends_in_answer in reversed(sections):
        # Before a first closing tag there is thinking whose opening tag was in the prompt, or a plain answer.
        is_thinking = opened
        if closed and start == 0:
            words = text[:end]
            is_long = len(_SENTENCE_END.findall(words[:_EXCERPT])) > 1 and _reads_as_thinking(words)
            is_thinking = is_long or _deliberates(words) or _is_prose(text[last.start :])
        if answer and (ends_in_answer or not is_thinking):
            yield answer
        else:
            yield from _final_answer(text, start, end) if is_thinking else [(start, end)]


def find_answer(text: str, *, may_be_thinking: bool = False) -> Parts:
    """`may_be_thinking`: the token limit ended the text, whose opening tag may have been in the prompt."""
    if not _ANY_TAG.search(text):
        return _without_tags(text, may_be_thinking)
    *before, last = deque(_sections(text), maxlen=_MOST_SECTIONS)
    if last.start == 0 and not last.answer:
        return _without_tags(text, may_be_thinking)
    earlier = _earlier_answers(text, before, last)
    if last.opened and not last.answer:
        return Parts(chain(_final_answer(text, last.start, last.end), earlier), unfinished=True)
    # Models forget the closing tag and go straight to the answer.
    rest = [] if last.opened else _after_thought(text, last.start, last.end)
    return Parts(chain([last.answer] if last.answer else [], rest, earlier))


def strip_thinking(text: str) -> str | None:
    """The answer without its thinking or <answer> tags. None if the thinking never ends."""
    spans, unfinished = find_answer(text)
    answers = (text[start:end].strip() for start, end in spans)
    return next(filter(None, answers), None if unfinished else "")


class Tag(NamedTuple):
    opens: bool
    end: int


def thinking_tags(text: str) -> Iterator[Tag]:
    """The tags that begin or end a thought."""
    marks = _marks(text) if _ANY_TAG.search(text) else ()
    return (
        Tag(mark.lastgroup == "open", mark.end()) for mark in marks if mark.lastgroup in ("open", "close")
    )


def signs_of_unfinished_thought(text: str) -> int:
    """How many of two it shows: it ends in mid-sentence, and it deliberates."""
    last = text.rstrip()[-1:]
    is_long = len(text) > _EXCERPT
    return (last.isalpha() or last == ",") + (
        _deliberates(text) or (is_long and _deliberates(text[-_EXCERPT:]))
    )


# Answers that come without a word on why they ended, as from a trainer or a file.

_THINKING_MODEL = re.compile(r"(?<!no)(?<!no[-_])(?<!non[-_])think|qvq", re.IGNORECASE)
_LEAST_CLOSED_SHARE = 0.1  # a model that does not think may still write a stray closing tag


@dataclass
class Thinking:
    """What is known of whether a model's chat template opens its thought."""

    stated: bool | None = None
    model: str = ""
    answers: int = 0
    closed: int = 0  # of those, how many end a thought that they did not begin
    opened: int = 0  # and how many begin their own

    def __post_init__(self) -> None:
        if not isinstance(self.stated, bool | None):
            raise UserError(f"thinking: must be True or False, not {excerpt(self.stated)}.")

    def learn_from(self, answers: Iterable[Answer]) -> None:
        for answer in answers:
            first = next(thinking_tags(answer.text or ""), None)
            self.answers += 1
            self.opened += bool(first and first.opens)
            self.closed += bool(answer.reasoning or (first and not first.opens))

    @property
    def _signs_needed(self) -> int:
        """How many signs of an unfinished thought a text must show. A model's name alone proves little."""
        if self.closed > self.opened and self.closed >= _LEAST_CLOSED_SHARE * self.answers:
            return 0
        return 1 if _THINKING_MODEL.search(self.model) else 2

    def marked(self, answer: Answer, is_opened: bool = False) -> Answer:
        """The answer as an evaluation would have it, which reads nothing from an unfinished thought.

        `is_opened` says that its prompt left a thought open.
        """
        text = answer.text
        if not text or answer.reasoning or self.stated is False:
            return answer
        if self.stated or is_opened:
            return answer if any(thinking_tags(text)) else replace(answer, text="<think>" + text)
        if answer.finish_reason is not None or signs_of_unfinished_thought(text) < self._signs_needed:
            return answer
        is_unfinished = find_answer(text, may_be_thinking=True).unfinished
        return replace(answer, finish_reason="length") if is_unfinished else answer

"""A trainer's completions as answers: which of them were cut off, and which of those in mid-thought.

A server says why an answer ended. A trainer may pass only the text, and if the chat template opened
`<think>` in the prompt, then no tag shows that a box in that text is only a draft.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from refeval.api.inputs import completion_text, is_chat, last_reply
from refeval.core.errors import UserError, excerpt
from refeval.core.records import Answer
from refeval.parsing.thinking import find_answer, signs_of_unfinished_thought, thinking_tags

ENDING_FIELDS = ("finish_reason", "is_truncated")

_THINKING_MODEL = re.compile(r"(?<!no)(?<!no[-_])(?<!non[-_])think|qvq", re.IGNORECASE)
_LEAST_CLOSED_SHARE = 0.1  # a model that does not think may still write a stray closing tag
_PROMPT_END = 40  # characters


def rollout(completion: object, finish_reason: object = None, is_truncated: object = None) -> Answer:
    reply = last_reply(completion) if is_chat(completion) else {}
    reasoning = reply.get("reasoning_content") or reply.get("reasoning") or reply.get("thinking")
    return Answer(
        text=completion_text(completion),
        reasoning=reasoning if isinstance(reasoning, str) else None,
        finish_reason=ending(finish_reason, is_truncated),
    )


def ending(finish_reason: object = None, is_truncated: object = None) -> str | None:
    """One `finish_reason` from either way of saying it."""
    if not isinstance(finish_reason, str | None):
        raise UserError(f"finish_reason: {excerpt(finish_reason)} is not text, such as 'length' or 'stop'.")
    if is_truncated not in (None, True, False):
        raise UserError(f"is_truncated: {excerpt(is_truncated)} is not True or False.")
    if is_truncated:
        return "length"
    return finish_reason or (None if is_truncated is None else "stop")


def opens_thinking(prompt: object) -> bool:
    """Whether a prompt, or the assistant's message that a chat ends with, leaves a thought open."""
    if isinstance(prompt, list | tuple) and is_chat(prompt):
        prompt = completion_text(prompt[-1:])
    if not isinstance(prompt, str):
        return False
    last_word = prompt.rstrip()[-_PROMPT_END:]
    return any(tag.opens and tag.end == len(last_word) for tag in thinking_tags(last_word))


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
        """In a text's own wording. A name proves little, since the caller may have cut the thought away."""
        if self.closed > self.opened and self.closed >= _LEAST_CLOSED_SHARE * self.answers:
            return 0
        return 1 if _THINKING_MODEL.search(self.model) else 2

    def marked(self, answer: Answer, prompt: object = None) -> Answer:
        """The answer as an evaluation would have it, which reads nothing from an unfinished thought."""
        text = answer.text
        if not text or answer.reasoning or self.stated is False:
            return answer
        if self.stated or opens_thinking(prompt):
            return answer if any(thinking_tags(text)) else replace(answer, text="<think>" + text)
        if answer.finish_reason is not None or signs_of_unfinished_thought(text) < self._signs_needed:
            return answer
        is_unfinished = find_answer(text, may_be_thinking=True).unfinished
        return replace(answer, finish_reason="length") if is_unfinished else answer

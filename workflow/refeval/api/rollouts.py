"""A trainer's completions as answers: which of them were cut off, and which of those in mid-thought.

A server says why an answer ended. A trainer may pass only the text, and if the chat template opened
`<think>` in the prompt, then no tag shows that a box in that text is only a draft.
"""

from refeval.api.inputs import completion_text, is_chat, last_reply
from refeval.core.errors import UserError, excerpt
from refeval.core.records import Answer
from refeval.parsing.thinking import thinking_tags

ENDING_FIELDS = ("finish_reason", "is_truncated")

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

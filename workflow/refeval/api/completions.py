"""A model's completions, as trainers and chat templates hold them: their text, and how they ended.

A server says why an answer ended. A trainer may pass only the text, and if the chat template opened
`<think>` in the prompt, then no tag shows that a box in that text is only a draft.
"""

import json
from collections.abc import Mapping
from typing import Any

from refeval.api.inputs import is_chat, is_message
from refeval.core.errors import UserError, excerpt
from refeval.core.records import Answer
from refeval.parsing.thinking import thinking_tags

ENDING_FIELDS = ("finish_reason", "is_truncated")

_PROMPT_END = 40  # characters


Completion = str | Mapping[str, Any] | list[Mapping[str, Any]] | None


def _message_text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list | tuple):
        content = "".join((part.get("text") or "") if isinstance(part, Mapping) else part for part in content)
    # A trainer moves a GUI agent's click out of the text, where the model wrote it in these tags.
    calls = (call.get("function", call) for call in message.get("tool_calls") or ())
    return str(content) + "".join(f"<tool_call>{_call_text(call)}</tool_call>" for call in calls)


def _call_text(call: Mapping[str, Any]) -> str:
    arguments = call.get("arguments")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
    return f'{{"name": {json.dumps(call.get("name"))}, "arguments": {written}}}'


def last_reply(completion: object) -> Mapping[str, Any]:
    """Of a chat, the assistant's last message. A prompt's example is never read."""
    messages: Any = completion if isinstance(completion, list | tuple) else [completion]
    if not all(map(is_message, messages)):
        raise UserError(
            f"{excerpt(completion)} is neither text nor chat messages. Decode the model's tokens first."
        )
    replies = [message for message in messages if message.get("role", "assistant") == "assistant"]
    return replies[-1] if replies else {}


def completion_text(completion: object) -> str:
    """Plain text as it is, or that of a chat's last reply."""
    if isinstance(completion, str):
        return completion
    return "" if completion is None else _message_text(last_reply(completion))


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

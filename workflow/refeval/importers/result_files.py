"""The rows of result files that other scripts write, and what they imply about how to score them."""

import json
from collections.abc import Mapping
from typing import Any

from refeval.core.errors import UserError
from refeval.core.records import Answer
from refeval.files.answers import stated_error, with_details
from refeval.files.shapes import structured, to_numbers

Fields = Mapping[str, Any]


def content_text(content: Any) -> str | None:
    """A message's content is text, or a list of parts."""
    if isinstance(content, list):
        return "".join(
            content_text(part.get("text") if isinstance(part, dict) else part) or "" for part in content
        )
    return content if isinstance(content, str) else None


def is_click_log(fields: Fields) -> bool:
    """ScreenSpot-Pro's script, and the many that are copied from it."""
    return "pred" in fields and ("prompt_to_evaluate" in fields or {"correctness", "bbox"} <= fields.keys())


def click_fields(fields: Fields, task: str) -> dict[str, Any]:
    """`pred` is in pixels. The raw answer may be one step of several, so it is kept but not read."""
    if task != "point":
        raise UserError(f"this log holds points, which the task {task} cannot score. Use the task point.")
    if not (point := structured(fields["pred"])):
        return {"answer": None}
    return {"points": [to_numbers(point)], "answer": fields.get("raw_response")}


def is_batch_output(fields: Fields) -> bool:
    """A line of the output or the error file of OpenAI's Batch API, or of vLLM's `run-batch`."""
    return "custom_id" in fields and "response" in fields and not isinstance(fields["response"], str)


def is_chat_reply(value: object) -> bool:
    """A server's whole reply, saved in place of its text."""
    return isinstance(value, Mapping) and ("choices" in value or value.get("object") == "response")


def _chat_choice(choice: Fields) -> tuple[str | None, dict[str, Any]]:
    message = choice.get("message") or {"content": choice.get("text")}
    content = message.get("content")
    calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    # EvalScope keeps the reasoning as a part of the content.
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    reasoning = content_text([part.get("reasoning") for part in parts])
    text = content_text([content, *calls] if calls else content)
    return text, {"reasoning": reasoning, **message, **choice}


def chat_answer(body: Fields) -> Answer:
    """From a chat completion, or a reply of the Responses API."""
    try:
        if "choices" in body:
            text, details = _chat_choice(body["choices"][0])
        else:
            text = content_text([item["content"] for item in body["output"] if item["type"] == "message"])
            details = {"finish_reason": (body.get("incomplete_details") or {}).get("reason")}
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(f"this looks like a server's reply, but lacks a part of one ({error!r}).") from None
    answer = Answer(text=text, served_model=content_text(body.get("model")))
    return with_details(answer, {**details, "usage": body.get("usage")})


def batch_answer(fields: Fields) -> Answer:
    response = fields["response"] or {}
    if is_chat_reply(response):
        return chat_answer(response)
    if not (isinstance(response, Mapping) and isinstance(body := response.get("body") or {}, Mapping)):
        raise UserError("this looks like a line of a batch's output, but its `response` has no `body`.")
    error = stated_error(fields) or stated_error(body)
    if error or str(response.get("status_code", 200)) != "200" or not body:
        return Answer(error=error or json.dumps(response)[:300])
    return chat_answer(body)


def implied_family(fields: Fields) -> str | None:
    """How the script that wrote the row reads coordinates."""
    if {"answer", "gt_bbox", "hw"} <= fields.keys():
        return "internvl"
    if {"model_output", "extracted_answer", "ground_truth"} <= fields.keys():
        # VLM-R1's script logs the size that the model saw since it undoes Qwen's resize.
        return "qwen2.5-vl" if "input_size" in fields else "generic-pixel"
    return None

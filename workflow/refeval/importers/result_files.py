"""The logs and result files of other tools."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from refeval.core.errors import UserError
from refeval.core.records import Answer
from refeval.files.numbers import to_id
from refeval.files.shapes import structured, to_numbers

# EvalScope's and lmms-eval's own log lines, so that old runs can be scored again.

_EXPRESSION_FOLLOWS = "this sentence describes:"


@dataclass(frozen=True)
class LoggedAnswer:
    position: str  # in the split as lmms-lab orders it
    object_id: str | None
    expression: str | None  # None in the caption modes
    answer: Answer


def is_tool_log(fields: Mapping[str, Any]) -> bool:
    output = fields.get("model_output")  # in other scripts' logs, the answer's text
    is_evalscope = "index" in fields and (
        "sample_score" in fields or ("model_output" in fields and not isinstance(output, str))
    )
    return is_evalscope or {"doc_id", "filtered_resps"} <= fields.keys()


def content_text(content: Any) -> str | None:
    """A message's content is text, or a list of parts."""
    if isinstance(content, list):
        return "".join(
            part.get("text") or "" if isinstance(part, dict) else content_text(part) or "" for part in content
        )
    return content if isinstance(content, str) else None


def _expression_in(prompt: str | None) -> str | None:
    _, found, expression = (prompt or "").partition(_EXPRESSION_FOLLOWS)
    return expression if found else None


def _evalscope(fields: Mapping[str, Any]) -> LoggedAnswer:
    """A line of predictions/ or of reviews/."""
    asked = [
        content_text(message["content"])
        for message in fields.get("messages") or ()
        if message["role"] == "user"
    ]
    if output := fields.get("model_output"):
        choice = (output.get("choices") or [{}])[0]
        metadata = fields.get("metadata")
        answer = Answer(
            text=content_text(choice.get("message", {}).get("content")),
            finish_reason=content_text(choice.get("stop_reason")),
            served_model=content_text(output.get("model")),
            error=str(output["error"])[:300] if output.get("error") else None,
        )
    else:
        review = fields["sample_score"]
        answer = Answer(text=content_text(review["score"]["prediction"]))
        metadata = review.get("sample_metadata")
    object_id = (metadata or {}).get("question_id")
    expression = _expression_in(asked[-1] if asked else None)
    return LoggedAnswer(to_id(fields["index"]), object_id and to_id(object_id), expression, answer)


def _lmms_eval(fields: Mapping[str, Any]) -> LoggedAnswer:
    text = content_text(fields["filtered_resps"])
    failed = text is not None and text.startswith("[LMMS_EVAL_REQUEST_FAILED")
    inputs = next((value for value in fields.values() if isinstance(value, dict) and "ann_id" in value), {})
    expression = (
        content_text(inputs["answer"])
        if "bbox" in inputs
        else _expression_in(content_text(fields.get("input")))
    )
    answer = Answer(error=(text or "")[:300]) if failed else Answer(text=text)
    return LoggedAnswer(
        to_id(fields["doc_id"]), to_id(inputs["ann_id"]) if inputs else None, expression, answer
    )


def logged_answer(fields: Mapping[str, Any]) -> LoggedAnswer:
    try:
        return _lmms_eval(fields) if "doc_id" in fields else _evalscope(fields)
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"this looks like a log line of EvalScope or lmms-eval, but lacks a part of one ({error!r})."
        ) from None


# The rows of result files that other scripts write, and what they imply about how to score them.

Fields = Mapping[str, Any]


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


def _reply_text(body: Fields) -> tuple[str | None, str | None]:
    """The text and the finish reason of a chat completion, or of a reply of the Responses API."""
    if "choices" not in body:
        parts = [item["content"] for item in body["output"] if item["type"] == "message"]
        is_cut = (body.get("incomplete_details") or {}).get("reason") == "max_output_tokens"
        return content_text(parts), "length" if is_cut else None
    choice = body["choices"][0]
    calls = [call["function"]["arguments"] for call in choice["message"].get("tool_calls") or ()]
    text = content_text(choice["message"].get("content"))
    return content_text([text, *calls]) if calls else text, content_text(choice.get("finish_reason"))


def batch_answer(fields: Fields) -> Answer:
    try:
        response = fields["response"] or {}
        body = response.get("body") or {}
        error = fields.get("error") or body.get("error")
        if error or int(response.get("status_code", 200)) != 200 or not body:
            cause = error.get("message") if isinstance(error, dict) else error
            return Answer(error=str(cause or json.dumps(error or response))[:300])
        text, finish_reason = _reply_text(body)
        usage = body.get("usage") or {}
        names = (("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens"))
        prompt, completion = (int(usage.get(chat) or usage.get(other) or 0) or None for chat, other in names)
        return Answer(
            text=text,
            finish_reason=finish_reason,
            prompt_tokens=prompt,
            completion_tokens=completion,
            served_model=content_text(body.get("model")),
        )
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(
            f"this looks like a line of a batch's output, but lacks a part of one ({error!r})."
        ) from None


def implied_family(fields: Fields) -> str | None:
    """How the script that wrote the row reads coordinates."""
    if {"answer", "gt_bbox", "hw"} <= fields.keys():
        return "internvl"
    if {"model_output", "extracted_answer", "ground_truth"} <= fields.keys():
        # VLM-R1's script logs the size that the model saw since it undoes Qwen's resize.
        return "qwen2.5-vl" if "input_size" in fields else "generic-pixel"
    return None

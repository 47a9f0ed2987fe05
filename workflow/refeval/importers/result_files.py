"""The rows of result files and logs that other programs write, and what they imply about scoring."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from refeval.core.errors import UserError
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Answer
from refeval.files.answers import stated_error, with_details
from refeval.files.numbers import to_id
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


# The log lines of EvalScope and lmms-eval, so that their runs can be scored again.

LOG_COLUMNS = ("doc_id", "filtered_resps", "sample_score")
_REFCOCO_EXPRESSION_FOLLOWS = "this sentence describes:"
_INSTRUCTION = re.compile(r"^Instruction: (.+?)(?:\nEnd your reply.*)?\Z", re.MULTILINE | re.DOTALL)
_IMAGE_NAME = re.compile(r".*\.(png|jpe?g|webp)", re.IGNORECASE)
_CAPTION_PROMPTS = [protocol.caption_prompt for protocol in PROTOCOLS.values() if protocol.caption_prompt]


@dataclass(frozen=True, kw_only=True)
class LoggedAnswer:
    """An answer, and what its line says of the sample."""

    answer: Answer
    position: str  # in the tool's own copy of the split; for EvalScope, in one subset of it
    own_id: str | None  # the benchmark's id; for RefCOCO, the object's
    prompt: str
    refcoco_expression: str | None  # None for a caption, and on other benchmarks
    instruction: str | None = None
    image: str | None = None
    truth: Any = None
    is_caption: bool = False

    @property
    def is_grounding(self) -> bool:
        return self.refcoco_expression is not None or bool(self.instruction or self.truth)

    def clues(self) -> dict[str, Any]:
        """The line in the columns by which any row is joined to its sample."""
        asked = {"expression": self.instruction} if self.instruction else {"prompt": self.prompt}
        named = {"id": self.own_id} if self.own_id else {}
        return {**named, **asked, "index": self.position, "image": self.image, "gt_bbox": self.truth}


def is_tool_log(fields: Fields) -> bool:
    output = fields.get("model_output")  # in other scripts' logs, the answer's text
    is_evalscope = "index" in fields and (
        "sample_score" in fields or ("model_output" in fields and not isinstance(output, str))
    )
    return is_evalscope or {"doc_id", "filtered_resps"} <= fields.keys()


def _first(fields: Fields, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def _refcoco_expression(prompt: str) -> str | None:
    _, found, expression = prompt.partition(_REFCOCO_EXPRESSION_FOLLOWS)
    return expression if found else None


def _instruction(prompt: str) -> str | None:
    """Both tools head a screen's instruction in the same way."""
    found = _INSTRUCTION.search(prompt)
    return found[1] if found else None


def _evalscope(fields: Fields) -> LoggedAnswer:
    """A line of predictions/ or of reviews/."""
    asked = [
        content_text(message["content"]) or ""
        for message in fields.get("messages") or ()
        if message["role"] == "user"
    ]
    prompt = "\n".join(asked) or content_text(fields.get("input")) or ""
    if output := fields.get("model_output"):
        answer = with_details(Answer(), output) if output.get("error") else chat_answer(output)
        metadata = fields.get("metadata") or {}
    else:
        review = fields["sample_score"]
        answer = Answer(text=content_text(review["score"]["prediction"]))
        metadata = review.get("sample_metadata") or {}
    own_id = _first(metadata, "question_id", "id", "row_idx")
    expression = _refcoco_expression(asked[-1] if asked else prompt)
    return LoggedAnswer(
        answer=answer,
        position=to_id(fields["index"]),
        own_id=None if own_id is None else to_id(own_id),
        prompt=prompt,
        refcoco_expression=expression,
        instruction=_instruction(prompt),
        image=content_text(metadata.get("file_name")),
        truth=_first(metadata, "bbox_norm", "target_box_normalized"),
        is_caption=any(known in prompt for known in _CAPTION_PROMPTS),
    )


def _lmms_eval_prompt(fields: Fields) -> str:
    """Logs from before September 2024 have it first among the request's `arguments`."""
    prompt = fields.get("input") or fields.get("arguments")
    while isinstance(prompt, list) and prompt and not isinstance(prompt[0], dict):
        prompt = prompt[0]
    return content_text(prompt) or ""


def _lmms_eval(fields: Fields) -> LoggedAnswer:
    text, prompt = content_text(fields["filtered_resps"]), _lmms_eval_prompt(fields)
    counts = fields.get("token_counts")
    usage = counts[0] if isinstance(counts, list) and counts else counts
    failed = text is not None and text.startswith("[LMMS_EVAL_REQUEST_FAILED")
    answer = with_details(Answer(text=None if failed else text), {"usage": usage, "error": failed and text})
    # Each metric is logged with what it was computed from.
    metrics = (value for name, value in fields.items() if isinstance(value, Mapping) and name != "doc")
    inputs = next((value for value in metrics if "ann_id" in value or "id" in value), {})
    name = _first(inputs, "ann_id", "id")
    is_image = isinstance(name, str) and _IMAGE_NAME.fullmatch(name)
    has_expression = "bbox" in inputs and isinstance(inputs.get("answer"), str)
    return LoggedAnswer(
        answer=answer,
        position=to_id(fields["doc_id"]),
        own_id=None if name is None or is_image else to_id(name),
        prompt=prompt,
        refcoco_expression=inputs["answer"] if has_expression else _refcoco_expression(prompt),
        instruction=content_text(_first(inputs, "instruction", "description")) or _instruction(prompt),
        image=name if is_image else None,
        truth=inputs.get("bbox"),
        is_caption=any(column.endswith("_cider") for column in fields),
    )


def logged_answer(fields: Fields) -> LoggedAnswer:
    try:
        return _lmms_eval(fields) if "doc_id" in fields else _evalscope(fields)
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"this looks like a log line of EvalScope or lmms-eval, but lacks a part of one ({error!r})."
        ) from None

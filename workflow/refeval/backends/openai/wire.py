"""The wire format of chat completions, and adapting it to a server that refuses an option."""

import base64
import json
import logging
import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import msgspec

from refeval.backends.endpoint import Endpoint
from refeval.backends.faults import MORE_CONTEXT, Fault, RequestError, too_long
from refeval.backends.job import InferenceJob
from refeval.backends.openai import providers
from refeval.backends.server import ServerBackend
from refeval.core.images import sent_bytes
from refeval.core.records import Answer, Request
from refeval.files.text import well_formed

_OTHER_TOKEN_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

log = logging.getLogger(__name__)


def _data_url(content: bytes, style: str) -> msgspec.Raw:
    """As ready JSON: base64 needs no escaping, and scanning it for each request would be most of the work."""
    jpeg = b"JPEG" if style == "evalscope" else b"jpeg"
    kind = b"png" if content.startswith(b"\x89PNG") else jpeg
    return msgspec.Raw(b'"data:image/%s;base64,%s"' % (kind, base64.b64encode(content)))


def route_url(api_url: str, route: str) -> str:
    parts = urlsplit(api_url)
    base = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=posixpath.normpath(f"{base}/{route}")).geturl()


class ChatCompletions:
    def __init__(self, model: ServerBackend, job: InferenceJob, endpoint: Endpoint) -> None:
        self.url = route_url(endpoint.url, "chat/completions")
        self._key_header = model.api_key_header
        self._detail = job.settings.get("detail")
        shrinking = providers.shrinking(endpoint.url, model.model)
        self._resolution_option = shrinking.option if shrinking else None
        self._may_send_upper_case, self._upper_case_type_was_sent = True, False
        self._model, self._name = model, model.name
        self._system = job.settings.get("system_prompt")
        extras = job.settings.get("extra_body", {})
        self._sampling = model.sampling_options(job.settings)
        self.options: Mapping[str, Any] = {
            "model": endpoint.model,
            **self._sampling,
            **job.settings.get("generation", {}),
            **extras,
        }
        # The user's own `extra_body` is never dropped; what refeval added for the family can be.
        self._droppable = ["temperature", *(key for key in extras if key not in model.extra_body)]
        self._renamed = False
        self._last_image: dict[object, msgspec.Raw] = {}
        self.dropped: tuple[str, ...] = ()

    def headers(self, key: str) -> dict[str, str]:
        return {"Content-Type": "application/json", **providers.key_headers(self.url, self._key_header, key)}

    @cached_property
    def _is_qwen(self) -> bool:
        return any("qwen" in name.lower() for name in (self._model.model, *self._model.describe().names))

    def answer_in(self, request: Request, status: int, body: bytes) -> Answer | None:
        if status == 400:
            return cut_off_answer_in(body)
        if status == 500 and providers.OLLAMA_CONTEXT_CRASH in complaint_in(body):
            cause = f"Ollama crashed, as it does when an answer fills the context. {MORE_CONTEXT}"
            raise RequestError(Fault.TEMPORARY, "length", cause)  # it takes other requests with it
        answer = answer_in(reply_in(body)) if status == 200 else None
        is_suspect = answer and providers.is_too_few_for_qwen(answer.prompt_tokens, request.size)
        if is_suspect and providers.OLLAMA_FINGERPRINT in body and self._is_qwen:
            raise too_long("Ollama left the image out", has_limit=False)
        return answer

    def complaint_in(self, status: int, body: bytes) -> tuple[int, str]:
        stated = status_in(body) if status == 200 else None
        return stated or status, complaint_in(body)

    def _image_url(self, request: Request) -> msgspec.Raw:
        """An image's requests come one after another, so the last one is kept."""
        style = request.style if self._may_send_upper_case else "standard"
        self._upper_case_type_was_sent |= style == "evalscope"
        image = (request.image_path, request.file_digest, style)
        if image not in self._last_image:
            self._last_image = {image: _data_url(sent_bytes(request), style)}
        return self._last_image[image]

    def encode(self, request: Request, image: bytes | None = None) -> bytes:
        url = _data_url(image, "standard") if image else self._image_url(request)
        image_url: dict[str, Any] = {"url": url}
        resolution_option = self._resolution_option if request.full_resolution else None
        if resolution_option == "detail":
            image_url["detail"] = "original"
        elif self._detail or request.style == "evalscope":
            image_url["detail"] = self._detail or "auto"
        parts = request.parts(
            {"type": "image_url", "image_url": image_url}, lambda text: {"type": "text", "text": text}
        )
        system = self._system or request.system
        messages: list[object] = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": parts})
        messages += [{"role": role, "content": text} for role, text in request.later_turns()]
        body = {**self.options, "messages": messages}
        if request.asks_logprobs:
            body.setdefault("logprobs", True)
        if resolution_option and resolution_option != "detail":
            body[resolution_option] = True
        if request.max_tokens is not None:
            for name in body.keys() & _OTHER_TOKEN_LIMIT.keys():
                body[name] = request.max_tokens
                if not request.max_tokens:
                    del body[name]
        return msgspec.json.encode(body)

    def adapt(self, complaint: str) -> bool:
        """Change the options that the server says it does not take. False if it names none."""
        options = dict(self.options)
        if providers.STREAM_ONLY.search(complaint) and not options.get("stream"):
            options |= {"stream": True, "stream_options": {"include_usage": True}}
            log.info("%s: the server only streams; asking for a stream.", self._name)
        elif providers.UNKNOWN_IMAGE_TYPE.search(complaint) and self._upper_case_type_was_sent:
            self._may_send_upper_case = self._upper_case_type_was_sent = False
            self.options = options
            return True
        elif (refused := self._resolution_option) and refused in complaint and not self._detail:
            self._resolution_option, self.options = None, options
            self.dropped += (refused,)
            log.warning("%s: the server refuses %s; leaving it out.", self._name, refused)
            return True
        elif unwanted := [name for name in self._sampling if name in complaint and name in options]:
            for name in unwanted:  # the user never asked for them
                del options[name]
        elif providers.REFUSED_OPTION.search(complaint):
            for name in self.options:
                if name in complaint:
                    self._replace_or_drop(options, name)
        if options == self.options:
            return False
        self.options = options
        return True

    def _replace_or_drop(self, options: dict[str, Any], name: str) -> None:
        if name in _OTHER_TOKEN_LIMIT and not self._renamed:
            self._renamed = True
            options[_OTHER_TOKEN_LIMIT[name]] = options.pop(name)
            log.info("%s: the server refuses %s; sending %s.", self._name, name, _OTHER_TOKEN_LIMIT[name])
        elif name == "stream_options":  # it only asks for the token counts
            del options[name]
        elif name in self._droppable:
            del options[name]
            self.dropped += (name,)
            log.warning("%s: the server refuses %s; leaving it out.", self._name, name)


# Reading what a server sends back: an answer, or an error.

_DEEPEST_WRAPPING = 4
_LOGPROBS_KEPT = 24  # a box's, and few enough that two long thoughts still share them


def decoded(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8", "replace"))
    except (ValueError, RecursionError):
        return None


def _text(value: object) -> str | None:
    """A message's content is text, or a list of parts."""
    if isinstance(value, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in value]
        value = "".join(part for part in parts if isinstance(part, str))
    return well_formed(value) if isinstance(value, str) else None


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 1 << 53 else None


def _items(value: object) -> list[Mapping[str, Any]]:
    return [_mapping(item) for item in value] if isinstance(value, list) else []


def _tool_call(call: Mapping[str, Any]) -> str:
    """The call as models write it, before a server's tool parser takes it out of the text."""
    function = _mapping(call.get("function"))
    arguments = function.get("arguments")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return (
        f'<tool_call>\n{{"name": {json.dumps(function.get("name"))}, "arguments": {written}}}\n</tool_call>'
    )


def _message_text(message: Mapping[str, Any]) -> str | None:
    content = _text(message.get("content"))
    calls = [_tool_call(call) for call in _items(message.get("tool_calls")) if call.get("function")]
    return well_formed("\n".join(filter(None, [content, *calls]))) if calls else content


def _reasoning(message: Mapping[str, Any]) -> str | None:
    return _text(message.get("reasoning") or message.get("reasoning_content") or message.get("refusal"))


def _output_tokens(usage: Mapping[str, Any]) -> int | None:
    """The output tokens with those of the thinking, which some services leave out."""
    prompt, completion, total = (
        _count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    details = _mapping(usage.get("completion_tokens_details"))
    reasoning = _count(details.get("reasoning_tokens")) or _count(usage.get("reasoning_tokens")) or 0
    if reasoning > (completion or 0):
        completion = (completion or 0) + reasoning
    if total is not None and prompt is not None:
        return max(completion or 0, total - prompt)
    return completion


def _logprobs(choice: Mapping[str, Any]) -> tuple[float, ...]:
    values: list[Any] = [
        token.get("logprob") for token in _items(_mapping(choice.get("logprobs")).get("content"))
    ]
    return tuple(
        round(value, 4)
        for value in values[:_LOGPROBS_KEPT]
        if type(value) in (int, float) and -1e4 < value <= 1
    )


def answer_in(reply: Any) -> Answer | None:
    """The answer in a chat completion, or None if it is an error under a success status.

    Null content is an answer: it was paid for, and is scored as unparsed. So is a finish reason alone,
    which is all that Gemini sends when it stops before the first word.
    """
    reply = _mapping(reply)
    choice = next(iter(_items(reply.get("choices"))), {})
    message, finish_reason = _mapping(choice.get("message")), _text(choice.get("finish_reason"))
    if (
        reply.get("error")
        or choice.get("error")
        or finish_reason in providers.BROKEN_OFF
        or not (message or finish_reason)
    ):
        return None
    usage = _mapping(reply.get("usage"))
    return Answer(
        text=_message_text(message),
        reasoning=_reasoning(message),
        finish_reason=finish_reason,
        prompt_tokens=_count(usage.get("prompt_tokens")),
        completion_tokens=_output_tokens(usage),
        logprobs=_logprobs(choice),
        served_model=_text(reply.get("model")),
    )


def cut_off_answer_in(body: bytes) -> Answer | None:
    """For an error that only says that the token limit was reached. The tokens were paid for."""
    return Answer(finish_reason="length") if providers.CUT_OFF_ERROR.search(complaint_in(body)) else None


def _joined_calls(deltas: list[Mapping[str, Any]]) -> list[dict[str, Any]]:
    functions: dict[int | None, dict[str, str]] = {}
    for call in (call for delta in deltas for call in _items(delta.get("tool_calls"))):
        function = functions.setdefault(_count(call.get("index")), {"name": "", "arguments": ""})
        for field in function:
            function[field] += _text(_mapping(call.get("function")).get(field)) or ""
    return [{"function": function} for function in functions.values()]


def _joined_stream(body: bytes) -> Mapping[str, Any] | None:
    """A stream's chunks as one chat completion. None if it broke off."""
    events = [line[5:].strip() for line in body.splitlines() if line.startswith(b"data:")]
    chunks = [_mapping(decoded(event)) for event in events]
    choices = [choice for chunk in chunks for choice in _items(chunk.get("choices"))[:1]]
    if failed := next((part for part in (*chunks, *choices) if part.get("error")), None):
        return {"error": failed["error"]}
    finish_reason = next((choice["finish_reason"] for choice in choices if choice.get("finish_reason")), None)
    if not choices or not (finish_reason or b"[DONE]" in events):
        return None
    deltas = [_mapping(choice.get("delta")) for choice in choices]
    message = {
        "content": "".join(_text(delta.get("content")) or "" for delta in deltas),
        "reasoning": "".join(_reasoning(delta) or "" for delta in deltas) or None,
        "tool_calls": _joined_calls(deltas),
    }
    latest = {field: chunk[field] for chunk in chunks for field in ("model", "usage") if chunk.get(field)}
    return {**latest, "choices": [{"message": message, "finish_reason": finish_reason}]}


def reply_in(body: bytes) -> Any:
    """The JSON of a reply, streamed or not."""
    return _joined_stream(body) if re.match(rb"\s*(data|event|id|):", body) else decoded(body)


def _error_in(reply: Any) -> Any:
    """Some servers wrap the error in an array, some put it in the choice, and some call it `detail`."""
    error = reply[0] if isinstance(reply, list) and reply else reply
    choice = next(iter(_items(_mapping(error).get("choices"))), {})
    error = choice.get("error") or error
    for key in ("error", "detail"):
        error = _mapping(error).get(key) or error
    return error


def _words_of(error: Any, depth: int = 0) -> str:
    fields = _mapping(error)
    if not isinstance(fields.get("message"), str):
        return str(error)
    text: str = fields["message"]
    # OpenRouter's own message says only that the provider failed.
    wrapped = _mapping(fields.get("metadata")).get("raw")
    if wrapped and depth < _DEEPEST_WRAPPING:
        inner = decoded(well_formed(wrapped).encode()) if isinstance(wrapped, str) else None
        text += ": " + _words_of(_error_in(inner or wrapped), depth + 1)
    labels = [fields.get("code"), fields.get("param"), _mapping(fields.get("innererror")).get("code")]
    if not labels[0]:
        labels[0] = fields.get("type")
    named = ", ".join(label for label in labels if label and isinstance(label, str))
    return f"{text} [{named}]" if named else text


def complaint_in(body: bytes) -> str:
    """The server's own words."""
    error = _error_in(reply_in(body))
    text = body.decode("utf-8", "replace") if error is None else _words_of(error)
    return well_formed(" ".join(text.split()))


def status_in(body: bytes) -> int | None:
    """A gateway that has already sent status 200 states the real one in the error."""
    code = str(_mapping(_error_in(reply_in(body))).get("code"))
    return int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else None

"""The wire format of chat completions, and adapting it to a server that refuses an option."""

import base64
import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import msgspec

from refeval.backends.job import InferenceJob
from refeval.backends.openai import providers, replies
from refeval.backends.server import Endpoint, ServerBackend
from refeval.core.images import sent_bytes
from refeval.core.records import Answer, Request

_OTHER_TOKEN_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}

log = logging.getLogger(__name__)


def _data_url(request: Request, style: str) -> msgspec.Raw:
    """As ready JSON: base64 needs no escaping, and scanning it for each request would be most of the work."""
    content = sent_bytes(request)
    kind = b"png" if content.startswith(b"\x89PNG") else b"JPEG" if style == "evalscope" else b"jpeg"
    return msgspec.Raw(b'"data:image/%s;base64,%s"' % (kind, base64.b64encode(content)))


def _chat_url(api_url: str) -> str:
    parts = urlsplit(api_url)
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return parts._replace(path=path).geturl()


class ChatCompletions:
    def __init__(self, model: ServerBackend, job: InferenceJob, endpoint: Endpoint) -> None:
        self.url = _chat_url(endpoint.url)
        self._key_header = model.api_key_header
        self._detail = job.settings.get("detail")
        self._may_send_upper_case, self._upper_case_type_was_sent = True, False
        self._name = model.name
        self._system = job.settings.get("system_prompt")
        extras = job.settings.get("extra_body", {})
        self.options: Mapping[str, Any] = {
            "model": endpoint.model,
            **job.settings.get("generation", {}),
            **extras,
        }
        # The user's own `extra_body` is never dropped; what refeval added for the family can be.
        self._droppable = ["temperature", *(key for key in extras if key not in model.extra_body)]
        self._renamed = False
        self._last_image: dict[object, msgspec.Raw] = {}
        self.dropped: tuple[str, ...] = ()

    def headers(self, key: str) -> dict[str, str]:
        headers = {self._key_header: key} if self._key_header else providers.key_headers(self.url, key)
        return {"Content-Type": "application/json", **(headers if key else {})}

    def answer_in(self, status: int, body: bytes) -> Answer | None:
        if status == 400:
            return replies.cut_off_answer_in(body)
        return replies.answer_in(replies.reply_in(body)) if status == 200 else None

    def complaint_in(self, status: int, body: bytes) -> tuple[int, str]:
        stated = replies.status_in(body) if status == 200 else None
        return stated or status, replies.complaint_in(body)

    def _image_url(self, request: Request) -> msgspec.Raw:
        """An image's requests come one after another, so the last one is kept."""
        style = request.style if self._may_send_upper_case else "standard"
        self._upper_case_type_was_sent |= style == "evalscope"
        image = (request.image_path, request.file_digest, style)
        if image not in self._last_image:
            self._last_image = {image: _data_url(request, style)}
        return self._last_image[image]

    def encode(self, request: Request) -> bytes:
        image_url: dict[str, Any] = {"url": self._image_url(request)}
        if self._detail or request.style == "evalscope":
            image_url["detail"] = self._detail or "auto"
        parts = request.parts(
            {"type": "image_url", "image_url": image_url}, lambda text: {"type": "text", "text": text}
        )
        system = self._system or request.system
        messages: list[object] = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": parts})
        messages += [{"role": role, "content": text} for role, text in request.later_turns()]
        return msgspec.json.encode({**self.options, "messages": messages})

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

"""The `openai` backend: a server with OpenAI's chat completions."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from refeval.backends.base import Description
from refeval.backends.endpoint import Endpoint, Key
from refeval.backends.openai.describing import describe, is_another_model
from refeval.backends.openai.providers import Shrinking, full_sampling, is_hosted, key_headers, shrinking
from refeval.backends.server import ServerBackend, run_to_end
from refeval.core import journal_keys
from refeval.core.config_keys import key
from refeval.core.errors import StopError, UserError
from refeval.core.protocols import PROTOCOLS

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.backends.transport import WireFormat
    from refeval.core.records import Answer, Request


@dataclass(frozen=True, kw_only=True)
class OpenAI(ServerBackend):
    backend: ClassVar[str] = "openai"
    request_keys: ClassVar[tuple[str, ...]] = (*ServerBackend.request_keys, "detail")
    takes_follow_ups: ClassVar[bool] = True
    takes_more_room: ClassVar[bool] = True

    detail: Literal["auto", "low", "high", "original"] | None = key(
        "The resolution at which the server is to look at an image. By default none is sent, but "
        "`original` to gpt-5.4.",
        None,
    )

    def wire_format(self, job: "InferenceJob", endpoint: Endpoint) -> "WireFormat":
        from refeval.backends.openai.wire import ChatCompletions

        return ChatCompletions(self, job, endpoint)

    @property
    def is_hosted(self) -> bool:
        return bool(self.api_url) and is_hosted(self.api_url or "", self.model)

    def _get(self, route: str) -> Any:
        from refeval.backends.openai.wire import decoded, route_url
        from refeval.backends.transport import get

        api_key, url = Key(self.api_key_env), self.api_url or ""
        headers = key_headers(url, self.api_key_header, api_key.value)
        page = run_to_end(get(route_url(url, route), headers, api_key))
        return page and decoded(page.encode())

    def describe(self) -> Description:
        if not self.api_url or self.is_hosted:
            return Description()
        try:
            return describe(self.model, self._get)
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        """Some servers take any name, and answer with the one model that they have."""
        names = job.shared("names", lambda: contextlib.nullcontext({None, self.model}))
        # A service's deployment has whatever name its owner chose.
        is_trusted = not self.api_url or is_hosted(self.api_url, "")

        def checked(answer: "Answer") -> None:
            if (name := answer.served_model) and name not in names and not is_trusted:
                may_look_up = self.spot_check or is_another_model(self.model, name, lambda _: None)
                if may_look_up and is_another_model(self.model, name, self._get):
                    raise StopError(
                        f"{self.name}: the server was asked for {self.model!r}, but answers as {name!r}. "
                        "Check what it serves. If that is the model you mean, give its name as `model`."
                    )
                names.add(name)
            on_answer(answer)

        super().answer(job, requests, checked)

    @property
    def full_sampling(self) -> Mapping[str, Any]:
        return full_sampling(self.api_url or "")

    def own_settings(self, protocol: str) -> dict[str, Any]:
        return super().own_settings(protocol) | {"detail": self.detail}

    @cached_property
    def shrinking(self) -> Shrinking | None:
        """How the provider would shrink images, unless the entry chooses its resolution itself."""
        is_chosen = self.detail or self.extra_body.keys() & {"vl_high_resolution_images", "max_pixels"}
        return None if is_chosen else shrinking(self.api_url or "", self.model)

    def asks_full_resolution(self, protocol: str) -> bool:
        return self.shrinking is not None and not PROTOCOLS[protocol].follows_tool

    def request_context(self, request: "Request") -> object:
        context = super().request_context(request)
        matters = request.full_resolution and self.shrinking and self.shrinking.shrinks(request.size)
        return journal_keys.at_full_resolution(context) if matters else context

    def method(self, protocol: str) -> str:
        method = super().method(protocol)
        return f"{method}, asking for full resolution" if self.asks_full_resolution(protocol) else method

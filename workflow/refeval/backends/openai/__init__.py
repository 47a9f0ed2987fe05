"""The `openai` backend: a server with OpenAI's chat completions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from refeval.backends.endpoint import Endpoint
from refeval.backends.openai.providers import full_sampling, min_pixels_of
from refeval.backends.server import ServerBackend
from refeval.core.config_keys import key
from refeval.families import Family

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob
    from refeval.backends.transport import WireFormat


@dataclass(frozen=True, kw_only=True)
class OpenAI(ServerBackend):
    backend: ClassVar[str] = "openai"
    request_keys: ClassVar[tuple[str, ...]] = (*ServerBackend.request_keys, "detail")
    takes_follow_ups: ClassVar[bool] = True
    takes_more_room: ClassVar[bool] = True

    detail: Literal["auto", "low", "high", "original"] | None = key(
        "The resolution at which the server is to look at an image. Leave out to send none.", None
    )

    def wire_format(self, job: "InferenceJob", endpoint: Endpoint) -> "WireFormat":
        from refeval.backends.openai.wire import ChatCompletions

        return ChatCompletions(self, job, endpoint)

    @property
    def full_sampling(self) -> Mapping[str, Any]:
        return full_sampling(self.api_url or "")

    def own_settings(self, protocol: str) -> dict[str, Any]:
        return super().own_settings(protocol) | {"detail": self.detail}

    @cached_property
    def coordinate_family(self) -> Family:
        """In the server's own frame, unless the entry says how to read. What is sent stays as it is."""
        family, min_pixels = super().coordinate_family, min_pixels_of(self.model)
        is_stated = self.read_as or (isinstance(self.family, Mapping) and "min_pixels" in self.family)
        return replace(family, min_pixels=min_pixels) if min_pixels and not is_stated else family

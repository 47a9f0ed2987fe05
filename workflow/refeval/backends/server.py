"""What all backends that call a server over HTTP share, whatever their wire format."""

import asyncio
import contextlib
import os
import re
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from refeval.backends.base import Checkpoint, Resources, absolute_folders
from refeval.backends.chat import ChatBackend
from refeval.backends.endpoint import Endpoint, Key, check_url
from refeval.backends.managed import SERVE_FIELDS, Serve, filled
from refeval.core import journal_keys
from refeval.core.config_keys import ConfigError, about, key
from refeval.files.watch import checkpoint_files, states_digest

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.backends.sending import SendingOptions
    from refeval.backends.transport import WireFormat
    from refeval.core.records import Request

T = TypeVar("T")

_OUTAGE_SECONDS_PER_RETRY = 120


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """A notebook's thread is running an event loop already, so there the work gets a thread of its own."""
    if not _has_running_loop():
        return asyncio.run(work)
    with contextlib.closing(asyncio.new_event_loop()) as loop, ThreadPoolExecutor(1) as thread:
        task = loop.create_task(work)
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)  # an interrupted cell must not go on paying


@dataclass(frozen=True, kw_only=True)
class ServerBackend(ChatBackend):
    """A subclass gives the wire format, and gets retries, pacing and the hiding of keys."""

    model: str = key(
        "The served model's name. With `serve`, a hub name or a folder.", format="path", minLength=1
    )
    api_url: str | None = key(
        "The server's base URL, such as http://localhost:8000/v1.", None, affects="delivery"
    )
    serve: str | Mapping[str, Any] | None = key(
        "In place of `api_url`, a server that the job starts and ends: `vllm`, `sglang`, `transformers`, or "
        "a mapping of `engine` or `command`, `args`, `gpus`, `mem_mb` and `start_timeout`.",
        None,
        see="servers.md#a-server-that-refeval-starts",
        affects="delivery",
        format="word",
        additionalProperties=False,
        properties=SERVE_FIELDS,
    )
    trust_remote_code: bool = key("Runs the code that comes with the checkpoint. refeval never asks.", False)
    api_key_env: str | None = key(
        "The name of the environment variable that holds the key. By default no key is sent. A key in the "
        "config or the URL is refused.",
        None,
        affects="delivery",
    )
    api_key_header: str | None = key(
        "The header that carries the key, for a gateway that takes no bearer token. Azure's is known.",
        None,
        affects="delivery",
        pattern="^[A-Za-z][A-Za-z0-9_-]*$",
        examples=["api-key", "x-api-key"],
    )
    concurrency: int = key(
        "The most requests in flight, over all of the model's jobs. Fewer are sent if the server throttles.",
        32,
        affects="pace",
        ignored_elsewhere=True,
        minimum=1,
    )
    requests_per_minute: float | None = key(
        "The most requests a minute, retries included, over all of the model's jobs.",
        None,
        affects="pace",
        ignored_elsewhere=True,
        exclusiveMinimum=0,
    )
    retries: int = key(
        "Further tries for a request that meets a temporary fault.",
        8,
        affects="delivery",
        ignored_elsewhere=True,
        minimum=0,
    )
    timeout: float = key(
        "Seconds for one request, not counting its wait behind earlier ones that the server is answering. "
        "One that is given more room has eight times as long.",
        300,
        affects="delivery",
        ignored_elsewhere=True,
        exclusiveMinimum=0,
    )
    max_outage: float | None = key(
        "Seconds to wait for a server that has stopped answering. By default 120 for each of `retries`.",
        None,
        affects="delivery",
        ignored_elsewhere=True,
        minimum=0,
    )

    @cached_property
    def managed(self) -> Serve | None:
        if not self.serve:
            return None
        serve = Serve.of(self.serve)
        return replace(serve, args=(*serve.args, "--trust-remote-code")) if self.trust_remote_code else serve

    @property
    def is_local(self) -> bool:
        return self.managed is not None

    @property
    def outage_seconds(self) -> float:
        return _OUTAGE_SECONDS_PER_RETRY * self.retries if self.max_outage is None else self.max_outage

    def sending_options(self) -> "SendingOptions":
        from refeval.backends.sending import SendingOptions

        return SendingOptions(
            name=self.name,
            concurrency=self.concurrency,
            requests_per_minute=self.requests_per_minute,
            retries=self.retries,
            timeout=self.timeout,
            outage_seconds=self.outage_seconds,
            keeps_token_limit=self.states_token_limit or not self.takes_more_room,
        )

    def wire_format(self, job: "InferenceJob", endpoint: Endpoint) -> "WireFormat":
        raise NotImplementedError

    def _endpoint(self, job: "InferenceJob", api_key: Key) -> Endpoint:
        if serve := self.managed:
            from refeval.backends.managed.process import serving

            if serve.engine == "vllm" and "mm_processor_kwargs" in self.extra_body:
                serve = replace(serve, args=(*serve.args, "--trust-request-mm-kwargs"))
            return job.shared("server", lambda: serving(self, serve, api_key, job))
        return Endpoint(self.api_url or "", self.model, self.api_url or "")

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        from refeval.backends.pacing import Pace
        from refeval.backends.transport import send_all

        api_key = Key(self.api_key_env)  # one that is not set is told before a server takes minutes to load
        endpoint = self._endpoint(job, api_key)
        wire = self.wire_format(job, endpoint)
        pace = job.shared("pace", lambda: contextlib.nullcontext(Pace(self.concurrency)))
        sending, limit = self.sending_options(), journal_keys.token_limit(job.settings)
        if self.states_token_limit and limit != journal_keys.token_limit(self.own_settings("standard")):
            sending = replace(sending, keeps_token_limit=False)  # a spot check of what another limit gave
        run_to_end(send_all(sending, endpoint, wire, api_key, pace, requests, on_answer, job.backlog))

    def check(self) -> None:
        if self.serve and self.api_url:
            raise ConfigError(["serve"], "starts a server, and `api_url` names one that runs. Keep one.")
        if not (self.serve or self.api_url):
            raise ConfigError([], "needs `api_url`. Or give `serve`, to have a server started.")
        with about("api_url"):
            if self.api_url:
                check_url(self.api_url)
        with about("serve"):
            if self.managed:
                self.managed.check()
        if self.trust_remote_code and not (self.managed and self.managed.engine):
            raise ConfigError(["trust_remote_code"], "needs an `engine` under `serve`. Tell your own server.")
        if self.api_key_header and not self.api_key_env:
            raise ConfigError(["api_key_header"], "needs `api_key_env` beside it, or no key is sent.")
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]{1,30}", self.api_key_env):
            raise ConfigError(
                ["api_key_env"], "must be a variable's name, such as OPENAI_API_KEY, not the key."
            )
        super().check()

    def _serve_settings(self) -> dict[str, Any]:
        serve = self.managed
        return journal_keys.serve_settings(serve.engine, serve.command, serve.args) if serve else {}

    def own_settings(self, protocol: str) -> dict[str, Any]:
        return super().own_settings(protocol) | self._serve_settings()

    def weights_settings(self) -> dict[str, Any]:
        return super().weights_settings() | self._serve_settings()

    def weights_files_state(self) -> str | None:
        """The state of the files that `serve` names, and of those in a folder that it names."""
        if not self.managed:
            return None
        words = (filled(word, {"model": self.model}) for word in self.managed.template)
        paths = [Path(name) for word in words if (name := word.rpartition("=")[2])]
        folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 - a long word is no error
        return states_digest([*paths, *(file for folder in folders for file in checkpoint_files(folder))])

    @property
    def checkpoint(self) -> Checkpoint | None:
        """A command that takes no weights from us may take a name that the hub does not know."""
        serve = self.managed
        has_weights = serve and (serve.mentions("weights") or Path(self.model, "config.json").is_file())
        return Checkpoint(self.model, self.revision) if has_weights else None

    def absolute_paths(self) -> dict[str, Any]:
        return super().absolute_paths() | absolute_folders(model=self.model if self.checkpoint else None)

    @property
    def server_arguments(self) -> Sequence[str]:
        return self.managed.template if self.managed else ()

    @property
    def impatient(self) -> Self:
        return replace(self, retries=min(self.retries, 1), max_outage=0)

    @property
    def address(self) -> str | None:
        return self.api_url

    @property
    def resources(self) -> Resources:
        serve, for_one_gpu = self.managed, super().resources
        if not serve:
            return Resources(seconds_a_request=max(1, 60 / (self.requests_per_minute or 60)))
        gpus = for_one_gpu.gpus if serve.gpus is None else serve.gpus
        return Resources(
            gpus=gpus,
            threads=for_one_gpu.threads * max(gpus, 1),
            mem_mb=serve.mem_mb or for_one_gpu.mem_mb * max(gpus, 1),
            mem_is_stated=serve.mem_mb is not None,
            seconds_a_request=1 if serve.batches else for_one_gpu.seconds_a_request,
        )

    def most_shards(self, sharing: Sequence[Self]) -> int | None:
        """Each job keeps at least one request in flight."""
        return None if self.managed else min(entry.concurrency for entry in sharing)

    def for_shard(self, sharing: Sequence[Self], shard: int, shards: int) -> Self:
        rate = min((rate for entry in sharing if (rate := entry.requests_per_minute)), default=None)
        in_flight = min(entry.concurrency for entry in sharing)
        if not self.managed:  # where each shard has a server of its own, there is nothing to share
            rate, in_flight = rate and rate / shards, len(range(shard, in_flight, shards))
        return replace(self, concurrency=in_flight, requests_per_minute=rate)

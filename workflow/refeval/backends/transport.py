"""Sending a request over HTTP, in any wire format, and telling an answer from a fault."""

import os
import time
import urllib.request
from collections.abc import Mapping, Sequence
from typing import Any, Protocol
from urllib.parse import urlsplit

import aiohttp
from msgspec.structs import replace

from refeval.backends.endpoint import Endpoint, Key
from refeval.backends.faults import (
    Fault,
    RequestError,
    fault_of,
    needs_fewer_pixels,
    refuses_image,
    refuses_length,
    too_long,
)
from refeval.backends.fitting import Fitter
from refeval.backends.job import Backlog, OnAnswer
from refeval.backends.pacing import Pace
from refeval.backends.sending import Sender, SendingOptions
from refeval.core import limits
from refeval.core.errors import UserError, printable
from refeval.core.network import TLS_REMEDY, requested_wait, tls_cause, tls_context
from refeval.core.records import Answer, Request

_CONNECT_SECONDS = 10
_SECONDS_TO_FIND_SERVER = 3
_LONGEST_COMPLAINT = 10_000
_REMEDIES = {
    Fault.WRONG_KEY: "Check the key that `api_key_env` or `api_key` gives.",
    Fault.WRONG_ADDRESS: "Check `model`, the key, and `api_url`, which mostly ends in /v1.",
    Fault.NO_QUOTA: "The quota is spent, so waiting will not help. The answers so far are kept.",
}


class WireFormat(Protocol):
    """How one kind of server is spoken to."""

    url: str
    options: Mapping[str, Any]  # replaced by `adapt`, so a request can tell that it was sent with older ones
    dropped: tuple[str, ...]  # the options that the server has refused

    def headers(self, key: str) -> dict[str, str]: ...

    def encode(self, request: Request, image: bytes | None = None) -> bytes:
        """`image` takes the place of the request's own."""
        ...

    def answer_in(self, request: Request, status: int, body: bytes) -> Answer | None:
        """None if the reply is an error, whatever its status. Raises RequestError for one that it knows."""
        ...

    def complaint_in(self, status: int, body: bytes) -> tuple[int, str]:
        """The error's status, which may stand in the body, and the server's own words."""
        ...

    def adapt(self, complaint: str) -> bool:
        """Change the options that the server says it does not take. False if it names none."""
        ...


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. aiohttp's own `trust_env` would look it up for every request."""
    parts = urlsplit(url)
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return (
        None
        if is_local or urllib.request.proxy_bypass(parts.netloc)
        else urllib.request.getproxies().get(parts.scheme)
    )


def _body_size(request: Request) -> int:
    try:
        return os.path.getsize(request.image_path) * 4 // 3  # noqa: PTH202 - a Path costs more than the call
    except OSError:
        return 0  # encoding the request will say what is wrong


class _Connection:
    def __init__(
        self,
        sending: SendingOptions,
        endpoint: Endpoint,
        wire: WireFormat,
        session: aiohttp.ClientSession,
        key: Key,
        pace: Pace,
    ) -> None:
        self._sending, self._endpoint, self._wire = sending, endpoint, wire
        self._session, self._key, self._pace = session, key, pace
        self._started = time.monotonic()
        self._reached = pace.latency is not None
        self._first_connect_timeout: float | None = None
        self._refuses_room = False
        self._fitter = Fitter()

    def _wrong_setup(self, cause: str, remedy: str) -> UserError:
        return UserError(f"{self._sending.name}: {self._wire.url}: {cause.rstrip('.')}. {remedy}")

    def _printable(self, text: str) -> str:
        return printable(self._key.hidden_in(text)[:_LONGEST_COMPLAINT])

    async def _post(self, body: bytes) -> tuple[int, Mapping[str, str], bytes]:
        sent = time.monotonic()
        try:
            async with self._session.post(self._wire.url, data=body, allow_redirects=False) as response:
                self._reached = True
                content = bytearray()
                async for chunk in response.content.iter_any():
                    content += chunk
                    if len(content) > limits.LINE_CHARACTERS:
                        cause = f"the reply is past the limit of {limits.LINE_CHARACTERS:,} bytes"
                        raise RequestError(Fault.REJECTED, "size", cause)
                return response.status, response.headers, bytes(content)
        except aiohttp.ClientError as error:
            raise self._connection_error(error, sent) from None

    def _connection_error(self, error: aiohttp.ClientError, sent: float) -> Exception:
        self._endpoint.check_alive()
        if isinstance(error, aiohttp.ClientSSLError) and not self._reached:
            is_untrusted = isinstance(error, aiohttp.ClientConnectorCertificateError)
            remedy = TLS_REMEDY if is_untrusted else "Check that `api_url` is to start with https."
            return self._wrong_setup(self._printable(tls_cause(error)), remedy)
        cause = self._printable(str(error))[:200] or type(error).__name__
        if not isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return RequestError(Fault.TEMPORARY, "connection", cause)
        if not self._reached and self._gives_up_looking(error, sent):
            return self._wrong_setup(cause, "Check `api_url`, and that the server is up.")
        return RequestError(Fault.UNAVAILABLE, "connection", cause)

    def _gives_up_looking(self, error: aiohttp.ClientError, sent: float) -> bool:
        if isinstance(error, aiohttp.ConnectionTimeoutError) and self._sending.retries:
            # The time may have passed while this process was busy or paused, so a later try must fail too.
            self._first_connect_timeout = self._first_connect_timeout or time.monotonic()
            return sent >= self._first_connect_timeout
        # With few retries, requests would fail one by one before the time is up.
        return self._sending.retries < 4 or time.monotonic() - self._started > _SECONDS_TO_FIND_SERVER

    def _error_for(self, status: int, headers: Mapping[str, str], complaint: str) -> Exception:
        cause = f"HTTP {status}: {complaint[:400]}"
        fault = fault_of(status, complaint, self._pace.contact(time.monotonic()))
        if fault in _REMEDIES:
            return self._wrong_setup(cause, _REMEDIES[fault])
        return RequestError(fault, str(status), cause, requested_wait(headers, complaint))

    async def attempt(self, request: Request) -> Answer:
        options, dropped = self._wire.options, self._wire.dropped
        if request.max_tokens and self._refuses_room:
            request = replace(request, max_tokens=0)
        fit = self._fitter.fit_of(request)
        image = await self._fitter.content(request, fit) if fit else None
        started = time.monotonic()
        status, headers, body = await self._post(self._wire.encode(request, image))
        if answer := self._wire.answer_in(request, status, body):
            answer.seconds = round(time.monotonic() - started, 4)
            answer.refused_options, answer.url, answer.fit = dropped, self._endpoint.origin, fit
            for field in ("text", "reasoning", "finish_reason", "served_model"):
                if text := getattr(answer, field):
                    setattr(answer, field, self._key.hidden_in(text))
            return answer
        status, complaint = self._wire.complaint_in(status, body)
        complaint = self._printable(complaint)
        if refuses_length(status, complaint):
            if self._sending.keeps_token_limit or request.max_tokens == 0:
                raise too_long(complaint, has_limit=self._sending.keeps_token_limit)
            # The limit is ours. Without one, the server gives all the room that it has.
            self._refuses_room |= request.max_tokens is not None
            return await self.attempt(replace(request, max_tokens=0))
        if refuses_image(status, complaint):
            if self._fitter.refused(request, fit, needs_fewer_pixels=needs_fewer_pixels(complaint)):
                raise RequestError(Fault.OUTDATED, str(status), complaint)
            raise self._error_for(status, headers, complaint)
        if status == 400 and "mm_processor_kwargs" in complaint:
            raise self._wrong_setup(complaint[:400], "Give `max_pixels` and `min_pixels` as keys instead.")
        # Another request in flight may have adapted the options already.
        if status in (400, 422) and (options is not self._wire.options or self._wire.adapt(complaint)):
            raise RequestError(Fault.OUTDATED, str(status), complaint)
        if request.asks_logprobs and (status in (400, 422) or "logprob" in complaint):  # we can do without
            return await self.attempt(replace(request, asks_logprobs=False))
        raise self._error_for(status, headers, complaint)


def _session(url: str, headers: Mapping[str, str], seconds: float | None = None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls_context() if url.startswith("https") else True),
        headers=headers,
        timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS),
        proxy=_proxy_for(url),
    )


async def get(url: str, headers: Mapping[str, str], key: Key) -> str | None:
    """A page that a server need not have. Raises UserError only if the server is off."""
    try:
        async with (
            _session(url, headers, 2 * _CONNECT_SECONDS) as session,
            session.get(url, allow_redirects=False) as response,
        ):
            if response.status in (502, 503, 504):  # from a gateway before it, or while it loads
                raise UserError(f"{url}: HTTP {response.status}.")
            if response.status != 200:
                return None
            return key.hidden_in(await response.text("utf-8", "replace"))
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise UserError(f"{url}: {printable(key.hidden_in(str(error)))[:200]}.") from None
    except (aiohttp.ClientError, TimeoutError):
        return None


async def send_all(
    sending: SendingOptions,
    endpoint: Endpoint,
    wire: WireFormat,
    key: Key,
    pace: Pace,
    requests: Sequence[Request],
    on_answer: OnAnswer,
    backlog: Backlog | None = None,
) -> None:
    async with _session(wire.url, wire.headers(key.value)) as session:
        connection = _Connection(sending, endpoint, wire, session, key, pace)
        await Sender(sending, pace, connection.attempt, _body_size, on_answer, backlog).send_all(requests)

"""Getting an answer to each request: when it is sent, and when it is sent again. It knows nothing of HTTP."""

import asyncio
import contextlib
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from refeval.backends.faults import Fault, RequestError
from refeval.backends.job import Backlog, OnAnswer
from refeval.backends.pacing import Gate, Pace, Ticket
from refeval.core.errors import UserError
from refeval.core.records import Answer, Request

_LONGEST_BACKOFF = 30
_SECONDS_BETWEEN_LOOKS = 0.005  # at an image that another thread is making
_TIME_FOR_MORE_ROOM = 8  # times `timeout`
_SECONDS_OF_DISORDER = 2  # requests sent so close together may join the server's queue in any order
# If so many requests in a row use up their retries, the fault is the server's and not theirs.
_FAILURES_OF_AN_OUTAGE = 8
_LONGEST_PROBE_WAIT = 15.0
_SECONDS_BETWEEN_REMINDERS = 60
_SECONDS_TO_ANNOUNCE = 2  # the first fault itself is logged at once
_REMEDIES = {
    Fault.THROTTLED: "; see `requests_per_minute` and `concurrency`",
    Fault.TIMED_OUT: "; see `timeout` and `concurrency`",
}
_RESPONSES = {Fault.THROTTLED: "Slowing down.", Fault.REJECTED: "That request has failed."}

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class SendingOptions:
    """The keys of a server's entry that say how its requests are sent."""

    name: str
    concurrency: int
    requests_per_minute: float | None
    retries: int
    timeout: float
    outage_seconds: float
    keeps_token_limit: bool = True  # the user has stated it


@dataclass
class _Pending:
    request: Request
    first_ticket: int | None = None
    faults: int = 0
    retries_spent: int = 0
    answers_at_last_fault: int = 0
    may_be_set_aside: bool = True


def _backoff(faults: int) -> float:
    return min(0.25 * 2.0 ** min(faults, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)


def _span(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


class Outage:
    """A time in which the server only gives errors. It ends with the next answer, so most pass unnoticed."""

    def __init__(self, name: str, limit: float) -> None:
        self._name, self._limit = name, limit
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self._announced: float | None = None
        self.requests: set[str] = set()
        self._probe, self._over = asyncio.Lock(), asyncio.Event()
        self.is_certain = False  # the faults are not the requests' own

    @property
    def seconds(self) -> float:
        return self._clock() - self._began

    @property
    def is_too_long(self) -> bool:
        return 0 < self._limit < self.seconds

    def note(self, request: str, error: RequestError) -> None:
        self.requests.add(request)
        is_plain = self.is_certain and error.fault is Fault.UNAVAILABLE and self._announced is None
        due = _SECONDS_TO_ANNOUNCE if is_plain else (self._announced or 0) + _SECONDS_BETWEEN_REMINDERS
        if self.is_too_long:
            self._over.set()
        elif self.seconds > due:
            self._announced = self.seconds
            waiting = f" Waiting for up to {_span(self._limit)} (`max_outage`)." if self._limit else ""
            log.warning("%s: %s.%s", self._name, self.describe(error), waiting)

    def describe(self, error: RequestError) -> str:
        return f"the server has given no answer for {_span(self.seconds)} ({error})"

    async def turn_to_probe(self) -> None:
        """One request at a time finds out whether the server is back. Then all go on at once."""
        async with self._probe:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(0.1 + self.seconds / 4, _LONGEST_PROBE_WAIT)):
                    await self._over.wait()

    def end(self) -> None:
        self._over.set()
        if self._announced is not None:
            log.warning("%s: the server answers again, after %s.", self._name, _span(self.seconds))


class Sender:
    """`attempt` sends a request once, and raises RequestError. `size_of` gives the bytes that it holds."""

    def __init__(
        self,
        options: SendingOptions,
        pace: Pace,
        attempt: Callable[[Request], Awaitable[Answer]],
        size_of: Callable[[Request], int],
        on_answer: OnAnswer,
        backlog: Backlog | None = None,
    ) -> None:
        self._options, self._pace, self._on_answer = options, pace, on_answer
        self._attempt, self._size_of = attempt, size_of
        self._gate = Gate(pace, options.requests_per_minute)
        # Requests are taken from these three in this order.
        self._queue: deque[_Pending] = deque()
        self._backlog = backlog
        self._postponed: deque[_Pending] = deque()
        self._workers = 0
        self._changed = asyncio.Event()
        self._set_aside: list[tuple[Request, RequestError]] = []
        self._outage: Outage | None = None
        self._answers = 0
        self._logged: set[tuple[Fault, str]] = set()

    async def send_all(self, requests: Sequence[Request]) -> None:
        self._queue.extend(map(_Pending, requests))
        try:
            async with asyncio.TaskGroup() as workers:
                await self._keep_busy(workers)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self._fail_those_set_aside()

    @property
    def _unsent(self) -> int:
        return len(self._queue) + len(self._backlog or ())

    def _take(self) -> _Pending | None:
        if self._queue:
            return self._queue.popleft()
        if self._backlog and (request := self._backlog.take()):
            return _Pending(request)
        return self._postponed.popleft() if self._postponed else None

    async def _keep_busy(self, workers: asyncio.TaskGroup) -> None:
        """Start a worker whenever there is room and a request for it, until none can come any more."""
        while True:
            self._changed.clear()
            is_preparing = self._backlog is not None and self._backlog.is_preparing
            while self._workers < self._options.concurrency and (pending := self._take()):
                self._workers += 1
                workers.create_task(self._work(pending))
            # A request that was taken may have uncovered one whose image is still being made.
            is_preparing |= self._backlog is not None and self._backlog.is_preparing
            if not (self._workers or is_preparing):
                return
            looks_again = is_preparing and self._workers < self._options.concurrency
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS if looks_again else None):
                    await self._changed.wait()

    async def _work(self, pending: _Pending | None) -> None:
        while pending:
            pending = await self._advance(pending) or self._take()
            if self._workers < self._options.concurrency:  # the answer may have let several go
                self._changed.set()
        self._workers -= 1
        self._changed.set()

    async def _advance(self, pending: _Pending) -> _Pending | None:
        """Send the request once. Return it if it is to be sent again next."""
        ticket = await self._gate.enter(self._size_of(pending.request))
        if pending.first_ticket is None:
            pending.first_ticket = ticket.number
        try:
            answer = await self._try(pending.request, ticket)
        except RequestError as raised:
            # A new one, since the traceback holds on to the request's body.
            error = RequestError(raised.fault, raised.kind, str(raised), raised.wait)
        else:
            answer.key = pending.request.key
            self._on_answer(answer)
            self._end_outage()
            return None
        return pending if error.fault is Fault.OUTDATED else await self._after_fault(pending, error)

    @property
    def _waits_out_outages(self) -> bool:
        """A server that has never answered is more likely set up wrongly than down."""
        return self._options.outage_seconds > 0 and self._pace.latency is not None

    def _is_last_to_fail(self, pending: _Pending) -> bool:
        """Whether no request that was first sent after this one has been answered."""
        return (pending.first_ticket or 0) > self._pace.newest_answered

    def _fail(self, request: Request, error: RequestError) -> None:
        self._on_answer(Answer(key=request.key, error=f"{error}{_REMEDIES.get(error.fault, '')}"))

    def _fail_those_set_aside(self) -> None:
        while self._set_aside:
            self._fail(*self._set_aside.pop())

    def _end_outage(self) -> None:
        self._answers += 1
        if self._outage is None:
            return
        self._outage.end()
        self._outage = None
        if len(self._set_aside) >= _FAILURES_OF_AN_OUTAGE:
            self._queue.extendleft(
                _Pending(request, may_be_set_aside=False) for request, _ in self._set_aside
            )
            self._set_aside.clear()
        self._fail_those_set_aside()

    async def _try(self, request: Request, ticket: Ticket) -> Answer:
        clock = asyncio.get_running_loop().time
        try:
            answer = await self._within_timeout(request, ticket)
        except RequestError as error:
            if error.fault is Fault.THROTTLED:
                self._pace.throttled(ticket, clock(), error.wait)
            elif error.fault is Fault.TIMED_OUT:
                self._pace.timed_out(ticket)
            raise
        finally:
            self._gate.leave(ticket)
        now = clock()
        waiting = self._unsent + len(self._postponed) + self._gate.waiting
        self._pace.answered(ticket, now, self._timeout_of(request), waiting)
        behind_from = ticket.sent - min(self._options.timeout / 5, _SECONDS_OF_DISORDER)
        for other in self._gate.in_flight:
            if other.sent > behind_from:
                other.moved_up = now
        return answer

    def _timeout_of(self, request: Request) -> float:
        return self._options.timeout * (_TIME_FOR_MORE_ROOM if request.max_tokens else 1)

    async def _within_timeout(self, request: Request, ticket: Ticket) -> Answer:
        """Time in the server's queue does not count: a request given up there is worked on all the same."""
        loop, seconds = asyncio.get_running_loop(), self._timeout_of(request)
        alarm: asyncio.TimerHandle

        def expire(moved_up: float) -> None:
            nonlocal alarm
            if ticket.moved_up > moved_up:
                alarm = loop.call_at(ticket.moved_up + seconds, expire, ticket.moved_up)
            else:
                timer.reschedule(loop.time())

        alarm = loop.call_later(seconds, expire, ticket.moved_up)
        try:
            async with asyncio.timeout(None) as timer:
                return await self._attempt(request)
        except TimeoutError:
            raise RequestError(Fault.TIMED_OUT, "timeout", f"timeout: no reply in {seconds:g} s") from None
        finally:
            alarm.cancel()

    def _log_if_new(self, error: RequestError) -> None:
        if (error.fault, error.kind) not in self._logged:
            self._logged.add((error.fault, error.kind))
            response = _RESPONSES.get(error.fault, "Trying again." if self._options.retries else "")
            log.warning("%s: %s. %s", self._options.name, str(error).rstrip("."), response)

    def _note_outage(self, pending: _Pending, error: RequestError) -> Outage:
        outage = self._outage = self._outage or Outage(self._options.name, self._options.outage_seconds)
        if error.fault in (Fault.UNAVAILABLE, Fault.THROTTLED) and self._waits_out_outages:
            outage.is_certain |= self._is_last_to_fail(pending)
        outage.note(pending.request.key, error)
        is_the_servers = outage.is_certain or len(outage.requests) >= _FAILURES_OF_AN_OUTAGE
        if outage.is_too_long and is_the_servers and self._unsent:
            raise UserError(
                f"{self._options.name}: stopped, since {outage.describe(error)}. The answers so far are "
                "kept: run again to go on, or set a longer `max_outage`."
            )
        return outage

    async def _after_fault(self, pending: _Pending, error: RequestError) -> _Pending | None:
        self._log_if_new(error)
        if error.fault is Fault.REJECTED:
            self._fail(pending.request, error)
            return None
        outage = self._note_outage(pending, error)
        others_succeed = self._answers > pending.answers_at_last_fault or bool(self._gate.in_flight)
        pending.answers_at_last_fault = self._answers
        pending.faults += 1
        if not (outage.is_certain or (error.fault is Fault.THROTTLED and others_succeed)):
            pending.retries_spent += 1
        if pending.retries_spent > self._options.retries or outage.is_too_long:
            self._give_up(pending, error)
            return None
        if error.fault is Fault.THROTTLED:
            # The waits grow fast, so that the retries outlast a minute whose allowance another job has spent.
            await asyncio.sleep(error.wait or _backoff(max(2 * pending.retries_spent - 1, 1)))
        elif outage.is_certain:
            await asyncio.sleep(error.wait)
            await outage.turn_to_probe()
            self._postponed.append(pending)  # another goes first, in case the fault is this one's after all
            return None
        else:
            await asyncio.sleep(max(error.wait, _backoff(pending.faults)))
        return pending

    def _give_up(self, pending: _Pending, error: RequestError) -> None:
        if self._waits_out_outages and pending.may_be_set_aside and self._is_last_to_fail(pending):
            self._set_aside.append((pending.request, error))  # the next answer will tell whose fault it was
        else:
            self._fail(pending.request, error)

"""Finding out how fast a server can be asked, and keeping to that.

Two things are learnt. The window is the number of requests in flight, and suits a server with a fixed
number of slots. The rate suits a limit on requests or tokens. Neither holds anything back until the server
throttles. A throttle shrinks the window if the server has yet to answer with a window so full. If it has,
slots are not what it lacks, and the rate is set a little under the one that it has been serving.
"""

import asyncio
import contextlib
import itertools
import math
from bisect import bisect, bisect_left
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from refeval.backends.faults import Contact

# A request's body is held once by us and once by the socket's buffer; the rule asks for 2,000 MB.
BYTES_IN_FLIGHT = 400_000_000

_MARGIN = 0.93  # after a throttle, this share of the served rate is asked for
_ANSWERS_TO_RECOVER = 30  # and after so many answers the whole of it, and then ever more
_ANSWERS_TO_MEASURE = 20
_MOST_ANSWERS_BEFORE_WIDENING = 64
_LONGEST_PAUSE = 10.0
_SECONDS_TO_FORGET = 120  # across so long a silence, no rate can be measured
_TIMER_SLACK = 0.002  # a timer fires late, which must not lower the rate


@dataclass(eq=False)
class Ticket:
    """One try of a request, from when it is sent."""

    number: int
    sent: float
    size: int
    in_flight: int  # this one included
    fills_window: bool
    tests_window: bool  # a throttle is to be put down to the window
    moved_up: float  # when the server last answered a request that was sent before this one


class _Throttle(NamedTuple):
    number: int
    time: float
    next_number: int  # requests that were in flight together may have reached the server in any order


class Pace:
    """What has been learnt of one server. It outlives an event loop, and is told the time."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self.latency: float | None = None  # None until the first answer
        self.newest_answered = -1
        self._paused_until = self._free_at = -math.inf
        self._tickets = self._most_in_flight = 0
        self._last_answer = -math.inf
        self._throttles: deque[_Throttle] = deque(maxlen=512)
        self._run_to_heed = 1  # how many throttles in a row it takes to leave full speed
        self._requested_wait = 0.0
        self._lift_limits()

    def _lift_limits(self) -> None:
        self._resize(self._concurrency)
        self._proven_window = 0  # the widest that the server has answered with
        self._step = 0  # by how much the window has just been widened
        self._answers_before_widening = 4
        self._served_rate, self._best_rate = math.inf, 0.0
        self._slowed_at = self._tickets
        self._answers_since_slowing = self._pauses = 0

    def _resize(self, window: int) -> None:
        self.window = min(max(window, 1), self._concurrency)
        self._resized_at = self._tickets
        self._full_answers = 0  # to requests that filled this window

    def _shrink(self, window: int) -> None:
        if self._step:
            self._answers_before_widening = min(
                2 * self._answers_before_widening, _MOST_ANSWERS_BEFORE_WIDENING
            )
        self._step = 0
        self._resize(window)

    @property
    def rate(self) -> float:
        """Requests a second."""
        recovery = (self._answers_since_slowing / _ANSWERS_TO_RECOVER) ** 2
        rate = self._served_rate * (_MARGIN + (1 - _MARGIN) * recovery)
        if self._step and self.latency and self.window > self._proven_window:
            # A wider window is filled evenly, or a limit on the rate would pass for a lack of slots.
            return min(rate, 1.1 * self.window / self.latency)
        return rate

    def contact(self, now: float) -> Contact:
        if self.latency is None:
            return Contact.NONE
        return Contact.RECENT if now - self._last_answer < 1 + 2 * self.latency else Contact.PAST

    def next_start(self, last_start: float) -> float:
        paced = last_start + 1 / self.rate
        if self._free_at > last_start:  # the server has said when it will take the next request
            paced = min(paced, self._free_at)
        return max(paced, self._paused_until)

    def ticket(self, now: float, size: int, in_flight: int) -> Ticket:
        self._tickets += 1
        self._most_in_flight = max(self._most_in_flight, in_flight)
        fills = in_flight >= self.window
        tests = self.window > max(self._proven_window, 1) and (fills or self._served_rate == math.inf)
        return Ticket(self._tickets - 1, now, size, in_flight, fills, tests, moved_up=now)

    def answered(self, ticket: Ticket, now: float, timeout: float, remaining: int) -> None:
        seconds = now - ticket.sent
        self.latency = seconds if self.latency is None else 0.8 * self.latency + 0.2 * seconds
        self.newest_answered = max(self.newest_answered, ticket.number)
        if now - self._last_answer > _SECONDS_TO_FORGET and math.isfinite(self._last_answer):
            self._throttles.clear()
        self._last_answer = now
        if ticket.number >= self._slowed_at:
            self._answers_since_slowing += 1
            self._pauses = 0
        if ticket.fills_window and ticket.number >= self._resized_at:
            self._full_answers += 1
            self._proven_window = max(self._proven_window, self.window)
            is_due = self._step or self._full_answers >= self._answers_before_widening
            # Near the end, the wait of one throttled request would cost more than a wider window saves.
            is_worth_it = remaining * self.latency / self.window > self._requested_wait
            if is_due and is_worth_it and self.window < self._concurrency and seconds < timeout / 2:
                self._step = 2 * self._step or 1
                self._resize(self.window + self._step)

    def timed_out(self, ticket: Ticket) -> None:
        """One request may hang alone. If no later one was answered either, the server has too many."""
        if ticket.number > self.newest_answered and ticket.number >= self._resized_at:
            self._proven_window = 0
            self._shrink(min(self.window, self._most_in_flight) // 2)

    def throttled(self, ticket: Ticket, now: float, wait: float) -> None:
        refused = {throttle.number for throttle in self._throttles}
        run = next(length for length in itertools.count(1) if ticket.number - length not in refused)
        self._throttles.append(_Throttle(ticket.number, now, self._tickets))
        self._requested_wait = wait
        is_unlimited = self.window == self._concurrency and self._served_rate == math.inf
        if is_unlimited and run < self._run_to_heed:
            return
        if ticket.tests_window:
            self._shrink(min(self.window, self._most_in_flight) - 1)
        elif self.latency is not None and ticket.number >= self._slowed_at:
            self._slowed_at = self._tickets
            self._free_at = now + wait if wait else -math.inf
            if run > 1:
                self._pauses += 1
                self._paused_until = now + max(wait, min(0.05 * 2 ** min(self._pauses, 10), _LONGEST_PAUSE))
            if run == 1 or is_unlimited:
                intervals = self._intervals_before(ticket, sorted(refused))
                self._slow_down(intervals, ticket.in_flight / max(self.latency, 1e-6))

    def _intervals_before(self, ticket: Ticket, refused: list[int]) -> dict[int, float]:
        """From earlier throttles up to this one, the shortest first: requests accepted, and seconds."""
        intervals = {}
        for earlier in reversed(self._throttles):
            first = earlier.next_number
            accepted = ticket.number - first - (bisect(refused, ticket.number) - bisect_left(refused, first))
            if first < ticket.number and accepted:
                intervals[accepted] = max(ticket.sent - earlier.time, 1e-6)
        return intervals

    def _slow_down(self, intervals: dict[int, float], asked_rate: float) -> None:
        """At a throttle the allowance is spent, so what is accepted between two gives the rate."""
        served = asked_rate
        if intervals:
            accepted = next((count for count in intervals if count >= _ANSWERS_TO_MEASURE), max(intervals))
            served = (accepted + 1) / intervals[accepted]
            self._best_rate = max(self._best_rate, (accepted - 1) / intervals[accepted])
        self._proven_window = self._step = 0
        self._served_rate = min(self.rate, served)
        self._answers_since_slowing = 0
        if self._served_rate < self._best_rate / 2:
            # Slowing down does not help, so these throttles come at random. Heed only a run of them.
            self._run_to_heed = min(2 * self._run_to_heed + 3, 16)
            self._lift_limits()


class Gate:
    """Lets requests through in turn, within the pace, the user's own rate and the bound on memory."""

    def __init__(self, pace: Pace, requests_per_minute: float | None) -> None:
        self._pace = pace
        self._spacing = 60 / requests_per_minute if requests_per_minute else 0
        self._turn, self._room = asyncio.Lock(), asyncio.Event()
        self._last_start = -math.inf
        self._bytes = self.waiting = 0
        self.in_flight: set[Ticket] = set()

    def _next_start(self, size: int) -> float | None:
        """None while a request in flight has to end first."""
        is_full = len(self.in_flight) >= self._pace.window or self._bytes + size > BYTES_IN_FLIGHT
        if self.in_flight and is_full:
            return None
        return max(self._pace.next_start(self._last_start), self._last_start + self._spacing)

    async def enter(self, size: int) -> Ticket:
        clock = asyncio.get_running_loop().time
        self.waiting += 1
        async with self._turn:
            while (start := self._next_start(size)) is None or start > clock():
                self._room.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(start):
                        await self._room.wait()
            self._last_start = max(start, clock() - _TIMER_SLACK)
            ticket = self._pace.ticket(clock(), size, len(self.in_flight) + 1)
            self.in_flight.add(ticket)
            self._bytes += size
            self.waiting -= 1
            return ticket

    def leave(self, ticket: Ticket) -> None:
        self.in_flight.remove(ticket)
        self._bytes -= ticket.size
        self._room.set()

"""Servers with limits, on a clock that jumps ahead whenever every task is waiting."""

import asyncio
import random
import selectors
from dataclasses import dataclass

from refeval.backends.faults import Fault, RequestError
from refeval.backends.openai import OpenAI
from refeval.backends.pacing import Pace
from refeval.backends.sending import Sender
from refeval.core.records import Answer, Request


class _JumpingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for another"
        self.now += max(timeout, 1e-9)
        return []


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_JumpingSelector())

    def time(self):
        return self._selector.now


def now():
    return asyncio.get_running_loop().time()


def throttle(wait=0):
    return RequestError(Fault.THROTTLED, "429", "HTTP 429: slow down", wait)


class Healthy:
    """A subclass raises in `admit` to refuse a request. Latencies vary by the share `spread`."""

    def __init__(self, latency=1.0, spread=0.0):
        self.latency, self.spread, self.random = latency, spread, random.Random(0)
        self.arrivals, self.working, self.most_working = [], 0, 0

    def admit(self, request):
        pass

    async def work(self, request):
        await asyncio.sleep(self.latency * self.random.uniform(1 - self.spread, 1 + self.spread))

    async def __call__(self, request):
        self.arrivals.append((now(), request.key))
        try:
            await asyncio.sleep(0.0005)  # each way on the network
            self.admit(request)
            self.working += 1
            self.most_working = max(self.most_working, self.working)
            try:
                await self.work(request)
            finally:
                self.working -= 1
        finally:
            await asyncio.sleep(0.0005)
        return Answer(text="fine")


class Slots(Healthy):
    def __init__(self, slots, retry_after=1, **options):
        super().__init__(**options)
        self.slots, self.retry_after, self.rate = slots, retry_after, slots / self.latency

    def admit(self, request):
        if self.working >= self.slots:
            raise throttle(self.retry_after)


class Bucket(Healthy):
    """With `costs`, a request takes more or fewer tokens, and one on average."""

    def __init__(self, rate, capacity, says_when=True, costs=(1,), **options):
        super().__init__(**options)
        self.rate, self.capacity, self.says_when, self.costs = rate, capacity, says_when, costs
        self.tokens, self.filled = capacity, 0

    def admit(self, request):
        self.tokens, self.filled = min(self.capacity, self.tokens + (now() - self.filled) * self.rate), now()
        cost = self.costs[int(request.key) // 5 % len(self.costs)]
        if self.tokens < cost:
            raise throttle((cost - self.tokens) / self.rate if self.says_when else 0)
        self.tokens -= cost


class PerMinute(Healthy):
    def __init__(self, requests, says_when=True, **options):
        super().__init__(**options)
        self.requests, self.says_when, self.rate, self.counts = requests, says_when, requests / 60, {}

    def admit(self, request):
        minute = now() // 60
        if self.counts.get(minute) == self.requests:
            raise throttle(60 - now() % 60 if self.says_when else 0)
        self.counts[minute] = self.counts.get(minute, 0) + 1


class Queue(Healthy):
    """One request at a time, those that the client has given up included."""

    def __init__(self, rate):
        super().__init__()
        self.rate, self.free_at = rate, 0

    async def work(self, request):
        self.free_at = max(self.free_at, now()) + 1 / self.rate
        await asyncio.sleep(self.free_at - now())


class Shared(Healthy):
    """All requests slow down together."""

    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    async def work(self, request):
        left = 1
        while left > 0:
            await asyncio.sleep(0.1)
            left -= 0.1 * self.rate / self.working


class Faulty(Healthy):
    """`fault` is given the server and the request, and returns an error or None."""

    def __init__(self, fault, **options):
        super().__init__(**options)
        self.fault = fault

    def admit(self, request):
        if error := self.fault(self, request):
            raise error


@dataclass
class Outcome:
    answers: list
    seconds: float

    @property
    def errors(self):
        return {answer.key: answer.error for answer in self.answers if answer.error}


def simulate(server, count, size=0, pace=None, **keys):
    model = OpenAI(name="m", model="m", api_url="http://127.0.0.1/v1", **keys)
    fields = {"task": "bbox_rec", "prompt": "", "image_path": "", "image_key": "", "size": (1, 1)}
    requests = [Request(id=str(number), key=str(number), **fields) for number in range(count)]
    answers = []

    async def send():
        sender = Sender(
            model.sending_options(),
            pace or Pace(model.concurrency),
            server,
            lambda request: size,
            answers.append,
        )
        await sender.send_all(requests)
        return now()

    random.seed(0)
    with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
        seconds = runner.run(send())
    assert sorted(answer.key for answer in answers) == sorted(request.key for request in requests)
    return Outcome(answers, seconds)

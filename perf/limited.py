"""The client, with default settings, against loopback servers that limit it; and on large images."""

import asyncio
import contextlib
import json
import math
import random
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from aiohttp import web
from PIL import Image

from perf.measuring import REFEVAL, Cost, Setting, measure

_ANSWER = {"choices": [{"finish_reason": "stop", "message": {"content": "[0.25, 0.25, 0.75, 0.75]"}}]}


class _Server:
    """It takes `latency` seconds for an answer, and has no limit."""

    rate = math.inf  # the answers a second that its limit allows

    def __init__(self, latency: float) -> None:
        self.latency = latency
        self.requests = self.working = self.most_working = 0
        self.first = self.last = 0.0

    def refusal(self) -> dict[str, str] | None:
        """The headers of a 429."""
        return None

    def seconds(self) -> float:
        return self.latency

    async def handle(self, request: web.BaseRequest) -> web.Response:
        while await request.content.readany():
            pass
        self.requests += 1
        self.first = self.first or time.monotonic()
        if (headers := self.refusal()) is not None:
            return web.json_response({"error": {"message": "Too many requests"}}, status=429, headers=headers)
        self.working += 1
        self.most_working = max(self.most_working, self.working)
        await asyncio.sleep(self.seconds())
        self.working -= 1
        self.last = time.monotonic()
        return web.json_response(_ANSWER)


class _FourSlots(_Server):
    rate = 20

    def refusal(self) -> dict[str, str] | None:
        return {"Retry-After": "1"} if self.working >= 4 else None


class _Bucket(_Server):
    rate = 2
    tokens, filled = 2.0, 0.0

    def refusal(self) -> dict[str, str] | None:
        now = time.monotonic()
        self.tokens, self.filled = min(2, self.tokens + (now - self.filled) * self.rate), now
        if self.tokens < 1:
            return {"retry-after-ms": str(math.ceil(1000 * (1 - self.tokens) / self.rate))}
        self.tokens -= 1
        return None


class _Queue(_Server):
    rate = 4
    free_at = 0.0

    def seconds(self) -> float:
        self.free_at = max(self.free_at, time.monotonic()) + self.latency
        return self.free_at - time.monotonic()


@contextlib.contextmanager
def _serving(server: _Server) -> Iterator[str]:
    async def start() -> web.ServerRunner:
        runner = web.ServerRunner(web.Server(server.handle))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        return runner

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


def _evaluate(folder: Path, server: _Server, image: Image.Image, needed: int, *flags: object) -> Cost:
    image.save(folder / "image.png", compress_level=1)
    rows = [
        {"image": "image.png", "expression": f"part {n}", "boxes": [[8, 8, 24, 24]]} for n in range(needed)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with _serving(server) as url:
        data = ["--datasets", "custom", "--source", "rows.jsonl", "--family", "generic-unit"]
        return measure([*REFEVAL, "eval", "--model", "mock", "--api-url", url, *data, *flags], folder)


def limited(setting: Setting) -> Iterator[str]:
    for title, server, needed, flags in (
        ("4 slots, else 429", _FourSlots(0.2), 600, ()),
        ("2 requests a second, else 429", _Bucket(0.05), 400, ()),
        ("a queue that serves 4 a second; --timeout 5", _Queue(0.25), 200, ("--timeout", 5)),
    ):
        _evaluate(setting.fresh("limited"), server, Image.new("RGB", (32, 32)), needed, *flags)
        share = needed / (server.last - server.first) / server.rate
        extra = server.requests / needed - 1
        yield f"{title}: {share:.0%} of its rate; {server.requests} requests for {needed} ({extra:.0%} extra)"


def screenshots(setting: Setting) -> Iterator[str]:
    """Noise in a strip makes a 4K image as large as a busy screenshot."""
    image, server, folder = Image.new("RGB", (3840, 2160)), _Server(5), setting.fresh("screenshots")
    image.paste(Image.frombytes("RGB", (3840, 440), random.Random(0).randbytes(3840 * 440 * 3)))
    cost = _evaluate(folder, server, image, 300, "--concurrency", 256)
    megabytes = (folder / "image.png").stat().st_size / 1e6
    yield f"{server.requests} requests of {megabytes:.1f} MB, at most {server.most_working} in flight: {cost}"

"""Debian's Firefox, driven over WebDriver BiDi. Playwright drives only a build of its own."""

import asyncio
import contextlib
import itertools
import json
import shutil
import subprocess

import aiohttp

from support.needs import need

_OFFLINE = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n'
ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"


class Tab:
    def __init__(self, socket):
        self._socket, self._numbers, self._context, self.errors = socket, itertools.count(), None, []

    async def send(self, method, **params):
        await self._socket.send_json(
            {"id": (number := next(self._numbers)), "method": method, "params": params}
        )
        while (message := await self._socket.receive_json(timeout=60)).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    async def start(self):
        await self.send("session.new", capabilities={})
        await self.send("session.subscribe", events=["log.entryAdded"])
        self._context = (await self.send("browsingContext.create", type="tab"))["context"]

    async def browse(self, verb, **params):
        return await self.send(f"browsingContext.{verb}", context=self._context, **params)

    async def value(self, script):
        """`$` finds an element."""
        code = f"(($) => JSON.stringify({script}))((selector) => document.querySelector(selector))"
        found = await self.send(
            "script.evaluate", expression=code, target={"context": self._context}, awaitPromise=False
        )
        return json.loads(found.get("result", {}).get("value", "null"))

    async def until(self, script, expected=True):
        for _ in range(600):
            if (found := await self.value(script)) == expected:
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"{script} is {found!r}, not {expected!r}; errors: {self.errors}")

    async def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        await self.send("input.performActions", context=self._context, actions=[source])

    async def click(self, selector):
        element = f"$({json.dumps(selector)})"
        box = await self.value(
            f"({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect())"
        )
        move = {
            "type": "pointerMove",
            "x": int(box["x"] + box["width"] / 2),
            "y": int(box["y"] + box["height"] / 2),
        }
        await self._perform(
            "pointer", [move, *({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))]
        )

    async def press(self, keys):
        await self._perform(
            "key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        )


@contextlib.asynccontextmanager
async def firefox_tab(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    need(program, "Firefox")
    (profile / "user.js").write_text(_OFFLINE)
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
            async with (
                aiohttp.ClientSession() as http,
                http.ws_connect(f"{url}/session", max_msg_size=0) as socket,
            ):
                await (tab := Tab(socket)).start()
                yield tab
        finally:
            process.terminate()

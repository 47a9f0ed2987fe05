"""Real model servers on loopback, and what must hold with each. tools/install_engine.sh installs them."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import requests
from PIL import Image

import refeval
from refeval.backends.managed.watchdog import end_server
from support.needs import need
from support.sources import write

MODEL = "tuned"  # a name that tells no family


def program(engine):
    path = Path(sys.prefix, "engines", engine, "bin", engine)
    need(path.exists(), f"{engine}, which `make test-{engine}` installs")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Server:
    def __init__(self, port, log):
        self.url, self._log = f"http://127.0.0.1:{port}/v1", log

    def is_ready(self):
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/models", timeout=60).ok
        return False

    @property
    def requests(self):
        """By the server's own log."""
        self.is_ready()  # a request is logged only after its reply
        lines = self._log.read_text(errors="replace").splitlines()
        return sum("POST" in line and "/v1/chat/completions" in line for line in lines)

    def evaluate(self, benchmark, **keys):
        """The result, and the number of requests that it took."""
        before = self.requests
        return refeval.evaluate(MODEL, self.url, [benchmark], **keys), self.requests - before


@contextlib.contextmanager
def running(command, port, log, environment):
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | environment, start_new_session=True
        )
    started = psutil.Process(process.pid)
    try:
        server, deadline = Server(port, log), time.monotonic() + 900
        while not server.is_ready():
            assert process.poll() is None, log.read_text(errors="replace")[-4000:]
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield server
    finally:
        end_server(started)
        process.wait()


def answers(result):
    return list(result.samples["answer"])


def one_target(folder, size, box, expression="the door"):
    """A benchmark of one sample, which is too few for the audit to find a frame."""
    Path(folder).mkdir()
    Image.new("RGB", size, "grey").save(f"{folder}/image.png")
    write(Path(folder, "test.jsonl"), [{"image": "image.png", "expression": expression, "boxes": [box]}])
    return {"name": "custom", "source": f"{folder}/test.jsonl"}


def forcing(box):
    """An `extra_body` that leaves random weights no answer but this one."""
    schema = {"name": "box", "schema": {"const": [{"bbox_2d": box}]}}
    return {"response_format": {"type": "json_schema", "json_schema": schema}}

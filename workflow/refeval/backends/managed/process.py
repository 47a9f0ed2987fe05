"""Starting a managed server, waiting for it, and saying why it died."""

import contextlib
import http.client
import logging
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from refeval.backends.base import RequestBackend
from refeval.backends.endpoint import Endpoint, Key
from refeval.backends.job import InferenceJob
from refeval.backends.managed import ENGINES, Serve, filled, watchdog
from refeval.core.errors import UserError, printable

_HOST = "127.0.0.1"
_SECONDS_BETWEEN_LOOKS = 0.1
_LOG_TAIL_BYTES = 200_000
_ERROR_LINE = re.compile(r"(error|exception): \S|out of memory", re.IGNORECASE)
_WARNING_LINE = re.compile(r"\bWARN(ING)?\b|Warning: ")
_LONGEST_LINE = 700  # vLLM's advice comes at the end of a long one
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_REMEDIES = {
    r"trust.remote.code": "If you trust the checkpoint's authors, set `trust_remote_code: true`.",
    r"argument --max-model-len": "This vLLM needs a number: `serve: {args: --max-model-len 20000}`.",
    r"KV cache|max_model_len": "Give it more GPUs, as in `serve: {gpus: 2}`, or a shorter context, as in "
    "`serve: {args: --max-model-len 20000}`.",
}

log = logging.getLogger(__name__)


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _environment() -> dict[str, str]:
    """Programs beside this Python are found even if its virtual environment was not activated."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return {"PYTHONUNBUFFERED": "1", **os.environ, "PATH": path}


def _is_ready(port: int) -> bool:
    """Servers listen while they load, and say so with a 5xx. One that lacks a route says 404 or 501."""
    for route in ("/health", "/v1/models"):
        with contextlib.closing(http.client.HTTPConnection(_HOST, port, timeout=10)) as connection:
            try:
                connection.request("GET", route)
                status = connection.getresponse().status
            except (OSError, http.client.HTTPException):
                return False
        if status == 200:
            return True
        if status >= 500 and status != 501:
            return False
    return True


def _cause_in(log_file: Path) -> str:
    """The first error is mostly the cause, and the last line what came of it."""
    with log_file.open("rb") as file:
        file.seek(max(0, log_file.stat().st_size - _LOG_TAIL_BYTES))
        text = _COLOURS.sub("", file.read().decode("utf-8", "replace"))
    lines = [printable(line).strip()[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    errors = [line for line in lines if _ERROR_LINE.search(line) and not _WARNING_LINE.search(line)]
    shown = [*errors[:1], *errors[-1:], *lines[-1 if errors else -3 :]]
    return " | ".join(dict.fromkeys(shown)) or "it printed nothing"


class _Server:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", log_file: Path, key: Key) -> None:
        self._name, self._process, self._log_file, self._key = name, process, log_file, key

    def _error(self, what: str, remedy: str) -> UserError:
        cause = self._key.hidden_in(_cause_in(self._log_file))
        remedy = next((advice for words, advice in _REMEDIES.items() if re.search(words, cause)), remedy)
        return UserError(f"{self._name}: the server {what} ({cause}). Its log is {self._log_file}. {remedy}")

    def check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            raise self._error(how, "Any answers so far are kept.")

    def wait_until_ready(self, port: int, seconds: float) -> None:
        started = time.monotonic()
        while not _is_ready(port):
            self.check_alive()
            if time.monotonic() - started > seconds:
                remedy = f"Wait longer, as with `serve: {{start_timeout: {2 * seconds:g}}}`."
                raise self._error(f"was not ready in {seconds:g} s", remedy)
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        self.check_alive()  # or what answers on the port is another's
        log.info("%s: the server is ready, after %.0f s.", self._name, time.monotonic() - started)


@contextlib.contextmanager
def _running(command: list[str], log_file: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """The watchdog has a session of its own, so that it outlives a signal to the job's group."""
    with log_file.open("wb") as output:
        options: dict[str, Any] = {"stdout": output, "stderr": output, "start_new_session": True}
        with subprocess.Popen([sys.executable, watchdog.__file__], stdin=subprocess.PIPE, **options) as guard:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=_environment(), **options)
            server = psutil.Process(process.pid)
            try:
                assert guard.stdin
                os.write(guard.stdin.fileno(), b"%d\n" % process.pid)
                yield process
            finally:
                watchdog.end_server(server)
                guard.kill()
                process.poll()


@contextlib.contextmanager
def serving(model: RequestBackend, serve: Serve, key: Key, job: InferenceJob) -> Iterator[Endpoint]:
    port = _free_port()
    values = {
        "port": port,
        "model": model.model,
        "weights": job.weights_folder,
        "gpus": max(model.resources.gpus, 1),
        "device": model.device,
    }
    command = [filled(word, values) for word in serve.template]
    if not shutil.which(command[0], path=_environment()["PATH"]):
        remedy = "Put it on the PATH."
        if serve.engine:  # their pinned packages clash with refeval's
            remedy = (
                f"Run `pip install {ENGINES[serve.engine].package}` in an environment of its own, and put "
                "that one's bin folder at the end of the PATH."
            )
        raise UserError(f"{model.name}: `serve` finds no program {command[0]!r}. {remedy}")
    job.log_folder.mkdir(parents=True, exist_ok=True)
    log_file = job.log_folder / f"server-{port}.log"
    log.info("%s: starting `%s`. Its log is %s.", model.name, shlex.join(command), log_file)
    with _running(command, log_file) as process:
        server = _Server(model.name, process, log_file, key)
        server.wait_until_ready(port, serve.start_timeout)
        origin = f"serve:{serve.engine or Path(command[0]).name}"
        yield Endpoint(
            f"http://{_HOST}:{port}/v1", filled(serve.served_name, values), origin, server.check_alive
        )

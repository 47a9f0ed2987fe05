"""An OpenAI-compatible server on loopback, whose every reply a test decides."""

import base64
import contextlib
import io
import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from refeval.families import guess_family
from support.servers import in_background

RESET = object()  # as a reply: break the connection
HANG = object()  # as a reply: never answer


@dataclass
class Asked:
    """One request, as the server got it."""

    number: int  # from 0, in the order of arrival
    path: str
    headers: dict
    body: dict
    time: float

    def _part(self, kind):
        first = next(message for message in self.body["messages"] if message["role"] == "user")
        return next(part[kind] for part in first["content"] if part["type"] == kind)

    @property
    def prompt(self):
        return self._part("text")

    @property
    def image_bytes(self):
        return base64.b64decode(self._part("image_url")["url"].partition(",")[2])

    @property
    def image(self):
        return Image.open(io.BytesIO(self.image_bytes))


@dataclass
class Raw:
    """A reply with its own status. A body that is not bytes is sent as JSON."""

    status: int
    body: object = b""
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", **message):
    choice = {"finish_reason": finish_reason, "message": {"content": content, **message}}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return Raw(200, {"model": "served-name", "choices": [choice], "usage": usage})


def error(status, message="injected fault", **headers):
    return Raw(status, {"error": {"message": message}}, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.looked_up.append(self.path)
        page = self.server.pages.get(self.path)
        self._send(Raw(200, page) if page else error(404))

    def do_POST(self):
        server, content = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        with server.lock:
            asked = Asked(len(server.asked), self.path, dict(self.headers), json.loads(content), time.time())
            server.asked.append(asked)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            reply = server.reply(asked)
        finally:
            with server.lock:
                server.in_flight -= 1
        if reply is HANG:
            self.rfile.read()  # until the client gives up
        elif reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        else:
            return self._send(reply if isinstance(reply, Raw) else completion(reply))
        self.close_connection = True
        return None

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class ChatServer(ThreadingHTTPServer):
    """Set `reply` to a function from an `Asked` to text, a `Raw`, `RESET` or `HANG`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply = lambda asked: "[0.25, 0.25, 0.75, 0.75]"
        self.asked, self.lock = [], threading.Lock()
        self.pages, self.looked_up = {}, []  # the JSON for a GET, by its path
        self.in_flight = self.most_in_flight = 0

    def handle_error(self, request, client_address):
        # Clients are killed on purpose. Any other fault is the test's, and is shown.
        with contextlib.suppress(ConnectionError, json.JSONDecodeError):
            raise

    def entry(self, **keys):
        """A config's model entry for this server, which is sent a benchmark's requests and nothing else."""
        entry = {
            "name": "served",
            "backend": "openai",
            "model": "served",
            "api_url": self.url,
            "spot_check": 0,
        }
        family = {} if guess_family(keys.get("model", "")) else {"family": "generic-unit"}
        return entry | family | keys


def serving():
    return in_background(ChatServer())

"""Files and a Hugging Face hub on loopback. It is the proxy too, so no request can reach another host."""

import contextlib
import hashlib
import io
import json
import re
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from support.servers import in_background

_HUB_API = re.compile(r"/api/datasets/([^/]+/[^/]+)/(revision|tree|paths-info)/([0-9a-f]{40}|main)/?(.*)")


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def files_in(folder, prefix=""):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {prefix + str(path.relative_to(folder)): path.read_bytes() for path in files}


def _hub_entry(name, content):
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": blob}
    if name.endswith((".parquet", ".zip")):
        large = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        entry |= {"lfs": large, "oid": "0" * 40}
    return entry


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.strays.append(self.path)
        self._send(403)

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if not self.path.startswith("/"):
            return self.do_CONNECT()
        self.server.requests.append(path)
        self.server.authorizations.add(self.headers.get("Authorization"))
        if api := _HUB_API.fullmatch(path):
            return self._answer_hub(*api.groups())
        return self._send_file(path) if path in self.server.files else self._send(404)

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.do_GET()

    def _send(self, status, body=b"", headers=None, cut_at=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut_at])

    def _send_file(self, path):
        server, content = self.server, self.server.files[path]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.fetched.append((path, start))
        if server.statuses:
            return self._send(server.statuses.pop(0), headers=server.fault_headers)
        start = server.start_for(start)
        if start is None:
            return self._send(200, content, cut_at=server.cut_at)
        if start >= len(content):
            return self._send(416, headers={"Content-Range": f"bytes */{len(content)}"})
        sent_range = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
        return self._send(206, content[start:], sent_range, server.cut_at)

    def _answer_hub(self, repository, question, commit, folder):
        if commit == "main":
            commit = next((each for name, each in self.server.repositories if name == repository), None)
        entries = self.server.repositories.get((repository, commit))
        if entries is None:
            return self._send(404, headers={"X-Error-Code": "RevisionNotFound"})
        folders = {str(folder) for name in entries for folder in PurePosixPath(name).parents} - {"."}
        entries = entries | {name: {"type": "directory", "path": name, "oid": "0" * 40} for name in folders}
        if question == "revision":
            answer = {"id": repository, "sha": commit, "cardData": self.server.cards.get(repository)}
        elif question == "paths-info":
            is_json = self.body.startswith("{")
            names = (json.loads if is_json else parse_qs)(self.body)["paths"]
            answer = [entries[name] for name in names if name in entries]
        else:
            is_deep = "recursive=true" in self.path.lower()
            inside = [name for name in entries if name.startswith(folder and folder + "/")]
            answer = [entries[name] for name in inside if is_deep or name.rpartition("/")[0] == folder]
        return self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})


class FileServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # by path, from "/"
        self.repositories = {}
        self.cards = {}  # the YAML of a repository's README, by its name
        self.requests = []  # every path asked for
        self.fetched = []  # each request for a file: its path, and the first byte asked for
        self.authorizations = set()
        self.strays = []  # requests meant for other hosts, which are refused
        # Faults.
        self.statuses = []  # the next requests for a file get these
        self.fault_headers = {}  # with these
        self.cut_at = None  # a reply breaks after this many bytes
        self.start_for = lambda start: start or None  # where a reply starts; None ignores the range

    @property
    def environment(self):
        proxies = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        hub = {"HF_ENDPOINT": self.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        return {**proxies, **{name.upper(): value for name, value in proxies.items()}, **hub}

    def add(self, name, content):
        self.files[f"/{name}"] = content
        return f"{self.url}/{name}"

    def add_repository(self, repository, commit, files):
        entries = self.repositories.setdefault((repository, commit), {})
        for name, content in files.items():
            entries[name] = _hub_entry(name, content)
            self.add(f"datasets/{repository}/resolve/{commit}/{name}", content)

    def fetched_names(self):
        return sorted(path.rpartition("/")[2] for path, _ in self.fetched)


@contextlib.contextmanager
def serving_files():
    with in_background(FileServer()) as server:
        yield server
    assert not server.strays, "these requests were meant for other hosts"

"""The viewer's HTTP server. It listens on loopback, and only reads."""

import contextlib
import functools
import re
import socketserver
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from refeval.core.errors import UserError, check_choice, excerpt
from refeval.store.samples import Query, SampleIndex, Selection, SplitIndex
from refeval.viewer import images, pages
from refeval.viewer.assets import STATIC
from refeval.viewer.exports import EXPORT_FORMATS, export
from refeval.viewer.images import Encoded

Parameters = Mapping[str, str]

HOST = "127.0.0.1"
# Any port will do, since an SSH tunnel's need not be ours. Another name means DNS rebinding.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # the next viewer on this port may show another project
}
_MEDIA_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8"}
_MOST_CARDS = 200


def _number(parameters: Parameters, name: str, kind: Callable[[str], Any]) -> Any:
    try:
        return kind(parameters[name]) if name in parameters else None
    except ValueError:
        raise UserError(f"{name}: {excerpt(parameters[name])} is not a number.") from None


def _query(parameters: Parameters) -> Query:
    texts = ("split", "model", "group", "outcome", "search", "image", "id", "sort")
    return Query(
        **{name: parameters.get(name) for name in texts},
        right=(parameters["right"],) if "right" in parameters else (),
        wrong=(parameters["wrong"],) if "wrong" in parameters else (),
        all_wrong="all_wrong" in parameters,
        min_iou=_number(parameters, "min_iou", float),
        max_iou=_number(parameters, "max_iou", float),
    )


def _json(value: object) -> Encoded:
    return Encoded(msgspec.json.encode(value), "application/json")


class _Routes:
    """A request names a sample, and never a file."""

    def __init__(self, index: SampleIndex, page: str) -> None:
        self._index = index
        self._select = functools.lru_cache(maxsize=4)(functools.partial(Selection, index))
        files = {f"/static/{path.name}": path for path in STATIC.iterdir() if path.suffix in _MEDIA_TYPES}
        self.fixed = {
            "/": Encoded(page.encode(), "text/html; charset=utf-8"),
            **{url: Encoded(path.read_bytes(), _MEDIA_TYPES[path.suffix]) for url, path in files.items()},
        }
        self.computed: dict[str, Callable[[Parameters], Encoded]] = {
            "/api/samples": self._cards,
            "/api/sample": self._sample,
            "/image": self._image,
            "/sent": self._sent,
            "/export": self._export,
        }

    def _place(self, parameters: Parameters) -> tuple[SplitIndex, int]:
        check_choice("split", parameters.get("in", ""), self._index.splits)
        split, sample_id = self._index.splits[parameters["in"]], parameters.get("sample", "")
        if sample_id not in split.position_of:
            raise UserError(f"{split.name} has no sample {excerpt(sample_id)}.")
        return split, split.position_of[sample_id]

    def _cards(self, parameters: Parameters) -> Encoded:
        start, count = (max(_number(parameters, name, int) or 0, 0) for name in ("start", "count"))
        return _json(pages.card_page(self._select(_query(parameters)), start, min(count, _MOST_CARDS)))

    def _sample(self, parameters: Parameters) -> Encoded:
        return _json(pages.sample_page(self._select(_query(parameters)), *self._place(parameters)))

    def _image(self, parameters: Parameters) -> Encoded:
        split, position = self._place(parameters)
        sample, side = split.samples[position], _number(parameters, "side", int)
        if side is None:
            return images.full_size(sample, split.project)
        return images.as_jpeg(images.pixels(sample, split.project, min(max(side, 16), 4096)), quality=85)

    def _sent(self, parameters: Parameters) -> Encoded:
        split, position = self._place(parameters)
        check_choice("model", parameters.get("by", ""), split.models)
        case = split.cases(split.models.index(parameters["by"]), [position]).get(position)
        if not (case and case.request):
            raise UserError("No image was sent for this sample.")
        return images.as_sent(case.sample, case.request.image_path, split.project)

    def _export(self, parameters: Parameters) -> Encoded:
        check_choice("format", parameters.get("format", ""), EXPORT_FORMATS)
        exported = export(self._select(_query(parameters)).matches(), parameters["format"])
        return Encoded(exported.content, "application/octet-stream")


class _Handler(BaseHTTPRequestHandler):
    server: "ViewerServer"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> tuple[HTTPStatus, Encoded]:
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, _json({"error": "Open the viewer as localhost or 127.0.0.1."})
        path, _, query = self.path.partition("?")
        routes = self.server.routes
        if path in routes.fixed:
            return HTTPStatus.OK, routes.fixed[path]
        if path not in routes.computed:
            return HTTPStatus.NOT_FOUND, _json({"error": "There is no such page."})
        try:
            return HTTPStatus.OK, routes.computed[path](dict(parse_qsl(query)))
        except (UserError, OSError) as error:
            return HTTPStatus.BAD_REQUEST, _json({"error": str(error)})

    def do_GET(self) -> None:
        status, (content, media_type) = self._answer()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": media_type, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a browser drops the images that it no longer needs
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each request would bury the address."""


class ViewerServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, index: SampleIndex, page: str, port: int) -> None:
        self.routes = _Routes(index, page)
        super().__init__((HOST, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_address[1]}/"

"""The viewer's HTTP server. It listens on loopback, serves only under its token, and only reads."""

import contextlib
import re
import secrets
import socketserver
from collections.abc import Callable, Iterable, Mapping, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin

import msgspec

from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.records import Prediction
from refeval.reports.charts import iou_svg
from refeval.reports.viewer import STATIC
from refeval.reports.viewer.documents import (
    LARGE_MASK,
    SMALL_MASK,
    Document,
    Encoded,
    answer_in_full,
    answer_summary,
    as_jpeg,
    as_sent,
    full_size,
    pixels,
    sample_document,
    stored_size,
)
from refeval.reports.viewer.exports import EXPORT_FORMATS, download, reuse_notes, row_note
from refeval.reports.viewer.following import Follower, OutdatedError, Snapshot
from refeval.store.samples import Match, Query, Selection, SplitIndex, positions_by_run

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
_ANSWERS_ON_A_CARD = 3
_CARD_SIDE = 640


def _number(parameters: Parameters, name: str, kind: Callable[[str], Any]) -> Any:
    try:
        return kind(parameters[name]) if name in parameters else None
    except ValueError:
        raise UserError(f"{name}: {excerpt(parameters[name])} is not a number.") from None


def _listed(names: Iterable[str], lines: str) -> tuple[str, ...]:
    """Several names in one parameter have a line each."""
    return tuple(name for name in names if f"\n{name}\n" in f"\n{lines}\n")


def _selection(shown: Snapshot, parameters: Parameters) -> Selection:
    splits = parameters.get("split")
    names = ("model", "group", "outcome", "word", "search", "image", "id", "sort")
    texts: dict[str, Any] = {name: parameters.get(name) for name in names}
    query = Query(
        splits=() if splits is None else _listed(shown.index.splits, splits) or (splits,),
        **texts,
        right=(parameters["right"],) if "right" in parameters else (),
        wrong=(parameters["wrong"],) if "wrong" in parameters else (),
        all_wrong="all_wrong" in parameters,
        min_iou=_number(parameters, "min_iou", float),
        max_iou=_number(parameters, "max_iou", float),
    )
    return shown.select(query)


def _json(value: object) -> Encoded:
    return Encoded(msgspec.json.encode(value), "application/json")


# A request names a sample, and never a file.


def _place(shown: Snapshot, parameters: Parameters) -> tuple[SplitIndex, int]:
    check_choice("split", parameters.get("in", ""), shown.index.splits)
    split, sample_id = shown.index.splits[parameters["in"]], parameters.get("sample", "")
    if sample_id not in split.position_of:
        raise UserError(f"{split.name} has no sample {excerpt(sample_id)}.")
    return split, split.position_of[sample_id]


def _image(shown: Snapshot, parameters: Parameters) -> Encoded:
    split, position = _place(shown, parameters)
    sample, side = split.samples[position], _number(parameters, "side", int)
    if side is None:
        return full_size(sample, split.project)
    return as_jpeg(pixels(sample, split.project, min(max(side, 16), 4096)), quality=85)


def _sent(shown: Snapshot, parameters: Parameters) -> Encoded:
    split, position = _place(shown, parameters)
    check_choice("model", parameters.get("by", ""), split.models)
    case = split.cases(split.models.index(parameters["by"]), [position]).get(position)
    requests = [*(each.request for each in case.earlier), case.request] if case else []
    number = _number(parameters, "round", int)
    request = dict(enumerate(requests)).get(len(requests) - 1 if number is None else number)
    if not (case and request):
        raise UserError("No image was sent for this sample.")
    return as_sent(case.sample, request.image_path, split.project)


def _chart(shown: Snapshot, parameters: Parameters) -> Encoded:
    """Apart from the page, which then need not wait for matplotlib."""
    runs = [run for run in shown.runs if run.split_name == parameters.get("split") and run.result.curve]
    if not runs:
        raise UserError("No run of this split has an IoU curve.")
    runs.sort(key=lambda run: (run.result.partial, -(score.value if (score := run.result.score()) else 0)))
    return Encoded(iou_svg(runs, shown.index.all_models), "image/svg+xml")


def _export(shown: Snapshot, parameters: Parameters) -> Encoded:
    check_choice("format", parameters.get("format", ""), EXPORT_FORMATS)
    content = download(_selection(shown, parameters).matches(), parameters["format"])
    return Encoded(content, "application/octet-stream")


def _address(shown: Snapshot, route: str, split: SplitIndex, position: int, **more: object) -> str:
    """Relative, so that the viewer also works behind a notebook server's proxy."""
    place = {"in": split.name, "sample": split.samples[position].id}
    return f"{route}?{urlencode({**place, **more, 'state': shown.state})}"


def _with_image(
    shown: Snapshot,
    split: SplitIndex,
    position: int,
    answers: Sequence[Document],
    longest_mask: int,
    **options: int,
) -> Document:
    size = stored_size(split.samples[position], split.project)
    document = sample_document(split, position, answers, size, longest_mask)
    return document | {"imageUrl": size and _address(shown, "image", split, position, **options)}


def _rows_on_card(match: Match, named: Sequence[str], parameters: Parameters) -> list[int]:
    """Of the models that the filters name and that the user chose, or else of the first few that match."""
    split, position, rows = match
    is_pair = "right" in parameters and "wrong" in parameters
    chosen = () if is_pair else _listed(split.models, parameters.get("cards", ""))
    wanted = [split.models.index(model) for model in dict.fromkeys([*named, *chosen])]
    return [row for row in wanted if split.outcomes[row, position]] or rows[:_ANSWERS_ON_A_CARD]


def _cards(shown: Snapshot, parameters: Parameters) -> Encoded:
    selection = _selection(shown, parameters)
    start, count = (max(_number(parameters, name, int) or 0, 0) for name in ("start", "count"))
    matches = [
        match._replace(rows=_rows_on_card(match, selection.query.named_models, parameters))
        for match in selection.matches(start, start + min(count, _MOST_CARDS))
    ]
    answers: dict[tuple[SplitIndex, int, int], Document] = {}
    for (split, row), wanted in positions_by_run(matches).items():
        positions = [position for position in wanted if split.outcomes[row, position]]
        stored = split.runs[row].columns("prediction")["prediction"]
        for position, own_row in zip(positions, split.rows_in_run(row, positions), strict=True):
            prediction = msgspec.json.decode(stored[own_row].as_py(), type=Prediction)
            answers[split, row, position] = answer_summary(split, row, position, prediction, SMALL_MASK)

    def card(split: SplitIndex, position: int, rows: list[int]) -> Document:
        own = [answers[split, row, position] for row in rows if (split, row, position) in answers]
        document = _with_image(shown, split, position, own, SMALL_MASK, side=_CARD_SIDE)
        return document | {"shown": [answer["model"] for answer in own]}

    page = {"total": len(selection), "held": len(selection), "samples": [card(*match) for match in matches]}
    notes = list(reuse_notes(selection.splits))
    return _json(page | {"exportNotes": notes, "rowNote": row_note(selection.splits, selection.matches)})


def _key(matches: Sequence[Match]) -> Document | None:
    return {"in": matches[0].split.name, "sample": matches[0].sample.id} if matches else None


def _sample(shown: Snapshot, parameters: Parameters) -> Encoded:
    """With every model's answer, and its neighbours in the selection."""
    selection, (split, position) = _selection(shown, parameters), _place(shown, parameters)
    answers = []
    for row, model in enumerate(split.models):
        for case in split.cases(row, [position]).values():
            answer = answer_in_full(split, row, position, case, LARGE_MASK)
            for number, earlier in enumerate(answer.get("earlier", ())):
                earlier["sentUrl"] = _address(shown, "sent", split, position, by=model, round=number)
            answers.append(
                answer | {"sentUrl": case.request and _address(shown, "sent", split, position, by=model)}
            )
    if (rank := selection.rank_of(split, position)) is None:
        rows = _rows_on_card(Match(split, position, list(range(len(split.runs)))), (), parameters)
        neighbours = {}
    else:
        rows = _rows_on_card(selection.matches(rank, rank + 1)[0], selection.query.named_models, parameters)
        neighbours = {
            "rank": rank,
            "held": len(selection),
            "previous": _key(selection.matches(max(rank - 1, 0), rank)),
            "next": _key(selection.matches(rank + 1, rank + 2)),
        }
    document = _with_image(shown, split, position, answers, LARGE_MASK)
    return _json({"sample": document | {"shown": [split.models[row] for row in rows]}, **neighbours})


_ROUTES: dict[str, Callable[[Snapshot, Parameters], Encoded]] = {
    "/": lambda shown, _: Encoded(shown.page.encode(), "text/html; charset=utf-8"),
    "/tested": lambda shown, _: Encoded(shown.tested_page().encode(), "text/html; charset=utf-8"),
    "/api/samples": _cards,
    "/api/sample": _sample,
    "/chart": _chart,
    "/image": _image,
    "/sent": _sent,
    "/export": _export,
}


def _from_one_state(follower: Follower, path: str, parameters: Parameters) -> Encoded:
    shown = follower.of(parameters.get("state"))
    try:
        return _ROUTES[path](shown, parameters)
    finally:
        shown.check()  # a run may have been written over meanwhile


class _Handler(BaseHTTPRequestHandler):
    server: "ViewerServer"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self) -> tuple[HTTPStatus, Encoded]:
        if not _LOOPBACK.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, _json({"error": "Open the viewer as localhost or 127.0.0.1."})
        address, _, query = self.path.partition("?")
        token, slash, rest = address.removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return HTTPStatus.FORBIDDEN, _json({"error": "Open the whole URL that `refeval view` printed."})
        path, parameters = slash + rest, dict(parse_qsl(query))
        if path in self.server.files:
            return HTTPStatus.OK, self.server.files[path]
        try:
            if path == "/api/news":
                return HTTPStatus.OK, _json(self.server.follower.news(parameters.get("state")))
            if path in _ROUTES:
                return HTTPStatus.OK, _from_one_state(self.server.follower, path, parameters)
        except OutdatedError as error:
            return HTTPStatus.CONFLICT, _json({"error": str(error)})
        except (UserError, OSError) as error:
            return HTTPStatus.BAD_REQUEST, _json({"error": str(error)})
        return HTTPStatus.NOT_FOUND, _json({"error": "There is no such page."})

    def do_GET(self) -> None:
        if self.server.leads_to_page(self.path):
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", f"{self.server.token}/")
            content, media_type = _json({})
        else:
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

    def __init__(self, follower: Follower, port: int) -> None:
        self.follower = follower
        self.files = {
            f"/static/{path.name}": Encoded(path.read_bytes(), _MEDIA_TYPES[path.suffix])
            for path in STATIC.iterdir()
            if path.suffix in _MEDIA_TYPES
        }
        # Every user of the machine can reach the port. As the path's start, it is in each relative link.
        self.token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()
        super().__init__((HOST, port), _Handler)

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.server_address[1]}/{self.token}/"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users can read."""
        self._tickets.add(ticket := f"/{secrets.token_urlsafe(24)}")
        return urljoin(self.url, ticket)

    def leads_to_page(self, path: str) -> bool:
        """A single-use URL does, and so does the page's own without its last slash."""
        with contextlib.suppress(KeyError):
            self._tickets.remove(path)
            return True
        return secrets.compare_digest(path.encode(), f"/{self.token}".encode())

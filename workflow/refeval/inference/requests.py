"""A model's requests for some samples."""

import functools
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from PIL import Image, ImageDraw, ImageFilter

from refeval.backends.base import RequestBackend
from refeval.backends.prompts import PLAIN_SETUP, Prompter
from refeval.benchmarks.base import TaskSetup
from refeval.core import images, journal_keys, masks
from refeval.core.ablations import BLANK_IMAGE
from refeval.core.errors import UserError
from refeval.core.geometry import Size, Window
from refeval.core.protocols import PROTOCOLS, Pen
from refeval.core.records import Conversion, Request, Sample
from refeval.core.tasks import CAPTION_TASKS, TASKS
from refeval.families import Family, sent_size
from refeval.files.atomic import write_file


def with_key(model: RequestBackend, request: Request) -> Request:
    request.key = journal_keys.request_key(request.prompt, request.image_key, model.request_context(request))
    return request


class Renderer:
    """Makes a model's requests for the samples of one split."""

    def __init__(
        self,
        model: RequestBackend,
        task: str,
        *,
        cache: Path,
        protocol: str = "standard",
        multi_target: bool = False,
        setup: TaskSetup = PLAIN_SETUP,
        seed: int = 0,
    ) -> None:
        self._model, self._task, self._multi_target = model, model.requested_task(task), multi_target
        self._full_resolution = model.asks_full_resolution(protocol)
        self._as_evalscope = PROTOCOLS[protocol].evalscope_style
        self._prompter = Prompter(model, task, protocol, multi_target=multi_target, setup=setup, seed=seed)
        resizing = model.resizing_family(task, protocol)
        self._maker = ImageMaker(task, protocol, cache, resizing, model.ablation, setup)

    def _request(self, sample: Sample, image: "SentImage") -> Request:
        message = self._prompter.message(sample.expression, image.size, sample.instruction)
        request = Request(
            id=sample.id,
            key="",
            task=self._task,
            multi_target=self._multi_target,
            prompt=message.text,
            system=message.system,
            leading_text=message.leading_text,
            classes=sample.classes,
            image_path=image.path,
            image_key=image.key,
            size=image.size,
            file_digest=image.file_digest,
            conversion=image.conversion,
            image_first=message.image_first,
            full_resolution=self._full_resolution,
            style="evalscope" if self._as_evalscope else "standard",
        )
        return with_key(self._model, request)

    def first(self, sample: Sample, *, leaves_large: bool = False) -> Request:
        """With `leaves_large`, a large image that must be converted is left to a `Converter`."""
        request = self._request(sample, self._maker.make(sample, leaves_large=leaves_large))
        if self._model.chosen_strategy:
            request.original = self._maker.original(sample)
        return request

    def on_crop(self, sample: Sample, first: Request, window: Window, size: Size) -> Request:
        """As about an image of its own, of this size. It opens no file: the crop is left to a `Converter`."""
        assert first.original is not None
        return replace(self._request(sample, self._maker.crop(first.original, window, size)), window=window)


def render_requests(
    model: RequestBackend, samples: Iterable[Sample], task: str, **options: Any
) -> list[Request]:
    """Each sample's first request, with its image made. The options are `Renderer`'s."""
    return list(map(Renderer(model, task, **options).first, samples))


# Making the image of a request: the stored file where it will do, else a cached rendering.

_BLANK = "blank"  # in place of a stored image's key
_DEFAULT_PEN = ("red", 3)
_LARGE_PIXELS = 2_000_000  # converting such an image takes a quarter of a second or more
_ENDS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


@dataclass(frozen=True)
class SentImage:
    path: str
    key: str
    size: Size
    file_digest: str
    conversion: Conversion | None = None  # if the file is still to be made


@dataclass(frozen=True)
class _Stored:
    key: str
    file_format: str
    size: Size  # in the truth's frame
    turn: bool
    is_plain: bool  # every server decodes it to the same pixels

    @property
    def encoding(self) -> str:
        """For a copy of it: what was lossless stays so."""
        return "jpeg95" if self.file_format in ("JPEG", "MPO") else "png"


def _inspect(sample: Sample) -> _Stored:
    path = images.image_path(sample)
    with images.opened(path) as image:
        images.check_frame(image, sample)
        content = path.read_bytes()
        file_format = str(image.format)
        if not content.endswith(_ENDS.get(file_format, b"")):
            image.load()  # raises if the file is cut off
        is_plain = (
            file_format in _ENDS
            and image.mode in ("RGB", "L")
            and not image.has_transparency_data
            and images.orientation(image) == 1
        )
        size = images.frame_size(image, sample)
        turn = images.needs_turning(image, sample)
        return _Stored(journal_keys.stored_image_key(content), file_format, size, turn, is_plain)


@functools.lru_cache(maxsize=1)  # an image's objects are drawn one after another
def _decoded(path: Path, key: str, size: Size, *, turn: bool) -> Image.Image:
    if key == _BLANK:
        return Image.new("RGB", size, "gray")
    content = path.read_bytes()
    if journal_keys.stored_image_key(content) != key:
        raise UserError(f"{path}: the file changed while it was being read. Run again.")
    with images.opened(content, path) as image:
        return images.to_rgb(image, turn=turn).resize(size, Image.Resampling.BICUBIC)


def _cached(path: Path) -> bytes | None:
    """None for a file that is not there, or that a crash left unfinished."""
    content = path.read_bytes() if path.exists() else b""
    return content if content.endswith(tuple(_ENDS.values())) else None


def _drawn(image: Image.Image, sample: Sample, task: str, colour: str, width: int) -> Image.Image:
    image = image.copy()
    draw = ImageDraw.Draw(image)
    if TASKS[task].mark == "box":
        for box in sample.boxes:
            draw.rectangle(box, outline=colour, width=width)
    elif sample.outline:
        for polygon in sample.outline:
            if len(polygon) >= 6:
                draw.polygon(polygon, outline=colour, width=width)
    elif sample.mask:
        inside = np.pad(masks.to_array(sample.mask), width).astype(np.uint8) * 255
        core = np.asarray(Image.fromarray(inside).filter(ImageFilter.MinFilter(2 * width + 1)))
        image.paste(colour, mask=Image.fromarray((inside - core)[width:-width, width:-width]))
    return image


def _encoded(image: Image.Image, encoding: str) -> bytes:
    if encoding == "jpeg75":
        return images.encode(image, "JPEG", quality=75)
    if encoding == "jpeg95":
        return images.encode(image, "JPEG", quality=95)
    if encoding == "jpeg75-twice-png":
        for _ in range(2):
            with images.opened(_encoded(image, "jpeg75")) as reopened:
                image = images.to_rgb(reopened)
    return images.encode(image, "PNG", compress_level=3)


def convert(request: Request) -> None:
    """Make the request's image, if that was left for later and is still to be done."""
    if (how := request.conversion) and _cached(target := Path(request.image_path)) is None:
        image = _decoded(Path(how.source), how.source_key, how.size or request.size, turn=how.turn)
        if request.window:
            image = image.crop(request.window).resize(request.size, Image.Resampling.BICUBIC)
        write_file(target, _encoded(image, how.encoding))


class ImageMaker:
    def __init__(
        self,
        task: str,
        protocol: str,
        cache: Path,
        resizing: Family | None = None,
        ablation: str | None = None,
        setup: TaskSetup = PLAIN_SETUP,
    ) -> None:
        """`resizing` is the family whose pixel limits are applied, if any."""
        self._task, self._protocol, self._resizing = task, PROTOCOLS[protocol], resizing
        self._is_drawn, self._is_blank = task in CAPTION_TASKS, ablation == BLANK_IMAGE
        self._tool_sends_file = protocol in setup.tool_prompts
        self._pen = self._protocol.pens.get(task, _DEFAULT_PEN)
        self._folder = cache / "images" / "sent"
        self._stored: dict[tuple[str | None, Size | None], _Stored] = {}
        self._file_digests: dict[str, str] = {}

    def _drawing(self, sample: Sample) -> tuple[str, Pen, object] | None:
        if not self._is_drawn:
            return None
        outline = sample.outline or (sample.mask and sample.mask.counts)
        return (self._task, self._pen, sample.boxes if TASKS[self._task].mark == "box" else outline)

    def _plan(self, sample: Sample) -> tuple[_Stored, Size, str | None]:
        """The stored image, the size to send, and the encoding: None where the stored file will do."""
        if (stored := self._stored.get((sample.path, sample.size))) is None:
            stored = self._stored[sample.path, sample.size] = _inspect(sample)
        size = sample.size or stored.size
        size = sent_size(self._resizing, size) if self._resizing else size
        prescribed = self._protocol.caption_encoding if self._is_drawn else self._protocol.box_encoding
        is_as_stored = stored.is_plain
        if self._tool_sends_file:
            prescribed, is_as_stored = None, stored.file_format in _ENDS and not stored.turn
        if self._is_blank:
            return _Stored(_BLANK, "PNG", stored.size, turn=False, is_plain=True), size, prescribed or "png"
        if is_as_stored and size == stored.size and not self._is_drawn and not prescribed:
            return stored, size, None
        return stored, size, prescribed or stored.encoding

    def _file(self, key: str, encoding: str) -> Path:
        return self._folder / f"{key}.{'png' if encoding.endswith('png') else 'jpg'}"

    def original(self, sample: Sample) -> Conversion:
        """Crops are cut from the stored image, whatever limit its first request was sent under."""
        stored, _, encoding = self._plan(sample)
        path = str(images.image_path(sample))
        return Conversion(
            path, stored.key, stored.turn, encoding or stored.encoding, sample.size or stored.size
        )

    def crop(self, original: Conversion, window: Window, size: Size) -> SentImage:
        size, encoding = sent_size(self._resizing, size) if self._resizing else size, original.encoding
        key = journal_keys.cropped_image_key(
            original.source_key,
            turn=original.turn,
            frame=original.size,
            window=window,
            size=size,
            encoding=encoding,
        )
        return SentImage(str(self._file(key, encoding)), key, size, "", original)

    def _rendered(self, sample: Sample, stored: _Stored, size: Size, encoding: str) -> bytes:
        image = _decoded(images.image_path(sample), stored.key, size, turn=stored.turn)
        if self._is_drawn:
            image = _drawn(image, sample, self._task, *self._pen)
        return _encoded(image, encoding)

    def content(self, sample: Sample) -> bytes:
        """The bytes of the file that `make` gives, with nothing written."""
        stored, size, encoding = self._plan(sample)
        if encoding is None:
            return images.image_path(sample).read_bytes()
        return self._rendered(sample, stored, size, encoding)

    def make(self, sample: Sample, *, leaves_large: bool = False) -> SentImage:
        stored, size, encoding = self._plan(sample)
        if encoding is None:
            return SentImage(str(images.image_path(sample)), stored.key, size, stored.key)
        key = journal_keys.rendered_image_key(
            stored.key, turn=stored.turn, size=size, encoding=encoding, drawn=self._drawing(sample)
        )
        target = self._file(key, encoding)
        is_large = stored.size[0] * stored.size[1] > _LARGE_PIXELS
        if leaves_large and is_large and not (self._is_drawn or self._is_blank):
            conversion = Conversion(str(images.image_path(sample)), stored.key, stored.turn, encoding)
            return SentImage(str(target), key, size, "", conversion)
        if key not in self._file_digests:
            if (content := _cached(target)) is None:
                write_file(target, content := self._rendered(sample, stored, size, encoding))
            self._file_digests[key] = journal_keys.stored_image_key(content)
        return SentImage(str(target), key, size, self._file_digests[key])


# Converting large images on several cores, while the first of them are already being sent.

_MOST_THREADS = 4  # each holds about 130 MB for a 4K image


class Converter:
    """Makes the images that were left for later, in the order in which they are started."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        self._images: dict[str, Future[None]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            for image in () if error_type else self._images.values():
                image.result()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def start(self, request: Request) -> None:
        if request.conversion and request.image_path not in self._images:
            self._images[request.image_path] = self._pool.submit(convert, request)

    def is_at_work(self, request: Request) -> bool:
        return request.conversion is not None and not self._images[request.image_path].done()

    def is_ready(self, request: Request) -> bool:
        return not (
            self.is_at_work(request) or (request.conversion and self._images[request.image_path].exception())
        )

    def wait_for(self, request: Request) -> None:
        """Raises what kept the image from being made."""
        if request.conversion:
            self._images[request.image_path].result()

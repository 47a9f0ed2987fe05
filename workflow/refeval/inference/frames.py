"""The image that a model sees: the pixel limits on its side, from its files or from its token counts.

They change how answers are read, and never what is sent.
"""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image

from refeval.backends.base import Backend, RequestBackend
from refeval.core import images
from refeval.core.geometry import Size
from refeval.core.notes import OTHER_FRAME
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Answer, Request, Round, Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import PIXEL_LIMITS, resizes_as_qwen, seen_size
from refeval.files.atomic import write_file
from refeval.inference.journal import Journal
from refeval.inference.token_counts import (
    Count,
    limits_from_measurement,
    limits_from_run,
    rule_out_assumed_limits,
    stalled_size,
)

Model = TypeVar("Model", bound=Backend)

# Limits that are written down.

_LONGEST_SIDE = 10_000  # past this, a processor's `longest_edge` is a number of pixels
_PROCESSOR_OPTIONS = ("mm-processor-kwargs", "mm-process-config")  # vLLM's and SGLang's
_TOKEN_OPTIONS = {"image-min-tokens": "min_pixels", "image-max-tokens": "max_pixels"}  # llama.cpp's


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _decoded(text: str | bytes) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _limits_in(options: object) -> dict[str, int]:
    """From an image processor's options. As in transformers, `max_pixels` comes before `size`."""
    options = _mapping(options)
    for name in ("image_processor", "images_kwargs", "image"):
        options = {**options, **_mapping(options.get(name))}
    size = _mapping(options.get("size"))
    edges = {"min_pixels": size.get("shortest_edge"), "max_pixels": size.get("longest_edge")}
    is_area = isinstance(edges["max_pixels"], int | float) and edges["max_pixels"] > _LONGEST_SIDE
    return {
        name: int(value)
        for spelling in (edges if is_area else {}, size, options)
        for name in PIXEL_LIMITS
        if isinstance(value := spelling.get(name), int | float) and 1 <= value <= 10**10
    }


def _limits_in_files(folders: Iterable[str]) -> tuple[dict[str, int], str]:
    for folder, name in itertools.product(folders, ("processor_config.json", "preprocessor_config.json")):
        with contextlib.suppress(OSError, ValueError):
            if limits := _limits_in(_decoded(Path(folder, name).read_bytes())):
                return limits, f"the checkpoint's {name}"
    return {}, ""


def _limits_in_arguments(words: Sequence[str], cell: int) -> dict[str, int]:
    limits: dict[str, int] = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option, equals, value = word.removeprefix("--").partition("=")
        option, *inner = option.split(".")
        option, given = option.replace("_", "-"), _decoded(value if equals else following)
        if option in _PROCESSOR_OPTIONS:
            for name in reversed(inner):
                given = {name: given}
            limits |= _limits_in(given)
        elif option in _TOKEN_OPTIONS and isinstance(given, int):
            limits |= _limits_in({_TOKEN_OPTIONS[option]: given * cell**2})
    return limits


def _with_limits(model: Model, limits: Mapping[str, int], source: str | None) -> Model:
    lowest, highest = map(limits.get, PIXEL_LIMITS)
    lowest = lowest and min(lowest, highest or lowest)
    found = replace(model.found, min_pixels=lowest, max_pixels=highest, limits_source=source)
    return replace(model, found=found)


def with_written_limits(model: RequestBackend, folders: Iterable[str]) -> RequestBackend:
    """With those of the checkpoint's processor, and of the server that is started for it."""
    in_files, file = _limits_in_files(folders if model.writes_text else ())
    in_arguments = _limits_in_arguments(model.server_arguments, model.prompt_family.cell)
    stated = model.stated_limits | model.pixel_limits | _limits_in(getattr(model, "processor", None))
    limits = {name: value for name, value in (in_files | in_arguments).items() if name not in stated}
    source = "the server's arguments" if in_arguments else file
    return _with_limits(model, limits, source if limits else None)


def in_words(model: Backend, sizes: Iterable[Size]) -> str | None:
    """What the found limits do to images of these sizes, if anything."""
    found, areas = model.found, set(map(math.prod, sizes))
    changes = []
    if found.max_pixels and any(area > found.max_pixels for area in areas):
        changes.append(f"shrunk to at most {found.max_pixels:,} pixels")
    if found.min_pixels and any(area < found.min_pixels for area in areas):
        changes.append(f"enlarged to at least {found.min_pixels:,} pixels")
    if not changes:
        return None
    return f"the model sees images {' and '.join(changes)}, according to {found.limits_source}"


# Limits that token counts show.

_MEASURING_TEXT = "What colour is this image?"  # stored counts are of this text, so it must stay
_MEASURING_KEY = re.compile(r"white-([0-9]+)x([0-9]+)")
_SMALLEST = (56, 56)
_MEASUREMENTS = 6


def needs_frame(model: Backend, task: str, protocol: str) -> bool:
    """Whether answers are in pixels of a resized image whose size only token counts can show."""
    family = model.coordinate_family
    is_read = not (task in CAPTION_TASKS or model.read_as or PROTOCOLS[protocol].follows_tool)
    return is_read and family.scale == "pixel" and resizes_as_qwen(family)


def _tokens(asked: Round) -> int | None:
    """The prompt's tokens. None if the image had to be shrunk for the server."""
    return asked.answer.prompt_tokens if asked.answer and not asked.answer.fit else None


def _count(size: Size, text: str, tokens: int) -> Count:
    return Count(size, tokens, len(text.encode(errors="replace")))


def counts_of(samples: Sequence[Sample], rounds: Sequence[Sequence[Round]]) -> list[Count]:
    """Of each sample's first request. One that was made elsewhere is taken to have held the whole image."""
    counts = []
    for sample, (first, *_) in zip(samples, rounds, strict=False):
        if (tokens := _tokens(first)) and first.request:
            counts.append(_count(first.request.size, first.request.prompt, tokens))
        elif tokens and (size := images.known_size(sample)):
            counts.append(_count(size, sample.expression, tokens))
    return counts


def measuring_sizes(sizes: Iterable[Size]) -> list[Size]:
    """Sizes of the run's images, and other shapes of no more pixels: more might not fit the context."""
    own = sorted(set(sizes), key=lambda size: (-math.prod(size), size))
    side = max(140, math.isqrt(math.prod(own[0])))
    shapes = ((5, 0.2), (0.55, 1.8), (0.7, 0.5), (1, 0.75))
    others = [(int(side * across), int(side * down)) for across, down in shapes]
    chosen = own if len(own) < _MEASUREMENTS else [own[0], own[len(own) // 2], own[-1]]
    return list(dict.fromkeys([_SMALLEST, *chosen, *others]))[:_MEASUREMENTS]


def _measuring_request(like: Request, size: Size, cache: Path) -> Request:
    """Its key states the size, so that the journal alone gives all that was measured."""
    key = "white-{}x{}".format(*size)
    path = cache / "images" / "sent" / f"{key}.png"
    write_file(path, images.encode(Image.new("RGB", size, "white"), "PNG"))
    return Request(
        id=key,
        key=key,
        task="bbox",
        prompt=_MEASURING_TEXT,
        image_path=str(path),
        image_key=key,
        size=size,
        max_tokens=1,
        full_resolution=like.full_resolution,
    )


def measured_counts(journal: Journal) -> list[Count]:
    counts = {
        found[0]: Count((int(found[1]), int(found[2])), answer.prompt_tokens, 0)
        for answer in journal
        if answer.prompt_tokens and (found := _MEASURING_KEY.fullmatch(answer.key))
    }
    return list(counts.values())


def measure(
    model: RequestBackend,
    rounds: Sequence[Round],
    journal: Journal,
    cache: Path,
    ask: Callable[[Request], Answer],
) -> None:
    """Where the counts of a run's first `rounds` leave doubt, ask one text about a few white images."""
    own = [
        _count(each.request.size, each.request.prompt, n)
        for each in rounds
        if each.request and (n := _tokens(each))
    ]
    if not own or limits_from_run(own, model.coordinate_family):
        return
    known = {count.size: count.tokens for count in measured_counts(journal)}
    largest = max(math.prod(count.size) for count in own)
    if len(known) >= _MEASUREMENTS and max(map(math.prod, known)) >= largest:
        return
    like = next(each.request for each in rounds if each.request)
    for size in measuring_sizes(count.size for count in own):
        if size not in known:
            answer = ask(_measuring_request(like, size, cache))
            if not answer.prompt_tokens:
                return
            known[size] = answer.prompt_tokens
        if {count.tokens for count in own} == {known[size]}:
            return  # the server gives one number for everything


def with_counted_limits(model: Model, own: Sequence[Count], journal: Journal | None) -> Model:
    """With the limits that the counts show, where those give other frames than the assumed ones."""
    assumed = model.coordinate_family
    limits = limits_from_run(own, assumed)
    if own and journal and not limits:
        limits = limits_from_measurement(measured_counts(journal), own, assumed)
    if not limits:
        return model
    counted = _with_limits(model, limits._asdict(), "the token counts")
    sizes = {count.size for count in own}
    is_alike = all(seen_size(assumed, size) == seen_size(counted.coordinate_family, size) for size in sizes)
    return model if is_alike else counted


def unknown_frame_warnings(model: Backend, own: Sequence[Count], journal: Journal | None) -> list[str]:
    """For a run that was not measured, and whose counts show only that its frame is not the assumed one."""
    if (journal and measured_counts(journal)) or not rule_out_assumed_limits(own, model.coordinate_family):
        return []
    return [
        f"{OTHER_FRAME}, and are too few to say which. Run more samples, or with a `spot_check` above 0, or "
        "state the server's limit as `max_pixels`."
    ]


def shrinking_warnings(own: Sequence[Count]) -> list[str]:
    """For a server that shrinks images to a size which nothing else has shown."""
    if not (stalled := stalled_size(own)):
        return []
    small, large = ("{}x{} pixels took {:,}".format(*count.size, count.tokens) for count in stalled)
    return [
        f"The server shrinks large images: its prompt tokens stop growing with the image ({small}, and "
        f"{large}). To score at full resolution, raise its limit."
    ]

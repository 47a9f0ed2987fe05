"""Every recipe for a key of the journal.

A key holds everything that can change an answer, and nothing else. Users' stored answers are found by
these, so a recipe's result for a released setting must never change: a new setting enters a key only
when it is set. tests/stored/journal-keys pins them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

from refeval.core.digests import bytes_digest, digest_of
from refeval.core.geometry import Box, Point, Size, Window
from refeval.core.protocols import PROTOCOLS, Pen

Retry = Literal["room", "empty"]  # why a request is made again

TOKEN_LIMITS = {"max_tokens", "max_completion_tokens", "max_new_tokens"}
_SAMPLING = ("temperature", "top_k", "top_p", "min_p", "seed")
OF_WEIGHTS = ("backend", "model", "revision", "code", "serve")  # the settings that say which model answers
SPOT_CHECKS, _PROBE = "spot checks", "probe "


def _whole_floats_as_integers(value: Any) -> Any:
    """`temperature: 0` and `0.0` are one setting, and must share their answers."""
    if isinstance(value, Mapping):
        return {str(key): _whole_floats_as_integers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def model_settings(backend: str, model: str, revision: str | None, own: Mapping[str, Any]) -> dict[str, Any]:
    """What names a model's folder in the journal. `own` holds the backend's settings; empty ones drop out."""
    settings = {"backend": backend, "model": model, "revision": revision, **own}
    return dict(_whole_floats_as_integers({key: value for key, value in settings.items() if value}))


def chat_settings(
    protocol: str,
    generation: Mapping[str, Any],
    extra_body: Mapping[str, Any],
    family_extra_body: Mapping[str, Any],
    system_prompt: str | None,
) -> dict[str, Any]:
    defaults = dict(PROTOCOLS[protocol].generation)
    if TOKEN_LIMITS.intersection(generation):
        defaults.pop("max_tokens", None)
    return {
        "generation": {key: value for key, value in {**defaults, **generation}.items() if value is not None},
        "extra_body": {**({} if PROTOCOLS[protocol].follows_tool else family_extra_body), **extra_body},
        "system_prompt": system_prompt,
    }


def checkpoint_settings(processor: Mapping[str, Any], dtype: str) -> dict[str, Any]:
    return {"processor": processor, "dtype": None if dtype == "auto" else dtype}


def local_chat_settings(adapter: str | None, trust_remote_code: bool, frame: str | None) -> dict[str, Any]:
    """`adapter` is only a label, since its files count among the weights. Images are put into `frame`."""
    return {"adapter": adapter, "trust_remote_code": trust_remote_code, "frame": frame}


def adapted_identity(model_identity: str, adapter_identity: str) -> str:
    return f"sha256:{digest_of([model_identity, adapter_identity])}"


def serve_settings(engine: str | None, command: Sequence[str], args: Sequence[str]) -> dict[str, Any]:
    """An engine counts by its name, so that a mended preset repeats no request."""
    return {"serve": [*([engine] if engine else command), *args]}


def with_weights(settings: Mapping[str, Any], identity: str | None) -> dict[str, Any]:
    return {**settings, **({"weights": identity} if identity else {})}


def with_found_revision(settings: Mapping[str, Any], revision: str | None) -> dict[str, Any]:
    """The settings for weights that have replaced the first ones under a model's name."""
    return {**settings, **({"found_revision": revision} if revision else {})}


def probe_revision(revision: str | None) -> str:
    """A probe's answers are kept apart from those of benchmarks, and so are a spot check's."""
    return f"{_PROBE}{revision or ''}"


def is_of_benchmarks(revision: str | None) -> bool:
    return revision != SPOT_CHECKS and not (revision or "").startswith(_PROBE)


def greedy(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings under which a model that samples gives the same answer each time."""
    generation, extra_body = settings.get("generation"), settings.get("extra_body", {})
    if generation is None or extra_body.get("temperature", generation.get("temperature")) == 0:
        return dict(settings)
    others = _without_generation(settings, _SAMPLING)
    others["generation"]["temperature"] = 0
    others["extra_body"] = {name: value for name, value in extra_body.items() if name not in _SAMPLING}
    return {name: value for name, value in others.items() if value}


def code_settings(file_digests: Iterable[str]) -> dict[str, Any]:
    """For a user's function, from the digests of its source files."""
    return {"code": digest_of(sorted(file_digests))}


def segmenter_settings(weights_identity: str) -> dict[str, Any]:
    return with_weights({"backend": "segmenter"}, weights_identity)


def folder_name(settings: Mapping[str, Any]) -> str:
    return f"{settings['backend']}-{digest_of(settings, 20)}"


def chat_context(
    *,
    image_first: bool,
    evalscope_style: bool,
    system: str | None = None,
    leading_text: str | None = None,
    follow_ups: Sequence[tuple[str, str]] = (),
) -> object:
    """Each follow-up is what the model said, and what it is told then."""
    given = {"system": system, "leading_text": leading_text, "follow_ups": follow_ups}
    texts = {name: text for name, text in given.items() if text}
    return (image_first, evalscope_style, texts) if texts else (image_first, evalscope_style)


def at_full_resolution(context: object) -> object:
    """The context of a request whose image is so large that its provider would otherwise shrink it."""
    return (context, "full resolution")


def request_key(prompt: str, image_key: str, context: object) -> str:
    """`context` is all else that the backend passes to the model.

    The task is no part of a chat model's, so its boxes serve `bbox_rec` and a segmenter alike.
    """
    return digest_of([prompt, image_key, context])


def retry_key(key: str, retry: Retry) -> str:
    """The room is no part of it: an answer that ends by itself is the same under any limit."""
    return f"{key}+{retry}"


def has_room(key: str) -> bool:
    return "room" in key.split("+")[1:]


def first_try(key: str) -> str:
    return key.partition("+")[0]


def stored_image_key(content: bytes) -> str:
    """For an image that is sent as it is stored."""
    return bytes_digest(content)[:32]


def rendered_image_key(
    stored_key: str, *, turn: bool, size: Size, encoding: str, drawn: tuple[str, Pen, object] | None
) -> str:
    """The recipe and not the bytes, so that a new Pillow repeats no request.

    Whatever changes how an image looks must be an argument. `drawn` is the task, the pen and the shape.
    """
    recipe = {"of": stored_key, "turn": turn, "size": size, "as": encoding}
    return digest_of({**recipe, "drawn": drawn} if drawn else recipe)


def cropped_image_key(
    stored_key: str, *, turn: bool, frame: Size | None, window: Window, size: Size, encoding: str
) -> str:
    """The image is brought to `frame`, cut to `window`, and brought to `size`."""
    return digest_of(
        {"of": stored_key, "turn": turn, "frame": frame, "window": window, "size": size, "as": encoding}
    )


def segmenter_key(image_digest: str, size: Size, upright: bool, shapes: Sequence[Box | Point]) -> str:
    return digest_of([image_digest, size, upright, shapes])


def for_draw(settings: Mapping[str, Any], draw: int) -> dict[str, Any]:
    """The first draw is the answer of an entry without `repeats`. A fixed seed would make all draws alike."""
    if not draw:
        return dict(settings)
    generation = settings.get("generation", {})
    reseeded = (
        {"generation": {**generation, "seed": generation["seed"] + draw}} if "seed" in generation else {}
    )
    return {**settings, **reseeded, "draw": draw}


def token_limit(settings: Mapping[str, Any]) -> float:
    """The limit on an answer's length."""
    options = {**settings.get("generation", {}), **settings.get("extra_body", {})}
    limits = [options[name] for name in TOKEN_LIMITS.intersection(options)]
    return min((limit for limit in limits if isinstance(limit, int)), default=float("inf"))


def _without_generation(settings: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    generation = {name: value for name, value in settings.get("generation", {}).items() if name not in names}
    return {**settings, "generation": generation}


def without_token_limit(settings: Mapping[str, Any]) -> dict[str, Any]:
    return _without_generation(settings, TOKEN_LIMITS)


def paid_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that all of an entry's journals share, whatever their draw or weights."""
    apart = ("draw", "weights", "found_revision", "code")
    return _without_generation({key: settings[key] for key in settings if key not in apart}, ["seed"])


def version_revision(revision: str | None, version: str) -> str:
    """A revision that keeps a series' version apart from an earlier one with the same settings."""
    return f"{revision}+{version}" if revision else version


def names_version(revision: str | None, version: str) -> bool:
    return f"+{revision or ''}".endswith(f"+{version}")

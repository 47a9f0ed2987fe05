"""An answer from the fields of a predictions row, or of what a user's function returned."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from refeval.core import masks
from refeval.core.errors import UserError, excerpt
from refeval.core.geometry import Size
from refeval.core.records import Answer, Rle
from refeval.files.numbers import TRUE_WORDS, to_count, to_flag
from refeval.files.shapes import (
    mask_at,
    mask_from_image,
    number_lists,
    structured,
    to_boxes,
    to_mask,
    to_numbers,
    to_points,
)
from refeval.files.text import well_formed

ANSWER_FIELDS = ("answer", "boxes", "points", "mask")


def _shapes(value: Any, length: int) -> Any:
    """A bare NaN stays one, so that it is warned of as any other is."""
    is_nan = isinstance(value, str | float) and str(value).strip().lower() == "nan"
    return [math.nan] * length if is_nan else structured(value)


def _labels(fields: Mapping[str, Any]) -> Any:
    """Only detection reads them, so another task's file may mean anything by the name."""
    try:
        labels = structured(fields.get("labels"))
    except UserError:
        return None
    return [labels] if isinstance(labels, str) else labels


def check_has_answer(fields: Mapping[str, Any], as_written: Mapping[str, Any]) -> None:
    """`fields` are a row's under our own names, and `as_written` under the file's."""
    if fields.keys().isdisjoint((*ANSWER_FIELDS, "absent")) and not stated_error(as_written):
        raise UserError(f"needs one of {', '.join(ANSWER_FIELDS)} (found: {excerpt(list(as_written), 120)}).")


def answer_from_fields(fields: Mapping[str, Any], folder: Path) -> Answer:
    """Null stays None, which is unreadable; an empty list stays empty, which is "nothing there"."""
    check_has_answer(fields, fields)
    text = fields.get("answer")
    answer = Answer(text=text if text is None or isinstance(text, str) else json.dumps(text))
    if (boxes := _shapes(fields.get("boxes"), 4)) is not None:
        answer.boxes = to_boxes(boxes)
    if (points := _shapes(fields.get("points"), 2)) is not None:
        answer.points = to_points(points)
    if (scores := structured(fields.get("scores"))) is not None and (shapes := answer.boxes or answer.points):
        answer.scores = tuple(to_numbers(scores if isinstance(scores, list) else [scores]))
        if len(answer.scores) != len(shapes):
            raise UserError(f"{len(answer.scores)} `scores` for {len(shapes)} boxes; give one each.")
    if answer.boxes and isinstance(labels := _labels(fields), list):
        answer.labels = tuple(well_formed(str(label)) for label in labels)
    if (mask := structured(fields.get("mask"))) is not None:
        shape = to_mask(mask, folder)
        answer.mask, answer.polygons = (shape, None) if isinstance(shape, Rle) else (None, shape)
    if fields.get("absent") not in (None, ""):
        answer.absent = to_flag(fields["absent"])
    return with_details(answer, fields)


def check_labels(answer: Answer) -> None:
    if answer.boxes and answer.labels is not None and len(answer.labels) != len(answer.boxes):
        raise UserError(f"{len(answer.labels)} `labels` for {len(answer.boxes)} boxes; give one each.")


def is_finite(answer: Answer) -> bool:
    lists = (*(answer.boxes or ()), *(answer.points or ()), *(answer.polygons or ()), answer.scores or ())
    return all(math.isfinite(number) for numbers in lists for number in numbers)


# What a row says about its answer. Other scripts use these names for other things too, so a value of
# another kind is passed over.

_FINISH_REASONS = ("finish_reason", "stop_reason", "done_reason")
_CUT_OFF_FLAGS = ("cut_off", "is_truncated", "truncated")
_REASONING = ("reasoning", "reasoning_content", "thinking")
_PROMPT_TOKENS = ("prompt_tokens", "input_tokens")
_COMPLETION_TOKENS = ("completion_tokens", "output_tokens")
DETAIL_FIELDS = (
    *_FINISH_REASONS,
    *_CUT_OFF_FLAGS,
    *_REASONING,
    *_PROMPT_TOKENS,
    *_COMPLETION_TOKENS,
    "usage",
    "error",
)
_OUT_OF_TOKENS = re.compile(r"length|max_(\w+_)?tokens")
_NO_ERROR = re.compile(r"(none|null|nan|n/?a|false|no|ok|[-+\d.,e]*)", re.IGNORECASE)
_ERROR_CHARACTERS = 300


def _first_text(fields: Mapping[str, Any], names: Iterable[str]) -> str | None:
    values = (fields.get(name) for name in names)
    return next((value for value in values if isinstance(value, str) and value.strip()), None)


def _finish_reason(fields: Mapping[str, Any]) -> str | None:
    if isinstance(reason := fields.get("finish_reason"), Mapping):  # SGLang's
        return _finish_reason({"finish_reason": str(reason.get("type"))})
    reason = _first_text(fields, _FINISH_REASONS)
    reason = reason and unicodedata.normalize("NFKC", reason).strip(" .").lower()
    is_flagged = any(str(fields.get(name)).strip().lower() in TRUE_WORDS for name in _CUT_OFF_FLAGS)
    return "length" if is_flagged or _OUT_OF_TOKENS.search(reason or "") else reason


def _token_count(fields: Mapping[str, Any], names: Iterable[str]) -> int | None:
    usage = fields.get("usage")
    places = (fields, usage) if isinstance(usage, Mapping) else (fields,)
    counts = (to_count(place[name]) for place in places for name in names if name in place)
    return next((count for count in counts if count is not None), None)


def stated_error(fields: Mapping[str, Any]) -> str | None:
    """A number under this name is a distance from the target."""
    error = fields.get("error")
    text = str(error.get("message") or error if isinstance(error, Mapping) else error).strip()
    return None if not error or _NO_ERROR.fullmatch(text) else text[:_ERROR_CHARACTERS]


def with_details(answer: Answer, fields: Mapping[str, Any]) -> Answer:
    """Add why the model stopped, its reasoning, its token counts, and the error that left no answer."""
    if fields.keys().isdisjoint(DETAIL_FIELDS):
        return answer
    answer.finish_reason = _finish_reason(fields)
    answer.reasoning = _first_text(fields, _REASONING)
    answer.prompt_tokens = _token_count(fields, _PROMPT_TOKENS)
    answer.completion_tokens = _token_count(fields, _COMPLETION_TOKENS)
    if error := stated_error(fields):
        text = (answer.text or "").strip()
        # Scripts fill a failure's place with nothing, with zeros, or with the error's text.
        numbers = (number for shape in (*(answer.boxes or ()), *(answer.points or ())) for number in shape)
        has_shape = any(number > 0 for number in numbers) or answer.mask or answer.polygons
        if not has_shape and (not text or error in text):
            answer.error = error
    return answer


# An answer from a Python value: text, lists, arrays, tensors, an image or a mapping.


def as_lists(value: Any) -> Any:
    """Arrays and tensors as lists."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.tolist()  # nested lists, as pandas reads them from Parquet
    if isinstance(value, list | tuple):
        return [as_lists(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _is_mask(value: Any, size: Size | None = None) -> bool:
    """An image, or an array of an image's size, in any number of lists. Without `size`, any array will do."""
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_mask(item, size) for item in value)
    shape = tuple(getattr(value, "shape", ()))
    return isinstance(value, Image.Image) or (shape[-2:] == size[::-1] if size else len(shape) >= 2)


def _mask_of(value: Any) -> Rle:
    """Several masks, in a list or along an array's first axes, are one target together."""
    if isinstance(value, list | tuple):
        parts = list(map(_mask_of, value))
        size = masks.size_of(parts[0])
        return masks.union([mask_at(part, size) for part in parts], size)
    if isinstance(value, Image.Image):
        return mask_from_image(value)
    pixels = np.asarray(value.detach().cpu().float() if hasattr(value, "detach") else value)
    if pixels.ndim < 2 or not all(pixels.shape[-2:]):
        raise UserError(f"a mask must be height by width, not {pixels.shape}.")
    if pixels.dtype.kind == "f":
        are_logits = (pixels < 0).any()  # else they are probabilities
        on = pixels > (0 if are_logits else 0.5)
    else:
        on = pixels != 0
    return masks.from_array(np.asarray(on.reshape(-1, *on.shape[-2:]).any(axis=0)))


def as_mask(value: Any) -> Any:
    """A list of arrays of two columns holds polygons."""
    is_polygons = isinstance(value, list | tuple) and all(
        getattr(item, "shape", ())[-1:] == (2,) for item in value
    )
    if not (hasattr(value, "ndim") or (_is_mask(value) and not is_polygons)):
        return as_lists(value)
    mask = _mask_of(value)
    return {"size": mask.size, "counts": mask.counts}


def _fields(result: Any, size: Size, task: str) -> dict[str, Any]:
    """What the function returned, as a row of a predictions file."""
    if result is None or isinstance(result, str):
        return {"answer": result and well_formed(result)}
    if isinstance(result, Mapping) and "counts" not in result:
        return {key: as_mask(value) if key == "mask" else as_lists(value) for key, value in result.items()}
    if isinstance(result, Mapping) or _is_mask(result, size):
        return {"mask": as_mask(result)}
    if task == "count" and isinstance(as_lists(result), int | float):
        return {"answer": str(as_lists(result))}
    first = result[0] if isinstance(result, list | tuple) and result else result
    if task == "mask" and len(shape := tuple(getattr(first, "shape", ()))) >= 2 and min(shape[-2:]) > 4:
        raise UserError(f"a mask must have the image's height and width, {size[::-1]}, and not {shape}.")
    if not isinstance(as_lists(result), list):
        raise UserError(f"{excerpt(result)} is not text, boxes, points or a mask.")
    shapes = number_lists(as_lists(result))
    kind = {2: "points", 4: "boxes"}.get(len(shapes[0]) if shapes else 4)
    return {kind or ("mask" if task == "mask" else "boxes"): shapes}


def returned_answer(result: Any, size: Size, task: str) -> Answer:
    """`size` is that of the image which was answered."""
    answer = answer_from_fields(_fields(result, size, task), Path())
    if answer.mask:
        mask_at(answer.mask, size)
    if task == "detect":
        check_labels(answer)
    return answer if is_finite(answer) else Answer(text="NaN")  # unreadable, and JSON could not store it

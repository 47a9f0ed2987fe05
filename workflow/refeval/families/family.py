"""The record that describes a family. docs/families.md explains each field."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from refeval.core.errors import UserError, excerpt, nearest_hint, within
from refeval.core.geometry import Size

PROMPT_KINDS = ("box", "boxes", "point", "points", "mask", "masks", "detect", "count")

Spec = str | Mapping[str, Any]  # as a config states a family: a name, or `base` and the fields that differ
Syntax = Literal["boxes", "points", "mixed"]
Order = Literal["xy", "yx"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "xxyy", "reversed"]
Frame = Literal["original", "resized", "padded", "cropped"]
Resize = Literal["qwen", "claude"]


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    models: str = field(default="", compare=False)  # a pattern for the names of the models that it fits
    model_types: tuple[str, ...] = field(default=(), compare=False)  # as a checkpoint's config.json has them
    prompts: Mapping[str, str] = field(default_factory=dict, hash=False)
    # By singular kind, for rows that are whole instructions. Where there is none, `prompts` serves.
    instruction_prompts: Mapping[str, str] = field(default_factory=dict, hash=False)
    has_own_prompts: bool = False  # a config gave them, so no benchmark's prompt takes their place
    if_absent: str | None = None  # says how to answer that nothing is there
    class_separator: str = ", "  # between the classes of a `detect` prompt
    system: str | None = None
    leading_text: str | None = None  # comes before the image
    on_screens: str | None = None  # the family whose prompts are used where the images are screens
    on_points: str | None = None  # the same for any point, unless the rows are instructions about photos
    points_by_default: bool = False  # it runs a benchmark's `point` task in place of a default of boxes
    # Every notation is read for every family. `syntax` decides whether (x, y) is a point or a box's corner.
    syntax: Syntax = "boxes"
    order: Order = "xy"
    box_format: BoxFormat = "xyxy"  # `reversed` has the bottom right corner first
    polygon_order: Order = "xy"
    scale: float | Literal["pixel"] = 1000
    offset: float = 0  # added to every number; 0.5 where a number names a bin
    frame: Frame = "original"
    resize: Resize = "qwen"
    cell: int = 28  # Qwen's rule rounds each side to a multiple of this
    min_pixels: int = 3_136
    max_pixels: int = 12_845_056
    max_edge: int = 1_568  # Claude's rule only
    seen_size: Size | None = None
    png_covers: Literal["box", "picture"] = "picture"
    writes_mask_tokens: bool = False  # which only its own learned decoder can turn into a mask
    image_first: bool = True
    extra_body: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def gives_boxes(self) -> bool:
        return self.syntax != "points"


# Checks on the fields of a family, from the table or from a user's config.

_LARGEST = 10**10


def _number(value: object, low: float, wanted: str) -> float:
    try:
        number = float(value) if isinstance(value, str | int | float) else None
    except (ValueError, OverflowError):
        number = None
    if number is None or isinstance(value, bool) or not low <= number <= _LARGEST:
        raise UserError(f"{excerpt(value)} is not {wanted}.")
    return int(number) if number.is_integer() else number


def _count(value: object) -> int:
    number = _number(value, 1, "a positive whole number")
    if not isinstance(number, int):
        raise UserError(f"{excerpt(value)} is not a positive whole number.")
    return number


def _one_of(*choices: str) -> Callable[[object], str]:
    def check(value: object) -> str:
        if value not in choices:
            raise UserError(f"{excerpt(value)} is unknown. {nearest_hint(str(value), choices)}")
        return str(value)

    return check


def _scale(value: object) -> float | str:
    if value == "pixel":
        return "pixel"
    return _number(value, 0.001, "'pixel' or a positive number, such as 1, 100 or 1000")


def _size(value: object) -> Size | None:
    if value is None:
        return None
    sides = value.lower().split("x") if isinstance(value, str) else value
    if not isinstance(sides, list | tuple) or len(sides) != 2:
        raise UserError(f"{excerpt(value)} is not a size. Write [width, height].")
    return (_count(sides[0]), _count(sides[1]))


def _flag(value: object) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise UserError(f"{excerpt(value)} is not true or false.")
    return str(value).lower() == "true"


def _mapping(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise UserError(f"{excerpt(value)} is not a mapping of keys to values.")
    return {str(key): item for key, item in value.items()}


def _prompts(value: object) -> dict[str, str]:
    prompts = _mapping(value)
    for kind, template in prompts.items():
        _one_of(*PROMPT_KINDS)(kind)
        if not isinstance(template, str) or "{expression}" not in template:
            raise UserError(f"the '{kind}' prompt must hold {{expression}}, where the expression goes.")
    return prompts


def _text(value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise UserError(f"{excerpt(value)} is not text.")
    return value or None


def _pattern(value: object) -> str:
    try:
        return re.compile(str(value)).pattern
    except re.error as error:
        raise UserError(f"{excerpt(value)} is not a regular expression ({error}).") from None


def _name(value: object) -> str:
    if not isinstance(value, str) or value.split() != [value] or "|" in value:
        raise UserError(f"{excerpt(value)} is not one word without '|'.")
    return value


def _names(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise UserError(f"{excerpt(value)} is not a list of names.")
    return tuple(map(_name, value))


_CHECKS: dict[str, Callable[[object], Any]] = {
    "base": _name,
    "name": _name,
    "models": _pattern,
    "model_types": _names,
    "prompts": _prompts,
    "instruction_prompts": _prompts,
    "if_absent": _text,
    "class_separator": lambda value: _text(value) or ", ",
    "system": _text,
    "leading_text": _text,
    "on_screens": _text,
    "on_points": _text,
    "points_by_default": _flag,
    "syntax": _one_of(*get_args(Syntax)),
    "order": _one_of(*get_args(Order)),
    "box_format": _one_of(*get_args(BoxFormat)),
    "polygon_order": _one_of(*get_args(Order)),
    "scale": _scale,
    "offset": lambda value: _number(value, -_LARGEST, "a number"),
    "frame": _one_of(*get_args(Frame)),
    "resize": _one_of(*get_args(Resize)),
    "cell": _count,
    "min_pixels": _count,
    "max_pixels": _count,
    "max_edge": _count,
    "seen_size": _size,
    "png_covers": _one_of("box", "picture"),
    "writes_mask_tokens": _flag,
    "image_first": _flag,
    "extra_body": _mapping,
}


def checked_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields in the types that `Family` holds."""
    checked = {}
    for key, value in fields.items():
        if key not in _CHECKS:
            raise UserError(f"a family has no field {excerpt(key)}. {nearest_hint(str(key), _CHECKS)}")
        with within(f"the family's `{key}`"):
            checked[key] = _CHECKS[key](value)
    return checked

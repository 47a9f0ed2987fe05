"""Refusing the fields of an entry's `family` or `read_as` that would have no effect."""

from collections.abc import Collection, Mapping
from typing import Any

from refeval.core.config_keys import ConfigError
from refeval.families import PIXEL_LIMITS, Family

Spec = str | Mapping[str, Any] | None

ASKING_FIELDS = (
    *("prompts", "instruction_prompts", "if_absent", "system", "leading_text", "image_first"),
    *("on_screens", "on_points", "points_by_default", "extra_body"),
)


def fields_in(spec: Spec) -> list[str]:
    """Those that change the base."""
    return [name for name in spec if name not in ("base", "name")] if isinstance(spec, Mapping) else []


def refuse(spec: Spec, fields: Collection[str], reason: str) -> None:
    for name in fields_in(spec):
        if name in fields:
            raise ConfigError([name], f"would have no effect, since {reason}. Remove it.")


def check_frame_fields(spec: Spec, family: Family, *, is_sent_images: bool) -> None:
    """`family` is what `spec` gives. With `is_sent_images`, its pixel limits are applied in any frame."""
    refuse(spec, ["models"], "a config's family is not guessed from a name")
    rule = ["resize", "cell", "max_edge"]
    if family.frame != "resized":
        unused = [*rule, "seen_size", *([] if is_sent_images else PIXEL_LIMITS)]
        refuse(spec, unused, f"the family's `frame` is {family.frame}, not resized")
    elif family.seen_size:
        refuse(spec, [*rule, *PIXEL_LIMITS], "`seen_size` fixes the image's size")
    elif family.resize == "claude":
        refuse(spec, ["cell", *([] if is_sent_images else ["min_pixels"])], "Claude's rule does not use it")
    else:
        refuse(spec, ["max_edge"], "only Claude's rule uses it")

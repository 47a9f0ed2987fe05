"""Refusing what would have no effect in an entry's `family`, `read_as` and pixel limits."""

from collections.abc import Collection, Mapping

from refeval.core.config_keys import ConfigError
from refeval.core.limits import IMAGE_PIXELS
from refeval.families import PIXEL_LIMITS, Family, Spec

ASKING_FIELDS = (
    *("prompts", "instruction_prompts", "if_absent", "system", "leading_text", "image_first"),
    *("on_screens", "on_points", "points_by_default", "extra_body"),
)


def fields_in(spec: Spec | None) -> list[str]:
    """The fields in which the spec differs from its base."""
    return [name for name in spec if name not in ("base", "name")] if isinstance(spec, Mapping) else []


def refuse(spec: Spec | None, fields: Collection[str], reason: str) -> None:
    for name in fields_in(spec):
        if name in fields:
            raise ConfigError([name], f"would have no effect, since {reason}. Remove it.")


def check_frame_fields(spec: Spec | None, family: Family, *, is_sent_images: bool) -> None:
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


def check_pixel_limits(spec: Spec | None, family: Family, limits: Mapping[str, int]) -> None:
    """`family` is what `spec` gives, and `limits` are the entry's `min_pixels` and `max_pixels`."""
    for name, value in limits.items():
        if name in fields_in(spec) and getattr(family, name) != value:
            raise ConfigError([name], "is also in `family`, with another value. Keep one.")
        if family.frame == "resized" and family.seen_size:
            raise ConfigError([name], "would have no effect, since `seen_size` fixes the image's size.")
        if family.frame == "resized" and family.resize == "claude" and value > family.max_pixels:
            most = f"{family.name} sees at most {family.max_pixels:,} pixels"
            raise ConfigError([name], f"would have no effect, since {most}. Lower it.")
    if limits.get("min_pixels", 0) > limits.get("max_pixels", IMAGE_PIXELS):
        raise ConfigError(["min_pixels"], "exceeds `max_pixels`.")

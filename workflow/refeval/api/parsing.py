"""Reading one answer. Boxes and points need neither numpy nor Pillow, so the first call is quick."""

from collections.abc import Mapping, Sequence
from typing import Any

from refeval.api.completions import Completion, completion_text
from refeval.core import limits
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.geometry import Size
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.tasks import REFERRING_TASKS, TASKS
from refeval.families import PIXEL_LIMITS, Family, get_family, within_limits
from refeval.parsing.answers import parse_answer


def family_with(family: str | Mapping[str, Any], fields: Mapping[str, Any]) -> Family:
    spec = {**(family if isinstance(family, Mapping) else {"base": family}), **fields} if fields else family
    found = get_family(spec)
    limits = {
        name: getattr(found, name) for name in PIXEL_LIMITS if isinstance(spec, Mapping) and name in spec
    }
    # The model saw an image of that size, so its pixels are of that image.
    return within_limits(found, limits) if limits and found.frame == "original" else found


def image_size(size: Any) -> Size:
    """A width and a height in any kind of number, such as numpy's or a tensor's."""
    try:
        width, height = map(float, () if isinstance(size, str) else size)
    except (TypeError, ValueError):
        width = height = 0.0
    if not (width.is_integer() and height.is_integer() and min(width, height) >= 1):
        raise UserError(f"an image's size is its width and height in whole pixels, not {excerpt(size)}.")
    limits.check_limit(int(width * height), limits.IMAGE_PIXELS, "size: pixels in an image")
    return (int(width), int(height))


def parse(
    text: Completion,
    family: str | Mapping[str, Any],
    size: Sequence[int],
    task: str | None = None,
    **family_fields: Any,
) -> Prediction:
    """Read one answer as the workflow does. No text makes it raise.

    Args:
        text: What the model wrote, as text or as chat messages.
        family: How it writes coordinates: a family's name, or a mapping of `base` and fields to override.
        size: The original image's width and height.
        task: `bbox_rec`, `point`, `mask`, `detect`, `count`, or `bbox` or `seg` for a caption. By
            default, whatever boxes or points the answer holds.
        **family_fields: Fields of the family to override, such as the processor's `max_pixels`.

    Returns:
        The prediction. Its `status` is `ok`, `abstained` or `unparsed`. `boxes` (xyxy), `points` and
        `mask` (COCO RLE) are in pixels of the original image. It also has `scores`, `labels`, `count`,
        `caption` and `cut_off`.

    Raises:
        UserError: For an unknown family or task, or a size that no image has.
    """
    written_in, frame, answer = family_with(family, family_fields), image_size(size), completion_text(text)
    if task is not None:
        check_choice("task", task, TASKS)
    if task not in (None, *REFERRING_TASKS):
        from refeval.parsing.parser import Parser

        return Parser(family=written_in, task=task).read(
            Answer(text=answer), Sample(id="", image="", size=frame)
        )
    return parse_answer(answer, written_in, frame, task)

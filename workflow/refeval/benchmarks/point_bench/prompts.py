"""Point-Bench's own wording, to the letter and to the space."""

from collections.abc import Sequence

from refeval.core.geometry import Point, Size

_ONE_POINT = ('[{"point": <point>}]', "Return EXACTLY ONE POINT. The point", " " * 8)
_ALL_POINTS = ('[{"point": <point>}, ...]', "The points", " " * 12)


def steering_note(percents: Sequence[Point], size: Size) -> str:
    """Tells the point that a steerable row's instruction starts from."""
    if not percents:
        return ""
    pixels = ", ".join(f"[{x * size[0] / 100:.1f}, {y * size[1] / 100:.1f}]" for x, y in percents)
    return (
        f"\nThe image contains an existing original point at pixel coordinates: {pixels}."
        "\nThe query refers to this existing point."
    )


def pixel_prompt(question: str, note: str, size: Size, *, is_counting: bool) -> str:
    """For a model that answers in pixels."""
    answer, subject, indent = _ALL_POINTS if is_counting else _ONE_POINT
    lines = (
        f"{question}.",
        f"The image dimensions are width={size[0]}px, height={size[1]}px.{note}",
        f"The answer should follow the json format: {answer}. ",
        f"IMPORTANT: {subject} MUST be in [x, y] format where x is the horizontal position (left-to-right) "
        "and y is the vertical position (top-to-bottom) in PIXEL COORDINATES (not normalized).",
        "Example: For a point in the center of the image, return [width/2, height/2].",
    )
    return "".join(f"\n{indent}{line}" for line in lines) + "\n" + " " * 12

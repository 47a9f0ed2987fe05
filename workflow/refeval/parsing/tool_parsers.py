"""Boxes as EvalScope and lmms-eval read them, flaws included, so that scores can be compared."""

import math
import re

from refeval.core import limits
from refeval.core.geometry import Size, scale_box
from refeval.core.records import Prediction

_DECIMAL = r"(-?\d++(?:\.\d++)?+)"
_FOUR_NUMBERS = re.compile(r"\[\s*+" + r",\s*+".join([_DECIMAL] * 4) + r"\s*+\]")
_LARGEST = 1e100  # beyond this an area is no longer finite


def _without_thinking(text: str) -> str:
    before, _, rest = text.partition("<think>")
    _, closing, after = rest.partition("</think>")
    return before + after if closing else text


def parse_as_tool(text: str | None, tool: str, size: Size) -> Prediction:
    """The first four numbers in square brackets, from 0 to 1. EvalScope takes pixels if any exceeds 1."""
    if not text or len(text) > limits.ANSWER_CHARACTERS:
        return Prediction(status="unparsed")
    found = _FOUR_NUMBERS.search(_without_thinking(text) if tool == "evalscope" else text)
    if not found:
        return Prediction(status="unparsed")
    box = (float(found[1]), float(found[2]), float(found[3]), float(found[4]))
    if math.hypot(*box) > _LARGEST:
        return Prediction(status="unparsed")
    in_pixels = tool == "evalscope" and max(box) > 1
    return Prediction(status="ok", boxes=(box if in_pixels else scale_box(box, *size),))

"""Answers as EvalScope and lmms-eval read them, flaws included, so that scores can be compared."""

import math
import re

from refeval.core import limits
from refeval.core.geometry import Point, Size, scale_box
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


# EvalScope's rule for ScreenSpot-Pro.

_NUMBER = r"(-?\d++(?:\.\d++)?+%?+)"
_ANSWER_MARK = re.compile(r"answer\s*+[:\uff1a]", re.IGNORECASE)
_BOX_TAG = re.compile(r"<\s*+(/?)\s*+bbox[^<>]*+>", re.IGNORECASE)
_PAIR = re.compile(rf"[\[(]\s*+{_NUMBER}(?:\s*+,\s*+|\s++){_NUMBER}\s*+[\])]")
_NAMED_PAIR = re.compile(
    rf"""x['"]?\s*+[:=]\s*+{_NUMBER}[^\d-]*?y['"]?\s*+[:=]\s*+{_NUMBER}""", re.IGNORECASE
)


def _value(number: str) -> float:
    return float(number[:-1]) / 100 if number.endswith("%") else float(number)


def _last_tagged(text: str) -> str:
    """What the last `<bbox>` that is closed holds."""
    inside, start = "", None
    for tag in _BOX_TAG.finditer(text):
        if not tag[1] and start is None:
            start = tag.end()
        elif tag[1] and start is not None:
            inside, start = text[start : tag.start()], None
    return inside


def _last_point(text: str, *, is_answer_line: bool) -> Point | None:
    """Numbers without brackets count only on the answer's line."""
    if len(corners := re.findall(_NUMBER, _last_tagged(text))) >= 4:
        x1, y1, x2, y2 = map(_value, corners[:4])
        return ((x1 + x2) / 2, (y1 + y2) / 2)
    pairs = _PAIR.findall(text)
    if not pairs and is_answer_line:
        pairs = _NAMED_PAIR.findall(text) or [re.findall(_NUMBER, text)[-2:]]
    return (_value(pairs[-1][0]), _value(pairs[-1][1])) if pairs and len(pairs[-1]) == 2 else None


def parse_click_as_evalscope(text: str, size: Size) -> Prediction:
    """The point after the last `Answer:`, else the last one. Its larger number decides the scale."""
    if len(text) > limits.ANSWER_CHARACTERS:
        return Prediction(status="unparsed")
    text = _without_thinking(text)
    _, *marked = _ANSWER_MARK.split(text)
    line = marked[-1].lstrip().partition("\n")[0] if marked else ""
    point = _last_point(line, is_answer_line=True) or _last_point(text, is_answer_line=False)
    if point is None or math.hypot(*point) > _LARGEST:
        return Prediction(status="unparsed")
    whole = (1, 1) if max(point) <= 1 else (1000, 1000) if max(point) <= 1000 else size
    # EvalScope keeps six decimals of each fraction. The second rounding leaves a point on an edge there.
    x, y = (round(round(point[axis] / whole[axis], 6) * size[axis], 9) for axis in (0, 1))
    return Prediction(status="ok", points=((x, y),))

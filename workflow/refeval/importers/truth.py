"""Recognising the true boxes where a row of predictions repeats them, in whichever format and scale."""

import functools
import math
import re
from collections.abc import Iterator, Sequence

from refeval.core import geometry
from refeval.core.geometry import Box, Size
from refeval.core.records import Sample

_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e-?\d+)?")
_LONGEST_TEXT = 20_000
# How far rounding moves a number. Fractions are often written with two decimals.
_PIXEL_ROUNDING = 1.01
_FRACTION_ROUNDING = 0.0051


def numbers_in(value: object) -> list[float]:
    return [float(number) for number in _NUMBER.findall(str(value)[-_LONGEST_TEXT:])]


def _frames(truth: tuple[Box, ...], size: Size | None) -> Iterator[tuple[list[Box], float]]:
    """The true boxes in pixels, fractions and thousandths."""
    yield list(truth), _PIXEL_ROUNDING
    if size:
        width, height = size
        for scale, rounding in ((1, _FRACTION_ROUNDING), (1000, 2 * _PIXEL_ROUNDING)):
            yield [geometry.scale_box(box, scale / width, scale / height) for box in truth], rounding


@functools.lru_cache(maxsize=1 << 13)
def _spellings(truth: tuple[Box, ...], size: Size | None) -> list[tuple[list[float], float]]:
    return [
        (numbers, rounding)
        for boxes, rounding in _frames(truth, size)
        for numbers in (
            [n for box in boxes for n in box],
            [n for x1, y1, x2, y2 in boxes for n in (x1, y1, x2 - x1, y2 - y1)],
            [n for x1, y1, x2, y2 in boxes for n in (y1, x1, y2, x2)],
        )
    ]


def box_spellings(sample: Sample) -> list[tuple[list[float], float]]:
    """The numbers of the true boxes in each convention, with the error that rounding explains."""
    return _spellings(sample.boxes, sample.size)


def _gap(numbers: Sequence[float], spelling: Sequence[float], rounding: float) -> float:
    if len(numbers) != len(spelling):
        return math.inf
    return max((abs(a - b) for a, b in zip(numbers, spelling, strict=True)), default=0) / rounding


def distance_to_truth(numbers: Sequence[float], sample: Sample) -> float:
    """At most 1 where the numbers are the sample's true boxes, but for rounding."""
    near = (
        each
        for each in box_spellings(sample)
        if not (numbers and each[0]) or abs(numbers[0] - each[0][0]) <= each[1]
    )
    return min((_gap(numbers, *spelling) for spelling in near), default=math.inf)


def is_truth(numbers: Sequence[float], sample: Sample) -> bool:
    """Whether the numbers are the true boxes, or their centres."""
    return distance_to_truth(numbers, sample) <= 1 or any(
        _gap(numbers, [number for box in boxes for number in geometry.centre(box)], rounding) <= 1
        for boxes, rounding in _frames(sample.boxes, sample.size)
    )


def is_resized_truth(numbers: Sequence[float], sample: Sample) -> bool:
    """Rounding an image's sides to a model's patches moves its coordinates by a few percent."""
    truth = [number for box in sample.boxes for number in box]
    return len(numbers) == len(truth) and all(
        math.isclose(a, b, rel_tol=0.05, abs_tol=_PIXEL_ROUNDING) for a, b in zip(numbers, truth, strict=True)
    )


def text_is_truth(text: object, sample: Sample) -> bool:
    """A reference answer ends with the truth, perhaps in the slightly resized image that a model sees."""
    numbers = numbers_in(text)
    if not sample.boxes:
        return not numbers
    last = numbers[-4 * len(sample.boxes) :]
    if len(last) == 4 and geometry.iou((last[0], last[1], last[2], last[3]), sample.boxes[0]) >= 0.9:
        return True
    return is_truth(last, sample)

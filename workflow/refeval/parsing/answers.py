"""The one parser. `scan` finds the numbers in an answer; `to_prediction` converts them to pixels."""

import re
from itertools import compress, filterfalse, islice

from msgspec.structs import replace

from refeval.core import limits
from refeval.core.geometry import Box, Point, Size, centre
from refeval.core.records import Prediction
from refeval.families import Family
from refeval.parsing.absence import declines_to_act, states_absence
from refeval.parsing.cleaning import clean, looks_cut_off, without_echo
from refeval.parsing.conclusions import announcements, inferences
from refeval.parsing.raw_shapes import PixelMapping, RawShapes, TooManyShapesError
from refeval.parsing.shapes import read_shapes
from refeval.parsing.thinking import Span, find_answer
from refeval.parsing.tokens import lift_pngs, lift_rles, read_tokens

_ONLY_NUMBERS = re.compile(r"[-\d.,\s\[\]()]*+")
_MARKED_UP = re.compile(r"[{<`]")
_CONVERSION = re.compile(r"normali[sz]|归一化")
_PIXELS = re.compile(r"pixel|px\b|像素")
_LONGEST_CONVERSION = 20_000  # characters; such an answer is read twice


def _has_shapes(raw: RawShapes) -> bool:
    return any((raw.boxes, raw.points, raw.pairs, raw.polygons, raw.pngs, raw.rles))


def _read(text: str, family: Family, cut_off: bool) -> RawShapes:
    raw = read_tokens(text, family, cut_off)
    attempted = True
    if raw is None:
        raw, attempted = read_shapes(text, family, cut_off)
    if not attempted and not cut_off and states_absence(text):
        return RawShapes(absent=True)
    return raw


def _with_conversion(raw: RawShapes, text: str, family: Family) -> RawShapes:
    """Part "in pixels [...], so normalized [...]" into its two halves, going by those words alone."""
    if len(text) > _LONGEST_CONVERSION or not _CONVERSION.search(lowered := text.lower()):
        return raw
    last_pixels = max((found.end() for found in _PIXELS.finditer(lowered)), default=len(text))
    for conversion in islice(_CONVERSION.finditer(lowered, last_pixels), 4):
        before = _without_repeats(_read(text[: conversion.start()], family, False))
        after = _without_repeats(_read(text[conversion.start() :], family, raw.cut_off))
        counts = (len(after.boxes), len(after.points))
        if any(counts) and counts == (len(before.boxes), len(before.points)):
            return replace(before, normalized=after)
    return raw


def _inferred(raw: RawShapes, text: str, family: Family) -> RawShapes:
    """What follows "Therefore" takes the place of the earlier shapes of its kind."""
    for start in inferences(text):
        later = _read(text[start:], family, raw.cut_off)
        if later.absent and not _MARKED_UP.search(text, 0, start):
            return later
        if later.boxes or later.polygons:
            return _with_conversion(later, text[start:], family)
        if later.points or later.pairs:
            is_alike = (later.named_axes, later.scale) == (raw.named_axes, raw.scale)
            if raw.boxes and not is_alike:
                return raw
            return replace(later, boxes=raw.boxes, scores=raw.scores, polygons=raw.polygons)
    return raw


def _read_conclusion(text: str, family: Family) -> RawShapes:
    """Read the conclusion, where it settles anything: the numbers before it are landmarks and drafts."""
    cut_off = looks_cut_off(text)
    if _ONLY_NUMBERS.fullmatch(text):  # as most answers are
        return _read(text, family, cut_off)
    for start in announcements(text):
        raw = _read(text[start:], family, cut_off)
        if _has_shapes(raw) or raw.absent or (cut_off and looks_cut_off(text[start:])):
            return _with_conversion(raw, text[start:], family)
    raw = _with_conversion(_read(text, family, cut_off), text, family)
    return _inferred(raw, text, family) if _has_shapes(raw) and not raw.normalized else raw


def _scan_part(text: str, family: Family) -> RawShapes:
    text, pngs = lift_pngs(text)
    text, rles = lift_rles(text)
    raw = _read_conclusion(clean(text), family)
    if not (_has_shapes(raw) or raw.cut_off) and declines_to_act(text):
        raw = RawShapes(absent=True)
    if pngs or rles:
        boxes: list[Box | None] = [None] * len(pngs)
        if len(raw.boxes) == len(pngs) or (raw.cut_off and len(raw.boxes) > len(pngs)):
            boxes = list(raw.boxes)
        raw = replace(raw, pngs=tuple(zip(pngs, boxes, strict=False)), rles=tuple(rles))
    return raw


def _stated_once(points: tuple[Point, ...]) -> tuple[Point, ...]:
    """The points with their repeats, but for a list of several that is given again as a whole."""
    period = len(set(points))
    is_restated = period > 1 and points == points[:period] * (len(points) // period)
    return points[:period] if is_restated else points


def _without_repeats(raw: RawShapes, keeps_points: bool = False) -> RawShapes:
    """Models restate their answer. A shape counts once, with the confidence that it first had."""
    if max(len(raw.boxes), len(raw.points), len(raw.pairs)) < 2:
        return raw
    boxes = tuple(dict.fromkeys(raw.boxes))
    first_scores = dict(zip(raw.boxes[::-1], raw.scores[::-1], strict=False))
    return replace(
        raw,
        boxes=boxes,
        scores=tuple(first_scores[box] for box in boxes) if first_scores else (),
        points=_stated_once(raw.points) if keeps_points else tuple(dict.fromkeys(raw.points)),
        pairs=_stated_once(raw.pairs) if keeps_points else tuple(dict.fromkeys(raw.pairs)),
    )


def is_placeholder(shape: tuple[float, ...]) -> bool:
    """[-1, -1] and [0, 0, 0, 0] are how models say "nothing" where they must give numbers."""
    return shape[0] <= 0 and min(shape) == max(shape) and (shape[0] < 0 or len(shape) == 4)


def _without_placeholders(raw: RawShapes) -> RawShapes:
    if not any(map(is_placeholder, (*raw.boxes, *raw.points, *raw.pairs))):
        return raw
    real = [not is_placeholder(box) for box in raw.boxes]
    # Pairs beside a box are that box's corners.
    pairs = raw.pairs if any(real) or not real else ()
    kept = replace(
        raw,
        boxes=tuple(compress(raw.boxes, real)),
        scores=tuple(compress(raw.scores, real)),
        points=tuple(filterfalse(is_placeholder, raw.points)),
        pairs=tuple(filterfalse(is_placeholder, pairs)),
        normalized=None,
    )
    is_only_placeholders = not _has_shapes(kept) or (real and not any(real) and kept.points == ((0, 0),))
    return RawShapes(absent=not raw.cut_off, cut_off=raw.cut_off) if is_only_placeholders else kept


def scan_with_span(
    text: str,
    family: Family,
    *,
    may_be_thinking: bool = False,
    expression: str = "",
    keeps_repeats: bool = False,
) -> tuple[RawShapes, Span | None]:
    """What `scan` gives, and the part of the text that it comes from."""
    if len(text) > limits.ANSWER_CHARACTERS:
        return RawShapes(), None
    spans, unfinished = find_answer(text, may_be_thinking=may_be_thinking)
    try:
        for start, end in spans:
            raw = _scan_part(without_echo(text[start:end], expression), family)
            if _has_shapes(raw) or raw.absent or raw.cut_off:
                return _without_placeholders(_without_repeats(raw, keeps_repeats)), (start, end)
    except TooManyShapesError:
        return RawShapes(), None
    return RawShapes(cut_off=unfinished), None


def scan(
    text: str,
    family: Family,
    *,
    may_be_thinking: bool = False,
    expression: str = "",
    keeps_repeats: bool = False,
) -> RawShapes:
    """The numbers as written. Of the family, only `syntax` has a say.

    `may_be_thinking` is for a text that the token limit ended. An echo of `expression` is skipped.
    """
    return scan_with_span(
        text, family, may_be_thinking=may_be_thinking, expression=expression, keeps_repeats=keeps_repeats
    )[0]


def _with_mask(prediction: Prediction, raw: RawShapes, family: Family, size: Size) -> Prediction:
    if not (raw.polygons or raw.pngs or raw.rles):
        return prediction
    # numpy and Pillow are slow to import.
    from refeval.core.masks import area
    from refeval.parsing.drawing import draw_mask

    mask = draw_mask(raw, family, size)
    if mask is None:
        return prediction
    if not area(mask):
        return Prediction(status="abstained", cut_off=raw.cut_off)
    return replace(prediction, status="ok", mask=mask)


def to_prediction(raw: RawShapes, family: Family, size: Size, task: str | None) -> Prediction:
    """Read the numbers in the family's scale, axis order and frame, as an answer to the task."""
    if raw.normalized and family.scale != "pixel":
        raw = raw.normalized
    if not _has_shapes(raw):
        return Prediction(status="abstained" if raw.absent else "unparsed", cut_off=raw.cut_off)
    mapping = PixelMapping(raw, family, size)
    if task == "point" and raw.pairs and not raw.points:
        # Any boxes were made of these very pairs.
        points = tuple(map(mapping.point, raw.pairs))
        return Prediction(status="ok", points=points, cut_off=raw.cut_off)
    boxes = tuple(map(mapping.box, raw.boxes))
    prediction = Prediction(status="unparsed", boxes=boxes, scores=tuple(raw.scores), cut_off=raw.cut_off)
    if task == "mask":
        return _with_mask(prediction, raw, family, size)
    if task == "point" or (task is None and not boxes):
        prediction.points = tuple(map(mapping.point, raw.points)) or tuple(map(centre, boxes))
    if boxes or prediction.points:
        prediction.status = "ok"
    return prediction


def parse_answer(text: str | None, family: Family, size: Size, task: str | None = None) -> Prediction:
    """Read an answer. Never raises, whatever the text."""
    return to_prediction(scan(text or "", family), family, size, task)


# Which characters of a raw answer were read, for showing it.

# Not the digit of a key such as x1 or bbox_2d.
_NUMBER = re.compile(r"(?<![\d.])(?<![xy])-?(?:\d{1,12}+(?:\.\d{1,20}+)?+|\.\d{1,20}+)(?!d\b)", re.ASCII)
_OPENING = re.compile(r"""(?:[\[(]\s*|<loc_?|<|\b\w+["']?\s?[:=]\s?["']?)\Z""")
_CLOSING = re.compile(r"""\s*+[\])>]|["']?""")
_MOST_NUMBERS = 2_000


def _place_of(shape: tuple[float, ...], numbers: list[re.Match[str]], values: list[float]) -> Span | None:
    """The last run of numbers that are the shape's, in any order."""
    wanted, count = sorted(shape), len(shape)
    for first in reversed(range(len(values) - count + 1)):
        if values[first] in wanted and sorted(values[first : first + count]) == wanted:
            return numbers[first].start(), numbers[first + count - 1].end()
    return None


def answer_span(text: str | None, family: Family, *, expression: str = "") -> Span | None:
    """From the first shape that was read to the last, as a start and an end in `text`.

    Where the numbers cannot be found as written, as in an abstention, it is all that is not thinking.
    None if nothing was read.
    """
    raw, part = scan_with_span(text or "", family, expression=expression)
    shapes = (*raw.boxes, *raw.points) or raw.pairs
    if not text or not part or not (shapes or raw.absent or raw.polygons or raw.pngs or raw.rles):
        return None
    numbers = list(islice(_NUMBER.finditer(text, *part), _MOST_NUMBERS))
    values = [float(number[0]) for number in numbers]
    places = [place for shape in shapes[:1] + shapes[-1:] if (place := _place_of(shape, numbers, values))]
    if not places:
        read = text[part[0] : part[1]]
        return part[1] - len(read.lstrip()), part[0] + len(read.rstrip())
    start, end = min(places)[0], max(places)[1]
    opening, closing = _OPENING.search(text, max(part[0], start - 16), start), _CLOSING.match(text, end)
    return opening.start() if opening else start, closing.end() if closing else end

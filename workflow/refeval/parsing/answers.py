"""The one parser. `scan` finds the numbers in an answer; `place` puts them on the picture."""

import re
from itertools import islice

from msgspec.structs import replace

from refeval.core import limits
from refeval.core.geometry import centre
from refeval.core.records import Prediction
from refeval.core.types import Box, Size
from refeval.families import Family
from refeval.parsing.absence import states_absence
from refeval.parsing.cleaning import clean, looks_cut_off
from refeval.parsing.encoded_masks import lift_pngs, lift_rles
from refeval.parsing.placement import Placement
from refeval.parsing.shapes import read_shapes
from refeval.parsing.thinking import split_answer, strip_thinking
from refeval.parsing.tokens import read_tokens
from refeval.parsing.written import TooManyShapesError, Written

__all__ = ["Written", "parse_answer", "place", "scan", "strip_thinking"]

_FINAL_ANSWER = re.compile(r"[Ff](?i:inal[ _](?:answer|(?:bounding )?b?box))|最终答案")
_CONVERSION = re.compile(r"normali[sz]|归一化")
_PIXELS = re.compile(r"pixel|px\b|像素")
_LONGEST_CONVERSION = 20_000  # characters; such an answer is read twice


def _has_shapes(written: Written) -> bool:
    return any((written.boxes, written.points, written.pairs, written.polygons, written.pngs, written.rles))


def _read(text: str, family: Family, cut_off: bool) -> Written:
    written = read_tokens(text, family, cut_off)
    attempted = True
    if written is None:
        written, attempted = read_shapes(text, family, cut_off)
    if not attempted and not cut_off and states_absence(text):
        return Written(absent=True)
    return written


def _with_conversion(written: Written, text: str, family: Family) -> Written:
    """Part "in pixels [...], so normalized [...]" into its two halves, going by those words alone."""
    if len(text) > _LONGEST_CONVERSION or not _CONVERSION.search(lowered := text.lower()):
        return written
    last_pixels = max((found.end() for found in _PIXELS.finditer(lowered)), default=len(text))
    for conversion in islice(_CONVERSION.finditer(lowered, last_pixels), 4):
        before = _without_repeats(_read(text[: conversion.start()], family, False))
        after = _without_repeats(_read(text[conversion.start() :], family, written.cut_off))
        counts = (len(after.boxes), len(after.points))
        if any(counts) and counts == (len(before.boxes), len(before.points)):
            return replace(before, normalized=after)
    return written


def _read_conclusion(text: str, family: Family) -> Written:
    """Read what follows "Final answer", where that settles anything: the rest is drafts."""
    cut_off = looks_cut_off(text)
    start = max((found.start() for found in _FINAL_ANSWER.finditer(text)), default=0)
    if start:
        written = _read(text[start:], family, cut_off)
        if _has_shapes(written) or written.absent or cut_off:
            return written
    text = text[: start or None]
    return _with_conversion(_read(text, family, cut_off), text, family)


def _scan_part(text: str, family: Family) -> Written:
    text, pngs = lift_pngs(text)
    text, rles = lift_rles(text)
    text = clean(text)
    written = _read_conclusion(text, family)
    if pngs or rles:
        boxes: list[Box | None] = [None] * len(pngs)
        if len(written.boxes) == len(pngs) or (written.cut_off and len(written.boxes) > len(pngs)):
            boxes = list(written.boxes)
        written = replace(written, pngs=tuple(zip(pngs, boxes, strict=False)), rles=tuple(rles))
    return written


def _without_repeats(written: Written) -> Written:
    """Models restate their answer. A shape counts once, with the confidence that it first had."""
    if max(len(written.boxes), len(written.points), len(written.pairs)) < 2:
        return written
    boxes = tuple(dict.fromkeys(written.boxes))
    first_scores = dict(zip(written.boxes[::-1], written.scores[::-1], strict=False))
    return replace(
        written,
        boxes=boxes,
        scores=tuple(first_scores[box] for box in boxes) if first_scores else (),
        points=tuple(dict.fromkeys(written.points)),
        pairs=tuple(dict.fromkeys(written.pairs)),
    )


def scan(text: str, family: Family) -> Written:
    """The numbers as written. Of the family, only `syntax` has a say."""
    if len(text) > limits.ANSWER_CHARACTERS:
        return Written()
    parts = split_answer(text)
    if parts is None:
        return Written(cut_off=True)
    tagged, whole = parts
    try:
        written = _scan_part(tagged or whole, family)
        if tagged and not (_has_shapes(written) or written.absent or written.cut_off):
            written = _scan_part(whole.replace(tagged, "", 1), family)
    except TooManyShapesError:
        return Written()
    return _without_repeats(written)


def _with_mask(prediction: Prediction, written: Written, family: Family, size: Size) -> Prediction:
    if not (written.polygons or written.pngs or written.rles):
        return prediction
    # numpy and Pillow are slow to import.
    from refeval.core.masks import area
    from refeval.parsing.drawing import draw_mask

    mask = draw_mask(written, family, size)
    if mask is None:
        return prediction
    if not area(mask):
        return Prediction(status="abstained", cut_off=written.cut_off)
    return replace(prediction, status="ok", mask=mask)


def place(written: Written, family: Family, size: Size, task: str | None) -> Prediction:
    """Read the numbers in the family's scale, axis order and frame, as an answer to the task."""
    if written.normalized and family.scale != "pixel":
        written = written.normalized
    if not _has_shapes(written):
        return Prediction(status="abstained" if written.absent else "unparsed", cut_off=written.cut_off)
    placement = Placement(written, family, size)
    if task == "point" and written.pairs and not written.points:
        # Any boxes were made of these very pairs.
        points = tuple(map(placement.point, written.pairs))
        return Prediction(status="ok", points=points, cut_off=written.cut_off)
    boxes = tuple(map(placement.box, written.boxes))
    prediction = Prediction(
        status="unparsed", boxes=boxes, scores=tuple(written.scores), cut_off=written.cut_off
    )
    if task == "mask":
        return _with_mask(prediction, written, family, size)
    if task == "point" or (task is None and not boxes):
        prediction.points = tuple(map(placement.point, written.points)) or tuple(map(centre, boxes))
    if boxes or prediction.points:
        prediction.status = "ok"
    return prediction


def parse_answer(text: str | None, family: Family, size: Size, task: str | None = None) -> Prediction:
    """Read an answer. Never raises, whatever the text."""
    return place(scan(text or "", family), family, size, task)

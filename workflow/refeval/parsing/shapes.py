"""Deciding which groups of numbers are boxes, points and polygons."""

import re
from collections.abc import Iterator
from itertools import filterfalse, pairwise
from typing import Literal, NamedTuple

from refeval.core.geometry import Box, Point
from refeval.families import Family
from refeval.parsing.chains import Chain, find_chains
from refeval.parsing.cues import Cue, Rank
from refeval.parsing.groups import Group, listed_groups
from refeval.parsing.named import named_groups
from refeval.parsing.raw_shapes import RawShapes, as_boxes, capped

_SPAN = re.compile(r"to\b|[-~到至]")
_LIST_END = re.compile(r"[\])}]\s*+[\])}]")
_PLAIN_JOINT = re.compile(r"[\s()\[\]]*+")

_PairKinds = Literal["points", "corners", "either"]


class _Shape(NamedTuple):
    kind: str  # "box", "point", "pair" or "polygon", as in `RawShapes`
    numbers: list[float]
    rank: Rank
    source: Group


def _is_no_place(chain: Chain) -> bool:
    """Prose about sizes and ranges also leads up to real answers, so there only a whole pair is dropped."""
    cue, (first, *others) = chain
    if cue.meaning not in ("other", "scores"):
        return False
    whole_pair = len(first.numbers) == 2 and all(map(float.is_integer, first.numbers))
    return cue.rank == Rank.DATA or (whole_pair and not others)


def _long_shape(group: Group, cue: Cue) -> Iterator[_Shape]:
    numbers = group.numbers
    if len(numbers) == 4 or (len(numbers) == 5 and 0 <= numbers[4] <= 1):
        if cue.extents:
            numbers = [*numbers[:2], numbers[0] + numbers[2], numbers[1] + numbers[3], *numbers[4:]]
        yield _Shape("box", numbers, cue.rank, group)
    elif len(numbers) >= 6 and len(numbers) % 2 == 0:
        yield _Shape("polygon", numbers, cue.rank, group)


def _strands(pairs: list[Group], text: str) -> Iterator[tuple[list[Group], list[str]]]:
    """Part a chain of pairs where an inner list ends, or where its commas stop: `(a,b),(c,d)(e,f),(g,h)`."""
    joints = [text[first.end : second.start] for first, second in pairwise(pairs)]
    has_commas = any("," in joint for joint in joints)
    start = 0
    for end, joint in enumerate(joints, 1):
        if _LIST_END.search(joint) or (has_commas and _PLAIN_JOINT.fullmatch(joint)):
            yield pairs[start:end], joints[start : end - 1]
            start = end
    yield pairs[start:], joints[start:]


def _rectangle(numbers: list[float]) -> list[float] | None:
    xs, ys = numbers[::2], numbers[1::2]
    if len(xs) == 4 and len(set(xs)) == len(set(ys)) == 2 and len(set(zip(xs, ys, strict=True))) == 4:
        return [min(xs), min(ys), max(xs), max(ys)]
    return None


def _pair_kinds(pairs: list[Group], joints: list[str], cue: Cue, syntax: str) -> _PairKinds:
    declared = cue.meaning if cue.rank == Rank.DECLARED else ""
    if pairs[0].is_point or syntax == "points" or declared == "point":
        return "points"
    # No space in "),(" is the habit of Qwen-VL's boxes.
    if len(pairs) == 2 and (joints[0] == "),(" or _SPAN.search(joints[0]) or cue.names_corner):
        return "corners"
    if cue.meaning == "point" and (syntax != "boxes" or len(pairs) % 2):
        return "points"
    if declared == "box" or syntax == "boxes" or (cue.meaning == "box" and len(pairs) > 1):
        return "corners"
    return "either"


def _pair_shapes(pairs: list[Group], joints: list[str], cue: Cue, syntax: str, cut: bool) -> Iterator[_Shape]:
    numbers = [number for pair in pairs for number in pair.numbers]
    source = pairs[0]
    if len(pairs) >= 3 and not cut and (cue.meaning, cue.rank) != ("box", Rank.DECLARED):
        yield _Shape("polygon", numbers, cue.rank, source)
    if cue.meaning == "polygon" and (cue.rank == Rank.DECLARED or len(pairs) >= 3):
        return
    kinds = _pair_kinds(pairs, joints, cue, syntax)
    boxes: list[list[float]] = []
    if kinds != "points" and (rectangle := _rectangle(numbers)):
        boxes = [rectangle]
    elif (kinds == "corners" and (cut or len(pairs) % 2 == 0)) or (
        kinds == "either" and len(pairs) == 2 and not source.named_axes
    ):
        boxes = [list(box) for box in as_boxes(numbers)]
    yield from (_Shape("box", box, cue.rank, source) for box in boxes)
    if kinds == "corners" and (boxes or cut):
        return
    sure = kinds == "points" or (kinds == "either" and not boxes and not cut)
    yield from (_Shape("point" if sure else "pair", pair.numbers, cue.rank, pair) for pair in pairs)


def _shapes(chains: list[Chain], text: str, syntax: str, cut_off: bool) -> Iterator[_Shape]:
    for cue, groups in filterfalse(_is_no_place, chains):
        pairs = []
        for group in groups:
            if len(group.numbers) == 2:
                pairs.append(group)
            else:
                yield from _long_shape(group, cue)
        for strand, joints in _strands(pairs, text) if pairs else ():
            last = strand[-1]
            cut = cut_off and last is chains[-1].groups[-1] and _ends_open(text, last.end)
            yield from _pair_shapes(strand, joints, cue, syntax, cut)


def _ends_open(text: str, position: int) -> bool:
    """Whether the text stops in the list that a pair belongs to."""
    return not _LIST_END.match(text, position) and not re.search(r"[A-Za-z]{2}", text[position:])


def _best(shapes: list[_Shape], kind: str) -> list[_Shape]:
    of_kind = [shape for shape in shapes if shape.kind == kind]
    if len(of_kind) < 2:
        return of_kind
    rank = max(shape.rank for shape in of_kind)
    return [shape for shape in of_kind if shape.rank == rank]


def _notation(shape: _Shape) -> tuple[bool, bool]:
    return shape.source.named_axes, shape.source.percent


def read_shapes(text: str, family: Family, cut_off: bool) -> tuple[RawShapes, bool]:
    """The shapes in cleaned text, and whether it tried to give one, well or badly."""
    named, scores = named_groups(text, not family.gives_boxes, cut_off)
    groups = listed_groups(text)
    if named:
        groups = sorted(groups + named, key=lambda group: group.start)
    chains = find_chains(capped(groups, per_shape=2), text)
    shapes = list(_shapes(chains, text, family.syntax, cut_off))
    if not shapes:
        return RawShapes(cut_off=cut_off), any(
            c.rank >= Rank.DATA and c.meaning != "other" for c, _ in chains
        )
    by_kind = [_best(shapes, kind) for kind in ("box", "point", "pair", "polygon")]
    # One answer has one notation; a restatement in another ("that is 25%, 40%") is left out.
    named_axes, percent = notation = _notation(next(filter(None, by_kind))[0])
    boxes, points, pairs = ([shape for shape in kind if _notation(shape) == notation] for kind in by_kind[:3])
    polygons = [shape.numbers for shape in by_kind[3] if shape.source.percent == percent]
    if boxes:
        # Beside a box, doubtful pairs stay only as the other reading of that box's corners.
        sources = {id(shape.source) for shape in boxes}
        pairs = pairs if pairs and id(pairs[0].source) in sources else []
    own_scores = [shape.numbers[4] for shape in boxes if len(shape.numbers) == 5]
    listed_scores = [
        score for cue, listed in chains if cue.meaning == "scores" for score in listed[0].numbers
    ]
    scores = own_scores or scores or listed_scores
    written = RawShapes(
        boxes=tuple(map(_as_box, capped(boxes))),
        scores=tuple(scores) if len(scores) == len(boxes) else (),
        points=tuple(map(_as_point, capped(points))),
        pairs=tuple(map(_as_point, pairs)),
        polygons=tuple(polygons),
        named_axes=named_axes,
        scale=100 if percent else None,
        cut_off=cut_off,
    )
    return written, True


def _as_box(shape: _Shape) -> Box:
    return (shape.numbers[0], shape.numbers[1], shape.numbers[2], shape.numbers[3])


def _as_point(shape: _Shape) -> Point:
    return (shape.numbers[0], shape.numbers[1])

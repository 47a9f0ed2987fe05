"""Deciding which groups of numbers are boxes, points and polygons."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from refeval.core.types import Box, Point, Polygon
from refeval.families import Family
from refeval.parsing.cues import REACH, Cue, Rank, cue_before
from refeval.parsing.groups import Group, listed_groups
from refeval.parsing.named import named_groups
from refeval.parsing.written import Written, as_boxes, capped

# What can stand between two members of one list, the first key of a named member included.
_JOINT = re.compile(r"""(?:[\s,;()\[\]{}<>"'~-]++|and\b|to\b|到|至|和|[xy]\d?\b)*+""")
_SPAN = re.compile(r"to\b|[-~到至]")
_LIST_END = re.compile(r"[\])}]\s*+[\])}]")
_DIAGONALS = ({"top_left", "bottom_right"}, {"top_right", "bottom_left"})


class _Chain(NamedTuple):
    """Groups that follow each other in one list, and so share a cue."""

    cue: Cue
    groups: list[Group]


class _Shape(NamedTuple):
    kind: str  # "box", "point", "pair" or "polygon", as in `Written`
    numbers: list[float]
    rank: Rank
    source: Group


def _chains(groups: list[Group], text: str) -> list[_Chain]:
    chains: list[_Chain] = []
    previous: Group | None = None
    for group in groups:
        gap_start = previous.end if previous else 0
        alike = previous and (previous.enclosed, previous.named_axes) == (group.enclosed, group.named_axes)
        if alike and (gap_start > group.start or _JOINT.fullmatch(text, gap_start, group.start)):
            chains[-1].groups.append(group)
        else:
            # Indentation can be longer than a cue's reach.
            gap = text[gap_start : group.start].rstrip("[({ \t\r\n")
            cue = cue_before(gap[-REACH:])
            if group.named_axes and cue.meaning != "other":
                keyed = len(group.numbers) == 4 and ("{" in text[gap_start : group.start] or '"' in gap[-1:])
                cue = Cue(cue.meaning, Rank.DECLARED if keyed or group.is_point else Rank.PROSE)
            elif not group.enclosed:
                cue = cue._replace(rank=min(cue.rank, Rank.BARE))
            chains.append(_Chain(cue, [group]))
        previous = group
    return chains


def _is_no_place(group: Group, cue: Cue) -> bool:
    """Prose about sizes and ranges also leads up to real answers, so there only whole pairs are dropped."""
    if cue.meaning != "other":
        return False
    return cue.rank == Rank.DATA or (len(group.numbers) == 2 and all(map(float.is_integer, group.numbers)))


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
        if _LIST_END.search(joint) or (has_commas and not re.search(r"[^\s()\[\]]", joint)):
            yield pairs[start:end], joints[start : end - 1]
            start = end
    yield pairs[start:], joints[start:]


def _rectangle(numbers: list[float]) -> list[float] | None:
    xs, ys = numbers[::2], numbers[1::2]
    if len(xs) == 4 and len(set(xs)) == len(set(ys)) == 2 and len(set(zip(xs, ys, strict=True))) == 4:
        return [min(xs), min(ys), max(xs), max(ys)]
    return None


def _pair_shapes(pairs: list[Group], joints: list[str], cue: Cue, syntax: str, cut: bool) -> Iterator[_Shape]:
    numbers = [number for pair in pairs for number in pair.numbers]
    declared = cue.meaning if cue.rank == Rank.DECLARED else ""
    source = pairs[0]
    if len(pairs) >= 3 and declared != "box" and not cut:
        yield _Shape("polygon", numbers, cue.rank, source)
    if declared == "polygon":
        return
    spanned = len(pairs) == 2 and (joints[0] == "),(" or _SPAN.search(joints[0]) or "_" in cue.meaning)
    if (
        source.is_point
        or syntax == "points"
        or declared == "point"
        or (cue.meaning == "point" and not spanned)
    ):
        yield from (_Shape("point", pair.numbers, cue.rank, pair) for pair in pairs)
        return
    corners = spanned or declared == "box" or syntax == "boxes" or (cue.meaning == "box" and len(pairs) > 1)
    boxes: list[list[float]] = []
    if rectangle := _rectangle(numbers):
        boxes = [rectangle]
    elif (corners and (cut or len(pairs) % 2 == 0)) or (len(pairs) == 2 and not source.named_axes):
        boxes = [list(box) for box in as_boxes(numbers)]
    yield from (_Shape("box", box, cue.rank, source) for box in boxes)
    if not (corners and (boxes or cut)) and not (cut and len(pairs) == 1):
        kind = "pair" if corners or boxes else "point"
        yield from (_Shape(kind, pair.numbers, cue.rank, pair) for pair in pairs)


def _join_corners(chains: list[_Chain]) -> Iterator[_Chain]:
    """Make one box of "top-left (a, b) ... bottom-right (c, d)", in whatever order the corners come."""
    for is_corner, run in groupby(
        chains, lambda chain: "_" in chain.cue.meaning and [len(g.numbers) for g in chain.groups] == [2]
    ):
        neighbours = list(run)
        corners: dict[str, Group] = {}
        boxes = []
        for cue, groups in neighbours if is_corner else ():
            corners[cue.meaning] = groups[0]
            if any(diagonal <= corners.keys() for diagonal in _DIAGONALS):
                sides = {
                    side: group.numbers[side in ("top", "bottom")]
                    for corner, group in corners.items()
                    for side in corner.split("_")
                }
                box = [sides[side] for side in ("left", "top", "right", "bottom")]
                last = groups[0]
                boxes.append(_Chain(cue, [Group(0, 0, box, True, last.percent, last.named_axes)]))
                corners = {}
        yield from boxes or neighbours


def _shapes(chains: list[_Chain], text: str, syntax: str, cut_off: bool) -> Iterator[_Shape]:
    for cue, groups in _join_corners(chains):
        pairs = []
        for group in groups:
            if _is_no_place(group, cue):
                continue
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


def read_shapes(text: str, family: Family, cut_off: bool) -> tuple[Written, bool]:
    """The shapes in cleaned text, and whether it tried to give one, well or badly."""
    named, scores = named_groups(text, not family.gives_boxes, cut_off)
    groups = listed_groups(text)
    if named:
        groups = sorted(groups + named, key=lambda group: group.start)
    chains = _chains(capped(groups, per_shape=2), text)
    shapes = list(_shapes(chains, text, family.syntax, cut_off))
    if not shapes:
        return Written(cut_off=cut_off), any(c.rank >= Rank.DATA and c.meaning != "other" for c, _ in chains)
    by_kind = [_best(shapes, kind) for kind in ("box", "point", "pair", "polygon")]
    # One answer has one notation; a restatement in another ("that is 25%, 40%") is left out.
    named_axes, percent = notation = _notation(next(filter(None, by_kind))[0])
    boxes, points, pairs, polygons = (
        [shape for shape in of_kind if _notation(shape) == notation] for of_kind in by_kind
    )
    if boxes:
        # Beside a box, a pair is the answer only if it is called a point or is one of that box's corners.
        sources = {id(shape.source) for shape in boxes}
        pairs = pairs if pairs and id(pairs[0].source) in sources else []
    own_scores = [shape.numbers[4] for shape in boxes if len(shape.numbers) == 5]
    scores = own_scores or scores
    written = Written(
        boxes=tuple(map(_as_box, capped(boxes))),
        scores=tuple(scores) if len(scores) == len(boxes) else (),
        points=tuple(map(_as_point, capped(points))),
        pairs=tuple(map(_as_point, pairs)),
        polygons=tuple(map(_as_polygon, polygons)),
        named_axes=named_axes,
        scale=100 if percent else None,
        cut_off=cut_off,
    )
    return written, True


def _as_box(shape: _Shape) -> Box:
    return (shape.numbers[0], shape.numbers[1], shape.numbers[2], shape.numbers[3])


def _as_point(shape: _Shape) -> Point:
    return (shape.numbers[0], shape.numbers[1])


def _as_polygon(shape: _Shape) -> Polygon:
    return shape.numbers

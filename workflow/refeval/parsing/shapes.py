"""From groups of numbers, and the words around them, to boxes, points and polygons."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import filterfalse, groupby, pairwise
from typing import Literal, NamedTuple

from refeval.core import limits
from refeval.core.geometry import Box, Point
from refeval.families import Family
from refeval.parsing.groups import Group, listed_groups, named_groups
from refeval.parsing.raw_shapes import RawShapes, TooManyShapesError, as_boxes, capped

# What the words before a list of numbers say about it.

_CORNER_NAMES = ("top_left", "bottom_right", "top_right", "bottom_left")
REACH = 80  # characters before a list that can bear on it


class Rank(IntEnum):
    """How plainly numbers are offered as the answer. Only an answer's highest rank is read."""

    EXAMPLE = 0
    BARE = 1
    PROSE = 2
    DATA = 3  # under some key, or in a code block
    DECLARED = 4  # under a key or tag that names a shape


class Cue(NamedTuple):
    meaning: str  # a group name of `_MEANING`, "scores", "other" for numbers that are no place, or empty
    rank: Rank
    extents: bool = False  # the last two numbers are a width and a height

    @property
    def names_corner(self) -> bool:
        return self.meaning in _CORNER_NAMES


_CORNERS = r"""
      (?P<top_left>(?:top|upper)[-_ ]?left|left[-_ ]?top|左上)
    | (?P<bottom_right>(?:bottom|lower)[-_ ]?right|right[-_ ]?bottom|右下)
    | (?P<top_right>(?:top|upper)[-_ ]?right|右上)
    | (?P<bottom_left>(?:bottom|lower)[-_ ]?left|左下)
"""
_MEANING = re.compile(
    rf"""(?=to|up|bo|l[eo]|r[ie]|po|qu|se|ma|ou|c[elo]|ve|de|[^\x00-\x7f])  # only to skip ahead quickly
    (?:{_CORNERS}
    | (?P<polygon>poly|quad>|segment|mask|outline|contour|vertices|多边形|轮廓)
    | (?P<box>box(?!ed)|rect(?:angle|s?\b)|\bdet\b|corners\b|框)
    | (?P<point>point|click|cent(?:er|re|roid)|点)
    )""",
    re.VERBOSE,
)
_CORNER_AFTER = re.compile(
    rf"[)\]]\ (?:(?:is|as|for|being)\ (?:the\ )?|the\ |\()(?:{_CORNERS})", re.VERBOSE | re.IGNORECASE
)
_OPENERS = "[({<\"' \t\r\n"
_KEY = re.compile(r"""["']([^"']{1,40}+)["']\s*+:\Z""")
_TAG = re.compile(
    r"<\|?(?:b?box|box_start|begin_of_box|det|point|points|point_start|poly|polygon)\b[^<>]*+>\Z"
)
_FENCE = re.compile(r"```[a-z]*+\Z")
_OTHER_KEY = re.compile(
    r"size|resolution|dimension|shape|colou?r|rgb|(?<![a-z])range|^scale|\bids?\b|_ids?\b|indices|^[xy]$"
)
_OTHER_PROSE = re.compile(
    r"(?:size|resolution|dimensions?|\brange|interval|scale|between|(?:normali[sz]ed|scaled) (?:to|in)"
    r"|origin|image is|尺寸|大小|分辨率|范围)(?: (?:is|are|of|at)|为|是)?\Z"
)
_COLOURS = ("rgb", "rgba", "cmyk", "hsl", "hsla")
_EXAMPLES = ("e.g.", "example", "such as", " not", "instead of", "rather than", "例如")
_EXTENTS = re.compile(r"(?<![a-z])xywh|\bx,\ ?y,\ ?w(?:idth)?,\ ?h(?:eight)?\b")


def _last_meaning(words: str) -> str:
    meanings = [found.lastgroup for found in _MEANING.finditer(words)]
    corners = [meaning for meaning in meanings if meaning in _CORNER_NAMES]
    # In "top-left point" and "top-left corner of the box" the corner is what matters.
    return (corners or meanings or [""])[-1] or ""


@lru_cache(maxsize=1024)
def cue_before(gap: str) -> Cue:
    """Read the text, of `REACH` characters at most, between a list and whatever list came before it."""
    words = gap.lower().rstrip(_OPENERS)
    extents = ("xywh" in words or "x," in words) and _EXTENTS.search(words) is not None
    if words.endswith(":") and (key := _KEY.search(words)):
        if key[1] in ("scores", "confidences"):
            return Cue("scores", Rank.DATA)
        meaning = _last_meaning(key[1])
        if _OTHER_KEY.search(key[1]) and (not meaning or key[1].endswith(("size", "color", "shape"))):
            return Cue("other", Rank.DATA)
        return Cue(meaning, Rank.DECLARED if meaning else Rank.DATA, extents)
    if words.endswith(">") and (tag := _TAG.search(words)):
        return Cue(_last_meaning(tag[0]), Rank.DECLARED)
    if words.endswith("boxed"):
        return Cue("", Rank.DECLARED)
    tail = words.rstrip(" :=,")[-18:]
    if tail.endswith(_COLOURS):
        return Cue("other", Rank.DATA)
    if _OTHER_PROSE.search(tail):
        return Cue("other", Rank.PROSE)
    if tail.endswith(_EXAMPLES):
        return Cue("", Rank.EXAMPLE)
    fenced = "`" in tail and _FENCE.search(tail)
    return Cue(_last_meaning(words), Rank.DATA if fenced else Rank.PROSE, extents)


def corner_after(text: str, position: int) -> str | None:
    """The corner that a pair is called after the fact, as in "(1, 2) is the top-left corner"."""
    found = _CORNER_AFTER.match(text, position)
    return found.lastgroup if found else None


# Linking groups of numbers that belong to one list, and finding what the text says of each list.

# What can stand between two members of one list, the first key of a named member included.
_SEPARATOR = re.compile(r"""(?:[\s,;=()\[\]{}<>"'~-]++|and\b|to\b|到|至|和|[xy]\d?\b)*+""")
_ACTION_CALL = re.compile(r"""(?:[cC]lick|[tT]ap|moveTo)\((?:x|\w{1,12}=["']?[(\[]?)?\Z""")
_DIAGONALS = ({"top_left", "bottom_right"}, {"top_right", "bottom_left"})


class Chain(NamedTuple):
    """Groups that follow each other in one list, and so share a cue."""

    cue: Cue
    groups: list[Group]


def _cue(group: Group, text: str, gap_start: int) -> Cue:
    if _ACTION_CALL.search(text, max(gap_start, group.start - 32), group.start):
        return Cue("point" if len(group.numbers) == 2 else "box", Rank.DECLARED)
    gap = text[gap_start : group.start].rstrip("[({ \t\r\n")  # indentation can outrun a cue's reach
    cue = cue_before(gap[-REACH:])
    if len(group.numbers) == 2 and (corner := corner_after(text, group.end)):
        return Cue(corner, Rank.PROSE)
    if group.named_axes and cue.meaning != "other":
        in_json = len(group.numbers) == 4 and gap.endswith(('"', "'"))
        return Cue(cue.meaning, Rank.DECLARED if in_json or group.is_point else Rank.PROSE)
    return cue if group.enclosed else Cue(cue.meaning, min(cue.rank, Rank.BARE), cue.extents)


def _linked(groups: list[Group], text: str) -> list[Chain]:
    chains: list[Chain] = []
    previous: Group | None = None
    for group in groups:
        gap_start = previous.end if previous else 0
        alike = previous and (previous.enclosed, previous.named_axes) == (group.enclosed, group.named_axes)
        if alike and (gap_start > group.start or _SEPARATOR.fullmatch(text, gap_start, group.start)):
            chains[-1].groups.append(group)
        elif len(chains) == limits.SHAPES_PER_ANSWER:
            raise TooManyShapesError
        else:
            chains.append(Chain(_cue(group, text, gap_start), [group]))
        previous = group
    return chains


def _is_corner(chain: Chain) -> bool:
    return chain.cue.names_corner and len(chain.groups) == 1 and len(chain.groups[0].numbers) == 2


def _boxes_from_corners(chains: list[Chain]) -> Iterator[Chain]:
    """Make a box of "top-left (a, b) ... bottom-right (c, d)", in whatever order the corners come."""
    corners: dict[str, list[float]] = {}
    for cue, (group,) in chains:
        corners[cue.meaning] = group.numbers
        if any(diagonal <= corners.keys() for diagonal in _DIAGONALS):
            sides = {
                side: pair[side in ("top", "bottom")]
                for corner, pair in corners.items()
                for side in corner.split("_")
            }
            box = [sides[side] for side in ("left", "top", "right", "bottom")]
            joined = Group(group.start, group.end, box, percent=group.percent, named_axes=group.named_axes)
            yield Chain(cue, [joined])
            corners = {}


def find_chains(groups: list[Group], text: str) -> list[Chain]:
    linked = _linked(groups, text)
    if len(linked) < 2:
        return linked
    chains = []
    for are_corners, run in groupby(linked, _is_corner):
        neighbours = list(run)
        chains += (are_corners and list(_boxes_from_corners(neighbours))) or neighbours
    return chains


# Deciding which groups of numbers are boxes, points and polygons.

_SPAN = re.compile(r"to\b|[-~到至]")
_LIST_END = re.compile(r"[\])}]\s*+[\])}]")
_NO_SEPARATOR = re.compile(r"[\s()\[\]]*+")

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


def _sublists(pairs: list[Group], text: str) -> Iterator[tuple[list[Group], list[str]]]:
    """Part a chain of pairs where an inner list ends, or where its commas stop: `(a,b),(c,d)(e,f),(g,h)`."""
    separators = [text[first.end : second.start] for first, second in pairwise(pairs)]
    has_commas = any("," in separator for separator in separators)
    start = 0
    for end, separator in enumerate(separators, 1):
        if _LIST_END.search(separator) or (has_commas and _NO_SEPARATOR.fullmatch(separator)):
            yield pairs[start:end], separators[start : end - 1]
            start = end
    yield pairs[start:], separators[start:]


def _rectangle(numbers: list[float]) -> list[float] | None:
    xs, ys = numbers[::2], numbers[1::2]
    if len(xs) == 4 and len(set(xs)) == len(set(ys)) == 2 and len(set(zip(xs, ys, strict=True))) == 4:
        return [min(xs), min(ys), max(xs), max(ys)]
    return None


def _pair_kinds(pairs: list[Group], separators: list[str], cue: Cue, syntax: str) -> _PairKinds:
    declared = cue.meaning if cue.rank == Rank.DECLARED else ""
    if pairs[0].is_point or syntax == "points" or declared == "point":
        return "points"
    # No space in "),(" is the habit of Qwen-VL's boxes.
    if len(pairs) == 2 and (separators[0] == "),(" or _SPAN.search(separators[0]) or cue.names_corner):
        return "corners"
    if cue.meaning == "point" and (syntax != "boxes" or len(pairs) % 2):
        return "points"
    if declared == "box" or syntax == "boxes" or (cue.meaning == "box" and len(pairs) > 1):
        return "corners"
    return "either"


def _pair_shapes(
    pairs: list[Group], separators: list[str], cue: Cue, syntax: str, cut: bool
) -> Iterator[_Shape]:
    numbers = [number for pair in pairs for number in pair.numbers]
    source = pairs[0]
    if len(pairs) >= 3 and not cut and (cue.meaning, cue.rank) != ("box", Rank.DECLARED):
        yield _Shape("polygon", numbers, cue.rank, source)
    if cue.meaning == "polygon" and (cue.rank == Rank.DECLARED or len(pairs) >= 3):
        return
    kinds = _pair_kinds(pairs, separators, cue, syntax)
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
        for sublist, separators in _sublists(pairs, text) if pairs else ():
            last = sublist[-1]
            cut = cut_off and last is chains[-1].groups[-1] and _ends_open(text, last.end)
            yield from _pair_shapes(sublist, separators, cue, syntax, cut)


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

"""What the words before a list of numbers say about it."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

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

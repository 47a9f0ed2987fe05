"""Finding groups of numbers in an answer, listed or named."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from refeval.parsing.raw_shapes import NUMBER, capped, numbers_in

# Finding lists of numbers in cleaned text: `[1, 2, 3, 4]`, `<bbox>1 2 3 4</bbox>`, `1, 2, 3, 4`.


class Group(Struct, gc=False):
    """Numbers that were written together, and where."""

    start: int
    end: int
    numbers: list[float]
    enclosed: bool = True  # by brackets, tags, quotes or keys
    percent: bool = False
    named_axes: bool = False
    is_point: bool = False  # the notation itself says so


_VALUE = rf"{NUMBER}(?:\ ?(?:%|px\b))?+"
_LIST = re.compile(
    rf"""(?=[-+.\d])(?<![\w.]){_VALUE}(?:(?:["']?+\s*+[,;|]\s*+(?:and\ )?+["']?+|\s++){_VALUE})++""", re.ASCII
)
_OPENING = re.compile(r"""(?:[\[({<]\s*+["']?+|\[\s*+["'][^"']*+["'],\s*+|>\s*+|<points?\ |:\s*+["'])\Z""")
_CLOSING = re.compile(r"""["']?+\s*+[,;]?+\s*+[\])}><]|["']|,\s*+["'][A-Za-z]""")
_UNFINISHED = re.compile(r"""["']?+\s*+[,;]?+\s*+["']?+[-.]?+\Z""")
_ROW_BREAK = re.compile(r""";|(?<=[\d%x|])\r?\n|["'],""")
_LEAD_IN = re.compile(r"(?:\A|[\n:=|`]|\n-|\b(?:at|is|are|box|bbox|coordinates|point)|[^\x00-\x7f])\Z")
_LEAD_OUT = re.compile(r"[ \t]*+(?:\Z|[\r\n.|`;(]|[^\x00-\x7f]|pixels|in\ )")


def _rows(listed: str) -> list[list[float]]:
    """Semicolons, line breaks and quotes part shapes, unless they part single numbers."""
    if _ROW_BREAK.search(listed):
        rows = [numbers_in(row) for row in capped(_ROW_BREAK.split(listed), per_shape=2)]
        if len(rows[0]) > 1:
            return rows
    return [numbers_in(listed)]


def _groups(text: str) -> Iterator[Group]:
    for found in capped(_LIST.finditer(text), per_shape=2):
        start, end = found.span()
        listed = found[0]
        before = text[max(0, start - 40) : start]
        opened = before.endswith(("[", "(")) or _OPENING.search(before) is not None
        enclosed = opened and _CLOSING.match(text, end) is not None
        rows = _rows(listed)
        if opened and not enclosed:
            if not _UNFINISHED.match(text, end):
                continue
            rows.pop()  # its last number may lack digits
        elif not opened and not _stands_alone(before, listed, text, end):
            continue
        for row in rows:
            yield Group(start, end, row, enclosed=opened, percent="%" in listed)


def _stands_alone(before: str, listed: str, text: str, end: int) -> bool:
    """Whether numbers without brackets are an answer, and not "players 1, 2, 3, 4 are running"."""
    if listed.count(".") >= 3 and not before.rstrip().endswith(","):
        return True
    if end == len(text) and listed.count(" ") == 3 and "," not in listed:
        return True  # a label and Seed-VL's box, with the tags dropped
    return bool(_LEAD_IN.search(before.rstrip(" \t")[-12:]) and _LEAD_OUT.match(text, end))


def listed_groups(text: str) -> list[Group]:
    return capped(_groups(text), per_shape=2)


# Finding numbers under names: `"x_min": 0.1`, `left=10`, `<xmax>30</xmax>`, `confidence: 0.9`.

_SPELLINGS = {
    "left": "left xmin minx xleft leftx topleftx xtopleft upperleftx startx xstart",
    "top": "top ymin miny ytop topy toplefty ytopleft upperlefty starty ystart",
    "right": "right xmax maxx xright rightx bottomrightx xbottomright lowerrightx endx xend",
    "bottom": "bottom ymax maxy ybottom bottomy bottomrighty ybottomright lowerrighty endy yend",
    "x": "x",
    "y": "y",
    "centre_x": "cx xc centerx xcenter centrex xcentre",
    "centre_y": "cy yc centery ycenter centrey ycentre",
    "width": "w width",
    "height": "h height",
    "score": "score confidence conf probability prob",
    "": "imagewidth imageheight imgwidth imgheight imgw imgh",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_CORNER_KEYS = (("left", "top", "right", "bottom"), ("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1"))
_ORIGIN_KEYS = (("x", "y"), ("left", "top"), ("x1", "y1"), ("x0", "y0"))

# A number that starts a list or a range does not belong to the name alone.
_ASSIGNED = re.compile(rf"""[:=>]\s*+["']?+({NUMBER})(\ ?%)?+(?!\ *+(?:,|-|to\b)?+\ *+\.?\d)""", re.ASCII)
_BEFORE_KEY = re.compile(r"[{:,;\n]|\((?![^()]*+\))")
_WORD = re.compile(r"[a-z0-9]++")
_NUMBERED_AXIS = re.compile(r"[xy]\d{1,5}")
_NEW_RECORD = re.compile(r"[{}]|<(?:point|b?box)")


class _Record(Struct, gc=False):
    start: int
    end: int
    values: dict[str, float]
    percent: bool = False


@lru_cache(maxsize=1024)
def _role(before: str) -> str:
    """What the last words before a value call it; empty if nothing that we read."""
    key = _BEFORE_KEY.split(before.lower())[-1]
    words = [word for word in _WORD.findall(key) if word not in ("coordinate", "coord", "px")]
    for count in (3, 2, 1):
        name = "".join(words[-count:])
        if name in _ROLES:
            return _ROLES[name]
        if _NUMBERED_AXIS.fullmatch(name):
            return name
    return ""


def _continues(record: _Record, role: str, gap: str) -> bool:
    if role in record.values or _NEW_RECORD.search(gap):
        return False
    # "width: 640, height: 480. The cup is at x: ..." gave the image's size.
    return not (record.values.keys() <= {"width", "height"} and (";" in gap or len(_WORD.findall(gap)) > 2))


def _box(values: dict[str, float]) -> list[float] | None:
    for keys in _CORNER_KEYS:
        if all(key in values for key in keys):
            return [values[key] for key in keys]
    if "width" not in values or "height" not in values:
        return None
    width, height = values["width"], values["height"]
    if "centre_x" in values and "centre_y" in values:
        x, y = values["centre_x"], values["centre_y"]
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    for x_key, y_key in _ORIGIN_KEYS:
        if x_key in values and y_key in values:
            return [values[x_key], values[y_key], values[x_key] + width, values[y_key] + height]
    return None


def _shapes(
    record: _Record, text: str, only_points: bool, at_cut: bool
) -> Iterator[tuple[list[float], bool]]:
    """The record's box or points, each with whether it is surely a point."""
    values = record.values
    # Molmo numbers its points x1, y1, x2, y2, which looks like a box but for the tag.
    if only_points or "<point" in text[max(0, record.start - 16) : record.start]:
        for key, x in values.items():
            if key[0] == "x" and "y" + key[1:] in values:
                yield [x, values["y" + key[1:]]], True
    elif box := _box(values):
        yield box, False
    elif len(values) == 2 and not at_cut:
        for x_key, y_key in (("x", "y"), ("centre_x", "centre_y"), ("x1", "y1"), ("x2", "y2")):
            if x_key in values and y_key in values:
                yield [values[x_key], values[y_key]], False


def named_groups(text: str, only_points: bool, cut_off: bool) -> tuple[list[Group], list[float]]:
    """The shapes whose numbers have names, and every confidence."""
    records: list[_Record] = []
    scores = []
    previous_end = 0
    for found in capped(_ASSIGNED.finditer(text), per_shape=4):
        start, end = found.span()
        role = _role(text[max(previous_end, start - 28) : start])
        previous_end = end
        number = numbers_in(found[1]) if role else []
        if not number or (cut_off and end == len(text)):  # at a cut it may lack digits
            continue
        if role == "score":
            scores.append(number[0] / 100 if found[2] else number[0])
            continue
        if not records or not _continues(records[-1], role, text[records[-1].end : start]):
            records.append(_Record(start, end, {}, percent=bool(found[2])))
        records[-1].values[role] = number[0]
        records[-1].end = end
    last_closing = max(text.rfind("}"), text.rfind(")")) if cut_off else len(text)
    groups = [
        Group(record.start, record.end, numbers, percent=record.percent, named_axes=True, is_point=is_point)
        for record in capped(records)
        for numbers, is_point in _shapes(record, text, only_points, record.end > last_closing)
    ]
    return groups, scores

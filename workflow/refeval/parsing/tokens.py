"""Shapes that are not written as plain numbers: special tokens, and encoded masks."""

import re

from refeval.core.geometry import Box, Point, Size
from refeval.families import Family
from refeval.parsing.raw_shapes import RawShapes, as_boxes, capped, numbers_in

# Notations that spell coordinates as tokens. Each is unmistakable, so it is read for any family.

_KOSMOS_GRID = 32

_LOCATION_RUN = re.compile(r"<loc_?\d++>(?:\s*+<loc_?\d++>)*+", re.ASCII)
_NUMBER_RUN = re.compile(r"<\d++>(?:\s*+<\d++>)++", re.ASCII)
_PATCH_PAIR = re.compile(r"<patch_index_(\d{1,4})>\s*+<patch_index_(\d{1,4})>", re.ASCII)
_COORDS = re.compile(r"""<points?\s++coords\s*+=\s*+["']([\d\s.,;:]*+)(["']?)""", re.ASCII)


def _runs(pattern: re.Pattern[str], text: str) -> list[list[float]]:
    return [numbers_in(run[0]) for run in capped(pattern.finditer(text))]


def _locations(text: str, family: Family, cut_off: bool) -> RawShapes | None:
    """PaliGemma's <loc0128> and Florence-2's <loc_128>. Only the task tells two boxes from a polygon."""
    runs = _runs(_LOCATION_RUN, text)
    if not runs:
        return None
    outlined = "<poly>" in text
    whole = runs[:-1] if cut_off else runs
    # Tokens left over are a box that was cut short, or else a sign that the run is garbled.
    box_runs = [run for run in runs if len(run) % 4 == 0 or run is runs[-1]]
    boxes = () if outlined else tuple(capped(box for run in box_runs for box in as_boxes(run)))
    pairs = tuple((run[0], run[1]) for run in whole if len(run) == 2 and not boxes)
    return RawShapes(
        boxes=boxes,
        points=() if family.syntax == "boxes" else pairs,
        pairs=pairs,
        polygons=tuple(run[: len(run) // 2 * 2] for run in whole if len(run) >= 6),
        cut_off=cut_off,
    )


def _numbered(text: str, family: Family, cut_off: bool) -> RawShapes | None:
    """MiniGPT-v2's and Rex-Omni's <42><130><318><905>."""
    runs = _runs(_NUMBER_RUN, text)
    if not runs:
        return None
    boxes = capped(box for run in runs if len(run) % 4 == 0 for box in as_boxes(run))
    # Two tokens at a cut may be half of a box.
    whole = runs[:-1] if cut_off and not re.search(r"\d>\s*+,[^,]*+$", text[-12:]) else runs
    pairs = tuple((run[0], run[1]) for run in whole if len(run) == 2 and not boxes)
    return RawShapes(
        boxes=tuple(boxes),
        points=() if family.syntax == "boxes" else pairs,
        pairs=pairs,
        polygons=tuple(run for run in whole if len(run) >= 6 and len(run) % 2 == 0),
        cut_off=cut_off,
    )


def _cell_box(first: int, last: int) -> Box:
    top, left = divmod(first, _KOSMOS_GRID)
    bottom, right = divmod(last, _KOSMOS_GRID)
    if top == bottom or left == right:  # the centres would enclose nothing
        return (left, top, right + 1, bottom + 1)
    return (left + 0.5, top + 0.5, right + 0.5, bottom + 0.5)


def _patches(text: str, cut_off: bool) -> RawShapes | None:
    """Kosmos-2's two corner cells."""
    corners = [(int(pair[1]), int(pair[2])) for pair in capped(_PATCH_PAIR.finditer(text))]
    boxes = tuple(_cell_box(*pair) for pair in corners if max(pair) < _KOSMOS_GRID**2)
    return RawShapes(boxes=boxes, named_axes=True, scale=_KOSMOS_GRID, cut_off=cut_off) if boxes else None


def _indexed_points(text: str, cut_off: bool) -> RawShapes | None:
    """Molmo2's coords="1 1 075 640": for each image its index, then triples of id, x and y."""
    tags = capped(_COORDS.finditer(text))
    points: list[Point] = []
    frames = (
        (frame, bool(tag[2]))
        for tag in tags
        for frame in re.split(r"[;:\t]", tag[1] if tag[2] else tag[1].rstrip("0123456789."))
    )
    for frame, closed in capped(frames):
        numbers = numbers_in(frame)
        if len(numbers) % 3 == 1 or not closed:
            points += zip(numbers[2::3], numbers[3::3], strict=False)
    return RawShapes(points=tuple(capped(points)), cut_off=cut_off) if tags else None


def read_tokens(text: str, family: Family, cut_off: bool) -> RawShapes | None:
    """The shapes that tokens spell; None if the text has no such tokens."""
    if "<" not in text:
        return None
    return (
        _locations(text, family, cut_off)
        or _numbered(text, family, cut_off)
        or _patches(text, cut_off)
        or _indexed_points(text, cut_off)
    )


# PaliGemma's and Gemini's codes for a mask, and the token for which LISA and Sa2VA have a head.
_MASK_TOKEN = re.compile(r"<seg_?\d{1,4}>|<start_of_mask>|<\|mt_\d{1,5}\|>|[\[<]SEG[\]>]", re.ASCII)
MASK_TOKENS_REMEDY = (
    "which only the model's own decoder can read. Give `segmenter`, which makes masks from the model's "
    "boxes, or decode the masks in a Python function (`backend: python`)."
)


def has_mask_tokens(text: str | None) -> bool:
    return _MASK_TOKEN.search(text or "") is not None


# Lifting base64 PNGs and COCO run lengths out of an answer, before their characters pass for numbers.

_PNG_START = "iVBORw0KGgo"  # the PNG signature in base64
_PNG = re.compile(rf"{_PNG_START}(?:[A-Za-z0-9+/=]++|\\/|\\n|\n(?=[A-Za-z0-9+/=]{{4}}))*+")
_PNG_FILLER = re.compile(r"\\n?|\n")
_COUNTS = re.compile(r"""["']counts["']\s*+:\s*+(?:b?["']([0-o]*+)["']|(\[[\d\s,]*+\]))""", re.ASCII)
_SIZE = re.compile(r"""["']size["']\s*+:\s*+[\[(]\s*+(\d{1,9})\s*+,\s*+(\d{1,9})\s*+[\])]""", re.ASCII)


def lift_pngs(text: str) -> tuple[str, list[str]]:
    """The text without its PNGs, and each in base64 without padding."""
    if _PNG_START not in text:
        return text, []
    matches = capped(_PNG.finditer(text))
    if matches[-1].end() == len(text) and text.count('"') % 2:
        matches.pop()  # the answer stops inside it
    pngs = [_PNG_FILLER.sub("", found[0]).partition("=")[0] for found in matches]
    return _PNG.sub("", text), pngs


def lift_rles(text: str) -> tuple[str, list[tuple[Size, str]]]:
    """The text without its run lengths, and each mask's size with its `counts` as JSON."""
    if "counts" not in text:
        return text, []
    counts = [found[2] or f'"{found[1]}"' for found in capped(_COUNTS.finditer(text))]
    sizes = [(int(found[2]), int(found[1])) for found in capped(_SIZE.finditer(text))]
    return _COUNTS.sub("", text), list(zip(sizes, counts, strict=False))

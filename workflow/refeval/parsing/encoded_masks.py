"""Lifting base64 PNGs and COCO run lengths out of an answer, before their characters pass for numbers."""

import re

from refeval.core.geometry import Size
from refeval.parsing.raw_shapes import capped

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

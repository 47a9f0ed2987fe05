"""Decoding text files in the encodings that editors and spreadsheets save."""

import codecs
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from refeval.core import limits
from refeval.core.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark is its first half
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "gzip-compressed",
    b"PAR1": "Parquet",
}
_SURROGATE = re.compile("[\ud800-\udfff]")
# Read as Windows-1252, the code pages of Chinese, Russian and others give runs that no Western word has.
_NOT_WESTERN = re.compile(r"[\ud800-\udfff]|[^\x00-\x7f\xa0«»\u2013-\u2019“-…]{4}")
_FENCE = re.compile(r"```\w*\s*")


def _is_utf8(file: BinaryIO) -> bool:
    """A file that starts as UTF-8 and then breaks counts too: it is damaged, and reading says where."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    seen_multibyte = False
    try:
        while chunk := file.read(1 << 20):
            seen_multibyte |= not decoder.decode(chunk).isascii()
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return seen_multibyte or not error.object[: error.start].isascii()
    return True


def encoding_of(path: Path) -> str:
    """Go by the byte-order mark; else UTF-8, or Windows-1252 where the bytes are not UTF-8."""
    try:
        if path.is_fifo() or path.is_char_device():  # it could be read only once
            raise UserError(f"{path}: this is a stream, not a file. Save it to a file first.")
        file = path.open("rb")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    with file:
        head = file.read(4096)
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        for magic, kind in _NOT_TEXT.items():
            if head.startswith(magic):
                raise UserError(f"{path}: this is {kind}, not text. Unpack it, or save it as text.")
        if head.count(0) * 4 > len(head):
            return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        file.seek(0)
        return "utf-8" if _is_utf8(file) else "cp1252"


def _decoded_lines(path: Path) -> Iterator[str]:
    encoding = encoding_of(path)
    errors = "strict" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    undecoded = _NOT_WESTERN if encoding == "cp1252" else _SURROGATE
    with path.open(encoding=encoding, errors=errors, newline="") as file:
        number = 0
        try:
            while line := file.readline(limits.LINE_CHARACTERS + 1):
                number += 1
                if len(line) > limits.LINE_CHARACTERS:
                    raise UserError(
                        f"{path}, line {number}: longer than the limit of {limits.LINE_CHARACTERS:,} "
                        "characters. Save it as JSON Lines, one record a line."
                    )
                if not line.isascii() and undecoded.search(line):
                    raise UserError(f"{path}, line {number}: not valid {encoding}. Save the file as UTF-8.")
                # Files joined with `cat` carry a byte-order mark on later lines too.
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise UserError(f"{path}: not valid {encoding}; is it cut off? Save it as UTF-8.") from None


def lines_of(path: Path) -> Iterator[str]:
    """The file's lines, each with its line ending as saved. A Markdown fence around them all is blanked."""
    lines = _decoded_lines(path)
    first = next(lines, "")
    if not _FENCE.fullmatch(first):
        return itertools.chain([first] if first else [], lines)
    inside = list(lines)
    while inside and inside[-1].isspace():
        inside.pop()
    if inside and _FENCE.fullmatch(inside[-1]):
        inside.pop()
    return iter(["\n", *inside])


def well_formed(text: str) -> str:
    """Replace halves of surrogate pairs, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)

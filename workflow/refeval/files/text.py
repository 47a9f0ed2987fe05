"""Bytes as text: Unicode, or the encoding that the user states. No other encoding is guessed."""

import functools
import itertools
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from refeval.core import limits
from refeval.core.errors import UserError, excerpt

_WITH_A_MARK = ("utf-8-sig", "utf-16", "utf-32")
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\x1f\x8b": "gzip-compressed",
    b"PAR1": "Parquet",
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_BETWEEN_NULS = re.compile("\0[^\0]\0")
_FENCE = re.compile(r"```\w*\s*")

log = logging.getLogger(__name__)


class EncodingError(UserError):
    pass


def check_encoding(name: str) -> None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise UserError(
            f"{excerpt(name)} is not a known encoding. Name one as Python does: cp1252, cp1250, gbk."
        ) from None


def _not_valid(place: object, encoding: str) -> EncodingError:
    return EncodingError(
        f"{place}: not {encoding.removesuffix('-sig').upper()} text, or cut off. Save the file as UTF-8 (in "
        "Excel, as CSV UTF-8). For a benchmark or predictions, you can name the encoding instead: "
        "`encoding: cp1252` for Western Windows, cp1250 for Central European, gbk, utf-16-le and so on."
    )


def _is_misread(text: str) -> bool:
    """UTF-16 without a mark can decode without an error, and wrongly.

    Read as UTF-8, its letters stand between NULs. Read in the other byte order, its line breaks are U+0A00,
    which is unassigned.
    """
    return "\u0a00" in text or ("\0" in text and bool(_BETWEEN_NULS.search(text)))


def _decoded_lines(path: Path, encoding: str) -> Iterator[str]:
    # Bytes that do not decode become surrogates, so that the message can name their line.
    with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
        number = 0
        try:
            while line := file.readline(limits.LINE_CHARACTERS + 1):
                number += 1
                if len(line) > limits.LINE_CHARACTERS:
                    raise UserError(
                        f"{path}, line {number}: longer than the limit of {limits.LINE_CHARACTERS:,} "
                        "characters. Save it as JSON Lines, one record a line."
                    )
                if _is_misread(line) or (not line.isascii() and _SURROGATE.search(line)):
                    raise _not_valid(f"{path}, line {number}", encoding)
                # Files joined with `cat` carry a byte-order mark on later lines too.
                yield line.removeprefix("\ufeff")
        except UnicodeError:
            raise _not_valid(f"{path}, after line {number}", encoding) from None


@functools.cache  # a file is opened several times
def _warn_once(message: str) -> None:
    log.warning(message)


def encoding_of(path: Path, stated: str | None = None) -> str:
    """The file's own form of Unicode, by its first bytes. `stated` is for a file that is not Unicode.

    One `--encoding` serves a source and its predictions, of which one is often UTF-8.
    """
    try:
        if path.is_fifo() or path.is_char_device():  # it could be read only once
            raise UserError(f"{path}: this is a stream, not a file. Save it to a file first.")
        with path.open("rb") as file:
            head = file.read(4)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise UserError(f"{path}: this is {kind}, not text. Unpack it, or save it as text.")
    own = json.detect_encoding(head)
    if stated is None or own in _WITH_A_MARK:
        return own
    check_encoding(stated)
    try:
        differing = sum(
            line.encode(own).decode(stated, "replace") != line for line in _decoded_lines(path, own)
        )
    except (EncodingError, UnicodeError):
        return stated
    if differing:
        _warn_once(f"{path} is valid {own.upper()}, so it is read as that, not as {stated}.")
    return own


def read_text(path: Path, encoding: str | None = None) -> str:
    """The whole file, however long its lines."""
    encoding = encoding_of(path, encoding)
    try:
        text = path.read_bytes().decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_valid(f"{path}, byte {error.start + 1:,}", encoding) from None
    if _is_misread(text):
        raise _not_valid(path, encoding)
    return text


def lines_of(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The file's lines, each with its line ending as saved. A Markdown fence around them all is blanked."""
    lines = _decoded_lines(path, encoding_of(path, encoding))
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

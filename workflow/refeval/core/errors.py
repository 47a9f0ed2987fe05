"""Errors that the user can fix, and the wording that helps them do it."""

import difflib
import errno
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """A mistake in the input or the set-up. Shown as one message, without a traceback."""


class StopError(UserError):
    """We have stopped sending to a model that does answer, so this is no outage."""


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put the place, such as a file and a line, before the message of an error in the block."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


@contextmanager
def refusing_long_names() -> Iterator[None]:
    """A row can name a file that no disk could hold, and even asking whether it exists then fails."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENAMETOOLONG:
            raise
        name = excerpt(str(error.filename), 160)
        raise UserError(f"{name}: this file name is too long. Check the row that gives it.") from None


def nearest_hint(word: str, choices: Iterable[str]) -> str:
    """Name the valid choice nearest to a mistyped one, or list them all."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:100], by_folded, n=1)
    if close:
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Choose from: {', '.join(by_folded.values())}."


def one_line(text: str) -> str:
    """Printable, and with single blanks."""
    return " ".join(printable(text).split())


def excerpt(value: object, length: int = 60) -> str:
    """Quote a value in a message, on one line and cut short."""
    text = repr(value)
    return text if len(text) <= length else text[: length - 3] + "..."


def printable(text: str) -> str:
    """On one line, and without the control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+", " ", text)


def first_few(values: Sequence[object], count: int = 3) -> str:
    shown = ", ".join(excerpt(value) for value in values[:count])
    return shown + (", ..." if len(values) > count else "")


def without_password(text: str) -> str:
    """For a message that quotes a URL, which may start with the user's HF_ENDPOINT."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def check_choice(what: str, word: str, choices: Iterable[str]) -> None:
    if word not in (known := list(choices)):
        raise UserError(f"{what}: {excerpt(word)} is not known. {nearest_hint(word, known)}")

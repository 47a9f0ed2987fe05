"""A score's notes: a short word for each doubt about it. They go wherever the score goes.

A run's notes are worked out from its counts and warnings whenever it is made or opened, so those of earlier
releases have them too. For a new doubt, give its warning a code and list that here.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

PARTIAL, INFERRED_READING, DOUBTFUL_READING = "partial", "inferred-reading", "doubtful-reading"
EXCLUDED, WORD = "excluded", "word"
FITTED_IMAGES = "fitted-images"
# Codes of the warnings that are ranked or merged in a way of their own.
COPIED_TRUTH, FORMAT, BASELINE = "copied-truth", "coordinate-format", "baseline"
SO_PARTIAL = ", so the scores are partial"
OTHER_FRAME = "The token counts show that the model saw the images at another size than is assumed"


class Note(NamedTuple):
    meaning: str  # as a table's legend says it
    codes: tuple[str, ...] = ()  # of the warnings that give it
    phrase: str | None = None  # of such a warning, where it may be stored without a code


NOTES = {
    COPIED_TRUTH: Note("the predictions equal the truth", (COPIED_TRUTH,)),
    DOUBTFUL_READING: Note("another coordinate format fits better", (FORMAT,), "The coordinates fit another"),
    "doubtful-frame": Note("the model saw the images at an unknown size", phrase=OTHER_FRAME),
    INFERRED_READING: Note("read in the coordinate format that the answers show", (INFERRED_READING,)),
    PARTIAL: Note("only a part of the split was scored"),
    EXCLUDED: Note("scored without the samples that a file lists", (EXCLUDED,)),
    WORD: Note("scored on the expressions that hold a given word", (WORD,)),
    "failed": Note("some requests failed", ("failed",)),
    "missing": Note("some samples have no prediction", ("missing",)),
    "cut-off": Note("some answers were cut off", ("cut-off",), "answers were cut off"),
    "empty": Note("some answers are empty", ("empty", "only-reasoning")),
    "unparsed": Note(
        "some answers could not be read",
        ("unparsed", "no-mask", "other-shape", "endless"),
        "answers are unparsed.",
    ),
    "unknown-labels": Note("many boxes have a label that is no class", ("unknown-labels",)),
    "same-answer": Note("nearly all answers are the same", ("same-answer", "min-score")),
    "baseline-level": Note("no better than never looking at the image", (BASELINE,), "no better than the"),
    "identical-draws": Note("all draws gave the same answers", ("identical-draws",)),
    "refused-setting": Note("the server used its own default for a setting", phrase="The server refused `"),
    FITTED_IMAGES: Note("some images were made to fit the server's limit", phrase="images as too large"),
    "several-models": Note("the answers come from several served models", phrase="several served models"),
}


class ScoreWarning(UserWarning):
    """A score that is returned in Python has a doubt. The message starts with its note."""


def in_order(words: Iterable[str]) -> tuple[str, ...]:
    """The notes without repeats, the gravest first."""
    found = set(words)
    return tuple(word for word in NOTES if word in found)


def notes_from(codes: Collection[str], plain_texts: Collection[str] = ()) -> tuple[str, ...]:
    """From the codes of warnings, and the texts of those that have none."""
    return tuple(
        word
        for word, note in NOTES.items()
        if any(code in codes for code in note.codes)
        or any(note.phrase in text for text in plain_texts if note.phrase)
    )

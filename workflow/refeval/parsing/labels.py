"""What an answer says beside its shapes: each box's label, and how many things it counts."""

import functools
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from refeval.core import limits
from refeval.core.geometry import Box
from refeval.families import Family
from refeval.parsing.answers import is_placeholder, scan
from refeval.parsing.cleaning import clean, looks_cut_off
from refeval.parsing.official import to_box
from refeval.parsing.raw_shapes import RawShapes, TooManyShapesError, capped
from refeval.parsing.thinking import find_answer

# From a label as a model spells it to the class that it means.

_WORD = re.compile(r"[^\W_]++")
_LONGEST_LABEL = 200  # characters
_MOST_WORDS = 6  # of a class that is looked for in prose
_PLURALS = {"people": "person", "mice": "mouse", "knives": "knife", "men": "man", "women": "woman"}


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@functools.lru_cache(maxsize=64)
def _spellings(classes: tuple[str, ...]) -> dict[str, str]:
    """Each class by its name and plurals, without case or punctuation.

    A class's own name goes before another's plural.
    """
    plain = {"".join(_words(name)): name for name in reversed(classes)}
    plurals = {key + ending: name for key, name in plain.items() for ending in ("s", "es")}
    plurals |= {key[:-1] + "ies": name for key, name in plain.items() if key.endswith("y")}
    plurals |= {plural: plain[key] for plural, key in _PLURALS.items() if key in plain}
    return plurals | plain


def _class_of(label: str, classes: tuple[str, ...]) -> str:
    if label in classes:
        return label
    words, spellings = _words(label[:_LONGEST_LABEL]), _spellings(classes)
    if not words and len(classes) == 1:
        return classes[0]
    # "a dog" and "dog 2" are dogs, but "hot dog" is none.
    bare = [word for word in words if word not in ("a", "an", "the") and not word.isdigit()]
    return spellings.get("".join(words)) or spellings.get("".join(bare)) or label[:_LONGEST_LABEL].strip()


def as_classes(labels: Sequence[str], count: int, classes: tuple[str, ...]) -> tuple[str, ...]:
    """A label for each of `count` boxes: its class, or else as written. A lone class needs no label."""
    labels = labels or [""] * count
    meant = {label: _class_of(label, classes) for label in set(labels)}
    return tuple(map(meant.__getitem__, labels))


def _last_class_in(text: str, classes: tuple[str, ...]) -> str | None:
    words, spellings = _words(text), _spellings(classes)
    for end in range(len(words), 0, -1):
        for start in range(max(0, end - _MOST_WORDS), end):
            if found := spellings.get("".join(words[start:end])):
                return found
    return None


# Cutting an answer into pieces, each with one label. The one parser then reads each piece.

Piece = tuple[str, str]  # a label, and the text of its boxes

_LABEL_KEYS = "label|class|category|name|class_name|category_name|object|type"
_LABELLED = re.compile(rf"""["']({_LABEL_KEYS})["']\s*+:\s*+(?:"([^"\n]*+)"|'([^'\n]*+)')""", re.IGNORECASE)
_BRACE = re.compile(r"[{}]")
_TAGGED = re.compile(r"<(?:ref|phrase|p|\|ref\||\|object_ref_start\|)>([^<]*+)<[^<>]*+>")
# Numbers with all that may stand between those of one label: punctuation, tags and the names of axes.
_PART = r"<loc_?\d++>|<patch_index_\d++>|<\d++>|(?:\b[xy]_?(?:min|max|\d)\W{1,4})?(?<![^\W\d])\d[\d.]*+"
_SEPARATOR = r"""(?:[-,;%"' \t\[\](){}]|(?<=[,\[])\r?\n|\r?\n(?=\ *+\]))*+"""
_RUN = re.compile(rf"""[-\[({{"' ]{{0,8}}(?:{_PART})(?:{_SEPARATOR}(?:{_PART}))++(?:\s*+[\])}}])*+""")
_ITEM_NUMBER = re.compile(r"^[ \t]*+\d++[.)] |(?<=[^\W\d] )#?\d++(?= ?[:\[(]\D| ?[\[(])", re.MULTILINE)
_MARKUP = re.compile(r"<[^<>]*+>|```\w*+")
_CONFIDENCE = re.compile(r"(?:score|confidence)\W{1,4}[\d.]++", re.IGNORECASE)
_FILLERS = frozenset(
    ("and", "at", "bbox", "bboxes", "box", "boxes", "bounding", "2d", "coordinates", "another")
)
_PLAIN_KEYS = ("bbox_2d", "box_2d", "bbox", "box")


def _objects(text: str) -> Iterator[Piece]:
    """Each whole JSON object that has a label, and holds no other that has. Those without a label too."""
    opened: list[tuple[int, int]] = []  # where, and how many pieces there were
    pieces: list[Piece] = []
    for brace in capped(_BRACE.finditer(text), per_shape=6):
        if brace[0] == "{":
            if len(opened) >= limits.NESTING_DEPTH:
                raise TooManyShapesError
            opened.append((brace.start(), len(pieces)))
        elif opened:
            start, before = opened.pop()
            if not any(label for label, _ in pieces[before:]):
                own = text[start : brace.end()]
                named = {key.lower(): double or single for key, double, single in _LABELLED.findall(own)}
                label = next((named[key] for key in _LABEL_KEYS.split("|") if key in named), "")
                pieces[before:] = [(label, own)]
    # An object that the answer stops in may have had its label still to come.
    return (piece for piece in pieces if piece[0] or len(opened) < 2)


def _after_tags(text: str) -> Iterator[Piece]:
    parts = _TAGGED.split(text, limits.SHAPES_PER_ANSWER)
    return zip(parts[1::2], parts[2::2], strict=True)


def _label_in(gap: str, classes: tuple[str, ...]) -> str:
    """The text is a label by itself, or prose that names a class."""
    words = [word for word in _words(gap[-_LONGEST_LABEL:]) if word not in _FILLERS]
    alone = " ".join(words)
    if len(words) <= 2:
        return alone
    return _last_class_in(alone, classes) or (alone if len(classes) != 1 else "")


def _is_unfinished(run: re.Match[str], text: str) -> bool:
    """Whether the answer stops inside this list, whose last number may then lack digits."""
    return run.end() == len(text) and text[-1].isdigit() and "[" in run[0] and "]" not in run[0]


def _closed(run: str) -> str:
    """The run as one list, whatever brackets of the whole answer it has caught or lost."""
    numbers = run.strip("[]({}) \t\r\n\"'")
    if not run.endswith(("]", ")", "}", ">")) and run.lstrip("\"' ").startswith(("[", "(")):
        numbers = numbers.rpartition("]")[0] or numbers  # the answer may stop inside a further box
    return run if "<" in run or "(" in run or "x" in run else f"[[{numbers}]]"


def _beside_words(text: str, classes: tuple[str, ...]) -> Iterator[Piece]:
    """A label stands before its boxes, as Florence-2 has it, or after each, as PaliGemma has it."""
    text = _ITEM_NUMBER.sub("", _CONFIDENCE.sub("", text))
    runs = [run for run in capped(_RUN.finditer(text)) if not _is_unfinished(run, text)]
    edges = [0, *(edge for run in runs for edge in run.span()), len(text)]
    gaps = [_MARKUP.sub(" ", text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    afters = [_label_in(re.split(r"[\n;]", gap, maxsplit=1)[0], classes) for gap in gaps[1:]]
    follows = bool(runs) and not _label_in(gaps[0].rpartition("\n")[2], classes) and all(afters)
    label = ""
    for run, gap, after in zip(runs, gaps, afters, strict=False):
        lines = (_label_in(line, classes) for line in reversed(re.split(r"[\n;]", gap)))
        label = after if follows else next(filter(None, lines), label)
        yield label, _closed(run[0])


def _plain_object(text: str) -> RawShapes | None:
    """A quick path for an object of just a box and a label, which is what most models write."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or len(fields) != 2:
        return None
    box = next((to_box(fields[key]) for key in _PLAIN_KEYS if key in fields), None)
    return RawShapes(boxes=(box,)) if box and not is_placeholder(box) else None


def _labelled(text: str, family: Family, classes: tuple[str, ...]) -> RawShapes:
    if _LABELLED.search(text):
        pieces = _objects(text)
    else:
        pieces = _after_tags(text) if _TAGGED.search(text) else _beside_words(text, classes)
    first: RawShapes | None = None
    scores: dict[tuple[str, Box], float | None] = {}
    for label, piece in pieces:
        raw = _plain_object(piece) or scan(piece, family)
        first = first or (raw if raw.boxes else None)
        for number, box in enumerate(raw.boxes):  # a box counts once for a label, however often it is stated
            scores.setdefault((label, box), raw.scores[number] if raw.scores else None)
    if first is None:
        return RawShapes()
    labels, boxes = zip(*capped(scores), strict=True)
    stated = tuple(score for score in scores.values() if score is not None)
    return RawShapes(
        boxes=boxes,
        labels=labels,
        scores=stated if len(stated) == len(boxes) else (),
        named_axes=first.named_axes,
        scale=first.scale,
        cut_off=looks_cut_off(text),
    )


def scan_labelled(
    text: str, family: Family, classes: tuple[str, ...] = (), *, may_be_thinking: bool = False
) -> RawShapes:
    """As `scan`, with each box's label as it is written."""
    if len(text) > limits.ANSWER_CHARACTERS:
        return RawShapes()
    try:
        for start, end in find_answer(text, may_be_thinking=may_be_thinking)[0]:
            if (raw := _labelled(text[start:end], family, classes)).boxes:
                return raw
            if scan(text[start:end], family).absent:
                return RawShapes(absent=True)
    except TooManyShapesError:
        return RawShapes()
    whole = scan(text, family, may_be_thinking=may_be_thinking)
    return replace(whole, boxes=(), scores=()) if whole.cut_off and len(classes) != 1 else whole


# How many things an answer counts.

_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {
    **{word: number for number, word in enumerate(_SMALL_NUMBERS.split())},
    **{word: 10 * number for number, word in enumerate(_TENS.split(), 2)},
}
_COUNT = re.compile(
    r"(?<![a-z\d.])(\d{1,9})(?:\.0++)?(?![a-z\d%]|\.\d)"
    rf"|\b(?!one of\b)(?<!each )(?<!this )(?<!that )(?<!the )(?<!no )(?:({_TENS.replace(' ', '|')})[- ])?"
    rf"({'|'.join(_NUMBER_WORDS)})\b"
)
_LAST_SHAPE = re.compile(r".*(?:\d\s*+[\])}>]|</points?>)", re.DOTALL)
_ENDING = 2_000  # characters in which the count is looked for


def stated_count(text: str, *, has_shapes: bool, may_be_thinking: bool = False) -> int | None:
    """The number that the answer ends on, in digits or in words. One before its last shape is not that."""
    if len(text) > limits.ANSWER_CHARACTERS:
        return None
    for start, end in find_answer(text, may_be_thinking=may_be_thinking)[0]:
        ending = clean(text[start:end][-_ENDING:]).lower()
        if has_shapes and (shapes := _LAST_SHAPE.match(ending)):
            ending = ending[shapes.end() :]
        if found := _COUNT.findall(ending):
            digits, tens, word = found[-1]
            return int(digits) if digits else _NUMBER_WORDS.get(tens, 0) + _NUMBER_WORDS[word]
        if has_shapes:
            break
    return None

"""Removing what only looks like coordinates, and spelling the rest in one way."""

import re

from refeval.core import limits

_PLAIN_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u3000\u00a0\u2009\u202f\u3001\u3010\u3011\u3014\u3015\u3008\u3009\u2212\u2013\u201c\u201d\u2018\u2019",
    "    ,[][]<>--\"\"''",
)

_LABEL_KEY = (
    r"(?:\w{0,12}_)?(?:label|name|description|caption|category|class|expression|phrase|alt|text_content"
    r"|explanation|rationale|note|(?:think|thought|reason)[a-z_ ]{0,16})"
)
_STRING = r"""(?:"(?:[^"\\\n]++|\\.)*+"?+|'(?:[^'\\\n]++|\\.|'(?=[a-z]))*+'?+)"""
_LABEL_VALUE = re.compile(rf"""["']{_LABEL_KEY}["']\s*+:\s*+{_STRING}|\ alt={_STRING}""", re.IGNORECASE)
_LABEL_TAG = r"(?:ref|phrase|p|\|/?ref\||\|object_ref_(?:start|end)\|)>"
_TAGGED_LABEL = re.compile(
    rf"<(?:ref|phrase|\|ref\||\|object_ref_start\|)>(?:[^<]++|<(?!/?{_LABEL_TAG}))*+"
    r"<(?:/ref|/phrase|\|/ref\||\|object_ref_end\|)>"
    r"|<p>[^<]*+</p>(?=\s*+\{)"
)
_POINT_LABEL = re.compile(r"""(?<=["'\s])>[^<>]*+(?=</points?>)""")
_END_TOKEN = re.compile(r"<(?:/?s|eos|pad|end_of_turn|\|(?:im_end|endoftext|eot_id|user|end.of.sentence)\|)>")
_LATEX_SPACING = re.compile(
    r"\\(?:left|right|[bB]igg?[lr]?|q?quad|text(?:bf)?|math(?:bf|rm)|[,;:! ]|[nt](?![a-z]))"
)
_COMMENT = re.compile(r"(?<=[\d,\[]) ++(?://|#) [^\n\]}]*+")
_ROUGHLY = re.compile(r"(?<=[\[(,=:]) ?[~≈]")
_RANGE = re.compile(r"\[(?<=[nf] \[)0, ?(?:1|1\.0|100|999|1000)\]")  # "in [0, 1]", "of [0, 1000]"
# Asked for [x1/W, ...], models write "x1/W = 64/640 = 0.1", or leave the division to us.
_DIVISION = re.compile(
    r"(?<=[\[(,=:]) ?(\d{1,6}(?:\.\d{1,6})?) ?/ ?([1-9]\d{0,5})\b(?:( ?[=≈] ?(?=[\d.]))|(?= ?[,\])\n]|\Z))"
)
_DIVIDED_KEY = re.compile(r"/(?<=[xy]\d/)[WH]\b")
# "120_340_560_780". Two such numbers are more often a name, so they count only where an answer would stand.
_SHORT_NUMBER = r"\d{1,5}+(?:\.\d{1,8}+)?+"
_UNDERSCORED = re.compile(
    rf"(?:(?:b?box_|(?<![\w.]))({_SHORT_NUMBER}(?:_{_SHORT_NUMBER}){{3}})"
    rf"|(?:point_|^|(?<=[\[(>:])|(?<=: ))({_SHORT_NUMBER}_{_SHORT_NUMBER}))(?!\.?\w)",
    re.MULTILINE,
)
_DIGITS_JOINED = re.compile(r"_(?<=\d_)\d")
# InternVL and its fine-tunes repeat the expression, and put the numbers right after it.
_ECHO = re.compile(r"[^\n]{1,600}?(?<![\s:=>{\[,`])(?=\[\[[-\d.,; \[\]]++\.?\Z)")
# "Increase font size (166, 562)" gives a place, where "The image size is (640, 480)" does not.
_ECHO_ABOUT_SIZE = re.compile(
    r"(?!.*(?:image|screen|picture|photo))(?:[^\s\[(]++ ){1,20}"
    r"(?:size|scale|range|dimensions?|resolution|origin)\.?:? ?(?=[\[(][-\d., \[\]()]++\Z)",
    re.IGNORECASE,
)
_BOX_IN_ECHO = re.compile(r"\d(?:, ?[\d.]++){3}\]")
_CORNER_NAME = re.compile(r"(?:top|upper|bottom|lower) (?:left|right)(?: corner)?", re.IGNORECASE)
_LONGEST_ECHOED = 1_000  # characters
_ENUMERATOR = re.compile(r"^ {0,8}\d{1,2}\. (?!\d++\.\s)", re.MULTILINE)


def _opened(text: str, opening: str, closing: str) -> str:
    """Supply the opening tag with which a completion prompt ended."""
    end = text.find(closing)
    return opening + text if end >= 0 and text.find(opening, 0, end) < 0 else text


def _quotient(division: re.Match[str]) -> str:
    return " " if division[3] else f" {float(division[1]) / float(division[2])}"


def _plain_numbers(text: str) -> str:
    """Take away the decoration around numbers, and the numbers that are only decoration."""
    text = text.replace("**", "").replace("$", "")
    if "/" in text:
        text = _DIVISION.sub(_quotient, _DIVIDED_KEY.sub("", text), count=4 * limits.SHAPES_PER_ANSWER)
    if _DIGITS_JOINED.search(text):
        text = _UNDERSCORED.sub(lambda found: (found[1] or found[2]).replace("_", ", "), text)
    if "// " in text or "# " in text:
        text = _COMMENT.sub("", text)
    if "~" in text or "≈" in text:
        text = _ROUGHLY.sub(" ", text).replace("≈", "=")
    return _ENUMERATOR.sub("", _RANGE.sub("", text))


def clean(text: str) -> str:
    """The text without labels, end tokens and markup."""
    if not text.isascii():
        text = text.translate(_PLAIN_FORMS)
    text = _LABEL_VALUE.sub(" ", text)
    if "<" in text:
        text = _END_TOKEN.sub("", _TAGGED_LABEL.sub("<ref/>", text))
        text = _opened(text, "<box>", "</box>")
        if "</point" in text:
            text = _POINT_LABEL.sub(">", text)
    if "\\" in text:
        text = _LATEX_SPACING.sub(" ", text).replace("\\", "")
    text = _plain_numbers(text).strip()
    if len(text) < _LONGEST_ECHOED and text[:1] not in "[({<`":
        echo = ("]]" in text[-3:] and _ECHO.match(text)) or _ECHO_ABOUT_SIZE.match(text)
        if echo and "[[" not in echo[0] and not _BOX_IN_ECHO.search(echo[0]):
            return text[echo.end() :]
    return text


def without_echo(text: str, expression: str) -> str:
    """The text without the expression, where it quotes it or opens with it: its words and numbers mislead."""
    if " " not in expression or expression not in text:
        return text
    text = text.replace(f'"{expression}"', '"it"').replace(f"'{expression}'", "'it'")
    before, _, after = text.partition(expression)
    opens_with_it = after and not before.strip() and after.lstrip(" .:").startswith(("[", "(", "<"))
    return after if opens_with_it and not _CORNER_NAME.fullmatch(expression) else text


_BOX_TAGS = (
    ("<box>", "</box>"),
    ("<bbox>", "</bbox>"),
    ("<poly>", "</poly>"),
    ("<object>", "</object>"),
    ("<|box_start|>", "<|box_end|>"),
    ("<|begin_of_box|>", "<|end_of_box|>"),
    ("<|det|>", "<|/det|>"),
)
_BROKEN_END = re.compile(
    r"(?:\(\s*+[-\d.][-\d.,\s]*+|\(x=[-\d.,y=\s]*+|\d\),\s*+\(?|<[\w|/]++|<points?\s[^>]*+)$"
)

_WRONG_CLOSER = re.compile(r"\[[-\d., ]++[)}][\s)}\]]*+(?:</\w++>)?\Z")
_WHOLE_BOX = re.compile(
    r"(?:>\s?(?:\([-\d., ]++\),\s?\([-\d., ]++\),?\s?)++|\d(?:,\s?-?[\d.]++){3}(?:\)|\]{1,2}))\.?\Z"
)


def looks_cut_off(text: str) -> bool:
    """Whether cleaned text stops inside a bracket or a tag."""
    if text.count("[") > text.count("]") or text.count("{") > text.count("}"):
        return not _WRONG_CLOSER.search(text[-100:])
    if "<" in text and any(text.rfind(opening) > text.rfind(closing) for opening, closing in _BOX_TAGS):
        # Some models never close the tag.
        return not _WHOLE_BOX.search(text[-100:])
    return _BROKEN_END.search(text[-400:]) is not None

"""Finding the bare expression inside a whole question, as training files and other harnesses word it."""

import json
import os
import re
from dataclasses import dataclass, field

from refeval.core.errors import UserError, excerpt

QUESTIONS = ("problem", "question", "prompt")  # the columns that hold one
PLACEHOLDER = "{expression}"
_IMAGE_MARKS = re.compile(r"(Picture \d+:\s*)?<img>.*?</img>|<image>|<\|vision_start\|>.*?<\|vision_end\|>")
_SPACES = re.compile(r"[^\S\n]+")
_KNOWN_QUESTIONS = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        r"<ref>(.+?)</ref>",
        r"<\|object_ref_start\|>(.+?)<\|object_ref_end\|>",
        r"<\|ref\|>(.+?)<\|/ref\|>",
        r"this sentence describes:\s*(.+?)\.?\s*(?:First output the thinking.*)?$",
        r"description refers to:\s*(.+?)\s*(?:\n.*)?$",
        r"matches the description \"(.+)\" in the image",
        r"^\[refer\]\s*(?:give me the location of\s+)?(.+)$",
    )
]


def without_image_marks(question: str) -> str:
    return _IMAGE_MARKS.sub("", _SPACES.sub(" ", question)).strip()


def expression_in(question: str) -> str | None:
    """None where the wording is not a known one."""
    text = without_image_marks(question[:10_000])
    return next((found[1] for known in _KNOWN_QUESTIONS if (found := known.search(text))), None)


_ANSWER_FORMAT = re.compile(
    r"bounding box|\bbbox|\bcoordinates?\b|\bin json\b|json format"
    r"|</(point|box|answer|think)>|[\[(]x1?, ?y1?\b",
    re.IGNORECASE,
)
_ORDERS = frozenset(("output", "reply", "respond", "answer", "format"))
_ARTICLES = frozenset(("the", "a", "an"))
_LONGEST_COMMON_PHRASE = 3  # words, as in "click on the ... button"


def _common_start(texts: list[str]) -> str:
    """The whole words that all the texts start with."""
    return re.sub(r"\w+$", "", os.path.commonprefix(texts))  # noqa: RUF071 - these are no paths


@dataclass
class Questions:
    """Finds the expressions, and notices a whole prompt, which the model's own would be wrapped around."""

    template: str | None  # the entry's `question`
    _whole: dict[str, bool] = field(default_factory=dict)  # texts taken as they are; is each a question?

    def expression(self, question: str, column: str = QUESTIONS[0]) -> str:
        is_bare = column == "expression" and not self.template
        text = question if is_bare else without_image_marks(question)
        if self.template:
            before, _, after = (
                " ".join(part.split()) for part in without_image_marks(self.template).partition(PLACEHOLDER)
            )
            spaced = " ".join(text.split())
            if not (spaced.startswith(before) and spaced.endswith(after)):
                raise UserError(f"{excerpt(text, 120)} is not worded as `question` is. Fix one of them.")
            return spaced.removeprefix(before).removesuffix(after)
        if not is_bare and (expression := expression_in(text)):
            return expression
        self._whole[" ".join(text.split())] = column in QUESTIONS
        return text

    def check(self) -> list[str]:
        """Refuse whole prompts. Common words that may belong to the expressions only get a warning."""
        texts, before, after = list(self._whole), "", ""
        if len(texts) >= 3:
            before = re.sub(r"(?i)\b(the|an?) $", "", _common_start(texts))
            after = _common_start([text[::-1] for text in texts])[::-1]
        common = [word for word in re.findall(r"\w+", f"{before} {after}".lower()) if word not in _ARTICLES]
        template = json.dumps(before + PLACEHOLDER + after, ensure_ascii=False)
        remedy = (
            f"All are worded alike: to leave the common words out, set `question: {template}`."
            if common
            else f'State the words around it, as in `question: "Find {PLACEHOLDER}."`.'
        )
        prompts = [text for text in texts if _ANSWER_FORMAT.search(text)]
        is_asked = common and (any(self._whole.values()) or not _ORDERS.isdisjoint(common))
        if is_asked or 2 * len(prompts) > len(texts):
            raise UserError(
                f"its texts are whole prompts, such as {excerpt((prompts or texts)[0], 160)}, and each would "
                f"be sent inside the model's own. {remedy} Or name the column of the bare expressions in "
                f'`columns`; or keep the texts whole with `question: "{PLACEHOLDER}"`.'
            )
        return (
            [f"each whole text is the expression. {remedy}"] if len(common) > _LONGEST_COMMON_PHRASE else []
        )

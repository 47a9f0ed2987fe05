"""The bare expression from a row that holds a whole question, and the boxes from a reference answer."""

import json
import os
import re
from dataclasses import dataclass, field

from refeval.benchmarks.questions import expression_in, without_image_marks
from refeval.core.errors import UserError, excerpt
from refeval.core.geometry import Box
from refeval.families import get_family
from refeval.parsing.answers import scan

PLACEHOLDER = "{expression}"


def _common_start(texts: list[str]) -> str:
    """In whole words."""
    return re.sub(r"\w+$", "", os.path.commonprefix(texts))  # noqa: RUF071 - these are no paths


@dataclass
class Questions:
    template: str | None  # the entry's `question`
    _unknown: list[str] = field(default_factory=list)

    def expression(self, question: str) -> str:
        text = without_image_marks(question)
        if self.template:
            before, _, after = (
                " ".join(part.split()) for part in without_image_marks(self.template).partition(PLACEHOLDER)
            )
            spaced = " ".join(text.split())
            if not (spaced.startswith(before) and spaced.endswith(after)):
                raise UserError(f"{excerpt(text, 120)} is not worded as `question` is. Fix one of them.")
            return spaced.removeprefix(before).removesuffix(after)
        if expression := expression_in(text):
            return expression
        self._unknown.append(" ".join(text.split()))
        return text

    def warnings(self) -> list[str]:
        """Words that every question has are a prompt, which the model's own would be wrapped around."""
        distinct = list(set(self._unknown))
        if len(distinct) < 3:
            return []
        before, after = _common_start(distinct), _common_start([text[::-1] for text in distinct])[::-1]
        if not set(re.findall(r"\w+", (before + after).lower())) - {"the", "a", "an"}:
            return []
        template = json.dumps(before + PLACEHOLDER + after, ensure_ascii=False)
        return [
            "each whole question is taken as the expression, though all are worded alike. "
            f"To leave the common words out, set `question: {template}`."
        ]


def boxes_in(answer: str) -> tuple[Box, ...] | None:
    """As written. Empty where the answer says that nothing matches, and None where it is of another kind."""
    raw = scan(answer, get_family("generic-pixel"))
    return raw.boxes or (() if raw.absent else None)

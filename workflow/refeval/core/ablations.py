"""Taking away a part of what a model is given, to see whether its score rests on that part."""

import itertools
import re
from typing import Literal, get_args

from refeval.core.digests import seeded_rank
from refeval.core.tasks import CAPTION_TASKS

Ablation = Literal["shuffle-words", "no-expression", "blank-image"]
SHUFFLE_WORDS, NO_EXPRESSION, BLANK_IMAGE = get_args(Ablation)
# With each one's sentence in the methods paragraph.
ABLATIONS = {
    SHUFFLE_WORDS: "As an ablation, the words of each expression were shuffled (seed {seed})",
    NO_EXPRESSION: "As an ablation, the expression was left out of the prompt",
    BLANK_IMAGE: "As an ablation, each image was replaced by a plain grey one of its size",
}
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese put no space between words


def can_ablate(ablation: str | None, task: str) -> bool:
    """A caption's prompt holds no expression, and that of `detect` a list of classes."""
    return ablation in (None, BLANK_IMAGE) or task not in (*CAPTION_TASKS, "detect")


def _shuffled(text: str, seed: int) -> str:
    """The words in another order, if there is one. Text without spaces goes by characters."""
    words, space = text.split(), " "
    if len(words) == 1 and re.search(f"[{UNSPACED}]", text):
        words, space = list(words[0]), ""
    if len(set(words)) < 2:
        return text
    ranks = (
        [seeded_rank(seed, f"{text}:{attempt}:{n}") for n in range(len(words))]
        for attempt in itertools.count()
    )
    orders = ([word for _, word in sorted(zip(own, words, strict=True))] for own in ranks)
    return space.join(next(order for order in orders if order != words))


def ablated_texts(ablation: str | None, expression: str, instruction: str, seed: int) -> tuple[str, str]:
    """The expression, and a benchmark's wording around it, which would otherwise give it away."""
    if ablation not in (SHUFFLE_WORDS, NO_EXPRESSION):
        return expression, instruction

    def ablated(text: str) -> str:
        return _shuffled(text, seed) if ablation == SHUFFLE_WORDS else ""

    pattern = re.compile(rf"(?<!\w){re.escape(expression.strip())}(?!\w)", re.IGNORECASE)
    if expression.strip() and pattern.search(instruction):
        return ablated(expression), pattern.sub(lambda _: ablated(expression), instruction)
    return ablated(expression), ablated(instruction)

"""Telling a model's answer from the thinking that led to it."""

import re

_THINK = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_MARK = re.compile(
    rf"""
    (?=["'<\[◁])(?:
      (?P<open><{_THINK}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis)
    | (?P<close></{_THINK}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>)
    | (?P<answer><answer>(?!\ *+(?:tags?\b|and\b|\.\.\.|</answer>)))  # not a mention of the format
    | (?P<answer_end></answer>)
    # Inside a JSON string, value or key, a tag is only text.
    | "\s*+:\s*+"(?:[^"\\\n]++|\\.)*+(?="\s*+[,}}\]])
    | '\s*+:\s*+'(?:[^'\\\n]++|\\.)*+(?='\s*+[,}}\]])
    | "</?\w++>(?="\s*+:)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_ANY_TAG = re.compile(r"<(?:/?(?:th|re[a]|an|se)|\|(?:beg|end|cha))|\[/?THINK|◁", re.IGNORECASE)


def split_answer(text: str) -> tuple[str, str] | None:
    """What the last <answer> tag holds, and all that is not thinking. None if the thinking never ends."""
    if not _ANY_TAG.search(text):
        return "", text
    start = 0
    first_open: int | None = None
    thinking = False
    answer_start: int | None = None
    answer = (0, 0)
    for mark in _MARK.finditer(text):
        if mark.lastgroup == "open":
            first_open = mark.start() if first_open is None else first_open
            thinking, answer_start, answer = True, None, (0, 0)
        elif mark.lastgroup == "close":
            thinking = False
            start = mark.end()
            answer_start = None
            answer = (0, 0)
        elif mark.lastgroup == "answer":
            # Models forget the closing tag and go straight to the answer.
            start = mark.start() if thinking else start
            thinking = False
            answer_start = mark.end()
            answer = (mark.end(), len(text))
        elif mark.lastgroup == "answer_end" and answer_start is not None:
            answer = (answer_start, mark.start())
            answer_start = None
    if thinking:
        return None
    # Some answer first and explain afterwards.
    return text[answer[0] : answer[1]].strip(), text[start:].strip() or text[: first_open or 0]


def strip_thinking(text: str) -> str | None:
    """The answer without its thinking or <answer> tags. None if the thinking never ends."""
    parts = split_answer(text)
    return None if parts is None else (parts[0] or parts[1]).strip()

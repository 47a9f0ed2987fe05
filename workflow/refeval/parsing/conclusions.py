"""Finding where an answer's prose ends, and its conclusion begins."""

import re
from collections import deque

_PLACE = (
    r"(?:(?:bounding\ )?b?box(?:es)?|(?:click\ )?(?:points?|coordinates?|location|position)"
    r"|output|result|prediction)"
)
_SENTENCE_START = r"(?:(?<=[.!?\])]\ )|(?<=\u3002)\ ?|^[-#>\ ]{0,8}+)"
# These offer what follows as the answer, and nothing else.
_ANNOUNCEMENT = re.compile(
    rf"""(?=[acfr答最回结])(?:
      (?<![a-z])final(?:[\ _](?:answer|guess|choice|estimate|decision|{_PLACE})|\ ?:)
    | (?<![a-z])(?:correct(?:ed)?|revised|refined)\ (?:answer|{_PLACE})(?=\ ?:|\ is\b|\ are\b)
    | (?<![a-z"'</])(?<![a-z]_)(?:answers?|conclusion)
        (?=[*_]{{0,2}}\ ?(?:[-:=\n\[(]|is\b|would\ be\b|should\ be\b))
    | 最终(?:答案|结果|坐标)|(?:答案|回答|结论)(?=[:是为])
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# These often lead to the answer, but may also go on from it, as in "So its centre is".
_INFERENCE = re.compile(
    rf"""
      (?:{_SENTENCE_START}(?:therefore|thus|hence|so|finally|overall|consequently|accordingly|actually
          |in\ (?:conclusion|summary|short)|to\ (?:conclude|summari[sz]e|sum\ up))
      | [,;]\ (?:and\ )?(?:so|therefore|thus|hence)(?=,?\ (?:the|i|we|my|click)\b)
      | \bi(?:\ will|'ll|\ would|\ should)?\ (?:choose|pick|select|conclude|go\ with|answer|click)
      )\b(?=(?:[^.!?]|\.\d){{0,300}}?(?:\d|\bno(?:ne|t|thing)?\b))
    | (?:因此|所以|综上|总之)(?=[^\u3002]{{0,300}}?\d)
    # A last line of coordinates alone, after a finished sentence.
    | (?<=[a-z\])][.!])\s*\n(?=[-\d.,\s\[\]()]++\Z)
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
# One such heading stands over the answer. Several belong to the members of a list.
_HEADING = re.compile(
    rf"""{_SENTENCE_START}
        (?:(?:(?:target\ |predicted\ )?{_PLACE}|target|action|click|response|solution|summary|verdict|decision
            |best\ (?:guess|match|estimate)|结果|坐标)\ ?:
        | (?:click|tap)\ (?:at|on)\b | the\ (?:result|output|prediction)\ is\b)
    | "answer"\s?:(?=\s?[\[{{])""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_MOST_TRIED = 3  # of each kind, since each costs a reading
_ENDING = 4_000  # characters in which an inference or a heading is looked for


def announcements(text: str) -> list[int]:
    """Where cleaned text says "Answer:", "the final box is" and the like; the last comes first."""
    return [found.start() for found in deque(_ANNOUNCEMENT.finditer(text), _MOST_TRIED)][::-1]


def inferences(text: str) -> list[int]:
    """Where cleaned text says "Therefore", "Result:" and the like; the last comes first."""
    ending = max(0, len(text) - _ENDING)
    headings = [found.start() for found in _HEADING.finditer(text, ending)]
    starts = [found.start() for found in _INFERENCE.finditer(text, ending)]
    starts += headings if len(headings) == 1 else []
    return sorted(filter(None, starts), reverse=True)[:_MOST_TRIED]

"""How a model is known in every figure and on both pages: by one colour, and by one short name."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from refeval.core.names import natural_order

# They show on white, on a dark page and on photographs, and none is near the truth's cyan.
COLOURS = (
    *("#f59000", "#e858c8", "#4fb82e", "#9470ff", "#f0443a", "#3a82f7"),
    *("#d4b800", "#a8703a", "#0f9d76", "#ff94a8", "#8f9a2e", "#8793a8"),
)
_MOST_WIDE_COLUMNS = 6
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_WORD = re.compile(r"[-_/\\ ]*[^-_/\\ ]+|[-_/\\ ]+")  # with the separator before it


def model_places(names: Iterable[str]) -> dict[str, int]:
    """The same for the same models, in whatever order they are listed."""
    return {name: place for place, name in enumerate(sorted(dict.fromkeys(names), key=natural_order))}


def model_colours(names: Iterable[str]) -> dict[str, str]:
    return {name: COLOURS[place % len(COLOURS)] for name, place in model_places(names).items()}


def _joined(words: Sequence[str]) -> str:
    return re.sub(rf"{_ELLIPSIS}[{_ELLIPSIS}\-_/\\ ]*", _ELLIPSIS, "".join(words))


def _without_shared_words(name: str, uses: Counter[str], longest: int) -> str:
    """The words that most names have go first. Of those, the name's first and last words go last."""
    words = _WORD.findall(name)
    ends = (0, len(words) - 1)
    shared = [place for place, word in enumerate(words) if uses[word] > 1]
    for place in sorted(shared, key=lambda place: (-uses[words[place]], place in ends, place)):
        if len(_joined(words)) <= longest or sum(word != _ELLIPSIS for word in words) == 1:
            break
        words[place] = _ELLIPSIS
    return _joined(words)


def _without_middle(name: str, longest: int) -> str:
    if len(name) <= longest:
        return name
    start = (longest - 1) // 2
    return _joined([name[:start], _ELLIPSIS, name[start + 1 - longest :]])


def short_names(names: Iterable[str], longest: int = 24, spare: int = 0) -> dict[str, str]:
    """Each long name without the parts in which the names do not differ. No two come out alike.

    A name that has to be shortened gets `spare` characters shorter still, if it has the shared words for it.
    """
    labels = {name: name for name in names}
    uses = Counter(word for name in labels for word in set(_WORD.findall(name)))
    pending = list(labels)
    for room in range(longest, max(map(len, labels), default=0) + 1):
        for name in pending:
            kept = name if len(name) <= room else _without_shared_words(name, uses, room - spare)
            labels[name] = _without_middle(kept, room)
        counts = Counter(labels.values())
        pending = [name for name in labels if counts[labels[name]] > 1]  # these get more room
    return labels


def page_names(names: Collection[str]) -> dict[str, str]:
    """Many models have narrow columns, where a longer name would be broken inside its words."""
    return short_names(names, spare=12 if len(names) > _MOST_WIDE_COLUMNS else 0)

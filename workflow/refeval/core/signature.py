"""The line that says how a score was made. Records store its text."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Signature:
    """Its text is `name:value|name:value`, in the order of these fields, less those that are None.

    To add a field, declare it at its place with the default None, since stored texts lack it.
    """

    benchmark: str
    partition: str
    split: str
    data: str  # a digest of the split's texts and truth
    images: str | None = None  # where they are others than the project first had for these samples
    task: str
    protocol: str
    scorer: str | None = None
    family: str
    read_as: str | None = None  # where the answers showed another coordinate format than the family's
    prompt: str
    settings: str | None = None
    min_pixels: str | None = None  # with `max_pixels`, as stated for the image that is sent
    max_pixels: str | None = None
    ablation: str | None = None
    fitted: str | None = None  # how many answers are about an image that was made to fit a server's limit
    strategy: str | None = None  # where a sample may take several requests
    segmenter: str | None = None
    min_score: str | None = None
    repeats: str | None = None
    mean_of: str | None = None  # how many models, in a query like `ours=s1,s2,s3`
    exclude: str | None = None  # a digest of the samples that a query left out
    word: str | None = None
    limit: str
    seed: str
    n: str  # the samples scored and the split's size, as `100/10834`
    partial: bool = False  # written as the bare word
    version: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """A value may hold `|` and `:`, so a part starts only with a name that can stand at that place.

        A required field that the text lacks is empty.
        """
        found: dict[str, str] = {}
        last = None
        for piece in text.split("|"):
            name, _, value = piece.partition(":")
            # An average's text ends with the parts that its first split lacks.
            expected = _NAMES if _REQUIRED[-1] in found else _names_after(last)
            if name in expected and name not in found:
                found[name], last = value, name
            elif last:
                found[last] += f"|{piece}"
        is_partial = found.pop("partial", None) is not None
        return cls(**(dict.fromkeys(_REQUIRED, "") | found), partial=is_partial)

    def parts(self) -> dict[str, str]:
        """The fields that are set, in the order of the text."""
        values = vars(self) | {"partial": "" if self.partial else None}
        return {name: value for name in _NAMES if (value := values[name]) is not None}

    def __str__(self) -> str:
        return _text(self.parts())


_NAMES = [field.name for field in fields(Signature)]
_REQUIRED = [field.name for field in fields(Signature) if field.default is MISSING]


def _names_after(name: str | None) -> list[str]:
    """The fields that can follow this one: up to and including the next required one."""
    later = _NAMES[_NAMES.index(name) + 1 :] if name else _NAMES
    next_required = next(each for each in later if each in _REQUIRED)
    return later[: later.index(next_required) + 1]


def _text(parts: Mapping[str, str]) -> str:
    return "|".join(name if name == "partial" else f"{name}:{value}" for name, value in parts.items())


def average_signature(signatures: Iterable[Signature]) -> str:
    """Several splits' signatures as one text, in which a part lists each value that they have."""
    values: dict[str, list[str]] = {}
    for signature in signatures:
        for name, value in signature.parts().items():
            values.setdefault(name, []).append(value)
    return _text(
        {name: ",".join(found if name == "n" else dict.fromkeys(found)) for name, found in values.items()}
    )

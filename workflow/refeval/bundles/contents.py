"""What a bundle holds. Stored, so fields may only be added."""

from typing import Any

from msgspec import Struct

from refeval.core.geometry import Box, Point
from refeval.core.records import Answer, Rle, Score
from refeval.core.summaries import SplitSummary

BUNDLE_FORMAT = 1
MANIFEST = "manifest.json"


class BundledAnswer(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A line of a run's answers: for each draw, one a sample, in the samples' order."""

    id: str
    draw: int = 0
    answer: Answer | None = None  # None for a missing one
    earlier: tuple[Answer, ...] = ()  # to the sample's requests before the last, oldest first
    # How it was read then. No score is made from these; they name the samples behind a difference.
    status: str
    boxes: tuple[Box, ...] = ()
    points: tuple[Point, ...] = ()
    segmented: Rle | None = None  # the mask that a segmenter made of those shapes


class BundledRun(Struct, kw_only=True):
    model: str
    settings: dict[str, Any]  # those of the model's entry that cannot tell of its user or machine
    served_models: list[str]
    template: str | None
    signature: str
    packages: dict[str, str]  # that scored it
    plugins: list[str]  # the packages that brought its benchmark or scorer
    split: dict[str, Any]  # as `Split.settings` gives them
    scored_as: dict[str, Any]  # the fields of `ScoredModel`
    data: SplitSummary
    repeats: int
    headline: str
    scores: list[Score]
    samples_file: str
    answers_file: str

    def __str__(self) -> str:
        return f"{self.model} on {self.data.label} {self.data.split} {self.data.task}"


class Manifest(Struct, kw_only=True):
    format: int = BUNDLE_FORMAT
    runs: list[BundledRun]
    sha256: dict[str, str]  # of each other file

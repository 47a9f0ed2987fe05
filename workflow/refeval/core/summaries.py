"""The small files that describe a stage's work as a whole."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, field

from refeval.core.geometry import Size
from refeval.core.names import data_id
from refeval.core.notes import PARTIAL, in_order, notes_from
from refeval.core.records import Answer, Prediction, Request, Round, Sample, Score

RESULTS_FORMAT = 1


class Download(Struct):
    source: str
    revision: str | None  # None for files fetched by hand, whose counts are not enforced


class Weights(Struct):
    folder: str
    identity: str  # the hub's commit, or a digest of a local folder
    adapter_folder: str = ""  # where there is one, the identity is that of both


class Lengths(Struct):
    """The lengths of texts, in characters."""

    shortest: int
    mean: float
    longest: int

    @classmethod
    def of(cls, lengths: list[int]) -> "Lengths":
        return cls(min(lengths), round(sum(lengths) / len(lengths), 1), max(lengths))


class SplitSummary(Struct, kw_only=True):
    benchmark: str
    label: str
    partition: str
    split: str
    task: str
    layout: str
    revision: str | None
    digest: str  # of the whole split's texts and truth, before any limit
    samples: int  # after the limit
    full_size: int | None  # None where the source is short of a split whose size in samples is unknown
    multi_target: bool = field(name="many")
    images: int
    smallest_image: Size | None
    largest_image: Size | None
    prompt_length: Lengths  # of the expressions, which are the part of a prompt that the split gives
    warnings: list[str]
    image_set: str = ""  # of a kept run, on other images than the project first had for these samples

    @property
    def id(self) -> str:
        return data_id(self.digest, self.partition, self.image_set)


OTHER_SERVED_MODELS = "The answers with these settings come from several served models"


class ParseSummary(Struct, kw_only=True):
    """How a run's answers were requested, and where they came from."""

    template: str | None = None  # None where the answers were made elsewhere
    prompt_digest: str | None = None  # of the template and of all else that frames it
    served_models: list[str] = []
    urls: list[str] = []  # that answered, which need not be the config's
    fitted: int = 0  # answers about an image that was made to fit the server's limit
    warnings: list[str] = []


class Usage(Struct):
    prompt_tokens: int
    completion_tokens: int
    mean_seconds: float | None
    cost: float | None = None  # of those tokens, in the currency of the entry's `price`


class WarningDetail(Struct, omit_defaults=True):
    """One of a run's warnings, with what it takes to merge it with those of other runs."""

    code: str  # its cause
    text: str
    # For a text that starts "3 of 40": those two, and the rest of it as it holds for any run.
    count: int = 0
    total: int = 0
    after_count: str = ""


class FormatLead(Struct):
    """A coordinate format that fits a run's answers better than the first guess, perhaps by chance."""

    read_as: str  # as YAML
    gain: float
    evidence: float


class StrategyEffect(Struct):
    """What a run's later requests made of its first answers, in the first draw."""

    name: str
    first_score: float  # the headline metric, on the first answers alone
    fixed: int
    broken: int
    outside: int | None  # targets that lay wholly outside the last window; None where it has no windows

    def __str__(self) -> str:
        said = f"{self.name} fixed {self.fixed:,} samples and broke {self.broken:,}"
        if self.outside is not None:
            said += f"; {self.outside:,} targets lay outside the window"
        return f"{said}. The first answers alone score {100 * self.first_score:.1f}."


class RunResult(Struct, kw_only=True):
    """All scores of one model on one split and task. Stored, so fields may only be added."""

    format: int = RESULTS_FORMAT
    model: str
    data: SplitSummary
    protocol: str
    family: str
    template: str | None
    served_models: list[str]
    urls: list[str] = []
    signature: str
    partial: bool
    headline: str
    scores: list[Score]
    counts: dict[str, int]
    outcomes: dict[str, int]
    curve: list[tuple[float, float]]  # IoU threshold, share of targets at or above it
    usage: Usage
    warnings: list[str]
    notes: list[str]  # on method: why an interval is absent, and the like
    redone: int = 0  # answers that replaced an empty or cut-off one under the same limit
    more_room: int = 0  # answers that were given more tokens than the default limit
    effect: StrategyEffect | None = None  # of the entry's `zoom` or `strategy`
    is_kept: bool = False  # false in results/ only if that was written before runs were kept
    repeats: int = 1  # independent draws of each answer
    warning_details: list[WarningDetail] = []  # of those that scoring found
    format_leads: list[FormatLead] = []  # best first
    unread: list[int] = []  # of a repeated run: each draw's unparsed, failed and missing answers

    def __post_init__(self) -> None:
        doubts = self.doubts
        for score in self.scores:
            score.notes = doubts

    @property
    def doubts(self) -> tuple[str, ...]:
        """The notes that each of its scores has."""
        coded = {detail.text: detail.code for detail in self.warning_details}
        codes = {*coded.values(), *(status for status in ("failed", "missing") if self.counts.get(status))}
        words = notes_from(codes, [text for text in self.warnings if text not in coded])
        return in_order([*words, PARTIAL] if self.partial else words)

    def score(self, metric: str | None = None, group: str = "all") -> Score | None:
        wanted = (group, metric or self.headline)
        return next((score for score in self.scores if (score.group, score.metric) == wanted), None)


class Average(Struct, kw_only=True):
    """One model's mean over the splits that papers average. Stored, so fields may only be added."""

    model: str
    benchmark: str  # a name for them all
    partition: str
    task: str
    score: Score
    repeats: int
    signature: str


class SampleResult(Struct, gc=False):
    """One sample's part in a run's scores."""

    id: str
    image: str
    outcome: str
    headline: tuple[float, float]  # what it adds to the headline metric's numerator and denominator
    values: dict[str, float]


class Case(NamedTuple):
    """All that is known of one sample in one draw of a run."""

    sample: Sample
    request: Request | None
    answer: Answer | None
    prediction: Prediction
    result: SampleResult
    draw: int = 0
    earlier: Sequence[Round] = ()  # the rounds before that of `request` and `answer`, oldest first

    @property
    def text(self) -> str | None:
        """The whole answer, or the cause of a failure."""
        return self.answer.text if self.answer and self.answer.text is not None else self.prediction.text


class Failure(Struct):
    model: str
    draw: int
    key: str
    error: str


class ShardSummary(Struct):
    """What an inference job leaves behind. The answers themselves are in the journal only."""

    requests: dict[str, int]  # by model, over all draws
    failures: list[Failure]
    reuse_notes: list[str]  # shown by a later run that has nothing to do
    finished: float  # Snakemake passes over a small input whose content is unchanged
    found: dict[str, dict[str, Any]] = {}  # by model, the fields of its `Identity`


class Receipt(Struct):
    """Where a job has kept its runs."""

    folders: dict[str, str]  # by the run's name
    finished: float  # so that the report sees a change, whatever changed


class Results(Struct):
    """results.json."""

    format: int
    runs: list[RunResult]
    averages: list[Average] = []

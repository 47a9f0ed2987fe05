"""Making a run's signature."""

from collections.abc import Sequence

from refeval.benchmarks.split import Split
from refeval.core.records import Prediction
from refeval.core.signature import Signature
from refeval.core.summaries import ParseSummary, SplitSummary
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import describe
from refeval.parsing.parser import Parser
from refeval.scoring.scored_model import ScoredModel
from refeval.version import __version__


def is_partial(data: SplitSummary, count: int) -> bool:
    return data.full_size is None or count < data.full_size


def coordinate_format(model: ScoredModel, parser: Parser, predictions: Sequence[Prediction]) -> str:
    """What the coordinates were read by."""
    has_text = model.writes_text or any(p.text is not None and p.status != "failed" for p in predictions)
    if parser.task in CAPTION_TASKS or not (has_text or parser.has_read_as):
        return "none"
    return parser.followed_tool or describe(parser.family)


def signature(
    model: ScoredModel,
    split: Split,
    data: SplitSummary,
    parsed: ParseSummary,
    predictions: Sequence[Prediction],
    repeats: int,
) -> Signature:
    parser, count = model.parser(split, multi_target=data.multi_target), len(predictions)
    return Signature(
        benchmark=data.benchmark,
        partition=data.partition,
        split=data.split,
        data=data.digest,
        task=data.task,
        protocol=split.protocol,
        scorer=split.entry.scorer,
        family=coordinate_format(model, parser, predictions),
        prompt=parsed.prompt_digest or "none",
        settings=model.settings_digest,
        strategy=model.strategy,
        segmenter=model.segmenter,
        min_score=None if parser.min_score is None else str(parser.min_score),
        repeats=str(repeats) if repeats > 1 else None,
        limit=str(split.limit or "none"),
        seed=str(split.seed),
        n=f"{count}/{data.full_size or '?'}",
        partial=is_partial(data, count),
        version=__version__,
    )

"""A whole run's predictions, from wherever its answers come."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from refeval.backends.base import Backend
from refeval.benchmarks.split import Split
from refeval.core.errors import within
from refeval.core.records import Answer, Prediction, Round, Sample
from refeval.core.summaries import FormatLead, ParseSummary, RunResult, WarningDetail
from refeval.inference import frames
from refeval.inference.journal import Journal
from refeval.parsing.parser import Parser
from refeval.parsing.thinking import Thinking
from refeval.scoring.scored_model import ScoredModel
from refeval.strategies.base import Strategy

if TYPE_CHECKING:
    from refeval.importers.predictions import PredictionRows

log = logging.getLogger(__name__)

# Stored runs say this only in words.
REFUSED = "The server refused `{}`, so {:,} answers were made with its own default."
_REFUSED_PATTERN = re.compile(r"The server refused `(.+?)`, so ([\d,]+) answers")


class Reading(Struct):
    """What the audit has settled for one run."""

    read_as: str | dict[str, Any] | None = None  # the format that takes the place of the first guess
    warnings: list[WarningDetail] = []  # that it does, or that another one fits better
    leads: list[FormatLead] = []  # by the run's own answers, best first


@dataclass(frozen=True)
class Parsed:
    """Its lists have an item for each sample, in the samples' order, draw after draw."""

    predictions: list[Prediction]
    rounds: Sequence[Sequence[Round]]
    summary: ParseSummary
    local_files: set[Path] = field(default_factory=set)  # the user's files that it was read from
    reading: Reading | None = None  # once the audit has settled it, and the predictions follow it
    model: ScoredModel | None = None  # once `in_seen_frame` has settled what it saw

    @property
    def answers(self) -> list[Answer | None]:
        """Each sample's last one."""
        return [rounds[-1].answer for rounds in self.rounds]

    @property
    def first_answers(self) -> list[Answer | None]:
        """Each sample's answer to its first request, after any retry."""
        answers = ((each.answer for each in rounds) for rounds in self.rounds)
        return [next((answer for answer in own if not (answer and answer.replaced)), None) for own in answers]


def single_rounds(answers: Iterable[Answer | None]) -> list[list[Round]]:
    """For answers that no request of ours is known to have made."""
    return [[Round(None, answer)] for answer in answers]


def _served_models(answers: Iterable[Answer]) -> list[str]:
    return sorted({answer.served_model for answer in answers if answer.served_model})


def _mixed_origins(answers: Collection[Answer]) -> Iterator[str]:
    refused = Counter(option for answer in answers for option in answer.refused_options)
    for option, count in sorted(refused.items()):
        yield REFUSED.format(option, count)
    if fits := [answer.fit for answer in answers if answer.fit]:
        width, height = min(fits).size
        yield (
            f"The server refused some images as too large, so {len(fits):,} answers are about a copy that "
            f"was made to fit: a JPEG of quality {min(fit.quality for fit in fits)} or more, "
            f"shrunk only if need be. The smallest was {width}x{height}."
        )
    if len(served := _served_models(answers)) > 1:
        yield f"The answers come from several served models: {', '.join(served)}."
    if len(dtypes := sorted({answer.dtype for answer in answers if answer.dtype})) > 1:
        yield f"The answers were made in several precisions: {', '.join(dtypes)}. Set `dtype` to have one."


def refused_options(result: RunResult) -> dict[str, int]:
    """How many of a run's answers were made without each setting that the server refused."""
    found = filter(None, map(_REFUSED_PATTERN.match, result.warnings))
    return {match[1]: int(match[2].replace(",", "")) for match in found}


def parse_rounds(strategy: Strategy, samples: Sequence[Sample], rounds: Sequence[Sequence[Round]]) -> Parsed:
    """`rounds` has those of each sample, draw after draw."""
    given = [each.answer for own in rounds for each in own if each.answer]
    summary = ParseSummary(
        served_models=_served_models(given),
        urls=sorted({answer.url for answer in given if answer.url}),
        fitted=sum(answer.fit is not None for answer in given),
        warnings=list(_mixed_origins(given)),
    )
    return Parsed(list(map(strategy.predict, itertools.cycle(samples), rounds)), rounds, summary)


def parse_imported(
    parser: Parser,
    samples: Sequence[Sample],
    rows: "PredictionRows",
    split: Split,
    left_out: Collection[str] = (),
    encoding: str | None = None,
    thinking: Thinking | None = None,
) -> Parsed:
    """With `thinking`, nothing is read from a thought that the answers together show to be unclosed."""
    from refeval.importers.predictions import read_predictions  # slow to import

    imported = read_predictions(rows, split, samples, left_out, encoding)
    answers = imported.answers
    if thinking:
        thinking.learn_from(answers.values())
        answers = {key: thinking.marked(answer) for key, answer in answers.items()}
    predictions = []
    for sample in samples:
        with within(imported.places.get(sample.id, sample.id)):
            predictions.append(parser.read(answers.get(sample.id), sample))
    served = _served_models(answers.values())
    summary = ParseSummary(served_models=served, warnings=imported.warnings)
    rounds = single_rounds(answers.get(sample.id) for sample in samples)
    files = imported.mask_files | ({rows} if isinstance(rows, Path) else set())
    return Parsed(predictions, rounds, summary, files)


def in_seen_frame(
    entry: Backend,
    model: ScoredModel,
    split: Split,
    samples: Sequence[Sample],
    parsed: Parsed,
    *,
    multi_target: bool,
    journal: Journal | None = None,
) -> Parsed:
    """Read again, where token counts show another frame than the assumed one. `journal` may have more."""
    counts, seen = frames.counts_of(samples, parsed.rounds), entry
    if frames.needs_frame(entry, split.task, split.protocol):
        seen = frames.with_counted_limits(entry, counts, journal)
        if seen is entry:
            parsed.summary.warnings += frames.unknown_frame_warnings(entry, counts, journal)
    sizes = [count.size for count in counts] + [
        own[0].request.size for own in parsed.rounds if own[0].request
    ]
    model = replace(model, seen_as=frames.in_words(seen, sizes))
    if seen is not entry:
        log.info(
            "%s, %s: %s.", entry.name, split, model.seen_as or "its token counts overrule the assumed limits"
        )
        model = replace(model, family=seen.coordinate_family)
        strategy = model.strategy_for(split, multi_target=multi_target)
        parsed = replace(
            parsed, predictions=list(map(strategy.predict, itertools.cycle(samples), parsed.rounds))
        )
    if model.sends_requests and not model.seen_as:
        parsed.summary.warnings += frames.shrinking_warnings(counts)
    return replace(parsed, model=model)

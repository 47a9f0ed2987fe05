"""A whole run's predictions, from wherever its answers come."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from refeval.backends.base import Backend
from refeval.benchmarks.split import Split
from refeval.core.errors import within
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.summaries import ParseSummary
from refeval.importers.predictions import PredictionRows, read_predictions
from refeval.parsing.parser import Parser


@dataclass(frozen=True)
class Parsed:
    predictions: list[Prediction]  # one a sample, in the samples' order
    summary: ParseSummary
    answers: list[Answer | None]  # likewise; None for a missing one
    local_files: set[Path] = field(default_factory=set)


def _served_models(answers: Iterable[Answer]) -> list[str]:
    return sorted({answer.served_model for answer in answers if answer.served_model})


def _mixed_origins(answers: Collection[Answer]) -> Iterator[str]:
    refused = Counter(option for answer in answers for option in answer.refused_options)
    for option, count in sorted(refused.items()):
        yield f"The server refused `{option}`, so {count:,} answers were made with its own default."
    if len(served := _served_models(answers)) > 1:
        yield f"The answers come from several served models: {', '.join(served)}."
    if len(dtypes := sorted({answer.dtype for answer in answers if answer.dtype})) > 1:
        yield f"The answers were made in several precisions: {', '.join(dtypes)}. Set `dtype` to have one."


def parse_in_order(parser: Parser, samples: Sequence[Sample], answers: Sequence[Answer | None]) -> Parsed:
    given = [answer for answer in answers if answer]
    summary = ParseSummary(
        served_models=_served_models(given),
        urls=sorted({answer.url for answer in given if answer.url}),
        warnings=list(_mixed_origins(given)),
    )
    return Parsed(list(map(parser.read, answers, samples)), summary, list(answers))


def parse_direct(parser: Parser, samples: Sequence[Sample], model: Backend, task: str) -> Parsed:
    given: list[Answer | None] = [model.direct_answer(sample, task) for sample in samples]
    return Parsed(list(map(parser.read, given, samples)), ParseSummary(), given)


def parse_imported(
    parser: Parser,
    samples: Sequence[Sample],
    rows: PredictionRows,
    split: Split,
    left_out: Collection[str] = (),
    encoding: str | None = None,
) -> Parsed:
    imported = read_predictions(rows, split, samples, left_out, encoding)
    predictions = []
    for sample in samples:
        with within(imported.places.get(sample.id, sample.id)):
            predictions.append(parser.read(imported.answers.get(sample.id), sample))
    served = _served_models(imported.answers.values())
    summary = ParseSummary(served_models=served, warnings=imported.warnings)
    given = [imported.answers.get(sample.id) for sample in samples]
    files = imported.mask_files | ({rows} if isinstance(rows, Path) else set())
    return Parsed(predictions, summary, given, files)

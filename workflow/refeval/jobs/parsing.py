"""The job that reads a run's answers. Its files hold one line a sample, draw after draw."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from refeval.backends.base import RequestBackend
from refeval.backends.predictions import Predictions
from refeval.core.errors import UserError
from refeval.core.records import Answer, Request, Sample
from refeval.core.summaries import OTHER_SERVED_MODELS, ShardSummary, SplitSummary, Weights
from refeval.files.records import read_lines, read_record, write_record
from refeval.files.watch import watch, watch_list_of
from refeval.inference.journal import Journal
from refeval.inference.model_journals import journals_of
from refeval.jobs.parsed_files import write_parsed
from refeval.planning.runs import Run
from refeval.prompts.texts import Prompter
from refeval.scoring.run_predictions import parse_direct, parse_imported, parse_in_order
from refeval.scoring.scored_model import ScoredModel


def _answers(
    model: RequestBackend, journals: Sequence[Journal], requests: Path, shards: Sequence[str]
) -> list[Answer]:
    keys = [request.key for request in read_lines(requests, Request)]
    failures = [failure for path in shards for failure in read_record(Path(path), ShardSummary).failures]
    answers = []
    for draw, journal in enumerate(journals):
        failed = {f.key: Answer(error=f.error) for f in failures if (f.model, f.draw) == (model.name, draw)}
        by_key = failed | journal.recall(set(keys))
        if lost := sum(key not in by_key for key in keys):
            raise UserError(f"{model.name}: {lost:,} answers are gone from {journal.folder}. Run again.")
        answers += [by_key[key] for key in keys]
    return answers


def _other_served_models(journal: Journal, served: Sequence[str]) -> list[str]:
    """A warning, if earlier runs with these settings had their answers from another model."""
    others = sorted({answer.served_model for answer in journal if answer.served_model} - {*served})
    if not served or not others:
        return []
    return [
        f"{OTHER_SERVED_MODELS}: {', '.join(served)} here, and "
        f"{', '.join(others)} on other samples. If the model was changed, give a new `revision`."
    ]


def parse(
    run: Run,
    *,
    samples: str,
    summary: str,
    left_out: str,
    predictions: str,
    parse_summary: str,
    given: str,
    requests: str | None = None,
    shards: Sequence[str] = (),
    weights: str | None = None,
) -> None:
    started, split = time.time(), run.split
    each = list(read_lines(Path(samples), Sample))
    multi_target = read_record(Path(summary), SplitSummary).multi_target
    parser = ScoredModel.of(run.model, split).parser(split, multi_target=multi_target)
    if (model := run.requested_model) and requests:
        journals = journals_of(
            model, split.protocol, read_record(Path(weights), Weights) if weights else None
        )
        parsed = parse_in_order(
            parser, each * len(journals), _answers(model, journals, Path(requests), shards)
        )
        parsed.summary.warnings += _other_served_models(journals[0], parsed.summary.served_models)
        prompter = Prompter(model, split.task, split.protocol, multi_target=multi_target, setup=split.setup)
        parsed.summary.template, parsed.summary.prompt_digest = prompter.template, prompter.digest
    elif run.predictions_file:
        encoding = cast(Predictions, run.model).encoding_of(run.predictions_file)
        parsed = parse_imported(
            parser, each, run.predictions_file, split, set(read_lines(Path(left_out), str)), encoding
        )
        watch(watch_list_of(predictions), parsed.local_files, started)
    else:
        parsed = parse_direct(parser, each, run.model, split.task)
    write_parsed(
        Path(predictions), Path(given), parsed.predictions, parsed.answers, are_journalled=bool(requests)
    )
    write_record(Path(parse_summary), parsed.summary)

"""Scoring as `refeval score` does, for tests that need each sample's values or a few rows of their own."""

from pathlib import Path

import refeval
from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import benchmark_entry
from refeval.config.entries import Settings
from refeval.config.splits import expand
from refeval.families import DEFAULT_FAMILY, family_over
from refeval.scoring.predictions import parse_imported
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import score_run
from support.sources import write


def split_of(
    benchmark, source=None, split=None, task=None, *, images=None, partition=None, label="", **settings
):
    entry = benchmark_entry(
        benchmark,
        splits=[split] if split else [],
        tasks=[task] if task else [],
        source=source and str(source),
        images=images and str(images),
        partition=partition,
        label=label,
    )
    return expand(entry, Settings(**settings))[0]


def samples_of(*arguments, **settings):
    return prepare_split(split_of(*arguments, **settings), keep_images=False).samples


def scored_model(family=None, **keys):
    return ScoredModel(name="model", family=family_over(DEFAULT_FAMILY, family), **keys)


def imported(split, path, samples, multi_target=False):
    return parse_imported(scored_model().parser(split, multi_target=multi_target), samples, path, split)


def per_sample(split, predictions, **keys):
    """Each sample's `SampleResult` by its id, as the pipeline writes them."""
    model, prepared = scored_model(**keys), prepare_split(split)
    parser = model.parser(split, multi_target=prepared.summary.multi_target)
    parsed = parse_imported(parser, prepared.samples, Path(predictions), split)
    scored = score_run(model, split, prepared.summary, prepared.samples, parsed)
    return {case.sample.id: case.result for case in scored.cases()}


def score_rows(benchmark, source, rows, **options):
    """Score these prediction rows. Their file goes beside the source."""
    return refeval.score(benchmark, write(source.parent / "rows.jsonl", list(rows)), source=source, **options)


def warnings_with(result, words):
    return [warning for warning in result.warnings if words in warning]

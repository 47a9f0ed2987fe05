"""Which coordinate format a model's runs are read in. The truth never chooses for a single sample."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from refeval.benchmarks.split import Split
from refeval.core.notes import FORMAT, INFERRED_READING
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Sample
from refeval.core.summaries import FormatLead, SplitSummary, WarningDetail
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import Spec
from refeval.scoring.audit import (
    Audit,
    Lead,
    as_yaml,
    decisive_lead,
    fits_decisively_better,
    leads,
    usable_format,
)
from refeval.scoring.predictions import Parsed, Reading
from refeval.scoring.scored_model import ScoredModel


class Answered(NamedTuple):
    """A run before it is scored."""

    model: ScoredModel  # with its first guess of the format
    split: Split
    data: SplitSummary
    samples: Sequence[Sample]
    parsed: Parsed


def _audit(run: Answered) -> Audit | None:
    model, split, multi_target = run.model, run.split, run.data.multi_target
    if model.is_baseline or model.writes_pixels or split.task in CAPTION_TASKS:
        return None
    parser, options = model.parser(split, multi_target=multi_target), split.scoring(multi_target=multi_target)
    answers, predictions = run.parsed.answers, run.parsed.predictions
    if model.crops:  # its later answers are about other images
        answers = run.parsed.first_answers
        predictions = list(map(parser.read, answers, itertools.cycle(run.samples)))
    audit = Audit(run.samples, answers, predictions, parser, options, model.pixel_limits)
    return audit if audit.has_coordinates else None


def _what_fixes_the_format(run: Answered) -> str | None:
    if run.model.has_read_as:
        return "`read_as` is stated"
    protocol = PROTOCOLS[run.split.protocol]
    if protocol.follows_tool or protocol.follows_authors:
        return f"protocol {run.split.protocol} has its own"
    return None


class _Choice(NamedTuple):
    best: Lead | None  # the format that the answers decide for, if that is not the first guess
    usable: Spec | None  # the same, or else the best that cannot be the model's own error


def _choice(found: Sequence[Lead]) -> _Choice:
    return _Choice(decisive_lead(found), usable_format(found))


def _in_use(audit: Audit, spec: Spec) -> WarningDetail:
    line = as_yaml(audit.spelled_out(spec))
    return WarningDetail(
        INFERRED_READING,
        f"The answers show another coordinate format than was assumed, and are read in it: `read_as: {line}` "
        f"gives {audit.both_scores(spec)}. A `read_as` that you state is never overruled.",
    )


def _doubt(audit: Audit, spec: Spec, cause: str) -> WarningDetail:
    line = as_yaml(audit.spelled_out(spec))
    return WarningDetail(
        FORMAT,
        f"The coordinates fit another format better. Read as {line}: {audit.both_scores(spec)}. That is not "
        f"used, since {cause}. If it is how the model writes, give it `read_as: {line}`; "
        "no request is repeated.",
    )


def _reading(audit: Audit, choice: _Choice, own: Sequence[Lead], fixed_by: str | None) -> Reading:
    reading = Reading(leads=[FormatLead(as_yaml(lead.spec), lead.gain, lead.evidence) for lead in own])
    used = None if fixed_by else choice.usable
    if used is not None:
        reading.read_as = audit.spelled_out(used)
        reading.warnings.append(_in_use(audit, used))
    if choice.best and choice.best.spec != used:
        if used is not None and audit.differs_slightly(choice.best.spec, used):
            return reading  # it gains only by fitting the model's own error
        cause = fixed_by or "the difference may be the model's own error"
        reading.warnings.append(_doubt(audit, choice.best.spec, cause))
    return reading


def choose_readings(runs: Sequence[Answered], fixed_by: str | None = None) -> list[Reading]:
    """For runs of one model and its settings. Their evidence is pooled, so small ones follow the large.

    Only a run whose own answers are decisively against that is read otherwise, as where a model writes its
    points on another scale than its boxes. `fixed_by` says why the runs must stay as they are read.
    """
    audits = list(map(_audit, runs))
    own_leads = [leads([audit]) if audit else [] for audit in audits]
    judged = list(filter(None, audits))
    shared = _choice(leads(judged) if len(judged) > 1 else max(own_leads, key=len))
    readings = []
    for run, audit, found in zip(runs, audits, own_leads, strict=True):
        if audit is None:
            readings.append(Reading())
            continue
        choice = shared
        if len(judged) > 1:
            own = _choice(found)
            tried = len(judged) * (own.best.formats_tried if own.best else 1)
            specs = [each.best.spec if each.best else None for each in (own, shared)]
            if fits_decisively_better(audit, specs[0], specs[1], tried):
                choice = own
        readings.append(_reading(audit, choice, found, _what_fixes_the_format(run) or fixed_by))
    return readings


def read_in(reading: Reading, run: Answered) -> Parsed:
    """The run's answers, as the reading has them. Masks that a segmenter made are not carried over."""
    parsed = dataclasses.replace(run.parsed, reading=reading)
    if reading.read_as is None:
        return parsed
    model = run.model.read_as(reading.read_as)
    strategy = model.strategy_for(run.split, multi_target=run.data.multi_target)
    predictions = list(map(strategy.predict, itertools.cycle(run.samples), parsed.rounds))
    return dataclasses.replace(parsed, predictions=predictions)

"""A run's scores: every metric on every group, with intervals, warnings and the signature."""

import dataclasses
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from refeval.benchmarks.split import Split
from refeval.core import geometry, masks
from refeval.core.errors import UserError
from refeval.core.geometry import Window
from refeval.core.notes import BASELINE, FORMAT
from refeval.core.records import STATUSES, Prediction, Sample, Score
from refeval.core.signature import Signature
from refeval.core.summaries import (
    Case,
    ParseSummary,
    RunResult,
    SampleResult,
    SplitSummary,
    StrategyEffect,
    Usage,
    WarningDetail,
)
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import describe
from refeval.metrics.measurement import Measurement, Metric, over_draws
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.metrics.statistics import group_scores
from refeval.parsing.parser import Parser
from refeval.parsing.tokens import MASK_TOKENS_REMEDY, has_mask_tokens
from refeval.scoring.predictions import Parsed
from refeval.scoring.reading import Answered, choose_readings, read_in
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.warnings import diagnose, protocol_difference
from refeval.strategies.base import AskAgain, Strategy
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
    guessed, count = model.as_first_guessed(), len(predictions)
    parser = guessed.parser(split, multi_target=data.multi_target)
    limits = {name: str(value) for name, value in model.stated_limits.items()}
    return Signature(
        benchmark=data.benchmark,
        partition=data.partition,
        split=data.split,
        data=data.digest,
        task=data.task,
        protocol=split.protocol,
        scorer=split.entry.scorer,
        family=coordinate_format(guessed, parser, predictions),
        read_as=model.inferred_format,
        prompt=parsed.prompt_digest or "none",
        settings=model.settings_digest,
        min_pixels=limits.get("min_pixels"),
        max_pixels=limits.get("max_pixels"),
        fitted=str(parsed.fitted) if parsed.fitted else None,
        ablation=model.ablation,
        strategy=str(model.strategy_for(split, multi_target=data.multi_target)) or None,
        segmenter=model.segmenter,
        min_score=None if parser.min_score is None else str(parser.min_score),
        repeats=str(repeats) if repeats > 1 else None,
        limit=str(split.limit or "none"),
        seed=str(split.seed),
        n=f"{count}/{data.full_size or '?'}",
        partial=is_partial(data, count),
        version=__version__,
    )


_CURVE_THRESHOLDS = [step / 20 for step in range(1, 20)]


def _sample_results(samples: Sequence[Sample], measured: Measurement) -> Iterator[SampleResult]:
    metrics = [metric for metric in measured.metrics if not metric.whole_split_only]
    names = [metric.name for metric in metrics]
    table = np.column_stack([np.where(m.counted, m.combine(m.terms), np.nan) for m in metrics])
    rows = zip(samples, measured.outcomes, measured.headline_metric.terms, table, strict=True)
    for sample, outcome, terms, row in rows:
        values = {
            name: value for name, value in zip(names, row.tolist(), strict=True) if not math.isnan(value)
        }
        yield SampleResult(sample.id, sample.image, outcome, (float(terms[0]), float(terms[1])), values)


@dataclasses.dataclass(frozen=True)
class ScoredRun:
    """A run's result, and all that it was made from."""

    model: ScoredModel
    split: Split
    samples: Sequence[Sample]
    parsed: Parsed
    draws: Sequence[Measurement]
    result: RunResult

    def cases(self) -> Iterator[Case]:
        """For each draw, one a sample."""
        for draw, measured in enumerate(self.draws):
            for number, result in enumerate(_sample_results(self.samples, measured)):
                position = draw * len(self.samples) + number
                *earlier, last = self.parsed.rounds[position]
                prediction = self.parsed.predictions[position]
                yield Case(self.samples[number], last.request, last.answer, prediction, result, draw, earlier)


def _usage(predictions: Sequence[Prediction]) -> Usage:
    tokens = [prediction.tokens for prediction in predictions if prediction.tokens]
    seconds = [prediction.seconds for prediction in predictions if prediction.seconds is not None]
    mean_seconds = sum(seconds) / len(seconds) if seconds else None
    return Usage(sum(pair[0] for pair in tokens), sum(pair[1] for pair in tokens), mean_seconds)


def _curve(measured: Measurement) -> list[tuple[float, float]]:
    overlaps = measured.overlaps
    if overlaps is None or not overlaps.size:
        return []
    return [(threshold, float(np.mean(overlaps >= threshold))) for threshold in _CURVE_THRESHOLDS]


def _pooled_metrics(draws: Sequence[Sequence[Metric]]) -> list[Metric]:
    return list(map(over_draws, zip(*draws, strict=True)))


def _pooled(draws: Sequence[Measurement]) -> Measurement:
    in_groups = draws[0].group_metrics and _pooled_metrics([draw.group_metrics or [] for draw in draws])
    metrics = _pooled_metrics([draw.metrics for draw in draws])
    return dataclasses.replace(draws[0], metrics=metrics, group_metrics=in_groups)


def _with_mean(pooled: Score, values: Sequence[float]) -> Score:
    mean = statistics.fmean(values)
    score = replace(pooled, value=mean, sd=statistics.stdev(values) if len(values) > 1 else None)
    if pooled.ci_low is None or pooled.ci_high is None:
        return score
    return replace(score, ci_low=min(pooled.ci_low, mean), ci_high=max(pooled.ci_high, mean))


def _scores(samples: Sequence[Sample], draws: Sequence[Measurement], seed: int) -> list[Score]:
    """Of several draws, their mean."""
    if len(draws) == 1:
        return list(group_scores(samples, draws[0], seed))
    values = defaultdict(list)
    for measured in draws:
        for score in group_scores(samples, measured, seed):
            values[score.group, score.metric].append(score.value)
    pooled = group_scores(samples, _pooled(draws), seed)
    return [_with_mean(score, values[score.group, score.metric]) for score in pooled]


def _unread(draws: Sequence[Sequence[Prediction]]) -> list[int]:
    return [sum(prediction.status not in ("ok", "abstained") for prediction in draw) for draw in draws]


def _identical_draws(draws: Sequence[Sequence[Prediction]]) -> list[WarningDetail]:
    said = [[(p.text, p.status, p.boxes, p.points, p.mask) for p in draw] for draw in draws]
    if len(draws) == 1 or any(other != said[0] for other in said[1:]):
        return []
    text = (
        f"All {len(draws)} draws gave the same answers, so the scores have no spread. The model is not "
        "sampling: check its temperature, top_k and seed in `generation`."
    )
    return [WarningDetail("identical-draws", text)]


def _notes(
    scores: Sequence[Score], draws: Sequence[Sequence[Prediction]], parsed: Parsed, model: ScoredModel
) -> Iterator[str]:
    if any(score.ci_low is None for score in scores):
        yield "A score that rests on too few images has no interval, since none would hold."
    if len(draws) > 1:
        yield (
            f"Scores are the mean of {len(draws)} draws; counts and outcomes are those of the first. "
            f"Unread answers, by draw: {', '.join(map(str, _unread(draws)))}."
        )
    if redone := _redone(parsed):
        yield f"{redone:,} answers were empty or cut off at first, and were requested again."
    if roomy := _with_more_room(parsed):
        yield f"{roomy:,} answers were given more room than the default limit on their length."
    requests = (rounds[-1].request for rounds in parsed.rounds)
    followed = sum(bool(request and request.follow_ups) for request in requests)
    if followed and model.strategy == AskAgain.name:
        yield f"{followed:,} answers could not be read, so the model was asked once more, as the authors do."


def _redone(parsed: Parsed) -> int:
    answers = ([each.answer for each in rounds if each.answer] for rounds in parsed.rounds)
    return sum(any(a.redo or (a.replaced and not a.is_cut_off) for a in own) for own in answers)


def _with_more_room(parsed: Parsed) -> int:
    return sum(any(each.answer and each.answer.more_room for each in rounds) for rounds in parsed.rounds)


def _is_outside(sample: Sample, window: Window | None) -> bool:
    boxes = sample.boxes or ([box] if sample.mask and (box := masks.bounding_box(sample.mask)) else [])
    return window is not None and bool(boxes) and not any(geometry.iou(box, window) for box in boxes)


def _effect(
    strategy: Strategy, samples: Sequence[Sample], parsed: Parsed, final: Measurement, options: ScoringOptions
) -> StrategyEffect | None:
    """None for masks, since no segmenter has seen the first answers."""
    if strategy.name in ("", AskAgain.name) or options.task not in ("bbox_rec", "point"):
        return None
    read = list(map(strategy.parser.read, parsed.first_answers, samples))
    first, outside = measure(samples, read, options), 0
    for sample, rounds in zip(samples, parsed.rounds, strict=False):
        if len(rounds) > 1:
            looks = strategy.looks(sample, [each.answer for each in rounds if each.answer])
            outside += _is_outside(sample, looks[-1].step.window)
    changes = Counter(
        (was == "hit", now == "hit") for was, now in zip(first.outcomes, final.outcomes, strict=True)
    )
    return StrategyEffect(
        strategy.name,
        first.headline_metric.value,
        fixed=changes[False, True],
        broken=changes[True, False],
        outside=outside if strategy.crops else None,
    )


def _unsent_follow_ups(model: ScoredModel, split: Split, predictions: Sequence[Prediction]) -> Iterator[str]:
    unread = sum(
        prediction.status == "unparsed" and prediction.text is not None for prediction in predictions
    )
    if unread and split.follow_up and model.strategy != AskAgain.name:
        yield (
            f"The benchmark's authors send a second request where they can read no answer. None could be "
            f"sent here, so {unread:,} such answers count as wrong, and the score can be lower than theirs."
        )


def _refuse_mask_tokens(name: str, predictions: Sequence[Prediction]) -> None:
    """Such masks may well be right, so a score that counts them as wrong would mislead."""
    coded = sum(p.status == "unparsed" and has_mask_tokens(p.text) for p in predictions)
    if coded > sum(p.status == "ok" for p in predictions):
        raise UserError(
            f"{name}: {coded:,} of {len(predictions):,} answers are in mask tokens, {MASK_TOKENS_REMEDY}"
        )


def score_run(
    model: ScoredModel,
    split: Split,
    data: SplitSummary,
    samples: Sequence[Sample],
    parsed: Parsed,
    *,
    is_check: bool = False,  # of a score that was given earlier, which is never refused
) -> ScoredRun:
    """Counts and outcomes are those of the first draw. Unless `parsed` has a reading, this run chooses it."""
    if parsed.reading is None:
        run = Answered(model, split, data, samples, parsed)
        (reading,) = choose_readings([run], "the masks are made already" if model.segmenter else None)
        parsed = read_in(reading, run)
    else:
        reading = parsed.reading
    model = model.read_as(reading.read_as)
    options = split.scoring(multi_target=data.multi_target)
    parser = model.parser(split, multi_target=data.multi_target)
    if split.task == "mask" and not is_check:
        _refuse_mask_tokens(model.name, parsed.predictions)
    count = len(samples)
    draws = [parsed.predictions[start : start + count] for start in range(0, len(parsed.predictions), count)]
    measurements = [measure(samples, draw, options) for draw in draws]
    identical = _identical_draws(draws)
    scores = _scores(samples, measurements[:1] if identical else measurements, split.seed)

    predictions, measured = draws[0], measurements[0]
    found = []
    if not model.is_baseline:
        headline = next((s for s in scores if (s.group, s.metric) == ("all", measured.headline)), None)
        min_score = parser.min_score if model.writes_pixels else None
        found = diagnose(
            samples,
            parsed.predictions,
            options,
            headline,
            min_score=min_score,
            was_requested=model.sends_requests,
            longest=max((answer.completion_tokens or 0 for answer in parsed.answers if answer), default=0),
        )
    if any(detail.code == FORMAT for detail in reading.warnings):  # that explains a low score
        found = [detail for detail in found if detail.code != BASELINE]
    if model.ablation:  # these are what it is expected to do
        found = [detail for detail in found if detail.code not in (BASELINE, "same-answer")]
    difference = protocol_difference(
        samples, predictions, options, measured, parser, split.setup, was_requested=model.sends_requests
    )
    details = [*reading.warnings, *found, *identical, *difference]
    effect = _effect(
        model.strategy_for(split, multi_target=data.multi_target), samples, parsed, measured, options
    )
    statuses = Counter(prediction.status for prediction in predictions)
    result = RunResult(
        model=model.name,
        data=data,
        protocol=options.protocol,
        family=coordinate_format(model, parser, predictions),
        template=parsed.summary.template,
        served_models=parsed.summary.served_models,
        urls=parsed.summary.urls,
        signature=str(signature(model, split, data, parsed.summary, predictions, repeats=len(draws))),
        partial=is_partial(data, count),
        headline=measured.headline,
        scores=scores,
        counts={"samples": count, **{status: statuses[status] for status in STATUSES}},
        outcomes=dict(Counter(measured.outcomes).most_common()),
        curve=_curve(measured),
        usage=_usage(parsed.predictions),
        warnings=[
            *(detail.text for detail in details),
            *_unsent_follow_ups(model, split, predictions),
            *parsed.summary.warnings,
            *data.warnings,
        ],
        notes=[
            *measured.notes,
            *_notes(scores, draws, parsed, model),
            *([f"{model.name}: {effect}"] if effect else []),
        ],
        redone=_redone(parsed),
        effect=effect,
        more_room=_with_more_room(parsed),
        repeats=len(draws),
        warning_details=details,
        format_leads=reading.leads,
        unread=_unread(draws) if len(draws) > 1 else [],
    )
    return ScoredRun(model, split, samples, parsed, measurements, result)

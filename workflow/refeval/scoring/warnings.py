"""Warnings about a run. They may use the truth, and change no score."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from refeval.backends.faults import FULL_CONTEXT, THINKING_OFF, more_tokens
from refeval.benchmarks.base import TaskSetup
from refeval.core import geometry, limits, masks
from refeval.core.errors import excerpt, first_few
from refeval.core.geometry import Box
from refeval.core.notes import BASELINE, COPIED_TRUTH
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Answer, Prediction, Sample, Score
from refeval.core.summaries import WarningDetail
from refeval.core.tasks import CAPTION_TASKS
from refeval.metrics.measurement import Measurement, Metric
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.parsing.official import OfficialParser
from refeval.parsing.parser import Parser
from refeval.scoring.audit import baseline_score, percent

# Signs that a low score is the set-up's fault, and not the model's. Each answer counts under one cause.

_NOTABLE_SHARE = 0.05
_MANY_LABELS = 0.2
_SAME_BOX_SHARE = 0.9
_FEWEST_TO_JUDGE = 5


def counted(code: str, count: int, total: int, text: str, *, ids: str = "") -> WarningDetail:
    """A warning that starts "3 of 40". In `text`, {ids} marks the place of the ids, which are one run's."""
    own, general = (text.replace(" {ids}", part, 1) if ids else text for part in (f" (ids {ids})", ""))
    return WarningDetail(code, f"{count:,} of {total:,} {own}", count, total, general)


def _is_empty(prediction: Prediction) -> bool:
    return not ((prediction.text or "").strip() or prediction.boxes or prediction.points or prediction.mask)


def _cause_of_loss(prediction: Prediction, options: ScoringOptions, *, was_requested: bool) -> str | None:
    """Why all or a part of the answer could not be read."""
    if prediction.status != "unparsed":
        # One box or point is whole once it is read, whatever was to follow. A list or a caption is not.
        is_one_shape = options.task in ("bbox_rec", "point") and not options.multi_target
        return "cut-off" if prediction.cut_off and prediction.status == "ok" and not is_one_shape else None
    if prediction.cut_off:
        return "cut-off"
    if prediction.only_reasoning:
        return "only-reasoning"
    if len(prediction.text or "") >= limits.ANSWER_CHARACTERS:
        return "endless"
    return "empty" if was_requested and _is_empty(prediction) else "unparsed"


def _unparsed(unparsed: Sequence[Prediction], total: int, task: str) -> WarningDetail:
    text = "answers are unparsed."
    if example := next((p.text for p in unparsed if p.text), None):
        text += f" One of them: {excerpt(example, 100)}."
    if task == "mask" and any(p.boxes or p.points for p in unparsed):
        return counted(
            "no-mask",
            len(unparsed),
            total,
            f"{text} They hold boxes or points but no mask: name a `segmenter`.",
        )
    if any(p.points or p.mask for p in unparsed):
        text += f" They hold another kind of shape than {task} scores: check the task."
        return counted("other-shape", len(unparsed), total, text)
    return counted("unparsed", len(unparsed), total, text)


def _cut_off(
    cut_off: Sequence[Prediction], total: int, *, was_requested: bool, longest: int
) -> Iterator[WarningDetail]:
    remedy = f"{more_tokens(longest)}; only the cut-off requests are repeated."
    if not was_requested:
        remedy = "Ask the model again with a higher `max_tokens`."
    if 2 * sum(p.full_context for p in cut_off) > len(cut_off):
        remedy = FULL_CONTEXT
    if any(p.only_reasoning or (was_requested and _is_empty(p)) for p in cut_off):
        text = (
            f"answers were cut off, since the model spent its token budget on thinking. {remedy} "
            f"Or turn thinking off, with {THINKING_OFF}."
        )
        yield counted("cut-off", len(cut_off), total, text)
    elif cut_off:
        yield counted("cut-off", len(cut_off), total, f"answers were cut off. {remedy}")


def _unreadable(
    predictions: Sequence[Prediction], options: ScoringOptions, *, was_requested: bool, longest: int
) -> Iterator[WarningDetail]:
    total, lost = len(predictions), dict[str | None, list[Prediction]]()
    for prediction in predictions:
        lost.setdefault(_cause_of_loss(prediction, options, was_requested=was_requested), []).append(
            prediction
        )
    if len(lost.get("unparsed", ())) >= _NOTABLE_SHARE * total:
        yield _unparsed(lost["unparsed"], total, options.task)
    yield from _cut_off(lost.get("cut-off", ()), total, was_requested=was_requested, longest=longest)
    texts = {
        "only-reasoning": "answers are unparsed, since the server gave all of their text as reasoning, "
        f"which is never scored. Turn thinking off, with {THINKING_OFF}, or serve the model with a "
        "reasoning parser and chat template that fit it.",
        "empty": "answers are empty, and so unparsed. If the server was at fault, `redo: [empty]` repeats "
        "only those requests.",
        "endless": f"answers are past the limit of {limits.ANSWER_CHARACTERS:,} characters, and are "
        "unparsed.",
    }
    yield from (counted(code, len(lost[code]), total, text) for code, text in texts.items() if code in lost)


def answer_warnings(
    predictions: Sequence[Prediction], options: ScoringOptions, *, was_requested: bool, longest: int
) -> Iterator[WarningDetail]:
    """About the answers that are absent, or could not be read."""
    total = len(predictions)
    if failed := [p for p in predictions if p.status == "failed"]:
        text = (
            "requests failed and are scored as wrong; a run without `allow_failed` sends them again. "
            f"One cause: {failed[0].text}"
        )
        yield counted("failed", len(failed), total, text)
    if missing := [p.id for p in predictions if p.status == "missing"]:
        text = (
            "samples are missing from the predictions {ids}. If the file is meant to cover a part, use "
            "`refeval score --only-predicted`."
        )
        yield counted("missing", len(missing), total, text, ids=first_few(missing))
    if inverted := [p.id for p in predictions if any(map(geometry.is_inverted, p.boxes))]:
        text = "answers hold an inverted box {ids}, which scores 0."
        if len(inverted) >= total / 10:  # fewer are the model's own slips
            text += (
                " Boxes are x1, y1, x2, y2; are these x, y, width, height (`read_as: {box_format: xywh}`)?"
            )
        yield counted("inverted", len(inverted), total, text, ids=first_few(list(dict.fromkeys(inverted))))
    yield from _unreadable(predictions, options, was_requested=was_requested, longest=longest)


def _places(sample: Sample, prediction: Prediction) -> set[object]:
    """The first shape, in pixels and in fractions of the image."""
    numbers = (prediction.boxes or prediction.points)[0]
    sides = (sample.size or (1, 1)) * 2
    return {numbers, ("fractions", *(round(n / side, 3) for n, side in zip(numbers, sides, strict=False)))}


def sameness_warnings(
    samples: Sequence[Sample], predictions: Sequence[Prediction], min_score: float | None
) -> Iterator[WarningDetail]:
    """About one answer for everything. `min_score` is given for a model that abstains only by that cut."""
    pairs = [(s, p) for s, p in zip(samples, predictions, strict=True) if p.boxes or p.points]
    if len({sample.boxes for sample, _ in pairs}) >= _FEWEST_TO_JUDGE:
        count = Counter(place for pair in pairs for place in _places(*pair)).most_common(1)[0][1]
        if count >= _SAME_BOX_SHARE * len(pairs):
            text = (
                "answers give the same box or point, whatever was asked. The model may not be getting the "
                "image, or may be copying the prompt."
            )
            yield counted("same-answer", count, len(pairs), text)
    abstained = sum(prediction.status == "abstained" for prediction in predictions)
    if min_score is not None and abstained >= _SAME_BOX_SHARE * len(samples):
        text = f"answers have no box with a score of {min_score} or more. Lower `min_score`."
        yield counted("min-score", abstained, len(samples), text)


def unknown_labels(samples: Sequence[Sample], predictions: Sequence[Prediction]) -> Iterator[WarningDetail]:
    pairs = list(zip(samples, predictions, strict=True))
    unknown = Counter(label for s, p in pairs for label in p.labels if label not in s.classes)
    total = sum(len(prediction.labels) for prediction in predictions)
    if unknown.total() > _MANY_LABELS * total:
        commonest = first_few([label or "no label" for label, _ in unknown.most_common()])
        text = (
            "boxes have a label that is none of the classes {ids}, so they have no part in AP. "
            "A label must be a class's name."
        )
        detail = counted("unknown-labels", unknown.total(), total, text, ids=commonest)
        yield replace(detail, text=detail.text.replace(" (ids ", " (", 1))


def baseline_warning(
    predictions: Sequence[Prediction], headline: Score, floor: float
) -> Iterator[WarningDetail]:
    """Silent where most answers were not read, since that has a warning of its own."""
    read = sum(prediction.status in ("ok", "abstained") for prediction in predictions)
    if read >= max(_FEWEST_TO_JUDGE, len(predictions) / 2) and headline.value <= floor:
        yield WarningDetail(
            BASELINE,
            f"{headline.metric} {percent(headline.value)} is no better than the baseline's {percent(floor)}, "
            "which never looks at the image. Check the family, the prompt and the split.",
        )


# Noticing that the predictions are the truth itself, or the truth is the model's own output.

_NEARLY_ALL = 0.9
_FEWEST_TARGETS = 5
_FEWEST_IF_ROUNDED = 50  # a model may well find a few plain targets to the pixel
_FEWEST_IF_FAULTLESS = 200  # for a model that could be exact: it chooses among boxes, or is shown rectangles
_EXACT = 0.006  # pixels; files often hold two decimals
_SAME_MASK = 0.999

Shape = tuple[float, ...]


def _same(first: Sequence[Shape], second: Sequence[Shape], tolerance: float) -> bool:
    def is_close(one: Shape, other: Shape) -> bool:
        return all(abs(a - b) <= tolerance for a, b in zip(one, other, strict=True))

    return len(first) == len(second) and all(any(is_close(one, other) for one in first) for other in second)


def _rounding(sample: Sample) -> float:
    """What is lost in whole pixels, or in thousandths of the image."""
    return max(0.5, max(sample.size or (0,)) / 2000) + _EXACT


def _words(caption: str) -> str:
    return " ".join(caption.lower().split()).rstrip(". ")


def _equals_truth(sample: Sample, prediction: Prediction, task: str, tolerance: float) -> bool:
    if task in CAPTION_TASKS:
        return _words(prediction.caption or "") in map(_words, sample.references)
    if task == "mask":
        shared, union = (
            masks.overlap(prediction.mask, sample.mask) if prediction.mask and sample.mask else (0, 1)
        )
        return shared >= _SAME_MASK * max(union, 1)
    if task == "point":
        return _same(prediction.points, list(map(geometry.centre, sample.boxes)), tolerance)
    return _same(prediction.boxes, sample.boxes, tolerance)


def _chooses_among_targets(samples: Sequence[Sample], misses: Sequence[tuple[Sample, Prediction]]) -> bool:
    """A model that picks among labelled objects is exact when right. When wrong, it has picked another."""
    objects: dict[str, set[Box]] = {}
    for sample in samples:
        objects.setdefault(sample.image, set()).update(sample.boxes, sample.candidates)

    def is_labelled(sample: Sample, prediction: Prediction) -> bool:
        shapes: Sequence[Shape] = prediction.boxes or prediction.points
        if not shapes and prediction.mask:
            shapes = [masks.bounding_box(prediction.mask)]
        known = [
            box if len(shape) == 4 else geometry.centre(box)
            for shape in shapes[:1]
            for box in objects[sample.image]
        ]
        return any(_same(shapes[:1], [other], 2 * _rounding(sample)) for other in known)

    picked = sum(is_labelled(*miss) for miss in misses)
    return picked > 0 and picked >= len(misses) / 4


def _is_off_the_pixel_grid(sample: Sample) -> bool:
    return any(abs(number - round(number)) > _EXACT for box in sample.boxes for number in box)


def copied_truth(
    samples: Sequence[Sample], predictions: Sequence[Prediction], task: str, *, was_requested: bool
) -> Iterator[WarningDetail]:
    """A requested answer cannot be the truth, but the truth of a user's benchmark can be an old answer."""
    pairs = [(s, p) for s, p in zip(samples, predictions, strict=True) if p.status == "ok" and not s.absent]
    targets = min(
        len({(s.boxes, s.mask, s.references) for s, _ in pairs}),
        len({(s.image, s.expression) for s, _ in pairs}),
    )
    fewest = _FEWEST_TARGETS
    if was_requested and not (task == "bbox_rec" and any(_is_off_the_pixel_grid(s) for s, _ in pairs)):
        fewest = _FEWEST_IF_FAULTLESS
    if targets < fewest:
        return
    misses = []
    for sample, prediction in pairs:
        may_be_rounded = not was_requested and (prediction.text is None or targets >= _FEWEST_IF_ROUNDED)
        if not _equals_truth(sample, prediction, task, _rounding(sample) if may_be_rounded else _EXACT):
            misses.append((sample, prediction))
            if len(misses) > (1 - _NEARLY_ALL) * len(pairs) + 1e-9:
                return
    has_candidates = any(sample.candidates for sample in samples)
    if _chooses_among_targets(samples, misses) or (has_candidates and targets < _FEWEST_IF_FAULTLESS):
        return
    cause = (
        "The benchmark's truth may be this model's own output: check where it came from."
        if was_requested
        else "The file's truth may have been read as its predictions, or the benchmark made from them: check "
        "which column holds which."
    )
    text = f"predictions equal the truth, which a model's hardly ever do. {cause}"
    yield counted(COPIED_TRUTH, len(pairs) - len(misses), len(pairs), text)


# All of a run's warnings, in the order in which they are shown.


def _read_again(parser: Parser, sample: Sample, prediction: Prediction) -> Prediction:
    if prediction.status in ("failed", "missing"):
        return prediction
    was_lost = prediction.cut_off and prediction.status == "unparsed"
    finish_reason = "length" if was_lost else None if prediction.cut_off else "stop"
    return parser.read(Answer(text=prediction.text, finish_reason=finish_reason), sample)


def _stated(metric: Metric) -> str:
    if math.isnan(metric.value):
        return f"{metric.name} has no value"
    return f"{metric.name} is " + (
        f"{metric.value:,.0f} {metric.unit}" if metric.unit else percent(metric.value)
    )


def _as_the_other_reads(
    samples: Sequence[Sample], predictions: Sequence[Prediction], parser: Parser, authors: OfficialParser
) -> list[Prediction] | None:
    """None where that cannot be told: given geometry that the authors' parser has moved is lost."""
    other = dataclasses.replace(parser, official=None if parser.official else authors)
    read = []
    for sample, prediction in zip(samples, predictions, strict=True):
        if prediction.text is not None:
            read.append(_read_again(other, sample, prediction))
        elif authors.adjust and parser.official and prediction.status in ("ok", "abstained"):
            return None
        elif authors.adjust and prediction.status == "ok":
            read.append(authors.adjust(prediction, sample))
        else:
            read.append(prediction)
    return read


def protocol_difference(
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
    options: ScoringOptions,
    measured: Measurement,
    parser: Parser,
    setup: TaskSetup,
    *,
    was_requested: bool,
) -> Iterator[WarningDetail]:
    other, authors = PROTOCOLS[options.protocol].counterpart, setup.official_parser
    if other is None or options.task in CAPTION_TASKS:
        return
    if authors is None:
        read = None if all(p.status == "ok" for p in predictions) else predictions
    else:  # with its own prompt, the other protocol would have had other answers to read
        is_asked_alike = not (was_requested and setup.official_prompts)
        read = _as_the_other_reads(samples, predictions, parser, authors) if is_asked_alike else None
    if read is None:
        return
    theirs = measure(samples, read, dataclasses.replace(options, protocol=other))
    cause = "read and count" if authors else "count missing, unreadable and empty"
    changes = [
        _stated(its)
        for ours, its in zip(measured.metrics, theirs.metrics, strict=True)
        if not np.array_equal(ours.value, its.value, equal_nan=True)
    ]
    if changes:
        yield WarningDetail(
            "protocols",
            f"Protocols standard and official differ here, in how they {cause} answers. "
            f"Under {other}, {', '.join(changes[:4])}.",
        )


def diagnose(
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
    options: ScoringOptions,
    headline: Score | None,
    *,
    min_score: float | None,
    was_requested: bool,
    longest: int,
) -> list[WarningDetail]:
    """`predictions` are those of all draws, and `longest` is the most tokens that an answer took.

    `min_score` is as for `sameness_warnings`.
    """
    repeated = [*samples] * (len(predictions) // len(samples))
    warnings = list(copied_truth(repeated, predictions, options.task, was_requested=was_requested))
    warnings += answer_warnings(predictions, options, was_requested=was_requested, longest=longest)
    warnings += unknown_labels(repeated, predictions)
    warnings += sameness_warnings(repeated, predictions, min_score)
    if options.task in CAPTION_TASKS and len(samples) == 1:
        text = "CIDEr is 0 on a single sample, whatever the caption: it weighs words by their rarity."
        warnings.append(WarningDetail("single-caption", text))
    if headline and (floor := baseline_score(samples, options)) is not None:
        warnings += baseline_warning(predictions, headline, floor)
    return warnings

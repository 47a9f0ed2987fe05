"""Signs that a low score is the set-up's fault, and not the model's. Each answer counts under one cause."""

from collections import Counter
from collections.abc import Iterator, Sequence

from refeval.core import geometry, images, limits
from refeval.core.errors import excerpt, first_few
from refeval.core.records import Prediction, Sample
from refeval.core.summaries import WarningDetail
from refeval.diagnostics.wording import BASELINE, counted, percent
from refeval.families import DEFAULT_FAMILY, get_family
from refeval.metrics.boxes import always_absent, whole_image
from refeval.metrics.measurement import Metric
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.parsing.parser import Parser

_NOTABLE_SHARE = 0.05
_SAME_BOX_SHARE = 0.9
_FEWEST_TO_JUDGE = 5
_THINKING_OFF = (
    "`reasoning_effort: none` or `chat_template_kwargs: {enable_thinking: false}` under `extra_body`"
)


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


def _cut_off(cut_off: Sequence[Prediction], total: int, *, was_requested: bool) -> Iterator[WarningDetail]:
    remedy = "Raise `max_tokens` under `generation`"
    remedy += "; only the cut-off requests are repeated." if was_requested else "."
    if any(p.only_reasoning or (was_requested and _is_empty(p)) for p in cut_off):
        text = (
            f"answers were cut off, since the model spent its token budget on thinking. {remedy} "
            f"Or turn thinking off, with {_THINKING_OFF}."
        )
        yield counted("cut-off", len(cut_off), total, text)
    elif len(cut_off) >= _NOTABLE_SHARE * total:
        yield counted("cut-off", len(cut_off), total, f"answers were cut off. {remedy}")


def _unreadable(
    predictions: Sequence[Prediction], options: ScoringOptions, *, was_requested: bool
) -> Iterator[WarningDetail]:
    total, lost = len(predictions), dict[str | None, list[Prediction]]()
    for prediction in predictions:
        lost.setdefault(_cause_of_loss(prediction, options, was_requested=was_requested), []).append(
            prediction
        )
    if len(lost.get("unparsed", ())) >= _NOTABLE_SHARE * total:
        yield _unparsed(lost["unparsed"], total, options.task)
    yield from _cut_off(lost.get("cut-off", ()), total, was_requested=was_requested)
    texts = {
        "only-reasoning": "answers are unparsed, since the server gave all of their text as reasoning, "
        f"which is never scored. Turn thinking off, with {_THINKING_OFF}, or serve the model with a "
        "reasoning parser and chat template that fit it.",
        "empty": "answers are empty, and so unparsed. If the server was at fault, `--redo empty` repeats "
        "only those requests.",
        "endless": f"answers are past the limit of {limits.ANSWER_CHARACTERS:,} characters, and are "
        "unparsed.",
    }
    yield from (counted(code, len(lost[code]), total, text) for code, text in texts.items() if code in lost)


def answer_warnings(
    predictions: Sequence[Prediction], options: ScoringOptions, *, was_requested: bool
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
            text += " Boxes are x1, y1, x2, y2; are these x, y, width, height?"
        yield counted("inverted", len(inverted), total, text, ids=first_few(inverted))
    yield from _unreadable(predictions, options, was_requested=was_requested)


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


def baseline_score(samples: Sequence[Sample], options: ScoringOptions) -> float | None:
    """The better baseline's headline score, where it can be had without the images."""
    parser = Parser(family=get_family(DEFAULT_FAMILY), task=options.task)
    baselines = []
    if any(sample.absent for sample in samples):
        baselines.append(always_absent)
    if all(sample.absent or images.known_size(sample) for sample in samples):
        baselines.append(whole_image)
    answered = ([parser.read(answer(s, options.task), s) for s in samples] for answer in baselines)
    return max(
        (measure(samples, predictions, options).headline_metric.value for predictions in answered),
        default=None,
    )


def baseline_warning(
    predictions: Sequence[Prediction], headline: Metric, floor: float
) -> Iterator[WarningDetail]:
    """Silent where most answers were not read, since that has a warning of its own."""
    read = sum(prediction.status in ("ok", "abstained") for prediction in predictions)
    if read >= max(_FEWEST_TO_JUDGE, len(predictions) / 2) and headline.value <= floor:
        yield WarningDetail(
            BASELINE,
            f"{headline.name} {percent(headline.value)} is no better than the baseline's {percent(floor)}, "
            "which never looks at the image. Check the family, the prompt and the split.",
        )

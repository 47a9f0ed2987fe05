"""Looking for a scale, axis order and frame that fit a run's answers better. It changes no score."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from refeval.core import images
from refeval.core.geometry import Box
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.summaries import FormatLead, ImageGain
from refeval.families import coordinate_formats, get_family, sent_size
from refeval.families.formats import own_syntax
from refeval.metrics.boxes import chosen_box, chosen_point, scored_points
from refeval.metrics.measurement import Floats, Measurement
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.parsing.parser import Parser
from refeval.scoring.evidence import DECISIVE, evidence, percent
from refeval.scoring.format_fitting import Fit, Shapes, estimate_formats, standard_errors_ahead

Spec = str | Mapping[str, Any]
_Item = TypeVar("_Item")

_SAMPLES_JUDGED = 2000
_MOST_SHAPES = 8  # of one answer
_IMAGES_KEPT = 100  # of a lead, for pooling
_MOST_LEADS = 3
_FEWEST_TO_ESTIMATE_FROM = 4
_VALUES_OF_A_FIELD = 30  # about how many distinct formats an estimated field stands for
_LEAST_HIT_SHARE = 0.05
_LEAST_GAIN = 0.02
# A wrong pixel limit may ruin a few sizes of image and spare the rest. That is told from a smaller loss.
_LEAST_LOCAL_GAIN, _RUINOUS = 0.005, 0.1
_WORTH_POOLING = -math.log(0.1)  # evidence, before the allowance for the formats tried
_ALL_BUT_EQUAL = 0.003
_AS_WRITTEN: dict[str, Any] = {"scale": "pixel", "frame": "original", "order": "xy", "offset": 0}


def as_yaml(spec: Spec) -> str:
    return spec if isinstance(spec, str) else "{" + ", ".join(f"{k}: {v}" for k, v in spec.items()) + "}"


def _spread(items: list[_Item], most: int) -> list[_Item]:
    return items if len(items) <= most else [items[n * len(items) // most] for n in range(most)]


def read_again(parser: Parser, sample: Sample, prediction: Prediction) -> Prediction:
    if prediction.status in ("failed", "missing") or (prediction.text is None and prediction.status != "ok"):
        return prediction
    if prediction.text is not None:
        was_lost = prediction.cut_off and prediction.status == "unparsed"
        finish_reason = "length" if was_lost else None if prediction.cut_off else "stop"
        return parser.read(Answer(text=prediction.text, finish_reason=finish_reason), sample)
    points = None if prediction.boxes else prediction.points
    return parser.read(Answer(boxes=prediction.boxes, points=points, scores=prediction.scores), sample)


class _Candidate(NamedTuple):
    spec: Spec
    fit: Fit
    estimated: tuple[str, ...] = ()


def _ranked(listed: list[_Candidate], estimated: list[_Candidate]) -> list[_Candidate]:
    """Best first. An estimate can always fit a little better, so it must clearly beat all simpler formats."""

    def closeness(candidate: _Candidate) -> float:
        return float(candidate.fit.closeness.mean())

    def beats(first: _Candidate, second: _Candidate) -> bool:
        is_sure = standard_errors_ahead(first.fit.closeness, second.fit.closeness) > 2
        return is_sure and closeness(first) > closeness(second) + _ALL_BUT_EQUAL

    # Of formats that differ only by rounding, the best known comes first.
    top = max(map(closeness, listed)) - _ALL_BUT_EQUAL
    ranked = sorted(listed, key=lambda candidate: -min(closeness(candidate), top))
    for candidate in sorted(estimated, key=lambda c: (len(c.estimated), -closeness(c))):
        if beats(candidate, ranked[0]):
            ranked.insert(0, candidate)
    distinct = {candidate.fit.closeness.tobytes(): None for candidate in ranked}
    return [
        next(c for c in ranked if c.fit.closeness.tobytes() == fit) for fit in list(distinct)[:_MOST_LEADS]
    ]


def _explains_many(fit: Fit, as_written: Sequence[list[Box]]) -> bool:
    """Some scale puts any one answer on its target, however often the model repeats it."""
    different = {shapes[0] for shapes, hit in zip(as_written, fit.hits, strict=True) if hit}
    return len(different) >= _FEWEST_TO_ESTIMATE_FROM


def _is_worth_telling(other: Fit, now: Fit) -> bool:
    gains = other.score - now.score
    moved = np.abs(other.closeness - now.closeness) > 1e-9
    is_local = gains.mean() >= _LEAST_LOCAL_GAIN and gains[moved].mean() >= _RUINOUS
    return bool(other.hits.mean() >= _LEAST_HIT_SHARE and (gains.mean() >= _LEAST_GAIN or is_local))


@dataclass(frozen=True)
class Audit:
    samples: Sequence[Sample]
    predictions: Sequence[Prediction]
    parser: Parser
    options: ScoringOptions
    measured: Measurement
    floor: float | None  # the baseline's headline score
    pixel_limits: Mapping[str, Any]  # of the model's entry, which `read_as` inherits

    def _shapes_of(self, prediction: Prediction) -> list[Box]:
        several = self.options.multi_target and prediction.status == "ok"
        if self.options.task == "point":
            points = scored_points(prediction) if several else filter(None, [chosen_point(prediction)])
            return [(x, y, x, y) for x, y in points if not math.isnan(x)][:_MOST_SHAPES]
        return list(prediction.boxes[:_MOST_SHAPES] if several else filter(None, [chosen_box(prediction)]))

    def _cases(self) -> list[tuple[Sample, list[Box], list[Box]]]:
        """Samples with their shapes, as the model wrote them and as they were read."""
        family = dataclasses.replace(self.parser.family, **_AS_WRITTEN)
        verbatim = dataclasses.replace(
            self.parser, family=family, has_read_as=True, sent_as=None, official=None
        )
        # Given boxes that `read_as` has moved are no longer what the model wrote.
        pairs = [
            (sample, prediction)
            for sample, prediction in zip(self.samples, self.predictions, strict=True)
            if sample.boxes
            and (prediction.text or (prediction.status == "ok" and not self.parser.has_read_as))
        ]
        return [
            (sample, written, self._shapes_of(prediction))
            for sample, prediction in _spread(pairs, _SAMPLES_JUDGED)
            if images.known_size(sample)
            and (written := self._shapes_of(read_again(verbatim, sample, prediction)))
        ]

    def _spelled_out(self, spec: Spec) -> Spec:
        """With the limits that the entry's own would otherwise replace."""
        family = get_family(spec)
        if not self.pixel_limits or family.frame != "resized":
            return spec
        fields = {"base": spec} if isinstance(spec, str) else spec
        return {**fields, **{limit: getattr(family, limit) for limit in ("min_pixels", "max_pixels")}}

    def _score_changes(self, spec: Spec) -> str | None:
        """What `read_as` would really give, by the run's own parser and scorer. None if it is no better."""
        parser = dataclasses.replace(self.parser, family=get_family(spec), has_read_as=True)
        again = [read_again(parser, s, p) for s, p in zip(self.samples, self.predictions, strict=True)]
        other = measure(self.samples, again, self.options)
        headline = other.headline_metric.value
        if self.floor is not None and not self.options.multi_target and headline <= self.floor:
            return None  # any large box in the middle would do as well
        changes = {
            before.name: (after.value, before.value)
            for before, after in zip(self.measured.metrics, other.metrics, strict=True)
            if before.name in (self.measured.headline, "ACC@0.9")
        }
        if max(after - before for after, before in changes.values()) < _LEAST_LOCAL_GAIN:
            return None
        return (
            ", and ".join(
                f"{name} {percent(new)} against {percent(old)}" for name, (new, old) in changes.items()
            )
            + " as configured"
        )

    def leads(self) -> list[FormatLead]:
        """The formats that fit better, best first. One that is not decisive may be so over several splits."""
        cases = self._cases()
        if not cases:
            return []
        samples, as_written, as_read = zip(*cases, strict=True)
        sizes = list(map(images.sample_size, samples))
        sent = [sent_size(self.parser.sent_as, size) for size in sizes] if self.parser.sent_as else sizes
        are_points = self.options.task == "point"
        shapes = Shapes(samples, as_written, sizes, sent, are_points=are_points)
        now = Shapes(samples, as_read, sizes, sizes, are_points=are_points).fit(get_family("generic-pixel"))

        family = self.parser.family
        syntax = own_syntax(family, self.options.task)
        listed = [
            _Candidate(spec, shapes.fit(get_family(spec)))
            for spec in coordinate_formats(family, self.options.task)
        ]
        estimated = [
            _Candidate(found.spec, shapes.fit(get_family(found.spec)), found.estimated)
            for found in estimate_formats(shapes, float(now.closeness.mean()), syntax)
        ]
        estimated = [found for found in estimated if _explains_many(found.fit, as_written)]
        leads = []
        for candidate in _ranked(listed, estimated):
            if not _is_worth_telling(candidate.fit, now):
                continue
            gains = candidate.fit.score - now.score
            by_image = _by_image(samples, [gains, candidate.fit.hits * (1 - now.near), shapes.chance()])
            tried = len(listed) * _VALUES_OF_A_FIELD ** len(candidate.estimated)
            found = evidence(by_image.values(), tried)
            spec = self._spelled_out(candidate.spec)
            if found + math.log(tried) >= _WORTH_POOLING and (scores := self._score_changes(spec)):
                kept = dict(_spread(list(by_image.items()), _IMAGES_KEPT))
                leads.append(FormatLead(as_yaml(spec), scores, float(gains.mean()), found, tried, kept))
        return leads


def _by_image(samples: Sequence[Sample], columns: list[Floats]) -> dict[str, ImageGain]:
    names, index = np.unique([sample.image for sample in samples], return_inverse=True)
    means = np.column_stack([np.bincount(index, column) / np.bincount(index) for column in columns])
    targets = Counter(image for image, _ in {(sample.image, sample.boxes) for sample in samples})
    rows = zip(names.tolist(), means.round(3).tolist(), strict=True)
    return {name: ImageGain(gain, rescued, chance, targets[name]) for name, (gain, rescued, chance) in rows}


def decisive_lead(leads: Sequence[FormatLead]) -> FormatLead | None:
    """The best format, once any of them shows that the configured one is wrong."""
    return leads[0] if any(lead.evidence >= DECISIVE for lead in leads) else None

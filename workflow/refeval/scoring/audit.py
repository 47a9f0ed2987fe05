"""Looking for a coordinate format that fits whole runs' answers better than the one they are read in."""

import dataclasses
import json
import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from refeval.core import geometry, images, masks
from refeval.core.geometry import Box
from refeval.core.records import Answer, Prediction, Sample
from refeval.families import DEFAULT_FAMILY, Family, Spec, coordinate_formats, get_family
from refeval.families.formats import own_syntax
from refeval.metrics import SCORERS
from refeval.metrics.boxes import always_absent, chosen_point, scored_points, whole_image
from refeval.metrics.scorer import ScoringOptions, measure
from refeval.parsing.parser import Parser
from refeval.parsing.raw_shapes import RawShapes
from refeval.scoring.evidence import DECISIVE, ImageGain, evidence
from refeval.scoring.format_fitting import Estimate, Fit, Shapes, estimate_formats, standard_errors_ahead

_SAMPLES_JUDGED = 2000  # of one run
_MOST_SHAPES = 8  # of one answer
_MOST_LEADS = 3
_FEWEST_TO_ESTIMATE_FROM = 4
_VALUES_OF_A_FIELD = 30  # about how many distinct formats an estimated field stands for
_LEAST_HIT_SHARE = 0.05
_LEAST_GAIN = 0.02
# A wrong pixel limit may ruin a few sizes of image and spare the rest. That is told from a smaller loss.
_LEAST_LOCAL_GAIN, _RUINOUS = 0.005, 0.1
_WORTH_POOLING = -math.log(0.1)  # evidence, before the allowance for the formats tried
_ALL_BUT_EQUAL = 0.003
_BIAS = math.log(1.1)  # a model's own numbers may all be too large or too small by this much
_ALIKE = 0.02  # the spread of zooms that differ only by rounding to cells
_AS_WRITTEN: dict[str, Any] = {
    "scale": "pixel",
    "frame": "original",
    "order": "xy",
    "offset": 0,
    "box_format": "xyxy",
}
_OTHER_BOX_FORMATS = ("xywh", "cxcywh", "xxyy", "reversed")
_MANY_INVERTED = 0.1  # fewer are the model's own slips


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def as_yaml(spec: Spec) -> str:
    return spec if isinstance(spec, str) else "{" + ", ".join(f"{k}: {v}" for k, v in spec.items()) + "}"


@lru_cache(maxsize=1024)
def _family_in(text: str) -> Family:
    return get_family(json.loads(text))


def _tried_family(spec: Spec) -> Family:
    """The same formats are tried on every run."""
    return _family_in(json.dumps(spec))


def _with_fields(spec: Spec, fields: Mapping[str, Any]) -> str | dict[str, Any]:
    if isinstance(spec, str):
        return {"base": spec, **fields} if fields else spec
    return {**spec, **fields}


def baseline_score(samples: Sequence[Sample], options: ScoringOptions) -> float | None:
    """The better baseline's headline score, for boxes and points, where it can be had without the images."""
    if options.task not in ("bbox_rec", "point"):
        return None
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


def _with_boxes(sample: Sample) -> Sample:
    if sample.boxes or not sample.mask or not masks.area(sample.mask):
        return sample
    return replace(sample, boxes=(masks.bounding_box(sample.mask),))


def _has_coordinates(answer: Answer | None) -> bool:
    """A mask that is given as such is the same in any format."""
    if answer is None or answer.mask or answer.polygons:
        return False
    return bool(answer.text or answer.boxes or answer.points)


class _Case(NamedTuple):
    sample: Sample
    answer: Answer
    prediction: Prediction
    written: list[Box]  # the shapes, in the model's own numbers

    @property
    def is_text(self) -> bool:
        return not (self.answer.boxes or self.answer.points)


class Audit:
    """One run's answers beside their targets. Where a method takes a format, None is the parser's own."""

    def __init__(
        self,
        samples: Sequence[Sample],
        answers: Sequence[Answer | None],
        predictions: Sequence[Prediction],
        parser: Parser,
        options: ScoringOptions,
        pixel_limits: Mapping[str, Any] | None = None,
    ) -> None:
        """Each sample has an answer and a prediction, draw after draw. `read_as` inherits the limits."""
        self._samples, self._answers, self._parser, self._options = samples, answers, parser, options
        self._predictions, self._pixel_limits = predictions, pixel_limits
        self._syntax = own_syntax(parser.family, options.task)
        self._before_segmenting = parser.task is None
        if self._before_segmenting:
            self._judge_shapes_for_masks()
        self._scores: dict[str, dict[str, float]] = {}

    def _judge_shapes_for_masks(self) -> None:
        """A segmenter's masks depend on the format, so the boxes or points that it is given are judged."""
        read = [prediction for _, _, prediction in self._judged]
        several = self._options.multi_target
        task, scorer = "bbox_rec", "box-sets" if several else "boxes"
        if 2 * sum(bool(prediction.points and not prediction.boxes) for prediction in read) > len(read):
            task, scorer = "point", "points"
        self._samples = list(map(_with_boxes, self._samples))
        self._parser = dataclasses.replace(self._parser, task=task)
        self._options = ScoringOptions(SCORERS[scorer], task, several)

    @property
    def has_coordinates(self) -> bool:
        return any(map(_has_coordinates, self._answers))

    @cached_property
    def _judged(self) -> list[tuple[Sample, Answer, Prediction]]:
        pairs = [
            (sample, answer, self._predictions[position])
            for position, answer in enumerate(self._answers)
            if answer and _has_coordinates(answer)
            if (sample := self._samples[position % len(self._samples)]).boxes or sample.mask
        ]
        count = min(len(pairs), _SAMPLES_JUDGED)
        spread = (pairs[number * len(pairs) // count] for number in range(count))
        return [(_with_boxes(s), answer, read) for s, answer, read in spread if images.known_size(s)]

    def _shapes_of(self, prediction: Prediction) -> list[Box]:
        several = self._options.multi_target and prediction.status == "ok"
        centres = tuple(map(geometry.centre, prediction.boxes))
        if self._options.task == "point" and tuple(prediction.points) != centres:
            points = scored_points(prediction) if several else filter(None, [chosen_point(prediction)])
            return [(x, y, x, y) for x, y in points if not math.isnan(x)][:_MOST_SHAPES]
        if prediction.status != "ok" or not prediction.boxes:
            return []
        # An inverted box stays, since it may be in another box format.
        chosen = geometry.most_confident(prediction.boxes, prediction.scores)
        return list(prediction.boxes[:_MOST_SHAPES]) if several else [chosen]

    @cached_property
    def _drawings(self) -> list[RawShapes]:
        """For the task `mask`, what each judged answer writes."""
        from refeval.parsing.answers import scan

        texts = ("" if answer.is_cut_off else answer.text or "" for _, answer, _ in self._judged)
        return [scan(text, self._parser.family) for text in texts]

    @cached_property
    def _has_polygons(self) -> bool:
        return self._options.task == "mask" and any(raw.polygons for raw in self._drawings)

    def _boxes_around(self, raw: RawShapes) -> list[Box]:
        """A mask is judged by the boxes around its polygons, or those that its PNGs are to fill."""
        boxes = list(map(geometry.polygon_box, raw.polygons))
        if not self._has_polygons:
            boxes = [box for _, box in raw.pngs if box]
        if boxes and not self._options.multi_target:
            return [geometry.polygon_box([number for box in boxes for number in box])]
        return boxes[:_MOST_SHAPES]

    @cached_property
    def cases(self) -> list[_Case]:
        family = dataclasses.replace(self._parser.family, **_AS_WRITTEN)
        verbatim = dataclasses.replace(
            self._parser, family=family, has_read_as=True, sent_as=None, official=None
        )
        if self._options.task == "mask":
            written = list(map(self._boxes_around, self._drawings))
        else:
            written = [self._shapes_of(verbatim.read(answer, sample)) for sample, answer, _ in self._judged]
        found = (_Case(*pair, shapes) for pair, shapes in zip(self._judged, written, strict=True))
        return [case for case in found if case.written and case.sample.boxes]

    def _beside_targets(self, written: Sequence[list[Box]]) -> Shapes:
        samples = [case.sample for case in self.cases]
        sizes = list(map(images.sample_size, samples))
        sent = list(map(self._parser.sent_size, sizes))
        return Shapes(samples, written, sizes, sent, are_points=self._options.task == "point")

    @cached_property
    def shapes(self) -> Shapes:
        return self._beside_targets([case.written for case in self.cases])

    @cached_property
    def _shuffled_shapes(self) -> Shapes:
        order = np.random.default_rng(0).permutation(len(self.cases))
        return self._beside_targets([self.cases[number].written for number in order])

    def _family(self, spec: Spec | None) -> Family:
        """As it applies to the shapes that are judged."""
        family = self._parser.family if spec is None else _tried_family(spec)
        if self._has_polygons:
            return dataclasses.replace(family, order=family.polygon_order, box_format="xyxy")
        return family

    @cached_property
    def _own_fit(self) -> Fit:
        """By the parser itself, which may be a tool's or a benchmark's, or take given boxes as pixels."""
        if self._options.task == "mask":
            return self.shapes.fit(self._family(None))
        samples = [case.sample for case in self.cases]
        read = [self._shapes_of(case.prediction) for case in self.cases]
        sizes = list(map(images.sample_size, samples))
        shapes = Shapes(samples, read, sizes, sizes, are_points=self.shapes.are_points)
        return shapes.fit(get_family("generic-pixel"))

    def fit(self, spec: Spec | None) -> Fit:
        return self._own_fit if spec is None else self.shapes.fit(self._family(spec))

    def fit_by_luck(self, spec: Spec) -> Fit:
        """With each answer given to another sample."""
        return self._shuffled_shapes.fit(self._family(spec))

    def differs_slightly(self, spec: Spec, other: Spec | None) -> bool:
        """Whether one format only stretches the other's shapes a little, and all of them alike."""
        first, second = self._family(spec), self._family(other)
        if other is None and not (self._parser.has_read_as or self.cases[0].is_text):
            second = get_family("generic-pixel")
        if (first.order, first.box_format) != (second.order, second.box_format):
            return False
        zooms = self.shapes.zooms(first, second)
        return bool(np.median(zooms) > 0 and zooms.max() < _BIAS and zooms.std() < _ALIKE)

    @property
    def may_lay_out_boxes_otherwise(self) -> bool:
        """Boxes in another box format are often inverted, or else miss."""
        is_suspect = self.shapes.inverted_share >= _MANY_INVERTED or self._own_fit.score.mean() < 0.5
        return self.shapes.has_boxes and bool(is_suspect)

    @cached_property
    def estimates(self) -> list[Estimate]:
        """Formats that no table lists."""
        to_beat = float(self._own_fit.closeness.mean())
        found = estimate_formats(self.shapes, to_beat, {})
        if self.shapes.inverted_share >= _MANY_INVERTED:
            for box_format in _OTHER_BOX_FORMATS:
                found += estimate_formats(self.shapes, to_beat, {"box_format": box_format})
        return found

    def spelled_out(self, spec: Spec) -> str | dict[str, Any]:
        """As `read_as` has to state it: with the family's syntax, and limits in place of the entry's own."""
        family, fields = get_family(spec), dict(self._syntax)
        if self._pixel_limits and family.frame == "resized":
            fields |= {"min_pixels": family.min_pixels, "max_pixels": family.max_pixels}
        return _with_fields(spec, fields)

    def _scores_under(self, spec: Spec | None) -> dict[str, float]:
        """By the run's own parser and scorer. The headline comes first."""
        if (key := str(spec)) not in self._scores:
            parser, count = self._parser, len(self._samples)
            if spec is not None:
                family = get_family(self.spelled_out(spec))
                parser = dataclasses.replace(parser, family=family, has_read_as=True)
            draws = []
            for start in range(0, len(self._answers), count):
                read = list(map(parser.read, self._answers[start : start + count], self._samples))
                measured = measure(self._samples, read, self._options)
                values = {metric.name: metric.value for metric in measured.metrics}
                draws.append(
                    {name: values[name] for name in (measured.headline, "ACC@0.9") if name in values}
                )
            self._scores[key] = {name: statistics.fmean(draw[name] for draw in draws) for name in draws[0]}
        return self._scores[key]

    def scores_better(self, spec: Spec) -> bool:
        before, after = self._scores_under(None), self._scores_under(spec)
        floor = None if self._options.multi_target else baseline_score(self._samples, self._options)
        if floor is not None and next(iter(after.values())) <= floor:
            return False  # any large box in the middle would do as well
        return any(after[name] - before[name] >= _LEAST_LOCAL_GAIN for name in after)

    def both_scores(self, spec: Spec) -> str:
        before, after = self._scores_under(None), self._scores_under(spec)
        changes = (f"{name} {percent(after[name])} against {percent(before[name])}" for name in after)
        return ", and ".join(changes) + " as configured" + (", before segmenting" * self._before_segmenting)


# Judging formats over several runs at once.


class Lead(NamedTuple):
    """A format that fits better than the one that the answers are read in, perhaps by chance."""

    spec: Spec
    gain: float
    evidence: float
    formats_tried: int
    may_be_bias: bool  # it is so near a simpler format that it may only mend the model's own error


class _Candidate(NamedTuple):
    spec: Spec
    fit: Fit
    estimated: tuple[str, ...] = ()

    @property
    def closeness(self) -> float:
        return float(self.fit.closeness.mean())


def _pooled_fit(audits: Sequence[Audit], spec: Spec | None) -> Fit:
    return Fit(*map(np.concatenate, zip(*(audit.fit(spec) for audit in audits), strict=True)))


def _ranked(listed: list[_Candidate], estimated: list[_Candidate]) -> list[_Candidate]:
    """Best first. An estimate can always fit a little better, so it must clearly beat all simpler formats."""

    def beats(first: _Candidate, second: _Candidate) -> bool:
        is_sure = standard_errors_ahead(first.fit.closeness, second.fit.closeness) > 2
        return is_sure and first.closeness > second.closeness + _ALL_BUT_EQUAL

    # Of formats that differ only by rounding, the best known comes first.
    top = max(candidate.closeness for candidate in listed) - _ALL_BUT_EQUAL
    ranked = sorted(listed, key=lambda candidate: -min(candidate.closeness, top))
    for candidate in sorted(estimated, key=lambda c: (len(c.estimated), -c.closeness, str(c.spec))):
        if beats(candidate, ranked[0]):
            ranked.insert(0, candidate)
    distinct: dict[bytes, _Candidate] = {}
    for candidate in ranked:
        distinct.setdefault(candidate.fit.closeness.tobytes(), candidate)
    return list(distinct.values())[:_MOST_LEADS]


def _explains_many(fit: Fit, cases: Sequence[_Case]) -> bool:
    """Some scale puts any one answer on its target, however often the model repeats it."""
    different = {case.written[0] for case, hit in zip(cases, fit.hits, strict=True) if hit}
    return len(different) >= _FEWEST_TO_ESTIMATE_FROM


def _follows_targets(audits: Sequence[Audit], candidate: _Candidate) -> bool:
    """Answers that ignore the image gain from any format that moves them to where targets mostly are."""
    own = candidate.fit.score
    lucky = np.concatenate([audit.fit_by_luck(candidate.spec).score for audit in audits])
    if candidate.fit.hits.mean() >= 0.5:  # the targets may all be in one place
        return True
    return bool(own.mean() >= 2 * lucky.mean() or standard_errors_ahead(own, lucky) > 3)


def _is_worth_telling(other: Fit, now: Fit) -> bool:
    gains = other.score - now.score
    if gains.mean() < _LEAST_LOCAL_GAIN:
        return False
    if (
        other.hits.mean() < _LEAST_HIT_SHARE
    ):  # a very weak model shows its format only if it hit nothing before
        return bool(now.score.mean() <= other.score.mean() / 10)
    moved = np.abs(other.closeness - now.closeness) > 1e-9
    return bool(gains.mean() >= _LEAST_GAIN or gains[moved].mean() >= _RUINOUS)


def _may_be_bias(audits: Sequence[Audit], candidate: _Candidate, now: Fit, best_listed: Spec) -> bool:
    """An estimate can fit a model's own error. So can any format, for boxes that are given as pixels."""
    has_text = any(case.is_text for audit in audits for case in audit.cases)
    if has_text and not candidate.estimated:
        return False
    # A scale is a convention, so one near a usual scale is suspect. A pixel limit may be any number.
    is_scale = not {"scale", "width", "height"}.isdisjoint(candidate.estimated)
    for simpler in (None, best_listed) if is_scale else (None,):
        if all(audit.differs_slightly(candidate.spec, simpler) for audit in audits):
            return True
    moved = np.abs(candidate.fit.closeness - now.closeness) > 1e-9
    return bool(candidate.fit.score[moved].sum() < 2 * now.score[moved].sum())


def _evidence(audits: Sequence[Audit], other: Fit, now: Fit, formats_tried: float) -> float:
    """An image counts once, however many answers and runs are about it."""
    samples = [case.sample for audit in audits for case in audit.cases]
    chance = np.concatenate([audit.shapes.chance() for audit in audits])
    names, index = np.unique([sample.image for sample in samples], return_inverse=True)
    columns = (other.score - now.score, other.hits * (1 - now.near), chance)
    means = np.column_stack([np.bincount(index, column) / np.bincount(index) for column in columns])
    targets = Counter(image for image, _ in {(sample.image, sample.boxes) for sample in samples})
    rows = zip(names.tolist(), means.round(3).tolist(), strict=True)
    by_image = [ImageGain(gain, rescued, luck, targets[name]) for name, (gain, rescued, luck) in rows]
    return evidence(by_image, formats_tried)


def leads(audits: Sequence[Audit]) -> list[Lead]:
    """The formats that fit these runs' answers better, taken together. Best first."""
    audits = [audit for audit in audits if audit.cases]
    if not audits:
        return []
    now, cases = _pooled_fit(audits, None), [case for audit in audits for case in audit.cases]
    known = coordinate_formats(get_family(DEFAULT_FAMILY))
    listed = [_Candidate(spec, _pooled_fit(audits, spec)) for spec in known]
    box_formats = _OTHER_BOX_FORMATS if any(audit.may_lay_out_boxes_otherwise for audit in audits) else ()
    on_scale = [s for s in known if any(audit.shapes.are_on_scale_of(_tried_family(s)) for audit in audits)]
    laid_out = (_with_fields(spec, {"box_format": name}) for name in box_formats for spec in on_scale)
    listed += [_Candidate(spec, _pooled_fit(audits, spec)) for spec in laid_out]
    is_varied = len({case.written[0] for case in cases}) >= _FEWEST_TO_ESTIMATE_FROM
    estimates = [found for audit in audits for found in audit.estimates] if is_varied else []
    estimated = [_Candidate(each.spec, _pooled_fit(audits, each.spec), each.estimated) for each in estimates]
    best_listed = _ranked(listed, [])[0].spec
    found = []
    for candidate in _ranked(listed, [each for each in estimated if _explains_many(each.fit, cases)]):
        if not (_is_worth_telling(candidate.fit, now) and _follows_targets(audits, candidate)):
            continue
        is_rare = get_family(candidate.spec).box_format != "xyxy"
        tried = len(known) * _VALUES_OF_A_FIELD ** (len(candidate.estimated) + is_rare)
        strength = _evidence(audits, candidate.fit, now, tried)
        is_promising = strength + math.log(tried) >= _WORTH_POOLING
        if is_promising and any(audit.scores_better(candidate.spec) for audit in audits):
            gain = float((candidate.fit.score - now.score).mean())
            is_bias = _may_be_bias(audits, candidate, now, best_listed)
            found.append(Lead(candidate.spec, gain, strength, tried, is_bias))
    return found


def decisive_lead(found: Sequence[Lead]) -> Lead | None:
    """The best format, once any of them shows that the configured one is wrong."""
    return found[0] if any(lead.evidence >= DECISIVE for lead in found) else None


def usable_format(found: Sequence[Lead]) -> Spec | None:
    """The same, less what may only mend the model's own error: that would let the truth help its answers."""
    lead = decisive_lead([lead for lead in found if not lead.may_be_bias])
    return lead.spec if lead else None


def fits_decisively_better(audit: Audit, spec: Spec | None, other: Spec | None, formats_tried: float) -> bool:
    if not audit.cases:
        return False
    first, second = audit.fit(spec), audit.fit(other)
    return _is_worth_telling(first, second) and _evidence([audit], first, second, formats_tried) >= DECISIVE

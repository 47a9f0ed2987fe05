"""Stopping a training run whose rewards come from misread answers, or from truth on another scale."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from refeval.benchmarks.conventions import Convention, WrittenBox, unnoticed_scale
from refeval.core import geometry
from refeval.core.errors import UserError
from refeval.core.geometry import Box, Size
from refeval.core.records import Answer, Prediction, Sample
from refeval.families import describe
from refeval.metrics import SCORERS
from refeval.metrics.masks import mask_overlaps
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.answers import scan
from refeval.parsing.parser import Parser
from refeval.scoring.audit import Audit, as_yaml, leads
from refeval.scoring.evidence import DECISIVE

_OVERHANG = 1.25  # labels often reach a little past the image's edge
_FEWEST_DOUBTFUL, _DOUBTFUL_SHARE = 4, 0.25  # fewer are bad labels, which must not end a training run
_MOST_REMEMBERED = 2000  # true boxes
_LOOKS = (8, 16, 32, 64, 128, 256, 512)  # how many different targets there are at each check
_ANSWERS_A_TARGET = 2
# Each worker audits several times, and a false alarm ends the run. So it takes more than an evaluation does.
_LEAST_EVIDENCE, _LEAST_GAIN = 2 * DECISIVE, 0.03
_MOST_MASKS = 32
_CONFIRMING_FIT = 0.25  # answers that fit so well show that the truth is where it seems to be

_CONVERSIONS = {
    "xywh": "[x, y, x + w, y + h]",
    "fractions": "x * width and y * height",
    "0-100": "x * width / 100 and y * height / 100",
    "0-1000": "x * width / 1000 and y * height / 1000",
}
_WAY_OUT = "If all is as you mean it, pass `check=False`."


def _doubt(box: Box, size: Size) -> tuple[str, str] | None:
    """What is odd about a true box, and the format in which it would not be."""
    if max(box) <= 1 < min(size) and not all(float(number).is_integer() for number in box):
        return "is smaller than a pixel", "fractions"
    if geometry.is_inverted(box):
        return "ends before it starts", "xywh"
    if box[2] > _OVERHANG * size[0] or box[3] > _OVERHANG * size[1]:
        return "reaches far past its image", "0-1000"
    return None


def _mean_fit(rows: Sequence[tuple[Sample, Prediction]]) -> float:
    """Of each answer's first shape: a point's hit, or a box's best IoU."""
    fits = [
        max(geometry.contains(box, prediction.points[0]) for box in sample.boxes)
        if prediction.points
        else max(geometry.iou(prediction.boxes[0], box) for box in sample.boxes)
        for sample, prediction in rows
    ]
    return sum(fits) / max(1, len(fits))


def _is_beyond_doubt(found: float, gain: float, fit: float, task: str) -> bool:
    """Whether another format triples the fit, or makes up most of what it lacks.

    A smaller gain can come from a weak policy's bias, such as towards the centre, above all with points.
    """
    most_of_loss = (0.75 if task == "point" else 0.5) * (1 - fit)
    return found >= _LEAST_EVIDENCE and gain >= _LEAST_GAIN + min(2 * fit, most_of_loss)


def _truth_fault(finding: str, written_in: str) -> str:
    return (
        f"{finding}, so the truth seems to be in {written_in}. A reward takes xyxy in pixels of the image "
        f"that `width` and `height` describe: convert with {_CONVERSIONS[written_in]}."
    )


@dataclass
class RewardCheck:
    """Looks at every true box, and audits the first answers, however the rows are batched."""

    parser: Parser
    multi_target: bool
    truth: set[tuple[Box, Size]] = field(default_factory=set)
    doubtful: list[tuple[Box, str, str]] = field(default_factory=list)
    # A prompt is rolled out many times, and its answers are no independent evidence.
    answered: dict[object, list[tuple[Sample, Prediction]]] = field(default_factory=dict)
    looks: int = 0
    fault: str | None = None

    def add(self, samples: Sequence[Sample], predictions: Sequence[Prediction]) -> None:
        """Raises at every call once a fault is found, since a trainer may swallow one exception."""
        if len(self.truth) > _MOST_REMEMBERED:  # a later part of the data may be written otherwise
            self.truth, self.doubtful = set(), []
        known, boxes_before = len(self.doubtful), len(self.truth)
        for sample, prediction in zip(samples, predictions, strict=True):
            self._note(sample, prediction)
        if len(self.doubtful) > known:
            self.fault = self.fault or self._doubtful_truth()
        is_starting = self.looks < len(_LOOKS)
        if is_starting and any(boxes_before < count <= len(self.truth) for count in _LOOKS):
            self.fault = self.fault or self._unnoticed_scale()
        due = sum(len(self.answered) >= count for count in _LOOKS)
        if due > self.looks and not self.fault:
            self.looks, self.fault = due, self._misreading()
        if self.fault:
            raise UserError(f"refeval.reward: {self.fault} {_WAY_OUT}")
        for _, oddity, written_in in self.doubtful[known:]:
            # Python shows an equal warning once.
            text = f"refeval.reward: a true box {oddity}, as one in {written_in} may. Give xyxy in pixels."
            warnings.warn(text, stacklevel=1)

    def _note(self, sample: Sample, prediction: Prediction) -> None:
        assert sample.size
        for box in sample.boxes:
            if (box, sample.size) not in self.truth and (doubt := _doubt(box, sample.size)):
                self.doubtful.append((box, *doubt))
            self.truth.add((box, sample.size))
        if self.looks < len(_LOOKS) and sample.boxes and self._has_coordinates(prediction):
            target = (sample.boxes, sample.size)
            answers = self.answered.setdefault(target, [])
            if len(answers) < _ANSWERS_A_TARGET:
                answers.append((replace(sample, image=str(target)), prediction))

    def _has_coordinates(self, prediction: Prediction) -> bool:
        if self.parser.task != "mask":
            return bool(prediction.boxes or prediction.points)
        # A polygon that is misread as far off the image leaves no mask.
        return bool(prediction.mask or scan(prediction.text or "", self.parser.family).polygons)

    def _doubtful_truth(self) -> str | None:
        formats = [written_in for _, _, written_in in self.doubtful]
        box, oddity, written_in = self.doubtful[formats.index(max(formats, key=formats.count))]
        count, total = len(formats), len(self.truth)
        is_common = count >= _FEWEST_DOUBTFUL and count >= _DOUBTFUL_SHARE * total
        is_plain_at_once = not self.looks and formats.count("fractions") == total
        if not (is_common or is_plain_at_once):
            return None
        finding = f"the true box {list(box)} {oddity} ({count:,} of {total:,} do not fit)"
        return _truth_fault(finding, written_in)

    def _unnoticed_scale(self) -> str | None:
        """Boxes in 0-1000 fit a large image as pixels, but keep to its corner."""
        rows = [row for answers in list(self.answered.values()) for row in answers]
        if self.parser.task == "mask" or _mean_fit(rows) >= _CONFIRMING_FIT:
            return None
        other = unnoticed_scale([WrittenBox("", box, size) for box, size in list(self.truth)], Convention())
        if other is None:
            return None
        return _truth_fault(f"no true box passes {other.scale}, on larger images", f"0-{other.scale}")

    def _misreading(self) -> str | None:
        task = self.parser.task or "bbox_rec"
        if task == "mask" and self.looks > _LOOKS.index(_MOST_MASKS):
            return None
        rows = [row for answers in list(self.answered.values())[: _LOOKS[-1]] for row in answers]
        samples, predictions = zip(*rows, strict=True)
        several = self.multi_target or any(len(sample.boxes) > 1 for sample in samples)
        scorer = {"point": "points", "mask": "masks"}.get(task, "box-sets" if several else "boxes")
        options = ScoringOptions(SCORERS[scorer], task, several)
        answers = [Answer(text=prediction.text) for prediction in predictions]
        audit = Audit(samples, answers, predictions, self.parser, options)
        if not (found := leads([audit])):
            return None
        fit = float(mask_overlaps(samples, predictions)[2].mean()) if task == "mask" else _mean_fit(rows)
        if not any(_is_beyond_doubt(lead.evidence, lead.gain, fit, task) for lead in found):
            return None
        best = found[0].spec
        return (
            f"the answers do not fit the truth when read as {describe(self.parser.family)}. Read as "
            f"{as_yaml(audit.spelled_out(best))}: {audit.both_scores(best)}. If that is how the model "
            "writes, give that as the reward's family. Otherwise the truth is not xyxy in pixels of the "
            "original image: convert it."
        )

"""From a sample's answer, text or geometry, to its prediction and status.

The scanners are imported where they are used: their patterns are slow to compile, and most jobs read nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from refeval.core import geometry, images, limits, masks
from refeval.core.geometry import Size, scale_box
from refeval.core.records import Answer, Prediction, Rle, Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import Family, sent_size
from refeval.files.shapes import mask_at
from refeval.parsing.official import OfficialParser
from refeval.parsing.raw_shapes import RawShapes
from refeval.parsing.thinking import strip_thinking
from refeval.parsing.tool_parsers import parse_as_tool, parse_click_as_evalscope

_ENDED_BY_MODEL = ("stop", "STOP", "end_turn", "tool_calls")


def _caption(text: str | None) -> Prediction:
    caption = strip_thinking(text) if text and len(text) <= limits.ANSWER_CHARACTERS else None
    if not caption or caption.isspace():
        return Prediction(status="unparsed", cut_off=bool(text and caption is None))
    return Prediction(status="ok", caption=" ".join(caption.split()[: limits.CAPTION_WORDS]))


def _rescaled(prediction: Prediction, sent: Size, size: Size) -> Prediction:
    if sent != size:
        across, down = size[0] / sent[0], size[1] / sent[1]
        prediction.boxes = tuple(scale_box(box, across, down) for box in prediction.boxes)
        prediction.points = tuple((x * across, y * down) for x, y in prediction.points)
        prediction.mask = prediction.mask and masks.resized(prediction.mask, size)
    return prediction


@dataclass(frozen=True, kw_only=True)
class Parser:
    """How one model's answers to one task are read."""

    family: Family  # whose coordinate format they are in
    task: str | None = None  # None takes boxes and points alike, as a segmenter does
    has_read_as: bool = False  # the user chose `family`: it overrides `tool`, and applies to given boxes too
    tool: str | None = None  # the protocol of another tool, whose parser is followed
    sent_as: Family | None = None  # whose pixel limits were applied to the image before it was sent
    has_stated_limits: bool = False  # the user chose those limits, so even the authors' parser undoes them
    fitted_to: Size | None = None  # for one answer, the size at which the server took its image
    shapes_as_sent: bool = False  # given boxes, points and masks are of that image too
    min_score: float | None = None  # boxes under this confidence are dropped
    round_score: Callable[[float], float] | None = None  # applied to a confidence before that cut
    fit_mask: Callable[[Rle, Sample], Rle] | None = None  # applied to a mask that is given
    official: OfficialParser | None = None  # the benchmark's authors', where they are followed
    keeps_repeats: bool = False  # a point that is listed twice counts twice

    @property
    def followed_tool(self) -> str | None:
        return None if self.has_read_as else self.tool

    def sent_size(self, size: Size) -> Size:
        return self.fitted_to or (sent_size(self.sent_as, size) if self.sent_as else size)

    def shapes_frame(self, sample: Sample) -> Size:
        """The size of the image that given boxes, points and masks refer to."""
        size = images.answer_frame(sample)
        return self.sent_size(size) if self.shapes_as_sent else size

    def _fitted_mask(self, answer: Answer, sample: Sample) -> Rle | None:
        mask = answer.mask or answer.polygons
        if not mask:
            return None
        if isinstance(mask, Rle) and not self.shapes_as_sent:
            mask = self.fit_mask(mask, sample) if self.fit_mask else mask
            if sample.absent and images.known_size(sample) is None:
                return mask
        given = mask_at(mask, self.shapes_frame(sample))
        return masks.resized(given, images.answer_frame(sample)) if self.shapes_as_sent else given

    def to_pixels(self, raw: RawShapes, size: Size) -> Prediction:
        """Coordinates refer to the image as it was sent, which may have been resized."""
        from refeval.parsing.answers import to_prediction

        sent = self.sent_size(size)
        return _rescaled(to_prediction(raw, self.family, sent, self.task), sent, size)

    def _counted(self, text: str, sample: Sample, *, may_be_thinking: bool) -> Prediction:
        """The number that the answer ends on, or else how many shapes it gives."""
        from refeval.parsing.answers import scan
        from refeval.parsing.labels import stated_count

        is_marked_up = any(mark in text for mark in "[({<")  # a bare "1, 2, 3, 4" counts, and is no box
        raw = scan(text, self.family, may_be_thinking=may_be_thinking)
        size = images.known_size(sample) or (1, 1)
        prediction = replace(self, task="point").to_pixels(raw if is_marked_up else RawShapes(), size)
        count = stated_count(text, has_shapes=bool(prediction.points), may_be_thinking=may_be_thinking)
        if count is None and (prediction.points or raw.absent):
            count = len(prediction.points)
        prediction.count, prediction.status = count, "unparsed" if count is None else "ok"
        return prediction

    def _from_text(self, answer: Answer, sample: Sample) -> Prediction:
        from refeval.parsing.answers import scan

        text = answer.text
        if self.task in CAPTION_TASKS:
            return _caption(text)
        if text is None:
            return Prediction(status="unparsed")
        if self.followed_tool and not self.official:
            size = images.answer_frame(sample)
            sent = self.sent_size(size)
            if self.task == "point":  # of the tools, only EvalScope is followed in this task
                return _rescaled(parse_click_as_evalscope(text, sent), sent, size)
            return _rescaled(parse_as_tool(text, self.followed_tool, sent), sent, size)
        parse = self.official.parse if self.official and len(text) <= limits.ANSWER_CHARACTERS else None
        if parse and (prediction := parse(text, sample, self)):
            return prediction
        # A server that sends the thinking apart leaves none in the text.
        may_be_thinking = answer.is_cut_off and not answer.reasoning
        if self.task == "count":
            return self._counted(text, sample, may_be_thinking=may_be_thinking)
        if self.task == "detect":
            from refeval.parsing.labels import as_classes, scan_labelled

            raw = scan_labelled(text, self.family, sample.classes, may_be_thinking=may_be_thinking)
            prediction = self.to_pixels(raw, images.answer_frame(sample))
            prediction.labels = as_classes(raw.labels, len(prediction.boxes), sample.classes)
            return prediction
        raw = scan(
            text,
            self.family,
            may_be_thinking=may_be_thinking,
            expression=sample.expression,
            keeps_repeats=self.keeps_repeats,
        )
        return self.to_pixels(raw, images.answer_frame(sample))

    def _from_geometry(self, answer: Answer, sample: Sample) -> Prediction:
        boxes, points, scores = answer.boxes or (), answer.points or (), answer.scores or ()
        # Only this point says "nothing". Logs write a box of zeros for an answer that they could not read,
        # and our exports a point far off the image for a miss.
        if points and not boxes and all(tuple(point) == (-1, -1) for point in points):
            points = ()
        if self.has_read_as and (boxes or points):
            converted = self.to_pixels(RawShapes(boxes=boxes, points=points), images.answer_frame(sample))
            boxes, points = converted.boxes, converted.points
        elif self.shapes_as_sent:
            size, given = images.answer_frame(sample), Prediction(status="ok", boxes=boxes, points=points)
            converted = _rescaled(given, self.sent_size(size), size)
            boxes, points = converted.boxes, converted.points
        if self.task == "point" and not points:
            points = tuple(map(geometry.centre, boxes))
        mask = self._fitted_mask(answer, sample)
        prediction = Prediction(status="unparsed", boxes=boxes, points=points, scores=scores, mask=mask)
        has_mask = mask is not None and (answer.absent is False or masks.area(mask) > 0)
        if self.task == "count" and mask is None:
            return Prediction(status="ok", boxes=boxes, points=points, count=len(boxes or points))
        if self.task == "detect":
            from refeval.parsing.labels import as_classes

            prediction.labels = as_classes(answer.labels or (), len(boxes), sample.classes)
        found = {"point": points, "mask": has_mask, None: has_mask or boxes or points}
        if answer.absent or not (has_mask or boxes or points or answer.absent is False):
            # The mask stays: gRefCOCO counts it in the union even beside a flag that says "nothing".
            return Prediction(status="abstained", mask=mask)
        if found.get(self.task, boxes):
            prediction.status = "ok"
        return prediction

    def _keep_confident(self, prediction: Prediction) -> None:
        cut = self.min_score
        if cut is None or not prediction.scores or prediction.status != "ok":
            return
        as_held = self.round_score or float
        kept = [index for index, score in enumerate(prediction.scores) if as_held(score) >= cut]
        if len(prediction.points) == len(prediction.scores):
            prediction.points = tuple(prediction.points[index] for index in kept)
        if prediction.boxes:
            prediction.boxes = tuple(prediction.boxes[index] for index in kept)
        if prediction.labels:
            prediction.labels = tuple(prediction.labels[index] for index in kept)
        prediction.scores = tuple(prediction.scores[index] for index in kept)
        if not kept and prediction.mask is None:
            prediction.status = "abstained"

    def read(self, answer: Answer | None, sample: Sample) -> Prediction:
        if answer is None:
            return Prediction(id=sample.id, status="missing")
        if answer.error:
            return Prediction(id=sample.id, status="failed", text=answer.error)
        if answer.fit and answer.fit.size != self.sent_size(images.answer_frame(sample)):
            return replace(self, fitted_to=answer.fit.size, has_stated_limits=True).read(answer, sample)
        shapes = (answer.boxes, answer.points, answer.mask, answer.polygons)
        if self.task not in CAPTION_TASKS and (answer.absent or any(shape is not None for shape in shapes)):
            prediction = self._from_geometry(answer, sample)
        else:
            prediction = self._from_text(answer, sample)
            prediction.text = answer.text and answer.text[: limits.ANSWER_CHARACTERS]
        self._keep_confident(prediction)
        if self.official and self.official.adjust and prediction.status == "ok":
            prediction = self.official.adjust(prediction, sample)
        prediction.only_reasoning = bool(answer.reasoning) and not (answer.text or "").strip()
        prediction.id, prediction.seconds = sample.id, answer.seconds
        if answer.is_cut_off or answer.finish_reason in _ENDED_BY_MODEL:
            prediction.cut_off = answer.is_cut_off  # else the text's look decides
        if answer.prompt_tokens or answer.completion_tokens:
            prediction.tokens = (answer.prompt_tokens or 0, answer.completion_tokens or 0)
        return prediction

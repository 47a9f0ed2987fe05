"""Noticing that the predictions are the truth itself, or the truth is the model's own output."""

from collections.abc import Iterator, Sequence

from refeval.core import geometry, masks
from refeval.core.geometry import Box
from refeval.core.records import Prediction, Sample
from refeval.core.summaries import WarningDetail
from refeval.core.tasks import CAPTION_TASKS
from refeval.diagnostics.wording import COPIED_TRUTH, counted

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

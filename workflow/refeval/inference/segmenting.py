"""The segmenter stage: a mask for each prediction that has only boxes or points."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from refeval.backends.base import Backend
from refeval.backends.job import OnAnswer
from refeval.core import geometry, images, journal_keys, masks
from refeval.core.digests import file_digest
from refeval.core.geometry import Box, Point
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.summaries import Weights
from refeval.inference.journal import Journal
from refeval.inference.runner import Runner

_Shapes = Sequence[Box | Point]


def _boxes(prediction: Prediction, *, multi_target: bool) -> Sequence[Box]:
    if multi_target or not prediction.boxes:
        return prediction.boxes
    return [geometry.most_confident(prediction.boxes, prediction.scores)]


def _shapes(prediction: Prediction, *, multi_target: bool) -> _Shapes:
    if prediction.boxes:
        return [box for box in _boxes(prediction, multi_target=multi_target) if not geometry.is_inverted(box)]
    return prediction.points if multi_target else prediction.points[:1]


def _segment(
    prompts: Sequence[tuple[str, Sample, _Shapes]], folder: str, device: str, on_answer: OnAnswer
) -> None:
    from refeval.backends.local.sam import Sam  # only when something is left to segment

    sam = Sam(folder, device)
    by_image = sorted(prompts, key=lambda prompt: prompt[1].path or "")
    for _, group in itertools.groupby(by_image, lambda prompt: prompt[1].path):
        for number, (key, sample, shapes) in enumerate(group):
            if number == 0:
                sam.look_at(images.load_frame(sample))
            on_answer(Answer(key=key, mask=sam.segment(shapes)))


def add_masks(
    model: Backend,
    samples: Sequence[Sample],
    predictions: Sequence[Prediction],
    *,
    multi_target: bool,
    weights: Weights | None,
    journal_root: Path,
) -> None:
    """Give the predictions their masks: from SAM, or without weights by filling the boxes in."""
    pairs = [(s, p) for s, p in zip(samples, predictions, strict=True) if p.status == "ok" and p.mask is None]
    if weights is None:
        for sample, prediction in pairs:
            prediction.mask = masks.from_boxes(
                _boxes(prediction, multi_target=multi_target), images.sample_size(sample)
            )
        return
    digests = {path: file_digest(path) for path in {images.image_path(sample) for sample, _ in pairs}}
    prompts: dict[str, tuple[str, Sample, _Shapes]] = {}
    keys = []
    for sample, prediction in pairs:
        shapes = _shapes(prediction, multi_target=multi_target)
        key = journal_keys.segmenter_key(
            digests[images.image_path(sample)], images.sample_size(sample), sample.upright, shapes
        )
        prompts[key] = (key, sample, shapes)
        keys.append(key)

    def send(pending: Sequence[str], on_answer: OnAnswer) -> None:
        _segment([prompts[key] for key in pending], weights.folder, model.device, on_answer)

    journal = Journal(journal_root, journal_keys.segmenter_settings(weights.identity))
    answers = Runner(f"{model.name}'s segmenter", journal, send).answer(prompts.keys())
    for key, (_, prediction) in zip(keys, pairs, strict=True):
        prediction.mask = answers[key].mask

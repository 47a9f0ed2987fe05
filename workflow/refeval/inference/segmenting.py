"""The segmenter stage: a mask for each prediction that has only boxes or points."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from refeval.backends.base import Backend
from refeval.core import geometry, images, journal_keys, masks
from refeval.core.digests import file_digest
from refeval.core.geometry import Box, Point
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.summaries import Weights
from refeval.inference.journal import Journal
from refeval.inference.storing import describe_reuse, storing, taking_turn

log = logging.getLogger(__name__)

_Shapes = Sequence[Box | Point]
_Prompts = Mapping[str, tuple[Sample, _Shapes]]  # by journal key


def _boxes(prediction: Prediction, *, multi_target: bool) -> Sequence[Box]:
    if multi_target or not prediction.boxes:
        return prediction.boxes
    return [geometry.most_confident(prediction.boxes, prediction.scores)]


def _shapes(prediction: Prediction, *, multi_target: bool) -> _Shapes:
    if prediction.boxes:
        return [box for box in _boxes(prediction, multi_target=multi_target) if not geometry.is_inverted(box)]
    return prediction.points if multi_target else prediction.points[:1]


def _segment(prompts: _Prompts, folder: str, device: str) -> Iterator[Answer]:
    from refeval.backends.local.sam import Sam  # only when something is left to segment

    sam = Sam(folder, device)
    by_image = sorted(prompts, key=lambda key: prompts[key][0].path or "")
    for _, keys in itertools.groupby(by_image, lambda key: prompts[key][0].path):
        for number, key in enumerate(keys):
            sample, shapes = prompts[key]
            if number == 0:
                sam.look_at(images.load_frame(sample))
            yield Answer(key=key, mask=sam.segment(shapes))


def _answers(model: Backend, prompts: _Prompts, journal: Journal, folder: str) -> dict[str, Answer]:
    """From the journal where it has them. The others are made, and stored one by one."""
    name, answers = f"{model.name}'s segmenter", journal.recall(prompts)
    log.info("%s", describe_reuse(name, answers.values(), len(prompts) - len(answers)))
    while lacking := [key for key in prompts if key not in answers]:
        with taking_turn(name, journal, lacking) as claimed:
            answers |= journal.recall(claimed)  # another job may have ended meanwhile
            if own := {key: prompts[key] for key in lacking if key in claimed and key not in answers}:
                with storing(name, journal, len(own)) as keep:
                    for done, answer in enumerate(_segment(own, folder, model.device), 1):
                        keep(answer, len(own) - done)
                        answers[answer.key] = answer
    return answers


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
    prompts, keys = {}, []
    for sample, prediction in pairs:
        shapes = _shapes(prediction, multi_target=multi_target)
        key = journal_keys.segmenter_key(
            digests[images.image_path(sample)], images.sample_size(sample), sample.upright, shapes
        )
        prompts[key] = (sample, shapes)
        keys.append(key)

    journal = Journal(journal_root, journal_keys.segmenter_settings(weights.identity))
    answers = _answers(model, prompts, journal, weights.folder)
    for key, (_, prediction) in zip(keys, pairs, strict=True):
        prediction.mask = answers[key].mask

"""OWL-ViT or OWLv2, with one pass over an image for all of its expressions."""

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

from refeval.backends.job import InferenceJob
from refeval.backends.local import CheckpointBackend
from refeval.backends.local.loading import config_of, dtype_of, load, torch, transformers
from refeval.core import geometry, images
from refeval.core.errors import UserError
from refeval.core.geometry import Box
from refeval.core.records import Answer, Request
from refeval.core.tasks import class_list

# Where several targets may be right, boxes are stored uncut, so that a new `min_score` repeats no request.
_MOST_BOXES = 50
_SAME_OBJECT_IOU = 0.5
_MOST_DETECTIONS = 100  # of all classes together, as is usual on COCO


def _best(boxes: list[Box], scores: list[float], most: int) -> list[int]:
    """The highest-scoring boxes, less those that repeat a better one."""
    kept: list[int] = []
    for index in sorted(range(len(boxes)), key=lambda index: -scores[index]):
        if all(geometry.iou(boxes[index], boxes[other]) <= _SAME_OBJECT_IOU for other in kept):
            kept.append(index)
            if len(kept) == most:
                break
    return kept


def _queries(request: Request) -> list[str]:
    """In detection, the prompt's words go around each class in turn."""
    listed = class_list(request.classes)
    return [request.prompt.replace(listed, name, 1) for name in request.classes] or [request.prompt]


def _detections(boxes: list[Box], confidences: Any, classes: Sequence[str]) -> Answer:
    """Each box has its likeliest class. `confidences` has a row for each box, and a column for each class."""
    scores, labels = (values.tolist() for values in confidences.max(dim=1))
    kept = []
    for label in set(labels):
        own = [index for index, other in enumerate(labels) if other == label]
        best = _best([boxes[index] for index in own], [scores[index] for index in own], _MOST_DETECTIONS)
        kept += [own[place] for place in best]
    kept = sorted(kept, key=lambda index: (-scores[index], index))[:_MOST_DETECTIONS]
    return Answer(
        boxes=tuple(boxes[index] for index in kept),
        scores=tuple(scores[index] for index in kept),
        labels=tuple(classes[labels[index]] for index in kept),
    )


def _targets(boxes: list[Box], scores: list[float], *, multi_target: bool) -> Answer:
    kept = _best(boxes, scores, _MOST_BOXES if multi_target else 1)
    return Answer(boxes=tuple(boxes[index] for index in kept), scores=tuple(scores[index] for index in kept))


def _detect(model: Any, processor: Any, requests: Sequence[Request]) -> list[Answer]:
    started = time.monotonic()
    image = images.sent_image(requests[0])
    queries = list(map(_queries, requests))
    inputs = processor(
        text=[list(itertools.chain(*queries))],
        images=image,
        truncation=True,
        padding="max_length",
        max_length=model.config.text_config.max_position_embeddings,
        return_tensors="pt",
    ).to(model.device, dtype=model.dtype)
    with torch.inference_mode():
        output = model(**inputs)
    # OWLv2 pads the image to a square on its right and bottom; OWL-ViT stretches it.
    width, height = (max(image.size),) * 2 if model.config.model_type == "owlv2" else image.size
    boxes = [
        geometry.scale_box(geometry.to_corners(box, "cxcywh"), width, height)
        for box in output.pred_boxes[0].tolist()
    ]
    seconds = round((time.monotonic() - started) / len(requests), 4)
    confidences = output.logits[0].cpu().double().sigmoid()  # MPS has no float64
    answers = []
    for request, own in zip(requests, confidences.split(list(map(len, queries)), dim=1), strict=True):
        if request.classes:
            answer = _detections(boxes, own, request.classes)
        else:
            answer = _targets(boxes, own[:, 0].tolist(), multi_target=request.multi_target)
        answer.key, answer.seconds, answer.dtype = request.key, seconds, dtype_of(model)
        answers.append(answer)
    return answers


class OwlModel:
    def __init__(self, entry: CheckpointBackend, job: InferenceJob) -> None:
        if (kind := config_of(job.weights_folder).get("model_type")) not in ("owlvit", "owlv2"):
            raise UserError(
                f"{entry.model} is a {kind}; the detector backend runs OWL-ViT and OWLv2. "
                "Wrap other detectors with `backend: python`."
            )
        model_class = transformers.AutoModelForZeroShotObjectDetection
        dtype = "float32" if entry.dtype == "auto" else entry.dtype
        self._model, self._processor = load(
            model_class, job.weights_folder, entry.device, dtype, entry.processor
        )

    def answer(self, requests: Sequence[Request]) -> Iterator[Answer]:
        for _, same_image in itertools.groupby(requests, lambda request: request.image_key):
            yield from _detect(self._model, self._processor, list(same_image))

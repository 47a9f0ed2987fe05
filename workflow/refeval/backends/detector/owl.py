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

# Where several targets may be right, boxes are stored uncut, so that a new `min_score` repeats no request.
_MOST_BOXES = 50
_SAME_OBJECT_IOU = 0.5


def _best(boxes: list[Box], scores: list[float], most: int) -> list[int]:
    """The highest-scoring boxes, less those that repeat a better one."""
    kept: list[int] = []
    for index in sorted(range(len(boxes)), key=lambda index: -scores[index]):
        if all(geometry.iou(boxes[index], boxes[other]) <= _SAME_OBJECT_IOU for other in kept):
            kept.append(index)
            if len(kept) == most:
                break
    return kept


def _detect(model: Any, processor: Any, requests: Sequence[Request]) -> list[Answer]:
    started = time.monotonic()
    image = images.sent_image(requests[0])
    inputs = processor(
        text=[[request.prompt for request in requests]],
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
        geometry.scale_box((x - w / 2, y - h / 2, x + w / 2, y + h / 2), width, height)
        for x, y, w, h in output.pred_boxes[0].tolist()
    ]
    seconds = round((time.monotonic() - started) / len(requests), 4)
    confidences = output.logits[0].cpu().double().sigmoid()  # MPS has no float64
    answers = []
    for request, scores in zip(requests, confidences.T.tolist(), strict=True):
        kept = _best(boxes, scores, _MOST_BOXES if request.multi_target else 1)
        kept_boxes, kept_scores = tuple(boxes[i] for i in kept), tuple(scores[i] for i in kept)
        answers.append(
            Answer(
                key=request.key, boxes=kept_boxes, scores=kept_scores, seconds=seconds, dtype=dtype_of(model)
            )
        )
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

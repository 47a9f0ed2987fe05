"""Finding out how a served model writes coordinates, from images whose targets are known."""

import random
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from PIL import Image, ImageDraw

from refeval.backends.job import InferenceJob
from refeval.backends.openai import OpenAI
from refeval.config.validation import validated_entry
from refeval.core import geometry, images
from refeval.core.errors import UserError
from refeval.core.records import Answer, Prediction, Sample
from refeval.families import DEFAULT_FAMILY, coordinate_formats, get_family
from refeval.inference.requests import render_requests
from refeval.metrics.boxes import chosen_box, chosen_point
from refeval.parsing.parser import Parser
from refeval.scoring.audit import Spec, as_yaml

# Far from square and from 1000 pixels, and far from multiples of 28. The largest pass the pixel
# limits that servers commonly resize to. So each scale, order and frame gives its own boxes.
_SIZES = [
    *((640, 405), (405, 640), (320, 180), (236, 375), (500, 265)),
    *((1920, 1080), (2200, 900), (760, 1500), (575, 290), (345, 600)),
]
_IMAGES = 20
_FITTING_SHARE = 0.7


@dataclass(frozen=True)
class Probe:
    family: str | None  # the name of the family that fits, or of the nearest where fields differ
    reading: Spec | None
    asked_as: str
    hits: int
    pictures: int
    config: str  # lines for the model's entry
    readings: dict[str, float]  # each coordinate format's mean fit, best first
    example: str | None


def _samples(folder: Path) -> list[Sample]:
    draw, samples = random.Random(0), []
    for number in range(_IMAGES):
        width, height = size = _SIZES[number % len(_SIZES)]
        # Off the diagonal, where swapped axes would give the same box, and by turns in each quarter.
        left = draw.uniform(0.04, 0.2) + 0.46 * (number % 2)
        top = draw.uniform(0.04, 0.2) + 0.46 * (number % 4 < 2)
        fractions = (left, top, left + draw.uniform(0.18, 0.3), top + draw.uniform(0.18, 0.3))
        x1, y1, x2, y2 = map(round, geometry.scale_box(fractions, width, height))
        image = Image.new("RGB", size, "white")
        path = folder / f"{number}.png"
        ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), fill="red")
        path.write_bytes(images.encode(image, "PNG"))
        expression, truth = "the red rectangle", ((x1, y1, x2, y2),)
        samples.append(
            Sample(
                id=str(number), image=path.name, path=str(path), size=size, expression=expression, boxes=truth
            )
        )
    return samples


def _answers(model: OpenAI, task: str, samples: list[Sample], cache: Path) -> list[Answer]:
    """Not journalled: a probe is about what the endpoint does now."""
    requests = list(render_requests(model, samples, task, cache=cache))
    answers = dict[str, Answer]()
    job = InferenceJob(model.answer_settings("standard"))
    with job.shared:
        model.answer(job, requests, lambda answer: answers.update({answer.key: answer}))
    errors = [answer.error for answer in answers.values() if answer.error]
    if len(errors) > (1 - _FITTING_SHARE) * len(samples):
        raise UserError(f"{len(errors)} of {len(samples)} requests failed ({errors[0]}).")
    return [answers[request.key] for request in requests]


def _fit(sample: Sample, prediction: Prediction) -> float:
    """The IoU of a box. A point gets 1 at the target's centre, 0.5 at its edge, and less beyond."""
    truth = sample.boxes[0]
    if point := chosen_point(prediction):
        offsets = (
            abs(point[axis] - geometry.centre(truth)[axis]) / (truth[axis + 2] - truth[axis])
            for axis in (0, 1)
        )
        return max(1 - max(offsets), 0.0)
    box = chosen_box(prediction)
    return geometry.iou(box, truth) if box else 0.0


def probe(model: str, api_url: str, **model_keys: Any) -> Probe:
    """Ask for a red rectangle in 20 images, and try every coordinate format on the answers.

    Args:
        model: The served model's name.
        api_url: An OpenAI-compatible endpoint, such as `http://localhost:8000/v1`.
        **model_keys: Keys of the model's entry, such as `family` or `api_key_env`.

    Returns:
        What was found. `family` is the name of the one that fits, or None; `config` has the lines for the
        model's entry; `readings` has each coordinate format's mean fit.

    Raises:
        UserError: For a mistake in the arguments, or if most requests fail.
    """
    keys: dict[str, Any] = {"name": model, "backend": OpenAI.backend, "model": model, "api_url": api_url}
    keys = validated_entry("models", keys | {"concurrency": 4, "retries": 4, **model_keys})
    entry = OpenAI(**{name: value for name, value in keys.items() if name != "backend"})
    entry.check()
    asked: Spec = entry.family or entry.guessed_family or DEFAULT_FAMILY
    task = "bbox_rec" if entry.prompt_family.gives_boxes else "point"
    with tempfile.TemporaryDirectory() as folder:
        samples = _samples(Path(folder))
        answers = _answers(entry, task, samples, Path(folder))

    specs: list[Spec] = [asked, *coordinate_formats(entry.prompt_family)]
    parsers = [Parser(family=get_family(spec), task=task, sent_as=entry.prompt_family) for spec in specs]
    fits = [list(map(_fit, samples, map(parser.read, answers, samples))) for parser in parsers]
    means = list(map(fmean, fits))
    # Of formats that are all but equal, the best known is named.
    best = next(index for index, mean in enumerate(means) if mean >= max(means) - 0.01)
    hits = sum(fit >= 0.5 for fit in fits[best])
    found = specs[best] if hits >= _FITTING_SHARE * len(samples) else None
    lines = [f"family: {as_yaml(asked)}", *([f"read_as: {as_yaml(found)}"] if found and best else [])]
    return Probe(
        family=str(found["base"]) if isinstance(found, Mapping) else found,
        reading=found,
        asked_as=as_yaml(asked),
        hits=hits,
        pictures=len(samples),
        config="\n".join(lines) if found else "",
        readings={
            as_yaml(spec): round(mean, 3)
            for mean, spec in sorted(zip(means, specs, strict=True), key=lambda pair: -pair[0])
        },
        example=next((answer.text[:200] for answer in answers if answer.text), None),
    )

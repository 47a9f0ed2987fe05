"""Finding out how a model is to be asked, from images whose targets are known."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from PIL import Image, ImageDraw

from refeval.backends.base import RequestBackend
from refeval.core import geometry, images
from refeval.core.records import Answer, Prediction, Round, Sample
from refeval.families import Spec, coordinate_formats, get_family, resizes_as_qwen, within_limits
from refeval.files.atomic import write_file
from refeval.inference.frames import counts_of
from refeval.inference.requests import render_requests
from refeval.inference.rounds import Question
from refeval.inference.token_counts import limits_from_run
from refeval.metrics.boxes import chosen_box, chosen_point
from refeval.parsing.parser import Parser
from refeval.strategies.base import Retries, Strategy

# Gives each question's last answer, or its failure.
Ask = Callable[[RequestBackend, Sequence[Question]], Sequence[Answer]]

# Far from square and from 1000 pixels, and far from multiples of 28. The largest pass the pixel
# limits that servers commonly resize to. So each scale, order and frame gives its own boxes.
_SIZES = [
    *((640, 405), (405, 640), (320, 180), (236, 375), (500, 265)),
    *((1920, 1080), (2200, 900), (760, 1500), (575, 290), (345, 600)),
]
_FITTING_SHARE = 0.7
# The commonest base of fine-tunes, some of which answer to no prompt but the one they were trained on.
_LIKELIEST_FAMILY = "qwen3-vl"


@dataclass(frozen=True)
class Trial:
    """What came of asking with one family's prompt."""

    asked_as: Spec
    readings: list[tuple[Spec, float]]  # each coordinate format's mean fit, best first
    reading: Spec | None  # the one that fits, if any
    hits: int
    answers: Sequence[Answer]

    @property
    def failure(self) -> str | None:
        """Why nothing could have fitted, if too many requests failed."""
        errors = [answer.error for answer in self.answers if answer.error]
        if len(errors) <= (1 - _FITTING_SHARE) * len(self.answers):
            return None
        return f"{len(errors)} of {len(self.answers)} requests failed ({errors[0]})."

    @property
    def fits_as_asked(self) -> bool:
        return self.reading == self.asked_as


def drawn_samples(folder: Path, count: int) -> list[Sample]:
    draw, samples = random.Random(0), []
    for number in range(count):
        width, height = size = _SIZES[number % len(_SIZES)]
        # Off the diagonal, where swapped axes would give the same box, and by turns in each quarter.
        left = draw.uniform(0.04, 0.2) + 0.46 * (number % 2)
        top = draw.uniform(0.04, 0.2) + 0.46 * (number % 4 < 2)
        fractions = (left, top, left + draw.uniform(0.18, 0.3), top + draw.uniform(0.18, 0.3))
        x1, y1, x2, y2 = map(round, geometry.scale_box(fractions, width, height))
        path = folder / f"{number}.png"
        if not path.exists():
            image = Image.new("RGB", size, "white")
            ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), fill="red")
            write_file(path, images.encode(image, "PNG"))
        expression, truth = "the red rectangle", ((x1, y1, x2, y2),)
        samples.append(
            Sample(
                id=str(number), image=path.name, path=str(path), size=size, expression=expression, boxes=truth
            )
        )
    return samples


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


def _trial(model: RequestBackend, samples: Sequence[Sample], cache: Path, ask: Ask) -> Trial:
    family = model.prompt_family
    asked_as: Spec = model.family or family.name
    task = "bbox_rec" if family.gives_boxes else "point"
    specs: list[Spec] = [asked_as, *coordinate_formats(family)]

    requests = render_requests(replace(model, ablation=None), samples, task, cache=cache)
    strategy = Strategy(
        Parser(family=family, task=task, sent_as=family), Retries(more_room=model.gets_more_room)
    )
    answers = ask(model, [Question(*pair, strategy) for pair in zip(samples, requests, strict=True)])

    formats = [family, *map(get_family, specs[1:])]
    # A server that shrinks images hides a format in pixels. The run will find its frame in the same way.
    place = next(place for place, each in enumerate(formats) if resizes_as_qwen(each))
    counts = counts_of(samples, [[Round(*pair)] for pair in zip(requests, answers, strict=True)])
    if limits := limits_from_run(counts, formats[place]):
        formats[place] = within_limits(formats[place], limits._asdict())
    parsers = [Parser(family=each, task=task, sent_as=family) for each in formats]
    fits = [list(map(_fit, samples, map(parser.read, answers, samples))) for parser in parsers]
    means = list(map(fmean, fits))
    # Of formats that are all but equal, the best known is named.
    best = next(index for index, mean in enumerate(means) if mean >= max(means) - 0.01)
    hits = sum(fit >= 0.5 for fit in fits[best])
    return Trial(
        asked_as,
        sorted(zip(specs, means, strict=True), key=lambda pair: -pair[1]),
        specs[best] if hits >= _FITTING_SHARE * len(samples) else None,
        hits,
        answers,
    )


def probe(model: RequestBackend, samples: Sequence[Sample], cache: Path, ask: Ask) -> Trial:
    """Ask as the entry would. If the answers are in another family's format, try that family's own prompt."""
    trial = _trial(model, samples, cache, ask)
    if trial.failure or model.family:
        return trial
    if not trial.reading and trial.asked_as != _LIKELIEST_FAMILY:
        likeliest = _trial(replace(model, family=_LIKELIEST_FAMILY), samples, cache, ask)
        trial = likeliest if likeliest.reading else trial
    other = trial.reading["base"] if isinstance(trial.reading, Mapping) else trial.reading
    if other in (None, trial.asked_as):
        return trial
    own = _trial(replace(model, family=other), samples, cache, ask)
    return own if own.fits_as_asked else trial

"""The parts that only jobs import."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from PIL import Image

from refeval.benchmarks.source import Source
from refeval.benchmarks.truth import truth_box
from refeval.core.records import Answer, Prediction, Request, Sample
from refeval.files.rows import read_rows
from refeval.metrics.boxes import measure_boxes
from refeval.metrics.measurement import Measurement, mean
from refeval.metrics.scorer import ScoringOptions


def read_signs(source: Source) -> Iterator[Sample]:
    columns = ("photo", "sign", "x", "y", "w", "h")
    for number, row in enumerate(read_rows(source.files[0], columns, encoding=source.encoding)):
        box = truth_box([row.number(name) for name in "xywh"])
        yield Sample(id=str(number), image=row.text("photo"), expression=row.text("sign"), boxes=(box,))


def measure_tight(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_boxes(samples, predictions, options)
    tight = mean("ACC@0.95", measured.metric("IoU").terms[:, 0] >= 0.95)
    return replace(measured, metrics=[*measured.metrics, tight], headline=tight.name)


def find_dark_pixels(request: Request, threshold: int) -> Answer:
    with Image.open(request.image_path) as image:
        box = image.convert("L").point(lambda brightness: brightness < threshold).getbbox()
    if box is None:
        return Answer(key=request.key, text="There is none.")
    x1, y1, x2, y2 = (100 * value / side for value, side in zip(box, request.size * 2, strict=True))
    return Answer(key=request.key, text=f"[{y1}, {x1}, {y2}, {x2}]")

"""Reading and scoring MMBench-GUI's level 2, and how its authors read an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from refeval.benchmarks.mmbench_gui import DEFAULT_PROMPTS
from refeval.benchmarks.source import Side, Source, typed_rows
from refeval.core import geometry, images
from refeval.core.errors import within
from refeval.core.records import Prediction, Sample
from refeval.families import get_family
from refeval.metrics.boxes import chosen_point, on_target
from refeval.metrics.measurement import Measurement, class_mean, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.answers import scan, to_prediction
from refeval.parsing.parser import Parser

# The authors compare fractions. Rounding keeps a point that is on an edge there on it in pixels too.
_DIGITS = 6


class _Row(Struct):
    index: int | str
    image_path: str
    image_size: tuple[Side, Side]
    instruction: str
    bbox: tuple[float, float, float, float]  # from 0 to 1
    data_type: str
    platform: str
    grounding_type: Literal["basic", "advanced"]


def _groups(row: _Row) -> tuple[str, ...]:
    cell = f"{row.platform} {row.grounding_type}"
    return (row.grounding_type, row.data_type, row.platform, cell, f"{cell} {row.data_type}")


def read_mmbench_gui(source: Source) -> Iterator[Sample]:
    for place, row in typed_rows(source.files[0], _Row, source.encoding):
        pixels = [round(number, _DIGITS) for number in geometry.scale_box(row.bbox, *row.image_size)]
        with within(place):
            yield Sample(
                id=str(row.index),
                image=f"{row.platform}/{row.image_path}",
                size=row.image_size,
                expression=row.instruction,
                boxes=(source.row_box(pixels, str(row.index)),),
                category=row.grounding_type,
                groups=_groups(row),
            )


def _is_hit(sample: Sample, prediction: Prediction) -> bool:
    point = chosen_point(prediction)
    return point is not None and on_target(sample, [(round(point[0], _DIGITS), round(point[1], _DIGITS))])[0]


def measure_levels(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    hits = list(map(_is_hit, samples, predictions))
    average = class_mean("Point_ACC_level_mean", hits, [sample.category for sample in samples])
    return Measurement(
        [average, mean("Point_ACC", hits)], average.name, outcomes_of(samples, predictions, hits)
    )


def parse_answer(text: str, sample: Sample, parser: Parser) -> Prediction | None:
    """The authors' prompt names no scale. A point is in pixels if either number exceeds 1."""
    if parser.has_read_as or parser.family.name not in DEFAULT_PROMPTS:
        return None
    raw, size = scan(text, parser.family), images.answer_frame(sample)
    written = to_prediction(raw, get_family("generic-pixel"), size, "point")
    in_pixels = bool(written.points) and max(written.points[0]) > 1
    family = get_family("generic-pixel" if in_pixels else "generic-unit")
    return replace(parser, family=family).to_pixels(raw, size)

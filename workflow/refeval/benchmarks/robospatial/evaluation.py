"""Reading and scoring RoboSpatial-Home, and how its authors read an answer."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from refeval.benchmarks.point_tuples import without_format_request
from refeval.benchmarks.source import Source, embedded_samples, set_mask, typed_rows
from refeval.core import images, masks
from refeval.core.errors import UserError, within
from refeval.core.geometry import Point
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file
from refeval.metrics.boxes import scored_points
from refeval.metrics.measurement import Measurement, has_status, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.official import to_coordinates
from refeval.parsing.parser import Parser

# Two layouts: Parquet that holds images and masks, and the folder that the authors' script makes of it.


class _Row(Struct):
    category: str
    question: str


class _FolderRow(_Row):
    img: str
    mask: str | None = None


def _sample(position: int, row: _Row, image: str, mask: Path | bytes, source: Source) -> Sample:
    sample = Sample(
        id=str(position),
        image=image,
        expression=without_format_request(row.question),
        instruction=row.question,
    )
    with images.opened(mask) as opened:
        set_mask(sample, masks.from_array(np.asarray(opened.convert("L")) > 0), source)
    return sample


def _parquet_sample(source: Source, position: int, fields: dict[str, Any]) -> Sample:
    # Named as in the folder, so that both layouts have one digest.
    name = f"images/img_{source.split.name}_{position}.png"
    return _sample(position, convert(fields, _Row), name, embedded_file(fields, "mask"), source)


def read_parquet(source: Source) -> Iterator[Sample]:
    return embedded_samples(source, _parquet_sample, "img", skip=("depth_image",))


def read_annotations(source: Source) -> Iterator[Sample]:
    rows = typed_rows(source.files[0], _FolderRow, source.encoding)
    own = ((place, row) for place, row in rows if row.category == source.split.name)
    for position, (place, row) in enumerate(own):
        with within(place):
            if not row.mask:
                raise UserError("the row has no `mask`. Fetch the data set again: early copies had none.")
            source.also_read.add(mask := source.files[0].parent / row.mask)
            yield _sample(position, row, row.img, mask, source)


# The first point counts. By the authors' rule since May 2026, either of the first two does.

_OFFICIAL_POINTS = 2


def _pixel(coordinate: float, side: int) -> int:
    """The authors' rule: the fraction of the last pixel's index, rounded, and held to the image."""
    fraction = round(min(max(coordinate / side, 0), 1), 12)  # as it was written
    return round(fraction * (side - 1))


def _is_hit(sample: Sample, prediction: Prediction, count: int) -> bool:
    if prediction.status != "ok" or sample.mask is None:
        return False
    width, height = masks.size_of(sample.mask)
    points = (point for point in scored_points(prediction)[:count] if not math.isnan(sum(point)))
    return any(masks.covers(sample.mask, [(_pixel(x, width), _pixel(y, height)) for x, y in points]))


def measure_placements(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    """The authors' script leaves out a row that has no answer."""
    count = _OFFICIAL_POINTS if options.official else 1
    hits = [_is_hit(*pair, count) for pair in zip(samples, predictions, strict=True)]
    counted = ~(has_status(predictions, "missing") & options.official)
    return Measurement(
        [mean("Point_ACC", hits, counted)], "Point_ACC", outcomes_of(samples, predictions, hits)
    )


_NUMBER = r"\s*+([-+]?+(?:\d++\.?+\d*+|\.\d++))\s*+"
_PAIR = re.compile(rf"[(\[]{_NUMBER},{_NUMBER}[)\]]")


def parse_answer(text: str, sample: Sample, parser: Parser) -> Prediction | None:
    """The first pairs in brackets, as fractions, wherever they stand."""
    if parser.has_read_as:
        return None
    width, height = images.answer_frame(sample)
    pairs = (to_coordinates(found.groups()) for found in islice(_PAIR.finditer(text), _OFFICIAL_POINTS))
    points: tuple[Point, ...] = tuple((pair[0] * width, pair[1] * height) for pair in pairs if pair)
    return Prediction(status="ok" if points else "unparsed", points=points)

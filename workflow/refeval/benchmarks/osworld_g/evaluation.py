"""Reading and scoring OSWorld-G, and how its authors read an answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct, structs

from refeval.benchmarks.osworld_g import CATEGORIES_FILE
from refeval.benchmarks.source import Side, Source, typed_rows
from refeval.benchmarks.truth import finite_boxes
from refeval.core import geometry, images
from refeval.core.errors import UserError, within
from refeval.core.records import Prediction, Sample
from refeval.families import get_family
from refeval.files.json_files import read_document
from refeval.metrics.boxes import chosen_point, measure_points, on_target
from refeval.metrics.measurement import Measurement, has_status, mean
from refeval.metrics.scorer import ScoringOptions
from refeval.parsing.answers import scan, to_prediction
from refeval.parsing.parser import Parser

# OSWorld-G: one file a split, and one that sorts the rows into overlapping categories.


class _Row(Struct):
    id: str
    image_path: str
    image_size: tuple[Side, Side]
    instruction: str
    box_type: Literal["bbox", "polygon", "refusal"]
    box_coordinates: list[float] = []


class _Member(Struct):
    id: str


class _Categories(Struct):
    classified: dict[str, list[_Member]]
    unclassified: list[_Member] = []


def _categories_by_id(source: Source) -> dict[str, list[str]]:
    path = source.files[0].with_name(CATEGORIES_FILE)
    source.also_read.add(path)
    found: dict[str, list[str]] = defaultdict(list)
    if not path.is_file():
        source.warnings.append(f"{path} is missing, so there are no scores by the paper's categories.")
        return found
    categories = read_document(path, _Categories, source.encoding)
    for name, members in {**categories.classified, "unclassified": categories.unclassified}.items():
        for member in members:
            found[member.id].append(name)
    return found


def _set_truth(sample: Sample, row: _Row, source: Source) -> None:
    numbers = row.box_coordinates
    if row.box_type == "bbox":
        sample.boxes = (source.row_box(numbers, row.id),)
    elif row.box_type == "polygon":
        if len(numbers) % 2 or not numbers:
            raise UserError(f"a polygon is x, y, x, y, ..., but this one has {len(numbers)} numbers.")
        sample.outline, sample.boxes = (numbers,), finite_boxes([geometry.polygon_box(numbers)])
    else:
        sample.absent = True


def read_osworld_g(source: Source) -> Iterator[Sample]:
    categories = _categories_by_id(source)
    for place, row in typed_rows(source.files[0], _Row, source.encoding):
        kind = ("refusal",) if row.box_type == "refusal" else ("with target", f"shape:{row.box_type}")
        sample = Sample(
            id=row.id,
            image=row.image_path,
            size=row.image_size,
            expression=row.instruction,
            groups=tuple(dict.fromkeys((*categories[row.id], *kind))),
        )
        with within(place):
            _set_truth(sample, row, source)
        yield sample


# OSWorld-G: a click in the target, or a refusal where there is none.


def _with_refusal(prediction: Prediction) -> Prediction:
    """The benchmark's way to refuse is a point with both coordinates negative."""
    point = chosen_point(prediction)
    return Prediction(id=prediction.id, status="abstained") if point and max(point) < 0 else prediction


def measure_clicks(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measured = measure_points(samples, list(map(_with_refusal, predictions)), options)
    if not options.official:
        return measured
    # To the authors' script, an answer that cannot be read is a click on (0, 0).
    in_corner = has_status(predictions, "unparsed") & [on_target(s, [(0, 0)])[0] for s in samples]
    clicks, *others = measured.metrics
    return replace(measured, metrics=[mean(clicks.name, (clicks.terms[:, 0] > 0) | in_corner), *others])


# OSWorld-G's script takes numbers from 0 to 1 as fractions, whatever the model.


def _are_fractions(prediction: Prediction) -> bool:
    shapes = prediction.boxes or prediction.points
    return bool(shapes) and all(0 <= number <= 1 for number in shapes[0])


def parse_fractions(text: str, sample: Sample, parser: Parser) -> Prediction | None:
    """Numbers from 0 to 1, left as written for `as_click` to scale; None for any others."""
    raw = scan(text, parser.family)
    written = to_prediction(raw, get_family("generic-pixel"), images.answer_frame(sample), "point")
    return written if _are_fractions(written) else None


def as_click(prediction: Prediction, sample: Sample) -> Prediction:
    """A box is only its centre, even where it is inverted."""
    across, down = images.answer_frame(sample) if _are_fractions(prediction) else (1, 1)
    points = tuple((x * across, y * down) for x, y in prediction.points)
    return structs.replace(prediction, points=points, boxes=())

"""Reading and scoring Point-Bench."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from msgspec import Struct

from refeval.benchmarks.source import Source, set_mask, stored_values, typed_rows
from refeval.core.errors import UserError, within
from refeval.core.geometry import Point, Size
from refeval.core.masks import from_array, laid_on
from refeval.core.records import Prediction, Sample
from refeval.download.archives import name_of, opened_zip, plain_name
from refeval.families import Family, covered_area, seen_size
from refeval.files.json_files import convert
from refeval.files.rows import read_rows
from refeval.files.shapes import structured
from refeval.metrics.boxes import chosen_point, on_target, scored_points
from refeval.metrics.measurement import Measurement, class_mean, mean, outcomes_of
from refeval.metrics.scorer import ScoringOptions

# Point-Bench's own wording, to the letter and to the space.

_ONE_POINT = ('[{"point": <point>}]', "Return EXACTLY ONE POINT. The point", " " * 8)
_ALL_POINTS = ('[{"point": <point>}, ...]', "The points", " " * 12)


def steering_note(percents: Sequence[Point], size: Size) -> str:
    """Tells the point that a steerable row's instruction starts from."""
    if not percents:
        return ""
    pixels = ", ".join(f"[{x * size[0] / 100:.1f}, {y * size[1] / 100:.1f}]" for x, y in percents)
    return (
        f"\nThe image contains an existing original point at pixel coordinates: {pixels}."
        "\nThe query refers to this existing point."
    )


def pixel_prompt(question: str, note: str, size: Size, *, is_counting: bool) -> str:
    """The authors' prompt for a model that answers in pixels."""
    answer, subject, indent = _ALL_POINTS if is_counting else _ONE_POINT
    lines = (
        f"{question}.",
        f"The image dimensions are width={size[0]}px, height={size[1]}px.{note}",
        f"The answer should follow the json format: {answer}. ",
        f"IMPORTANT: {subject} MUST be in [x, y] format where x is the horizontal position (left-to-right) "
        "and y is the vertical position (top-to-bottom) in PIXEL COORDINATES (not normalized).",
        "Example: For a point in the center of the image, return [width/2, height/2].",
    )
    return "".join(f"\n{indent}{line}" for line in lines) + "\n" + " " * 12


# That wording is in pixels of the stored image. A model may be sent another size, and count in other units.

_STATED_SIZE = re.compile(r"(?<=\sThe image dimensions are )width=(\d+)px, height=(\d+)px")
_STATED_POINTS = re.compile(r"(?<=existing original point at )pixel coordinates: ([-\d., \[\]]+\])")


def _in_format(points: Sequence[Point], size: Size, family: Family) -> str:
    """The points, which are fractions of the image, as the family would write them."""
    corner, extent = covered_area(family, size)
    scale = family.scale
    units = seen_size(family, extent) if isinstance(scale, str) else (scale, scale)
    digits = 3 if max(units) <= 1 else 1
    written = []
    for point in points:
        x, y = ((point[axis] * size[axis] - corner[axis]) * units[axis] / extent[axis] for axis in (0, 1))
        first, second = (y, x) if family.order == "yx" else (x, y)
        written.append(f"[{first:.{digits}f}, {second:.{digits}f}]")
    name = "pixel coordinates" if isinstance(scale, str) else f"coordinates normalized to 0-{scale:g}"
    if family.order == "yx":
        name += ", as [y, x]"
    return f"{name}: {', '.join(written)}"


def in_sent_frame(expression: str, instruction: str, size: Size, family: Family) -> tuple[str, str]:
    """Both texts, with the size and the given point as they are for this model."""
    stored = _STATED_SIZE.search(instruction)
    if not stored:
        return expression, instruction

    def restated(found: re.Match[str]) -> str:
        pixels = json.loads(f"[{found[1]}]")
        return _in_format([(x / int(stored[1]), y / int(stored[2])) for x, y in pixels], size, family)

    sized = _STATED_SIZE.sub("width={}px, height={}px".format(*seen_size(family, size)), instruction)
    return _STATED_POINTS.sub(restated, expression), _STATED_POINTS.sub(restated, sized)


# Point-Bench's images and masks, in their zip archives or unpacked.


class Files:
    """Files by their category's folder and their name, or by their name alone."""

    def __init__(self, readers: dict[str, Callable[[], bytes]]) -> None:
        self._readers = {}
        for name, read in readers.items():
            path = PurePosixPath(plain_name(name))
            self._readers[path.name] = self._readers[f"{path.parent.name}/{path.name}"] = read

    def __bool__(self) -> bool:
        return bool(self._readers)

    def content(self, category: str, name: str) -> bytes | None:
        name = plain_name(name)
        read = self._readers.get(f"{category}/{name}") or self._readers.get(name)
        return read() if read else None


@contextlib.contextmanager
def files_of(source: Source, kind: str, stated: str | None = None) -> Iterator[Files]:
    """`kind` is "images" or "masks". They are looked for in `stated`, else beside the rows."""
    archive = source.folder / f"selected_{kind}.zip"
    source.also_read.add(archive)
    if archive.is_file() and not stated:
        with opened_zip(archive) as zipped:
            members = (member for member in zipped.infolist() if not member.is_dir())
            yield Files({name_of(member): partial(zipped.read, member) for member in members})
        return

    def read(path: Path) -> bytes:
        source.also_read.add(path)
        return path.read_bytes()

    folders = [Path(stated)] if stated else [archive.with_suffix(""), source.folder / kind]
    paths = (path for folder in folders for path in sorted(folder.rglob("*")) if path.is_file())
    yield Files({path.as_posix(): partial(read, path) for path in paths})


# Point-Bench: rows without ids, a table of the steerable rows' points, and an image and a mask for each.


class _Row(Struct):
    image_filename: str
    mask_filename: str
    user_input: str
    category: str
    count: int = 1


class _Percent(Struct):
    x: float
    y: float


def _given_points(source: Source) -> dict[str, list[Point]]:
    """The point that each steerable row starts from, by image, in percent of its sides."""
    path, points = source.folder / "pixmo_metadata.csv", {}
    source.also_read.add(path)
    if not path.is_file():
        raise UserError(f"{path} is missing. It holds the points that the steerable rows refer to.")
    for row in read_rows(path, ("image_filename", "points"), encoding=source.encoding):
        with within(row.place):
            listed = convert(structured(row.fields.get("points")) or [], list[_Percent])
            points[plain_name(row.text("image_filename"))] = [(point.x, point.y) for point in listed]
    return points


def _add_files(sample: Sample, row: _Row, images: Files, masks: Files, source: Source) -> Size:
    image = images.content(row.category, row.image_filename)
    mask = masks.content(row.category, row.mask_filename)
    pixels = stored_values(mask, row.mask_filename).max(axis=2) > 127 if mask else np.zeros((1, 1), bool)
    size = (pixels.shape[1], pixels.shape[0])
    if image:
        sample.path, size = source.embedded_image(image, row.image_filename)
    if not mask:
        source.odd_row(sample.id, "no mask file, and so a wrong answer whatever the point")
        sample.size = size
        return size
    if pixels.shape != size[::-1]:
        source.odd_row(sample.id, "a mask of another size than its image, which is not resized")
    set_mask(sample, laid_on(from_array(pixels), size), source)
    return size


def read_point_bench(source: Source) -> Iterator[Sample]:
    rows = list(typed_rows(source.files[0], _Row, source.encoding))
    given = _given_points(source) if any(row.category == "steerable" for _, row in rows) else {}
    if source.split.entry.images_url:
        raise UserError("Point-Bench's images are not fetched one by one. Name a folder as `images`.")
    with files_of(source, "images", source.split.entry.images) as images, files_of(source, "masks") as masks:
        if not masks:
            raise UserError(
                f"{source.folder}: there is no selected_masks.zip, or folder of that name, in it."
            )
        for position, (place, row) in enumerate(rows):
            is_counting = row.category == "counting"
            sample = Sample(
                id=str(position),
                image=plain_name(row.image_filename),
                count=row.count if is_counting else None,
                category=row.category,
                groups=(row.category,),
            )
            with within(place):
                size = _add_files(sample, row, images, masks, source)
            note = steering_note(given.get(sample.image, ()) if row.category == "steerable" else (), size)
            sample.expression = row.user_input + note
            sample.instruction = pixel_prompt(row.user_input, note, size, is_counting=is_counting)
            yield sample


# Point-Bench: the first point counts; in a counting row all do, and so does their number.


def _is_right(sample: Sample, prediction: Prediction) -> bool:
    first = chosen_point(prediction)
    if first is None:
        return False
    if sample.count is None:
        return on_target(sample, [first])[0]
    return len(prediction.points) == sample.count and all(on_target(sample, scored_points(prediction)))


def measure_pointing(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    hits = list(map(_is_right, samples, predictions))
    average = class_mean("Point_ACC_category_mean", hits, [sample.category for sample in samples])
    return Measurement(
        [average, mean("Point_ACC", hits)], average.name, outcomes_of(samples, predictions, hits)
    )

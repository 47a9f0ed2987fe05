"""Point-Bench: rows without ids, a table of the steerable rows' points, and an image and a mask for each."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from refeval.benchmarks.mask_files import set_mask, stored_values
from refeval.benchmarks.point_bench.folders import Files, files_of
from refeval.benchmarks.point_bench.prompts import pixel_prompt, steering_note
from refeval.benchmarks.source import Source
from refeval.benchmarks.typed_rows import typed_rows
from refeval.core.errors import UserError, within
from refeval.core.geometry import Point, Size
from refeval.core.masks import from_array, laid_on
from refeval.core.records import Sample
from refeval.download.archives import plain_name
from refeval.files.json_files import convert
from refeval.files.rows import read_rows
from refeval.files.shapes import structured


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
    """By image, in percent of its sides."""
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

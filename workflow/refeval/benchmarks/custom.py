"""A user's own benchmark, from JSON Lines, a JSON list or a table."""

import math
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from refeval.benchmarks.conventions import Convention, WrittenBox, check_boxes
from refeval.benchmarks.source import Source
from refeval.core import images, masks
from refeval.core.errors import UserError, within
from refeval.core.records import Sample
from refeval.core.types import CAPTION_TASKS, Box
from refeval.files.numbers import to_id
from refeval.files.rows import Row, read_rows
from refeval.files.shapes import mask_at, stated_size, structured, to_boxes, to_mask

_CORNERS = ("x1", "y1", "x2", "y2")
_NUMERIC = (*_CORNERS, "width", "height")
_COLUMNS = ("image", "expression", *_NUMERIC, "boxes", "mask", "id", "group")


def _find_picture(name: str, source: Source) -> Path:
    """Try the name as Windows and macOS would have meant it too."""
    stated = source.split.entry.images
    folders = [Path(stated)] if stated else [source.folder, source.folder / "images", Path()]
    spellings = [name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))]
    paths = [folder / spelling for folder in folders for spelling in spellings]
    if "\0" in name or max(len(part.encode()) for part in paths[0].parts) > 255:
        raise UserError("`image` is not a file's name.")
    return next((path for path in paths if path.is_file()), paths[0])


def _written_boxes(row: Row) -> tuple[Box, ...] | None:
    if any(map(row.has, _CORNERS)):
        x1, y1, x2, y2 = map(row.number, _CORNERS)
        boxes: tuple[Box, ...] = ((x1, y1, x2, y2),)
    elif (listed := structured(row.fields.get("boxes"))) is not None:
        boxes = to_boxes(listed)
    else:
        return None
    if not all(math.isfinite(number) for box in boxes for number in box):
        raise UserError("a box holds NaN or infinity. Mend or remove the row.")
    return boxes


def _check_stated_size(sample: Sample) -> None:
    path = images.picture_path(sample)
    if sample.size and path.is_file():
        with images.opened(path) as image:
            images.check_frame(image, sample)


def _add_mask(sample: Sample, row: Row, source: Source) -> None:
    value = structured(row.fields.get("mask"))
    if value is None:
        return
    if isinstance(value, str) and len(value) < 1000:
        source.also_read.add(source.folder / value)
    shape = to_mask(value, source.folder)
    if isinstance(shape, tuple):
        sample.outline = shape if source.task == "seg" else ()
    elif images.known_size(sample) is None:
        sample.size = masks.size_of(shape)
    sample.mask = mask_at(shape, images.size_of(sample))


def _set_truth(sample: Sample, boxes: tuple[Box, ...] | None, task: str) -> None:
    if boxes is None and sample.mask is None:
        raise UserError(
            "no target. Give `x1, y1, x2, y2`, `boxes` or `mask`; for an expression that matches nothing, "
            "`boxes` as []."
        )
    if boxes is None:
        boxes = (masks.bounding_box(sample.mask),) if sample.mask and masks.area(sample.mask) else ()
    sample.boxes, sample.absent = boxes, not boxes
    if task in ("mask", "seg") and sample.mask is None and not sample.absent:
        raise UserError(f"the task {task} needs a `mask` in every row that has a target.")
    if task not in ("mask", "seg"):
        sample.mask = None


def _sample(row: Row, position: int, source: Source) -> Sample:
    name = row.text("image")
    group = row.text("group") if row.has("group") else None
    sample = Sample(
        id=to_id(row.fields["id"]) if row.has("id") else str(position),
        image=name,
        path=str(_find_picture(name, source)),
        size=stated_size(row),
        upright=True,
        expression=row.text("expression"),
        groups=() if group is None else ("group:all",) if group == "all" else (group,),
    )
    _check_stated_size(sample)
    _add_mask(sample, row, source)
    return sample


def read_custom(source: Source) -> Iterator[Sample]:
    entry = source.split.entry
    convention = Convention(entry.box_format, entry.normalized)
    written: list[WrittenBox] = []
    first_ids: dict[object, str] = {}
    for position, row in enumerate(read_rows(source.files[0], _COLUMNS, _NUMERIC)):
        with within(row.place):
            sample = _sample(row, position, source)
            boxes = _written_boxes(row)
            if boxes:
                size = images.size_of(sample) if entry.normalized else images.known_size(sample)
                written += [WrittenBox(row.place, box, size) for box in boxes]
                boxes = tuple(convention.to_pixels(box, size) for box in boxes)
            _set_truth(sample, boxes, source.task)
            # Rows with one picture and one target describe one object, which is captioned once.
            sample.object_id = first_ids.setdefault((sample.image, sample.boxes, sample.mask), sample.id)
            if not (sample.absent and source.task in CAPTION_TASKS):
                yield sample
    source.warnings += check_boxes(written, convention)

"""What a benchmark's reader is given, and what it may tell the stage about its source."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from refeval.benchmarks.conventions import BoxFormat
from refeval.benchmarks.entry import SplitSettings
from refeval.benchmarks.truth import finite_boxes, truth_box
from refeval.core import geometry, images, masks
from refeval.core.digests import bytes_digest
from refeval.core.errors import UserError, first_few, within
from refeval.core.geometry import Box, Size
from refeval.core.records import Rle, Sample
from refeval.families import Targets
from refeval.files.atomic import write_file
from refeval.files.json_files import convert
from refeval.files.rows import read_rows


@dataclass
class Source:
    split: SplitSettings
    files: tuple[Path, ...]
    folder: Path
    keeps_images: bool  # whether embedded images are written to the cache
    box_format: BoxFormat = "xyxy"  # the layout's, unless this copy proves to have the other
    is_format_settled: bool = False  # the boxes have proved it, whatever the rows' columns suggest
    warnings: list[str] = field(default_factory=list)
    also_read: set[Path] = field(default_factory=set)  # beyond `files`; a change to one prepares again
    stored_images: set[str] = field(default_factory=set)  # copied out of the files, so no user edits them
    expressions_seen: int | None = None  # set by a reader whose samples are not one an expression
    targets: Targets | None = None  # set by a reader where only the rows can tell
    _odd_rows: dict[str, list[str]] = field(default_factory=dict)
    _last_image: tuple[bytes, str | None, Size] | None = None

    @property
    def task(self) -> str:
        return self.split.task

    @property
    def encoding(self) -> str | None:
        """What the user states for text files that are not Unicode."""
        return self.split.entry.encoding

    def expect(self, box_format: BoxFormat) -> None:
        """Change the box format, where a reader can tell it from a copy's columns."""
        if not self.is_format_settled:
            self.box_format = box_format

    def box(self, numbers: Sequence[float]) -> Box:
        """A true box from its four numbers in the files."""
        if self.box_format == "xywh":
            return truth_box(numbers)
        return self._corners(numbers)

    def _corners(self, numbers: Sequence[float]) -> Box:
        if len(numbers) != 4:
            raise UserError(f"the box {list(numbers)} is not four numbers.")
        a, b, c, d = numbers
        return finite_boxes([geometry.to_corners((a, b, c, d), self.box_format)])[0]

    def row_box(self, numbers: Sequence[float], sample_id: str) -> Box:
        """As `box`, but one of negative width or height is kept, as the authors' scripts keep it."""
        box = self._corners(numbers)
        if geometry.is_inverted(box):
            self.odd_row(sample_id, "a box of negative width or height, which no answer can hit")
        return box

    def odd_row(self, sample_id: str, fault: str) -> None:
        """Note a row that is kept despite a fault. `fault` says what it has, and what becomes of it."""
        self._odd_rows.setdefault(fault, []).append(sample_id)

    def warn_of_odd_rows(self, origin: object) -> None:
        for fault, ids in self._odd_rows.items():
            rows = "1 row has" if len(ids) == 1 else f"{len(ids):,} rows have"
            self.warnings.append(f"{origin}: {rows} {fault} (ids {first_few(ids)}).")

    def stretch(self, sample: Sample, image: Path | bytes) -> None:
        """Have the image resized where it is not of the size that the sample's truth is for."""
        with images.opened(image, sample.image) as opened:
            sample.stretch = images.frame_size(opened, sample) != sample.size
        if sample.stretch:
            self.odd_row(sample.id, "an image of another size than its truth, to which it is resized")

    def embedded_image(self, content: bytes, name: str) -> tuple[str | None, Size]:
        """Store an image once under its digest, however many rows and benchmarks hold it."""
        if self._last_image is None or self._last_image[0] != content:
            with images.opened(content, name) as image:
                size = image.size
                ending = "jpg" if image.format == "JPEG" else str(image.format).lower()
            path = None
            if self.keeps_images:
                path = self.split.cache / "images" / "embedded" / f"{bytes_digest(content)[:32]}.{ending}"
                if not path.exists():
                    write_file(path, content)
                self.stored_images.add(str(path))
            self._last_image = (content, str(path) if path else None, size)
        return self._last_image[1:]


# A benchmark's rows, each checked against the fields that its reader needs.

Side = Annotated[int, Meta(gt=0)]  # of an image
Fields = TypeVar("Fields", bound=Struct)


def typed_rows(path: Path, shape: type[Fields], encoding: str | None) -> Iterator[tuple[str, Fields]]:
    """Each row with its place. An empty file is refused, since the rows of other files would hide it."""
    lines = list(read_rows(path, shape.__struct_fields__, encoding=encoding))
    if not lines:
        raise UserError(f"{path}: it holds no row. Fetch it again.")
    for line in lines:
        with within(line.place):
            row = convert(line.fields, shape)
        yield line.place, row


def shard_rows(source: Source, skip: Collection[str] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of all the source's Parquet files, each with its place."""
    from refeval.files.parquet import parquet_rows  # pyarrow is slow to import

    for path in source.files:
        yield from parquet_rows(path, skip)


def embedded_samples(
    source: Source,
    to_sample: Callable[[Source, int, dict[str, Any]], Sample],
    image_column: str = "image",
    skip: Collection[str] = (),
) -> Iterator[Sample]:
    """From Parquet rows that hold their images. `to_sample` gets a row's position, and must set the size."""
    from refeval.files.parquet import embedded_file

    unread = skip if source.keeps_images else (*skip, image_column)
    for position, (place, fields) in enumerate(shard_rows(source, unread)):
        with within(place):
            sample = to_sample(source, position, fields)
            if source.keeps_images:
                content = embedded_file(fields, image_column)
                sample.path, _ = source.embedded_image(content, sample.image)
                source.stretch(sample, content)
        yield sample


# Truth that a benchmark keeps as an image, to be read by its authors' own threshold.


def stored_values(file: Path | bytes, name: object = None) -> NDArray[Any]:
    """Height by width by channels, as the file holds them: a palette is not looked up."""
    with images.opened(file, name) as image:
        return np.atleast_3d(np.asarray(image))


def set_mask(sample: Sample, mask: Rle, source: Source) -> None:
    """Make the mask the sample's target. Its box is the mask's bounding box."""
    sample.mask, sample.size = mask, masks.size_of(mask)
    if masks.area(mask):
        sample.boxes = (masks.bounding_box(mask),)
    else:
        source.odd_row(sample.id, "an empty mask, which no point can hit")

"""Reading a public benchmark's local copy, whose boxes may have been converted on its way here."""

import contextlib
import copy
from dataclasses import replace

from refeval.benchmarks.conventions import Convention, WrittenBox, check_public_boxes, swapped_format
from refeval.benchmarks.image_paths import add_image_paths
from refeval.benchmarks.layouts import Layout
from refeval.benchmarks.source import Source
from refeval.core import images
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Sample

_IMAGES_OPENED = 100


def _some_image_sizes(samples: list[Sample], source: Source, layout: Layout) -> dict[str, Size | None]:
    """Where the rows state no size. Scoring may need no images, so they need not be there."""
    unsized = list({sample.image: sample for sample in samples if sample.boxes and not sample.size}.values())
    some = [copy.copy(sample) for sample in unsized[:: len(unsized) // _IMAGES_OPENED + 1]]
    with contextlib.suppress(UserError):  # the stage that needs a broken image reports it
        if some and layout.images:
            add_image_paths(some, source, layout.images)
        return {sample.image: images.known_size(sample) for sample in some}
    return {}


def _written_boxes(samples: list[Sample], source: Source, layout: Layout, origin: object) -> list[WrittenBox]:
    """Each target once, with the numbers that the files have."""
    sizes = _some_image_sizes(samples, source, layout)
    targets = {(sample.image, box): sample for sample in reversed(samples) for box in sample.boxes}
    written = [
        WrittenBox(
            f"{origin}, sample {sample.id}",
            (x1, y1, round(x2 - x1, 6), round(y2 - y1, 6))
            if source.box_format == "xywh"
            else (x1, y1, x2, y2),
            sample.size or sizes.get(image),
        )
        for (image, (x1, y1, x2, y2)), sample in reversed(targets.items())
    ]
    sized = [box for box in written if box.size]
    return sized if 2 * len(sized) >= min(len(written), _IMAGES_OPENED) else written


def read_local_copy(layout: Layout, source: Source, origin: object) -> tuple[list[Sample], Source]:
    """The samples, and the source as it was read. Boxes in the other format are read so, with a warning."""
    samples = list(layout.read(source))
    written = _written_boxes(samples, source, layout, origin)
    if not written:
        return samples, source
    if other := swapped_format(written, Convention(source.box_format)):
        warning = (
            f"{origin}: its boxes are {other.box_format} where {source.box_format} is usual, "
            "and are read so. Someone has converted this copy, so check that nothing else differs."
        )
        again = replace(source, warnings=[warning], is_format_settled=True, _odd_rows={})
        again.box_format = "xywh" if other.box_format == "xywh" else "xyxy"
        # A reader that does not ask the source for its boxes gives the same again, and is refused below.
        if (corrected := list(layout.read(again))) != samples:
            samples, source = corrected, again
            written = _written_boxes(samples, source, layout, origin)
    source.warnings += check_public_boxes(written, Convention(source.box_format))
    return samples, source

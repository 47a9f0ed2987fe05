"""A layout is one way in which a benchmark's files are arranged: how to find them, and how to read them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.benchmarks.conventions import BoxFormat
from refeval.core.errors import UserError

if TYPE_CHECKING:
    from refeval.benchmarks.source import Source
    from refeval.core.records import Sample

COCO_CITATION = " Images: Lin et al. 2014, Microsoft COCO: Common Objects in Context."


class SplitNotFoundError(UserError):
    pass


@dataclass(frozen=True)
class ImageFolder:
    """Where a layout's images lie, apart from its rows."""

    names: tuple[str, ...]  # what the folder may be called
    url: str | None = None  # where each can be fetched by its name; the cache then holds them as `names[0]`
    parents: tuple[str, ...] = ("", "images")  # what may lie between the source and the folder
    is_on_hub: bool = False  # the download's repository has them in `names[0]`; each is fetched when needed
    gives_sizes: bool = False  # the rows state none, so even scoring needs the images
    archive: str | None = None  # a tar or zip file beside the rows, unpacked where no folder is
    is_stretched: bool = False  # an image of another size than its row states is resized, not refused


@dataclass(frozen=True, kw_only=True)
class Layout:
    name: str
    read: Callable[["Source"], Iterable["Sample"]]  # one sample an expression, in the source's order
    # A split's files in a folder, or SplitNotFoundError. By default the layout has no files.
    find: Callable[[Path, str], tuple[Path, ...]] = field(default=lambda folder, split: ())
    images: ImageFolder | None = None  # None where the reader gives each sample its image's path
    box_format: BoxFormat = "xyxy"  # how its files write a box; a copy that does otherwise is noticed
    checks_own_boxes: bool = False  # its reader checks their convention, or makes them from masks
    embeds_images: bool = False  # the reader copies them out of the files, so only the files are watched
    file_is_split: bool = False  # `source` may be one file of any name, which holds one split
    has_shards: bool = False  # its files are parts of one table
    annotation_folder: str | None = None  # if the files lie in a folder of this name, the rest is beside it


@dataclass(frozen=True)
class Located:
    """One split of a source."""

    layout: Layout
    files: tuple[Path, ...]
    partition: str
    folder: Path  # where to look for images


def find_files(folder: Path, *patterns: str) -> tuple[Path, ...]:
    """The files of the first pattern that matches any."""
    return next((found for pattern in patterns if (found := tuple(sorted(folder.glob(pattern))))), ())


def need_files(folder: Path, *patterns: str) -> tuple[Path, ...]:
    if found := find_files(folder, *patterns):
        return found
    raise SplitNotFoundError(f"{folder}: there is no {patterns[0]} in it. Check `source` and `splits`.")


def parquet_layout(
    name: str,
    read: Callable[["Source"], Iterable["Sample"]],
    shards: str = "{split}-*.parquet",
    *,
    checks_own_boxes: bool = False,
) -> Layout:
    """Parquet shards that hold their images, in a folder `data` as the hub has them, or without it."""

    def find(folder: Path, split: str) -> tuple[Path, ...]:
        pattern = shards.format(split=split)
        return need_files(folder, f"data/{pattern}", pattern)

    return Layout(
        name=name,
        read=read,
        find=find,
        checks_own_boxes=checks_own_boxes,
        embeds_images=True,
        file_is_split="{split}" not in shards,
        has_shards=True,
    )


def coco_folder(name: str) -> ImageFolder:
    return ImageFolder(
        (name,), f"http://images.cocodataset.org/{name}", ("", "images", "images/mscoco/images")
    )

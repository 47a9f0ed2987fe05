"""Finding the images of a source that holds none: in a folder, else in the cache with a URL."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from refeval.benchmarks.layouts import ImageFolder
from refeval.benchmarks.source import Source
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.records import Sample
from refeval.download.archives import unpack_tar
from refeval.files.shapes import find_file
from refeval.files.watch import file_state


def _local_folder(source: Source, images: ImageFolder, samples: Sequence[Sample]) -> Path | None:
    stated, names = source.split.entry.images, images.names
    roots = [Path(stated)] if stated else [source.folder, source.files[0].parent, source.folder / ".."]
    folders = [root / parent / name for root in roots for name in (*names, "") for parent in images.parents]
    some = {sample.image for sample in samples[:200]}
    for folder in filter(Path.is_dir, folders):
        if any(find_file(name, [folder]).is_file() for name in some):
            return folder
    # A folder that is there but lacks the images is reported, not silently replaced by a download.
    own = (source.folder / parent / name for name in names for parent in images.parents)
    return Path(stated) if stated else next(filter(Path.is_dir, own), None)


def _add_urls(samples: Sequence[Sample], source: Source, url: str, folder: Path) -> None:
    for sample in samples:
        if sample.image.startswith("/") or ".." in sample.image.split("/"):
            raise UserError(f"{source.files[0]}: the image {sample.image!r} lies outside its folder.")
        sample.path = f"{folder}/{sample.image}"
        sample.url = f"{url.rstrip('/')}/{quote(sample.image)}"


def _unpacked(source: Source, images: ImageFolder) -> Path | None:
    archive = source.folder / (images.archive or "")
    if not (source.keeps_images and archive.is_file()):
        return None
    source.also_read.add(archive)
    version = digest_of([str(archive.resolve()), file_state(archive)], 12)
    folder = source.split.cache / "images" / "unpacked" / version
    unpack_tar(archive, folder)
    return folder


def _stretch(samples: Sequence[Sample], source: Source) -> None:
    for sample in samples:
        if sample.url:  # it may not have been fetched yet
            sample.stretch = True
        elif sample.path and Path(sample.path).is_file():
            source.stretch(sample, Path(sample.path))


def add_image_paths(samples: Sequence[Sample], source: Source, images: ImageFolder) -> None:
    cache = source.split.cache / "images"
    if mirror := source.split.entry.images_url:
        # Images that have a home on the web have unique names, so one folder serves any mirror of them.
        _add_urls(samples, source, mirror, cache / (images.names[0] if images.url else digest_of(mirror, 12)))
    elif folder := _local_folder(source, images, samples) or _unpacked(source, images):
        paths = {name: str(find_file(name, [folder])) for name in {s.image for s in samples}}
        for sample in samples:
            sample.path = paths[sample.image]
    elif images.url:
        _add_urls(samples, source, images.url, cache / images.names[0])
    if images.is_stretched and source.keeps_images:
        _stretch(samples, source)

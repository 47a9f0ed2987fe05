"""Finding the pictures of a source that holds none: in a folder, else in the cache with a URL."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from refeval.benchmarks.source import Source
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.records import Sample

COCO_URL = "http://images.cocodataset.org"

# What each benchmark's download calls its folder of pictures.
_FOLDER_NAMES = {
    "gseval": ("unlabeled2017",),
    "humanref": ("images",),
    "clevr-ref+": ("val",),
    "screenspot": ("screenspot_imgs",),
    "screenspot-v2": ("screenspotv2_image", "screenspot_imgs"),
}
_COCO_FOLDERS = ("train2014", "unlabeled2017")
_PARENTS = ("", "images", "images/mscoco/images")


def _local_folder(source: Source, names: Sequence[str], samples: Sequence[Sample]) -> Path | None:
    stated = source.split.entry.images
    roots = [Path(stated)] if stated else [source.folder, source.files[0].parent, source.folder / ".."]
    folders = [root / parent / name for root in roots for name in (*names, "") for parent in _PARENTS]
    some = {sample.image for sample in samples[:200]}
    for folder in filter(Path.is_dir, folders):
        if any((folder / name).is_file() for name in some):
            return folder
    # A folder that is there but lacks the pictures is reported, not silently replaced by a download.
    own = (source.folder / parent / name for name in names for parent in _PARENTS)
    return Path(stated) if stated else next(filter(Path.is_dir, own), None)


def add_picture_paths(samples: Sequence[Sample], source: Source, images_url: str | None) -> None:
    names = _FOLDER_NAMES.get(source.split.benchmark, _COCO_FOLDERS[:1])
    stated = source.split.entry.images or ""
    url, is_coco = stated if "://" in stated else None, names[0] in _COCO_FOLDERS
    folder = None if url else _local_folder(source, names, samples)
    if folder is None and (url := url or images_url or (f"{COCO_URL}/{names[0]}" if is_coco else None)):
        # COCO's names are unique, so every benchmark shares one folder of them.
        folder = source.split.cache / "images" / (names[0] if is_coco else digest_of(url, 12))
    if folder is None:
        return
    places: dict[str, tuple[str, str | None]] = {}
    for sample in samples:
        if sample.image not in places:
            if url and (Path(sample.image).is_absolute() or ".." in Path(sample.image).parts):
                raise UserError(f"{source.files[0]}: the picture {sample.image!r} lies outside its folder.")
            places[sample.image] = (
                str(folder / sample.image),
                url and f"{url.rstrip('/')}/{quote(sample.image)}",
            )
        sample.path, sample.url = places[sample.image]

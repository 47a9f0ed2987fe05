"""Fetching the images that the chosen samples need, and no others."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from refeval.core import images
from refeval.core.errors import UserError, first_few, refusing_long_names
from refeval.core.progress import tracked
from refeval.core.records import Sample
from refeval.download import HUB_URL, PARALLEL_DOWNLOADS


def _fetch_image(url: str, path: Path) -> None:
    from refeval.download.http import fetch  # most runs have nothing to fetch

    headers = None
    if url.startswith(HUB_URL):
        from refeval.download.hub import located_file

        url, headers = located_file(url)
    fetch(url, path, images.load_rgb, headers=headers)


@refusing_long_names()
def download_images(samples: Iterable[Sample]) -> list[Path]:
    """Make sure that every sample's image is there, and list them."""
    by_path = {sample.path or sample.image: sample for sample in samples}
    urls = {images.image_path(sample): sample.url for sample in by_path.values()}
    absent = {path: url for path, url in urls.items() if not path.is_file()}
    if lost := [path for path, url in absent.items() if url is None]:
        raise UserError(
            f"{lost[0]}: the image is missing ({len(lost):,} of {len(urls):,} are: "
            f"{first_few([path.name for path in lost])}). Check `images` and the files' names."
        )
    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        # When one fails, `map` cancels those that have not started.
        for _ in tracked(pool.map(_fetch_image, map(str, absent.values()), absent), "images", len(absent)):
            pass
    return list(urls)

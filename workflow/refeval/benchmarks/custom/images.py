"""The image of a user's row: a file that it names, or bytes that it holds."""

import functools
import unicodedata
from pathlib import Path
from typing import Any

from refeval.benchmarks.custom.annotations import Annotation
from refeval.benchmarks.source import Source
from refeval.core import images
from refeval.core.digests import bytes_digest
from refeval.core.errors import UserError, excerpt
from refeval.core.geometry import Size
from refeval.core.records import Sample
from refeval.files.shapes import find_file


def _one_image(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if len(value) != 1:
        raise UserError(f"it has {len(value)} images. An expression refers to one.")
    return value[0]


def _measure(sample: Sample, content: Path | bytes) -> None:
    with images.opened(content, sample.image if isinstance(content, bytes) else None) as image:
        images.check_frame(image, sample)
        sample.size = sample.size or images.frame_size(image, sample)


class RowImages:
    def __init__(self, source: Source) -> None:
        self._source = source
        stated, beside = source.split.entry.images, source.files[0].parent
        near = dict.fromkeys((source.folder, source.folder / "images", beside, beside / "images", Path()))
        self._folders = [Path(stated)] if stated else list(near)
        self._file = functools.cache(self._find)
        self._digests: dict[str, str] = {}  # of the embedded images, by name

    def _find(self, name: str, size: Size | None, upright: bool, stretch: bool) -> Sample:
        """The image need not be there, unless its size is needed."""
        path = find_file(name, self._folders)
        shown = unicodedata.normalize("NFC", name.replace("\\", "/"))
        sample = Sample(id="", image=shown, path=str(path), size=size, upright=upright, stretch=stretch)
        if path.is_file():
            _measure(sample, path)
        return sample

    def _embedded(self, content: bytes, name: object, size: Size | None) -> Sample:
        digest = bytes_digest(content)[:16]
        shown = name if isinstance(name, str) and name else digest
        if self._digests.setdefault(shown, digest) != digest:  # samples of one name count as of one image
            shown = f"{digest}/{shown}"
        path, _ = self._source.embedded_image(content, shown)
        sample = Sample(id="", image=shown, path=path, size=size, upright=True)
        _measure(sample, content)
        return sample

    def of(self, annotation: Annotation) -> Sample:
        """What the samples of one image share."""
        value = _one_image(annotation.image)
        content, name = (value.get("bytes"), value.get("path")) if isinstance(value, dict) else (value, value)
        if isinstance(content, bytes):
            return self._embedded(content, name, annotation.size)
        if not isinstance(name, str | int | float) or name != name or not str(name).strip():
            raise UserError(f"`image` must be text, not {excerpt(value)}.")
        return self._file(str(name).strip(), annotation.size, annotation.upright, annotation.stretch)

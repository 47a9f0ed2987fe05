"""The images that a model was trained on, from any list, Parquet file or folder."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from refeval.core.digests import bytes_digest, file_digest
from refeval.core.errors import UserError
from refeval.core.names import COCO_NAME, coco_id
from refeval.files.parquet import parquet_rows
from refeval.files.text import read_text

_ID_KEYS = ("image_id", "coco_id")
_PLAIN_ID = re.compile(
    r'"(?:image_id|coco_id)"\s*:\s*"?(\d{1,12})\b|(?:^|[\[,])[ \t]*"?(\d{1,12})"?[ \t\r]*(?=[,\]]|$)',
    re.MULTILINE,
)
_IMAGE_ENDING = r"\.(?:jpe?g|png|webp|bmp|tiff?)"
_FILE_NAME = re.compile(rf"""(?<![^/\\"',;\t\n])[^/\\"',;\t\n]{{1,200}}?{_IMAGE_ENDING}\b""", re.IGNORECASE)
_LIST_ENDINGS = (".parquet", ".json", ".jsonl", ".csv", ".tsv", ".txt")


def _leaves(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, key)
    elif value is not None:
        yield key, value


def _files_in(folder: Path) -> Iterator[Path]:
    """Links are followed, since data sets are often made of them."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


@dataclass
class TrainingList:
    """An image is known by its file's name, its COCO id, or its very bytes."""

    ids: set[int] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    nameless: int = 0  # images that a Parquet file holds, and names nowhere
    _contents: dict[int, set[str | Path]] = field(default_factory=dict)  # by size: digests, and files

    @classmethod
    def read(cls, path: Path) -> Self:
        found = cls()
        if path.is_dir():
            found._add_folder(path)
        else:
            found._add_file(path, takes_numbers=True)
        if not (found.ids or found.names or found.nameless):
            raise UserError(f"{path}: it holds no COCO id and no image's file name.")
        return found

    def _add_text(self, text: str, *, takes_numbers: bool = False) -> bool:
        """Whether it names an image. Bare numbers count only in a list of nothing else."""
        ids = set(map(int, COCO_NAME.findall(text)))
        names = {unicodedata.normalize("NFC", name.strip()) for name in _FILE_NAME.findall(text)}
        is_bare = takes_numbers and not names and "{" not in text
        ids |= {int(keyed or bare) for keyed, bare in _PLAIN_ID.findall(text) if keyed or is_bare}
        self.ids |= ids
        self.names |= names
        return bool(ids or names)

    def _add_parquet(self, path: Path) -> None:
        for _, row in parquet_rows(path):
            leaves = list(_leaves(row))
            texts = [value for _, value in leaves if isinstance(value, str)]
            numbers = (value for key, value in leaves if key in _ID_KEYS or len(leaves) == 1)
            texts += [f'"image_id": {value}' for value in numbers if str(value).isdecimal()]
            is_named = self._add_text("\n".join(texts))
            for content in (value for _, value in leaves if isinstance(value, bytes)):
                self._contents.setdefault(len(content), set()).add(bytes_digest(content))
                self.nameless += not is_named

    def _add_file(self, path: Path, *, takes_numbers: bool) -> None:
        if path.suffix.lower() == ".parquet" and path.exists():
            self._add_parquet(path)
        else:
            self._add_text(read_text(path), takes_numbers=takes_numbers)

    def _add_folder(self, folder: Path) -> None:
        """In a folder with images, bare numbers in a file are labels and not ids."""
        lists = []
        for path in _files_in(folder):
            if re.fullmatch(_IMAGE_ENDING, path.suffix, re.IGNORECASE):
                self.names.add(unicodedata.normalize("NFC", path.name))
                self.ids.update(map(int, COCO_NAME.findall(path.name)))
                if path.exists():
                    self._contents.setdefault(path.stat().st_size, set()).add(path)
            elif path.suffix.lower() in _LIST_ENDINGS:
                lists.append(path)
        has_images = bool(self.names)
        for path in lists:
            self._add_file(path, takes_numbers=not has_images)

    def _has_copy_of(self, file: Path) -> bool:
        alike = self._contents.get(file.stat().st_size, ()) if self._contents and file.is_file() else ()
        return bool(alike) and file_digest(file) in (
            file_digest(each) if isinstance(each, Path) else each for each in alike
        )

    def holds(self, image: str, file: Path | None) -> bool:
        name = unicodedata.normalize("NFC", re.split(r"[/\\]", image)[-1])
        return coco_id(image) in self.ids or name in self.names or bool(file and self._has_copy_of(file))

"""Choosing samples by a word in their expression, and leaving out those that a file lists."""

import csv
import logging
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from refeval.core.ablations import UNSPACED
from refeval.core.errors import UserError, excerpt, first_few
from refeval.core.names import coco_id
from refeval.core.records import Sample
from refeval.core.summaries import SplitSummary
from refeval.files.text import lines_of
from refeval.metrics.measurement import Flags
from refeval.store.runs import KeptRun

log = logging.getLogger(__name__)

_COMMENT = re.compile(r"(?:^|\s)#.*")
_NAME = re.compile(r"/.*/|\.[A-Za-z]{3,4}$")
_HEADERS = ("id", "ids", "image", "images", "sample", "samples", "file_name", "name", "benchmark")
_LETTER = f"[^\\W_{UNSPACED}]"


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def with_word(texts: Iterable[str], word: str) -> Flags:
    """The whole word, in any case. Of several with commas between them, any."""
    patterns = []
    for words in filter(None, map(str.split, _composed(word).casefold().split(","))):
        before = f"(?<!{_LETTER})" if re.match(_LETTER, words[0][0]) else ""
        after = f"(?!{_LETTER})" if re.match(_LETTER, words[-1][-1]) else ""
        patterns.append(before + r"\s+".join(map(re.escape, words)) + after)
    if not patterns:
        raise UserError("word: give a word, such as left, or several, such as left,right.")
    pattern = re.compile("|".join(patterns))
    return np.array([bool(pattern.search(_composed(text).casefold())) for text in texts], bool)


def _spellings(line: str) -> Iterator[str]:
    """The line, and the cell that holds a name: a spreadsheet adds quotes, and columns for remarks."""
    yield line
    yield (line := _COMMENT.sub("", line).strip())
    for delimiter in ",;\t":
        cells = [cell.strip().strip("'") for cell in next(csv.reader([line], delimiter=delimiter), [])]
        cells = list(filter(None, cells))
        yield from [cell for cell in cells if _NAME.search(cell)][:1] or cells[:1]
        if cells[2:]:
            yield "/".join(cells[:3])


def _is_header(line: str) -> bool:
    return any(cell.strip(' "').lower() in _HEADERS for cell in re.split("[,;\t]", line))


def _endings(name: str) -> list[str]:
    """A path, and what is left of it without each folder in turn."""
    parts = name.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _places(data: SplitSummary) -> list[str]:
    names = dict.fromkeys((data.label, data.label.partition("@")[0], data.benchmark))
    return [f"{name}/{data.split}/" for name in names]


class Exclusions:
    """A file with one sample a line, as `benchmark/split/id`, or one image's name."""

    def __init__(self, name: str, lines: Sequence[str], samples: Container[str] = ()) -> None:
        """`samples` are names of samples that could be mistaken for the paths of images."""
        self.name, self._lines = name, list(dict.fromkeys(lines))
        self._used: set[str] = set()
        self._whole: dict[object, list[str]] = {}
        self._shortened: dict[str, list[str]] = {}
        for line in self._lines:
            spellings = list(dict.fromkeys(filter(None, _spellings(line))))
            for spelling in [each for each in spellings if each in samples] or spellings:
                whole, *shorter = _endings(spelling)
                self._whole.setdefault(whole, []).append(line)
                if spelling in samples:
                    continue
                for ending in shorter:
                    # Else `refcoco/val/7` would be taken for the image `7` of another benchmark.
                    if "." in ending:
                        self._shortened.setdefault(ending, []).append(line)
                if "." in (file_name := [whole, *shorter][-1]) and (number := coco_id(file_name)) is not None:
                    self._whole.setdefault(number, []).append(line)

    @classmethod
    def read(cls, path: str | Path, kept: Sequence[KeptRun]) -> Self:
        """`kept` are all of the project's runs, against which each line is checked."""
        stripped = (_composed(line).strip(" \t\r\n\ufeff\u200b") for line in lines_of(Path(path)))
        lines = [line for line in stripped if _COMMENT.sub("", line).strip(',; \t"')]
        splits = {(r.result.data.label, r.result.data.split, r.record.samples_file): r for r in kept}
        runs = [run for run in splits.values() if run.has_samples]
        like_paths = {
            place + sample.id
            for run in runs
            if any("." in line and run.result.data.split in line for line in lines)
            for place in _places(run.result.data)
            for sample in run.samples
            if "." in sample.id
        }
        try:
            found = cls(Path(path).name, lines, like_paths)
        except csv.Error as error:
            raise UserError(f"{path}: it is no list with one name a line ({error}).") from None
        for run in runs:
            if len(found._used) < len(found._lines):
                found.listed(run.samples, run.result.data)
        found._check(path)
        return found

    def _check(self, path: str | Path) -> None:
        unused = [line for line in self._lines if line not in self._used]
        if not self._lines:
            log.warning("Warning: %s lists nothing, so no sample is left out.", path)
        elif self._lines[0] in unused and _is_header(self._lines[0]):
            unused.pop(0)
        if unused and not self._used:
            raise UserError(
                f"{path}: no line names a kept sample or image; the first is {excerpt(unused[0])}. "
                "Write one sample a line, as benchmark/split/id, or one image's name."
            )
        if unused:
            shown = first_few(unused)
            log.warning(
                "Warning: %s: %d of its lines name nothing in the kept runs: %s.", path, len(unused), shown
            )

    def _naming_image(self, image: str) -> list[str]:
        """The line may give more of its path, or less. COCO's releases name one image differently."""
        endings = _endings(_composed(image))
        lines = [line for name in (*endings, coco_id(endings[-1])) for line in self._whole.get(name, ())]
        return lines + self._shortened.get(endings[0], [])

    def listed(self, samples: Sequence[Sample], data: SplitSummary) -> Flags:
        images = {image: self._naming_image(image) for image in {sample.image for sample in samples}}
        places, flags = _places(data), np.zeros(len(samples), bool)
        for row, sample in enumerate(samples):
            own = [line for place in places for line in self._whole.get(place + sample.id, ())]
            if lines := own + images[sample.image]:
                flags[row] = True
                self._used.update(lines)
        return flags

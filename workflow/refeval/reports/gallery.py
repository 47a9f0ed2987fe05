"""The images in report.html: shrunken, and with an inset where a target would be lost."""

import base64
import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from refeval.core.anonymity import distinct_short_names, short_name
from refeval.core.digests import seeded_rank
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Sample
from refeval.metrics.measurement import Flags
from refeval.reports.viewer.documents import (
    SMALL_MASK,
    Document,
    Encoded,
    answer_in_full,
    as_jpeg,
    catalogue,
    pixels,
    sample_document,
    shrunken,
    stored_size,
)
from refeval.store.samples import Match, SampleIndex, SplitIndex, with_cases, wording

# The images in report.html: shrunken, and with an inset where a target would be lost.

_IMAGE_BYTES = 8_000_000  # as base64
_SIDES = ((40, 1280), (160, 640))  # for up to so many images, their longer side
_SHORTEST_SIDE = 420
_INSET_SIDE = 200
_THREADS = 2

log = logging.getLogger(__name__)

_File = tuple[str | None, bool]
_Part = tuple[int, int, int, int]  # left, top, width and height


class _Shrunken(NamedTuple):
    whole: Encoded
    insets: dict[_Part, Encoded]


def _file(match: Match) -> _File:
    return match.sample.path, match.sample.upright


def _lost_part(sample: Sample, side: int) -> _Part | None:
    """The surroundings of a target that is too small for an image of this longer side."""
    if not sample.size or len(sample.boxes) != 1 or sample.stretch or max(sample.size) < 2 * side:
        return None
    x1, y1, x2, y2 = sample.boxes[0]
    if max(x2 - x1, y2 - y1) > _INSET_SIDE / 2:
        return None
    width, height = (min(_INSET_SIDE, length) for length in sample.size)
    left = min(max(round((x1 + x2 - width) / 2), 0), sample.size[0] - width)
    return (left, min(max(round((y1 + y2 - height) / 2), 0), sample.size[1] - height), width, height)


def _shrink(matches: Sequence[Match], side: int) -> _Shrunken | None:
    """The image of these samples, which is decoded once."""
    parts = {part for match in matches if (part := _lost_part(match.sample, side))}
    try:
        image = pixels(matches[0].sample, matches[0].split.project, None if parts else side)
    except UserError:  # scoring needs no images
        return None
    insets = {
        (left, top, width, height): as_jpeg(image.crop((left, top, left + width, top + height)), 80)
        for left, top, width, height in parts
    }
    return _Shrunken(as_jpeg(shrunken(image, side), quality=60), insets)


class Thumbnails:
    """Data URLs, each shown by any number of samples, until the budget is spent."""

    def __init__(self, matches: Sequence[Match], room: float = _IMAGE_BYTES) -> None:
        by_file: dict[_File, list[Match]] = {}
        for match in matches:
            by_file.setdefault(_file(match), []).append(match)
        self._side = next((side for most, side in _SIDES if len(by_file) <= most), _SHORTEST_SIDE)
        self._pool = ThreadPoolExecutor(_THREADS)
        self._shrunken = {
            file: self._pool.submit(_shrink, found, self._side) for file, found in by_file.items()
        }
        self._places: dict[_File, int | None] = {}
        self._sizes: dict[object, Size | None] = {}
        self._room = room
        self.urls: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _within_budget(self, match: Match) -> _Shrunken | None:
        return self._shrunken[_file(match)].result() if self._room > 0 else None

    def _url(self, encoded: Encoded) -> str:
        url = f"data:{encoded.media_type};base64,{base64.b64encode(encoded.content).decode()}"
        self._room -= len(url)
        if self._room <= 0:
            self._pool.shutdown(wait=False, cancel_futures=True)
        return url

    def stored_size(self, match: Match) -> Size | None:
        if (key := (_file(match), match.sample.size)) not in self._sizes:
            self._sizes[key] = stored_size(match.sample, match.split.project)
        return self._sizes[key]

    def place(self, match: Match) -> int | None:
        """Of the sample's image in `urls`."""
        if (file := _file(match)) not in self._places:
            self._places[file] = None
            if small := self._within_budget(match):
                self._places[file] = len(self.urls)
                self.urls.append(self._url(small.whole))
        return self._places[file]

    def inset(self, match: Match) -> Document | None:
        """At full resolution."""
        if (part := _lost_part(match.sample, self._side)) and (small := self._within_budget(match)):
            return {"part": part, "url": self._url(small.insets[part])}
        return None


# The samples in report.html: every outcome, so that counts are true, and a draw of the samples in full.

_MOST_SAMPLES = 1200
_MOST_ANSWERS = 6000
_TEXT_BYTES = 6_000_000
_WORDING_CHARACTERS = 4_000_000
_MOST_MODELS_FOR_PAIRS = 8
_NO_IOU = 255


def _kinds(split: SplitIndex) -> Iterator[Flags]:
    """What a reader will filter by. Each kind gets its turn in the draw, so the rare ones are held whole."""
    rows = [row for row, run in enumerate(split.runs) if not run.is_baseline] or range(len(split.runs))
    yield split.wrong_for_all
    for row, code in itertools.product(rows, range(1, len(split.outcome_names))):
        yield split.outcomes[row] == code
    for first, second in itertools.permutations(rows[:_MOST_MODELS_FOR_PAIRS], 2):
        yield split.hits[first] & split.answered_wrongly[second]
    for positions in itertools.islice(split.groups.values(), _MOST_SAMPLES):
        yield np.isin(np.arange(len(split.samples)), positions)
    yield np.ones(len(split.samples), bool)


def _in_turns(split: SplitIndex) -> list[int]:
    """Every kind ranks the images alike, so that few images serve many samples."""
    by_rank = sorted(split.images, key=lambda image: seeded_rank(split.runs[0].seed, image))
    order = np.array([position for image in by_rank for position in split.images[image]])
    kinds = [order[flags[order]][:_MOST_SAMPLES].tolist() for flags in _kinds(split)]
    turns = itertools.chain.from_iterable(itertools.zip_longest(*kinds))
    return list(dict.fromkeys(position for position in turns if position is not None))


def _draw(splits: Sequence[SplitIndex]) -> list[Match]:
    each = ([Match(s, position, list(range(len(s.runs)))) for position in _in_turns(s)] for s in splits)
    drawn, answers = list[Match](), 0
    for match in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*each))):
        if len(drawn) == _MOST_SAMPLES or (answers := answers + len(match.rows)) > _MOST_ANSWERS:
            break
        drawn.append(match)
    return drawn


def _base64(codes: NDArray[np.integer]) -> str:
    return base64.b64encode(codes.astype(np.uint8).tobytes()).decode()


def _iou_codes(split: SplitIndex) -> NDArray[np.integer]:
    """In half hundredths: even where an IoU is a whole hundredth, so that a range counts exactly."""
    hundredths = np.arange(101) / 100
    below, above = (np.searchsorted(hundredths, split.ious.clip(0, 1), side) for side in ("left", "right"))
    return np.where(np.isnan(split.ious), _NO_IOU, below + above - 1)


def _outcomes(split: SplitIndex, positions: Sequence[int], *, with_wordings: bool) -> Document:
    """Of the samples at these positions, which on the page are all that the split has."""
    samples = [split.samples[position] for position in positions]
    image_places = {name: place for place, name in enumerate(dict.fromkeys(s.image for s in samples))}
    group_sets = {groups: n for n, groups in enumerate(dict.fromkeys(s.groups for s in samples))}
    return {
        "baselines": [run.is_baseline for run in split.runs],
        "ids": list(distinct_short_names((s.id for s in samples), short_name).values()),
        "wordings": [wording(sample) if with_wordings else "" for sample in samples],
        "imageNames": list(map(short_name, image_places)),
        "imageOf": [image_places[sample.image] for sample in samples],
        "groupSets": list(group_sets),
        "groupSetOf": [group_sets[sample.groups] for sample in samples],
        "outcomeCodes": _base64(split.outcomes[:, positions]),
        "iouCodes": _base64(_iou_codes(split)[:, positions]),
        "held": {},
    }


def embedded_samples(index: SampleIndex) -> Document:
    data = catalogue(index)
    splits = {described["name"]: described for described in data["splits"]}
    characters = sum(len(wording(sample)) for split in index.splits.values() for sample in split.samples)
    for name, split in index.splits.items():
        splits[name] |= _outcomes(
            split, range(len(split.samples)), with_wordings=characters <= _WORDING_CHARACTERS
        )
    drawn = _draw(list(index.splits.values()))
    with Thumbnails(drawn) as shown:
        for match, document in _in_full(drawn, shown, _TEXT_BYTES):
            _hold(splits[match.split.name], match.position, match, document)
    return data | {"imageUrls": shown.urls}


def embedded_selection(index: SampleIndex, matches: Sequence[Match]) -> Document:
    """Each of these samples in full, and nothing of the others."""
    data, places = catalogue(index), dict[tuple[SplitIndex, int], int]()
    splits = {described["name"]: described for described in data["splits"]}
    for name, split in index.splits.items():
        positions = [match.position for match in matches if match.split is split]
        splits[name] |= _outcomes(split, positions, with_wordings=True)
        places |= {(split, position): place for place, position in enumerate(positions)}
    with Thumbnails(matches, math.inf) as shown:
        for order, (match, document) in enumerate(_in_full(matches, shown, math.inf)):
            _hold(
                splits[match.split.name],
                places[match.split, match.position],
                match,
                document | {"order": order},
            )
        if lacking := sum(shown.place(match) is None for match in matches):
            log.warning("Warning: the images of %d samples are not at hand, so the page lacks them.", lacking)
    return data | {"imageUrls": shown.urls}


def _hold(described: Document, place: int, match: Match, document: Document) -> None:
    """Add a sample to its split's document."""
    described["held"][place] = document | {"id": described["ids"][place]}
    described["wordings"][place] = wording(match.sample)


def _in_full(drawn: Sequence[Match], shown: Thumbnails, room: float) -> Iterator[tuple[Match, Document]]:
    """Those whose texts fit into so many bytes."""
    for match, cases in with_cases(drawn):
        split, position, _ = match
        answers = [
            answer_in_full(split, split.models.index(model), position, case, SMALL_MASK)
            for model, case in cases.items()
        ]
        for answer in answers:
            if answer["outcome"] == "failed":
                answer["text"] = "The request failed. `refeval view` shows why."  # the cause may name a host
        size = shown.stored_size(match)
        document = sample_document(split, position, answers, size, SMALL_MASK)
        if (length := len(msgspec.json.encode(document))) <= room:
            room -= length
            image = {"hasImage": bool(size), "imagePlace": shown.place(match), "inset": shown.inset(match)}
            yield match, document | image | {"image": short_name(match.sample.image)}

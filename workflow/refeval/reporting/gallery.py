"""The samples in report.html: every outcome, so that counts are true, and a draw of the samples in full."""

import base64
import itertools
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from refeval.core.anonymity import PathRemover, distinct_short_names, short_name
from refeval.core.digests import seeded_rank
from refeval.metrics.measurement import Flags
from refeval.reporting.thumbnails import Thumbnails
from refeval.store.samples import Match, SampleIndex, SplitIndex, with_cases, wording
from refeval.viewer.documents import SMALL_MASK, Document, answer_in_full, catalogue, sample_document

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


def _all_outcomes(split: SplitIndex, *, with_wordings: bool) -> Document:
    image_places = {name: place for place, name in enumerate(split.images)}
    group_sets = {groups: n for n, groups in enumerate(dict.fromkeys(s.groups for s in split.samples))}
    return {
        "baselines": [run.is_baseline for run in split.runs],
        "ids": list(distinct_short_names(split.position_of, short_name).values()),
        "wordings": [wording(sample) if with_wordings else "" for sample in split.samples],
        "imageNames": list(map(short_name, image_places)),
        "imageOf": [image_places[sample.image] for sample in split.samples],
        "groupSets": list(group_sets),
        "groupSetOf": [group_sets[sample.groups] for sample in split.samples],
        "outcomeCodes": _base64(split.outcomes),
        "iouCodes": _base64(_iou_codes(split)),
        "held": {},
    }


def embedded_samples(index: SampleIndex, without_paths: PathRemover) -> Document:
    data = catalogue(index)
    splits = {described["name"]: described for described in data["splits"]}
    characters = sum(len(wording(sample)) for split in index.splits.values() for sample in split.samples)
    for name, split in index.splits.items():
        splits[name] |= _all_outcomes(split, with_wordings=characters <= _WORDING_CHARACTERS)
    drawn = _draw(list(index.splits.values()))
    with Thumbnails(drawn) as shown:
        _hold(drawn, shown, splits, without_paths)
    return data | {"imageUrls": shown.urls}


def _hold(drawn: Sequence[Match], shown: Thumbnails, splits: Document, without_paths: PathRemover) -> None:
    """Add the drawn samples to their splits' documents."""
    room = _TEXT_BYTES
    for match, cases in with_cases(drawn):
        split, position, _ = match
        answers = [
            answer_in_full(split, split.models.index(model), position, case, SMALL_MASK)
            for model, case in cases.items()
        ]
        for answer in answers:
            if answer["outcome"] == "failed":
                answer["text"] = without_paths(answer["text"] or "")
        size = shown.stored_size(match)
        document = sample_document(split, position, answers, size, SMALL_MASK)
        if (length := len(msgspec.json.encode(document))) <= room:
            room -= length
            names = {"id": splits[split.name]["ids"][position], "image": short_name(match.sample.image)}
            image = {"hasImage": bool(size), "imagePlace": shown.place(match), "inset": shown.inset(match)}
            splits[split.name]["held"][position] = document | names | image
            splits[split.name]["wordings"][position] = wording(match.sample)

"""The group `clean`: the expressions of RefCOCO, + and g that Ref-L4's authors found sound."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from refeval.benchmarks.ref_l4 import REPOSITORY
from refeval.benchmarks.source import Source
from refeval.core import geometry
from refeval.core.errors import UserError, first_few
from refeval.core.geometry import Box
from refeval.core.records import Sample
from refeval.download.hub import HubDataset
from refeval.files.json_files import read_document

_FOLDER = "refcocos_annotation_reviewed"
_SAME_BOX = 0.9  # IoU; copies of the benchmarks round their boxes


class _Expression(Struct):
    id: int
    original_id: int  # of the COCO image
    caption: str


class _Verdict(Struct):
    image_id: int  # an `_Expression`'s id
    bbox: Box
    caption_quality: int


class _Review(Struct):
    images: list[_Expression]
    annotations: list[_Verdict]


def _review_file(stated: str, source: Source) -> Path:
    split = source.split
    name = f"{split.entry.name}_{split.name}_reviewed.json"
    if stated == "download":
        return HubDataset(*REPOSITORY, split.cache).fetch(f"{_FOLDER}/{name}")[0]
    given = Path(stated)
    candidates = [given] if given.is_file() else [given / name, given / _FOLDER / name]
    if found := next(filter(Path.is_file, candidates), None):
        return found
    raise UserError(f"{given}: there is no {name} in it. Check `reviewed_labels`, or set it to `download`.")


def _key(image: int | str, text: str) -> tuple[int, str]:
    """The review has no sentence ids, and copies differ in case and punctuation."""
    digits = re.findall(r"\d+", str(image))
    return (int(digits[-1]) if digits else -1, re.sub(r"[\W_]", "", text.casefold()))


def _verdicts(path: Path, encoding: str | None) -> dict[tuple[int, str], list[_Verdict]]:
    review = read_document(path, _Review, encoding)
    keys = {row.id: _key(row.original_id, row.caption) for row in review.images}
    verdicts = defaultdict(list)
    for verdict in review.annotations:
        if verdict.image_id in keys:
            verdicts[keys[verdict.image_id]].append(verdict)
    return verdicts


def add_clean_group(samples: Sequence[Sample], source: Source, stated: str) -> None:
    """Join on the image, the text and the box. An object's equal texts take their verdicts in turn."""
    path = _review_file(stated, source)
    source.also_read.add(path)
    verdicts, unmatched = _verdicts(path, source.encoding), []
    for sample in samples:
        left = verdicts.get(_key(sample.image, sample.expression), [])
        same = (v for v in left if geometry.iou(geometry.from_xywh(*v.bbox), sample.boxes[0]) >= _SAME_BOX)
        if verdict := next(same, None):
            left.remove(verdict)
            sample.groups += ("clean",) if verdict.caption_quality else ()
        else:
            unmatched.append(sample.id)
    share = f"{len(unmatched):,} of {len(samples):,}"
    finding = f"{path}: {share} expressions are not in it (ids {first_few(unmatched)})"
    if 2 * len(unmatched) > len(samples):
        raise UserError(f"{finding}. It is of another benchmark, split or partition.")
    if unmatched:
        source.warnings.append(f"{finding}, and are left out of the group `clean`.")

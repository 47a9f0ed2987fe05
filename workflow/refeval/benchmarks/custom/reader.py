"""A user's own benchmark: from its files to annotations, and from those to checked samples."""

import functools
import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

from refeval.benchmarks.coco import detection_samples, is_coco_file
from refeval.benchmarks.conventions import Convention, WrittenBox, check_boxes, check_pixels, swapped_format
from refeval.benchmarks.custom import CUSTOM, CustomEntry
from refeval.benchmarks.custom.annotations import Annotation, CocoRows, TableRows
from refeval.benchmarks.custom.columns import KNOWN_NAMES, check_stated, is_text, stated_names, stored_rows
from refeval.benchmarks.custom.conversations import Conversations, is_conversation
from refeval.benchmarks.custom.labelling import labelling_advice
from refeval.benchmarks.questions import Questions
from refeval.benchmarks.source import Source
from refeval.core import images, masks
from refeval.core.digests import bytes_digest
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.geometry import Box, Size, polygon_box, to_xywh
from refeval.core.records import Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import Targets
from refeval.files.shapes import find_file, mask_at, mask_file, read_mask_file, to_mask

_MASK_TASKS = ("mask", "seg")
_NARROWEST_FIRST: tuple[Targets, ...] = ("one", "one_or_none", "any")
_STRAY_SHARE = 0.2  # with more such rows, the benchmark is plainly meant to have any number of targets


@dataclass(slots=True)
class _Draft:
    """A sample whose boxes are still as written, since their convention is judged on all of them."""

    annotation: Annotation
    sample: Sample
    extents: tuple[Box, ...] = ()  # of its polygons, as written


def _annotations(source: Source, entry: CustomEntry) -> Iterator[Annotation]:
    questions = Questions(entry.question)
    needs_masks = source.task in _MASK_TASKS
    table = TableRows(entry.columns, questions, needs_masks)
    conversations = Conversations(entry.columns, questions)
    stated = stated_names(entry.columns)
    known = dict.fromkeys((*KNOWN_NAMES, *(name for names in stated.values() for name in names)))
    numeric = [name for role in ("box", "width", "height") for name in stated.get(role, ())]
    needed = {role: entry.columns[role] for role in ("image", "expression") if role in entry.columns}
    for path in source.files:
        if is_text(path) and is_coco_file(path, entry.encoding):
            coco = CocoRows(path, entry.columns, questions, entry.encoding, needs_masks=needs_masks)
            yield from coco.read()
            source.warnings += coco.warnings()
            continue
        seen: dict[str, object] = {}
        for row in stored_rows(path, known, numeric, entry.encoding):
            with within(row.place):
                check_stated(needed, row.fields)
                seen |= dict.fromkeys(row.fields)
                yield from (conversations if is_conversation(row, entry.columns) else table).read(row)
        with within(path):
            check_stated(entry.columns if seen else {}, seen)
    with within(source.files[0]):
        warnings = questions.check() + conversations.warnings()
    source.warnings += [f"{source.files[0]}: {text}" for text in warnings]


def _add_mask(draft: _Draft, value: object, source: Source, convention: Convention) -> None:
    sample = draft.sample
    if isinstance(value, dict) and "counts" not in value:  # an image, as `datasets` stores one
        value = value.get("bytes") or value.get("path") or value
    if file := mask_file(value, source.folder):
        source.also_read.add(file)
    shape = read_mask_file(value) if isinstance(value, bytes) else to_mask(value, source.folder)
    if isinstance(shape, tuple):
        draft.extents = tuple(polygon_box(polygon) for polygon in shape if len(polygon) >= 6)
        shape = tuple(convention.polygon_to_pixels(polygon, images.sample_size(sample)) for polygon in shape)
        sample.outline = shape if source.task == "seg" else ()
    elif sample.size is None:
        sample.size = masks.size_of(shape)
    sample.mask = mask_at(shape, images.sample_size(sample))
    if isinstance(shape, tuple) and shape and not masks.area(sample.mask):
        raise UserError(
            "the polygon covers no pixel of the image. It needs three vertices inside it. "
            "If the file is on a 0-1000 scale, set `box_scale: 1000`."
        )


def _mask_boxes(sample: Sample) -> tuple[Box, ...]:
    return (masks.bounding_box(sample.mask),) if sample.mask and masks.area(sample.mask) else ()


def _merge(first: _Draft, other: _Draft) -> None:
    """A further target of the same expression."""
    (ours, theirs), (sample, further) = (first.annotation, other.annotation), (first.sample, other.sample)
    if (ours.boxes is None, sample.mask is None) != (theirs.boxes is None, further.mask is None):
        raise UserError(
            f"it and {ours.position} are targets of one expression. Give both a box, a mask or both."
        )
    if ours.boxes is not None and theirs.boxes is not None:
        ours.boxes += tuple(box for box in theirs.boxes if box not in ours.boxes)
    sample.boxes += further.boxes
    if sample.mask and further.mask:
        is_drawn = sample.outline and further.outline
        sample.outline = sample.outline + further.outline if is_drawn else ()
        sample.mask = masks.union([sample.mask, further.mask], images.sample_size(sample))


def _drafts(source: Source, entry: CustomEntry, stated: Convention) -> list[_Draft]:
    row_images = RowImages(source)
    drafts: list[_Draft] = []
    shared: dict[object, _Draft] = {}
    for annotation in _annotations(source, entry):
        with within(annotation.place):
            if not all(math.isfinite(number) for box in annotation.boxes or () for number in box):
                raise UserError("a box holds NaN or infinity. Fix or remove the row.")
            if not annotation.expression:
                raise UserError("the expression is empty.")
            sample = replace(
                row_images.of(annotation), expression=annotation.expression, groups=annotation.groups
            )
            sample.coco_ids = annotation.coco_ids
            draft = _Draft(annotation, sample)
            if annotation.mask is not None:
                _add_mask(draft, annotation.mask, source, stated)
                sample.boxes = _mask_boxes(sample)
            annotation.image = annotation.mask = None  # they may be large
            target = (sample.image, sample.expression, sample.coco_ids and sample.coco_ids[0])
            if annotation.is_one_of_many and (first := shared.setdefault(target, draft)) is not draft:
                _merge(first, draft)
            else:
                drafts.append(draft)
    return drafts


def _set_ids(drafts: Sequence[_Draft]) -> None:
    """Every row has its own id, or none has: a row's number could be another row's id."""
    has_ids = any(draft.annotation.id for draft in drafts)
    seen: dict[str, str] = {}
    for number, draft in enumerate(drafts):
        row = draft.annotation
        if has_ids and row.id is None:
            raise UserError(
                f"{row.place}: this row has no `id`, and others have. Give every row one, or none."
            )
        draft.sample.id = row.id or str(number)
        if (earlier := seen.get(draft.sample.id)) is not None:
            raise UserError(
                f"{row.place}: the id {excerpt(row.id)} is on {earlier} too. Give each row its own."
            )
        seen[draft.sample.id] = row.position


def _checked_convention(
    drafts: Sequence[_Draft], implied: Convention | None, stated: Convention, source: Source
) -> Convention:
    """What the entry states outranks what the layout implies."""
    convention = stated
    if implied:
        box_format = implied.box_format if stated.box_format == "xyxy" else stated.box_format
        convention = Convention(box_format, stated.scale or implied.scale)
    written = []
    for draft in drafts:
        with within(place := draft.annotation.place):
            boxes = draft.annotation.boxes or ()
            size = images.sample_size(draft.sample) if convention.scale and boxes else draft.sample.size
            written += [WrittenBox(place, box, size) for box in boxes]
    # xyxy cannot be stated against such a layout, being the default, so the boxes must show it.
    if (
        written
        and convention.box_format != stated.box_format
        and (other := swapped_format(written, convention))
    ):
        source.warnings.append(f"{source.files[0]}: its boxes are xyxy where xywh is usual, and are read so.")
        convention = other
    source.warnings += check_boxes(written, convention)
    if not (convention.scale or cast(CustomEntry, source.split.entry).normalized is False):
        drawn = (draft for draft in drafts if draft.annotation.boxes is None)
        extents = [WrittenBox(d.annotation.place, box, d.sample.size) for d in drawn for box in d.extents]
        check_pixels(written, convention)
        check_pixels(extents, Convention())
    return convention


def _set_truth(sample: Sample, boxes: tuple[Box, ...] | None, task: str) -> None:
    """Until now, the sample's boxes are those of its masks."""
    has_mask = bool(sample.boxes)
    sample.boxes = sample.boxes if boxes is None else boxes
    sample.absent = not sample.boxes
    if has_mask and sample.absent:
        raise UserError("`boxes` is empty, but the `mask` has a target. Fix one of them.")
    if task not in _MASK_TASKS:
        is_the_truth = task == "point" and boxes is None and has_mask
        sample.mask = sample.mask if is_the_truth else None
    elif not (has_mask or sample.absent):
        raise UserError(f"the task {task} needs a `mask`, not empty, in every row that has a target.")


def _lookalike_groups(groups: Iterable[str]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for group in dict.fromkeys(groups):
        spellings.setdefault(unicodedata.normalize("NFKC", group).casefold().rstrip("."), []).append(group)
    return [
        f"the groups {first_few(alike)} are scored apart. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def _targets(drafts: Sequence[_Draft], source: Source) -> Targets:
    """How many targets a row may have.

    One row with no target, or with several, changes every row's prompt and metrics.
    """
    possible = CUSTOM.possible_targets(source.split.entry, source.split.name, source.task)
    exported = {draft.annotation.targets for draft in drafts}
    if len(possible) > 1 and (widest := [each for each in _NARROWEST_FIRST if each in exported]):
        possible = (widest[-1],)
    usual = (0, 1) if possible == ("one_or_none",) else (1,)
    unusual = [draft.annotation.place for draft in drafts if len(draft.sample.boxes) not in usual]
    if not unusual or source.task in CAPTION_TASKS or possible == ("any",):
        return possible[0]
    has = "several targets" if 0 in usual else "no target, or several"
    finding = f"{unusual[0]}: this row has {has} ({len(unusual):,} of {len(drafts):,} rows do)"
    if "any" not in possible:
        raise UserError(
            f"{finding}, but `targets: {possible[0]}` is set. Fix the rows, or set `targets: any`."
        )
    if len(unusual) <= _STRAY_SHARE * len(drafts):
        source.warnings.append(
            f"{finding}. So all rows get the prompt and the metrics for any number of targets, and answers "
            "to the one-target prompt are not reused. If that is meant, set `targets: any`."
        )
    return "any"


def _images_to_detect_in(source: Source, stated: Convention) -> Iterator[Sample]:
    path, row_images = source.files[0], RowImages(source)
    if not (is_text(path) and is_coco_file(path, source.encoding)):
        raise UserError(
            f"{path}: the task detect needs a COCO file, with images, annotations and categories."
        )
    if (
        stated.scale
        or stated.box_format not in ("xyxy", "xywh")
        or cast(CustomEntry, source.split.entry).columns
    ):
        raise UserError(
            f"{path}: the task detect reads plain COCO, with xywh in pixels. Remove the other keys."
        )
    samples = detection_samples(path, source.encoding)
    written = [WrittenBox(f"{path}, image {s.id}", to_xywh(box), s.size) for s in samples for box in s.boxes]
    source.warnings += check_boxes(written, Convention("xywh"))
    check_pixels(written, Convention("xywh"))
    for sample in samples:
        with within(f"{path}, image {sample.id}"):
            found = row_images.file(sample.image, sample.size, True, False)
        yield replace(sample, image=found.image, path=found.path, size=found.size, upright=True)


def read_custom(source: Source) -> Iterator[Sample]:
    entry, path = cast(CustomEntry, source.split.entry), source.files[0]
    if entry.images_url:
        raise UserError(f"{path}: a custom benchmark's images are not downloaded. Name a folder as `images`.")
    stated = Convention(entry.box_format, 1 if entry.normalized else entry.box_scale)
    if source.task == "detect":
        return _images_to_detect_in(source, stated)
    try:
        drafts = _drafts(source, entry, stated)
    except UserError:
        if advice := labelling_advice(path):
            raise UserError(advice) from None
        raise
    _set_ids(drafts)
    by_implied = defaultdict(list)
    for draft in drafts:
        by_implied[draft.annotation.implied].append(draft)
    conventions = {key: _checked_convention(some, key, stated, source) for key, some in by_implied.items()}
    first_ids: dict[object, str] = {}
    for draft in drafts:
        row, sample = draft.annotation, draft.sample
        with within(row.place):
            boxes = row.boxes and tuple(
                conventions[row.implied].to_pixels(box, sample.size) for box in row.boxes
            )
            _set_truth(sample, boxes, source.task)
        # Rows with one image and one target describe one object, which is captioned once.
        sample.object_id = first_ids.setdefault((sample.image, sample.boxes, sample.mask), sample.id)
    source.targets = _targets(drafts, source)
    groups = (group for draft in drafts for group in draft.sample.groups)
    source.warnings += [f"{path}: {warning}" for warning in _lookalike_groups(groups)]
    return (draft.sample for draft in drafts if not (draft.sample.absent and source.task in CAPTION_TASKS))


# The image of a user's row: a file that it names, or bytes that it holds.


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
        self.file = functools.cache(self._find)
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
        is_nan = isinstance(name, float) and math.isnan(name)
        if not isinstance(name, str | int | float) or is_nan or not str(name).strip():
            raise UserError(f"`image` must be text, not {excerpt(value)}.")
        return self.file(str(name).strip(), annotation.size, annotation.upright, annotation.stretch)

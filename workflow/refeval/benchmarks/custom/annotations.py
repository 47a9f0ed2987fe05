"""What every layout of a user's rows comes down to: an image, an expression and the truth as written."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from refeval.benchmarks.coco import CocoFile, CocoImage, image_name, says_crowd
from refeval.benchmarks.conventions import Convention
from refeval.benchmarks.custom.columns import ColumnFinder, Columns, check_stated, line_to_add
from refeval.benchmarks.questions import Questions
from refeval.core.advice import as_column
from refeval.core.errors import UserError, check_choice, excerpt, first_few, within
from refeval.core.geometry import Box, Size
from refeval.families import Targets, get_family
from refeval.files.numbers import to_flag, to_id
from refeval.files.rows import Row
from refeval.files.shapes import stated_size, structured, to_boxes
from refeval.parsing.answers import scan


@dataclass(slots=True, kw_only=True)
class Annotation:
    place: str
    position: str  # the place, without the file
    id: str | None
    image: Any  # a path, or the image itself as `datasets` stores it
    size: Size | None
    expression: str
    boxes: tuple[Box, ...] | None  # None where only the mask gives the target
    mask: Any = None
    groups: tuple[str, ...] = ()
    implied: Convention | None = None  # how this layout writes boxes, unless the entry says otherwise
    is_one_of_many: bool = False  # the others with this image and expression are further targets
    coco_ids: tuple[str, str] | None = None
    # As `refeval samples --export` states them.
    upright: bool = True
    stretch: bool = False
    targets: Targets | None = None


def plain_words(text: str) -> str:
    """Texts that look the same are the same, however their accents and spaces were saved."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def boxes_in(answer: str) -> tuple[Box, ...] | None:
    """A reference answer's boxes, as written.

    Empty if it says that nothing matches; None if it has neither.
    """
    raw = scan(answer, get_family("generic-pixel"))
    return raw.boxes or (() if raw.absent else None)


# Rows with a column for each of image, expression and target.

_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")
_WORD = re.compile(r"[A-Za-z_]{4}")


def groups_of(row: Row, columns: Mapping[str, str]) -> tuple[str, ...]:
    names = []
    for column, prefix in columns.items():
        if isinstance(value := row.fields.get(column), list):
            names += [prefix + plain_words(str(item)) for item in value]
        elif row.has(column):
            names.append(prefix + plain_words(row.text(column)))
    # `all` is the whole split's name in the results.
    return tuple(dict.fromkeys("group:all" if name == "all" else name for name in names if name))


def _cell(row: Row, column: str | None) -> Any:
    return row.fields.get(column) if column else None


def listed_boxes(value: Any) -> tuple[Box, ...] | None:
    """A list, or a reference answer such as `<answer>[1, 2, 3, 4]</answer>`."""
    if isinstance(value, str) and _WORD.search(value) and (found := boxes_in(value)):
        return found
    listed = structured(value)
    return None if listed is None else to_boxes(listed)


def texts_of(row: Row, column: str) -> list[str]:
    """One text, or an object's several, as texts or as `refer` has them."""
    value = row.required(column)
    if not isinstance(value, list) or not value:
        return [row.text(column)]
    texts = [item.get("sent") or item.get("raw") if isinstance(item, dict) else item for item in value]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise UserError(f"{as_column(column)} must be text or a list of texts, not {excerpt(value)}.")
    return list(map(str, texts))


@dataclass
class TableRows:
    stated: Mapping[str, Any]  # the entry's `columns`
    questions: Questions
    needs_masks: bool
    _exported: set[object] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._columns = functools.cache(lambda names: ColumnFinder(names, self.stated).columns())

    def _boxes(self, row: Row, columns: Columns) -> tuple[Box, ...] | None:
        boxes = listed_boxes(_cell(row, columns.boxes))
        if columns.boxes == "true_boxes":
            return boxes or ()  # the export leaves the cell empty where nothing matches
        has_corners = any(map(row.has, columns.corners))
        corners = to_boxes([row.number(name) for name in columns.corners]) if has_corners else None
        if corners and boxes not in (None, corners):
            raise UserError("`boxes` and `x1, y1, x2, y2` give different targets. Keep one.")
        if corners is None and boxes is None and structured(_cell(row, columns.mask)) is None:
            raise UserError(
                f"no target among {excerpt(list(row.fields), 120)}. "
                "Give `x1, y1, x2, y2`, `boxes` or `mask`; for an expression that matches nothing, "
                "`boxes` as []. "
                f"If another column holds it: {line_to_add(self.stated, 'box', 'ITS_NAME')}."
            )
        return corners or boxes

    def _is_new_in_export(self, row: Row, annotation: Annotation) -> bool:
        """The per-sample results have a row for each model, and a spreadsheet's guard before a formula."""
        annotation.expression = _FORMULA_GUARD.sub("", annotation.expression)
        if row.has("groups") and not annotation.groups:
            annotation.groups = tuple(row.text("groups").split("; "))
        key = (annotation.id, str(annotation.image), annotation.expression, annotation.boxes)
        is_new = annotation.id is None or key not in self._exported
        self._exported.add(key)
        return is_new

    def read(self, row: Row) -> Iterator[Annotation]:
        columns = self._columns(tuple(row.fields))
        boxes, image = self._boxes(row, columns), row.required(columns.image)
        row_id = to_id(row.fields[columns.id]) if row.has(columns.id) else None
        reads_mask = self.needs_masks or boxes is None or columns.mask == "mask"
        texts = texts_of(row, columns.expression)
        is_verbatim = str(row.fields.get("verbatim")).lower() == "true"
        for number, text in enumerate(texts):
            is_bare = is_verbatim or (columns.is_class and not self.questions.template)
            annotation = Annotation(
                place=row.place,
                position=row.position,
                id=f"{row_id}:{number}" if row_id and len(texts) > 1 else row_id,
                image=image_name(row.text("img_id")) if columns.image == "img_id" else image,
                size=stated_size(row, columns.width, columns.height),
                expression=plain_words(
                    text if is_bare else self.questions.expression(text, columns.expression)
                ),
                boxes=boxes,
                mask=structured(_cell(row, columns.mask)) if reads_mask else None,
                groups=groups_of(row, columns.groups),
                implied=Convention("xywh") if columns.is_xywh else None,
                is_one_of_many=columns.is_class,
            )
            if is_verbatim:
                _take_as_exported(annotation, row)
            if columns.boxes != "true_boxes" or self._is_new_in_export(row, annotation):
                yield annotation


def _take_as_exported(annotation: Annotation, row: Row) -> None:
    """A row of `refeval samples --export` must give the very request that it was made from."""
    annotation.expression = str(row.fields.get("expression") or annotation.expression)
    annotation.upright = not row.has("upright") or to_flag(row.fields["upright"])
    annotation.stretch = row.has("stretch") and to_flag(row.fields["stretch"])
    if str(row.fields.get("group")).startswith("["):
        annotation.groups = tuple(map(str, structured(row.fields["group"])))
    if row.has("targets"):
        check_choice("`targets`", row.text("targets"), get_args(Targets))
        annotation.targets = row.fields["targets"]


# A COCO file. The expression is an annotation's caption, else its image's, else its category's name.

_CAPTIONS = (("caption",), ("expression",), ("sentence", "sentences", "phrase", "text", "description"))


class CocoRows:
    def __init__(
        self,
        path: Path,
        stated: Mapping[str, Any],
        questions: Questions,
        encoding: str | None,
        *,
        needs_masks: bool,
    ) -> None:
        self.path, self.stated, self.questions, self.needs_masks = path, stated, questions, needs_masks
        self.crowds: list[str] = []  # those that are left out
        self.file = CocoFile(path, encoding)
        self.seen: set[str] = {"category"}
        self.has_own_captions: dict[bool, Row] = {}

    def _base(self, image: Row) -> Annotation:
        return Annotation(
            place=image.place,
            position=image.position,
            id=to_id(image.fields["id"]),
            image=image.required(ColumnFinder(image.fields, self.stated).need("image")),
            size=stated_size(image),
            expression="",
            boxes=(),
            groups=groups_of(image, ColumnFinder(image.fields, self.stated).groups()),
            implied=Convention("xywh"),
            coco_ids=(to_id(image.fields["id"]), ""),
        )

    def _of_annotation(
        self, row: Row, image: Row, base: Annotation, caption: str | None, *, is_crowd: bool
    ) -> Iterator[Annotation]:
        category = to_id(row.fields["category_id"]) if row.has("category_id") else ""
        own = ColumnFinder(row.fields, self.stated).find("expression", _CAPTIONS)
        has_own = bool(own and row.has(own))
        self.has_own_captions.setdefault(has_own, row)
        whole = replace(
            row, fields={**image.fields, "category": self.file.category_names.get(category), **row.fields}
        )
        column = own if has_own and own else caption or "category"
        if not whole.has(column):
            raise UserError("it has no `caption`, nor has its image, and its category has no name.")
        if column == "category" and is_crowd:
            self.crowds.append(row.position)
            return
        is_of_image = column == caption and not has_own
        box = structured(row.fields.get("bbox"))
        mask = (row.fields.get("segmentation") or None) if self.needs_masks or not box else None
        if not (box or mask):
            raise UserError("it has neither `bbox` nor `segmentation`.")
        own_id = base.id if is_of_image else to_id(row.fields["id"]) if row.has("id") else None
        texts = texts_of(image if is_of_image else whole, column)
        for number, text in enumerate(texts):
            yield replace(
                base,
                place=row.place,
                position=row.position,
                id=f"{own_id}:{number}" if own_id and len(texts) > 1 else own_id,
                expression=plain_words(
                    text if column == "category" else self.questions.expression(text, column)
                ),
                boxes=to_boxes(box) if box else None,
                mask=mask,
                groups=groups_of(whole, ColumnFinder(whole.fields, self.stated).groups()),
                is_one_of_many=True,
                coco_ids=(to_id(image.fields["id"]), "" if is_of_image else category),
            )

    def _of_image(self, number: int, found: CocoImage) -> Iterator[Annotation]:
        image = Row(self.path, number, found.fields, unit="image")
        self.seen.update(image.fields, *(fields for _, fields in found.annotations))
        with within(image.place):
            base = self._base(image)
            caption = ColumnFinder(image.fields, self.stated).find("expression", _CAPTIONS)
            caption = caption if caption and image.has(caption) else None
            if caption and not found.annotations:
                expression = self.questions.expression(image.text(caption), caption)
                yield replace(base, expression=plain_words(expression))
        singles = {str(each.get("category_id")) for _, each in found.annotations if not says_crowd(each)}
        for position, fields in found.annotations:
            row = Row(self.path, position, fields, unit="annotation")
            with within(row.place):
                # COCO's crowds are the rest of a category whose first objects have their own annotations.
                is_crowd = says_crowd(fields) and str(fields.get("category_id")) in singles
                yield from self._of_annotation(row, image, base, caption, is_crowd=is_crowd)

    def read(self) -> list[Annotation]:
        found = [each for n, image in enumerate(self.file.images(), 1) for each in self._of_image(n, image)]
        with within(self.path):
            check_stated(self.stated, self.seen)
        if len(self.has_own_captions) > 1:
            raise UserError(
                f"{self.has_own_captions[False].place}: it has no caption, and others have. Give it one, "
                "or take the categories' names with `columns: {expression: category}`."
            )
        return found

    def warnings(self) -> list[str]:
        if not self.crowds:
            return []
        return [
            f"{self.path}: {len(self.crowds):,} of its annotations are crowds, and are left out "
            f"({first_few(self.crowds)}). If they are single objects, set their `iscrowd` to 0."
        ]

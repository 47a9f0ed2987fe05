"""A COCO file. The expression is an annotation's caption, else its image's, else its category's name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from refeval.benchmarks.coco_files import CocoFile, CocoImage
from refeval.benchmarks.conventions import Convention
from refeval.benchmarks.custom.annotations import Annotation, plain_words
from refeval.benchmarks.custom.columns import ColumnFinder, check_stated
from refeval.benchmarks.custom.table_rows import groups_of, texts_of
from refeval.core.errors import UserError, within
from refeval.files.numbers import to_id
from refeval.files.rows import Row
from refeval.files.shapes import stated_size, structured, to_boxes

_CAPTIONS = (("caption",), ("expression",), ("sentence", "sentences", "phrase", "text", "description"))


class CocoRows:
    def __init__(
        self, path: Path, stated: Mapping[str, Any], encoding: str | None, *, needs_masks: bool
    ) -> None:
        self.path, self.stated, self.needs_masks = path, stated, needs_masks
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
        self, row: Row, image: Row, base: Annotation, caption: str | None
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
        if column == "category" and str(row.fields.get("iscrowd")).lower() in ("1", "true"):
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
                expression=plain_words(text),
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
                yield replace(base, expression=plain_words(image.text(caption)))
        for position, fields in found.annotations:
            row = Row(self.path, position, fields, unit="annotation")
            with within(row.place):
                yield from self._of_annotation(row, image, base, caption)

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

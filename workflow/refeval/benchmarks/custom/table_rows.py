"""Rows with a column for each of image, expression and target."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from refeval.benchmarks.base import Targets
from refeval.benchmarks.coco import image_name
from refeval.benchmarks.conventions import Convention
from refeval.benchmarks.custom.annotations import Annotation, plain_words
from refeval.benchmarks.custom.columns import QUESTIONS, ColumnFinder, Columns, line_to_add
from refeval.benchmarks.custom.questions import Questions, boxes_in
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.geometry import Box
from refeval.files.numbers import to_flag, to_id
from refeval.files.rows import Row
from refeval.files.shapes import stated_size, structured, to_boxes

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
        raise UserError(f"`{column}` must be text or a list of texts, not {excerpt(value)}.")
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
        for number, text in enumerate(texts):
            is_question = columns.expression in QUESTIONS or self.questions.template
            annotation = Annotation(
                place=row.place,
                position=row.position,
                id=f"{row_id}:{number}" if row_id and len(texts) > 1 else row_id,
                image=image_name(row.text("img_id")) if columns.image == "img_id" else image,
                size=stated_size(row, columns.width, columns.height),
                expression=plain_words(self.questions.expression(text) if is_question else text),
                boxes=boxes,
                mask=structured(_cell(row, columns.mask)) if reads_mask else None,
                groups=groups_of(row, columns.groups),
                implied=Convention("xywh") if columns.is_xywh else None,
                is_one_of_many=columns.is_class,
            )
            if str(row.fields.get("verbatim")).lower() == "true":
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

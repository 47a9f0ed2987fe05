"""A user's files as rows, and what each column holds."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.benchmarks.questions import QUESTIONS
from refeval.core.advice import as_column
from refeval.core.errors import UserError, excerpt, nearest_hint
from refeval.files.rows import Row, column_name, is_workbook, read_rows, workbook_rows
from refeval.files.shapes import CORNERS

# Which of a user's columns is the image, the expression and the target.

_XYWH = ("x", "y", "w", "h")
_FOUR_COLUMNS = (
    CORNERS,
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("left", "top", "right", "bottom"),
    tuple(f"bbox_{name}" for name in CORNERS),
    _XYWH,
)
CLASSES = ("class", "label", "category", "class_name", "category_name")
_TRUE_BOXES = ("true_boxes", "gt_boxes", "gt_bbox", "gt_box", "gt_bbox_xyxy", "ground_truth", "solution")
# Beside one of these, `boxes` or `bbox` may be what a model answered.
_SIGNS_OF_RESULTS = frozenset(
    ("status", "outcome", "model", "answer", "prediction", "response", "iou", "score")
)

Names = tuple[str, ...]
# For each role, groups of common names, the likeliest first. Two columns of one group are ambiguous.
_COMMON: dict[str, tuple[Names, ...]] = {
    "image": (
        ("image",),
        ("file_name", "filename", "image_path", "img_path", "image_file", "image_name", "img", "images"),
        ("image_filename", "img_filename", "img_name", "file_path", "filepath"),
    ),
    "expression": (
        ("expression",),
        ("normal_caption", "sent", "sents", "referring_expression", "expressions", "refexp", "expr"),
        ("sentence", "sentences", "caption", "phrase", "text", "query", "instruction", "description"),
        QUESTIONS,
        CLASSES,
    ),
    "box": (_TRUE_BOXES, ("boxes",), ("bbox", "box", "bboxes", "bbox_2d", "bounding_box")),
    "mask": (("mask",), ("segmentation", "mask_path", "mask_file")),
    "width": (("width",), ("image_width", "img_width")),
    "height": (("height",), ("image_height", "img_height")),
    "id": (("id",),),
    "group": (("group",),),
}
NUMERIC_NAMES = (*(name for names in _FOUR_COLUMNS for name in names), "width", "height")
# Those that tell a table's header, or a row from the object around the rows.
KNOWN_NAMES = (
    *("image", "expression", *CORNERS, "width", "height", "boxes", "mask", "id", "group"),
    *(name for role in ("image", "box") for names in _COMMON[role] for name in names),
    *NUMERIC_NAMES,
    *("conversations", "messages", "img_id"),
)


@dataclass(frozen=True, kw_only=True)
class Columns:
    image: str
    expression: str
    boxes: str | None
    corners: Names  # four columns, or none
    mask: str | None
    width: str
    height: str
    id: str
    groups: Mapping[str, str]  # for each column, what comes before its value in a group's name
    is_xywh: bool  # by their names
    is_class: bool  # the expression names a class, and its rows of one image are one sample


def stated_names(stated: Mapping[str, Any]) -> dict[str, Names]:
    """The entry's `columns`, folded as a file's names are."""
    folded = {}
    for role, value in stated.items():
        names = value if isinstance(value, list | tuple) else [value]
        folded["box" if role == "boxes" else role] = tuple(column_name(str(name)) for name in names)
    return folded


def line_to_add(stated: Mapping[str, Any], role: str, column: str) -> str:
    mapping = json.dumps({**stated, role: column}, ensure_ascii=False)
    return f"Say which with `columns: {mapping}`"


class ColumnFinder:
    """Finds each role among one row's columns."""

    def __init__(self, names: Collection[str], stated: Mapping[str, Any]) -> None:
        self.names, self.written, self.stated = names, stated, stated_names(stated)
        self.taken = {name for role, chosen in self.stated.items() if role != "group" for name in chosen}

    def find(self, role: str, common: Sequence[Names] | None = None) -> str | None:
        if role in self.stated:
            return self.stated[role][0]
        for group in _COMMON[role] if common is None else common:
            found = [name for name in group if name in self.names and name not in self.taken]
            if len(found) > 1:
                either = " and ".join(map(as_column, found))
                raise UserError(
                    f"{either} could each be the {role}. {line_to_add(self.written, role, found[0])}."
                )
            if found:
                return found[0]
        return None

    def need(self, role: str, fallback: str | None = None) -> str:
        if found := self.find(role) or (fallback in self.names and fallback):
            return found
        raise UserError(
            f"`{role}` is missing (found: {excerpt(list(self.names), 120)}). "
            f"If another column holds it: {line_to_add(self.written, role, 'ITS_NAME')}."
        )

    def groups(self) -> dict[str, str]:
        if "group" not in self.stated:
            return {"group": ""}
        is_listed = isinstance(self.written["group"], list | tuple)
        return {name: f"{name}:" if is_listed else "" for name in self.stated["group"]}

    def _target(self) -> tuple[str | None, Names, str | None]:
        """The columns of the boxes, the corners and the mask."""
        names = self.names
        if len(chosen := self.stated.get("box", ())) == 4:
            return None, chosen, self.find("mask")
        corners = CORNERS if any(name in names for name in CORNERS) else ()
        is_ours = corners or "boxes" in names or {"image", "expression", "mask"} <= set(names)
        has_truth = "true_boxes" in names or (
            any(name in names for name in _TRUE_BOXES) and not _SIGNS_OF_RESULTS.isdisjoint(names)
        )
        if is_ours and not (chosen or has_truth):
            return "boxes", corners, self.find("mask", None if "expression" not in names else [("mask",)])
        boxes = self.find("box")
        four = next((four for four in _FOUR_COLUMNS if all(name in names for name in four)), ())
        return boxes, () if boxes else four, self.find("mask")

    def columns(self) -> Columns:
        boxes, corners, mask = self._target()
        expression = self.need("expression")
        is_ours = {"image", "expression"} <= set(self.names) and not self.stated
        sizes = [(None if is_ours else self.find(side)) or side for side in ("width", "height")]
        return Columns(
            image=self.need("image", "img_id"),
            expression=expression,
            boxes=boxes,
            corners=corners,
            mask=mask,
            width=sizes[0],
            height=sizes[1],
            id=self.find("id") or "id",
            groups=self.groups(),
            is_xywh=corners == _XYWH or (boxes == "bbox" and {"img_id", "sents"} <= set(self.names)),
            is_class=expression in CLASSES and "expression" not in self.stated,
        )


def check_stated(stated: Mapping[str, Any], seen: Collection[str]) -> None:
    """A mistyped name of an optional column would else pass for a column that the rows leave empty."""
    for role, names in stated_names(stated).items():
        for name in names:
            if name not in seen:
                raise UserError(
                    f"`columns` names {excerpt(name)} as the {role}, but there is no such column. "
                    + nearest_hint(name, seen)
                )


# The rows of a user's files, whatever they are stored as. Binary tables are read a few rows at a time.

_ROWS_AT_ONCE = 16  # each may hold an image


def _class_names(path: Path, schema: Any) -> dict[str, list[str]]:
    """`datasets` stores a class as its number, and the names beside the table."""
    stored = (schema.metadata or {}).get(b"huggingface", b"{}")
    try:
        features = (json.loads(stored).get("info", {}).get("features") or {}).items()
    except (ValueError, AttributeError):
        raise UserError(f"{path}: its list of features is damaged. Save the data set again.") from None
    return {name: each["names"] for name, each in features if isinstance(each, dict) and "names" in each}


def _named(fields: Mapping[str, Any], classes: Mapping[str, list[str]]) -> dict[str, Any]:
    names = {key: dict(enumerate(known)).get(fields[key]) for key, known in classes.items() if key in fields}
    return {column_name(key): value for key, value in {**fields, **names}.items()}


def _parquet_rows(path: Path) -> Iterator[Row]:
    import pyarrow.parquet as pq

    from refeval.files.parquet import parquet_rows

    classes = None
    for number, (_, fields) in enumerate(parquet_rows(path)):
        classes = _class_names(path, pq.read_schema(path)) if classes is None else classes
        yield Row(path, number, _named(fields, classes), unit="row")


def _arrow_rows(path: Path) -> Iterator[Row]:
    """A shard of a `save_to_disk` folder."""
    from datasets import Dataset

    from refeval.files.parquet import ARROW_DAMAGE

    try:
        table = Dataset.from_file(str(path)).data.table  # mapped, not loaded
        classes = _class_names(path, table.schema)
        records = (fields for batch in table.to_batches(_ROWS_AT_ONCE) for fields in batch.to_pylist())
        for number, fields in enumerate(records):
            yield Row(path, number, _named(fields, classes), unit="row")
    except (*ARROW_DAMAGE, TypeError) as error:  # `datasets` raises TypeError for damaged features
        raise UserError(f"{path}: not a whole Arrow file ({error}). Save the data set again.") from None


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def is_text(path: Path) -> bool:
    return not (path.suffix == ".arrow" or _is_parquet(path) or is_workbook(path))


def stored_rows(
    path: Path, known: Collection[str], numeric: Collection[str], encoding: str | None = None
) -> Iterator[Row]:
    if is_text(path):
        return read_rows(path, known, (*NUMERIC_NAMES, *numeric), encoding=encoding)
    if is_workbook(path):
        return workbook_rows(path)
    return _arrow_rows(path) if path.suffix == ".arrow" else _parquet_rows(path)

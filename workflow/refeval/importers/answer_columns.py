"""Which column of a predictions file holds the model's answer.

Many scripts add the answer to a copy of the benchmark's row, so a column called `answer` or `box` may well
be the truth. Such a column is passed over where it repeats the truth throughout and the rows have another.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from refeval.core import geometry
from refeval.core.advice import as_column
from refeval.core.errors import UserError, excerpt
from refeval.core.records import Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.answers import check_has_answer
from refeval.files.rows import Row
from refeval.files.shapes import CORNERS, mask_at, structured, to_boxes, to_mask
from refeval.importers.truth import is_truth, numbers_in, text_is_truth

_BESIDE_BOXES = {"pred_scores": "scores", "pred_labels": "labels"}
_ROWS_COMPARED = 200
_COPY_SHARE = 0.9  # no model is exactly right so often
# The fields that can answer a task, the best first. Text can answer any.
_FIELDS_OF_TASK = {
    "bbox_rec": ("boxes",),
    "point": ("points", "boxes"),
    "mask": ("mask", "boxes"),
    "detect": ("boxes",),
    "count": ("points", "boxes"),
}
# Columns that hold numbers and are known to be no answer.
_NO_ANSWER = re.compile(
    r"(^|_)(gt|true|truth|solution|target|label|candidate|candidates|size|hw|scores|question|prompt)(_|$)"
)
_COORDINATES = re.compile(r"[\[(>]\s*-?\d[\d.]*\s*[, ]\s*-?\d|x1?=\"\d|<loc_?\d")


@dataclass(frozen=True)
class Column:
    """One column, or several that together hold one shape."""

    field: str  # which of our fields it gives
    names: tuple[str, ...]
    is_the_models: bool = False  # its name says so

    def __str__(self) -> str:
        return f"`{', '.join(self.names)}`"

    @property
    def is_our_geometry(self) -> bool:
        return self.names == (self.field,) and self.field != "answer"

    def value(self, row: Row) -> Any:
        if len(self.names) == 1:
            return row.fields[self.names[0]]
        return [row.number(name) for name in self.names] if any(map(row.has, self.names)) else None


def _neutral_columns(field: str, *names: str) -> list[Column]:
    return [Column(field, tuple(name.split())) for name in names]


def _model_columns(field: str, *names: str) -> list[Column]:
    return [Column(field, tuple(name.split()), is_the_models=True) for name in names]


def _predicted(field: str, *nouns: str) -> list[Column]:
    forms = ("predicted_{}", "pred_{}", "prediction_{}", "{}_pred")
    return _model_columns(
        field, *(" ".join(map(form.format, noun.split())) for noun in nouns for form in forms)
    )


# For each field, the first that a row has counts.
_COLUMNS = (
    *_neutral_columns("boxes", "boxes"),
    *_predicted("boxes", "box", "bbox", "boxes", "bboxes", "bbox_2d", " ".join(CORNERS)),
    *_neutral_columns("boxes", "box", " ".join(CORNERS)),
    *_neutral_columns("points", "points"),
    *_predicted("points", "point", "points", "x y"),
    *_neutral_columns("points", "point", "x y"),
    *_neutral_columns("mask", "mask"),
    *_predicted("mask", "segmentation", "mask"),
    *_neutral_columns("mask", "segmentation"),
    *_model_columns("answer", "prediction", "pred", "predict", "predicted"),
    *_predicted("answer", "answer", "text", "caption"),
    *_model_columns("answer", "model_output", "model_answer", "model_response", "model_prediction"),
    *_predicted("answer", "count"),
    *_neutral_columns("answer", "answer", "caption"),
    *_model_columns("answer", "response", "raw_response", "output", "raw_output", "completion", "reply"),
    *_model_columns("answer", "generated_text", "generation", "output_text", "raw_answer", "text"),
)
_SPREAD_SHAPES = (Column("boxes", CORNERS), Column("points", ("x", "y")))
COLUMN_NAMES = tuple(name for column in _COLUMNS for name in column.names)
NUMERIC_NAMES = (*(name for column in _COLUMNS if len(column.names) > 1 for name in column.names), "score")


@functools.lru_cache(maxsize=256)
def _candidates(names: tuple[str, ...], task: str) -> tuple[Column, ...]:
    """The columns among these that can answer the task, the best first."""
    usable = set(names)
    if task not in CAPTION_TASKS:
        usable.discard("caption")
    if "question_id" not in usable:  # LLaVA's answer files; elsewhere `text` is the expression
        usable.discard("text")
    return tuple(
        column
        for field in (*_FIELDS_OF_TASK.get(task, ()), "answer")
        for column in _COLUMNS
        if column.field == field and usable.issuperset(column.names)
    )


def candidates(row: Row, task: str) -> tuple[Column, ...]:
    return _candidates(tuple(row.fields), task)


def _copies_truth(column: Column, row: Row, sample: Sample, task: str) -> bool:
    try:
        value = column.value(row)
        if task in CAPTION_TASKS:
            texts = structured(value)
            first = texts[0] if isinstance(texts, list) and texts else texts
            return " ".join(str(first).split()) in sample.references
        if task == "count":
            return column.field == "answer" and str(value).strip() == str(sample.count)
        if column.field == "answer":
            return text_is_truth(value, sample)
        if (value := structured(value)) is None:
            return sample.absent
        if column.field != "mask":
            return is_truth(numbers_in(value), sample)
        size = sample.size
        return size is not None and mask_at(to_mask(value, row.path.parent), size) == sample.mask
    except UserError:
        return False  # reading the row says what is wrong with it


def _stray_answers(row: Row, sample: Sample, known: Iterable[Column]) -> list[str]:
    """Other columns that hold coordinates which are not the truth."""
    taken = {name for column in known for name in column.names}
    models = {name for column in _COLUMNS if column.is_the_models for name in column.names} - {"text"}
    plain_masks = ("mask", "segmentation")
    return [
        name
        for name, value in row.fields.items()
        if name not in taken and name not in plain_masks and not _NO_ANSWER.search(name)
        if (name in models and row.has(name))
        or (
            _COORDINATES.search(text := str(value)[:2000])
            and "counts" not in text
            and " ".join(text.split()) != sample.expression
            and not text_is_truth(text, sample)
        )
    ]


@dataclass
class AnswerColumns:
    """What a file's rows show about its columns."""

    task: str
    truth: set[Column] = field(default_factory=set)  # passed over
    only_truth: Column | None = None  # it repeats the truth, and the rows have no other answer
    warnings: list[str] = field(default_factory=list)

    def fields(self, row: Row) -> dict[str, Any]:
        """The row in our own format."""
        found = candidates(row, self.task)
        usable = [column for column in found if column not in self.truth]
        if found and not usable:
            return {"answer": None}
        chosen = {column.field: column for column in reversed(usable)}
        if len(usable) < len(found) or (usable and usable[0].is_the_models):
            # The rest of such a row is the benchmark's.
            kept = ("scores", "labels", "absent") if len(usable) == len(found) else ("scores",)
            fields = {name: row.fields[name] for name in kept if name in row.fields}
            chosen = {name: c for name, c in chosen.items() if c.is_the_models or c is usable[0]}
        else:
            fields = dict(row.fields)
            for column in _SPREAD_SHAPES:
                if column.field not in fields and row.fields.keys() >= set(column.names):
                    chosen.setdefault(column.field, column)
        fields |= {name: column.value(row) for name, column in chosen.items()}
        fields |= {name: row.fields[own] for own, name in _BESIDE_BOXES.items() if own in row.fields}
        if "scores" not in fields and row.has("score") and fields.keys() & {"boxes", "points"}:
            fields["scores"] = [row.number("score")]
        if fields.get("boxes") is not None and _states_xywh(row.fields):
            fields["boxes"] = [
                geometry.from_xywh(*box) for box in to_boxes(structured(fields["boxes"]) or [])
            ]
        check_has_answer(fields, row.fields)
        return fields


def _states_xywh(fields: Mapping[str, Any]) -> bool:
    """Ref-L4's predictions state each box's format."""
    stated = str(fields.get("format") or "xyxy").strip().lower()
    if stated not in ("xyxy", "xywh") and "pred_bbox" in fields:
        raise UserError(f"`format` must be xyxy or xywh, not {excerpt(stated)}.")
    return stated == "xywh"


def _spread(pairs: Sequence[tuple[Row, Sample]]) -> Sequence[tuple[Row, Sample]]:
    return pairs[:: max(1, len(pairs) // _ROWS_COMPARED)]


def _truth_share(column: Column, pairs: Sequence[tuple[Row, Sample]], task: str) -> float:
    some = _spread(pairs)
    return sum(_copies_truth(column, row, sample, task) for row, sample in some) / len(some)


def _refuse_stray_answers(column: Column, pairs: Sequence[tuple[Row, Sample]], task: str) -> None:
    for row, sample in _spread(pairs):
        if strays := _stray_answers(row, sample, candidates(row, task)):
            raise UserError(
                f"{row.place}: {column} repeats the truth, so it is not the model's answer, and "
                f"{as_column(strays[0])} is no column that the task {task} reads. "
                "Check the task; or call the model's "
                "text `prediction`, its boxes `pred_boxes`, its points `pred_points` or its mask `pred_mask`."
            )


def answer_columns(pairs: Sequence[tuple[Row, Sample]], task: str) -> AnswerColumns:
    """`pairs` holds the file's rows, each with its sample."""
    having: dict[Column, list[tuple[Row, Sample]]] = defaultdict(list)
    rivals: dict[Column, dict[Column, None]] = defaultdict(dict)
    for row, sample in pairs:
        if "true_boxes" in row.fields:
            continue  # our own export, whose other columns are the model's
        found = candidates(row, task)
        for column in found:
            having[column].append((row, sample))
            rivals[column] |= dict.fromkeys(found)
    shares = {c: _truth_share(c, rows, task) for c, rows in having.items() if not c.is_the_models}
    copies = {column for column, share in shares.items() if share >= _COPY_SHARE}
    # The columns of our own format get the benefit of the doubt in a file of a row or two.
    copies -= {column for column in copies if column.is_our_geometry and len(having[column]) < 3}
    result = AnswerColumns(task)
    for column, share in shares.items():
        others = [rival for rival in rivals[column] if rival != column and rival not in copies]
        is_first = next(iter(rivals[column])) == column
        if column in copies and others:
            result.truth.add(column)
            if is_first and column.is_our_geometry:
                result.warnings.append(f"{column} repeats the truth, so {others[0]} is scored.")
        elif column in copies:
            _refuse_stray_answers(column, having[column], task)
            result.only_truth = column
        elif is_first and others and share > 0.5:
            result.warnings.append(
                f"its rows have two answers. {column} is scored and {others[0]} is not, though {column} "
                "mostly equals the truth. If it is the benchmark's own column, remove it: the score is not "
                "the model's."
            )
    return result

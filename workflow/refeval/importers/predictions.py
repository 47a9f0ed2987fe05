"""Predictions made elsewhere: our format, the benchmarks' official ones, and other tools' logs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import PredictionFormat
from refeval.benchmarks.split import Split
from refeval.core import images
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.names import as_number
from refeval.core.records import Answer, Prediction, Sample
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.answers import (
    ANSWER_FIELDS,
    DETAIL_FIELDS,
    answer_from_fields,
    check_labels,
    is_finite,
    stated_error,
)
from refeval.files.rows import Row, is_workbook, read_rows, rows_of, workbook_rows
from refeval.files.shapes import CORNERS, mask_file, stated_size, structured
from refeval.importers import detections
from refeval.importers.answer_columns import (
    COLUMN_NAMES,
    NUMERIC_NAMES,
    AnswerColumns,
    answer_columns,
    candidates,
)
from refeval.importers.joining import CLUE_COLUMNS, ID_COLUMNS, RowSamples, id_column
from refeval.importers.result_files import (
    LOG_COLUMNS,
    LoggedAnswer,
    batch_answer,
    chat_answer,
    click_fields,
    implied_family,
    is_batch_output,
    is_chat_reply,
    is_click_log,
    is_tool_log,
    logged_answer,
)
from refeval.metrics.boxes import exported_points

PredictionRows = Path | Sequence[Mapping[str, Any]]  # a file, or its rows in memory

_IN_MEMORY = Path("predictions")
_COLUMNS = ("id", *ANSWER_FIELDS, *CORNERS, "x", "y", "scores", "score", "absent", "image_id")
_PROBLEMS = {
    "repeated": "with a repeated id ({}); the last row of an id counts.",
    "unknown": "with an unknown id ({}), ignored. Is the file of another split?",
    "not finite": "with NaN or infinity ({}), counted as unparsed.",
    "other split": "of another split ({}), ignored.",
    "error": "with an `error` beside an answer ({}); the answer is scored.",
}


@dataclass
class Imported:
    answers: dict[str, Answer] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    mask_files: set[Path] = field(default_factory=set)


class Implied(NamedTuple):
    """What a file's format says about how to score it, where the user says nothing."""

    is_tool_log: bool = False
    family: str | None = None
    task: str | None = None


@functools.cache
def _official_formats() -> list[PredictionFormat]:
    formats = (benchmark.prediction_format for benchmark in BENCHMARKS.working())
    return [found for found in formats if found and found.column]


def _rows(given: PredictionRows, encoding: str | None) -> Iterator[Row]:
    if not isinstance(given, Path):
        return rows_of(given, _IN_MEMORY)
    if is_workbook(given):
        return workbook_rows(given)
    formats = _official_formats()
    official = (name for own in formats for name in (own.column, own.id_column) if name)
    columns = dict.fromkeys((*_COLUMNS, *ID_COLUMNS, *COLUMN_NAMES, *CLUE_COLUMNS, *LOG_COLUMNS, *official))
    return read_rows(given, columns, NUMERIC_NAMES, encoding=encoding)


def implied_settings(given: PredictionRows, encoding: str | None = None) -> Implied:
    if detections.is_results_list(given) or (first := next(_rows(given, encoding), None)) is None:
        return Implied()
    task = "point" if is_click_log(first.fields) else None
    return Implied(is_tool_log(first.fields), implied_family(first.fields), task)


def splits_named(given: PredictionRows, splits: Sequence[Split], encoding: str | None = None) -> list[Split]:
    """The splits that the rows name, or else those that the file's name does not rule out."""
    rows = iter(()) if detections.is_results_list(given) else _rows(given, encoding)
    if (first := next(rows, None)) and first.has("split"):
        stating = {
            str(row.fields["split"]): row for row in itertools.chain([first], rows) if row.has("split")
        }
        if named := [each for each in splits if any(not _other_split(row, each) for row in stating.values())]:
            return named
    file = given if isinstance(given, Path) else _IN_MEMORY
    return [each for each in splits if not each.benchmark.contradiction(file, each.name)]


def _format_of(row: Row, split: Split) -> PredictionFormat | None:
    """The split's own format. Another benchmark's serves too, unless its mark is a common word."""
    own = split.benchmark.prediction_format
    has_answer = bool(candidates(row, split.task))
    is_ours = "boxes" in row.fields or "points" in row.fields
    if own and own.column in row.fields and not (is_ours and own.column in COLUMN_NAMES):
        return own
    for other in _official_formats():
        column = other.column or ""
        if column in row.fields and column not in COLUMN_NAMES and ("pred" in column or not has_answer):
            return other
    return None


def _check_task(logged: LoggedAnswer, split: Split) -> None:
    if split.task in CAPTION_TASKS and logged.is_grounding:
        raise UserError(f"this log is of a grounding run, not of {split.task}.")
    if split.task not in CAPTION_TASKS and logged.is_caption:
        raise UserError(f"this log is of a caption run, not of {split.task}.")


def _refcoco_id(
    logged: LoggedAnswer, split: Split, samples: dict[str, Sample], repeats: dict[str, str]
) -> str:
    """A log of RefCOCO has only positions, so each line is checked against the sample that it falls on."""
    if logged.refcoco_expression is None:
        # lmms-lab's val holds some objects twice. Only `repeats`, by position, tells `10` from `10#2`.
        there = repeats.get(logged.position, "")
        return there if there.startswith(f"{logged.own_id}#") else logged.own_id or logged.position
    sample = samples.get(logged.position)
    if sample and sample.expression.split() != logged.refcoco_expression.split():
        raise UserError(
            f"the log asked for {excerpt(logged.refcoco_expression)} where {split} has "
            f"{excerpt(sample.expression)}. It is of another split, or of another source than this one: "
            "EvalScope and lmms-eval use partition lmms-lab."
        )
    return logged.position


def _other_split(row: Row, split: Split) -> str | None:
    """The split that the row names, if it is not this one. VLMEvalKit writes `RefCOCO+_testA`."""
    named = str(row.fields["split"]).strip() if row.has("split") else split.name
    own = map(str.casefold, split.benchmark.split_parts(split.name))
    return None if named.casefold().removeprefix(f"{split.entry.name}_") in own else named


class _Importer:
    """Reads one file's rows for one split."""

    def __init__(
        self, path: Path, split: Split, samples: Sequence[Sample], left_out: Collection[str]
    ) -> None:
        self.path, self.split, self.samples, self.left_out = path, split, samples, left_out
        self.by_id = {sample.id: sample for sample in samples}
        self.imported = Imported()
        self.problems: dict[str, list[str]] = defaultdict(list)
        self.notes: list[str] = []
        self.contested: set[str] = set()  # the samples that have several different answers

    def add(self, row: Row, sample_id: str, answer: Answer) -> None:
        if sample_id not in self.by_id:
            if sample_id not in self.left_out:
                self.problems["unknown"].append(sample_id)
            return
        if classes := self.by_id[sample_id].classes:
            check_labels(answer)
            if answer.boxes and not answer.labels and len(classes) > 1:
                raise UserError("the task detect needs `labels`, a class's name for each box.")
        if not answer.error and stated_error(row.fields):
            self.problems["error"].append(row.position)
        if (earlier := self.imported.answers.get(sample_id)) is not None:
            self.problems["repeated"].append(sample_id)
            if answer.error:  # a try that failed does not undo an answer
                return
            if not (earlier.is_empty or earlier.error or earlier.is_cut_off) and earlier != answer:
                self.contested.add(sample_id)
        if not is_finite(answer):
            self.problems["not finite"].append(f"{row.unit} {row.line}")
            answer = Answer()
        self.imported.answers[sample_id], self.imported.places[sample_id] = answer, row.place

    def add_fields(self, row: Row, sample_id: str, fields: Mapping[str, Any]) -> None:
        folder = row.path.parent
        if isinstance(mask := fields.get("mask"), str) and (file := mask_file(structured(mask), folder)):
            self.imported.mask_files.add(file)
        has_shapes = any(fields.get(name) is not None for name in ("boxes", "points", "mask"))
        if is_chat_reply(fields.get("answer")) and not has_shapes:
            self.add(row, sample_id, chat_answer(fields["answer"]))
            return
        details = {name: row.fields[name] for name in DETAIL_FIELDS if name in row.fields}
        self.add(row, sample_id, answer_from_fields({**fields, **details}, folder))

    def add_logged(self, lines: Sequence[tuple[Row, LoggedAnswer]]) -> None:
        """The tools have their own copies of a benchmark, so a line is joined as any row is."""
        # Several ranks write one log, and the order helps to tell equal instructions apart.
        lines = sorted(lines, key=lambda line: line[1].position.zfill(12))
        rows = [row for row, _ in lines]
        joiner = RowSamples(self.split, self.samples, self.left_out)
        for (row, logged), sample_id in zip(lines, joiner.ids(rows, [None] * len(rows)), strict=True):
            if sample_id is not None:
                self.add(row, sample_id, logged.answer)
        self.notes += joiner.warnings

    def add_detections(self, rows: Sequence[Row]) -> None:
        by_sample = defaultdict(list)
        for row, sample_id in zip(
            rows, detections.sample_ids(rows, self.samples, self.left_out), strict=True
        ):
            by_sample[sample_id].append(row)
        multi_target = any(len(sample.boxes) > 1 for sample in self.samples)
        for sample_id, found in by_sample.items():
            with within(found[0].place):
                if sample := self.by_id.get(sample_id):
                    fields = detections.merged_fields(
                        found, sample, self.split.task, multi_target=multi_target
                    )
                    self.add_fields(found[0], sample_id, fields)
                elif not self.left_out:
                    self.problems["unknown"].append(sample_id)

    def _add_row(
        self, row: Row, sample_id: str, own: PredictionFormat | None, columns: AnswerColumns
    ) -> None:
        if is_batch_output(row.fields):
            self.add(row, sample_id, batch_answer(row.fields))
        elif row.fields.get("status") == "failed":  # our export, in a format that cannot write these two
            self.add(row, sample_id, Answer(error=stated_error(row.fields) or "The row says that it failed."))
        elif row.fields.get("status") == "unparsed":
            self.add_fields(row, sample_id, {"answer": None})
        elif is_click_log(row.fields):
            self.add_fields(row, sample_id, click_fields(row.fields, self.split.task))
        elif own and own.read and (found := own.read(row, sample_id, self.split.name)) is not None:
            for each_id, fields in found.items():
                self.add_fields(row, each_id, fields)
        else:
            self.add_fields(row, sample_id, columns.fields(row))
            sample, is_sized = self.by_id.get(sample_id), row.has("image") and row.has("width")
            # Text needs the image's size. Where the benchmark has neither, a row that names its image may.
            if sample and is_sized and not row.has("x") and not images.known_size(sample):
                sample.size = stated_size(row)

    def add_rows(self, rows: Sequence[Row]) -> None:
        formats = [_format_of(row, self.split) for row in rows]
        joiner = RowSamples(self.split, self.samples, self.left_out)
        joined = list(zip(rows, joiner.ids(rows, formats), formats, strict=True))
        pairs = [
            (row, self.by_id[sample_id])
            for row, sample_id, own in joined
            if sample_id in self.by_id and not (own and own.read)
        ]
        columns = answer_columns(pairs, self.split.task)
        first = rows[0]
        if columns.only_truth and not (
            id_column(first, formats[0]) or first.fields.keys() & {"gt_bbox", "ground_truth"}
        ):
            raise UserError(
                f"{self.path}: {columns.only_truth} repeats the truth, and no column holds a model's answer "
                f"(found: {excerpt(list(first.fields), 120)}). Is this the benchmark's own file?"
            )
        self.notes += joiner.warnings + columns.warnings
        for row, sample_id, own in joined:
            if sample_id is not None:
                with within(row.place):
                    self._add_row(row, sample_id, own, columns)

    def finish(self) -> Imported:
        path, split, problems = self.path, self.split, self.problems
        if not self.imported.answers and (problems["unknown"] or problems["other split"]):
            strays = (
                f"its ids are like {first_few(problems['unknown'])}, "
                f"and the split's like {first_few(list(self.by_id))}"
                if problems["unknown"]
                else f"their split is {first_few(list(dict.fromkeys(problems['other split'])))}"
            )
            raise UserError(
                f"{path}: none of its rows belongs to {split} ({strays}). "
                "Check the benchmark, split, task and source."
            )
        if len(self.contested) > max(2, len(self.imported.answers) / 2):
            raise UserError(
                f"{path}: {len(self.contested):,} of its {len(self.imported.answers):,} samples have several "
                "rows, with different answers. Keep the rows of one model and one run, and give a sample's "
                "boxes in one row, as `boxes`."
            )
        self.notes += [
            f"{len(found):,} {'row' if len(found) == 1 else 'rows'} "
            + _PROBLEMS[kind].format(first_few(list(dict.fromkeys(found))))
            for kind, found in problems.items()
            if found
        ]
        if other := split.benchmark.contradiction(path, split.name):
            self.notes.append(f"by its name this file is for {other}, but it is scored on {split}.")
        self.imported.warnings = [f"{path}: {note}" for note in self.notes]
        return self.imported


def _is_detection(row: Row, split: Split) -> bool:
    if not detections.is_coco_result(row.fields) or id_column(row, _format_of(row, split)):
        return False
    # Beside another answer, `bbox` is the truth.
    return all(column.names[0] in ("segmentation", "caption") for column in candidates(row, split.task))


def read_predictions(
    given: PredictionRows,
    split: Split,
    samples: Sequence[Sample],
    left_out: Collection[str],
    encoding: str | None = None,
) -> Imported:
    """The answers by sample id. `left_out` holds the split's other ids, which are no mistake."""
    importer = _Importer(given if isinstance(given, Path) else _IN_MEMORY, split, samples, left_out)
    read = _rows(given, encoding)
    if split.task == "detect":
        start = [] if (is_list := detections.is_results_list(given)) else list(itertools.islice(read, 1))
        read = itertools.chain(start, read)
        if is_list or any(map(detections.is_one_detection, start)):
            answers, notes = detections.read_results(importer.path, read, samples, left_out)
            importer.imported.answers, importer.notes = answers, notes
            return importer.finish()
        data_sets = {sample.category for sample in samples}
        read = (detections.with_sample_id(row, data_sets) for row in read)
    repeats = {str(position): sample.id for position, sample in enumerate(samples) if "#" in sample.id}
    rows: list[Row] = []
    lines: list[tuple[Row, LoggedAnswer]] = []
    for row in read:
        if other := _other_split(row, split):
            importer.problems["other split"].append(other)
        elif is_tool_log(row.fields):  # these lines can hold their images, so they are not kept
            with within(row.place):
                logged = logged_answer(row.fields)
                _check_task(logged, split)
                if split.task in CAPTION_TASKS or logged.refcoco_expression is not None:
                    importer.add(row, _refcoco_id(logged, split, importer.by_id, repeats), logged.answer)
                else:
                    lines.append((replace(row, fields=logged.clues()), logged))
        else:
            rows.append(row)
    importer.add_logged(lines)
    if rows and all(_is_detection(row, split) for row in rows):
        importer.add_detections(rows)
    elif rows:
        importer.add_rows(rows)
    return importer.finish()


# Predictions as rows for other programs: in the benchmark's own format where it has one, else in ours.


def _our_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    is_read = prediction.status in ("ok", "abstained")
    shapes = (exported_points(prediction) if task == "point" else prediction.boxes) if is_read else None
    if task in CAPTION_TASKS:
        return {"id": sample_id, "answer": prediction.caption}
    if task == "count":
        return {"id": sample_id, "prediction": prediction.count}
    if task == "mask":
        flag = {"absent": prediction.status == "abstained"} if is_read else {}
        return {"id": sample_id, "mask": prediction.mask if is_read else None, **flag}
    scores = {"scores": prediction.scores} if shapes and len(shapes) == len(prediction.scores) else {}
    return {"id": sample_id, "points" if task == "point" else "boxes": shapes, **scores}


def prediction_row(benchmark: str, task: str, prediction: Prediction) -> dict[str, Any]:
    official = BENCHMARKS[benchmark].prediction_format
    write = official.write if official and official.write else _our_row
    return write(as_number(prediction.id), prediction, task)

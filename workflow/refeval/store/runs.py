"""A kept run: its two files, and reading them."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.records import Answer, Prediction, Request, Round, Sample
from refeval.core.summaries import Case, RunResult, SampleResult
from refeval.files.atomic import replacing
from refeval.files.json_files import Versioned, read_lines, read_record
from refeval.files.kept_files import ANSWERS_FILE, RECORD_FILE, damaged_file, samples_path
from refeval.metrics.measurement import Flags, Floats

# run.json: what is kept of a run as a whole. Stored, so fields may only be added.

KEPT_FORMAT = 1


class KeptModel(Struct, kw_only=True):
    """How the answers came about."""

    id: str  # a digest of all settings that can change its scores, whatever the split; not of its name
    entry: dict[str, Any]  # as a config would state it
    method: str  # the start of its sentence in the methods paragraph
    answer_settings: dict[str, Any] = {}
    weights: dict[str, str] = {}  # the identity of each checkpoint, by its name
    sends_requests: bool = False
    has_own_prompt: bool = False  # the config replaced or added to its family's prompt
    found: dict[str, Any] = {}  # what `identify` found out


class KeptRecord(Struct, kw_only=True):
    format: int = KEPT_FORMAT
    finished: str  # ISO time, in UTC
    repeated: str | None = None  # when a later command last came to this same result
    model: KeptModel
    split: dict[str, Any]  # as `Split.settings` gives them
    scored_as: dict[str, Any] | None  # the fields of `ScoredModel`, with which it can be parsed again
    samples_file: str | None  # in splits/. None, like `scored_as`, if only an old run's scores were left
    answers_sha256: str | None = None  # of answers.parquet
    packages: dict[str, str] = {}
    result: RunResult

    @property
    def last_run(self) -> str:
        """A name stands for the settings that it last ran with, even if nothing was left to do."""
        return self.repeated or self.finished


# answers.parquet: a row for each draw and sample, in the samples' order.
# What a query filters or sorts by has a column of its own. The rest is JSON, less the texts.

T = TypeVar("T")

VALUE_PREFIX = "value:"  # before a metric's name, in the column of each sample's value
_IOU_METRICS = ("IoU", "gIoU")  # a sample's own gIoU is its IoU
_COLUMNS = {
    "draw": pa.int32(),
    "id": pa.string(),
    "status": pa.string(),
    "outcome": pa.string(),
    "numerator": pa.float64(),  # this and the next are what the sample adds to the headline metric
    "denominator": pa.float64(),
    "answer": pa.string(),  # the model's text, or the cause of a failure
    "reasoning": pa.string(),
    "request": pa.binary(),
    "given": pa.binary(),  # the answer as it was journalled or imported
    "prediction": pa.binary(),
    "earlier": pa.binary(),  # the rounds before the last, if any. Runs of the first releases lack the column.
}
_ROWS_AT_ONCE = 2000
_CHARACTERS_AT_ONCE = 1_000_000  # a thinking model's answers would otherwise fill the memory


def in_batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """Each makes a row group."""
    batch, characters = list[Case](), 0
    for case in cases:
        batch.append(case)
        characters += len(case.text or "") + len((case.answer and case.answer.reasoning) or "")
        if len(batch) == _ROWS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def as_table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """By way of JSON, since pyarrow imports pandas to convert Python's own lists."""
    lines = msgspec.json.Encoder().encode_lines(rows)
    return pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines)),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def as_floats(table: pa.Table) -> NDArray[np.float64]:
    """Its columns side by side, with NaN for null. `to_numpy` on a column would import pandas."""
    (batch,) = table.combine_chunks().to_batches()
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), float)


def as_codes(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.intp]]:
    """Its distinct texts, and each row's place among them."""
    coded = column.combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), np.from_dlpack(coded.indices).astype(np.intp)


def _as_sent(request: Request) -> Request:
    return replace(request, conversion=None, original=None)  # that is done, and names a local path


def _json(record: object) -> str:
    return msgspec.json.encode(record).decode()


def for_encoding(value: T) -> T | str:
    """Python keeps the UTF-8 of a text that was once encoded as JSON, so a long-lived one is copied first."""
    return value.encode().decode() if isinstance(value, str) and not value.isascii() else value


def _row(case: Case) -> dict[str, Any]:
    _, request, answer, prediction, result, draw, earlier = case
    rounds = [Round(each.request and _as_sent(each.request), each.answer) for each in earlier]
    return {
        "draw": draw,
        "id": result.id,
        "status": prediction.status,
        "outcome": result.outcome,
        "numerator": result.headline[0],
        "denominator": result.headline[1],
        "answer": for_encoding(answer.text if answer and answer.text else prediction.text),
        "reasoning": answer and for_encoding(answer.reasoning),
        "request": request and _json(_as_sent(request)),
        # In these two, an empty text stands for the one in the column `answer`.
        "given": answer and _json(replace(answer, text=answer.text and "", reasoning=None)),
        "prediction": _json(replace(prediction, text=prediction.text and "")),
        "earlier": _json(rounds) if rounds else None,
        **{VALUE_PREFIX + name: value for name, value in result.values.items()},
    }


def _schema(metrics: Iterable[str]) -> pa.Schema:
    return pa.schema([*_COLUMNS.items(), *((VALUE_PREFIX + name, pa.float64()) for name in metrics)])


def write_rows(path: Path, cases: Iterable[Case], metrics: Sequence[str]) -> None:
    schema = _schema(metrics)
    with replacing(path) as temporary, pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        for batch in in_batches(cases):
            writer.write_table(as_table(list(map(_row, batch)), schema))


def _decoded(content: bytes | None, record_type: type[T]) -> T | None:
    return None if content is None else msgspec.json.decode(content, type=record_type)


def _prediction_in(row: dict[str, Any]) -> Prediction:
    prediction = msgspec.json.decode(row["prediction"], type=Prediction)
    prediction.text = None if prediction.text is None else row["answer"]
    return prediction


def case_from(row: dict[str, Any], sample: Sample) -> Case:
    answer = _decoded(row["given"], Answer)
    if answer:
        answer.reasoning = row["reasoning"]
        answer.text = None if answer.text is None else row["answer"]
    prediction = _prediction_in(row)
    values = {
        name.removeprefix(VALUE_PREFIX): value
        for name, value in row.items()
        if name.startswith(VALUE_PREFIX) and value is not None
    }
    result = SampleResult(
        row["id"], sample.image, row["outcome"], (row["numerator"], row["denominator"]), values
    )
    earlier = _decoded(row.get("earlier"), list[Round]) or ()
    return Case(sample, _decoded(row["request"], Request), answer, prediction, result, row["draw"], earlier)


def read_rows(path: Path, columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
    with pq.ParquetFile(path, pre_buffer=False) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, columns, use_threads=False).to_pylist()


def predictions_in(path: Path) -> Iterator[Prediction]:
    return map(_prediction_in, read_rows(path, ["prediction", "answer"]))


def _if_unreadable(path: Path) -> Path | None:
    try:
        with pq.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group, use_threads=False).validate(full=True)
    except (OSError, ValueError, pa.ArrowException):
        return path
    return None


def rows_at(path: Path, positions: Sequence[int]) -> list[dict[str, Any]]:
    """These rows, for which only their own row groups are read."""
    found: dict[int, dict[str, Any]] = {}
    with pq.ParquetFile(path, pre_buffer=False) as file:
        start = 0
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            if wanted := [position for position in positions if start <= position < end]:
                # `take` would import pandas to convert a list.
                buffer = pa.py_buffer(np.array(wanted, np.int64) - start)
                offsets = pa.Array.from_buffers(pa.int64(), len(wanted), [None, buffer])
                rows = file.read_row_group(group, use_threads=False).take(offsets)
                found.update(zip(wanted, rows.to_pylist(), strict=True))
            start = end
    return [found[position] for position in positions]


# One kept run, as the report, the exports and the reading commands see it.

_REMEDY = "The command that made the run makes it again; or delete its folder."


class Headlines(NamedTuple):
    """The least that comparisons need, in the samples' order."""

    ids: list[str]
    images: list[str]
    terms: Floats  # each sample's numerator and denominator; the mean over the draws


class Outcomes(NamedTuple):
    """Of the first draw, in the samples' order."""

    names: list[str]
    codes: NDArray[np.uint8]  # places in `names`
    ious: Floats | None


@functools.lru_cache(maxsize=32)
def _samples_in(path: Path) -> list[Sample]:
    """A file is named by its content, and the runs of many models share it."""
    return list(read_lines(path, Sample))


@functools.lru_cache(maxsize=32)
def _ids_and_images(path: Path) -> tuple[list[str], list[str]]:
    samples = _samples_in(path)
    return [sample.id for sample in samples], [sample.image for sample in samples]


@dataclass(frozen=True, eq=False)
class KeptRun:
    folder: Path  # kept-runs/runs/<model>/<run>
    record: KeptRecord
    # The record's, under the names that tell it from other runs: `ours@3fa2c1` is an earlier `ours`.
    result: RunResult
    # A run is superseded by one with the same settings and more answers, or as many later ones.
    state: Literal["finished", "superseded"] = "finished"
    members: tuple["KeptRun", ...] = ()  # the runs that it is the mean of, in a query like `ours=s1,s2,s3`
    has_name: bool = True  # false where the name has since gone to other settings

    @classmethod
    def open(cls, folder: Path) -> "KeptRun":
        path = folder / RECORD_FILE
        try:
            if (found := read_record(path, Versioned).format) > KEPT_FORMAT:
                raise UserError(f"{path}: written in kept-run format {found} by a newer refeval. Upgrade.")
            record = read_record(path, KeptRecord)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise UserError(f"{path}: this kept run is damaged ({error}). {_REMEDY}") from None
        damaged = damaged_file(folder, record.samples_file, record.answers_sha256)
        if not damaged and record.samples_file and not record.answers_sha256:
            damaged = _if_unreadable(folder / ANSWERS_FILE)
        if damaged:
            raise UserError(f"{damaged} is damaged or gone, and the kept run {folder} needs it. {_REMEDY}")
        return cls(folder, record, record.result)

    @property
    def project(self) -> Path:
        """The folder at which the paths in its samples and requests start."""
        return self.folder.parents[3]

    @property
    def entry(self) -> dict[str, Any]:
        return self.record.model.entry

    @property
    def seed(self) -> int:
        return int(self.record.split["seed"])

    @property
    def split_name(self) -> str:
        data = self.result.data
        return f"{data.label} {data.split} {data.task}"

    @property
    def strategy(self) -> str | None:
        """Its name."""
        name: str | None = (self.record.scored_as or {}).get("strategy")
        return name

    @property
    def is_baseline(self) -> bool:
        return bool(self.record.scored_as and self.record.scored_as["is_baseline"])

    @property
    def has_samples(self) -> bool:
        return self.record.samples_file is not None

    @cached_property
    def samples_path(self) -> Path:
        if self.record.samples_file is None:
            raise UserError(f"Only the scores of {self} were kept. Run it again; no request is repeated.")
        return samples_path(self.folder, self.record.samples_file)

    @property
    def samples(self) -> list[Sample]:
        return _samples_in(self.samples_path.absolute())

    def columns(self, *names: str) -> pa.Table:
        """Of answers.parquet, whose row `draw * len(samples) + n` is that of sample n."""
        with pq.ParquetFile(self.folder / ANSWERS_FILE, pre_buffer=False) as file:
            return file.read(list(names), use_threads=False)

    def cases(self, *, all_draws: bool = False) -> Iterator[Case]:
        samples = self.samples
        position = -1
        for position, row in enumerate(read_rows(self.folder / ANSWERS_FILE)):
            if row["draw"] and not all_draws:
                return
            yield case_from(row, samples[position % len(samples)])
        if not samples or (position + 1) % len(samples):
            raise UserError(f"{self.folder}: its samples and its answers do not match. Run it again.")

    def cases_at(self, positions: Sequence[int]) -> list[Case]:
        samples, rows = self.samples, rows_at(self.folder / ANSWERS_FILE, positions)
        return [case_from(row, samples[n % len(samples)]) for n, row in zip(positions, rows, strict=True)]

    def _names(self) -> tuple[list[str], list[str]]:
        return _ids_and_images(self.samples_path.absolute())

    @property
    def iou_column(self) -> str | None:
        return next((VALUE_PREFIX + name for name in _IOU_METRICS if self.result.score(name)), None)

    @cached_property
    def _by_sample(self) -> tuple[Headlines, Outcomes]:
        """In one reading, since opening the file takes as long as a few columns do."""
        (ids, images), iou = self._names(), self.iou_column
        numbers = ["numerator", "denominator", *([iou] if iou else [])]
        try:
            table = self.columns("outcome", *numbers)
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{self.folder}: this kept run is damaged ({error}). Run it again.") from None
        if not len(table) or len(table) % len(ids):
            raise UserError(f"{self.folder}: its samples and its answers do not match. Run it again.")
        # Column by column in memory, which is how they are summed.
        values = as_floats(table.select(numbers)).T.reshape(len(numbers), -1, len(ids))
        names, codes = as_codes(table["outcome"][: len(ids)])
        terms = values[:2, 0] if len(table) == len(ids) else values[:2].mean(axis=1)
        return (
            Headlines(ids, images, terms.T),
            Outcomes(names, codes.astype(np.uint8), values[2, 0] if iou else None),
        )

    @property
    def headlines(self) -> Headlines:
        return self._by_sample[0]

    @property
    def outcomes(self) -> Outcomes:
        return self._by_sample[1]

    def has_outcome(self, outcome: str) -> Flags:
        flags: Flags = np.equal(self.outcomes.names, outcome)[self.outcomes.codes]
        return flags

    def __str__(self) -> str:
        return f"{self.result.model} on {self.split_name}"


@dataclass(frozen=True, eq=False, kw_only=True)
class RunInMemory(KeptRun):
    """A file that was scored and not kept, for what reads a run's samples and columns."""

    own_samples: list[Sample]
    table: pa.Table

    @classmethod
    def of(cls, result: RunResult, cases: Sequence[Case], seed: int) -> "RunInMemory":
        model = KeptModel(id="", entry={}, method="")
        samples = [case.sample for case in cases if not case.draw]
        name = digest_of([result.data.digest, [sample.id for sample in samples]])
        record = KeptRecord(
            finished="", model=model, split={"seed": seed}, scored_as=None, samples_file=name, result=result
        )
        schema = _schema(dict.fromkeys(score.metric for score in result.scores))
        table = pa.concat_tables(as_table(list(map(_row, batch)), schema) for batch in in_batches(cases))
        return cls(Path(), record, result, own_samples=samples, table=table)

    @property
    def samples(self) -> list[Sample]:
        return self.own_samples

    def columns(self, *names: str) -> pa.Table:
        return self.table.select(list(names))

    def _names(self) -> tuple[list[str], list[str]]:
        return [sample.id for sample in self.samples], [sample.image for sample in self.samples]

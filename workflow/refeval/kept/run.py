"""One kept run, as the report, the exports and the reading commands see it."""

import functools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from refeval.core.errors import UserError
from refeval.core.records import Sample
from refeval.core.summaries import Case, RunResult
from refeval.files.json_files import Versioned, read_lines, read_record
from refeval.kept.record import ANSWERS_FILE, KEPT_FORMAT, RECORD_FILE, KeptRecord
from refeval.kept.rows import as_floats, case_from, read_rows, rows_at
from refeval.metrics.measurement import Floats


class Headlines(NamedTuple):
    """The least that comparisons need, in the samples' order."""

    ids: list[str]
    images: list[str]
    outcomes: list[str]  # of the first draw
    terms: Floats  # each sample's numerator and denominator; the mean over the draws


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
    # A run is superseded by one with the same settings on more of the split, or by a later file.
    state: Literal["finished", "superseded"] = "finished"

    @classmethod
    def open(cls, folder: Path) -> "KeptRun":
        path = folder / RECORD_FILE
        try:
            if (found := read_record(path, Versioned).format) > KEPT_FORMAT:
                raise UserError(f"{path}: written in kept-run format {found} by a newer refeval. Upgrade.")
            record = read_record(path, KeptRecord)
        except (OSError, msgspec.DecodeError) as error:
            raise UserError(
                f"{path}: this kept run is damaged ({error}). Run it again, or delete its folder."
            ) from None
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
    def is_baseline(self) -> bool:
        return bool(self.record.scored_as and self.record.scored_as["is_baseline"])

    @property
    def has_samples(self) -> bool:
        return self.record.samples_file is not None

    @property
    def samples_path(self) -> Path:
        if self.record.samples_file is None:
            raise UserError(f"Only the scores of {self} were kept. Run it again; no request is repeated.")
        return self.folder.parents[2] / "splits" / Path(self.record.samples_file).name

    @property
    def samples(self) -> list[Sample]:
        return _samples_in(self.samples_path.absolute())

    def columns(self, *names: str) -> pa.Table:
        """Of answers.parquet, whose row `draw * len(samples) + n` is that of sample n."""
        with pq.ParquetFile(self.folder / ANSWERS_FILE) as file:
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

    @cached_property
    def headlines(self) -> Headlines:
        samples = self.samples
        table = self.columns("outcome", "numerator", "denominator")
        terms = as_floats(table.select(["numerator", "denominator"]))
        return Headlines(
            *_ids_and_images(self.samples_path.absolute()),
            list(map(sys.intern, table["outcome"][: len(samples)].to_pylist())),
            terms.reshape(-1, len(samples), 2).mean(axis=0),
        )

    def __str__(self) -> str:
        return f"{self.result.model} on {self.split_name}"

"""Each model's outcome on each sample, in arrays that are small enough to filter at once."""

import re
import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from refeval.core.errors import UserError
from refeval.core.records import Sample
from refeval.core.summaries import Case
from refeval.kept.rows import VALUE_PREFIX, as_floats
from refeval.kept.run import KeptRun
from refeval.metrics.measurement import Flags

HIT = "hit"
MISSING = "missing"
NOT_RUN = ""  # the sample lies outside a run's limit
NO_MISTAKES = (HIT, "captioned", NOT_RUN)  # a caption is neither right nor wrong
IOU_METRICS = ("IoU", "gIoU")  # a sample's own gIoU is its IoU
_CACHED_ANSWER_BYTES = 300_000_000

Positions = NDArray[np.intp]


class _AnswerTexts:
    """Runs' answers in lower case. Those past the budget are read anew for each search."""

    def __init__(self) -> None:
        self._cached: dict[KeptRun, pa.Array] = {}
        self._lock = threading.Lock()
        self.room = _CACHED_ANSWER_BYTES

    def of(self, run: KeptRun) -> pa.Array:
        with self._lock:
            if (texts := self._cached.get(run)) is None:
                answers = run.columns("answer")["answer"][: len(run.samples)]
                texts = pc.utf8_lower(answers.fill_null("").cast(pa.large_string()).combine_chunks())
                self.room -= texts.nbytes
                if self.room > 0:
                    self._cached[run] = texts
            return texts


def _containing(texts: pa.Array, lowered: str) -> Flags:
    """As a pattern, which Arrow finds faster than a plain text."""
    found: Flags = pc.match_substring_regex(texts, re.escape(lowered)).to_numpy(zero_copy_only=False)
    return found


class SplitIndex:
    """The runs of one split and task. Its matrices have a row for each run, and a column for each sample."""

    def __init__(self, runs: Sequence[KeptRun], answers: _AnswerTexts) -> None:
        self.runs = list(runs)
        self.name = runs[0].split_name
        self.data = runs[0].result.data
        self.project = runs[0].project
        self.models = [run.result.model for run in runs]
        self._answers = answers

        # Runs with a limit have only some of the samples, so they are joined by id.
        files = {run.samples_path: run.samples for run in runs}
        by_id: dict[str, Sample] = {}
        for samples in sorted(files.values(), key=len, reverse=True):
            for sample in samples:
                if sample.id not in by_id or (sample.path and not by_id[sample.id].path):
                    by_id[sample.id] = sample
        self.samples = list(by_id.values())
        self.position_of = {sample_id: position for position, sample_id in enumerate(by_id)}
        places = {path: np.array([self.position_of[s.id] for s in found]) for path, found in files.items()}
        self._places: list[Positions] = [places[run.samples_path] for run in runs]

        self.outcome_names = [NOT_RUN]
        self.outcomes = np.zeros((len(runs), len(self.samples)), np.uint8)  # places in `outcome_names`
        self.ious = np.full(self.outcomes.shape, np.nan)
        for row in range(len(runs)):
            self._read(row)

    def _read(self, row: int) -> None:
        run, places = self.runs[row], self._places[row]
        overlap = [VALUE_PREFIX + name for name in IOU_METRICS if run.result.score(name)][:1]
        try:
            table = run.columns("outcome", *overlap).slice(0, len(places))  # the first draw
        except (OSError, pa.ArrowException) as error:
            raise UserError(f"{run.folder}: this kept run is damaged ({error}). Run it again.") from None
        if len(table) < len(places):
            raise UserError(f"{run.folder}: its samples and its answers do not match. Run it again.")
        outcomes = table["outcome"].combine_chunks().dictionary_encode()
        names = outcomes.dictionary.to_pylist()
        self.outcome_names += [name for name in names if name not in self.outcome_names]
        codes = np.array([self.outcome_names.index(name) for name in names])
        self.outcomes[row, places] = codes[np.from_dlpack(outcomes.indices).astype(np.intp)]
        if overlap:
            self.ious[row, places] = as_floats(table.select(overlap))[:, 0]

    def has_outcome(self, *names: str) -> Flags:
        flags: Flags = np.isin(self.outcome_names, names)[self.outcomes]
        return flags

    @cached_property
    def hits(self) -> Flags:
        return self.has_outcome(HIT)

    @cached_property
    def mistakes(self) -> Flags:
        return ~self.has_outcome(*NO_MISTAKES)

    @cached_property
    def answered_wrongly(self) -> Flags:
        """Models are compared only where they answered: a file that covers a part has gaps, not losses."""
        return self.mistakes & ~self.has_outcome(MISSING)

    @cached_property
    def wrong_for_all(self) -> Flags:
        """Baselines do not look at the image, so their hits vouch for no label."""
        rows = [row for row, run in enumerate(self.runs) if not run.is_baseline] or slice(None)
        return np.asarray(self.answered_wrongly[rows].any(axis=0) & ~self.hits[rows].any(axis=0))

    def disagreements(self) -> list[list[int]]:
        """For each two runs, the number of samples that are right for the first and wrong for the second."""
        hits, misses = (np.packbits(flags, axis=1) for flags in (self.hits, self.answered_wrongly))
        return [np.bitwise_count(row & misses).sum(axis=1).tolist() for row in hits]

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, sample in enumerate(self.samples):
            for group in sample.groups:
                positions.setdefault(group, []).append(position)
        return positions

    @cached_property
    def images(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, sample in enumerate(self.samples):
            positions.setdefault(sample.image, []).append(position)
        return positions

    @cached_property
    def _expressions(self) -> pa.Array:
        return pc.utf8_lower(pa.array(map(wording, self.samples), pa.large_string()))

    def expressions_with(self, lowered: str) -> Flags:
        return _containing(self._expressions, lowered)

    def answers_with(self, row: int, lowered: str) -> Flags:
        found = np.zeros(len(self.samples), bool)
        found[self._places[row]] = _containing(self._answers.of(self.runs[row]), lowered)
        return found

    def rows_in_run(self, row: int, positions: Sequence[int]) -> list[int]:
        """Where these samples, all of which the run must have, are in its own files."""
        own = np.full(len(self.samples), -1)
        own[self._places[row]] = np.arange(len(self._places[row]))
        found: list[int] = own[list(positions)].tolist()
        return found

    def cases(self, row: int, positions: Sequence[int]) -> dict[int, Case]:
        """The run's cases by position, for those of these samples that it has."""
        present = [position for position in positions if self.outcomes[row, position]]
        return dict(zip(present, self.runs[row].cases_at(self.rows_in_run(row, present)), strict=True))


def wording(sample: Sample) -> str:
    """What a sample says: its expression, or the captions that are true of it."""
    return "; ".join(sample.references) or sample.expression


class SampleIndex:
    """All splits of some kept runs. A run of which only the scores were kept has no part in it."""

    def __init__(self, runs: Sequence[KeptRun]) -> None:
        self._answers = _AnswerTexts()
        by_split: dict[str, list[KeptRun]] = {}
        for run in runs:
            if run.has_samples:
                by_split.setdefault(run.split_name, []).append(run)
        self.splits = {name: SplitIndex(found, self._answers) for name, found in by_split.items()}
        self.models = list(dict.fromkeys(run.result.model for run in runs if run.has_samples))

    def prepare_search(self) -> None:
        """Read the answers now, so that the first search need not."""
        for split in self.splits.values():
            for run in split.runs:
                if self._answers.room > 0:
                    self._answers.of(run)

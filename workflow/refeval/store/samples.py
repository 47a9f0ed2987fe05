"""Looking up the samples of kept runs."""

import itertools
import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from refeval.core.errors import UserError, check_choice
from refeval.core.names import split_at_commas
from refeval.core.records import STATUSES, Sample
from refeval.core.summaries import Case
from refeval.metrics.measurement import Flags, Floats
from refeval.store.exclusions import Exclusions, with_word
from refeval.store.runs import KeptRun

# Each model's outcome on each sample, in arrays that are small enough to filter at once.

HIT = "hit"
MISSING = "missing"
NOT_RUN = ""  # the sample lies outside a run's limit
NO_MISTAKES = (HIT, "captioned", NOT_RUN)  # a caption is neither right nor wrong
_CACHED_ANSWER_BYTES = 300_000_000

Positions = NDArray[np.intp]


class _AnswerTexts:
    """Runs' answers and reasoning in lower case. Those past the budget are read anew for each search."""

    def __init__(self) -> None:
        self._cached: dict[KeptRun, pa.Array] = {}
        self._lock = threading.Lock()
        self.room = _CACHED_ANSWER_BYTES

    def of(self, run: KeptRun) -> pa.Array:
        with self._lock:
            if (texts := self._cached.get(run)) is None:
                said, reasoning = run.columns("answer", "reasoning").slice(0, len(run.samples)).columns
                if reasoning.null_count < len(reasoning):
                    said = pc.binary_join_element_wise(said, reasoning, "\n", null_handling="replace")
                texts = pc.utf8_lower(said.fill_null("").cast(pa.large_string()).combine_chunks())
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
        for row, run in enumerate(runs):
            names, codes, ious = run.outcomes
            self.outcome_names += [name for name in names if name not in self.outcome_names]
            renumbered = np.array([self.outcome_names.index(name) for name in names], np.uint8)
            self.outcomes[row][self._places[row]] = renumbered.take(codes)
            if ious is not None:
                self.ious[row][self._places[row]] = ious

    def has_outcome(self, *names: str) -> Flags:
        flags: Flags = np.isin(self.outcome_names, names).take(self.outcomes)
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
        self.all_models = list(dict.fromkeys(run.result.model for run in runs))

    def prepare_search(self) -> None:
        """Read the answers now, so that the first search need not."""
        for split in self.splits.values():
            for run in split.runs:
                if self._answers.room > 0:
                    self._answers.of(run)


# Choosing samples: the one query behind `refeval samples` and `refeval view`.
# report.html answers it offline, in embedded-source.js, which must select the same samples.

MISTAKES = "mistakes"  # in place of an outcome: all that are wrong
SORT_ORDERS = ("iou", "iou-desc")
# Asking for one of these where no run has it selects nothing, and is no typing mistake.
_USUAL_OUTCOMES = (
    *(MISTAKES, HIT, "loose box", "loose mask", "wrong object", "nothing found", "invented target"),
    *(status for status in STATUSES if status not in ("ok", "abstained")),
)
_CASES_AT_ONCE = 30_000


@dataclass(frozen=True, kw_only=True)
class Query:
    """All conditions must hold.

    `outcome`, the IoU range, a search in the answer and the order speak of one model's answer: that of
    `model`, else of a `wrong` one, else of a `right` one, else of any.
    """

    splits: tuple[str, ...] = ()  # as `KeptRun.split_name` gives them; by default all
    model: str | None = None
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    all_wrong: bool = False
    group: str | None = None
    word: str | None = None
    exclusions: Exclusions | None = None
    outcome: str | None = None
    min_iou: float | None = None
    max_iou: float | None = None
    search: str | None = None
    image: str | None = None
    id: str | None = None
    sort: str | None = None

    @property
    def named_models(self) -> list[str]:
        return list(dict.fromkeys([*self.right, *self.wrong, *filter(None, [self.model])]))

    def check(self, index: SampleIndex) -> None:
        splits = index.splits.values()
        outcomes = [*_USUAL_OUTCOMES, *(name for split in splits for name in split.outcome_names[1:])]
        for model in self.named_models:
            check_choice("model", model, index.models)
        for split in self.splits:
            check_choice("split", split, index.splits)
        if self.group is not None:
            check_choice("group", self.group, dict.fromkeys(name for s in splits for name in s.groups))
        if self.outcome is not None:
            check_choice("outcome", self.outcome, dict.fromkeys(outcomes))
        if self.sort is not None:
            check_choice("sort", self.sort, SORT_ORDERS)
        for bound in (self.min_iou, self.max_iou):
            if bound is not None and not 0 <= bound <= 1:
                raise UserError(f"An IoU lies between 0 and 1, which {bound:g} does not.")


class Match(NamedTuple):
    split: SplitIndex
    position: int
    rows: list[int]  # of the runs that the query names, or else of those whose answers meet it

    @property
    def sample(self) -> Sample:
        return self.split.samples[self.position]


class _SplitMatches(NamedTuple):
    split: SplitIndex
    positions: Positions
    answers: Flags  # which run's answer to which sample meets the query


def _file_name(image: str) -> str:
    return re.split(r"[/\\]", image)[-1]


def _images_named(name: str, splits: Iterable[SplitIndex]) -> set[str]:
    """Those with this very name, or failing that, those whose name holds it."""
    images = {image for split in splits for image in split.images}
    exact = {image for image in images if image.endswith(name) and name in (image, _file_name(image))}
    return exact or {image for image in images if name.lower() in image.lower()}


def _only(split: SplitIndex, positions: Iterable[int]) -> Flags:
    flags = np.zeros(len(split.samples), bool)
    flags[list(positions)] = True
    return flags


def _sample_conditions(split: SplitIndex, query: Query, images: set[str] | None) -> Iterator[Flags]:
    yield from (split.hits[split.models.index(model)] for model in query.right)
    wrong = split.answered_wrongly if query.right else split.mistakes
    yield from (wrong[split.models.index(model)] for model in query.wrong)
    if query.all_wrong:
        yield split.wrong_for_all
    if query.group is not None:
        yield _only(split, split.groups.get(query.group, ()))
    if query.word is not None:
        yield with_word(map(wording, split.samples), query.word)
    if query.exclusions:
        yield ~query.exclusions.listed(split.samples, split.data)
    if query.id is not None:
        ids = split_at_commas([query.id], split.position_of)
        yield _only(split, [split.position_of[each] for each in ids if each in split.position_of])
    if images is not None:
        yield _only(split, (position for name in images for position in split.images.get(name, ())))


def _answers_meeting(split: SplitIndex, query: Query, images: set[str] | None) -> Flags:
    meant = [query.model] if query.model else query.wrong or query.right or split.models
    answers = ~split.has_outcome(NOT_RUN) & np.array([[model in meant] for model in split.models])
    for condition in _sample_conditions(split, query, images):
        answers &= condition
    if query.outcome is not None:
        answers &= split.mistakes if query.outcome == MISTAKES else split.has_outcome(query.outcome)
    if query.min_iou is not None:
        answers &= split.ious >= query.min_iou
    if query.max_iou is not None:
        answers &= split.ious <= query.max_iou
    if query.search:
        lowered = unicodedata.normalize("NFC", query.search).lower()
        in_expression = split.expressions_with(lowered)
        for row in np.flatnonzero((answers & ~in_expression).any(axis=1)).tolist():
            answers[row] &= in_expression | split.answers_with(row, lowered)
    return np.asarray(answers)


def _mean_ious(found: _SplitMatches) -> Floats:
    ious = found.split.ious[:, found.positions]
    counted = found.answers[:, found.positions] & ~np.isnan(ious)
    with np.errstate(invalid="ignore"):
        means: Floats = np.where(counted, ious, 0).sum(axis=0) / counted.sum(axis=0)
    return means


class Selection:
    """The samples that meet a query, in its order."""

    def __init__(self, index: SampleIndex, query: Query) -> None:
        query.check(index)
        self.query = query
        splits = [
            split
            for name, split in index.splits.items()
            if name in (query.splits or [name]) and set(query.named_models) <= set(split.models)
        ]
        images = _images_named(unicodedata.normalize("NFC", query.image), splits) if query.image else None
        self._found = []
        for split in splits:
            answers = _answers_meeting(split, query, images)
            if (positions := np.flatnonzero(answers.any(axis=0))).size:
                self._found.append(_SplitMatches(split, positions, answers))

        # A row for each selected sample: its split's place in `_found`, and its position there.
        self._order = np.empty((0, 2), np.intp)
        if self._found:
            places = np.repeat(range(len(self._found)), [len(found.positions) for found in self._found])
            self._order = np.column_stack([places, np.concatenate([f.positions for f in self._found])])
            if query.sort:
                ious = np.concatenate(list(map(_mean_ious, self._found)))
                self._order = self._order[np.argsort(ious if query.sort == "iou" else -ious, kind="stable")]

    def __len__(self) -> int:
        return len(self._order)

    @property
    def splits(self) -> list[SplitIndex]:
        return [found.split for found in self._found]

    def matches(self, start: int = 0, stop: int | None = None) -> list[Match]:
        matches = []
        for place, position in self._order[start:stop].tolist():
            split, _, answers = self._found[place]
            named = [split.models.index(model) for model in self.query.named_models]
            matches.append(Match(split, position, named or np.flatnonzero(answers[:, position]).tolist()))
        return matches

    def rank_of(self, split: SplitIndex, position: int) -> int | None:
        places = [place for place, found in enumerate(self._found) if found.split is split]
        ranks = np.flatnonzero(np.isin(self._order[:, 0], places) & (self._order[:, 1] == position))
        return int(ranks[0]) if ranks.size else None


def positions_by_run(matches: Iterable[Match]) -> dict[tuple[SplitIndex, int], list[int]]:
    """So that each run's file is opened once."""
    positions: dict[tuple[SplitIndex, int], list[int]] = {}
    for match in matches:
        for row in match.rows:
            positions.setdefault((match.split, row), []).append(match.position)
    return positions


def with_cases(matches: Sequence[Match]) -> Iterator[tuple[Match, dict[str, Case]]]:
    """Each match with its runs' cases, by model. Only a batch of them is in memory at a time."""
    step = max(_CASES_AT_ONCE // max((len(match.rows) for match in matches), default=1), 1)
    remaining = iter(matches)
    while batch := list(itertools.islice(remaining, step)):
        read = {key: key[0].cases(key[1], found) for key, found in positions_by_run(batch).items()}
        for match in batch:
            cases = {
                match.split.models[row]: read[match.split, row].get(match.position) for row in match.rows
            }
            yield match, {model: case for model, case in cases.items() if case}

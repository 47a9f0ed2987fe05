"""The query behind tables, comparisons and figures: kept runs, on the chosen samples, and means of them.

It gives `KeptRun`s like any other, so their readers need no special case.
"""

import dataclasses
import logging
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from refeval.core.digests import digest_of
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.names import split_at_commas
from refeval.core.notes import EXCLUDED, WORD
from refeval.core.records import Sample, Score
from refeval.core.signature import Signature, average_signature
from refeval.core.summaries import Case, WarningDetail
from refeval.metrics.measurement import Flags
from refeval.metrics.statistics import mean_interval
from refeval.store.exclusions import Exclusions, with_word
from refeval.store.narrowing import EVERY, Part, Wanted, narrowed, with_notes
from refeval.store.query import all_runs, members_of, runs_among
from refeval.store.runs import Headlines, KeptRun
from refeval.store.samples import wording
from refeval.store.terms import terms_of

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _MeanOfRuns(KeptRun):
    """Its record and answers are its first member's, as a repeated run's are those of its first draw."""

    @property
    def samples(self) -> list[Sample]:
        return self.members[0].samples

    def columns(self, *names: str) -> pa.Table:
        return self.members[0].columns(*names)

    def cases(self, *, all_draws: bool = False) -> Iterator[Case]:
        return self.members[0].cases(all_draws=all_draws)

    def cases_at(self, positions: Sequence[int]) -> list[Case]:
        return self.members[0].cases_at(positions)

    @cached_property
    def headlines(self) -> Headlines:
        own = [member.headlines for member in self.members]
        return own[0]._replace(terms=np.mean([each.terms for each in own], axis=0))

    def has_outcome(self, outcome: str) -> Flags:
        """In any member."""
        flags: Flags = np.any([member.has_outcome(outcome) for member in self.members], axis=0)
        return flags


def _mean_scores(members: Sequence[KeptRun], wanted: Wanted) -> Iterator[Score]:
    for first in wanted.among(members[0].result):
        values = [s.value for run in members if (s := run.result.score(first.metric, first.group))]
        if len(values) == len(members):
            mean, spread = statistics.fmean(values), statistics.stdev(values)
            yield replace(first, value=mean, sd=spread, ci_low=None, ci_high=None)


def _mean_of(name: str, members: Sequence[KeptRun], wanted: Wanted) -> KeptRun:
    first, results = members[0], [member.result for member in members]
    if len(members) == 1:
        return dataclasses.replace(first, result=replace(first.result, model=name))
    signatures = [
        dataclasses.replace(Signature.parse(r.signature), mean_of=str(len(members))) for r in results
    ]
    curves = zip(*(result.curve for result in results), strict=False)
    result = replace(
        first.result,
        model=name,
        signature=str(dataclasses.replace(Signature.parse(average_signature(signatures)), n=signatures[0].n)),
        scores=list(_mean_scores(members, wanted)),
        counts=first.result.counts | {s: max(r.counts[s] for r in results) for s in ("failed", "missing")},
        curve=[(points[0][0], statistics.fmean(share for _, share in points)) for points in curves],
        warnings=list(dict.fromkeys(text for result in results for text in result.warnings)),
        warning_details=list({d.text: d for result in results for d in result.warning_details}.values()),
    )
    run = _MeanOfRuns(first.folder, first.record, with_notes(result), members=tuple(members))
    for score in result.scores if wanted.intervals else ():
        if (terms := terms_of(run, score.metric, score.group)) and (ends := mean_interval([terms], run.seed)):
            score.ci_low, score.ci_high = min(ends[0], score.value), max(ends[1], score.value)
    return run


def _why_no_mean(runs: Sequence[KeptRun], members: Sequence[str]) -> str | None:
    if lacking := [model for model in members if all(run.result.model != model for run in runs)]:
        return f"{lacking[0]} has no run on it"
    first = runs[0]
    for run in runs[1:]:
        both = f"{first.result.model} and {run.result.model}"
        if (run.result.protocol, run.result.headline) != (first.result.protocol, first.result.headline):
            return f"{both} were scored by different rules"
        if not (run.has_samples and first.has_samples):
            return "only the scores of one run were kept"
        if run.headlines.ids != first.headlines.ids:
            return f"{both} were run on different samples"
    return None


@dataclass(kw_only=True)
class RunQuery:
    """Finds runs as `find_runs` does, and scores them on the samples that `exclude` and `word` leave.

    A run that had to be scored anew has the headline, and these `metrics` on these `groups`; either may be
    `EVERY`. With `intervals` false its scores have none, which saves most of the time. The project is opened
    and `exclude` is read once, however often it is asked.
    """

    benchmark: str | None = None
    split: str | None = None
    task: str | None = None
    exclude: str | Path | None = None
    word: str | None = None
    metrics: Sequence[str] = ()
    groups: Sequence[str] = ()
    intervals: bool = True
    project: str | Path = "."
    unkept: Sequence[KeptRun] = ()  # runs that were scored in memory, whose samples `exclude` may name too

    @cached_property
    def kept(self) -> list[KeptRun]:
        return all_runs(self.project)

    @cached_property
    def exclusions(self) -> Exclusions | None:
        return None if self.exclude is None else Exclusions.read(self.exclude, [*self.kept, *self.unkept])

    def whole_runs(self, models: Sequence[str]) -> list[KeptRun]:
        """On all of their samples, as `find_runs` gives them."""
        filters = {"benchmark": self.benchmark, "split": self.split, "task": self.task}
        return runs_among(self.kept, models, **filters, project=self.project)

    def _wanted(self, runs: Sequence[KeptRun]) -> Wanted:
        """The names are checked here, while the runs still have all of their scores."""
        scores = [score for run in runs for score in run.result.scores]
        named = []
        for word, names in (("metric", self.metrics), ("group", self.groups)):
            known = dict.fromkeys(getattr(score, word) for score in scores) if names else {}
            named.append(EVERY if names is EVERY else split_at_commas(names, known))
            for name in () if names is EVERY else named[-1]:
                check_choice(word, name, known)
        return Wanted(named[0], named[1], self.intervals)

    def _part(self, run: KeptRun) -> Part | None:
        """The samples that `word` and `exclude` leave. None if that is all of them."""
        samples, signature, warnings = run.samples, {}, []
        kept = np.ones(len(samples), bool)
        if self.word is not None:
            kept &= with_word(map(wording, samples), self.word)
            signature["word"] = self.word
            rest = f"samples are scored: those with the word {excerpt(self.word)}."
            warnings.append((WORD, int(kept.sum()), len(samples), rest))
        if self.exclusions and (listed := self.exclusions.listed(samples, run.result.data) & kept).any():
            signature["exclude"] = digest_of([samples[row].id for row in np.flatnonzero(listed)], 8)
            rest = f"samples are left out, as {self.exclusions.name} lists them."
            warnings.append((EXCLUDED, int(listed.sum()), int(kept.sum()), rest))
            kept &= ~listed
        details = [
            WarningDetail(code, f"{count:,} of {total:,} {rest}", count, total, rest)
            for code, count, total, rest in warnings
        ]
        return Part(samples, kept, signature, details) if signature else None

    def narrow(self, runs: Sequence[KeptRun]) -> list[KeptRun]:
        """On the samples that `exclude` and `word` leave. A run that has none left is left out."""
        if self.exclude is None and self.word is None:
            return list(runs)
        wanted = self._wanted(runs)
        found: dict[KeptRun, KeptRun] = {}
        by_samples: dict[object, list[KeptRun]] = {}
        for run in runs:
            by_samples.setdefault((run.split_name, run.record.samples_file), []).append(run)
        for alike in by_samples.values():  # together, since they share their resamples
            part = self._part(alike[0])
            if part is None or part.samples:
                found |= {run: narrowed(run, part, wanted) if part else run for run in alike}
            elif "exclude" in part.signature:
                log.warning("Warning: no sample of %s is left, so it has no score.", alike[0].split_name)
        if not found:
            word = "" if self.word is None else f" with the word {excerpt(self.word)}"
            raise UserError(f"No sample{word} is {'there' if self.exclude is None else 'left'} to be scored.")
        return [found[run] for run in runs if run in found]

    def runs(self, models: Sequence[str] = ()) -> list[KeptRun]:
        """Of these models, or of all. `ours=s1,s2` is one model, with the mean scores of those two."""
        whole = self.whole_runs(models)
        runs, known = self.narrow(whole), {run.result.model for run in self.kept}
        rows = [members_of(model, known) for model in dict.fromkeys(models)]
        if all(members == [name] for name, members in rows):
            return runs
        wanted, found, refused = self._wanted(whole), list[KeptRun](), []
        for name, members in rows:
            if sum(name == other for other, _ in rows) > 1:
                raise UserError(f"Two of the models are named {excerpt(name)}. Give the mean another name.")
            by_split: dict[str, list[KeptRun]] = {}
            for run in (run for member in members for run in runs if run.result.model == member):
                by_split.setdefault(run.split_name, []).append(run)
            for split, alike in by_split.items():
                if cause := _why_no_mean(alike, members):
                    refused.append(f"{name} has no mean on {split}: {cause}.")
                else:
                    found.append(alike[0] if members == [name] else _mean_of(name, alike, wanted))
            if refused and all(run.result.model != name for run in found):
                raise UserError(refused[-1])
        for line in refused:
            log.warning("Warning: %s", line)
        return found

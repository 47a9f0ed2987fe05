"""Published scores beside measured ones, and what differs between the two set-ups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.published import Published, published_for
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Score
from refeval.reporting.formatting import coverage
from refeval.store.runs import KeptRun

_ROUNDING = 0.05  # of a published percent


@dataclass(frozen=True)
class PublishedRow:
    published: Published
    measured: Score

    @property
    def is_covered(self) -> bool | None:
        low, high = self.measured.ci_low, self.measured.ci_high
        if low is None or high is None:
            return None
        return 100 * low - _ROUNDING <= self.published.percent <= 100 * high + _ROUNDING


@dataclass(frozen=True)
class Reproduction:
    run: KeptRun
    rows: list[PublishedRow]
    differences: list[str]


def _differences(run: KeptRun, row: Published) -> Iterator[str]:
    result, model, benchmark = run.result, run.record.model, BENCHMARKS[row.benchmark]
    if result.data.partition != benchmark.papers_partition:
        yield f"Partition: {result.data.partition}, where the paper has {benchmark.papers_partition}."
    if result.partial:
        yield f"Limit: only a part of the split was scored ({coverage(result)})."
    if missing := result.counts["missing"]:
        yield f"Coverage: {missing:,} samples have no prediction."
    if not model.sends_requests:
        yield "Prompt: not known, since the predictions were imported."
    elif model.has_own_prompt:
        yield "Prompt: set in the config, not the family's own."
    elif PROTOCOLS[result.protocol].follows_tool:
        yield f"Prompt: {result.protocol}'s, not the family's own."
    elif not benchmark.papers_use_family_prompts:
        yield "Prompt: the family's general one; the paper's for this benchmark may differ."
    if not PROTOCOLS[result.protocol].follows_authors:
        yield (
            f"Protocol: {result.protocol}; `official` follows the authors' script on missing and "
            "unreadable answers."
        )
    if row.caveat:
        yield row.caveat


def reproductions(runs: Sequence[KeptRun]) -> Iterator[Reproduction]:
    for run in runs:
        data, entry = run.result.data, run.entry
        names = [entry["published"]] if "published" in entry else [entry.get("model", ""), entry["name"]]
        rows = [
            PublishedRow(row, score)
            for row in published_for(*names)
            if (row.benchmark, row.split, row.task) == (data.benchmark, data.split, data.task)
            and (score := run.result.score(row.metric, row.group))
        ]
        if rows:
            yield Reproduction(run, rows, list(_differences(run, rows[0].published)))

"""What a benchmark is: all that is known of it before any of its files is read."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import Layout, Located, SplitNotFoundError
from refeval.core.geometry import Size
from refeval.core.tasks import TASKS
from refeval.download.sources import DownloadSource
from refeval.families import Family, Prompt, Targets
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

if TYPE_CHECKING:
    from refeval.benchmarks.source import Source
    from refeval.core.records import Prediction, Rle, Sample
    from refeval.files.rows import Row

DEFAULT_PARTITION = "default"  # of a benchmark that has only one
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(testa|testb|test|val|train)(?![a-z0-9])")

ANY_FAMILY = "*"  # in `official_prompts`
# From a row of predictions, its id and the split's name to the fields of our own format, by sample id.
# None if the row is not of the benchmark's format after all.
RowReader = Callable[["Row", str, str], Mapping[str, dict[str, Any]] | None]


class Counts(NamedTuple):
    """A split's published size. None where no source states it."""

    expressions: int | None = None
    objects: int | None = None

    def samples(self, task: str) -> int | None:
        return self.objects if TASKS[task].is_caption else self.expressions


@dataclass(frozen=True, kw_only=True)
class TaskSetup:
    """How a benchmark poses and scores one task."""

    scorer: Scorer | str | None = None  # its own, or one of the registry; by default the task's
    headline: str | None = None  # the metric that papers lead with; by default the scorer's
    targets: Targets = "one"
    instructions: bool = False  # an expression may be a whole instruction, and not a noun phrase
    screens: bool = False  # a family's prompt for screens is used
    # The authors' prompts, used under `official`: by family name, or ANY_FAMILY. Others keep their own.
    # Beside {expression}, {width} and {height}, a template may hold a sample's {instruction}.
    official_prompts: Mapping[str, Prompt] = field(default_factory=dict, hash=False)
    # For rows that state a place or a size. From the expression, the instruction, the size of the image that
    # is sent and the family in whose format places are to be stated, to the first two as they are sent.
    restate: Callable[[str, str, Size, Family], tuple[str, str]] | None = None
    official_parser: OfficialParser | None = None
    # By protocol: another tool's prompt and parser, where it has its own for this benchmark, and the groups
    # that it runs apart, so that `limit` applies to each. Such a tool sends the image's stored file.
    tool_prompts: Mapping[str, Prompt] = field(default_factory=dict, hash=False)
    tool_parsers: Mapping[str, OfficialParser] = field(default_factory=dict, hash=False)
    tool_subsets: tuple[str, ...] = ()
    keeps_repeats: bool = False  # a point that an answer lists twice counts twice
    min_score: float | None = None  # the default cut on confidence, where there may be none
    round_score: Callable[[float], float] | None = None  # applied to a confidence before that cut
    fit_mask: Callable[["Rle", "Sample"], "Rle"] | None = None  # applied to a mask that is given


@dataclass(frozen=True, kw_only=True)
class DerivedSplit:
    """A split that is made from another's files, and runs only when it is named."""

    of: str
    tasks: Mapping[str, TaskSetup]
    imported_only: bool = False  # no model can be asked for it


@dataclass(frozen=True, kw_only=True)
class PredictionFormat:
    """The predictions file of a benchmark's authors, in and out."""

    column: str | None = None  # a row that has this column is read by `read`
    read: RowReader | None = None
    wrapper: str | None = None  # the key of a JSON object under which the rows lie
    # Rows without an id are joined by position or content, and must then repeat something of their sample.
    id_column: str | None = None
    image_column: str | None = None
    expression_column: str | None = None  # the expression, or a prompt that holds it
    truth_column: str | None = None  # the true box
    # From an id, as a number where it is one, its prediction and the task to a row.
    write: Callable[[int | str, "Prediction", str], dict[str, Any]] | None = None
    is_list: bool = False  # it is written as one JSON list; with a `wrapper` it always is
    has_every_row: bool = False  # it is written with a row for each sample, in the split's order


@dataclass(frozen=True)
class PaperColumn:
    """A column of the table that papers on a benchmark print. It is left out where no run has its score."""

    heading: str
    group: str = "all"
    metric: str | None = None  # by default the headline
    over: str = ""  # the header that it shares with its neighbours
    split: str | None = None  # if only this one has the column


def group_columns(
    headings: Mapping[str, str], metric: str | None = None, over: str = ""
) -> tuple[PaperColumn, ...]:
    """`headings` has each group's."""
    return tuple(PaperColumn(heading, group, metric, over) for group, heading in headings.items())


@dataclass(frozen=True, kw_only=True, eq=False)
class Benchmark:
    """A benchmark. Most need only these fields; a subclass can override the methods."""

    name: str
    title: str
    citation: str = ""
    caveat: str | None = None  # shown with every result
    tasks: Mapping[str, TaskSetup]  # the first is the default
    partitions: Mapping[str, Mapping[str, Counts]]  # each one's splits; the first is the one that papers use
    layouts: tuple[Layout, ...]  # tried in turn; the first is the download's
    downloads: Mapping[str, DownloadSource] = field(default_factory=dict)  # by partition
    is_bundled: bool = False  # its files come with its package, so it needs neither download nor `source`
    derived_splits: Mapping[str, DerivedSplit] = field(default_factory=dict)
    joined_splits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # those made of others
    takes_any_split: bool = False  # a split's name only picks a file
    counts_are_estimates: bool = False  # so a download that differs from them is not refused
    tool_partition: str | None = None  # the one that EvalScope and lmms-eval use
    entry_type: type[BenchmarkEntry] = BenchmarkEntry
    prediction_format: PredictionFormat | None = None
    published: Path | None = None  # a TOML file of published scores
    papers_use_family_prompts: bool = False
    average: str | None = None  # the title of a mean over the splits of all benchmarks that name it
    not_averaged: tuple[str, ...] = ()  # splits that are no part of that mean
    paper_columns: tuple[PaperColumn, ...] = ()  # for each split, where papers print more than its headline

    @property
    def papers_partition(self) -> str:
        return next(iter(self.partitions))

    @property
    def split_names(self) -> list[str]:
        names = (name for splits in self.partitions.values() for name in splits)
        return list(dict.fromkeys((*names, *self.derived_splits)))

    def tasks_of(self, split: str) -> Mapping[str, TaskSetup]:
        return self.derived_splits[split].tasks if split in self.derived_splits else self.tasks

    def stored_split(self, split: str) -> str:
        """The split whose files hold this one."""
        return self.derived_splits[split].of if split in self.derived_splits else split

    def split_parts(self, split: str) -> tuple[str, ...]:
        """The names by which a row may say that it is of this split."""
        return (split, self.stored_split(split), *self.joined_splits.get(split, ()))

    def annotate(self, samples: list["Sample"], source: "Source") -> None:
        """Add to the samples whatever does not depend on their layout."""

    def check_entry(self, entry: BenchmarkEntry) -> None:
        """Raise UserError for a mistake that the schema cannot see."""

    def check_task(self, task: str, partition: str) -> None:
        """Raise UserError if the partition cannot serve the task."""

    def possible_targets(self, entry: BenchmarkEntry, split: str, task: str) -> tuple[Targets, ...]:
        """Several, where only the rows can tell."""
        return (self.tasks_of(split)[task].targets,)

    def download_layout(self, partition: str) -> Layout:
        return self.layouts[0]

    def locate(self, source: Path, split: str, partition: str | None) -> Located:
        """Find a split in a file or folder that exists. `partition` is the one asked for, if any."""
        folder = source if source.is_dir() else source.parent
        errors = []
        for layout in self.layouts:
            try:
                files = (source,) if source.is_file() and layout.file_is_split else layout.find(folder, split)
            except SplitNotFoundError as error:
                errors.append(error)
                continue
            if files and files[0].parent.name == layout.annotation_folder:
                folder = files[0].parent.parent
            return Located(layout, files, partition or self.papers_partition, folder)
        raise errors[0]

    def contradiction(self, file: Path, split: str) -> str | None:
        """The other split or benchmark that a file's name speaks of, if any."""
        known = {name.lower(): name for splits in self.partitions.values() for name in splits}
        named = [known[word] for word in _SPLIT_IN_NAME.findall(file.name.lower()) if word in known]
        return named[0] if named and self.stored_split(split) not in named else None

"""`refeval table` and `refeval methods`."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.api.inputs import Names, listed
from refeval.core.errors import UserError, check_choice
from refeval.core.names import split_at_commas
from refeval.reports.averages import averaged_runs
from refeval.reports.main_table import AVERAGE, LAYOUTS, main_table
from refeval.reports.methods import methods_latex, methods_paragraph
from refeval.reports.quoted_rows import given_rows, published_row
from refeval.reports.summary import log_warnings
from refeval.reports.table_formats import FORMATS, table_values
from refeval.reports.text_table import plain_text, styled_text
from refeval.store.narrowing import EVERY
from refeval.store.selection import RunQuery
from refeval.store.sharing import anonymous, scrubber_for

if TYPE_CHECKING:
    import pandas as pd


log = logging.getLogger(__name__)

_FORMATS = {"text": plain_text, "ansi": styled_text, **FORMATS}


def shown_splits(split: str | None) -> list[str]:
    """The filter's splits if `average` is among them, which takes the runs of all splits. Else none."""
    names = split_at_commas(listed(split or ()))
    return names if AVERAGE in names else []


def check_shown(splits: Sequence[str], found: Iterable[str]) -> None:
    """`found` are the splits that the runs gave."""
    if splits and AVERAGE not in (found := list(found)):
        raise UserError(
            "split: no model has an average here. That takes all of the splits that papers average, such as "
            "the eight of RefCOCO, RefCOCO+ and RefCOCOg."
        )
    for name in splits:
        check_choice("split", name, found)


def table(
    models: Names = (),
    *more_models: str,
    format: str | None = None,
    layout: str = "splits",
    metric: Names = (),
    group: Names = (),
    word: str | None = None,
    exclude: str | Path | None = None,
    intervals: bool = False,
    published: Names = (),
    rows: str | Path | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> "pd.DataFrame | str":
    """The kept runs as a paper's table: a row a model and a column a split, in percent.

    Args:
        models, *more_models: The rows, in this order. By default all. `ours=s1,s2,s3` is one row, with
            the mean and standard deviation of these models.
        format: `text`, `md`, `tex` or `csv`, to get what `refeval table` prints. `ansi` is the text
            with bold and dim, as a terminal gets it.
        layout: `paper` gives each benchmark the columns that papers on it print, such as its groups.
        metric: One or several, in place of each split's headline.
        group: One or several, in place of the whole split, which is `all`.
        word: Score only the expressions with this whole word, or with any of several: "left,right".
        exclude: A file of samples to leave out: one a line, as `benchmark/split/id`, or an image's name.
        intervals: Add the 95% intervals.
        published: Models whose published scores get a row.
        rows: A file of further rows, laid out like the table's own CSV.
        benchmark, split, task: Only these runs. The split `average` is the mean of those that papers average.
        project: The folder that keeps the runs.

    Returns:
        The columns of the CSV, not rounded. With `format`, the text.

    Raises:
        UserError: If a name matches nothing.
    """
    check_choice("format", format or "text", _FORMATS)
    check_choice("layout", layout, LAYOUTS)
    if layout == "paper" and group:
        raise UserError("group: the paper layout has its own groups. Leave out one of the two.")
    names, splits = listed(models, more_models), shown_splits(split)
    query = RunQuery(
        benchmark=benchmark,
        split=None if splits else split,
        task=task,
        exclude=exclude,
        word=word,
        metrics=EVERY if layout == "paper" else listed(metric),
        groups=EVERY if layout == "paper" else listed(group),
        intervals=intervals,
        project=project,
    )
    runs = query.runs(names)
    if format:  # such a table is passed on
        runs = anonymous(runs)
    groups = [score.group for run in runs for score in run.result.scores]
    found = main_table(
        runs,
        split_at_commas(listed(metric)),
        split_at_commas(listed(group), groups),
        layout=layout,
        splits=splits,
    )
    check_shown(splits, (column.split for column in found.columns))
    if not found.columns:
        raise UserError("None of these runs has such a score. results/scores.csv lists those that there are.")
    if absent := sorted({run.result.model for run in runs if names} - {row.model for row in found.rows}):
        log.warning("Warning: %s has no such score, and so no row.", ", ".join(absent))
    quoted = [published_row(name, found.columns) for name in split_at_commas(listed(published))]
    found = found.with_rows([*quoted, *(given_rows(Path(rows), found.columns) if rows else ())])
    shown = dict.fromkeys(run for _, _, cell in found.cells() for run in cell.runs)
    log_warnings([run.result for run in shown])
    if format:
        return _FORMATS[format](found, intervals=intervals)
    import pandas as pd

    return pd.DataFrame(table_values(found, intervals=intervals))


def methods(
    models: Names = (),
    *more_models: str,
    format: str = "text",
    word: str | None = None,
    exclude: str | Path | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> str:
    """The paragraph that says how the scores of `table` were made, for a paper.

    Args:
        models, *more_models: As for `table`. By default all.
        format: `text`, or `tex` for LaTeX that needs no package.
        word, exclude: As for `table`.
        benchmark, split, task: Only these runs.
        project: The folder that keeps the runs.
    """
    check_choice("format", format, ("text", "tex"))
    splits = shown_splits(split)
    query = RunQuery(
        benchmark=benchmark,
        split=None if splits else split,
        task=task,
        exclude=exclude,
        word=word,
        project=project,
    )
    runs = query.runs(listed(models, more_models))
    averaged = {run for average in averaged_runs(runs) for run in average.runs}
    check_shown(splits, [*(run.result.data.split for run in runs), *([AVERAGE] if averaged else [])])
    runs = [run for run in runs if not splits or run in averaged or run.result.data.split in splits]
    text = scrubber_for(runs)(methods_paragraph(anonymous(runs)))
    return methods_latex(text) if format == "tex" else text + "\n"

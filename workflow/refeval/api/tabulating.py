"""`refeval table`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from refeval.api.inputs import Names, listed
from refeval.core.errors import UserError, check_choice
from refeval.core.names import split_at_commas
from refeval.reports.main_table import given_rows, main_table, published_row
from refeval.reports.summary import warning_lines
from refeval.reports.table_formats import FORMATS, render, table_values
from refeval.store.selection import select_runs
from refeval.store.sharing import anonymous

if TYPE_CHECKING:
    import pandas as pd


log = logging.getLogger(__name__)


def table(
    models: Names = (),
    *more_models: str,
    format: str | None = None,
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
        format: `text`, `md`, `tex` or `csv`, to get what `refeval table` prints.
        metric: One or several, in place of each split's headline.
        group: One or several, in place of the whole split, which is `all`.
        word: Score only the expressions with this whole word, or with any of several: "left,right".
        exclude: A file of samples to leave out: one a line, as `benchmark/split/id`, or an image's name.
        intervals: Add the 95% intervals.
        published: Models whose published scores get a row.
        rows: A file of further rows, laid out like the table's own CSV.
        benchmark, split, task: Only these runs.
        project: The folder that keeps the runs.

    Returns:
        The columns of the CSV, not rounded. With `format`, the text.

    Raises:
        UserError: If a name matches nothing.
    """
    check_choice("format", format or "text", FORMATS)
    names = listed(models, more_models)
    runs = select_runs(
        names,
        benchmark=benchmark,
        split=split,
        task=task,
        exclude=exclude,
        word=word,
        metrics=listed(metric),
        groups=listed(group),
        intervals=intervals,
        project=project,
    )
    if format:  # such a table is passed on
        runs = anonymous(runs)
    groups = [score.group for run in runs for score in run.result.scores]
    found = main_table(runs, split_at_commas(listed(metric)), split_at_commas(listed(group), groups))
    if not found.columns:
        raise UserError("None of these runs has such a score. results/scores.csv lists those that there are.")
    if absent := sorted({run.result.model for run in runs if names} - {row.model for row in found.rows}):
        log.warning("Warning: %s has no such score, and so no row.", ", ".join(absent))
    quoted = [published_row(name, found.columns) for name in split_at_commas(listed(published))]
    found = found.with_rows([*quoted, *(given_rows(Path(rows), found.columns) if rows else ())])
    shown = dict.fromkeys(run for _, _, cell in found.cells() for run in cell.runs)
    for line in warning_lines([run.result for run in shown]):
        log.warning("%s", line)
    if format:
        return render(found, format, intervals=intervals)
    import pandas as pd

    return pd.DataFrame(table_values(found, intervals=intervals))

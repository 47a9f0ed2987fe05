"""`refeval plot`."""

from collections.abc import Sequence
from pathlib import Path

from refeval.api.inputs import Names, listed
from refeval.api.tabulating import check_shown, shown_splits
from refeval.core.errors import UserError, check_choice, first_few
from refeval.core.locations import HISTORY
from refeval.core.names import split_at_commas
from refeval.files.atomic import write_file
from refeval.reports import charts, history
from refeval.reports.figures import Figure
from refeval.reports.main_table import main_table
from refeval.reports.summary import log_warnings
from refeval.store.narrowing import EVERY
from refeval.store.runs import KeptRun
from refeval.store.selection import RunQuery
from refeval.store.sharing import anonymous, scrubber_for

_KINDS = ("bars", "history", "iou")
_FORMATS = ("pdf", "svg", "png")
_MOST_PANELS = 36
_MOST_NAMES = 40


def _with_series(names: Sequence[str], kept: Sequence[KeptRun]) -> list[str]:
    """A series' name stands for the models that are its versions."""
    models = []
    for name in names:
        versions = [run for run in kept if run.state == "finished" and run.entry.get("series") == name]
        models += [run.result.model for run in versions] or [name]
    return list(dict.fromkeys(models))


def _history(
    runs: Sequence[KeptRun],
    query: RunQuery,
    groups: Sequence[str],
    splits: Sequence[str],
    *,
    is_ordered: bool,
) -> Figure:
    metrics: Sequence[str | None] = query.metrics or [None]
    folder = Path(query.project, HISTORY)
    found = [
        chart
        for metric in metrics
        for group in groups or ["all"]
        for chart in history.charts_of(runs, folder, in_given_order=is_ordered, metric=metric, group=group)
    ]
    if not found:
        raise UserError("None of these runs is a version of a series. Give each a series and a version.")
    split_of = [place[1] if (place := chart.versions[0].place) else "" for chart in found]
    check_shown(splits, split_of)
    shown = [chart for chart, split in zip(found, split_of, strict=True) if not splits or split in splits]
    return charts.history(shown, scrubber_for(runs))


def _check_size(figure: Figure) -> None:
    if len(figure.panels) > _MOST_PANELS or len(figure.names) > _MOST_NAMES:
        raise UserError(
            f"A figure holds {_MOST_PANELS} panels and {_MOST_NAMES} models at most, and this one would have "
            f"{len(figure.panels)} and {len(figure.names)}. Name some models, a `benchmark` or a `split`."
        )


def plot(
    models: Names = (),
    *more_models: str,
    output: str | Path,
    kind: str = "bars",
    width: float = charts.COLUMN_INCHES,
    metric: Names = (),
    group: Names = (),
    word: str | None = None,
    exclude: str | Path | None = None,
    benchmark: str | None = None,
    split: str | None = None,
    task: str | None = None,
    project: str | Path = ".",
) -> Path:
    """Draw kept runs as a figure for a paper, with a panel for each column of their table.

    Args:
        models, *more_models: As for `table`. For a history, a series' name stands for all of its versions.
        output: The file to write: PDF, SVG or PNG, by its ending.
        kind: `bars` with their intervals, a series' `history`, or `iou` for accuracy over the IoU threshold.
        width: In inches. By default a column of a two-column paper.
        metric, group, word, exclude: As for `table`. `iou` takes no metric.
        benchmark, split, task: Only these runs. The split `average` is the mean of those that papers average.
        project: The folder that keeps the runs.

    Returns:
        The file's path.

    Raises:
        UserError: If a name matches nothing, or the runs have nothing to draw of this kind.
    """
    path, names, splits = Path(output), listed(models, more_models), shown_splits(split)
    check_choice("kind", kind, _KINDS)
    if (file_format := path.suffix.lower().removeprefix(".")) not in _FORMATS or path.is_dir():
        raise UserError(f"{path}: a figure is a file whose name ends in .pdf, .svg or .png.")
    if not 2 <= width <= 20:
        raise UserError(f"width: {width:g} is not between 2 and 20 inches.")
    if kind == "iou" and metric:
        raise UserError("metric: `iou` shows the accuracy at each threshold, and takes no other.")
    query = RunQuery(
        benchmark=benchmark,
        split=None if splits else split,
        task=task,
        exclude=exclude,
        word=word,
        metrics=EVERY if kind == "iou" else split_at_commas(listed(metric)),
        intervals=kind != "iou",
        groups=listed(group),
        project=project,
    )
    models = _with_series(names, query.kept) if kind == "history" else names
    runs = anonymous(query.runs(models))
    known = {score.group for run in runs for score in run.result.scores}
    groups = split_at_commas(listed(group), known)
    for name in groups:
        check_choice("group", name, known)
    if kind == "bars":
        table = main_table(runs, query.metrics, groups, splits=splits)
        check_shown(splits, (column.split for column in table.columns))
        figure = charts.bars(table)
    elif kind == "history":
        figure = _history(runs, query, groups, splits, is_ordered=bool(names) and models == names)
    else:
        figure = charts.iou_curves(runs, splits, groups)
    if not figure.panels:
        lacking = "the IoU of one box or mask with its target" if kind == "iou" else "such a score"
        raise UserError(f"None of these runs has {lacking}: {first_few([run.split_name for run in runs])}.")
    _check_size(figure)
    log_warnings([run.result for run in runs])
    from refeval.reports.drawing import draw

    known_models = [] if kind == "history" else [run.result.model for run in query.kept]
    known_series = [series for run in query.kept if kind == "history" and (series := run.entry.get("series"))]
    colours = charts.colours_among(figure.names, [*known_models, *known_series])
    write_file(path, draw(figure, file_format, colours, width))
    return path

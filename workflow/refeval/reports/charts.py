"""The figures of `refeval plot` and of the report: what they show. `drawing` draws them."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from refeval.benchmarks import BENCHMARKS
from refeval.core.notes import in_order
from refeval.core.records import Score
from refeval.core.tasks import TASKS
from refeval.reports.averages import averaged_runs
from refeval.reports.figures import Figure, Panel, Point
from refeval.reports.formatting import metric_title
from refeval.reports.history import Chart, steps_of
from refeval.reports.main_table import AVERAGE, MainTable, split_heading, split_order
from refeval.reports.model_labels import COLOURS, model_colours, page_names
from refeval.store.narrowing import Part, Wanted, narrowed
from refeval.store.runs import KeptRun

COLUMN_INCHES = 3.25  # of a two-column paper
MOST_CURVES = 12  # on a page


def _point(x: float, score: Score) -> Point:
    scale, low, high = 1 if score.unit else 100, score.ci_low, score.ci_high
    ends = None if low is None or high is None else (scale * low, scale * high)
    return Point(x, scale * score.value, ends, score.notes)


def _measure(metric: str, unit: str) -> str:
    return f"{metric_title(metric)} ({unit or '%'})"


def _figure(kind: Literal["bars", "history", "iou"], panels: list[Panel], order: Iterable[str]) -> Figure:
    shown = {name for panel in panels for name in panel.points}
    return Figure(kind, panels, [name for name in dict.fromkeys(order) if name in shown])


def bars(table: MainTable) -> Figure:
    """A panel for each column."""
    panels = []
    for number, column in enumerate(table.columns):
        points = {row.model: [_point(0, cell.score)] for row in table.rows if (cell := row.cells[number])}
        title = f"{column.title or column.label} {column.heading}"
        title += f", {TASKS[column.task].title}" if len({c.task for c in table.columns}) > 1 else ""
        panels.append(Panel(title, _measure(column.metric, column.unit), points))
    return _figure("bars", panels, (row.model for row in table.rows))


def _in_group(run: KeptRun, group: str) -> list[KeptRun]:
    """The runs whose curves make this one's on a group: one, the members of a mean, or none."""
    if group == "all":
        return [run]
    if not run.has_samples or not (kept := np.array([group in s.groups for s in run.samples])).any():
        return []
    part = Part(run.samples, kept, {}, [])
    return [narrowed(each, part, Wanted(intervals=False)) for each in run.members or [run]]


def _curve(runs: Sequence[KeptRun]) -> list[Point]:
    """The mean of these runs' curves."""
    notes = in_order(word for run in runs if (score := run.result.score()) for word in score.notes)
    return [
        Point(alike[0][0], 100 * statistics.fmean(share for _, share in alike), notes=notes)
        for alike in zip(*(run.result.curve for run in runs), strict=False)
    ]


def iou_curves(runs: Sequence[KeptRun], splits: Collection[str] = (), groups: Sequence[str] = ()) -> Figure:
    """A panel for each split and group, and for an average. With `splits`, only for those."""

    def place(run: KeptRun) -> tuple[object, ...]:
        data = run.result.data
        return (
            data.task,
            data.label,
            data.partition,
            split_order(data.benchmark, data.partition, data.split),
        )

    with_curves, groups = [run for run in runs if run.result.curve], groups or ["all"]
    curves: dict[tuple[str, str], dict[str, list[Point]]] = {}
    for run, group in itertools.product(sorted(with_curves, key=place), groups):
        if (not splits or run.result.data.split in splits) and (curve := _curve(_in_group(run, group))):
            title = split_heading(run.result) + ("" if group == "all" else f", {group}")
            curves.setdefault((title, run.result.data.task), {})[run.result.model] = curve
    if "all" in groups and (not splits or AVERAGE in splits):
        for averaged in averaged_runs(with_curves):
            result = averaged.runs[0].result
            key = (f"{averaged.name} Avg.", result.data.task)
            curves.setdefault(key, {})[result.model] = _curve(averaged.runs)
    panels = [
        Panel(title, "Accuracy (%)", points, "Mask IoU threshold" if task == "mask" else "IoU threshold")
        for (title, task), points in curves.items()
    ]
    return _figure("iou", panels, (run.result.model for run in runs))


def history_panel(chart: Chart, shown: Callable[[str], str] = str) -> Panel:
    """`shown` is applied to the names of series and versions."""
    first, places = chart.versions[0], chart.places
    points = {
        shown(name): [_point(places[version.label], version.score) for version in versions]
        for name, versions in chart.series.items()
    }
    group = "" if first.score.group == "all" else f", {first.score.group}"
    title = chart.title
    if first.place:
        label, split, _ = first.place
        title = f"{BENCHMARKS[label].title if label in BENCHMARKS else label} {split}{group}"
    title = shown(title)
    measure = _measure(first.score.metric, first.score.unit)
    if steps_of(chart.labels):
        is_epoch = any(label.lower().startswith("ep") for label in chart.labels)
        return Panel(title, measure, points, "Epoch" if is_epoch else "Step")
    return Panel(title, measure, points, "Version", {shown(label): places[label] for label in chart.labels})


def history(charts: Sequence[Chart], shown: Callable[[str], str] = str) -> Figure:
    panels = [history_panel(chart, shown) for chart in charts]
    return _figure("history", panels, (name for panel in panels for name in panel.points))


def colours_among(names: Sequence[str], all_names: Iterable[str]) -> Mapping[str, str]:
    """A name keeps its colour among `all_names`, and so in every figure, unless two would be alike."""
    usual, colours = model_colours(all_names), dict[str, str]()
    for name in sorted(names, key=lambda name: name not in usual):
        free = [colour for colour in (usual.get(name), *COLOURS) if colour and colour not in colours.values()]
        colours[name] = free[0] if free else COLOURS[len(colours) % len(COLOURS)]
    return colours


def iou_svg(runs: Sequence[KeptRun], all_names: Collection[str]) -> bytes:
    """For a page, of the first runs of one split, under the names that the page gives them."""
    from refeval.reports.drawing import draw_for_page

    figure, labels = iou_curves(runs[:MOST_CURVES]), page_names(all_names)
    colours = {labels[name]: colour for name, colour in colours_among(figure.names, all_names).items()}
    panels = [
        dataclasses.replace(panel, points={labels[name]: curve for name, curve in panel.points.items()})
        for panel in figure.panels
    ]
    return draw_for_page(_figure("iou", panels, [labels[name] for name in figure.names]), colours)


def history_svgs(charts: Sequence[Chart], shown: Callable[[str], str]) -> list[bytes | None]:
    """For a page. None for a chart of one score, which is not worth loading matplotlib."""
    if all(len(chart.versions) == 1 for chart in charts):
        return [None] * len(charts)
    from refeval.reports.drawing import draw_for_page

    whole = history(charts, shown)
    colours = colours_among(whole.names, whole.names)
    return [
        draw_for_page(_figure("history", [panel], whole.names), colours, ranges_of=whole)
        if len(chart.versions) > 1
        else None
        for chart, panel in zip(charts, whole.panels, strict=True)
    ]

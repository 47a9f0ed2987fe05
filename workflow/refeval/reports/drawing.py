"""Drawing a figure with matplotlib, whose import is slow: import this module only to draw.

The parts are placed here, in inches. matplotlib's own layout would draw every figure twice.
"""

import functools
import io
import itertools
import math
import re
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.figure
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, MaxNLocator

from refeval.core.errors import one_line
from refeval.reports.figures import Figure, Panel, Point
from refeval.reports.model_labels import short_names

_POINTS = 7
_LINE = 1.25 * _POINTS / 72  # the height of a line of text
_EDGE = 0.04
_INK = "#222222"
_GRID = "#e2e2e2"
_STYLE = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "refeval",  # the same figure gives the same file
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": _POINTS,
    "axes.titlesize": _POINTS,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": _GRID,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("pad", 2))},
}
_NO_DATE: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
# With these, lines can be told apart in grey too.
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_LONGEST_NAME = 48
_MOST_TICKS_AN_INCH = 6
_SLANT = math.radians(40)
_PAGE_INCHES = 3.6  # scaled to a phone's width, its text can still be read
# base.css's dark colours. The ground is painted, for browsers that give an image the system's theme.
_DARK = f"""@media (prefers-color-scheme: dark) {{
text {{ fill: #e3e7ed !important }}
[style*="fill: #ffffff"] {{ fill: #1c2027 !important }}
[style*="stroke: #000000"] {{ stroke: #9ba5b3 !important }}
[style*="stroke: {_GRID}"] {{ stroke: #323843 !important }}
}}""".encode()
_drawing = threading.Lock()  # matplotlib's settings are the process's


@functools.cache
def _character_inches(character: str) -> float:
    """Between two others, since a blank alone has no width."""
    font = FontProperties(size=_POINTS)
    wide, narrow = (
        text_to_path.get_text_width_height_descent(t, font, False)[0] for t in (f"|{character}|", "||")
    )
    return float(wide - narrow) / 72


def _inches(text: str) -> float:
    return max(sum(map(_character_inches, line)) for line in text.split("\n"))


def _wrapped(text: str, inches: float) -> str:
    """Broken after a separator where it has one."""
    lines = [""]
    for word in re.findall(r"[^-_/: ]*[-_/: ]*", one_line(text)):
        for part in [word] if _inches(word.rstrip()) <= inches else word:
            if lines[-1] and _inches((lines[-1] + part).rstrip()) > inches:
                lines.append("")
            lines[-1] += part
    return "\n".join(map(str.rstrip, lines))


def _height(*texts: str) -> float:
    """Of the tallest."""
    return _LINE * max(text.count("\n") + 1 for text in texts)


def _labels(figure: Figure) -> tuple[dict[str, str], str]:
    """Each name with its scores' notes, and the line under the figure, which has the notes that all have."""
    notes = {name: figure.notes_of(name) for name in figure.names}
    shared = [word for word in notes[figure.names[0]] if all(word in own for own in notes.values())]
    labels = short_names(figure.names, _LONGEST_NAME)
    for name in figure.names:
        if own := [word for word in notes[name] if word not in shared]:
            labels[name] += f" ({', '.join(own)})"
    return labels, f"Notes: {', '.join(shared)}." if shared else ""


def _line_style(number: int, colour: str) -> dict[str, Any]:
    return {"color": colour, "linestyle": _DASHES[number % 4], "marker": _MARKERS[number % 5]}


def _whiskers(points: Sequence[Point]) -> tuple[list[float], list[float], list[float]]:
    """The places, the low ends and the high ends."""
    shown = [(point.x, *point.ends) for point in points if point.ends]
    return [each[0] for each in shown], [each[1] for each in shown], [each[2] for each in shown]


def _placed(panel: Panel, names: Sequence[str]) -> dict[str, Point]:
    """A model has the same place in each panel."""
    return {name: panel.points[name][0]._replace(x=n) for n, name in enumerate(names) if name in panel.points}


class _Canvas:
    """Places are measured from the top left corner."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self.figure = matplotlib.figure.Figure((width, height))

    def at(self, left: float, top: float) -> tuple[float, float]:
        return left / self.width, 1 - top / self.height

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        return self.figure.add_axes((*self.at(left, top + height), width / self.width, height / self.height))

    def footnote(self, text: str) -> None:
        self.figure.text(*self.at(_EDGE, self.height - _EDGE), text, va="bottom", color="#555555")


def _named_bars(figure: Figure, colours: Mapping[str, str], width: float) -> _Canvas:
    """One panel, whose bars lie beside their names."""
    (panel,), (labels, footnote) = figure.panels, _labels(figure)
    texts = [_wrapped(labels[name], 0.5 * width) for name in figure.names]
    left = _EDGE + max(map(_inches, texts)) + 0.07
    across = width - left - 0.32
    title, measure = _wrapped(panel.title, across + 0.3), _wrapped(panel.measure, across + 0.3)
    footnote = _wrapped(footnote, width - 2 * _EDGE)
    top, tall = _EDGE + _height(title) + 0.04, len(texts) * (_height(*texts) + 0.07)
    below = _LINE + _height(measure) + 0.08 + (_height(footnote) if footnote else 0)
    canvas = _Canvas(width, top + tall + below + _EDGE)
    axes, points = canvas.axes(left, top, across, tall), _placed(panel, figure.names)
    for name, point in points.items():
        axes.barh(point.x, point.value, 0.68, color=colours[name])
        axes.text(1.02, point.x, f"{point.value:.1f}", transform=axes.get_yaxis_transform(), va="center")
    axes.hlines(*_whiskers(list(points.values())), color=_INK, linewidth=0.8)
    low, high = figure.range_of(panel.measure)
    axes.set(xlim=(min(low, 0), 1.02 * high or 1), ylim=(len(texts) - 0.5, -0.5), xlabel=measure)
    axes.set_title(title, y=1)
    axes.set_yticks(range(len(texts)), texts)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.grid(axis="x")
    canvas.footnote(footnote)
    return canvas


class _Ticks(NamedTuple):
    places: list[float]
    texts: list[str]
    is_slanted: bool

    @property
    def height(self) -> float:
        return _LINE + (math.sin(_SLANT) * max(map(_inches, self.texts)) if self.is_slanted else 0)

    @property
    def overhang(self) -> float:
        """How far the first may reach to the left of the axes."""
        return math.cos(_SLANT) * _inches(self.texts[0]) if self.is_slanted else 0


def _ticks(panel: Panel, inches: float) -> _Ticks:
    """As many of the versions' names as have room."""
    labels = short_names(panel.ticks, 16)
    extent = max(panel.ticks.values(), default=0) - min(panel.ticks.values(), default=0)
    least_gap, shown = extent / (inches * _MOST_TICKS_AN_INCH), dict[float, str]()
    for label, place in sorted(panel.ticks.items(), key=lambda tick: tick[1]):
        if not shown or place - max(shown) >= least_gap:
            shown[place] = one_line(labels[label])
    places = list(shown)
    gap = min((after - before for before, after in itertools.pairwise(places)), default=1)
    room = min(0.85 * inches * gap / (extent or 1), 0.5)
    return _Ticks(places, list(shown.values()), any(_inches(text) > room for text in shown.values()))


def _draw_bars(axes: Axes, panel: Panel, names: Sequence[str], colours: Mapping[str, str]) -> None:
    points = _placed(panel, names)
    places, values = [point.x for point in points.values()], [point.value for point in points.values()]
    axes.bar(places, values, 0.8, color=[colours[name] for name in points])
    axes.vlines(*_whiskers(list(points.values())), color=_INK, linewidth=0.7)
    axes.set(xlim=(-0.7, len(names) - 0.3), xticks=[])


def _draw_lines(axes: Axes, panel: Panel, figure: Figure, colours: Mapping[str, str], ticks: _Ticks) -> None:
    for name, points in panel.points.items():
        style = _line_style(figure.names.index(name), colours[name])
        marked = (1, 4) if figure.kind == "iou" else 1
        axes.plot([p.x for p in points], [p.value for p in points], markevery=marked, **style)
        if (whiskers := _whiskers(points))[0]:
            axes.vlines(*whiskers, color=colours[name], linewidth=0.7, alpha=0.6)
    axes.set_xlabel(panel.across)
    if figure.kind == "iou":
        axes.set(xlim=(0, 1), xticks=[0.1, 0.3, 0.5, 0.7, 0.9])
    elif ticks.is_slanted:
        axes.set_xticks(ticks.places, ticks.texts, rotation=math.degrees(_SLANT), ha="right")
        axes.tick_params(axis="x", pad=1)
        for label in axes.get_xticklabels():
            label.set_rotation_mode("anchor")
    elif ticks.places:
        axes.set_xticks(ticks.places, ticks.texts)
        axes.margins(x=0.12)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=panel.across == "Step"))
        if panel.across == "Step":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _limits(figure: Figure, measure: str) -> tuple[float, float]:
    low, high = figure.range_of(measure)
    if figure.kind == "iou":
        return 0, 102
    if figure.kind == "bars":
        return min(low, 0), 1.03 * high or 1
    margin = max(0.06 * (high - low), 0.5)
    return low - margin, high + margin


class _Legend(NamedTuple):
    texts: list[str]
    columns: int
    height: float


def _legend(labels: Sequence[str], width: float) -> _Legend:
    handle = 0.42
    texts = [_wrapped(label, width - handle - 2 * _EDGE) for label in labels]
    columns = max(1, min(len(texts), int(width / (max(map(_inches, texts)) + handle))))
    rows = sorted(map(_height, texts), reverse=True)[: math.ceil(len(texts) / columns)]
    return _Legend(texts, columns, sum(rows) + 0.012 * len(rows) + 0.05)


def _panels(figure: Figure, colours: Mapping[str, str], width: float, ranges_of: Figure) -> _Canvas:
    """In a grid, over one legend. A row's panels share the values' axis where all show one metric."""
    (labels, footnote), panels, is_bars = _labels(figure), figure.panels, figure.kind == "bars"
    rows = math.ceil(len(panels) / max(1, int(width / (1.05 if is_bars else 1.55))))
    columns = math.ceil(len(panels) / rows)
    is_shared = len({panel.measure for panel in panels}) == 1
    tall = 1.6 if len(panels) == 1 else 0.85 if is_bars else 1
    measures = [_wrapped(panel.measure, tall + 0.1) for panel in panels]
    left = _EDGE + _height(*measures) + 0.3
    gap = 0.12 if is_shared else left + 0.04
    left = max(left, *(_ticks(panel, width / columns - 2 * left).overhang + _EDGE for panel in panels))
    across = (width - left - 0.12 - gap * (columns - 1)) / columns
    titles = [_wrapped(panel.title, across + 0.1) for panel in panels]
    ticks = [_ticks(panel, across) for panel in panels]
    above = _height(*titles) + 0.06
    below = 0.05 if is_bars else max(each.height for each in ticks) + _LINE + 0.1
    legend, footnote = _legend(list(labels.values()), width), _wrapped(footnote, width - 2 * _EDGE)
    bottom = _EDGE + rows * (above + tall + below)
    canvas = _Canvas(width, bottom + legend.height + (_height(footnote) if footnote else 0) + _EDGE)
    for number, panel in enumerate(panels):
        row, column = divmod(number, columns)
        top = _EDGE + above + row * (above + tall + below)
        axes = canvas.axes(left + column * (across + gap), top, across, tall)
        if is_bars:
            _draw_bars(axes, panel, figure.names, colours)
        else:
            _draw_lines(axes, panel, figure, colours, ticks[number])
        axes.set_title(titles[number], y=1)
        axes.set_ylim(_limits(ranges_of, panel.measure))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="y")
        if column and is_shared:
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(measures[number])
    handles = [
        Patch(color=colours[name]) if is_bars else Line2D([], [], **_line_style(number, colours[name]))
        for number, name in enumerate(figure.names)
    ]
    spacing = {
        "borderpad": 0,
        "borderaxespad": 0,
        "labelspacing": 0.3,
        "columnspacing": 1,
        "handletextpad": 0.5,
    }
    canvas.figure.legend(
        handles,
        legend.texts,
        loc="upper center",
        bbox_to_anchor=canvas.at(width / 2, bottom + 0.02),
        ncols=legend.columns,
        frameon=False,
        handlelength=1 if is_bars else 2.4,
        **spacing,
    )
    canvas.footnote(footnote)
    return canvas


def draw(
    figure: Figure,
    file_format: str,
    colours: Mapping[str, str],
    width: float,
    ranges_of: Figure | None = None,
) -> bytes:
    """`width` is in inches. `ranges_of` is the figure whose values the axes hold, if not this one."""
    file = io.BytesIO()
    with _drawing, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        if file_format == "svg":  # its reader's fonts draw the text
            warnings.filterwarnings("ignore", "Glyph .* missing")
        if figure.kind == "bars" and len(figure.panels) == 1:
            canvas = _named_bars(figure, colours, width)
        else:
            canvas = _panels(figure, colours, width, ranges_of or figure)
        canvas.figure.savefig(file, format=file_format, dpi=300, metadata=_NO_DATE[file_format])
    return file.getvalue()


def draw_for_page(figure: Figure, colours: Mapping[str, str], ranges_of: Figure | None = None) -> bytes:
    """An SVG image that is light or dark as its page is."""
    return draw(figure, "svg", colours, _PAGE_INCHES, ranges_of).replace(b"</style>", _DARK + b"</style>", 1)

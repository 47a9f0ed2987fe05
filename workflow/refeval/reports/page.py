"""The page: as report.html, one file that opens offline, and as the viewer serves it."""

import base64
import functools
import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
import msgspec
from markupsafe import Markup, escape

from refeval.benchmarks import BENCHMARKS
from refeval.core.errors import UserError
from refeval.core.records import Score
from refeval.core.tasks import TASKS
from refeval.metrics import statistics
from refeval.reports import formatting, sections
from refeval.reports.charts import history_svgs, iou_svg
from refeval.reports.formatting import caveats
from refeval.reports.gallery import embedded_samples, embedded_selection
from refeval.reports.history import Chart
from refeval.reports.main_table import MainTable, main_table
from refeval.reports.model_labels import model_colours, page_names
from refeval.reports.sections import reproductions
from refeval.reports.table_formats import render
from refeval.reports.table_notes import PRINT_MARKS, notes
from refeval.reports.viewer import STYLE_SHEETS, joined_script, joined_styles
from refeval.reports.viewer.documents import Document, catalogue
from refeval.reports.warnings import merged_warnings
from refeval.store.runs import KeptRun
from refeval.store.samples import Match, SampleIndex, SplitIndex
from refeval.store.sharing import anonymous, scrubber_for
from refeval.version import __version__

_MOST_SELECTED = 2000
_COPY_FORMATS = {"md": "Markdown", "tex": "LaTeX", "csv": "CSV"}


# Links into the gallery. They are no macros, since a page of many models has thousands.


@functools.lru_cache(maxsize=4096)
def _parameter(name: str, value: str) -> str:
    return urlencode({name: value})


def _address(filters: Mapping[str, str | None]) -> str:
    return "#gallery?" + "&amp;".join([_parameter(*each) for each in filters.items() if each[1]])


def _count(number: int, filters: Mapping[str, str | None]) -> str:
    return f'<a href="{_address(filters)}">{number:,}</a>' if number else '<span class="aside">0</span>'


def _score_link(score: Score, runs: Sequence[KeptRun], group: str | None = None, after: str = "") -> Markup:
    """It leads to the score's samples, if they were kept. `runs` are one, or an average's several."""
    splits = "\n".join(run.split_name for run in runs)
    address = _address({"model": runs[0].result.model, "split": splits, "group": group})
    href = f' href="{address}"' if runs[0].has_samples else ""
    return Markup(f"<a{href}>{escape(formatting.format_score(score.value, score.unit))}{escape(after)}</a>")


def _disagreement_cells(split: SplitIndex) -> Iterator[Markup]:
    """A row for each model."""
    for right, counts in zip(split.models, split.disagreements(), strict=True):
        cells = (
            "" if wrong == right else _count(number, {"split": split.name, "right": right, "wrong": wrong})
            for wrong, number in zip(split.models, counts, strict=True)
        )
        yield Markup(f"<td>{'</td><td>'.join(cells)}</td>")


def _environment(shown: Callable[[str], str]) -> jinja2.Environment:
    """`shown` is applied to every text on the page."""

    def with_code(message: str) -> Markup:
        """Messages mark config keys with backticks, as in the terminal."""
        return Markup(re.sub(r"`(\w[^`\\]*)`", r"<code>\1</code>", str(escape(shown(message)))))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        optimized=False,  # folding constants takes longer than it saves
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: shown(value) if type(value) is str else value,
    )
    environment.filters.update(
        percent=formatting.format_score,
        interval=formatting.interval,
        split_title=formatting.split_title,
        difference=formatting.format_difference,
        p_value=statistics.format_p,
        with_code=with_code,
        svg_url=lambda svg: Markup("data:image/svg+xml;base64," + base64.b64encode(svg).decode()),
        count=lambda number: f"{number:,}",
    )
    environment.globals.update(
        TASKS=TASKS,
        statistics=statistics,
        sections=sections,
        score_link=_score_link,
        count_link=lambda number, **filters: Markup(_count(number, filters)),
        disagreement_cells=_disagreement_cells,
        version=__version__,
    )
    return environment


def _inert_json(data: Document) -> Markup:
    """With nothing that HTML could take for a tag or an entity."""
    return Markup(msgspec.json.encode(data).decode().replace("<", r"\u003c").replace("&", r"\u0026"))


def _overview(
    runs: Sequence[KeptRun], index: SampleIndex, table: MainTable, copied: MainTable | None
) -> dict[str, Any]:
    """What both pages show."""
    results = [run.result for run in runs]
    warnings = merged_warnings(results)
    warning_of: dict[int, int] = {}
    for number, warning in enumerate(warnings):
        for result in () if warning.is_about_source else warning.runs:
            warning_of.setdefault(id(result), number)
    return {
        "table": table,
        "marks": PRINT_MARKS,
        "table_notes": notes(table, intervals=True) if table.columns else [],
        "copies": {name: (label, render(copied, name)) for name, label in _COPY_FORMATS.items() if copied},
        "boards": sections.boards(table, index),
        "caveat": " ".join(caveats(results)),
        "warnings": warnings,
        "warning_of": {run: warning_of[id(run.result)] for run in runs if id(run.result) in warning_of},
        "labels": page_names(index.all_models),
        "colours": model_colours(index.all_models),
    }


def render_viewer(
    runs: Sequence[KeptRun], index: SampleIndex, facts: Document, table: MainTable, tested: bool
) -> str:
    """`facts` are for its script. Without `tested`, it asks for the tested page once it is shown."""
    copied = table
    if tested and (shared := anonymous(runs)) != list(runs):  # a copied table is passed on
        copied = main_table(shared)
    template = _environment(str).get_template("viewer.html")
    return template.render(
        **_overview(runs, index, table, copied if tested and runs else None),
        is_tested=tested,
        notes=[],
        state=facts["state"],
        style_sheets=STYLE_SHEETS,
        data=_inert_json(catalogue(index) | facts),
    )


def _hash_source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _offline_parts(samples: Document) -> dict[str, Markup]:
    """What a page needs to stand alone."""
    styles, script = joined_styles(), joined_script("report.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash_source(styles)}; "
        f"script-src {_hash_source(script)}; base-uri 'none'; form-action 'none'"
    )
    data = _inert_json(samples | {"isOfSomeModels": True, "isOfSomeSplits": True})
    return {"policy": escape(policy), "styles": Markup(styles), "script": Markup(script), "data": data}


def render_selection(matches: Sequence[Match]) -> str:
    """These samples and no others, in this order, with the answers of the models that they were chosen by."""
    if not matches:
        raise UserError("No sample is selected, so there is nothing to export.")
    if len(matches) > _MOST_SELECTED:
        raise UserError(
            f"A page holds {_MOST_SELECTED:,} samples, and {len(matches):,} are selected. Give a `limit`."
        )
    chosen = {match.split.runs[row] for match in matches for row in match.rows}
    runs = [run for split in dict.fromkeys(m.split for m in matches) for run in split.runs if run in chosen]
    shared = anonymous(runs)
    index = SampleIndex(shared)
    splits = {run.split_name: index.splits[other.split_name] for run, other in zip(runs, shared, strict=True)}
    selected = []
    for match in matches:
        split = splits[match.split.name]
        if (position := split.position_of.get(match.sample.id)) is not None:
            split.samples[position] = match.sample  # another run may be the one that knows its image
            selected.append(Match(split, position, list(range(len(split.runs)))))
    template = _environment(scrubber_for(runs)).get_template("selection.html")
    return template.render(count=len(selected), **_offline_parts(embedded_selection(index, selected)))


def render_page(
    runs: Sequence[KeptRun], history: Sequence[Chart], notes: Sequence[str], table: MainTable | None = None
) -> str:
    """`table` is the runs' main table, where the caller has it already."""
    from refeval.reports.methods import methods_latex, methods_paragraph  # it loads all that scores a run

    without_paths, shared = scrubber_for(runs), anonymous(runs)
    if table is None or shared != list(runs):
        runs, table = shared, main_table(shared)
    index = SampleIndex(runs)
    names = dict.fromkeys(run.result.data.benchmark for run in runs)
    methods = without_paths(methods_paragraph(runs))
    overview = _overview(runs, index, table, copied=table)
    template = _environment(without_paths).get_template("report.html")
    return template.render(
        **overview,
        runs=runs,
        notes=list(map(without_paths.message, notes)),
        reproductions=list(reproductions([run for board in overview["boards"] for run in board.runs])),
        history=list(zip(history, history_svgs(history, without_paths), strict=True)),
        iou_svg=iou_svg,
        methods=methods,
        methods_tex=escape(methods_latex(methods)),
        citations=[BENCHMARKS[name] for name in names if name in BENCHMARKS and BENCHMARKS[name].citation],
        **_offline_parts(embedded_samples(index)),
    )

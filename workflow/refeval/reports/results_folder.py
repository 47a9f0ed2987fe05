"""The files of a results folder that are about runs as a whole: scores, provenance, tables and the page."""

from collections.abc import Sequence
from typing import Any

from refeval.backends.base import Backend
from refeval.config.plan import Plan
from refeval.config.runs import plugins_of
from refeval.core.locations import HISTORY, STYLED_SUMMARY
from refeval.core.summaries import RESULTS_FORMAT, Results
from refeval.core.terminal import unstyled
from refeval.files.atomic import write_file
from refeval.files.json_files import write_record
from refeval.reports import history, score_tables
from refeval.reports.averages import stored_averages
from refeval.reports.main_table import main_table
from refeval.reports.methods import methods_latex, methods_paragraph
from refeval.reports.page import render_page
from refeval.reports.summary import summary
from refeval.reports.table_formats import render
from refeval.store.keeping import package_versions
from refeval.store.query import all_runs
from refeval.store.runs import KeptRun
from refeval.store.sharing import anonymous, scrubber_for

_PACKAGES = [
    "snakemake",
    "datasets",
    "huggingface-hub",
    "numpy",
    "pandas",
    "pyarrow",
    "pillow",
    "pycocotools",
    "pycocoevalcap",
    "aiohttp",
    "msgspec",
    "torch",
    "transformers",
]


def _model(entry: Backend, protocol: str, runs: Sequence[KeptRun]) -> dict[str, Any]:
    results = [run.result for run in runs if run.result.model == entry.name]
    return {
        "settings": entry.answer_settings(protocol),
        "served_models": sorted({name for result in results for name in result.served_models}),
        "answered_by": sorted({url for result in results for url in result.urls}),
    }


def _provenance(plan: Plan, runs: Sequence[KeptRun]) -> dict[str, Any]:
    """What it takes to make these results again."""
    config = plan.config
    return {
        "format": RESULTS_FORMAT,
        "config": config.values(),
        "packages": package_versions(_PACKAGES)
        | {p.package: p.version for run in plan.runs for p in plugins_of(run)},
        "data": list({run.split_name: run.result.data for run in runs}.values()),
        "models": {entry.name: _model(entry, config.protocol, runs) for entry in config.models},
        "weights": {name: found for run in runs for name, found in run.record.model.weights.items()},
        "signatures": {str(run): run.result.signature for run in runs},
    }


def write_report(runs: Sequence[KeptRun], plan: Plan) -> None:
    """Write all but the per-sample exports. `runs` are the plan's."""
    results_folder, project = plan.results, plan.project
    results, exports = [run.result for run in runs], results_folder / "exports"
    places = {model.name: place for place, model in enumerate(plan.config.models)}
    by_model = sorted(runs, key=lambda run: places[run.result.model])
    averages, table = stored_averages(by_model), main_table(by_model)
    history.remember(by_model, project / HISTORY)
    charts = history.charts(project / HISTORY, runs, all_runs(project))
    closing_text = summary(runs, table)  # the plan's notes are shown at the start

    score_tables.write_csv(
        results_folder / "scores.csv", score_tables.SCORE_COLUMNS, score_tables.score_rows(results, averages)
    )
    write_record(results_folder / "results.json", Results(RESULTS_FORMAT, results, averages))
    write_record(results_folder / "provenance.json", _provenance(plan, runs))
    write_file(results_folder / "summary.txt", unstyled(closing_text))
    write_file(results_folder / STYLED_SUMMARY, closing_text)
    write_file(results_folder / "report.html", render_page(runs, charts, plan.notes, table))
    score_tables.write_csv(exports / "history.csv", history.COLUMNS, history.rows(charts))
    if list(map(str, shared := anonymous(by_model))) != list(map(str, by_model)):
        table = main_table(shared)
    write_file(exports / "methods.tex", methods_latex(scrubber_for(runs)(methods_paragraph(shared))))
    write_file(exports / "table.md", render(table, "md"))
    write_file(exports / "table.tex", render(table, "tex"))

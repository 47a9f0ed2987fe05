"""The files of a results folder that are about runs as a whole: the scores, the tables and the page."""

from collections.abc import Sequence
from pathlib import Path

from refeval.config.plan import Plan
from refeval.core.locations import HISTORY
from refeval.core.summaries import RESULTS_FORMAT, Results
from refeval.files.atomic import write_file
from refeval.files.json_files import write_record
from refeval.reporting import history, tables
from refeval.reporting.averages import stored_averages
from refeval.reporting.main_table import main_table
from refeval.reporting.page import render_page
from refeval.reporting.provenance import provenance
from refeval.reporting.summary import summary
from refeval.reporting.table_formats import render
from refeval.store.query import all_runs
from refeval.store.runs import KeptRun


def write_report(runs: Sequence[KeptRun], results_folder: Path, plan: Plan, project: Path = Path()) -> str:
    """Write all but the per-sample exports, and give the text of summary.txt. `runs` are the plan's."""
    results, exports = [run.result for run in runs], results_folder / "exports"
    places = {model.name: place for place, model in enumerate(plan.config.models)}
    by_model = sorted(runs, key=lambda run: places[run.result.model])
    averages, table = stored_averages(by_model), main_table(by_model)
    history.remember(runs, project / HISTORY)
    charts = history.charts(project / HISTORY, runs, all_runs(project))
    closing_text = summary(runs, (), table) + "\n"  # the plan's notes are shown at the start

    tables.write_csv(
        results_folder / "scores.csv", tables.SCORE_COLUMNS, tables.score_rows(results, averages)
    )
    write_record(results_folder / "results.json", Results(RESULTS_FORMAT, results, averages))
    write_record(results_folder / "provenance.json", provenance(plan, runs))
    write_file(results_folder / "summary.txt", closing_text)
    write_file(results_folder / "report.html", render_page(runs, charts, plan.notes, table))
    tables.write_csv(exports / "history.csv", history.COLUMNS, history.rows(charts))
    write_file(exports / "table.md", render(table, "md"))
    write_file(exports / "table.tex", render(table, "tex"))
    return closing_text

"""What a command prints as it ends: the main table, what each column rests on, and the warnings."""

from collections.abc import Sequence

from refeval.core.errors import one_line
from refeval.core.summaries import RunResult
from refeval.reports.formatting import caveats, coverage, format_cost, split_title
from refeval.reports.main_table import MainTable, main_table
from refeval.reports.score_tables import plain_table
from refeval.reports.table_formats import PLAIN_MARKS, fits_the_terminal, legend, paragraph, text_grids
from refeval.reports.warnings import merged_warnings
from refeval.store.runs import KeptRun


def _unread(result: RunResult) -> int:
    """Over all draws."""
    return sum(result.unread or [result.counts[status] for status in ("unparsed", "failed", "missing")])


def _splits(table: MainTable, runs: Sequence[KeptRun]) -> str:
    """In the columns' order. A split on which nothing could be scored has no column, and comes last."""
    order = {(c.place, c.task): number for number, c in enumerate(table.columns)}
    alike: dict[tuple[str, ...], list[RunResult]] = {}
    for result in sorted(
        (run.result for run in runs), key=lambda r: order.get((split_title(r), r.data.task), len(order))
    ):
        key = (split_title(result), result.data.task, result.headline, coverage(result))
        alike.setdefault(key, []).append(result)
    rows = [
        (*key, ", ".join(f"{r.model} {_unread(r):,}" for r in results if _unread(r)) or "0")
        for key, results in alike.items()
    ]
    return plain_table(("split", "task", "metric", "samples", "unread"), rows)


def _spending(results: Sequence[RunResult]) -> str:
    spent: dict[str, float] = {}
    for result in results:
        if result.usage.cost is not None:
            spent[result.model] = spent.get(result.model, 0) + result.usage.cost
    costs = ", ".join(f"{model} {format_cost(cost)}" for model, cost in spent.items())
    return costs and paragraph(
        [f"Cost of these answers at each model's `price`, reused ones included: {costs}."]
    )


def warning_lines(results: Sequence[RunResult], notes: Sequence[str] = ()) -> list[str]:
    warnings = [f"{warning.subject}: {warning.text}" for warning in merged_warnings(results)]
    return [f"Warning: {one_line(text)}" for text in (*warnings, *notes)]


def summary(runs: Sequence[KeptRun], notes: Sequence[str] = (), table: MainTable | None = None) -> str:
    """`table` is the runs' main table, where the caller has it already."""
    table, results = table or main_table(runs), [run.result for run in runs]
    blocks = []
    if table.columns:
        intervals = fits_the_terminal(table, intervals=True)
        under = legend(table, PLAIN_MARKS, intervals=intervals)
        under += [] if intervals else ["`refeval table --intervals` adds the intervals."]
        blocks.append(text_grids(table, intervals=intervals) + "\n" + paragraph([*under, *caveats(results)]))
    blocks.append(_splits(table, runs))
    effects = (f"{r.model} on {split_title(r)}: {r.effect}" for r in results if r.effect)
    blocks.append("\n".join(paragraph([text]) for text in effects))
    blocks.append(_spending(results))
    blocks.append("\n".join(warning_lines(results, notes)))
    return "\n\n".join(filter(None, blocks))

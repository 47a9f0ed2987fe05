"""What a command prints as it ends: the main table, the cost and the warnings."""

import logging
from collections.abc import Sequence

from refeval.core.errors import one_line
from refeval.core.notes import SO_PARTIAL
from refeval.core.summaries import RunResult
from refeval.reports.formatting import caveats, format_cost, paragraph, split_title
from refeval.reports.main_table import MainTable, main_table
from refeval.reports.text_table import TextTable
from refeval.reports.warnings import merged_warnings
from refeval.store.runs import KeptRun

log = logging.getLogger(__name__)


def _spending(results: Sequence[RunResult]) -> str:
    spent: dict[str, float] = {}
    for result in results:
        if result.usage.cost is not None:
            spent[result.model] = spent.get(result.model, 0) + result.usage.cost
    costs = ", ".join(f"{model} {format_cost(cost)}" for model, cost in spent.items())
    return costs and paragraph(
        [f"Cost of these answers at each model's `price`, reused ones included: {costs}."]
    )


def _warning_lines(results: Sequence[RunResult]) -> list[str]:
    """They stand beside scores that are called partial already."""
    return [
        one_line(f"Warning: {warning.subject}: {warning.text.replace(SO_PARTIAL, '')}")
        for warning in merged_warnings(results)
    ]


def log_warnings(results: Sequence[RunResult]) -> None:
    for line in _warning_lines(results):
        log.warning("%s", line)


def _table_blocks(table: MainTable, results: Sequence[RunResult]) -> list[str]:
    """With the intervals, unless they alone would cut it into parts."""
    for intervals in (True, False):
        text = TextTable(table, intervals=intervals)
        if whole := text.in_one_piece():
            break
    return [paragraph([*text.caption(), *caveats(results)]), whole or text.in_parts()]


def summary(runs: Sequence[KeptRun], table: MainTable | None = None) -> str:
    """With bold and dim. `table` is the runs' main table, where the caller has it already."""
    table, results = table or main_table(runs), [run.result for run in runs]
    scored = {id(run.result) for _, _, cell in table.cells() for run in cell.runs}
    remarks = [
        f"{result.model} on {split_title(result)}: {remark}"
        for result in results
        for remark in (result.effect, id(result) not in scored and f"no {result.headline} could be made.")
        if remark
    ]
    blocks = [
        *(_table_blocks(table, results) if table.columns else ()),
        "\n".join(filter(None, [*(paragraph([remark]) for remark in remarks), _spending(results)])),
        "\n".join(_warning_lines(results)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"

"""The jobs that write the report and the exports."""

from collections.abc import Sequence
from pathlib import Path

from refeval.core.summaries import Receipt
from refeval.files.records import read_record
from refeval.kept.run import KeptRun
from refeval.planning.plan import Plan


def kept_runs(receipts: Sequence[str]) -> list[KeptRun]:
    return [KeptRun.open(Path(read_record(Path(path), Receipt).folder)) for path in receipts]


def report(plan: Plan, receipts: Sequence[str], results_folder: Path) -> None:
    from refeval.reporting.writing import write_report

    write_report(kept_runs(receipts), results_folder, plan)


def export(receipts: Sequence[str], results_folder: Path) -> None:
    from refeval.reporting.exports import write_exports

    write_exports(kept_runs(receipts), results_folder)

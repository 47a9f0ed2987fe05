from pathlib import Path
from typing import TYPE_CHECKING

from refeval.files.json_files import write_record
from refeval.pipeline.jobs import kept_folders
from refeval.pipeline.logs import logged
from refeval.reports.tracking import send_scores

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    # The job succeeds whatever the trackers do. The next command tries again.
    trackers = snakemake.params.trackers
    failures = send_scores(kept_folders(snakemake.input.receipts).values(), trackers, snakemake.params.python)
    write_record(Path(snakemake.output.outcome), {"trackers": trackers, "failures": failures})

from pathlib import Path
from typing import TYPE_CHECKING

from refeval.jobs.light_arrow import start_arrow_without_pandas
from refeval.jobs.logs import logged
from refeval.jobs.reporting import report
from refeval.jobs.startup import plan_from

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

start_arrow_without_pandas()
with logged(snakemake.log[0]):
    report(plan_from(snakemake.config), snakemake.input.receipts, Path(snakemake.output.page).parent)

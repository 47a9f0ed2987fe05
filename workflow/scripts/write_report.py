from typing import TYPE_CHECKING

from refeval.jobs.logs import job
from refeval.jobs.reporting import report

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    report(plan, snakemake.input, snakemake.output)

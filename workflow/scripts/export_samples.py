from typing import TYPE_CHECKING

from refeval.jobs.logs import job
from refeval.jobs.reporting import export

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    export(plan, snakemake.input, **snakemake.output)

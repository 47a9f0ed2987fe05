from typing import TYPE_CHECKING

from refeval.jobs.logs import job
from refeval.jobs.rendering import render

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    render(plan.run(snakemake.wildcards), **snakemake.input, **snakemake.output)

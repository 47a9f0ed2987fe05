from typing import TYPE_CHECKING

from refeval.jobs.inferring import segment
from refeval.jobs.logs import job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    segment(plan.run(snakemake.wildcards), **snakemake.input, **snakemake.output)

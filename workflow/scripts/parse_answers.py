from typing import TYPE_CHECKING

from refeval.jobs.logs import job
from refeval.jobs.parsing import parse

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    parse(plan.run(snakemake.wildcards), **snakemake.input, **snakemake.output)

from typing import TYPE_CHECKING

from refeval.jobs.downloading import download_weights
from refeval.jobs.logs import job

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake.config, snakemake.log[0]) as plan:
    download_weights(*plan.weights[snakemake.wildcards.checkpoint], plan.config.cache, **snakemake.output)

from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    jobs.prepare(snakemake.params.splits, snakemake.input.get("downloads"), snakemake.output.prepared)

from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    jobs.render(
        snakemake.config,
        snakemake.wildcards.requests,
        snakemake.params.splits,
        snakemake.output.requests,
        **snakemake.input,
    )

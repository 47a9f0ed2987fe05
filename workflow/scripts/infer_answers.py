from pathlib import Path
from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    shard, log_folder = int(snakemake.wildcards.shard), Path(snakemake.log[0]).parent
    jobs.infer(
        snakemake.config,
        snakemake.params.settings,
        shard,
        log_folder,
        snakemake.output.done,
        **snakemake.input,
    )

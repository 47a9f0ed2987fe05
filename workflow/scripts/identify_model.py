from pathlib import Path
from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    log_folder = Path(snakemake.log[0]).parent
    jobs.identify(
        snakemake.config, snakemake.params.run, log_folder, snakemake.output.family, **snakemake.input
    )

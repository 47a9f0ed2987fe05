from typing import TYPE_CHECKING

from refeval.pipeline import jobs
from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    files = {name: path for name, path in snakemake.input.items() if name != "images"}
    jobs.segment(snakemake.config, snakemake.params.runs, snakemake.output.masks, **files)

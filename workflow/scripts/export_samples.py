from pathlib import Path
from typing import TYPE_CHECKING

from refeval.jobs.light_arrow import start_arrow_without_pandas
from refeval.jobs.logs import logged
from refeval.jobs.reporting import export

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

start_arrow_without_pandas()
with logged(snakemake.log[0]):
    export(snakemake.input.receipts, Path(snakemake.output.images).parents[1])

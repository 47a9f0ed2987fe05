from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged
from refeval.pipeline.startup import plan_from

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    jobs.report(plan_from(snakemake.config), snakemake.input.receipts, snakemake.output.stamp)

"""COCO's average precision and Rex-Omni's F1, of labelled boxes."""

from typing import TYPE_CHECKING

from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    from refeval.pipeline import jobs

    params, receipt = snakemake.params, snakemake.output.receipt
    jobs.score(snakemake.config, params.runs, params.other_shards, receipt, **snakemake.input)

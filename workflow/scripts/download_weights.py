from pathlib import Path
from typing import TYPE_CHECKING

from refeval.download.weights import download_weights
from refeval.files.json_files import write_record
from refeval.pipeline.logs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake.log[0]):
    model, revision, adapter = snakemake.params.checkpoint
    weights = download_weights(model, revision, Path(snakemake.params.cache), adapter)
    write_record(Path(snakemake.output.weights), weights)

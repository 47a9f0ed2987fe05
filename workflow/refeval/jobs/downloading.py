"""The jobs that need the network."""

from pathlib import Path

from refeval.config.splits import Split
from refeval.core.records import Sample
from refeval.files.records import read_lines, write_record


def download_benchmark(split: Split, download: str) -> None:
    from refeval.download import sources

    write_record(Path(download), sources.download_benchmark(split))


def download_pictures(samples: str, listing: str) -> None:
    from refeval.download import pictures

    write_record(
        Path(listing), [str(path) for path in pictures.download_pictures(read_lines(Path(samples), Sample))]
    )


def download_weights(model: str, revision: str | None, cache: str, weights: str) -> None:
    from refeval.download.weights import download_weights as download

    write_record(Path(weights), download(model, revision, Path(cache)))

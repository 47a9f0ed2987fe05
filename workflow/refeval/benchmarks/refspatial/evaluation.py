"""Reading RefSpatial-Bench, and its authors' formats."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from refeval.benchmarks import point_tuples
from refeval.benchmarks.refspatial import FAMILY_PROMPTS
from refeval.benchmarks.source import Source, embedded_samples, set_mask, stored_values, typed_rows
from refeval.core import masks
from refeval.core.errors import within
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import convert
from refeval.files.parquet import embedded_file
from refeval.parsing.parser import Parser

# RefSpatial-Bench in its two layouts: Parquet that holds images and masks, and a folder for each split.


class _Row(Struct):
    id: int | str
    object: str
    prompt: str
    suffix: str
    step: int


class _FolderRow(_Row):
    rgb_path: str
    mask_path: str


def _sample(row: _Row, image: str, mask: Path | bytes, source: Source) -> Sample:
    sample = Sample(
        id=str(row.id),
        image=image,
        expression=row.object,
        instruction=f"{row.prompt} {row.suffix}",
        groups=(f"step:{row.step}",),
    )
    set_mask(sample, masks.from_array(stored_values(mask)[..., 0] > 0), source)
    return sample


def _parquet_sample(source: Source, position: int, fields: dict[str, Any]) -> Sample:
    row = convert(fields, _Row)
    # Named as in the folders, so that both layouts have one digest.
    name = f"{source.split.name.title()}/image/{row.id}.png"
    return _sample(row, name, embedded_file(fields, "mask"), source)


def read_parquet(source: Source) -> Iterator[Sample]:
    return embedded_samples(source, _parquet_sample)


def read_folder(source: Source) -> Iterator[Sample]:
    folder = source.files[0].parent
    for place, row in typed_rows(source.files[0], _FolderRow, source.encoding):
        source.also_read.add(folder / row.mask_path)
        with within(place):
            yield _sample(row, f"{folder.name}/{row.rgb_path}", folder / row.mask_path, source)


# Answers as RefSpatial-Bench's scripts read and write them.


def parse_answer(text: str, sample: Sample, parser: Parser) -> Prediction | None:
    return None if parser.family.name in FAMILY_PROMPTS else point_tuples.parse_tuples(text, sample, parser)


def write_row(sample_id: int | str, prediction: Prediction, task: str) -> dict[str, Any]:
    return point_tuples.write_row(sample_id, prediction, task) | {"mask_path": f"mask/{sample_id}.png"}

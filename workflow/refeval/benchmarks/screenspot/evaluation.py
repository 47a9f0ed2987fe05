"""Reading and scoring ScreenSpot and ScreenSpot-v2."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from msgspec import Struct

from refeval.benchmarks.source import Side, Source
from refeval.core.errors import UserError, within
from refeval.core.records import Prediction, Sample
from refeval.files.json_files import convert
from refeval.files.rows import read_rows
from refeval.metrics.boxes import measure_boxes, measure_points
from refeval.metrics.measurement import Measurement, class_mean
from refeval.metrics.scorer import ScoringOptions

# ScreenSpot and ScreenSpot-v2: one file a platform.


class _Row(Struct):
    img_filename: str
    instruction: str
    bbox: list[float]
    data_type: Literal["text", "icon"]
    img_size: tuple[Side, Side] | None = None


def read_screenspot(source: Source) -> Iterator[Sample]:
    positions = itertools.count()
    for path in source.files:
        platform = re.search("mobile|desktop|web", path.name)
        if not platform:
            raise UserError(f"{path}: the name must tell the platform, as screenspot_web.json does.")
        lines = list(read_rows(path, _Row.__struct_fields__, encoding=source.encoding))
        if not lines:  # the other platforms' rows would hide that
            raise UserError(f"{path}: it holds no row. Fetch it again.")
        for line in lines:
            with within(line.place):
                if "data_type" not in line.fields and "ui_type" in line.fields:
                    # A copy for ScreenSpot-Pro's script has its keys, and its corners.
                    line.fields["data_type"] = line.fields["ui_type"]
                    source.expect("xyxy")
                row = convert(line.fields, _Row)
                sample_id = str(next(positions))
                yield Sample(
                    id=sample_id,
                    image=row.img_filename,
                    expression=row.instruction,
                    boxes=(source.row_box(row.bbox, sample_id),),
                    size=row.img_size,
                    groups=(platform[0], row.data_type, f"{platform[0]} {row.data_type}"),
                )


# ScreenSpot: a hit is a point in the target, and its authors average over cells.


def measure_clicks(
    samples: Sequence[Sample], predictions: Sequence[Prediction], options: ScoringOptions
) -> Measurement:
    measure = measure_points if options.task == "point" else measure_boxes
    measured = measure(samples, predictions, replace(options, headline="Point_ACC"))
    hits = measured.metric("Point_ACC").terms[:, 0]
    # SeeClick's average: each pair of platform and element type weighs the same.
    cell_mean = class_mean("Point_ACC_cell_mean", hits, [sample.groups[-1] for sample in samples])
    return replace(measured, metrics=[*measured.metrics, replace(cell_mean, whole_split_only=True)])

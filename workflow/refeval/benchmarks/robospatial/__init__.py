"""RoboSpatial-Home's `context` split: points in the free space beside an object."""

from pathlib import Path

from refeval.benchmarks.base import (
    ANY_FAMILY,
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PredictionFormat,
    TaskSetup,
)
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files, parquet_layout
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

ROBOSPATIAL = Benchmark(
    name="robospatial",
    title="RoboSpatial-Home",
    citation="Song et al. 2025, RoboSpatial, arXiv 2411.16537.",
    tasks={
        "point": TaskSetup(
            scorer=Scorer("robospatial", ("point",), Lazy(f"{__name__}.evaluation:measure_placements")),
            instructions=True,
            keeps_repeats=True,
            official_prompts={ANY_FAMILY: Prompt("{instruction}")},
            official_parser=OfficialParser(parse=Lazy(f"{__name__}.evaluation:parse_answer")),
        )
    },
    partitions={DEFAULT_PARTITION: {"context": Counts(122)}},
    counts_are_estimates=True,  # worked out from published percentages
    downloads={
        DEFAULT_PARTITION: FromHub(
            "chanhee-luke/RoboSpatial-Home",
            "7ef1b43b20087ef284e0e9017ef51dd143814c59",
            ("data/{split}-*.parquet",),
        )
    },
    layouts=(
        parquet_layout("parquet", Lazy(f"{__name__}.evaluation:read_parquet"), checks_own_boxes=True),
        Layout(
            name="annotations",
            read=Lazy(f"{__name__}.evaluation:read_annotations"),
            find=lambda folder, split: need_files(folder, "annotations.json"),
            images=ImageFolder((), is_stretched=True),
            checks_own_boxes=True,
        ),
    ),
    prediction_format=PredictionFormat(column="img", image_column="img", expression_column="question"),
    published=Path(__file__).with_name("published.toml"),
)

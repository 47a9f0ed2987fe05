"""Point-Bench: pointing by use, by place, by reasoning, from a given point, and to count."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.layouts import Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer

_MOLMO = Prompt("pointing: {expression}")
_IN_PIXELS = Prompt(
    "{instruction}",
    system="You are a helpful assistant that can identify objects in images and provide their coordinates.",
    image_first=False,
)
_PAPER_COLUMNS = (
    *group_columns(
        {
            "affordable": "Affordance",
            "spatial": "Spatial",
            "reasoning": "Reasoning",
            "steerable": "Steerability",
            "counting": "Counting",
        },
        "Point_ACC",
    ),
    PaperColumn("Avg."),
)

POINT_BENCH = Benchmark(
    name="point-bench",
    title="Point-Bench",
    citation="Cheng et al. 2025, PointArena, arXiv 2505.09990.",
    tasks={
        "point": TaskSetup(
            scorer=Scorer("point-bench", ("point",), Lazy(f"{__name__}.evaluation:measure_pointing")),
            targets="any",  # a counting row wants a point on each of several things
            instructions=True,
            restate=Lazy(f"{__name__}.evaluation:in_sent_frame"),
            keeps_repeats=True,
            official_prompts={"molmo": _MOLMO, "molmo2": _MOLMO, "generic-pixel": _IN_PIXELS},
        )
    },
    partitions={DEFAULT_PARTITION: {"test": Counts(982)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "PointArena/pointarena-data",
            "77ec5dca697b25025e655e2ec34fd2207856924c",
            ("data.json", "pixmo_metadata.csv", "selected_masks.zip", "selected_images.zip"),
        )
    },
    layouts=(
        Layout(
            name="point-bench",
            read=Lazy(f"{__name__}.evaluation:read_point_bench"),
            find=lambda folder, split: need_files(folder, "data.json"),
            embeds_images=True,
            file_is_split=True,
            checks_own_boxes=True,
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

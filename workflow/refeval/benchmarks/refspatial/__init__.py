"""RefSpatial-Bench: points on an object, or on free space, that a chain of spatial relations names."""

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
from refeval.parsing.official import OfficialParser

_QWEN = Prompt("Locate {expression} in this image and output the point coordinates in JSON format.")
_MOLMO = Prompt("Locate several points of {expression}.")
# The authors ask these families in their own ways, and read their answers in their own formats.
FAMILY_PROMPTS = {
    "qwen2.5-vl": _QWEN,
    "qwen3-vl": _QWEN,
    "molmo": _MOLMO,
    "molmo2": _MOLMO,
    "gemini": Prompt("Locate one point of {expression}."),
}

REFSPATIAL_BENCH = Benchmark(
    name="refspatial-bench",
    title="RefSpatial-Bench",
    citation="Zhou et al. 2025, RoboRefer, arXiv 2506.04308.",
    tasks={
        "point": TaskSetup(
            scorer="point-shares",
            keeps_repeats=True,
            official_prompts={ANY_FAMILY: Prompt("{instruction}"), **FAMILY_PROMPTS},
            official_parser=OfficialParser(parse=Lazy(f"{__name__}.evaluation:parse_answer")),
        )
    },
    partitions={DEFAULT_PARTITION: {"location": Counts(100), "placement": Counts(100), "unseen": Counts(77)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "BAAI/RefSpatial-Bench", "ae44b2410fb7ba06b5cc7e1bc4e92ee51a917590", ("data/{split}-*.parquet",)
        )
    },
    layouts=(
        parquet_layout("parquet", Lazy(f"{__name__}.evaluation:read_parquet"), checks_own_boxes=True),
        Layout(
            name="folders",
            read=Lazy(f"{__name__}.evaluation:read_folder"),
            find=lambda folder, split: need_files(
                folder.resolve().parent if (folder / "question.json").is_file() else folder,
                f"{split.title()}/question.json",
            ),
            images=ImageFolder((), is_stretched=True),
            checks_own_boxes=True,
        ),
    ),
    prediction_format=PredictionFormat(
        column="text",
        id_column="question_id",
        expression_column="object_name",
        read=Lazy("refeval.benchmarks.point_tuples:read_row"),
        write=Lazy(f"{__name__}.evaluation:write_row"),
    ),
    published=Path(__file__).with_name("published.toml"),
    average="refspatial-bench, average of location and placement",
    not_averaged=("unseen",),  # it repeats rows of the other two
)

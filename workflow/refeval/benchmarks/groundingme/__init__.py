"""GroundingME: a paragraph that describes one object in a large image, or nothing in it."""

from pathlib import Path

from refeval.benchmarks.base import (
    ANY_FAMILY,
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    PredictionFormat,
    TaskSetup,
)
from refeval.benchmarks.layouts import parquet_layout
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

_PROMPT = Prompt(
    "All spatial relationships are defined from the viewer's perspective, where 'front' means closer to the "
    "viewer and 'back' means farther from the viewer. Please provide the bounding box coordinate of the "
    "object the following statement describes:\n{expression}\nEnsure that all details mentioned about the "
    "object are accurate. Provide at most one bounding box. If a matching object is found, provide its "
    'bounding box as a JSON in the format {"bbox_2d": [x1, y1, x2, y2]}. If no matching object is found, '
    'output {"bbox_2d": null}.'
)
_PAPER_COLUMNS = (
    *(PaperColumn(group, group) for group in ("Discriminative", "Spatial", "Limited", "Rejection")),
    PaperColumn("Total"),
)

GROUNDINGME = Benchmark(
    name="groundingme",
    title="GroundingME",
    citation="Li et al. 2025, GroundingME, arXiv 2512.17495.",
    tasks={
        "bbox_rec": TaskSetup(
            scorer=Scorer("groundingme", ("bbox_rec",), Lazy(f"{__name__}.evaluation:measure_groundingme")),
            targets="one_or_none",
            official_prompts={ANY_FAMILY: _PROMPT},
            official_parser=OfficialParser(
                parse=Lazy(f"{__name__}.evaluation:parse_box"),
                adjust=Lazy(f"{__name__}.evaluation:better_scale"),
                uses_truth=True,
            ),
        ),
        "point": TaskSetup(targets="one_or_none"),
    },
    partitions={DEFAULT_PARTITION: {"test": Counts(1005)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "lirang04/GroundingME", "78e3c7974b2b1db0ea52266969e40f664a38e330", ("data/*.parquet",)
        )
    },
    layouts=(parquet_layout("groundingme", Lazy(f"{__name__}.evaluation:read_groundingme"), "*.parquet"),),
    prediction_format=PredictionFormat(
        column="response",
        wrapper="detailed_results",
        read=Lazy(f"{__name__}.evaluation:read_row"),
        write=Lazy(f"{__name__}.evaluation:write_row"),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

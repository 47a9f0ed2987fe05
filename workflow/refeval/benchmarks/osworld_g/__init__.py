"""OSWorld-G: a box, a polygon or nothing for each instruction on a desktop."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromGitHub
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

CATEGORIES_FILE = "classification_result.json"
_FILES = {"test": "OSWorld-G.json", "refined": "OSWorld-G_refined.json"}
_REPOSITORY = FromGitHub(
    "xlang-ai/OSWorld-G",
    "daa6bd8e0e629f0917ad2984df930bf0bd967540",
    tuple(f"benchmark/{name}" for name in (*_FILES.values(), CATEGORIES_FILE)),
)
_PAPER_COLUMNS = (
    *group_columns(
        {
            "text_matching": "Text matching",
            "element_recognition": "Elements",
            "layout_understanding": "Layout",
            "fine_grained_manipulation": "Fine-grained",
            "refusal": "Refusal",
        }
    ),
    PaperColumn("Overall"),
)

OSWORLD_G = Benchmark(
    name="osworld-g",
    title="OSWorld-G",
    citation="Xie et al. 2025, Scaling Computer-Use Grounding via User Interface Decomposition and "
    "Synthesis, arXiv 2505.13227.",
    tasks={
        "point": TaskSetup(
            scorer=Scorer("osworld-g", ("point",), Lazy(f"{__name__}.evaluation:measure_clicks")),
            targets="one_or_none",
            instructions=True,
            screens=True,
            official_parser=OfficialParser(
                parse=Lazy(f"{__name__}.evaluation:parse_fractions"),
                adjust=Lazy(f"{__name__}.evaluation:as_click"),
            ),
        )
    },
    partitions={DEFAULT_PARTITION: dict.fromkeys(_FILES, Counts(564))},
    downloads={DEFAULT_PARTITION: _REPOSITORY},
    layouts=(
        Layout(
            name="osworld-g",
            read=Lazy(f"{__name__}.evaluation:read_osworld_g"),
            find=lambda folder, split: need_files(folder, f"benchmark/{_FILES[split]}", _FILES[split]),
            images=ImageFolder(
                ("osworld-g", "images"), _REPOSITORY.url("benchmark/images"), is_stretched=True
            ),
            box_format="xywh",
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

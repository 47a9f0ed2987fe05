"""ReasonSeg: a mask for a question that takes reasoning, with regions that count for nothing."""

from pathlib import Path

from refeval.benchmarks.base import ANY_FAMILY, DEFAULT_PARTITION, Benchmark, Counts, PaperColumn, TaskSetup
from refeval.benchmarks.layouts import Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer

_PAPER_COLUMNS = tuple(
    PaperColumn(metric, group, metric, over, split)
    for group, over, split in (
        ("short", "Short query", "test"),
        ("long", "Long query", "test"),
        ("all", "Overall", None),
    )
    for metric in ("gIoU", "cIoU")
)

REASONSEG = Benchmark(
    name="reasonseg",
    title="ReasonSeg",
    citation="Lai et al. 2024, LISA: Reasoning Segmentation via Large Language Model, arXiv 2308.00692.",
    tasks={
        "mask": TaskSetup(
            scorer=Scorer("reasonseg", ("mask",), Lazy(f"{__name__}.evaluation:measure_reasoning")),
            headline="gIoU",
            targets="any",
            instructions=True,
            official_prompts={ANY_FAMILY: Prompt("{instruction}")},
        )
    },
    partitions={DEFAULT_PARTITION: {"val": Counts(200), "test": Counts(779)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "fcxfcx/ReasonSeg", "f994bd3fdd9254dc76c33d9ed7784506be4ec639", ("{split}/*",)
        )
    },
    layouts=(
        Layout(
            name="reasonseg",
            read=Lazy(f"{__name__}.evaluation:read_reasonseg"),
            find=lambda folder, split: need_files(
                folder, f"{split}/[!.]*.json", *(["[!.]*.json"] if folder.resolve().name == split else [])
            ),
            has_shards=True,
            checks_own_boxes=True,
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

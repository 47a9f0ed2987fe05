"""CountBenchQA: how many of a thing, from two to ten, an image shows."""

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, TaskSetup
from refeval.benchmarks.layouts import Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub

COUNTBENCH = Benchmark(
    name="countbench",
    title="CountBench",
    citation="Paiss et al. 2023, Teaching CLIP to Count to Ten, arXiv 2302.12066. "
    "Questions: Beyer et al. 2024, PaliGemma, arXiv 2407.07726.",
    tasks={"count": TaskSetup()},
    partitions={DEFAULT_PARTITION: {"test": Counts(491)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "vikhyatk/CountBenchQA", "76d600309e9d6147bd3713b4cd431518ac1206c8", ("data/{split}-*.parquet",)
        )
    },
    layouts=(
        Layout(
            name="rows",
            read=Lazy(f"{__name__}.reader:read_countbench"),
            find=lambda folder, split: need_files(
                folder, f"data/{split}-*.parquet", f"{split}-*.parquet", f"{split}.jsonl", "rows.jsonl"
            ),
            embeds_images=True,
            checks_own_boxes=True,
            file_is_split=True,
            has_shards=True,
        ),
    ),
)

"""VenusBench-GD: six kinds of instruction on web, mobile and desktop screens. One kind is to be refused."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.entry import BilingualEntry
from refeval.benchmarks.layouts import ImageFolder, Layout, find_files, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt

# Each file's name, and the kind that it holds. The authors' README has other names for two of them.
KINDS = {
    "element_grounding.json": "element_grounding",
    "visual_grounding.json": "visual_grounding",
    "spatial_grounding.json": "spatial_grounding",
    "reason_grounding.json": "reason_grounding",
    "reasoning_grounding.json": "reason_grounding",
    "functional_grounding.json": "functional_grounding",
    "refusal_grounding.json": "refusal_grounding",
    "refusal_spatial.json": "refusal_grounding",
}
_QWEN = Prompt(
    "Output the center point of the position corresponding to the instruction: {expression}. The output "
    "should just be the coordinates of a point, in the format [x,y]. Additionally, if you think the task is "
    "infeasible (e.g., the task is not related to the image), the output should be [-1,-1]."
)


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    """One file a kind. `source` may be the folder of the instructions itself."""
    found = {
        kind: file for name, kind in KINDS.items() for file in find_files(folder, f"instruction/{name}", name)
    }
    return tuple(found.values()) or need_files(folder, "instruction/element_grounding.json")


_PAPER_COLUMNS = (
    *group_columns(
        {
            "element_grounding": "Element",
            "visual_grounding": "Visual",
            "spatial_grounding": "Spatial",
            "basic": "Avg.",
        },
        over="Basic",
    ),
    *group_columns(
        {
            "reason_grounding": "Reasoning",
            "functional_grounding": "Functional",
            "refusal_grounding": "Refusal",
            "advanced": "Avg.",
        },
        over="Advanced",
    ),
    PaperColumn("Overall"),
)

VENUSBENCH_GD = Benchmark(
    name="venusbench-gd",
    title="VenusBench-GD",
    citation="Zhou et al. 2025, VenusBench-GD, arXiv 2512.16501.",
    tasks={
        "point": TaskSetup(
            targets="one_or_none", instructions=True, screens=True, official_prompts={"qwen3-vl": _QWEN}
        )
    },
    partitions={DEFAULT_PARTITION: {"test": Counts(6165)}},
    counts_are_estimates=True,  # the authors state 6,166, and users of the files count 6,165
    downloads={
        DEFAULT_PARTITION: FromHub(
            "inclusionAI/VenusBench-GD", "7e5714566f912203c9989b06ef4c08bdf913e3fa", ("instruction/*.json",)
        )
    },
    layouts=(
        Layout(
            name="venusbench-gd",
            read=Lazy(f"{__name__}.reader:read_venusbench"),
            find=_find,
            images=ImageFolder(("images",), is_on_hub=True, gives_sizes=True),
            has_shards=True,
            annotation_folder="instruction",
        ),
    ),
    entry_type=BilingualEntry,
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

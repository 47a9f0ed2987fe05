"""ScreenSpot-Pro: small elements on the large screens of professional programs."""

from dataclasses import replace
from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    PredictionFormat,
    TaskSetup,
)
from refeval.benchmarks.entry import BilingualEntry
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt


def _annotation_files(folder: Path, split: str) -> tuple[Path, ...]:
    """`source` may be the folder of the annotations itself."""
    platforms = ("linux", "macos", "windows")
    beside = sorted(file for platform in platforms for file in folder.glob(f"*_{platform}.json"))
    return tuple(beside) or need_files(folder, "annotations/*.json")


_SETUP = TaskSetup(instructions=True, screens=True)
_EVALSCOPE_PROMPT = Prompt(
    "Identify the UI element for the instruction and give a single click point. Coordinates must be "
    "normalized to the range 0 to 1 relative to the image size. Do not output a bounding box.\n"
    "Instruction: {expression}\n"
    "End your reply with the final answer on its own last line, formatted exactly as: Answer: [x, y]"
)
_POINT_SETUP = replace(
    _SETUP,
    tool_prompts={"evalscope": _EVALSCOPE_PROMPT},
    tool_subsets=("CAD", "Creative", "Dev", "OS", "Office", "Scientific"),
)
_FIELDS = {
    "Dev": "Development",
    "Creative": "Creative",
    "CAD": "CAD",
    "Scientific": "Scientific",
    "Office": "Office",
    "OS": "OS",
    "": "Overall",
}
_PAPER_COLUMNS = tuple(
    PaperColumn(heading, f"{group} {kind}".strip() or "all", over=over)
    for group, over in _FIELDS.items()
    for kind, heading in (("text", "Text"), ("icon", "Icon"), ("", "Avg."))
)

SCREENSPOT_PRO = Benchmark(
    name="screenspot-pro",
    title="ScreenSpot-Pro",
    citation="Li et al. 2025, ScreenSpot-Pro, arXiv 2504.07981.",
    tasks={"point": _POINT_SETUP, "bbox_rec": replace(_SETUP, headline="Point_ACC")},
    partitions={DEFAULT_PARTITION: {"test": Counts(1581)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "likaixin/ScreenSpot-Pro",
            "210e78d3844251110bff86c95835ebd37a6930fa",
            ("annotations/*.json",),
        )
    },
    layouts=(
        Layout(
            name="screenspot-pro",
            read=Lazy(f"{__name__}.evaluation:read_screenspot_pro"),
            find=_annotation_files,
            images=ImageFolder(("images",), is_on_hub=True, is_stretched=True),
            file_is_split=True,
            has_shards=True,
            annotation_folder="annotations",
        ),
    ),
    entry_type=BilingualEntry,
    prediction_format=PredictionFormat(
        column="pred",
        wrapper="details",
        read=Lazy(f"{__name__}.evaluation:read_row"),
        write=Lazy(f"{__name__}.evaluation:write_row"),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

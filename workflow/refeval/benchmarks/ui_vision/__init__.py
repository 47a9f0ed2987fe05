"""UI-Vision: elements of desktop programs, by their name, by what they do, and by where they lie."""

from pathlib import Path

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, TaskSetup
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub

_NAME = "element_grounding_{split}.json"
_PATH = f"annotations/element_grounding/{_NAME}"


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    paths = (_PATH, f"element_grounding/{_NAME}", _NAME)
    return need_files(folder, *(path.format(split=split) for path in paths))


UI_VISION = Benchmark(
    name="ui-vision",
    title="UI-Vision",
    citation="Nayak et al. 2025, UI-Vision, arXiv 2503.15661.",
    tasks={"point": TaskSetup(instructions=True, screens=True)},
    partitions={
        DEFAULT_PARTITION: {"basic": Counts(1772), "functional": Counts(1772), "spatial": Counts(1935)}
    },
    downloads={
        DEFAULT_PARTITION: FromHub(
            "ServiceNow/ui-vision", "766c66aeffef16608d4916525902d9fb2598d7ce", (_PATH,)
        )
    },
    layouts=(
        Layout(
            name="ui-vision",
            read=Lazy(f"{__name__}.reader:read_ui_vision"),
            find=_find,
            images=ImageFolder(("images",), parents=("", ".."), is_on_hub=True, is_stretched=True),
            file_is_split=True,
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    average="ui-vision, average of the three splits",
)

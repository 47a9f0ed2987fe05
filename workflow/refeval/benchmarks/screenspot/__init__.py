"""ScreenSpot and ScreenSpot-v2: an element of a screen for each instruction."""

from dataclasses import replace
from pathlib import Path

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, PaperColumn, TaskSetup
from refeval.benchmarks.layouts import ImageFolder, Layout, find_files, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import ByHand, FromHub
from refeval.metrics.scorer import Scorer


def _platform_files(folder: Path, suffix: str) -> tuple[Path, ...]:
    names = [f"screenspot_{platform}{suffix}.json" for platform in ("mobile", "desktop", "web")]
    return tuple(file for name in names for file in find_files(folder, name)) or need_files(folder, *names)


_SETUP = TaskSetup(
    scorer=Scorer("screenspot", ("bbox_rec", "point"), Lazy(f"{__name__}.evaluation:measure_clicks"))
)
_LAYOUT = Layout(
    name="screenspot",
    read=Lazy(f"{__name__}.evaluation:read_screenspot"),
    find=lambda folder, split: _platform_files(folder, ""),
    images=ImageFolder(("screenspot_imgs",)),
    box_format="xywh",
    file_is_split=True,
    has_shards=True,
)
_PAPER_COLUMNS = (
    *(
        PaperColumn(kind.title(), f"{platform} {kind}", over=platform.title())
        for platform in ("mobile", "desktop", "web")
        for kind in ("text", "icon")
    ),
    PaperColumn("Avg."),
    PaperColumn("Cell mean", metric="Point_ACC_cell_mean"),
)

SCREENSPOT = Benchmark(
    name="screenspot",
    title="ScreenSpot",
    citation="Cheng et al. 2024, SeeClick.",
    tasks={"bbox_rec": _SETUP, "point": _SETUP},
    partitions={DEFAULT_PARTITION: {"test": Counts(1272)}},
    downloads={
        DEFAULT_PARTITION: ByHand(
            "Fetch screenspot_mobile.json, screenspot_desktop.json, screenspot_web.json and the folder "
            "screenspot_imgs from https://drive.google.com/drive/folders/1FuFT05yXOV_QxhwYft85YTLOgaIYm_fS "
            "into {folder}"
        )
    },
    layouts=(_LAYOUT,),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)
SCREENSPOT_V2 = replace(
    SCREENSPOT,
    name="screenspot-v2",
    title="ScreenSpot-v2",
    citation="Wu et al. 2024, OS-Atlas; Cheng et al. 2024, SeeClick.",
    downloads={
        DEFAULT_PARTITION: FromHub(
            "OS-Copilot/ScreenSpot-v2",
            "5efbb1f1b5463a575f2eb7bc30fe29e49c15f93c",
            ("screenspot_*_v2.json",),
            image_archive="screenspotv2_image.zip",
        )
    },
    layouts=(
        replace(
            _LAYOUT,
            find=lambda folder, split: _platform_files(
                folder, "_v2" if find_files(folder, "*_v2.json") else ""
            ),
            images=ImageFolder(("screenspotv2_image", "screenspot_imgs")),
        ),
    ),
)

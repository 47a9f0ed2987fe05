"""MMBench-GUI, level 2: elements on six platforms, each by a basic and by an advanced instruction."""

from pathlib import Path

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, PaperColumn, TaskSetup
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

_ROWS = "L2_annotations.json"
_IMAGES = "MMBench-GUI-OfflineImages"
_PROMPT = Prompt(
    "Output only the coordinate (x,y) of one point in your response. What element matches the following "
    "task: {expression}",
    system="You are a GUI agent. You are given a task and a screenshot of the screen. You need to finish "
    "this task following instructions from users.",
)
# The authors' prompt and parser are defaults, which a model with a format of its own replaces.
DEFAULT_PROMPTS = dict.fromkeys(("generic-unit", "generic-pixel"), _PROMPT)
_PLATFORMS = {
    "os_windows": "Windows",
    "os_mac": "macOS",
    "os_linux": "Linux",
    "os_ios": "iOS",
    "os_android": "Android",
    "os_web": "Web",
}
_PAPER_COLUMNS = (
    *(
        PaperColumn(heading, f"{platform} {level}", "Point_ACC", over)
        for platform, over in _PLATFORMS.items()
        for level, heading in (("basic", "Basic"), ("advanced", "Adv."))
    ),
    PaperColumn("Avg."),
)

MMBENCH_GUI = Benchmark(
    name="mmbench-gui",
    title="MMBench-GUI L2",
    citation="Wang et al. 2025, MMBench-GUI, arXiv 2507.19478.",
    tasks={
        "point": TaskSetup(
            scorer=Scorer("mmbench-gui", ("point",), Lazy(f"{__name__}.evaluation:measure_levels")),
            instructions=True,
            screens=True,
            official_prompts=DEFAULT_PROMPTS,
            official_parser=OfficialParser(parse=Lazy(f"{__name__}.evaluation:parse_answer")),
        )
    },
    partitions={DEFAULT_PARTITION: {"test": Counts(3594)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "OpenGVLab/MMBench-GUI",
            "e27757e3910e0d5995b811f916b509b4e34a4690",
            (_ROWS,),
            image_patterns=(f"{_IMAGES}.zip",),
        )
    },
    layouts=(
        Layout(
            name="mmbench-gui",
            read=Lazy(f"{__name__}.evaluation:read_mmbench_gui"),
            find=lambda folder, split: need_files(folder, _ROWS),
            images=ImageFolder(
                ("offline_images",), parents=("", _IMAGES), archive=f"{_IMAGES}.zip", is_stretched=True
            ),
            file_is_split=True,
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

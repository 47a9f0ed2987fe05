"""HumanRef: any number of people an expression, none included."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PaperColumn,
    PredictionFormat,
    TaskSetup,
)
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.metrics.scorer import Scorer

_SETUP = TaskSetup(
    scorer=Scorer("humanref", ("bbox_rec", "point"), Lazy(f"{__name__}.evaluation:measure_people")),
    targets="any",
)
_PAPER_COLUMNS = (
    *(
        PaperColumn(heading, group, metric, "Average" if group == "all" else group.title())
        for group in ("attribute", "position", "interaction", "reasoning", "celebrity", "all")
        for metric, heading in (("Recall", "R"), ("Precision", "P"), ("DensityF1", "DF1"))
    ),
    PaperColumn("Rej.", metric="Rejection"),
)

HUMANREF = Benchmark(
    name="humanref",
    title="HumanRef",
    citation="Jiang et al. 2025, Referring to Any Person, arXiv 2503.08507.",
    tasks={"bbox_rec": _SETUP, "point": _SETUP},
    partitions={DEFAULT_PARTITION: {"test": Counts(6000)}},
    downloads={
        DEFAULT_PARTITION: FromHub(
            "IDEA-Research/HumanRef",
            "9a7b1c1e80ecfa777e2e5af1082120b2f34f31e6",
            ("annotations.jsonl",),
            image_archive="images.zip",
        )
    },
    layouts=(
        Layout(
            name="humanref",
            read=Lazy(f"{__name__}.evaluation:read_humanref"),
            find=lambda folder, split: need_files(folder, "annotations.jsonl"),
            images=ImageFolder(("images",)),
            file_is_split=True,
        ),
    ),
    prediction_format=PredictionFormat(
        column="extracted_predictions",
        read=Lazy(f"{__name__}.evaluation:read_row"),
        write=Lazy(f"{__name__}.evaluation:write_row"),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

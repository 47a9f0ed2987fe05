"""Ref-L4: long expressions for objects of 365 classes and of all sizes."""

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

REPOSITORY = ("JierunChen/Ref-L4", "d62c4f4e5f3a639b34adab34e5c8ffeb39f168c1")  # on the hub, and its commit
_JOINED = {"all": ("val", "test")}
_IMAGES = "images.tar.gz"


def _file_names(split: str) -> tuple[str, ...]:
    return tuple(f"ref-l4-{part}.parquet" for part in _JOINED.get(split, (split,)))


_PAPER_COLUMNS = (
    *(PaperColumn(metric, metric=metric) for metric in ("ACC@0.5", "ACC@0.75", "ACC@0.9", "mAcc")),
    *(
        PaperColumn(metric, f"size:{size}", metric, size.title())
        for size in ("small", "medium", "large")
        for metric in ("ACC@0.5", "mAcc")
    ),
    *(
        PaperColumn(metric, metric=f"{metric}_class_mean", over="Class mean")
        for metric in ("ACC@0.5", "mAcc")
    ),
)

REF_L4 = Benchmark(
    name="ref-l4",
    title="Ref-L4",
    citation="Chen et al. 2024, Revisiting Referring Expression Comprehension Evaluation in the Era of "
    "Large Multimodal Models, arXiv 2406.16866.",
    tasks={
        "bbox_rec": TaskSetup(
            scorer=Scorer("ref-l4", ("bbox_rec",), Lazy(f"{__name__}.evaluation:measure_ref_l4"))
        ),
        "point": TaskSetup(),
    },
    partitions={DEFAULT_PARTITION: {"val": Counts(13420), "test": Counts(31921), "all": Counts(45341)}},
    joined_splits=_JOINED,
    downloads={DEFAULT_PARTITION: FromHub(*REPOSITORY, _file_names("all"), image_patterns=(_IMAGES,))},
    layouts=(
        Layout(
            name="ref-l4",
            read=Lazy(f"{__name__}.evaluation:read_ref_l4"),
            find=lambda folder, split: tuple(need_files(folder, name)[0] for name in _file_names(split)),
            images=ImageFolder(("images",), archive=_IMAGES, is_stretched=True),
            box_format="xywh",
            has_shards=True,
        ),
    ),
    prediction_format=PredictionFormat(
        write=Lazy(f"{__name__}.evaluation:write_row"), is_list=True, has_every_row=True
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

"""CLEVR-Ref+ and its two diagnostics."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    DerivedSplit,
    PaperColumn,
    PredictionFormat,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.layouts import ImageFolder, Layout, need_files
from refeval.core.lazy import Lazy
from refeval.download import RemoteFile
from refeval.download.sources import FromZip
from refeval.metrics.scorer import Scorer


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    def one(kind: str) -> Path:
        name = f"clevr_ref+_val_{kind}.json"
        return need_files(folder, f"{kind}/{name}", f"*/{kind}/{name}", name, f"../{kind}/{name}")[0]

    return (one("refexps"), one("scenes"))


def _masks(scorer: Scorer | None = None) -> TaskSetup:
    return TaskSetup(scorer=scorer, targets="any", fit_mask=Lazy(f"{__name__}.evaluation:fit_mask"))


_CHOICE = Scorer("clevr-choice", ("bbox_rec",), Lazy(f"{__name__}.evaluation:measure_choice"))
_FALSE_PREMISE = Scorer(
    "clevr-false-premise", ("mask",), Lazy(f"{__name__}.evaluation:measure_false_premise")
)
_STEPS = Scorer("clevr-steps", ("mask",), Lazy(f"{__name__}.evaluation:measure_steps"))
_PAPER_COLUMNS = (
    *group_columns(
        {
            "0-relate": "0-Relate",
            "1-relate": "1-Relate",
            "2-relate": "2-Relate",
            "3-relate": "3-Relate",
            "AND": "AND",
            "OR": "OR",
            "same": "Same",
        }
    ),
    PaperColumn("Overall"),
)

CLEVR_REF_PLUS = Benchmark(
    name="clevr-ref+",
    title="CLEVR-Ref+",
    citation="Liu et al. 2019, CLEVR-Ref+, arXiv 1901.00850.",
    tasks={"bbox_rec": TaskSetup(scorer=_CHOICE), "mask": _masks()},
    partitions={DEFAULT_PARTITION: {"val": Counts(150000)}},
    counts_are_estimates=True,
    derived_splits={
        "false-premise": DerivedSplit(of="val", tasks={"mask": _masks(_FALSE_PREMISE)}),
        "steps": DerivedSplit(of="val", tasks={"mask": _masks(_STEPS)}, imported_only=True),
    },
    downloads={
        DEFAULT_PARTITION: FromZip(RemoteFile("https://cs.jhu.edu/~cxliu/data/clevr_ref+_1.0.zip"), "*_val_*")
    },
    layouts=(
        Layout(
            name="clevr-ref+",
            read=Lazy(f"{__name__}.evaluation:read_clevr"),
            find=_find,
            box_format="xywh",
            images=ImageFolder(("val",)),
            annotation_folder="refexps",
        ),
    ),
    prediction_format=PredictionFormat(column="steps", read=Lazy(f"{__name__}.evaluation:read_steps")),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

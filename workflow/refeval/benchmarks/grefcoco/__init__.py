"""gRefCOCO: expressions with any number of targets, none included."""

from pathlib import Path

from refeval.benchmarks.base import Benchmark, Counts, PaperColumn, TaskSetup
from refeval.benchmarks.layouts import COCO_CITATION, Layout, coco_folder, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import FromHub
from refeval.metrics.scorer import Scorer


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    refs = need_files(folder, "grefs(unc).json", "*/grefs(unc).json")[0]
    return (refs, *need_files(refs.parent, "instances.json"))


_AS_FLOAT32 = Lazy(f"{__name__}.evaluation:as_float32")
_GRES = Scorer("gres", ("mask",), Lazy(f"{__name__}.evaluation:measure_gres"))
_PAPER_COLUMNS = (
    *(PaperColumn(metric, metric=metric) for metric in ("cIoU", "gIoU", "Pr@F1=1")),
    PaperColumn("N-acc", metric="N_acc"),
    PaperColumn("T-acc", metric="T_acc"),
)

GREFCOCO = Benchmark(
    name="grefcoco",
    title="gRefCOCO",
    citation="Liu et al. 2023, GRES, arXiv 2306.00968; He et al. 2023, GREC, arXiv 2308.16182."
    + COCO_CITATION,
    tasks={
        "bbox_rec": TaskSetup(targets="any", min_score=0.7, round_score=_AS_FLOAT32),
        "mask": TaskSetup(
            scorer=_GRES, headline="gIoU", targets="any", min_score=0.7, round_score=_AS_FLOAT32
        ),
    },
    partitions={"unc": {"val": Counts(14229), "testA": Counts(19200), "testB": Counts(16063)}},
    downloads={
        "unc": FromHub(
            "FudanCVL/gRefCOCO",
            "81eede59b3ac070049f597d023c0ff08d1fb80e9",
            ("grefs(unc).json", "instances.json"),
        )
    },
    layouts=(
        Layout(
            name="grefcoco",
            read=Lazy(f"{__name__}.evaluation:read_grefcoco"),
            find=_find,
            box_format="xywh",
            images=coco_folder("train2014"),
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

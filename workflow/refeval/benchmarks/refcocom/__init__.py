"""RefCOCOm: masks of RefCOCO's objects and of their parts."""

import glob
from pathlib import Path

from refeval.benchmarks.base import Benchmark, Counts, TaskSetup, group_columns
from refeval.benchmarks.layouts import COCO_CITATION, Layout, coco_folder, find_files, need_files
from refeval.core.lazy import Lazy
from refeval.download.sources import ByHand


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    both = f"{glob.escape(split)}_object_part.json"
    first = need_files(folder, f"annotations/{both}", f"*/annotations/{both}", both)[0]
    return (first, *find_files(first.parent, f"{glob.escape(split)}_part_only.json"))


_PAPER_COLUMNS = group_columns({"part only": "Part", "object and part": "Obj. & part"})

REFCOCOM = Benchmark(
    name="refcocom",
    title="RefCOCOm",
    citation="Wang et al. 2023, multi-granularity referring expression segmentation, arXiv 2312.08007."
    + COCO_CITATION,
    tasks={"mask": TaskSetup(headline="gIoU")},
    partitions={"unc": {"val": Counts(), "testA": Counts(), "testB": Counts()}},
    downloads={
        "unc": ByHand(
            "Fetch the zip at https://drive.google.com/file/d/1Qzt4cxyexe0xspsH_2oexylOKBI4Jim_ "
            "and unpack it, so that {folder}/annotations and {folder}/masks exist"
        )
    },
    layouts=(
        Layout(
            name="refcocom",
            read=Lazy(f"{__name__}.reader:read_refcocom"),
            find=_find,
            images=coco_folder("train2014"),
            annotation_folder="annotations",
        ),
    ),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

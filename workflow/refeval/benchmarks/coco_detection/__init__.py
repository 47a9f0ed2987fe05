"""COCO's detection benchmark: all 80 classes in each image of val2017."""

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, TaskSetup
from refeval.benchmarks.layouts import Layout, coco_folder, need_files
from refeval.core.lazy import Lazy
from refeval.download import RemoteFile
from refeval.download.sources import FromZip

_FILE = "instances_val2017.json"

COCO = Benchmark(
    name="coco",
    title="COCO",
    citation="Lin et al. 2014, Microsoft COCO: Common Objects in Context, arXiv 1405.0312.",
    tasks={"detect": TaskSetup(targets="any")},
    partitions={DEFAULT_PARTITION: {"val": Counts(5000)}},
    downloads={
        DEFAULT_PARTITION: FromZip(
            RemoteFile("http://images.cocodataset.org/annotations/annotations_trainval2017.zip"), f"*{_FILE}"
        )
    },
    layouts=(
        Layout(
            name="instances",
            read=Lazy("refeval.benchmarks.coco:read_instances"),
            find=lambda folder, split: need_files(folder, f"annotations/{_FILE}", _FILE),
            images=coco_folder("val2017"),
            box_format="xywh",
            file_is_split=True,
            annotation_folder="annotations",
        ),
    ),
)

"""GSEval: stuff, parts, and single and several objects, as boxes or masks."""

from pathlib import Path

from refeval.benchmarks.base import (
    DEFAULT_PARTITION,
    Benchmark,
    Counts,
    PredictionFormat,
    TaskSetup,
    group_columns,
)
from refeval.benchmarks.layouts import COCO_CITATION, Layout, coco_folder, need_files
from refeval.core.lazy import Lazy
from refeval.download import RemoteFile
from refeval.download.sources import FromFile
from refeval.metrics.scorer import Scorer

_ROWS = "GroundingSuite-Eval.jsonl"
_REMOTE = RemoteFile(
    f"https://raw.githubusercontent.com/hustvl/GroundingSuite/6bb6cde14087e79c740722e82821a0c832fb47b7/{_ROWS}",
    size=4_155_144,
    sha256="e14630a6272cbf6bfdef6704cec43150ba8af979fc00284ff1ce7ab4e55847ea",
)
_BOXES = Scorer("gseval-boxes", ("bbox_rec",), Lazy(f"{__name__}.evaluation:measure_gseval_boxes"))
_MASKS = Scorer("gseval-masks", ("mask",), Lazy(f"{__name__}.evaluation:measure_gseval_masks"))
_PAPER_COLUMNS = group_columns(
    {group: group.title() for group in ("stuff", "part", "multi", "single", "all")}
)

GSEVAL = Benchmark(
    name="gseval",
    title="GSEval",
    citation="Hu et al. 2025, GroundingSuite, arXiv 2503.10596." + COCO_CITATION,
    tasks={"bbox_rec": TaskSetup(scorer=_BOXES), "mask": TaskSetup(scorer=_MASKS, headline="gIoU")},
    partitions={DEFAULT_PARTITION: {"test": Counts(3715)}},
    downloads={DEFAULT_PARTITION: FromFile(_REMOTE, _ROWS)},
    layouts=(
        Layout(
            name="gseval",
            read=Lazy(f"{__name__}.evaluation:read_gseval"),
            find=lambda folder, split: need_files(folder, _ROWS),
            images=coco_folder("unlabeled2017"),
            file_is_split=True,
        ),
    ),
    prediction_format=PredictionFormat(write=Lazy(f"{__name__}.evaluation:write_row")),
    published=Path(__file__).with_name("published.toml"),
    paper_columns=_PAPER_COLUMNS,
)

"""Kept runs on benchmarks whose images are in Parquet, with shapes that are known."""

from pathlib import Path

from refeval.core import masks
from refeval.core.records import Answer
from support.detection import answering, made_up_results, made_up_truth, with_photos
from support.kept import keep_run
from support.made_sources import photo
from support.scoring import split_of
from support.sources import write_parquet

SIZES = [(100, 80), (120, 90), (64, 96)]
TRUE_BOX, FOUND_BOX, POINT = (10, 20, 40, 60), (12, 22, 42, 62), (25.5, 30.0)
ANSWERS = {
    "bbox_rec": lambda _, sample: Answer(boxes=(FOUND_BOX,), scores=(0.75,)),
    "mask": lambda _, sample: Answer(mask=masks.from_boxes([FOUND_BOX], SIZES[int(sample.id)])),
    "point": lambda _, sample: Answer(points=(POINT,)),
}


def keep_parquet_runs(*tasks):
    """Of the model `ours`, in the working folder. The images have no names."""
    rows = []
    for number, size in enumerate(SIZES):
        mask = masks.from_boxes([TRUE_BOX], size)
        rows.append(
            {"id": str(number), "image": {"bytes": photo(("JPEG", "PNG")[number % 2], size), "path": None}}
            | {"expression": f"thing {number}", "boxes": [TRUE_BOX]}
            | {"mask": {"size": mask.size, "counts": mask.counts}}
        )
    write_parquet(Path("things.parquet"), rows)
    for task in tasks:
        keep_run("ours", split_of("custom", "things.parquet", task=task), ANSWERS[task])


def keep_detection_run():
    """Gives the COCO truth and the results."""
    truth = made_up_truth(1)
    truth["annotations"][-1]["iscrowd"] = 1
    results = made_up_results(truth, 1)
    source = with_photos(Path("animals"), truth)
    keep_run("ours", split_of("custom", source, task="detect"), answering(truth, results))
    return truth, results

"""Scoring a COCO results list with intervals, beside one plain evaluation by pycocotools."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from perf.measuring import REFEVAL, Cost, Setting, measure

IMAGES, CLASSES, BOXES = 5_000, 80, 100
_PLAIN = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO("truth.json")
run = COCOeval(truth, truth.loadRes("results.json"), "bbox")
run.evaluate(), run.accumulate(), run.summarize()
print("mAP", run.stats[0])
"""


def _write_files(folder: Path, images: int) -> None:
    """As on COCO: seven objects an image, of few classes, a third of them of one. Most boxes are false."""
    generator = np.random.default_rng(0)
    shares = 1 / np.arange(1, CLASSES + 1) ** 1.2
    annotations: list[dict[str, object]] = []

    def boxes(count: int) -> np.ndarray:
        return np.hstack(
            [generator.uniform(0, 230, (count, 2)), 250 ** generator.uniform(0.4, 1, (count, 2))]
        )

    with (folder / "results.json").open("w") as file:
        for image in range(images):
            true = boxes(int(generator.integers(1, 14))).round(2)
            shown = generator.choice(generator.choice(CLASSES, 3, p=shares / shares.sum()), len(true)) + 1
            for box, category in zip(true.tolist(), shown.tolist(), strict=True):
                ids = {"id": len(annotations) + 1, "image_id": image, "category_id": category}
                annotations.append({**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
            near = generator.integers(len(true), size=3 * len(true))
            moved = true[near] + generator.normal(0, 0.08, (len(near), 4)) * true[near][:, [2, 3, 2, 3]]
            others = generator.choice(CLASSES, BOXES - len(near), p=shares / shares.sum()) + 1
            scores = np.concatenate([generator.beta(3, 2, len(near)), generator.beta(1, 6, len(others))])
            given = np.vstack([moved, boxes(len(others))]).round(2).tolist()
            rows = zip(
                given, [*shown[near].tolist(), *others.tolist()], scores.round(4).tolist(), strict=True
            )
            listed = [{"image_id": image, "category_id": c, "bbox": b, "score": s} for b, c, s in rows]
            file.write((",\n" if image else "[") + json.dumps(listed)[1:-1])
        file.write("]\n")
    truth = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)],
        "annotations": annotations,
        "categories": [{"id": n + 1, "name": f"class {n}"} for n in range(CLASSES)],
    }
    (folder / "truth.json").write_text(json.dumps(truth))


def _scored(setting: Setting, images: int) -> tuple[Path, Cost]:
    folder = setting.fresh(f"detection-{images}")
    _write_files(folder, images)
    benchmark = ["--benchmark", "custom", "--source", "truth.json", "--task", "detect"]
    return folder, measure([*REFEVAL, "score", *benchmark, "--predictions", "results.json"], folder)


def detection(setting: Setting) -> Iterator[str]:
    folder, ours = _scored(setting, IMAGES)
    plain = measure([sys.executable, "-c", _PLAIN], folder)
    if not re.search(rf"all +mAP +{100 * float(plain.output.split()[-1]):.1f} +\[", ours.output):
        raise SystemExit(f"The two differ:\n{ours.output}\n{plain.output}")
    yield f"pycocotools, {IMAGES:,} images: {plain}"
    yield f"refeval score, with intervals: {ours}; {ours.cpu / plain.cpu:.2f}x the CPU time"
    _, large = _scored(setting, 10 * IMAGES)
    growth = f"{large.cpu / ours.cpu:.1f}x the CPU time, {large.peak_mb / ours.peak_mb:.1f}x the memory"
    yield f"ten times the images: {large}; {growth}"

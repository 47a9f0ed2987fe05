"""The yardstick for mask scoring: decode both masks, and count pixels."""

import json
import sys
from pathlib import Path

import numpy as np
from pycocotools import mask as coco

truths, predictions = (
    [json.loads(line) for line in Path(name).read_text().splitlines()] for name in sys.argv[1:]
)
predicted = {row["idx"]: row["predicted_segmentation"] for row in predictions}
total = 0.0
for row in truths:
    if mask := predicted.get(row["idx"]):
        truth, guess = coco.decode(row["segmentation"]), coco.decode(mask)
        total += float(np.count_nonzero(truth & guess) / np.count_nonzero(truth | guess))
print(total / len(truths))

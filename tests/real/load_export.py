"""Loads an export with the manual's lines, in the tool's own environment, and saves what the tool holds.

python load_export.py fiftyone|datumaro LINES OUTPUT.json
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image


def shape(kind, label, numbers, attributes, score):
    numbers = [round(float(number), 2) for number in numbers]
    return {
        "kind": kind,
        "label": label,
        "numbers": numbers,
        "expression": attributes["expression"],
        "score": score,
    }


def from_fiftyone(dataset):
    for sample in dataset:
        with Image.open(sample.filepath) as image:
            size, shapes = image.size, []
        fields = dict(sample.iter_fields())
        for each in fields["detections"].detections if fields.get("detections") else ():
            shapes.append(
                shape("box", each.label, np.multiply(each.bounding_box, size * 2), each, each.confidence)
            )
        for each in fields["segmentations"].detections if fields.get("segmentations") else ():
            corner = np.multiply(each.bounding_box[:2], size)
            shapes.append(shape("mask", each.label, [*corner, each.mask.sum()], each, each.confidence))
        for each in fields["keypoints"].keypoints if fields.get("keypoints") else ():
            if each.visible[0]:
                shapes.append(shape("point", each.label, np.multiply(each.points[0], size), each, None))
        yield {"size": size, "shapes": shapes}


def from_datumaro(dataset):
    for item in dataset:
        shapes = []
        for each in item.annotations:
            if each.type.name == "bbox":
                kind, numbers = "box", each.get_bbox()
            elif each.type.name == "mask":
                kind, numbers = "mask", [*each.get_bbox()[:2], each.image.sum()]
            elif each.type.name == "polygon":
                kind, numbers = "polygon", each.points
            elif each.visibility[0].value:
                kind, numbers = "point", each.points
            else:
                continue
            label = dataset.get_label_cat_names()[each.label]
            shapes.append(shape(kind, label, numbers, each.attributes, each.attributes.get("score")))
        yield {"size": item.media.data.shape[1::-1], "shapes": shapes}


if __name__ == "__main__":
    tool, lines, output = sys.argv[1:]
    names = {}
    exec(lines, names)
    read = {"fiftyone": from_fiftyone, "datumaro": from_datumaro}[tool]
    Path(output).write_text(json.dumps(list(read(names["dataset"]))))

"""Made-up COCO files and detections, and what pycocotools itself makes of them."""

import contextlib
import copy
import io
import random

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from refeval.core.records import Answer
from support.made_sources import photo
from support.needs import DATA
from support.sources import read, write

AP_METRICS = ("mAP", "mAP_50", "mAP_75", "mAP_s", "mAP_m", "mAP_l")
SIZE = (320, 240)


def made_up_truth(seed, images=12, classes=("cat", "dog", "hot dog")):
    """With crowds, empty images, areas that are not the boxes', and ids out of order."""
    draw, annotations = random.Random(seed), []
    ids = draw.sample(range(1, 10 * images), images)
    for image in ids:
        for _ in range(draw.choice((0, 1, 2, 5)) if annotations else 1):
            box = [draw.randrange(150), draw.randrange(90), draw.randrange(8, 170), draw.randrange(8, 150)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image,
                    "category_id": 2 * draw.randrange(len(classes)) + 1,
                }
                | {"bbox": box, "area": 0.8 * box[2] * box[3]}
                | {"iscrowd": int(bool(annotations) and draw.random() < 0.1)}
            )
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "width": SIZE[0], "height": SIZE[1]} for n in ids],
        "annotations": annotations,
        "categories": [{"id": 2 * place + 1, "name": name} for place, name in enumerate(classes)],
    }


def made_up_results(truth, seed, recall=0.8):
    """Loose, repeated and false boxes, whose confidences often tie."""
    draw, results = random.Random(seed), []

    def add(image, category, box):
        score = round(draw.random(), 1)
        results.append({"image_id": image, "category_id": category, "bbox": box, "score": score})

    for true in truth["annotations"]:
        for _ in range((draw.random() < recall) + (draw.random() < 0.1)):
            x, y, width, height = true["bbox"]
            box = [x + draw.gauss(0, width / 15), y + draw.gauss(0, height / 15), width, height]
            add(true["image_id"], true["category_id"], box)
    for image in truth["images"]:
        box = [draw.randrange(150), draw.randrange(90), draw.randrange(170), draw.randrange(150)]
        add(image["id"], draw.choice(truth["categories"])["id"], box)
    return results


def by_pycocotools(truth, results, image_ids=None):
    """The metrics that have a value."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, **copy.deepcopy(truth)}
        coco.createIndex()
        run = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), "bbox")
        run.params.imgIds = image_ids or run.params.imgIds
        run.evaluate()
        run.accumulate()
        run.summarize()
    return {name: value for name, value in zip(AP_METRICS, run.stats, strict=False) if value >= 0}


def with_photos(folder, truth):
    for image in truth["images"]:
        write(folder / image["file_name"], photo(size=SIZE))
    return write(folder / "truth.json", truth)


def odinw(folder):
    """The test split. Each data set has one image, with an object of its first class at the top left."""
    source = DATA / "odinw-13/source"
    for path in source.rglob("*.json"):
        categories = read(path)["categories"]
        box = {
            "id": 1,
            "image_id": 0,
            "category_id": categories[0]["id"],
            "bbox": [0, 0, 32, 24],
            "iscrowd": 0,
        }
        image = {"id": 0, "file_name": "a.png", "width": 64, "height": 48}
        copied = write(
            folder / path.relative_to(source),
            {"images": [image], "annotations": [box], "categories": categories},
        )
        write(copied.with_name("a.png"), photo())
    return folder


def answering(truth, results):
    names = {each["id"]: each["name"] for each in truth["categories"]}

    def answer(position, sample):
        own = [row for row in results if str(row["image_id"]) == sample.id]
        return Answer(
            boxes=tuple((x, y, x + w, y + h) for x, y, w, h in (row["bbox"] for row in own)),
            scores=tuple(row["score"] for row in own),
            labels=tuple(names[row["category_id"]] for row in own),
        )

    return answer

"""A project with every kind of sample and answer, kept in process."""

import contextlib
import json
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw

from refeval.backends import model_entry
from refeval.core import masks
from refeval.core.records import Answer
from refeval.inference.requests import render_requests
from support.foreign_text import FOREIGN
from support.kept import keep_run
from support.scoring import split_of
from support.sources import write
from support.toy import toy_rows

BOXES, SCREEN, MASKS = "custom boxes bbox_rec", "custom screen point", "custom masks mask"
SEVERAL, CAPTIONS = "custom several bbox_rec", "custom captions bbox"
FOREIGN_MODEL = " ".join(FOREIGN)
MISLABELLED = 7  # no model gets this sample right
WITHOUT_IMAGE = 47
ICON = (3000, 1500, 3020, 1520)
THINKING = "<think>🤔 " + "It might be at [1, 2, 3, 4], but let me look again. " * 24 + "</think>"


def shifted(box, share):
    """Moved sideways by a share of its width, which gives an IoU of (1 - share) / (1 + share)."""
    across = share * (box[2] - box[0])
    return [round(value, 2) for value in (box[0] + across, box[1], box[2] + across, box[3])]


def box_model(every, share=0.5):
    """It misses each `every`-th sample."""

    def answer(position, sample):
        miss = 1.5 if position == MISLABELLED else share * (position % every == 0)
        return Answer(text=str(shifted(sample.boxes[0], miss or position % 5 / 50)))

    return answer


def _thinker(position, sample):
    text = box_model(4)(position, sample).text
    return Answer(text=f"{THINKING}The box is {text}.", reasoning=f"I weighed sample {position}.")


def _keep(name, split, answer):
    model = model_entry(
        "openai", name=name, model=name, api_url="http://localhost/v1", family="generic-pixel"
    )

    def requests(prepared):
        options = {"cache": Path("resources"), "multi_target": prepared.summary.multi_target}
        return render_requests(model, prepared.samples, split.task, **options)

    return keep_run(name, split, answer, requests=requests)


def _split(name, rows, task="bbox_rec", **settings):
    return split_of("custom", write(Path(f"data/{name}.jsonl"), rows), name, task, **settings)


def _boxes(rows):
    rows = [dict(row) for row in rows]
    for row, text in zip(rows, FOREIGN, strict=False):
        row.update(expression=f"{text} {row['expression']}", group=text)
    split = _split("boxes", rows)
    _keep("ours", split, box_model(6))
    _keep("thinker", split, _thinker)
    _keep("weak", split, box_model(2, share=0.9))
    _keep(FOREIGN_MODEL, split, lambda position, _: Answer(text=FOREIGN[position % len(FOREIGN)]))
    keep_run("gaps", split, lambda position, sample: position < 30 and box_model(5)(position, sample))
    keep_run("limited", _split("boxes", rows, limit=20), lambda _, s: box_model(3)(int(s.id), s))
    for every in (8, 9):
        keep_run(f"step-{every}", split, box_model(every))


def _screen():
    image = Image.new("RGB", (3840, 2160), "white")
    ImageDraw.Draw(image).rectangle((*ICON[:2], ICON[2] - 1, ICON[3] - 1), fill=(255, 0, 0))
    image.save("data/screen.png", compress_level=1)
    split = _split(
        "screen", [{"image": "screen.png", "expression": "the red icon", "boxes": [ICON]}], "point"
    )
    _keep("ours", split, lambda *_: Answer(text="(3010, 1510)"))
    _keep("weak", split, lambda *_: Answer(text="(3026, 1510)"))


def _masks(rows):
    """Each target is a frame, so its mask has a hole."""
    written = []
    for row in rows:
        pixels = np.zeros(Image.open(f"data/{row['image']}").size[::-1], bool)
        x1, y1, x2, y2 = row["boxes"][0]
        pixels[y1:y2, x1:x2] = True
        pixels[y1 + 4 : y2 - 4, x1 + 4 : x2 - 4] = False
        mask = masks.from_array(pixels)
        written.append({**row, "mask": {"size": mask.size, "counts": mask.counts}})
    split = _split("masks", written, "mask")
    keep_run("ours", split, lambda _, s: Answer(mask=masks.from_boxes([shifted(s.boxes[0], 0.1)], s.size)))
    keep_run("weak", split, lambda _, s: Answer(mask=masks.from_boxes([(0, 0, *s.size)], s.size)))


def _several(rows):
    both = {**rows[0], "expression": "both", "boxes": rows[0]["boxes"] + rows[1]["boxes"]}
    split = _split("several", [both, {**rows[0], "expression": "the pink one", "boxes": []}, rows[2]])
    _keep("ours", split, lambda _, sample: Answer(text=json.dumps(sample.boxes)))
    _keep("weak", split, lambda *_: Answer(text=json.dumps(rows[0]["boxes"])))


def _captions(rows):
    """Their scores are not looked at, so Java is spared."""
    stand_ins = {"tokenize": list, "meteor_statistics": lambda captions, _: [[1] * 23] * len(captions)}
    with mock.patch.multiple("refeval.metrics.captions", **stand_ins):
        _keep("ours", _split("captions", rows, "bbox"), lambda *_: Answer(text="a red one"))


def build_showcase(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        rows = toy_rows(Path("data"), 24)
        _boxes(rows)
        _screen()
        _masks(rows[:6])
        _several(rows)
        _captions(rows[:4])
        Path("data", rows[WITHOUT_IMAGE]["image"]).unlink()
    return folder

"""A generated benchmark of coloured rectangles, and a model that really looks for them."""

import json
import random
import zlib

import numpy as np
from PIL import Image, ImageDraw

from support.sources import write

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 160, 0),
    "blue": (0, 0, 255),
    "black": (0, 0, 0),
    "yellow": (255, 255, 0),
}


def toy_rows(folder, images, per_image=2):
    """Draw the images into the folder, and give a custom benchmark's rows for them."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(images):
        draw = random.Random(number)
        width, height = draw.randrange(150, 200, 5), draw.randrange(80, 120)
        image, name = Image.new("RGB", (width, height), "white"), f"image-{number}.png"
        for column, (colour, value) in enumerate(list(COLOURS.items())[:per_image]):
            x, y = column * width // 5 + draw.randrange(5), draw.randrange(height // 2)
            box = [x, y, x + draw.randrange(15, 25), y + draw.randrange(15, 40)]
            ImageDraw.Draw(image).rectangle((*box[:2], box[2] - 1, box[3] - 1), fill=value)
            rows.append({"image": name, "expression": f"the {colour} one", "boxes": [box], "group": colour})
        image.save(folder / name)
    return rows


def toy_benchmark(project, images=6, per_image=2, outlined=False, **keys):
    """Write the benchmark into the project, and give its config entry."""
    rows = toy_rows(project / "toy", images, per_image)
    for row in rows if outlined else ():
        x1, y1, x2, y2 = row["boxes"][0]
        row["mask"] = [[x1, y1, x2, y1, x2, y2, x1, y2]]
    write(project / "toy/test.jsonl", rows)
    return {"name": "custom", "source": "toy/test.jsonl", **keys}


def find_colour(image, words):
    """The pixel box of the colour that the words name."""
    colour = next(value for name, value in COLOURS.items() if f"the {name} " in words)
    is_near = np.abs(np.asarray(image.convert("RGB"), int) - colour).max(axis=2) < 90
    return Image.fromarray(is_near).getbbox()


def exact_reply(asked):
    image = asked.image
    box = find_colour(image, asked.prompt)
    return json.dumps([value / side for value, side in zip(box, image.size * 2, strict=True)])


def sloppy_reply(asked):
    """Off by an amount that only the request decides, so a lost or misplaced answer changes the scores."""
    draw = random.Random(zlib.crc32(asked.image_bytes + asked.prompt.encode()))
    x1, y1, x2, y2 = json.loads(exact_reply(asked))
    across, down = draw.uniform(0, 0.05), draw.uniform(0, 0.1)
    return json.dumps([x1 + across, y1 + down, x2 + across, y2 + down])

"""Sources of any length in the benchmarks' layouts. Row N asks for "thing N", which is at `box_of(N)`."""

import functools
import io
import json
import re
import tarfile

from PIL import Image

from support.file_server import zipped
from support.sources import write, write_parquet

WIDTH, HEIGHT = SIZE = (64, 48)


def box_of(number):
    left = 10 + 10 * (number % 3)
    return [left, 10, left + 20, 30]


def xywh_of(number):
    return [*box_of(number)[:2], 20, 20]


def _encoded(image, file_format):
    buffer = io.BytesIO()
    image.save(buffer, file_format, quality=100)
    return buffer.getvalue()


@functools.cache
def photo(file_format="PNG", size=SIZE):
    return _encoded(Image.new("RGB", size, "teal"), file_format)


def mask_of(number, file_format="PNG"):
    mask = Image.new("L", SIZE)
    mask.paste(255, box_of(number))
    return _encoded(mask, file_format)


def screenspot_pro(folder, count):
    shared = {"img_filename": "app/screen.png", "img_size": SIZE, "application": "app", "platform": "linux"}
    rows = [
        shared
        | {
            "id": f"app_{n}",
            "bbox": box_of(n),
            "instruction": f"Open thing {n}.",
            "instruction_cn": f"打开 {n}",
        }
        | {"group": "Dev", "ui_type": ("text", "icon")[n % 2]}
        for n in range(count)
    ]
    write(folder / "annotations/app_linux.json", rows)
    write(folder / "images/app/screen.png", photo())
    return folder


def ui_vision(folder, count):
    """Every row has an image of its own."""
    shared = {"image_size": SIZE, "platform": "Paint", "category": "Button", "element_type": "icon"}
    rows = [
        shared
        | {"image_path": f"element_grounding/é {n}.png", "prompt_to_evaluate": f"thing {n}"}
        | {"bbox": box_of(n)}
        for n in range(count)
    ]
    for split in ("basic", "functional", "spatial"):
        write(folder / f"annotations/element_grounding/element_grounding_{split}.json", rows)
    for row in rows:
        write(folder / "images" / row["image_path"], photo())
    return folder


def mmbench_gui(folder, count):
    shared = {"image_path": "screen.png", "image_size": SIZE, "data_type": "icon", "platform": "os_mac"}
    rows = [
        shared
        | {"index": n, "instruction": f"Open thing {n}.", "grounding_type": ("basic", "advanced")[n % 2]}
        | {"bbox": [number / side for number, side in zip(box_of(n), SIZE * 2, strict=True)]}
        for n in range(count)
    ]
    write(folder / "L2_annotations.json", rows)
    images = {"MMBench-GUI-OfflineImages/offline_images/os_mac/screen.png": photo()}
    write(folder / "MMBench-GUI-OfflineImages.zip", zipped(images))
    return folder


def venusbench_gd(folder, count):
    """A third of the rows are to be refused."""
    rows = [{"img_filename": f"web/app/{n % 30}.png"} for n in range(count)]
    for n, row in enumerate(rows):
        row |= {"instruction": f"thing {n}", "bbox": box_of(n)} if n % 3 else {"instruction": f"nothing {n}"}
    write(folder / "instruction/element_grounding.json", [row for row in rows if "bbox" in row])
    write(folder / "instruction/refusal_spatial.json", [row for row in rows if "bbox" not in row])
    for number in range(30):
        write(folder / f"images/web/app/{number}.png", photo())
    return folder


def robospatial(folder, count):
    rows = [
        {"category": "context", "question": f"Pinpoint thing {n}. Your answer should be formatted as tuples."}
        | {"img": {"bytes": photo()}, "depth_image": {"bytes": photo()}, "mask": {"bytes": mask_of(n)}}
        for n in range(count)
    ]
    write_parquet(folder / "data/context-00000-of-00001.parquet", rows)
    return folder


def osworld_g(folder, count):
    """A box, a triangle and a refusal in turn."""

    def row(number, verb):
        x1, y1, x2, y2 = box_of(number)
        triangle = [x1, y1, x2 + 4, y1, x1, y2 + 4]
        kind, numbers = (("bbox", xywh_of(number)), ("polygon", triangle), ("refusal", [0] * 4))[number % 3]
        thing = "nothing" if kind == "refusal" else "thing"
        place = {"image_path": "screen.png", "image_size": SIZE, "box_type": kind, "box_coordinates": numbers}
        return {"id": f"row-{number}", "instruction": f"{verb} {thing} {number}.", **place}

    write(folder / "benchmark/OSWorld-G.json", [row(number, "Open") for number in range(count)])
    write(folder / "benchmark/OSWorld-G_refined.json", [row(number, "Click") for number in range(count)])
    write(
        folder / "benchmark/classification_result.json", {"classified": {"text_matching": [{"id": "row-0"}]}}
    )
    write(folder / "benchmark/images/screen.png", photo())
    return folder


def refspatial(folder, count):
    rows = [
        {"id": n, "image": {"bytes": photo()}, "mask": {"bytes": mask_of(n)}, "object": f"thing {n}"}
        | {"prompt": f"Point out thing {n}.", "suffix": "Use tuples.", "step": 1}
        for n in range(count)
    ]
    write_parquet(folder / "data/location-00000-of-00001.parquet", rows)
    return folder


def where2place(folder, count):
    rows = [{"question_id": n, "image": "00.jpg", "text": f"Locate thing {n}."} for n in range(count)]
    write(folder / "point_questions.jsonl", rows)
    write(folder / "images/00.jpg", photo("JPEG"))
    for number in range(count):
        write(folder / f"masks/{number:02d}.jpg", mask_of(number, "JPEG"))
    return folder


def point_bench(folder, count):
    """A spatial, a steerable and a counting row in turn. The last wants two points."""
    categories = ("spatial", "steerable", "counting")
    rows = [
        {"image_filename": f"café {n % 3}.png", "mask_filename": f"café {n % 3}_mask.png"}
        | {"user_input": f"Point to {'both of ' * (n % 3 == 2)}thing {n}.", "category": categories[n % 3]}
        | ({"count": 2} if n % 3 == 2 else {})
        for n in range(count)
    ]
    write(folder / "data.json", rows)
    table = 'image_filename,points\ncafé 1.png,"[{""x"": 50, ""y"": 25}]"\n'
    write(folder / "pixmo_metadata.csv", table.encode())
    images = {f"selected_images/{name}/café {n}.png": photo() for n, name in enumerate(categories)}
    masks = {f"selected_masks/{name}/café {n}_mask.png": mask_of(n) for n, name in enumerate(categories)}
    write(folder / "selected_images.zip", zipped(images))
    write(folder / "selected_masks.zip", zipped(masks))
    return folder


def reasonseg(folder, count):
    """Every third row has no target."""
    for number in range(count):
        x1, y1, x2, y2 = box_of(number)
        corners = [[x1, y1], [x2 - 1, y1], [x2 - 1, y2 - 1], [x1, y2 - 1]]  # OpenCV fills both ends
        shapes = [] if number % 3 == 2 else [{"label": "target", "points": corners}]
        text = f"Which is {'thing' if shapes else 'nothing'} {number}?"
        write(folder / f"val/{number}.json", {"text": [text], "is_sentence": True, "shapes": shapes})
        write(folder / f"val/{number}.jpg", photo("JPEG"))
    return folder


def ref_l4(folder, count):
    shared = {"ori_category_id": "o365_1", "file_name": "photo.jpg", "width": WIDTH, "height": HEIGHT}
    rows = [{"id": n, "caption": f"thing {n}", "bbox": xywh_of(n), **shared} for n in range(count + 1)]
    write_parquet(folder / "ref-l4-val.parquet", rows[:-1])
    write_parquet(folder / "ref-l4-test.parquet", rows[-1:])
    with tarfile.open(folder / "images.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("photo.jpg")
        member.size = len(photo("JPEG"))
        archive.addfile(member, io.BytesIO(photo("JPEG")))
    return folder


def ref_adv(folder, count):
    shared = {"image": {"bytes": photo()}, "file_name": "photo.png", "width": WIDTH, "height": HEIGHT}
    shared |= {
        "image_source": "openimages",
        "human_authored": True,
        "use_negation": False,
        "distractors": "2",
    }
    rows = [{"normal_caption": f"thing {n}", "solution": box_of(n), **shared} for n in range(count)]
    write_parquet(folder / "data/train-00000-of-00001.parquet", rows)
    return folder


def groundingme(folder, count):
    """Every third row is a rejection."""
    shared = {"image": {"bytes": photo()}, "subtask_l2": "Text", "width": WIDTH, "height": HEIGHT}
    rows = [
        {"id": n, "description": f"It is nothing {n}.", "bbox": None, "subtask_l1": "Rejection", **shared}
        if n % 3 == 2
        else {
            "id": n,
            "description": f"It is thing {n}.",
            "bbox": box_of(n),
            "subtask_l1": "Limited",
            **shared,
        }
        for n in range(count)
    ]
    write_parquet(folder / "data/test-00000-of-00001.parquet", rows)
    return folder


def truthful(asked):
    """A model that writes boxes in pixels, and points only where it is asked for two."""
    both, thing, number = re.search(r"(both of )?\b(nothing|thing) (\d+)", asked.prompt).groups()
    x1, y1, x2, y2 = box = box_of(int(number))
    if both:
        return json.dumps([{"point": [x1 + 1, y1 + 1]}, {"point": [x2 - 1, y2 - 1]}])
    return json.dumps([{"bbox_2d": box}] if thing == "thing" else [])

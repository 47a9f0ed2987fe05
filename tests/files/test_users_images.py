"""Images as people have them: what the model sees and the truth share one frame."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from refeval.backends.openai import OpenAI
from refeval.core import images, masks
from refeval.core.errors import UserError
from refeval.inference.requests import render_requests
from support.own_files import CUP, NO_BOX, as_table, prepared, saved

BOX = (16, 8, 64, 40)
GREY = np.full((96, 160), 200, np.uint8)
GREY[8:40, 16:64] = 40
UPRIGHT = Image.fromarray(GREY).convert("RGB")
# How a camera stores the scene for each value of the tag, from the EXIF standard's table.
STORED = {
    1: GREY,
    2: GREY[:, ::-1],
    3: GREY[::-1, ::-1],
    4: GREY[::-1],
    5: GREY.T,
    6: GREY.T[::-1],
    7: GREY.T[::-1, ::-1],
    8: GREY.T[:, ::-1],
}
_OPAQUE_TARGET = np.dstack([np.full_like(GREY, 40)] * 3 + [(GREY == 40) * np.uint8(255)])
KINDS = {
    "alpha.png": Image.fromarray(_OPAQUE_TARGET),
    "grey alpha.png": Image.fromarray(_OPAQUE_TARGET).convert("LA"),
    "palette.gif": UPRIGHT.quantize(),
    "серый.jpg": Image.fromarray(GREY),
    "cmyk.jpg": UPRIGHT.convert("CMYK"),
    "16 bits.png": Image.fromarray(GREY.astype(np.uint16) * 257),
    "16 bits.tiff": Image.fromarray(GREY.astype(np.uint16) * 257),
    "32 bits.tiff": Image.fromarray(GREY.astype(np.int32)),
    "fractions.tiff": Image.fromarray(GREY.astype(np.float32) / 255),
    "floats.tiff": Image.fromarray(GREY.astype(np.float32)),
    "杯子 #1 (100%).webp": UPRIGHT,
    "plain.bmp": UPRIGHT,
}


def save_turned(name, orientation, mode="RGB", pixels=None):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED[orientation] if pixels is None else pixels).convert(mode).save(name, exif=exif)


def dark_box(image):
    return image.convert("L").point(lambda value: 255 * (value < 120)).getbbox()


def sent_image(row, task="bbox_rec"):
    model = OpenAI(name="model", model="served", api_url="")
    (request,) = render_requests(model, prepared([row], task).samples, task, cache=Path("resources"))
    with Image.open(request.image_path) as image:
        assert image.getexif().get(ExifTags.Base.Orientation, 1) == 1, "a server might turn it again"
        return image.copy()


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("ending", "mode"), [("jpg", "RGB"), ("png", "RGB"), ("webp", "RGB"), ("tiff", "RGB"), ("tiff", "L")]
)
def test_a_turned_image_is_sent_upright(ending, mode, orientation):
    save_turned(f"photo.{ending}", orientation, mode)
    image = sent_image(CUP | {"image": f"photo.{ending}", "width": 160, "height": 96})
    assert (image.size, dark_box(image)) == ((160, 96), BOX)


def test_a_turn_in_a_pngs_xmp_counts():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>6</tiff:Orientation>")
    Image.fromarray(STORED[6]).save("photo.png", pnginfo=text)
    assert dark_box(sent_image(CUP | {"image": "photo.png"})) == BOX


@pytest.mark.parametrize("task", ["bbox", "seg"])
def test_the_target_is_drawn_where_it_is_in_a_turned_image(task):
    save_turned("photo.png", 6)
    save_turned("mask.png", 6, "L", STORED[6] == 40)
    row = NO_BOX | {"image": "photo.png", "mask": "mask.png"}
    assert prepared([row], "mask").samples[0].mask == masks.from_array(GREY == 40)
    red = (np.asarray(sent_image(row, task)) == (255, 0, 0)).all(axis=2)
    assert Image.fromarray(red).getbbox() == pytest.approx(BOX, abs=1)


def test_a_size_from_before_the_turn_is_refused():
    save_turned("photo.jpg", 6)
    with pytest.raises(UserError, match="160x96 once its EXIF tag has turned it upright"):
        prepared([CUP | {"image": "photo.jpg", "width": 96, "height": 160}])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "the image is missing"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "not an image in a known format. Convert it"),
        (images.encode(UPRIGHT, "JPEG")[:-100], "the image cannot be read"),
        (images.encode(UPRIGHT, "PNG")[:-100], "the image cannot be read"),
    ],
    ids=["missing", "heic", "half a jpeg", "half a png"],
)
def test_a_bad_image_is_named(content, message):
    if content:
        saved("photo", content)
    with pytest.raises(UserError, match=f"photo: {message}"):
        sent_image(CUP | {"image": "photo"})


def test_a_phone_photo_and_every_other_kind_score_as_the_upright_copy(project, server):
    def find_the_target(asked):
        sides = asked.image.size * 2
        return json.dumps([value / side for value, side in zip(dark_box(asked.image), sides, strict=True)])

    server.reply = find_the_target
    UPRIGHT.save(project / "upright.jpg")
    for orientation in STORED:
        save_turned(project / f"phone {orientation}.jpg", orientation)
    for name, image in KINDS.items():
        image.save(project / name)
    names = sorted(path.name for path in project.folder.iterdir())
    rows = [{"image": name, "expression": f"<{name}>", "boxes": list(BOX), "group": name} for name in names]
    saved(project / "mine.csv", as_table(rows))

    project.configure([server.entry()], [{"name": "custom", "source": "mine.csv"}]).snakemake()

    assert {name: project.scores(name)["IoU"] for name in names} == dict.fromkeys(names, pytest.approx(1))
    assert len(server.asked) == len(names) == 21
    for asked in server.asked:
        image = asked.image
        assert (image.size, image.format in ("JPEG", "PNG")) == ((160, 96), True), asked.prompt
        assert image.mode in ("RGB", "L"), asked.prompt
        assert image.getexif().get(ExifTags.Base.Orientation, 1) == 1, asked.prompt
        shades = [image.convert("L").getpixel(place) for place in ((40, 24), (120, 70))]
        assert shades == pytest.approx([40, 255 if "alpha" in asked.prompt else 200], abs=4), asked.prompt

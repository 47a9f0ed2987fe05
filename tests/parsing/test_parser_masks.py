"""Masks in answers: polygons, PNGs and COCO run lengths."""

import base64
import io
import json
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from refeval.core import masks
from refeval.families import FAMILIES, get_family
from refeval.parsing.answers import parse_answer
from support.family_writers import write_polygon
from support.needs import CHECKOUT

SIZE = (200, 100)
BOX = (20, 10, 60, 50)
SQUARE = [20, 10, 60, 10, 60, 50, 20, 50]


def read(text, family="generic-pixel"):
    return parse_answer(text, get_family(family), SIZE, "mask")


def filled(*boxes):
    return masks.from_boxes(boxes, SIZE)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def gemini(*entries):
    return json.dumps([{"box_2d": box, "mask": f"data:image/png;base64,{mask}"} for box, mask in entries])


@pytest.mark.parametrize(
    "text",
    [
        str(SQUARE),
        json.dumps({"segmentation": [SQUARE], "bbox": [1, 2, 3, 4]}),
        json.dumps({"polygon": [[20, 10], [60, 10], [60, 50], [20, 50]]}, indent=8),
        json.dumps({"points": [{"x": x, "y": y} for x, y in zip(SQUARE[::2], SQUARE[1::2], strict=True)]}),
        "The outline is (20, 10), (60, 10), (60, 50), (20, 50).",
        "<|box_start|><20><10><60><10><60><50><20><50><|box_end|>",
    ],
)
def test_polygon_notations(text):
    assert (read(text).status, read(text).mask) == ("ok", filled(BOX))


@pytest.mark.parametrize("name", list(FAMILIES))
def test_a_polygon_in_each_familys_scale(name):
    shared, union = masks.overlap(read(write_polygon(name, SQUARE, SIZE), name).mask, filled(BOX))
    assert shared / union > 0.95


def test_polygons_are_merged_and_not_joined():
    both = filled(BOX, (100, 60, 120, 80))
    other = [100, 60, 120, 60, 120, 80, 100, 80]
    assert read(json.dumps([SQUARE, other])).mask == both
    assert read(json.dumps(np.reshape([SQUARE, other], (2, 4, 2)).tolist())).mask == both
    tokens = ["".join(f"<loc_{number}>" for number in polygon) for polygon in (SQUARE, other)]
    assert read(f"<poly>{tokens[0]}<sep>{tokens[1]}</poly>").mask == both


def test_geminis_vertices_are_x_first_unless_told_otherwise():
    text = '[{"box_2d": [100, 100, 500, 300], "mask": [[100, 100], [300, 100], [300, 500], [100, 500]]}]'
    assert (read(text, "gemini").mask, read(text, "gemini").boxes) == (filled(BOX), (BOX,))
    assert read(text, {"base": "gemini", "polygon_order": "yx"}).mask == filled((20, 10, 100, 30))


def test_geminis_png_covers_its_box():
    left_half = png(np.repeat([[200] * 32 + [50] * 32], 64, axis=0))
    text = gemini(([100, 100, 500, 300], left_half), ([600, 900, 800, 1100], left_half))
    assert read(text, "gemini").mask == filled((20, 10, 40, 50), (180, 60, 200, 80))
    assert read(text.replace("/", "\\/"), "gemini").mask == read(text, "gemini").mask


def test_a_cut_off_answer_keeps_its_finished_masks():
    text = gemini(([100, 100, 500, 300], png([[255]])), ([600, 600, 800, 800], png([[255]])))
    assert (read(text[:-30], "gemini").mask, read(text[:-30], "gemini").cut_off) == (filled(BOX), True)
    assert read('[{"polygon": [[20, 10], [60, 10], [60, 50], [2').status == "unparsed"


@pytest.mark.parametrize("foreground", [1, 255])
def test_a_png_of_the_whole_image(foreground):
    pixels = masks.to_array(filled(BOX)) * foreground
    assert read(png(pixels)).mask == filled(BOX)
    assert read(f"{png(pixels)}\nThere you are.").mask == filled(BOX)
    assert read(json.dumps({"bbox": BOX, "mask": png(pixels)})).mask == filled(BOX)
    assert read(png(pixels.repeat(2, axis=0).repeat(2, axis=1))).mask == filled(BOX)
    assert read(png(pixels.T)).status == "unparsed"


def test_run_lengths():
    mask = masks.from_array(np.random.default_rng(0).random(SIZE[::-1]) < 0.05)
    assert "\\" in mask.counts
    assert read(json.dumps({"size": mask.size, "counts": mask.counts})).mask == mask
    assert read(json.dumps({"counts": masks.run_lengths(mask).tolist(), "size": mask.size})).mask == mask
    assert read(json.dumps({"size": SIZE, "counts": mask.counts})).status == "unparsed"


@pytest.mark.parametrize("text", ["[]", '{"size": [100, 200], "counts": [20000]}', png(np.zeros(SIZE[::-1]))])
def test_an_empty_mask_is_an_abstention(text):
    assert read(text).status == "abstained"


@pytest.mark.parametrize(
    "mask",
    [
        "<start_of_mask><seg_5><seg_42>",
        "iVBORw0KGgoQ7x9Q7x9",
        png(np.eye(64) * 255)[:80],
        {"size": [100, 200], "counts": [5, 5]},
        {"size": [100, 200], "counts": "PPPP"},
        [[1, 2], [3, 4]],
        [0.1, 0.1, 0.3, 0.1, 0.3, 0.3],  # a wrong scale covers no pixel, but does not say "nothing"
        [0, 0, 9_000_000, 0, 0, 9_000_000],
        [SQUARE] * 257,
    ],
    ids=lambda mask: str(mask)[:20],
)
def test_a_box_without_a_readable_mask_is_unparsed_but_kept(mask):
    prediction = read(json.dumps({"bbox": BOX, "mask": mask}))
    assert (prediction.status, prediction.boxes, prediction.mask) == ("unparsed", (BOX,), None)


@pytest.mark.parametrize(("mode", "chunk", "position"), [("L", b"iCCP", -12), ("P", b"IDAT", 33)])
def test_a_png_with_a_damaged_chunk_is_unparsed(mode, chunk, position):
    file = io.BytesIO()
    Image.new(mode, (8, 4), 1).save(file, "PNG")
    content = file.getvalue()
    damaged = content[:position] + bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + content[position:]
    assert read(base64.b64encode(damaged).decode()).status == "unparsed"


def test_a_png_that_claims_a_huge_size_is_not_decoded():
    file = io.BytesIO()
    Image.new("1", (12_000, 6_000)).save(file, "PNG")
    assert read(base64.b64encode(file.getvalue()).decode()).status == "unparsed"


def test_boxes_are_read_without_numpy_or_pillow():
    code = (
        "import sys; from refeval.families import get_family;"
        "from refeval.parsing.answers import parse_answer;"
        "parse_answer('[1, 2, 3, 4]', get_family('gemini'), (9, 9));"
        "assert not {'numpy', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=CHECKOUT / "workflow")

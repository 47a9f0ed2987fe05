"""Past each stated limit comes a clear refusal, within a cap on memory and processor time."""

import json
import os
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from refeval.config.sources import ConfigFile
from refeval.core import images, limits
from refeval.core.records import Answer
from refeval.families import get_family
from refeval.files.rows import read_rows
from refeval.parsing.parser import Parser
from support.needs import CHECKOUT
from support.own_files import CUP, NO_BOX, as_lines, prepared, saved, scored
from support.project import REFEVAL

SIDE = 10_000  # of the largest square image or mask
BOX = "[0.1, 0.1, 0.3, 0.5]"


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (600 << 20, 600 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def capped(*arguments, status=1, stdin=""):
    """What the command says on stderr. Each BLAS thread would reserve memory of its own."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(CHECKOUT / "workflow")}
    done = subprocess.run(
        [*REFEVAL, *arguments], input=stdin, capture_output=True, text=True, env=environment, preexec_fn=_cap
    )
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr[-2000:]
    return done.stderr


def capped_score(predictions, benchmark=CUP, **options):
    files = ("--predictions", saved("given", predictions), "--source", saved("mine", [benchmark]))
    return capped("score", "--benchmark", "custom", *files, **options)


def capped_config(text):
    return capped("run", "--configfile", saved("my.yaml", text), "-n")


def png_that_claims(width, height):
    content = bytearray(Path("a.png").read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return saved("huge.png", bytes(content))


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("width", [SIDE + 1, SIDE * 1000])
def test_image_pixels(width):
    with images.opened(png_that_claims(SIDE, SIDE)) as image:
        assert image.width * image.height == limits.IMAGE_PIXELS
    said = capped_score([], CUP | {"image": png_that_claims(width, SIDE).name})
    assert "mine, line 1: huge.png" in said
    assert "past the limit of 100,000,000" in said


def test_mask_pixels():
    def mask(width):
        return {"size": [SIDE, width], "counts": [1, SIDE * width - 1]}

    largest = NO_BOX | {"image": "elsewhere.png", "mask": mask(SIDE)}
    assert scored([largest], [{"id": 0, "mask": mask(SIDE)}], task="mask").metrics["cIoU"] == 1
    said = capped_score([{"id": 0, "mask": mask(SIDE + 1)}])
    assert "given, line 1: pixels in a mask: 100,010,000 is past the limit of 100,000,000" in said


def test_polygon_vertices():
    vertices = [[20, 10], [60, 10], [60, 50]] + [[20, 50]] * (limits.POLYGON_VERTICES - 3)
    assert prepared([NO_BOX | {"mask": vertices}], "mask").samples[0].boxes == ((20, 10, 60, 50),)
    said = capped_score([{"id": 0, "mask": [*vertices, [20, 50]]}])
    assert "given, line 1: vertices in a mask: 100,001 is past the limit of 100,000" in said


def test_a_polygon_far_outside_the_image():
    said = capped_score([{"id": 0, "mask": [0, 0, 1e9, 0, 1e9, 1e9]}])
    assert "given, line 1: a polygon's vertices are not finite, or lie far outside" in said


def test_shapes_per_answer():
    boxes = [[20, 10, 60, 50]] * limits.SHAPES_PER_ANSWER
    assert scored([CUP], [{"id": 0, "boxes": boxes}]).metrics["IoU"] == 1
    said = capped_score([{"id": 0, "boxes": [*boxes, boxes[0]]}])
    assert "given, line 1: shapes in a row: 10,001 is past the limit of 10,000" in said


def test_answer_characters():
    longest = BOX.rjust(limits.ANSWER_CHARACTERS, "z")
    assert scored([CUP], [{"id": 0, "answer": longest}]).metrics["ACC@0.9"] == 1
    said = capped_score([{"id": 0, "answer": f"z{longest}"}], status=0)
    assert "1 answers are past the limit of 4,000,000 characters, and are unparsed" in said
    said = capped("parse", "--family", "generic-unit", "--size", "9x9", stdin=f"z{longest}")
    assert "4,000,001 is past the limit of 4,000,000" in said


def test_caption_words():

    parser = Parser(family=get_family("generic-unit"), task="bbox")
    words = [f"w{number}" for number in range(limits.CAPTION_WORDS + 1)]
    read = parser.read(Answer(text=" ".join(words)), prepared([CUP], "bbox").samples[0])
    assert read.caption.split() == words[:-1]


def test_line_characters():
    os.truncate(saved("endless", "\ufeff" + as_lines([CUP])), 2 << 30)  # sparse, and far over the cap
    said = capped(
        "score", "--benchmark", "custom", "--source", "endless", "--predictions", saved("given", [])
    )
    assert "endless, line 2: longer than the limit of 64,000,000 characters" in said


@pytest.mark.parametrize("depth", [limits.NESTING_DEPTH, 1_000_000])
def test_nesting_depth_of_rows(depth):
    deepest = f'{{"id": 0, "note": {nested(limits.NESTING_DEPTH - 1)}}}\n'
    assert [row.line for row in read_rows(saved("rows", deepest), ("id",))] == [1]
    said = capped_score(as_lines([{"id": 0, "answer": BOX}]) + f'{{"id": 0, "note": {nested(depth)}}}')
    assert "given, line 2: nested deeper than the limit of 64 levels" in said


def test_nesting_depth_of_a_config():
    deepest = nested(limits.NESTING_DEPTH - 1)
    assert ConfigFile(saved("my.yaml", f"models: {deepest}")).values == {"models": json.loads(deepest)}
    assert "my.yaml: nested deeper than the limit of 64 levels" in capped_config(f"a: {nested(100_000)}")
    assert "my.yaml: levels of nesting: 65 is past the limit of 64" in capped_config("a: &a [*a]")


def test_config_values():
    def repeating(levels):
        lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels)]
        return "\n".join(["a0: &a0 word", *lines])

    assert len(ConfigFile(saved("my.yaml", repeating(5))).values) == 6  # 75,000 values
    assert "my.yaml: values in a config: 100,001 is past the limit of 100,000" in capped_config(repeating(12))

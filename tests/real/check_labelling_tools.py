"""Real FiftyOne and datumaro load the export by the manual's lines: `make test-fiftyone test-datumaro`."""

import contextlib
import io
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

import pytest

import refeval
from refeval.cli import main
from support.engines import free_port
from support.exported import POINT, SIZES, keep_detection_run, keep_parquet_runs
from support.kept import keep_run, right_when
from support.needs import CHECKOUT
from support.scoring import split_of
from support.sources import SIZE, lmms_lab, read

NAME = "doubtful.coco.json"
TRUE_BOX, FOUND_BOX = ("box", "truth", [10, 20, 30, 40]), ("box", "ours", [12, 22, 30, 40])
TRUE_MASK, FOUND_MASK = ("mask", "truth", [10, 20, 1200]), ("mask", "ours", [12, 22, 1200])
FOUND_POINT = [("point", "ours", list(POINT)), ("box", "ours", [24.5, 29, 2, 2])]


@contextlib.contextmanager
def mongodb(folder):
    port, program = free_port(), Path(sys.prefix, "engines/mongodb/bin/mongod")
    command = [program, "--dbpath", folder, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                assert process.poll() is None
                assert time.monotonic() < deadline
                with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"mongodb://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=["fiftyone", "datumaro"])
def load(request, tmp_path_factory):
    """Gives each image's size, as read from its file, and its shapes."""
    tool, home = request.param, tmp_path_factory.mktemp("home")
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/viewer.md").read_text(), re.DOTALL)
    (lines,) = (block for block in blocks if f"import {tool}" in block)
    environment = os.environ | {"HOME": str(home), "DO_NOT_TRACK": "1", "FIFTYONE_DO_NOT_TRACK": "true"}

    def load(name=NAME):
        python, script = (
            Path(sys.prefix, "beside", tool, "bin/python"),
            Path(__file__).with_name("load_export.py"),
        )
        own_lines = lines.replace(Path(NAME).stem, Path(name).stem)
        subprocess.run([python, script, tool, own_lines, home / "held.json"], env=environment, check=True)
        return read(home / "held.json")

    with contextlib.ExitStack() as stack:
        if tool == "fiftyone":
            environment["FIFTYONE_DATABASE_URI"] = stack.enter_context(mongodb(tmp_path_factory.mktemp("db")))
        yield load


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(images, expected):
    assert sorted(tuple(image["size"]) for image in images) == sorted(SIZES)
    for image in images:
        shapes = image["shapes"]
        assert sorted((each["kind"], each["label"], each["numbers"]) for each in shapes) == sorted(expected)
        assert {each["expression"] for each in shapes} == {f"thing {SIZES.index(tuple(image['size']))}"}


def test_boxes_and_masks_from_the_command(load):
    keep_parquet_runs("mask")
    assert main(["samples", "--export", NAME]) == 0
    check(load(), [TRUE_BOX, TRUE_MASK, FOUND_BOX, FOUND_MASK])


def test_points_among_boxes_and_masks_from_the_viewer(load):
    keep_parquet_runs("bbox_rec", "mask", "point")
    with (
        refeval.view(port=0, browser=False) as viewer,
        urllib.request.urlopen(f"{viewer.url}export?format=coco") as reply,
    ):
        zipfile.ZipFile(io.BytesIO(reply.read())).extractall()
    images = load("selection.coco.json")
    check(images, [*[TRUE_BOX] * 3, TRUE_MASK, FOUND_BOX, FOUND_BOX, FOUND_MASK, *FOUND_POINT])


def test_refcoco_as_it_is_downloaded(load):
    keep_run("ours", split_of("refcoco", lmms_lab(Path("refcoco")), "val"), right_when(bool))
    samples = refeval.samples(export=NAME)
    images = load()
    assert [tuple(image["size"]) for image in images] == [SIZE] * samples["image"].nunique()
    boxes = [each for image in images for each in image["shapes"] if each["kind"] == "box"]
    assert sorted((each["label"], each["expression"]) for each in boxes) == sorted(
        (label, expression) for label in ("truth", "ours") for expression in samples["expression"]
    )


def test_labelled_detections_from_python(load):
    truth, results = keep_detection_run()
    refeval.samples(export=NAME)
    images, names = load(), {each["id"]: each["name"] for each in truth["categories"]}
    assert len(images) == len(truth["images"])
    shapes = [each for image in images for each in image["shapes"]]
    assert sorted((each["label"], each["numbers"]) for each in shapes if each["score"] is None) == sorted(
        (names[each["category_id"]], each["bbox"]) for each in truth["annotations"]
    )
    assert sorted((each["label"], each["score"]) for each in shapes if each["score"] is not None) == sorted(
        (f"ours: {names[each['category_id']]}", each["score"]) for each in results
    )

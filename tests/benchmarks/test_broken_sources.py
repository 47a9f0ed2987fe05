"""A broken source is refused with the file and the cause."""

import collections
import pickle
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from refeval import UserError
from refeval.download.images import download_images
from refeval.inference.requests import ImageMaker
from support import sources
from support.scoring import samples_of, score_rows

REFEXPS, SCENES = "refexps/clevr_ref+_val_refexps.json", "scenes/clevr_ref+_val_scenes.json"


def find_images(samples):
    assert not any(sample.url for sample in samples), "a local source's image is never fetched instead"
    download_images(samples)


def refused(file, cause):
    return pytest.raises(UserError, match=f"{re.escape(file.rpartition('/')[2])}.*{cause}")


@pytest.mark.parametrize("share", [0, 0.55])
@pytest.mark.parametrize(
    ("benchmark", "build", "file"),
    [
        ("refcoco", sources.refer, "refs(unc).p"),
        ("refcoco", sources.refer, "instances.json"),
        ("refcoco", sources.flat, "refcoco_val.json"),
        ("refcoco", sources.lmms_lab, "data/val-00000-of-00001.parquet"),
        ("refcoco", sources.jxu124, "data/refcoco_unc_val-00000-of-00001-0123456789abcdef.parquet"),
        ("grefcoco", sources.grefcoco, "grefs(unc).json"),
        ("refcocom", sources.refcocom, "annotations/val_object_part.json"),
        ("refcocom", sources.refcocom, "annotations/val_part_only.json"),
        ("refcocom", sources.refcocom, "masks/21.png"),
        ("gseval", sources.gseval, "GroundingSuite-Eval.jsonl"),
        ("humanref", sources.humanref, "annotations.jsonl"),
        ("clevr-ref+", sources.clevr, REFEXPS),
        ("clevr-ref+", sources.clevr, SCENES),
        ("screenspot", sources.screenspot, "screenspot_web.json"),
    ],
)
def test_a_cut_off_file(tmp_path, benchmark, build, file, share):
    content = (build(tmp_path) / file).read_bytes()
    (tmp_path / file).write_bytes(content[: int(share * len(content))])
    with refused(file, "(cut off|not a whole|truncated|holds no|empty|not an image)"):
        samples_of(benchmark, tmp_path)


@pytest.mark.parametrize(
    ("benchmark", "build", "file"),
    [
        ("refcoco", sources.refer, "instances.json"),
        ("grefcoco", sources.grefcoco, "instances.json"),
        ("refcocom", sources.refcocom, "masks/21.png"),
        ("clevr-ref+", sources.clevr, SCENES),
        ("refcoco", sources.refer, f"train2014/{sources.coco_name(2)}"),
        ("refcocom", sources.refcocom, f"images/{sources.coco_name(2)}"),
        ("gseval", sources.gseval, "unlabeled2017/000000000002.jpg"),
        ("humanref", sources.humanref, "images/people_2.jpg"),
        ("clevr-ref+", sources.clevr, "images/val/CLEVR_val_000002.png"),
        ("screenspot", sources.screenspot, "screenspot_imgs/screen_2.png"),
    ],
)
def test_a_missing_file(tmp_path, benchmark, build, file):
    (build(tmp_path) / file).unlink()
    with pytest.raises(UserError, match=r"is missing|there is no") as raised:
        find_images(samples_of(benchmark, tmp_path))
    assert file in str(raised.value)


def test_a_pickle_that_names_a_class(tmp_path):
    sources.write(sources.refer(tmp_path) / "refs(unc).p", pickle.dumps([collections.OrderedDict()]))
    with refused("refs(unc).p", "names the class or function collections.OrderedDict"):
        samples_of("refcoco", tmp_path)


def test_a_pickle_of_something_else(tmp_path):
    sources.write(sources.refer(tmp_path) / "refs(unc).p", pickle.dumps([{"ref_id": 1}]))
    with refused("refs(unc).p", "image_id"):
        samples_of("refcoco", tmp_path)


SMALL_MASK = sources.rle(np.ones((10, 20)))
# The builder, the file, the place in it, what is put there, and the cause that is to be named.
WRONG_VALUES = {
    ("refcoco", "mask"): [
        (sources.refer, "instances.json", ("annotations", 0, "segmentation"), SMALL_MASK, "size is 20x10"),
        (sources.refer, "instances.json", ("annotations", 0, "segmentation"), [], "no segmentation"),
        (sources.refer, "instances.json", ("annotations", 0, "segmentation"), [[1, 2, 3]], "odd count"),
        (sources.refer, "instances.json", ("annotations", 0, "id"), 999, "lacks"),
    ],
    ("refcoco", "bbox_rec"): [
        (sources.refer, "instances.json", ("annotations", 0, "bbox"), [9, 9, -5, 5], "x, y, width, height"),
        (sources.refer, "instances.json", ("images", 0, "width"), 0, "width"),
        (sources.flat, "refcoco_val.json", (3, "bbox"), [1, 2, 3], "x, y, width, height"),
        (sources.flat, "refcoco_val.json", (3, "sents"), None, "sents"),
    ],
    ("grefcoco", "mask"): [
        (sources.grefcoco, "instances.json", ("annotations", 0, "segmentation"), SMALL_MASK, "size is 20x10"),
        (sources.grefcoco, "grefs(unc).json", (1, "sentences", 0, "sent_id"), 0, "several rows have the id"),
    ],
    ("gseval", "mask"): [
        (sources.gseval, "GroundingSuite-Eval.jsonl", (2, "segmentation", "size"), [9, 9], "do not add up"),
        (sources.gseval, "GroundingSuite-Eval.jsonl", (2, "class_id"), 5, "class_id"),
        (sources.gseval, "GroundingSuite-Eval.jsonl", (2, "box"), [0, 0, float("nan"), 5], "box"),
    ],
    ("humanref", "point"): [
        (sources.humanref, "annotations.jsonl", (2, "answer_segmentations", 1), SMALL_MASK, "size is 20x10"),
        (sources.humanref, "annotations.jsonl", (2, "answer_segmentations"), [], "2 answer boxes but 0"),
        (sources.humanref, "annotations.jsonl", (2, "answer_boxes"), [], "rejection"),
        (sources.humanref, "annotations.jsonl", (2, "answer_boxes", 0), [0, 0, float("inf"), 5], "box"),
    ],
    ("clevr-ref+", "mask"): [
        (sources.clevr, SCENES, ("scenes", 1, "obj_mask", "2"), "10,5,10", "wrong size"),
        (sources.clevr, SCENES, ("scenes", 1, "obj_mask"), {}, "missing"),
        (sources.clevr, REFEXPS, ("refexps", 1, "image_index"), 99, "no image_index 99"),
        (sources.clevr, REFEXPS, ("refexps", 1, "program", 3, "_output"), [7], "that the scene lacks"),
        (sources.clevr, REFEXPS, ("refexps", 1, "program", 3, "_output"), [], "selects no object"),
        (sources.clevr, REFEXPS, ("refexps", 1, "program", 3, "inputs"), [3], "no earlier node"),
    ],
    ("screenspot", "point"): [
        (sources.screenspot, "screenspot_web.json", (0, "data_type"), "x", "data_type")
    ],
}


@pytest.mark.parametrize(
    ("benchmark", "task", "build", "file", "place", "value", "cause"),
    [(*run, *case) for run, cases in WRONG_VALUES.items() for case in cases],
)
def test_a_wrong_value(tmp_path, benchmark, task, build, file, place, value, cause):
    inner = content = sources.read(build(tmp_path) / file)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    sources.write(tmp_path / file, content)
    with refused(file, cause):
        samples_of(benchmark, tmp_path, task=task)


@pytest.mark.parametrize(
    ("image", "cause"), [(None, "image is missing"), ({"bytes": b"text"}, "not an image")]
)
def test_a_parquet_row_without_its_image(tmp_path, image, cause):
    path = sources.lmms_lab(tmp_path) / "data/val-00000-of-00001.parquet"
    rows = pq.read_table(path).to_pylist()
    rows[4]["image"] = image
    sources.write_parquet(path, rows)
    with refused(path.name, f"row 4.*{cause}"):
        samples_of("refcoco", tmp_path)


def test_a_mask_of_another_size_than_its_image(tmp_path):
    Image.new("L", (20, 10), 255).save(sources.refcocom(tmp_path) / "masks/10.png")
    maker = ImageMaker("mask", "standard", tmp_path)
    with refused(sources.coco_name(1), "size is 480x320, but its truth .* is for 20x10"):
        maker.make(samples_of("refcocom", tmp_path)[0])


def test_a_predicted_mask_of_the_wrong_size(tmp_path):
    with refused("rows.jsonl", "line 1: the mask's size is 20x10, but the image's is 480x320"):
        score_rows(
            "gseval", sources.gseval(tmp_path / "source"), [{"id": 0, "mask": SMALL_MASK}], task="mask"
        )


def test_the_command_gives_one_message_and_no_traceback(project):
    sources.write(sources.refer(project / "data") / "refs(unc).p", pickle.dumps(collections.Counter()))
    sources.write(project / "rows.jsonl", [])
    flags = ("--benchmark", "refcoco", "--split", "val", "--source", "data", "--predictions", "rows.jsonl")
    (message,) = project.refeval("score", *flags, fails=True).output.strip().splitlines()
    assert "data/refs(unc).p: the pickle names the class or function collections.Counter" in message

"""The COCO export's files. tests/real has FiftyOne and datumaro load them."""

import io
import shutil
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import pytest
from PIL import ExifTags, Image

import refeval
from refeval.reports.viewer import coco_export
from support.exported import POINT, SIZES, keep_detection_run, keep_parquet_runs
from support.kept import keep_run, right_when
from support.made_sources import photo
from support.scoring import split_of
from support.sources import read, write

FILE, FOLDER = Path("out/x.coco.json"), Path("out/x.coco_files")
IMAGES = FOLDER / "images/default"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(**conditions):
    refeval.samples(export=FILE, **conditions)
    return read(FILE)


def files(folder="out"):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def keep_own(names, model="ours", **fields):
    rows = [{"image": str(name), "expression": "it", "boxes": [[2, 2, 9, 9]], **fields} for name in names]
    keep_run(model, split_of("custom", write(Path("data/own.jsonl"), rows)), right_when(bool))


def test_images_from_parquet_come_along_and_points_make_a_file_of_keypoints():
    keep_parquet_runs("bbox_rec", "point")
    document = exported(task="bbox_rec")
    assert read(FOLDER / "annotations/instances_default.json") == document
    for image, size, kind in zip(document["images"], SIZES, ("JPEG", "PNG", "JPEG"), strict=True):
        assert (IMAGES / image["file_name"]).read_bytes() == photo(kind, size)
        assert Image.registered_extensions()[Path(image["file_name"]).suffix] == kind

    document = exported(task="point", id=0)
    assert [each["keypoints"] for each in document["annotations"]] == [[0, 0, 0], [*POINT, 2]]
    assert all(each["keypoints"] == ["point"] for each in document["categories"])
    assert list(files(FOLDER / "annotations")) == ["person_keypoints_default.json"]
    assert list(files(IMAGES)) == [document["images"][0]["file_name"]]


def test_names_are_the_benchmarks_unless_they_clash_or_lead_out_of_the_folder(tmp_path):
    names = ["a/1.png", "b/1.png", "b/1.jpg", "../up.png", tmp_path / "far/up.png", "bare"]
    for number, name in enumerate(names):
        write(Path("data", name), photo("JPEG" if number == 2 else "PNG", (20 + number, 20)))
    keep_own(names, model="truth")
    document = exported()
    expected = ["a/1.png", "b/1.png", "b/1-2.jpg", "up.png", "up-2.png", "bare.png"]
    assert [image["file_name"] for image in document["images"]] == expected
    assert files(IMAGES) == {
        new: Path("data", old).read_bytes() for new, old in zip(expected, names, strict=True)
    }
    assert [each["name"] for each in document["categories"]] == ["truth", "truth-2"]


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"upright": True}, (20, 40)),
        ({"upright": False}, (40, 20)),
        ({"upright": False, "stretch": True, "width": 80, "height": 30}, (80, 30)),
    ],
)
def test_an_image_is_in_the_frame_of_its_truth_for_any_tool(fields, size):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Path("data").mkdir()
    Image.new("RGB", (40, 20)).save("data/turned.jpg", exif=exif)
    keep_own(["turned.jpg"], verbatim=True, **fields)
    (entry,) = exported()["images"]
    with Image.open(IMAGES / "turned.jpg") as image:
        assert image.size == size == (entry["width"], entry["height"])
        assert not image.getexif()


def test_an_image_that_is_not_at_hand_is_listed(caplog):
    for name in ("here.png", "gone.png"):
        write(Path("data", name), photo(size=(20, 20)))
    keep_own(["here.png", "gone.png"], width=20, height=20)
    Path("data/gone.png").unlink()
    assert len(exported()["images"]) == 2
    assert (FOLDER / "images/missing-images.txt").read_text() == "gone.png\n"
    assert "1 of its 2 images are not at hand" in caplog.text


def test_crowds_stay_crowds():
    truth, _ = keep_detection_run()
    crowds = [
        sorted(each["bbox"] for each in one["annotations"] if each["iscrowd"]) for one in (exported(), truth)
    ]
    assert crowds[0] == crowds[1] != []


@pytest.mark.parametrize("changed", [FILE, FOLDER / "annotations/instances_default.json"])
def test_corrected_labels_are_not_written_over(changed):
    keep_parquet_runs("bbox_rec")
    exported()
    changed.write_text(changed.read_text().replace("thing 0", "the door"))
    before = files()
    with pytest.raises(refeval.UserError, match="has been changed"):
        exported(id=1)
    assert files() == before


def test_a_users_files_in_the_folder_stay():
    keep_parquet_runs("bbox_rec")
    first = IMAGES / exported()["images"][0]["file_name"]
    shutil.rmtree(FOLDER)
    write(first, b"mine")
    with pytest.raises(refeval.UserError, match="is not refeval's"):
        exported()
    exported(id=1)
    exported(id=2)
    assert first.read_bytes() == b"mine"


def test_the_viewers_download_holds_the_same_files_up_to_its_limit(monkeypatch):
    keep_parquet_runs("mask", "point")
    refeval.samples(export="out/selection.coco.json")
    Path("out/selection.coco_files/.written-by-refeval").unlink()
    with refeval.view(port=0, browser=False) as viewer:
        with urllib.request.urlopen(f"{viewer.url}export?format=coco") as reply:
            zipfile.ZipFile(io.BytesIO(reply.read())).extractall("download")
        monkeypatch.setattr(coco_export, "_DOWNLOAD_BYTES", 100)
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urllib.request.urlopen(f"{viewer.url}export?format=coco")
        assert b"--export selection.coco.json" in refusal.value.read()
    assert files("download") == files()

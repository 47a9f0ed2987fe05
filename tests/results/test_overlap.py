"""`refeval overlap` checks every kept run, and never calls clear what it could not check."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import refeval
from refeval.store.query import all_runs
from support.kept import keep_run, right_when
from support.scoring import split_of
from support.sources import write
from support.toy import toy_rows

ALWAYS = right_when(lambda _: True)
STORED = Path(__file__).parent.parent / "stored"


def keep_on(images, label="", **settings):
    rows = [
        {"id": n, "image": image, "expression": "thing", "boxes": [[10, 10, 50, 50]]}
        | {"width": 200, "height": 100}
        for n, image in enumerate(images)
    ]
    write(Path("rows.jsonl"), rows)
    return keep_run("ours", split_of("custom", "rows.jsonl", label=label, **settings), ALWAYS)


def listing(*lines):
    Path("train.txt").write_text("\n".join(lines))
    return "train.txt"


def test_the_data_of_an_earlier_command_is_checked_too(here, command):
    keep_on(["a1.png", "-a2.png"], "first")
    keep_on(["b1.png"], "second")
    assert command("overlap", listing("data/-a2.png", "c.png"), fails=True).splitlines()[:2] == [
        "first test: 1 of 2 evaluated images are in the list: '-a2.png'",
        "second test: 0 of 1 evaluated images are in the list.",
    ]
    rows = json.loads(command("overlap", "train.txt", "--json", fails=True))
    assert rows == refeval.overlap("train.txt").to_dict("records")
    assert rows[0] == {
        "benchmark": "first",
        "partition": "default",
        "split": "test",
        "evaluated": 2,
        "shared": ["-a2.png"],
        "not_checked": [],
        "clear": False,
        "scores": [
            {"model": "ours", "task": "bbox_rec", "metric": "ACC@0.5"}
            | {"seen": 1, "unseen": 1, "n_seen": 1, "n_unseen": 1}
        ],
    }
    assert "0 of 2" in command("overlap", listing("c.png"))


def test_earlier_data_under_the_same_label_is_checked_too(here):
    keep_on(["a.png"])
    keep_on(["b.png"])
    assert sorted(refeval.overlap(listing("a.png")).shared) == [[], ["a.png"]]


def test_a_superseded_run_is_checked_too(here):
    images = [f"{n}.png" for n in range(40)]
    small, large = keep_on(images, limit=3, seed=1), keep_on(images, limit=5, seed=2)
    assert sorted(run.state for run in all_runs()) == ["finished", "superseded"]
    only_small = {s.image for s in small.samples} - {s.image for s in large.samples}
    assert only_small
    assert set(refeval.overlap(listing(*only_small)).shared[0]) == only_small


def test_a_run_without_samples_is_not_clear_until_it_is_run_again(here, command):
    shutil.copytree(STORED / "format-1", here, dirs_exist_ok=True)
    assert "could not be checked" in command("overlap", listing("other.png"), fails=True)
    (row,) = refeval.overlap("train.txt").to_dict("records")
    assert (row["evaluated"], row["clear"], len(row["not_checked"])) == (0, False, 1)
    keep_run("ours", split_of("custom", "test.jsonl"), ALWAYS)
    assert "0 of 2" in command("overlap", "train.txt")


def test_a_damaged_run_stops_the_check(here, command):
    damaged = keep_on(["a.png"], "first")
    keep_on(["b.png"], "second")
    (damaged.folder / "run.json").write_text("{")
    assert "damaged" in command("overlap", listing("a.png"), fails=True)


def test_a_results_folder_stands_for_all_runs_of_its_project(here, command, monkeypatch):
    project = shutil.copytree(STORED / "project-without-kept-runs", here / "project")
    monkeypatch.chdir(project)
    assert len(all_runs()) == 1
    keep_on(["later.png"], "later")
    monkeypatch.chdir(here)
    keep_on(["unrelated.png"])
    for flags in (("--results", "project/results"), ("--work-dir", "project")):
        assert "later test: 1 of 1" in command("overlap", listing("later.png"), *flags, fails=True)
    shutil.copytree(project / "results", here / "moved")
    for folder in ("moved", "gone"):
        assert "--work-dir" in command("overlap", "train.txt", "--results", folder, fails=True)


@pytest.mark.parametrize(
    "training_list",
    [
        "9\n25\n",
        "[25, 9]",
        "coco/train2017/000000000009.jpg\r\n",
        "file,words\nCOCO_train2014_000000000009.jpg,30\n",
        '{"annotations": [{"id": 30, "image_id": 9, "bbox": [30, 30, 30, 30]}]}',
    ],
)
def test_a_training_list_may_name_coco_images_in_any_way(here, training_list):
    names = [f"COCO_train2014_{number:012}.jpg" for number in (9, 30)]
    keep_on(names)
    assert refeval.overlap(listing(training_list)).shared[0] == names[:1]


def test_the_scores_on_seen_and_unseen_images_and_the_export(forty, command):
    keep_run("leaky", forty(), right_when(lambda n: n < 16))
    printed = command(
        "overlap", listing(*(f"{n}.png" for n in range(10))), "--export", "seen.txt", fails=True
    )
    assert ["leaky", "custom", "test", "ACC@0.5", "100.0", "10", "20.0", "30"] in map(
        str.split, printed.split("\n")
    )
    assert refeval.table(exclude="seen.txt").iloc[0, 1] == pytest.approx(20)
    for taken in ("train.txt", "forty.jsonl"):
        assert "left as it is" in command("overlap", "train.txt", "--export", taken, fails=True)
    command("overlap", listing("other.png"), "--export", "seen.txt")
    assert refeval.table(exclude="seen.txt").iloc[0, 1] == pytest.approx(40)


@pytest.mark.parametrize(
    "rows",
    [
        [{"images": [{"bytes": b"x", "path": "train2017/000000000009.jpg"}], "step": 30}],
        [{"prompt": [{"content": "find 30"}], "extra_info": {"image_id": 9, "index": 30}}],
        [{"id": 9}],
    ],
)
def test_a_parquet_file_and_a_folder_of_them(here, rows):
    names = [f"COCO_train2014_{number:012}.jpg" for number in (9, 30)]
    keep_on(names)
    (here / "shards/a").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows), "shards/a/train.parquet")
    for path in ("shards/a/train.parquet", "shards"):
        assert refeval.overlap(path).shared[0] == names[:1]


def test_an_image_is_known_by_its_name_or_its_bytes(here):
    write(here / "toy/test.jsonl", toy_rows(here / "toy", 3))
    keep_run("ours", split_of("custom", "toy/test.jsonl"), ALWAYS)
    (here / "train/deep").mkdir(parents=True)
    shutil.copy("toy/image-0.png", "train/deep/renamed.PNG")
    (here / "train/image-2.png").write_bytes(b"resized")
    assert refeval.overlap("train").shared[0] == ["image-0.png", "image-2.png"]

    for content, shared in (((here / "toy/image-1.png").read_bytes(), ["image-1.png"]), (b"other", [])):
        pq.write_table(pa.Table.from_pylist([{"images": [{"bytes": content}]}]), "train.parquet")
        (row,) = refeval.overlap("train.parquet").to_dict("records")
        assert (row["shared"], row["clear"]) == (shared, False)

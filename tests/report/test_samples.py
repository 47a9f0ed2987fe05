"""`refeval samples`, its exports, and the viewer's server."""

import contextlib
import csv
import hashlib
import http.client
import json
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO

import refeval
from refeval.backends import model_entry
from refeval.benchmarks.prepare import prepare_split
from refeval.cli import main
from refeval.core.records import Answer
from refeval.inference.requests import render_requests
from support import sources
from support.kept import keep_run, right_when
from support.project import REFEVAL, Project
from support.scoring import split_of
from support.showcase import BOXES, MISLABELLED, WITHOUT_IMAGE
from support.toy import sloppy_reply


def ids(project, **query):
    return [int(found) for found in refeval.samples(project=project, split="boxes", **query).id]


def get(viewer, path, host=None, **parameters):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(viewer.url).netloc)) as connection:
        address = f"{urlsplit(viewer.url).path.rstrip('/')}{path}?{urlencode(parameters)}"
        connection.request("GET", address, headers={"Host": host} if host else {})
        response = connection.getresponse()
        response.body = response.read()
        return response


def test_each_filter_selects_the_samples_that_were_made_so(showcase):
    assert ids(showcase, wrong="ours") == sorted([*range(0, 48, 6), MISLABELLED])
    assert ids(showcase, model="ours", outcome="wrong object") == [MISLABELLED]
    assert ids(showcase, right="ours", wrong="thinker") == [n for n in range(0, 48, 4) if n % 6]
    assert ids(showcase, right=["ours", "step-8"], wrong=["thinker", "weak"]) == [4, 20, 28, 44]
    assert ids(showcase, all_wrong=True) == [0, MISLABELLED]
    assert ids(showcase, model="ours", min_iou=0.3, max_iou=0.4) == list(range(0, 48, 6))
    assert ids(showcase, model="ours", sort="iou", limit=1) == [MISLABELLED]
    assert ids(showcase, group="green", search="$(TRUE)", model="ours") == []
    assert ids(showcase, search="$(TRUE)", model="ours") == [4]
    assert len(ids(showcase, search="🤔 it might be at [1, 2")) == 48
    assert ids(showcase, search="\\input{", model="ours") == [2]
    assert ids(showcase, id="4,7") == ids(showcase, id=4) + ids(showcase, id=7) != []
    assert (ids(showcase, image="image-1.png"), ids(showcase, image="e-23"), ids(showcase, id=5)) == (
        [2, 3],
        [46, 47],
        [5],
    )


def test_a_gap_is_a_mistake_but_no_disagreement(showcase):
    assert set(range(30, 48)) < set(ids(showcase, wrong="gaps"))
    for other in ("gaps", "limited"):
        compared = refeval.compare("ours", other, project=showcase, split="boxes").iloc[0]
        assert len(ids(showcase, right="ours", wrong=other)) == compared.only_a > 0
        assert len(ids(showcase, right=other, wrong="ours")) == compared.only_b


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"wrong": "our"}, "Did you mean 'ours'"),
        ({"outcome": "lose box"}, "Did you mean 'loose box'"),
        ({"group": "gren"}, "Did you mean 'green'"),
        ({"min_iou": 50}, "between 0 and 1"),
        ({"export": "hard.xlsx"}, "must end in .jsonl or .json"),
        ({"export": "data/boxes.jsonl"}, "is the source of"),
        ({"export": "none.jsonl", "id": "none"}, "nothing to export"),
    ],
)
def test_a_mistake_in_a_query_is_named(showcase, monkeypatch, query, words):
    monkeypatch.chdir(showcase)
    with pytest.raises(refeval.UserError, match=words):
        refeval.samples(**query)


def test_the_command_prints_json_or_a_table(showcase, capsys):
    assert (
        main(["samples", "--work-dir", str(showcase), "--right", "ours", "--wrong", "thinker", "--json"]) == 0
    )
    first = json.loads(capsys.readouterr().out)[1]
    assert (first["id"], first["image"], first["expression"]) == ("8", "image-4.png", "the red one")
    assert first["answers"]["thinker"]["reasoning"] == "I weighed sample 8."
    assert main(["samples", "--work-dir", str(showcase), "--wrong", "thinker", "--limit", "2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].endswith("loose box, IoU 0.333")
    assert lines[-1].startswith("2 of 13 samples")


def request_keys(split):
    model = model_entry("openai", name="m", model="m", api_url="http://localhost/v1", family="qwen3-vl")
    prepared = prepare_split(split)
    options = {
        "cache": Path("resources"),
        "multi_target": prepared.summary.multi_target,
        "setup": split.setup,
    }
    return {r.id: r.key for r in render_requests(model, prepared.samples, split.task, **options)}


def truths(split):
    return {s.id: (s.boxes, s.mask, s.absent, s.groups, s.references) for s in prepare_split(split).samples}


@pytest.mark.parametrize(
    ("split", "task", "chosen"),
    [
        ("boxes", "bbox_rec", {"all_wrong": True}),
        ("several", "bbox_rec", {"id": 2}),
        ("masks", "mask", {}),
        ("screen", "point", {}),
        ("captions", "bbox", {}),
    ],
)
def test_an_export_has_the_same_truth_and_makes_the_same_requests(
    showcase, tmp_path, monkeypatch, split, task, chosen
):
    monkeypatch.chdir(shutil.copytree(showcase, tmp_path / "copy"))
    exported = refeval.samples(split=split, export="subsets/hard.jsonl", **chosen)
    shutil.copy("data/image-0.png", "data/image-23.png")
    old, new = (
        split_of("custom", f"data/{split}.jsonl", split, task),
        split_of("custom", "subsets/hard.jsonl", task=task),
    )
    assert list(truths(new)) == list(exported.id)
    assert truths(new).items() <= truths(old).items()
    assert request_keys(new).items() <= request_keys(old).items()


def test_an_export_of_a_public_benchmark_keeps_its_spaces_and_its_stored_pixels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources.flat(tmp_path / "data")
    sources.write_images(tmp_path / "images")
    for path in (tmp_path / "images").glob("*.jpg"):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 3
        Image.open(path).copy().save(path, exif=exif)
    (rows,) = (tmp_path / "data").glob("*.json*")
    rows.write_text(rows.read_text().replace("the ", "the  "))
    split = split_of("refcoco", "data", "val", images="images")
    assert any("  " in sample.expression for sample in prepare_split(split).samples)
    keep_run("ours", split, right_when(lambda n: n % 2))
    refeval.samples(wrong="ours", export="hard.json")
    again = request_keys(split_of("custom", "hard.json"))
    assert len(again) == 9
    assert again.items() <= request_keys(split).items()


@pytest.mark.parametrize(
    ("name", "split", "task"),
    [
        ("grefcoco", "val", "bbox_rec"),
        ("grefcoco", "val", "mask"),
        ("gseval", None, "mask"),
        ("humanref", None, "bbox_rec"),
        ("screenspot", None, "point"),
        ("refcocom", "val", "mask"),
    ],
)
def test_any_benchmarks_export_repeats_its_requests(tmp_path, monkeypatch, name, split, task):
    monkeypatch.chdir(tmp_path)
    old = split_of(name, getattr(sources, name)(tmp_path / "data"), split, task)
    keep_run("ours", old, lambda *_: Answer(text="[1, 1, 5, 5]"))
    refeval.samples(export="all.jsonl")
    assert request_keys(split_of("custom", "all.jsonl", task=task)) == request_keys(old)


def test_an_export_says_where_it_cannot_be_asked_as_before(toy, caplog):
    rows = sources.read(Path(toy["source"]))
    several = sources.write(Path("toy/several.jsonl"), [{**rows[0], "boxes": []}, rows[1]])
    for split in (split_of("custom", toy["source"]), split_of("custom", several, "several")):
        keep_run("ours", split, lambda *_: Answer(text="[1, 1, 5, 5]"))
    Path("toy", rows[0]["image"]).unlink()
    refeval.samples(export="all.jsonl")
    assert "some samples are asked anew" in caplog.text
    assert "1 of its 6 images are not at hand" in caplog.text
    assert len({row["id"] for row in sources.read(Path("all.jsonl"))}) == 14


@pytest.mark.slow
def test_an_export_is_evaluated_again_without_a_request(project, toy, server):
    server.reply = sloppy_reply
    evaluate = (
        "eval",
        "--model",
        "m",
        "--api-url",
        server.entry()["api_url"],
        "--datasets",
        "custom",
        "--source",
    )
    project.refeval(*evaluate, toy["source"])
    project.refeval("samples", "--wrong", "m", "--export", "hard.jsonl")
    asked = len(server.asked)
    project.refeval(*evaluate, "hard.jsonl", "--spot-check", 0)
    assert len(server.asked) == asked
    assert project.scores()["ACC@0.5"] == 0
    with (project / "results/scores.csv").open() as file:
        assert int(next(csv.DictReader(file))["n"]) == len(sources.read(project / "hard.jsonl")) > 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_pycocotools_reads_the_coco_export(showcase, tmp_path):
    refeval.samples("ours", "thinker", project=showcase, id=0, export=tmp_path / "x.coco.json")
    coco = COCO(tmp_path / "x.coco.json")
    assert [category["name"] for category in coco.cats.values()] == ["truth", "ours", "thinker"]
    assert {image["file_name"] for image in coco.imgs.values()} == {"image-0.png", "screen.png"}
    annotations = list(coco.anns.values())
    x1, y1, x2, y2 = sources.read(showcase / "data/boxes.jsonl")[0]["boxes"][0]
    assert annotations[0]["bbox"] == [x1, y1, x2 - x1, y2 - y1]
    assert annotations[2]["attributes"]["reasoning"] == "I weighed sample 0."
    frame = next(annotation for annotation in annotations if annotation["segmentation"])
    assert coco.annToMask(frame).sum() == (x2 - x1) * (y2 - y1) - (x2 - x1 - 8) * (y2 - y1 - 8)
    assert [annotation["keypoints"] for annotation in annotations if annotation["num_keypoints"]] == [
        [3010, 1510, 2]
    ]


def test_the_server_answers_only_to_loopback_names_on_any_port(viewer):
    assert urlsplit(viewer.url).hostname == "127.0.0.1"
    for host, status in (
        ("localhost:9999", 200),
        ("[::1]:1", 200),
        ("example.test", 403),
        ("localhost.example.test", 403),
    ):
        assert get(viewer, "/", host).status == status
    assert (
        get(viewer, "/")
        .getheader("Content-Security-Policy")
        .startswith("default-src 'none'; script-src 'self';")
    )


def test_the_server_gives_only_the_runs_images_and_changes_nothing(viewer, showcase):
    def state():
        return {
            path: hashlib.sha256(path.read_bytes()).digest() for path in showcase.rglob("*") if path.is_file()
        }

    before = state()
    assert (
        get(viewer, "/image", **{"in": BOXES, "sample": 0}).body
        == (showcase / "data/image-0.png").read_bytes()
    )
    assert get(viewer, "/export", format="coco").status == 200
    for path in ("/data/boxes.jsonl", "/static/../server.py", "/static/"):
        assert get(viewer, path).status == 404
    for parameters in ({"sample": "../boxes.jsonl"}, {"sample": WITHOUT_IMAGE}, {"sample": 0, "side": "x"}):
        assert get(viewer, "/image", **{"in": BOXES}, **parameters).status == 400
    assert state() == before


def test_view_prints_its_url_first_and_a_taken_port_is_named(showcase):
    command = [*REFEVAL, "view", "--port", "0", "--no-browser"]
    options = {"cwd": showcase, "env": Project(showcase).environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            port = urlsplit(process.stdout.readline().strip()).port
            socket.create_connection(("127.0.0.1", port)).close()
            with pytest.raises(refeval.UserError, match=f"Port {port} cannot be used"):
                refeval.view(project=showcase, port=port, browser=False)
        finally:
            process.terminate()


def test_every_disagreement_of_two_real_models_is_reached(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, names = shared / "data/refcoco", ("qwen2.5-vl-7b", "internvl2.5-8b")
    for name in names:
        path = data / f"answers/{name}.refcoco_testA.jsonl"
        refeval.score("refcoco", path, split="testA", source=data / "annotations", name=name)
    compared = refeval.compare(*names).iloc[0]
    assert (compared.only_a, compared.only_b) == (120, 90)
    with refeval.view(port=0, browser=False) as viewer:
        for (right, wrong), count in ((names, 120), (names[::-1], 90)):
            pages = (
                get(viewer, "/api/samples", right=right, wrong=wrong, start=n, count=40)
                for n in (0, 40, 80, 120)
            )
            reached = [sample["id"] for page in pages for sample in json.loads(page.body)["samples"]]
            assert len(set(reached)) == count
            assert reached == list(refeval.samples(right=right, wrong=wrong).id)
    text = refeval.report().read_text().partition('<template id="data">')[2].partition("</template>")[0]
    held = [sample["answers"] for sample in json.loads(text)["splits"][0]["held"].values()]
    assert sum((a["outcome"] == "hit") != (b["outcome"] == "hit") for a, b in held) == 210

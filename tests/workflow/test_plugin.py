"""tests/plugin, installed by pip, adds one part of each kind with no edit to refeval."""

import json
import os
import shutil
import sys

import pytest
from PIL import Image

import refeval
from support.needs import CHECKOUT
from support.project import Project

PLUGIN = CHECKOUT / "tests/plugin"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", folder / "site"]
    Project(folder).command(sys.executable, "-m", "pip", "install", *options, PLUGIN)
    return folder / "site"


@pytest.fixture
def with_plugin(project, installed):
    site = shutil.copytree(installed, project / "site")
    project.environment["PYTHONPATH"] += os.pathsep + str(site)
    (project / "signs/photos").mkdir(parents=True)
    for name, box in (("a.png", (20, 10, 60, 50)), ("b.png", (100, 40, 180, 70))):
        image = Image.new("RGB", (200, 100), "white")
        image.paste("black", box)
        image.save(project / "signs/photos" / name)
    (project / "signs/test.csv").write_text(
        "photo,sign,x,y,w,h\na.png,stop,20,10,40,40\nb.png,exit,100,40,90,30"
    )
    (project / "config").mkdir()
    shutil.copy(PLUGIN / "config.yaml", project / "config")
    return project


@pytest.mark.slow
def test_its_parts_run_through_snakemake_and_a_new_version_scores_again(with_plugin):
    project = with_plugin
    assert "family percent-yx, guessed from 'sign-finder-1'" in project.snakemake().output
    assert (project.scores()["ACC@0.5"], project.scores()["ACC@0.95"]) == (1, 0.5)
    assert refeval.load_results(project / "results").runs[0].headline == "ACC@0.95"
    assert '"refeval-signs": "1.0"' in (project / "results/provenance.json").read_text()
    assert "Nothing to be done" in project.snakemake("--dry-run").output

    (metadata,) = project.folder.glob("site/*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("Version: 1.0", "Version: 1.1"))
    assert "score_boxes" in project.snakemake("--dry-run").output


def test_its_keys_are_checked_as_ours_are(with_plugin):
    config = with_plugin / "config/config.yaml"
    config.write_text(config.read_text().replace("threshold: 100", "threshold: 300"))
    said = with_plugin.snakemake("--dry-run", fails=True).output
    assert "config.yaml, line 5: models[0].threshold: must be 255 or less, not 300." in said


def test_its_keys_are_flags_of_eval(with_plugin):
    command = ["eval", "--backend", "dark-pixels", "--model", "m", "--datasets", "signs", "--source", "signs"]
    estimate = with_plugin.refeval(*command, "--threshold", 100, "--dry-run", "--json").stdout
    assert json.loads(estimate)["requests"] == 2
    for flags in (["--threshold", 300], ["--set", "threshold=300"]):
        assert "threshold: must be 255 or less" in with_plugin.refeval(*command, *flags, fails=True).stderr


def test_its_strategy_asks_on_crops_and_a_bundle_verifies_it(with_plugin, server):
    """The model sees only in an image that is not too wide."""

    def reply(asked):
        image = asked.image
        box = image.convert("L").point(lambda brightness: brightness < 128).getbbox()
        return json.dumps(box) if box and image.width <= 100 else "There is none."

    server.reply = reply
    command = [
        "eval",
        "--model",
        "m",
        "--api-url",
        server.url,
        "--family",
        "generic-pixel",
        "--spot-check",
        0,
    ]
    command += ["--datasets", "signs", "--source", "signs", "--strategy"]
    assert "strips fixed 2 samples" in with_plugin.refeval(*command, "strips").stdout
    assert (with_plugin.scores()["ACC@0.5"], len(server.asked)) == (1, 2 + 3)
    with_plugin.refeval("bundle", "runs.zip")
    assert "reproduced" in with_plugin.refeval("verify", "runs.zip").stdout
    said = with_plugin.refeval(*command, "{name: strips, count: 1}", fails=True).stderr
    assert "strategy.count: must be 2 or more" in said


def test_a_broken_plugin_stops_only_what_names_it(with_plugin):
    (with_plugin / "site/refeval_signs/__init__.py").write_text("import not_installed")
    (with_plugin / "p.jsonl").write_text('{"id": 0, "boxes": [[1, 2, 3, 4]]}')
    (with_plugin / "own.jsonl").write_text('{"image": "a.png", "expression": "it", "boxes": [[1, 2, 3, 5]]}')
    score = ("score", "--predictions", "p.jsonl", "--benchmark")
    assert "1 ok" in with_plugin.refeval(*score, "custom", "--source", "own.jsonl").stdout
    said = with_plugin.refeval(*score, "signs", "--source", "signs", fails=True).output
    assert "refeval-signs adds 'signs'" in said
    assert "No module named 'not_installed'" in said


@pytest.mark.parametrize(
    "name",
    [
        "pyproject.toml",
        "config.yaml",
        *(f"src/refeval_signs/{name}.py" for name in ("__init__", "work", "strategy")),
    ],
)
def test_the_manual_shows_it_as_it_is(name):
    assert (PLUGIN / name).read_text() in (CHECKOUT / "docs/extending.md").read_text()

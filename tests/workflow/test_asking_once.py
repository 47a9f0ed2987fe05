"""An answer is bought once: what may change without a new request, and what must ask again."""

import shutil

import pytest
from PIL import Image

from support.asking import ask
from support.chat_server import serving
from support.needs import CHECKOUT
from support.project import SNAKEMAKE
from support.toy import sloppy_reply


@pytest.fixture
def finished(project, server, toy):
    server.reply = sloppy_reply
    output = project.configure([server.entry()], [toy]).snakemake().output
    assert len(server.asked) == 12
    assert "12 requests to make, 0 stored answers reused" in output
    return project


@pytest.mark.slow
def test_running_again_in_any_way_asks_nothing(finished, server, toy):
    scores = finished / "results/scores.csv"
    first = scores.read_bytes()
    assert "Nothing to be done" in finished.snakemake().output

    output = finished.snakemake("--forceall").output
    assert f"0 requests to make, 12 stored answers reused (from {server.url}, 2" in output
    assert scores.read_bytes() == first

    for folder in ("results", "resources", ".snakemake"):
        shutil.rmtree(finished / folder)
    finished.configure([server.entry(concurrency=5, retries=1, timeout=9)], [toy], shards=3).snakemake()
    assert scores.read_bytes() == first
    assert len(server.asked) == 12


@pytest.mark.slow
def test_another_name_port_or_reading_asks_nothing(finished, server, toy):
    before = finished.scores()
    with serving() as moved:
        models = [moved.entry(name="renamed"), moved.entry(name="swapped", read_as={"order": "yx"})]
        finished.configure(models, [toy]).snakemake()
    assert (len(server.asked), len(moved.asked)) == (12, 0)
    assert finished.scores(model="renamed") == before
    assert finished.scores(model="swapped")["IoU"] < before["IoU"] / 2


@pytest.mark.slow
def test_a_new_install_with_a_parser_or_metric_fix_scores_again_and_asks_nothing(finished, server, tmp_path):
    install = tmp_path / "install"
    for name in ("workflow", "config", "envs", "profiles"):
        shutil.copytree(CHECKOUT / name, install / name, ignore=shutil.ignore_patterns("__pycache__"))
    snakefile = shutil.copy(CHECKOUT / "Snakefile", install)
    command = [snakefile if part.endswith("Snakefile") else part for part in SNAKEMAKE]

    def run_with(path, old, new):
        file = install / "workflow/refeval" / path
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        finished.command(*command)

    run_with("version.py", '__version__ = "', '__version__ = "9')
    assert "version:9" in (finished / "results/scores.csv").read_text()
    run_with("metrics/boxes.py", "(0.1, 0.3,", "(0.1, 0.2, 0.3,")
    assert finished.scores()["ACC@0.2"] > 0
    run_with("parsing/parser.py", "Prediction:\n        if answer is None:", "Prediction:\n        if True:")
    assert finished.scores()["IoU"] == 0
    assert len(server.asked) == 12


@pytest.mark.slow
def test_a_larger_limit_asks_only_for_the_rest(project, server, toy):
    project.configure([server.entry()], [toy], limit=5).snakemake()
    assert len(server.asked) == 5
    assert "n:5/12|partial" in (project / "results/scores.csv").read_text()
    project.snakemake("--config", "limit=9")
    assert len(server.asked) == 9


@pytest.mark.slow
def test_the_workflow_notices_a_changed_image_or_setting(finished, server, toy):
    with Image.open(finished / "toy/image-0.png") as image:
        image.putpixel((image.width - 1, 0), (250, 250, 250))
        image.save(finished / "toy/image-0.png")
    finished.snakemake()
    assert len(server.asked) == 12 + 2
    finished.configure([server.entry(revision="step-2")], [toy]).snakemake()
    assert len(server.asked) == 14 + 12
    finished.configure([server.entry(revision="step-2", prompt="Find {expression} now")], [toy]).snakemake()
    assert len(server.asked) == 26 + 12


@pytest.mark.parametrize(
    "change",
    [
        {"model": "other"},
        {"revision": "step-2"},
        {"prompt": "Where is {expression}?"},
        {"family": "internvl"},
        {"system_prompt": "Be brief."},
        {"generation": {"temperature": 0.7}},
        {"generation": {"max_tokens": 50}},
        {"extra_body": {"top_k": 1}},
    ],
    ids=str,
)
def test_what_can_change_an_answer_asks_again_and_keeps_the_old_answers(server, toy, change):
    for keys, total in (({}, 12), (change, 24), ({}, 24)):
        ask(server.entry(**keys), toy)
        assert len(server.asked) == total


def test_a_default_spelled_out_asks_nothing(server, toy):
    ask(server.entry(), toy)
    ask(server.entry(family="generic-unit", generation={"max_tokens": 1024.0, "temperature": 0.0}), toy)
    assert len(server.asked) == 12


@pytest.mark.slow
def test_a_users_function_is_asked_again_when_its_code_changes_and_else_not_loaded(project, toy):
    (project / "own.py").write_text(
        "from helper import BOX\n"
        "def note(event):\n    print(event, file=open('events', 'a'))\n"
        "note('load')\n"
        "def locate(image, expression):\n    note('call')\n    return BOX\n"
    )
    (project / "helper.py").write_text("BOX = [0, 0, 30, 60]\n")
    model = {"name": "own", "backend": "python", "model": "own:locate", "spot_check": 0}
    project.configure([model], [toy]).snakemake()
    once, before = ["load"] + ["call"] * 12, project.scores()

    project.snakemake("--forcerun", "ask_local_model")
    assert (project / "events").read_text().split() == once

    (project / "helper.py").write_text("BOX = [0, 0, 50, 60]\n")
    project.snakemake()
    assert (project / "events").read_text().split() == once * 2
    assert project.scores() != before

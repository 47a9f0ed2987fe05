"""docs/recipes.md, run by a shell as it is written.

Only two things are changed: the server's address is the test server's, and the public benchmarks come from
small local sources.
"""

import csv
import io
import json
import random
import re
import shlex
import subprocess
import urllib.request

import pytest
from PIL import Image

from support import made_sources, sources
from support.chat_server import serving
from support.kept import EIGHT_SPLITS
from support.needs import CHECKOUT
from support.project import REFEVAL, Project
from support.sources import write
from support.toy import exact_reply, find_colour, toy_rows

pytestmark = pytest.mark.slow

_, *PARTS = re.split(r"^##? (.*)\n", (CHECKOUT / "docs/recipes.md").read_text(), flags=re.MULTILINE)
SECTIONS = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
# `view` serves until it is stopped, so the test starts it by itself.
VIEW = "refeval view\n"


def block(title, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", SECTIONS[title], re.DOTALL | re.MULTILINE))


def write_screens(folder):
    """One row for each split of three benchmarks, on a screen whose target is red."""
    for build in (made_sources.screenspot_pro, made_sources.ui_vision, made_sources.mmbench_gui):
        build(folder, 1)
    screen = Image.new("RGB", made_sources.SIZE, "white")
    screen.paste("red", made_sources.box_of(0))
    (folder / "offline_images/os_mac").mkdir(parents=True)
    for path in (*folder.glob("images/*/*.png"), folder / "offline_images/os_mac/screen.png"):
        screen.save(path)


def click(image):
    """Too far right by a share of the image's width: that misses on a whole screen, and hits on a crop."""
    x1, y1, x2, y2 = find_colour(image, "the red one")
    return str([round(500 * (x1 + x2) / image.width) + 170, round(500 * (y1 + y2) / image.height)])


def reply(asked):
    """`base` misses what is green, `tuned` the red of wide images, and a sampled model anything by chance."""
    if "thing 0" in asked.prompt:
        return click(asked.image)
    if "item:" in asked.prompt:
        return str([round(1000 * number) + 3 for number in json.loads(sources.truthful(asked))[0]])
    if "the red one" not in asked.prompt and "the green one" not in asked.prompt:
        return "[0, 0, 9, 9]"
    if len(asked.image.getcolors()) == 1:
        return "[0, 0, 9, 9]"
    misses = {
        "seed-1": "red" in asked.prompt and asked.image.width > 185,
        "base": "green" in asked.prompt,
        "tuned": "red" in asked.prompt and asked.image.width > 185,
    }.get(asked.body["model"], False)
    misses |= bool(asked.body.get("temperature")) and random.Random(asked.number).random() < 0.4
    return str([0, 0, 9, 9] if misses else [round(1000 * n) + 3 for n in json.loads(exact_reply(asked))])


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """The project after all recipes, with what each `printed` and how many requests it `made`."""
    project = Project(tmp_path_factory.mktemp("week"))
    write(project / "data/test.jsonl", toy_rows(project / "data", 12))
    for name, split in EIGHT_SPLITS:
        sources.flat(project / "coco", f"{name}_{split}")
    write_screens(project / "screens")
    project.printed, project.made = {}, {}
    with serving() as server:
        server.reply = reply

        def local(text):
            text = text.replace("http://localhost:8000/v1", server.url)
            text = text.replace(" mmbench-gui", f" mmbench-gui --source {project / 'screens'}")
            return text.replace(" refcoco+ refcocog\n", " refcoco+ refcocog --source coco\n")

        (project / "sweep.yaml").write_text(
            local(block("Sweep settings, and repeat a sampled model", "yaml"))
        )
        start = f'refeval() {{ {shlex.join(REFEVAL)} "$@"; }}\n' + block("Recipes", "sh")
        for title in list(SECTIONS)[1:]:
            before, script = len(server.asked), local(start + block(title, "sh").replace(VIEW, ""))
            project.printed[title] = project.command("bash", "-euc", script).output
            project.made[title] = len(server.asked) - before
    return project


def test_results_add_up(week):
    printed = week.printed["Add results up, and compare"]
    assert re.search(r"^base +50\.0.*\ntuned +\d\d\.\d$", printed, re.MULTILINE)
    assert "green +100.0 (n 12)" in printed


def test_error_analysis(week):
    hard = list(map(json.loads, (week / "hard.jsonl").read_text().splitlines()))
    assert {row["expression"] for row in hard} == {"the red one"}
    assert f"\n{len(hard)} samples." in week.printed["Find out what got worse"]
    assert Project(week / "hard").scores()["ACC@0.5"] == 1

    assert VIEW in block("Find out what got worse", "sh")
    options = {"cwd": week.folder, "env": week.environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*REFEVAL, "view", "--no-browser", "--port", "0"], **options) as viewer:
        try:
            url = re.search(r"http://127\.0\.0\.1:\S+", viewer.stdout.readline())[0]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert b"<html" in page.read()
        finally:
            viewer.terminate()


def test_seeds(week):
    printed = week.printed["Test a gain over three seeds"]
    assert re.search(r"^ours +9\d\.\d +\+/-\d", printed, re.MULTILINE)
    assert re.search(r"\[\+\d+\.\d, \+\d+\.\d\].* A is higher", printed)


def test_helped_and_hurt(week):
    printed = week.printed["See where training helped and hurt"]
    assert re.search(r"^custom test, green +ACC@0.5 +100.0 +0.0 +\+100.0 ", printed, re.MULTILINE)
    assert (
        len(re.findall(r"^custom test(?:, red)? +ACC@0.5 +\S+ +100.0 +-\d.* 12$", printed, re.MULTILINE)) == 2
    )


def test_bad_labels_and_training_images(week):
    printed = week.printed["Score without bad labels, or without training images"]
    assert re.search(r"^base +47\.6 +excluded", printed, re.MULTILINE)  # 10 of the 21 that are left
    assert re.search(r"^base +custom test +ACC@0.5 +50.0 +4 +50.0 +20$", printed, re.MULTILINE)
    assert re.search(r"^custom test +ACC@0.5 .* 20 +10$", printed, re.MULTILINE)


def test_ablations(week):
    printed = week.printed["See whether it reads the expression"]
    rows = re.findall(r"^custom test +ACC@0.5 +\S+ +0.0 .* A is higher .* 24 +12$", printed, re.MULTILINE)
    assert len(rows) == 3
    assert "If they are not" not in printed  # a variant has its entry's weights


def test_checkpoints(week):
    printed = week.printed["Follow a training run"]
    history = csv.DictReader(io.StringIO(re.search(r"^series,.*\n(ours,.*\n)+", printed, re.MULTILINE)[0]))
    assert [row["step"] for row in history if row["metric"] == "ACC@0.5"] == ["500", "2000"]
    assert week.made["Follow a training run"] == 2 * 24


def test_sweeps_and_repeats(week):
    title = "Sweep settings, and repeat a sampled model"
    assert re.search(r"^tuned:sampled +\d+\.\d\S* +\+/-\d", week.printed[title], re.MULTILINE)
    assert week.made[title] == (1 + 3) * 24 + 16  # and the spot check


def test_cost_and_lists(week):
    title = "Know the cost, and see how far a run is"
    assert week.made[title] == 24
    assert "refcocog" in week.printed[title]
    # 24 answers of 100 tokens in and 10 out
    assert re.search(r"^hosted +custom .* finished .* 0\.0067 ", week.printed[title], re.MULTILINE)


def test_the_papers_table(week):
    assert "Their model & 91.5 & 93.8 & 87.2" in (week / "refcoco.tex").read_text()
    assert "& Avg." in (week / "table.tex").read_text()
    assert "& Avg." in (week / "results/exports/table.tex").read_text()
    assert re.search(r"RefCOCO/\+/g\nmodel +Avg\.\n.*\ntuned +100\.0", week.printed["Make the paper's table"])
    assert "unweighted mean" in " ".join((week / "methods.tex").read_text().split())
    assert week.scores(split="average") == {"ACC@0.5": 1}


def test_a_gui_papers_table(week):
    lines = (week / "gui.tex").read_text().splitlines()

    def scores(start):
        (line,) = (line for line in lines if re.match(start, line))
        return re.findall(r"\b\d+\.\d\b", line.partition("&")[2])

    # ScreenSpot-Pro, MMBench-GUI, and UI-Vision's three splits with their average
    assert scores(r"tuned(?!-)") == ["0.0"] * 6
    assert scores("tuned-zoom") == ["100.0"] * 6
    assert sorted(scores("MAI-UI-8B")) == ["40.7", "65.8", "88.8"]


def test_the_layout_of_screenspot_pro(week):
    assert "Model & Text & Avg. & Text & Avg." in (week / "screenspot-pro.tex").read_text()  # it has no icon


def test_figures(week):
    assert all((week / name).read_bytes().startswith(b"%PDF") for name in ("bars.pdf", "iou.pdf"))
    assert ">Step<" in (week / "history.svg").read_text()


def test_a_co_authors_check(week):
    assert "data:image/jpeg" in (week / "worst.html").read_text("utf-8")
    assert week.printed["Let a co-author check the numbers"].count(" imported\n") == 1 + 9
    assert week.printed["Let a co-author check the numbers"].count(" reproduced") == 1 + 9 + 1

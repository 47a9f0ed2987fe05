"""A project folder as a release left it: finished runs, a series, a stopped run and a bundle.

Its logs, exports and page are left out. Never make the folder again: a test that fails here means that
users would lose results, or pay for answers twice.
"""

import csv
import json
import shutil
from pathlib import Path

import pytest

import refeval
from support.project import Project
from support.toy import sloppy_reply

STORED = Path(__file__).parent / "project-1"
HEADLINES = {("ours", "bbox_rec"): 2 / 3, ("ours", "mask"): 0.5697455230914232, ("whole", "bbox_rec"): 0}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, server):
    """A copy, as the working folder, whose configs name the test's server."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))
    server.reply = sloppy_reply
    for path in (Path("config/config.yaml"), Path("stopped.yaml")):
        config = json.loads(path.read_text())
        config["models"][0]["api_url"] = server.url
        path.write_text(json.dumps(config))
    return Project(Path.cwd())


def records(table):
    return table.to_dict("records")


def headlines(rows):
    return {(row["model"], row["task"]): row["value"] for row in rows}


def runs(state):
    return [row for row in records(refeval.listing("runs")) if row["state"] == state]


def scores(folder):
    with (folder / "results/scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return {(row["model"], row["task"], row["group"], row["metric"]): float(row["value"]) for row in rows}


def test_its_runs_and_history_are_listed():
    assert headlines(runs("finished")) == pytest.approx(HEADLINES)
    assert [(row["model"], row["samples"], row["total"]) for row in runs("stopped")] == [("stopped", 2, 6)]
    history = [(row["series"], row["version"], row["task"]) for row in records(refeval.listing("history"))]
    assert history == [("training", "1", "bbox_rec"), ("training", "1", "mask")]


def test_its_results_open():
    table = refeval.load_results("results").table
    values = table.set_index(["model", "task", "group", "metric"])["value"].to_dict()
    assert values == pytest.approx(scores(STORED), abs=1e-6)


def test_its_runs_are_tabulated_and_compared():
    assert refeval.table(format="csv").splitlines()[1:] == ["ours,66.7,0.0,57.0,0.0", "whole,0.0,,,"]
    (row,) = records(refeval.compare("ours", "whole"))
    assert (row["n"], row["only_a"], row["only_b"]) == (6, 4, 0)


def test_its_samples_keep_their_answers():
    rows = records(refeval.samples("ours", task="bbox_rec"))
    assert [row["expression"] for row in rows] == ["the red one", "the green one"] * 3
    first = rows[0]["answers"]["ours"]
    assert first["answer"].startswith("[0.009231665504186854, ")
    assert first["values"]["IoU"] == pytest.approx(0.8114391667080074)


def test_its_report_is_written():
    refeval.report()
    page = Path("report.html").read_text("utf-8")
    assert "66.7" in page
    assert "the green one" in page


def test_its_bundle_is_reproduced():
    verdicts = records(refeval.verify("bundle.zip"))
    assert [row["state"] for row in verdicts] == ["reproduced"] * 3
    assert headlines(verdicts) == pytest.approx(HEADLINES)


def test_its_config_runs_again_with_only_a_spot_check(project, server):
    assert "the same weights as before" in project.refeval("run", "--cores", 2).output
    assert len(server.asked) == 6
    assert scores(project.folder) == pytest.approx(scores(STORED), abs=1e-6)
    assert headlines(runs("finished")) == pytest.approx(HEADLINES)
    assert len(refeval.listing("history")) == 2


def test_its_stopped_run_asks_only_for_the_rest(server):
    refeval.evaluate("stopped", server.url, "custom", source="toy/test.jsonl")
    assert len(server.asked) == 2 + 4  # the spot check, and the rest
    assert not runs("stopped")

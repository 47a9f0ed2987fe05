"""What a release stored must open in every later one.

Each folder here was written by the release that brought its format, from its own config. Never make
one again: a test that fails here means that users would lose answers or results.
"""

import json
import shutil
from pathlib import Path

import pytest

import refeval
from refeval.reports.history import charts
from support.asking import ask

STORED = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(Path("config.json").read_text())


@pytest.mark.parametrize("protocol", ["standard", "official", "evalscope", "lmms-eval"])
@pytest.mark.parametrize("task", ["bbox_rec", "bbox", "seg"])
def test_no_stored_answer_is_asked_again(stored, server, protocol, task):
    model, benchmark = (
        stored["models"][0] | {"api_url": server.url},
        stored["benchmarks"][0] | {"tasks": [task]},
    )
    answers = ask(model | {"spot_check": 0}, benchmark, protocol=protocol)
    assert [answer.text for answer in answers] == ["[0.25, 0.25, 0.75, 0.75]"] * 2
    assert not server.asked


def test_stored_answers_pass_a_spot_check_and_are_not_probed_for(stored, server):
    model, benchmark = stored["models"][0], stored["benchmarks"][0] | {"tasks": ["bbox_rec"]}
    result = refeval.evaluate(model["model"], server.url, [benchmark])
    assert (result.metrics["IoU"], len(server.asked)) == (0.75, 2)
    assert not any("found_revision" in run.read_text() for run in Path("kept-runs").glob("runs/*/*/run.json"))


def test_results_and_history_open(stored):
    result = refeval.load_results("results")
    assert (result.metrics["IoU"], result.counts["ok"]) == (0.75, 2)
    (chart,) = charts(Path("answers/history"))
    assert [version.score.value for version in chart.series["ours"]] == [1]


def test_newer_results_are_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"format": 99}')
    with pytest.raises(refeval.UserError, match="newer refeval"):
        refeval.load_results(tmp_path)

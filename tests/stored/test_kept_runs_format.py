"""Kept runs as a release stored them, and a whole project from before runs were kept.

Never make these folders again: a test that fails here means that users would lose results.
"""

import json
import shutil
from pathlib import Path

import pytest

from refeval.store.query import all_runs, find_runs
from refeval.store.runs import KEPT_FORMAT

HERE = Path(__file__).parent
KEPT = [f"kept-runs-{version}" for version in range(1, KEPT_FORMAT + 1)]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(HERE / name, tmp_path / name))


@pytest.mark.parametrize("name", [*KEPT, "project-without-kept-runs"])
def test_a_stored_run_opens_whole_and_outlives_results(enter, name):
    enter(name)
    find_runs()
    shutil.rmtree("results", ignore_errors=True)
    (run,) = find_runs()
    assert (run.result.model, run.result.score().value, run.result.counts["ok"]) == ("own", 1, 2)
    cases = list(run.cases())
    assert [case.sample.expression for case in cases] == ["the middle", "half of the middle"]
    assert [case.answer.text for case in cases] == ["[0.25, 0.25, 0.75, 0.75]"] * 2
    assert [case.prediction.boxes for case in cases] == [((4, 2, 12, 6),)] * 2
    assert [case.result.values["IoU"] for case in cases] == [1, 0.5]
    assert all(case.sample.expression in case.request.prompt for case in cases)


def test_old_scores_are_kept_though_their_samples_are_gone(enter):
    enter("format-1")
    (run,) = find_runs()
    assert (run.result.model, run.result.score().value) == ("served", 1)


def test_a_run_of_a_newer_format_is_named_and_not_misread(enter, caplog):
    enter(KEPT[-1])
    (path,) = Path().glob("kept-runs/runs/*/*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": KEPT_FORMAT + 1}))
    assert all_runs() == []
    assert "newer refeval" in caplog.text

"""Small inputs after public reports and files: each gives its score, or the true cause of a refusal."""

import json
import re
from pathlib import Path

import pytest

from refeval.cli import main

CASES = Path(__file__).parents[1] / "data/public-cases"


@pytest.mark.parametrize(
    "case", json.loads((CASES / "manifest.json").read_text()), ids=lambda case: case["name"]
)
def test_a_case_holds(case, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(CASES)
    status = main([*case["args"], "--cache", str(tmp_path)])
    printed, error = capsys.readouterr()
    if case["or_refusal"]:
        assert status == 1
        assert re.search(case["refusal_names"], error)
        return
    assert status == 0, error
    result = json.loads(printed)
    assert {name: result["metrics"][name] for name in case["expect"]} == pytest.approx(case["expect"])
    if "must_warn" in case:
        assert re.search(case["must_warn"], " ".join(result["warnings"]))

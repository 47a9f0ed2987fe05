"""RoboSpatial-Home, against its authors' script."""

import pytest

import refeval
from support import made_sources
from support.needs import DATA
from support.oracles import Scored
from support.sources import read

FOLDER = DATA / "robospatial-home"


@pytest.mark.parametrize(
    ("protocol", "rule", "hits"),
    [("standard", "mask, first point", 32), ("official", "mask, first two points (current)", 42)],
)
def test_it_equals_its_authors_script(protocol, rule, hits):
    scored = Scored("robospatial", FOLDER / "source", FOLDER / "results.json", protocol=protocol)
    digits = "".join(str(int(value)) for value in scored.values("Point_ACC").values())
    assert digits == read(FOLDER / "expected.json")[rule]["per_sample"][:60]
    assert scored.metrics["Point_ACC"] == pytest.approx(hits / 60)


def test_only_the_official_prompt_keeps_the_rows_own_format(tmp_path):
    source = made_sources.robospatial(tmp_path, 1)
    standard, official = (
        refeval.Evaluator("robospatial", source=source, family="qwen3-vl", protocol=protocol).prompt(0)
        for protocol in ("standard", "official")
    )
    assert standard.startswith("Pinpoint thing 0.\nPoint to what this asks for")
    assert official == "Pinpoint thing 0. Your answer should be formatted as tuples."

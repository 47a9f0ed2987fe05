"""The parser on hard cases, and on the answers of 16 real runs."""

import json

import pytest

import refeval
from refeval.families import get_family, guess_family
from refeval.parsing.answers import parse_answer
from support.needs import DATA, SHARED
from support.sources import write


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


CASES = [*read_lines(DATA / "cases/answers.jsonl"), *read_lines(DATA / "cases/conclusions.jsonl")]
MANIFEST = SHARED / "data/runs/manifest.json"
RUNS = json.loads(MANIFEST.read_text(encoding="utf-8")) if MANIFEST.exists() else []


def check(row, size):
    read = parse_answer(row["answer"], get_family(row["family"]), size, row["task"])
    assert read.status == row["status"], row["answer"]
    kind = "points" if row["task"] == "point" else "boxes"
    expected = [pytest.approx(tuple(shape), abs=1) for shape in row[kind]]
    assert list(getattr(read, kind)) == expected, row["answer"]


@pytest.mark.parametrize("row", CASES, ids=lambda row: row["case"])
def test_a_hard_case(row):
    check(row, tuple(row["size"]))


def test_real_answers_that_have_no_truth(shared):
    rows = read_lines(shared / "data/runs/syntax-only.jsonl")
    assert len(rows) == 56
    for row in rows:
        check(row, (row["width"], row["height"]))


def scored(shared, folder, run, **options):
    rows = read_lines(shared / "data/runs" / run["file"])
    answers = write(
        folder / "answers.jsonl", [{"id": row["id"], "answer": row.pop("answer")} for row in rows]
    )
    source = write(folder / "truth.jsonl", rows)
    return refeval.score("custom", answers, source=source, task=run["task"], **options)


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS, ids=lambda run: run["file"])
def test_a_real_run_gives_its_score(shared, tmp_path, run):
    is_cropped = "centre-cropped" in run["read_as"]
    family = {"base": "llava-1.5", "frame": "cropped"} if is_cropped else run["read_as"]
    result = scored(shared, tmp_path, run, family=family)
    assert result.metrics[run["metric"]] == pytest.approx(run["must_give"], abs=2 / run["n"])
    # Molmo often hit its token limit, and one of MAI-UI's thoughts never ends.
    if not run["file"].startswith(("molmo", "mai-ui-8b.screenspot-v2")):
        assert not [warning for warning in result.warnings if "cut off" in warning]


@pytest.mark.slow
@pytest.mark.parametrize(
    "run",
    [run for run in RUNS if run["file"].startswith(("gta1", "mai-ui", "ui-tars"))],
    ids=lambda run: run["file"],
)
def test_a_gui_model_needs_only_its_name(shared, tmp_path, run):
    result = scored(shared, tmp_path, run, family=guess_family(run["model"]))
    assert round(result.metrics[run["metric"]], 3) == round(run["must_give"], 3)
    assert [
        warning for warning in result.warnings if not warning.startswith("1 of 1,272 answers were cut")
    ] == []

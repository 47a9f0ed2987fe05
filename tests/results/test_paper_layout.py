"""The layouts that papers print, an average alone, and where a wide table is cut."""

import re

import pytest

import refeval
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.published import published_for, published_models
from support import made_sources
from support.kept import eight_splits, keep_run, right_when
from support.scoring import split_of
from support.sources import read, write

FIELDS = ("Dev", "Creative", "CAD", "Scientific", "Office", "OS")


@pytest.fixture
def screens(here):
    """Four rows a field, text and icon in turn. `ours` misses only the icons of the last four fields."""
    file = made_sources.screenspot_pro(here / "screens", 24) / "annotations/app_linux.json"
    write(file, [row | {"group": FIELDS[n // 4]} for n, row in enumerate(read(file))])
    keep_run("ours", split_of("screenspot-pro", "screens"), right_when(lambda n: n % 2 == 0 or n < 8))


def numbers(latex, start):
    (line,) = (line for line in latex.splitlines() if line.startswith(start))
    return re.findall(r"\d+\.\d(?![\d-])|--", re.sub(r"\\rlap\S+", "", line.partition("&")[2]))


def test_screenspot_pro_has_each_field_over_text_icon_and_their_average(screens, command):
    latex = command("table", "--layout", "paper", "--format", "tex", "--published", "UI-TARS-7B")
    assert latex.count(r"\begin{tabular}") == 1
    assert re.findall(r"multicolumn\{3\}\{c\}\{(\w+)", latex) == ["Development", *FIELDS[1:], "Overall"]
    assert "Model" + " & Text & Icon & Avg." * 7 in latex
    assert numbers(latex, "ours") == ["100.0"] * 6 + ["100.0", "0.0", "50.0"] * 4 + ["100.0", "33.3", "66.7"]
    assert numbers(latex, "UI-TARS") == ["--"] * 18 + ["47.8", "16.2", "35.7"]
    assert "Point_ACC" not in latex.replace("\\", "")


def test_a_narrow_table_has_no_mark_in_its_gaps(screens):
    keep_run("base", split_of("screenspot-pro", "screens"), right_when(lambda n: n % 4 == 0))
    latex = refeval.table(layout="paper", format="tex")
    assert r"\rlap" not in latex
    assert re.search(r"^base\$\^\{.*ddagger", latex, re.MULTILINE)


def test_the_paper_layout_is_scored_again_without_excluded_samples(screens, here):
    (here / "bad.txt").write_text("screenspot-pro/test/app_9\nscreenspot-pro/test/app_11\n")
    row = refeval.table(layout="paper", exclude="bad.txt").iloc[0]
    assert row["screenspot-pro test point Point_ACC CAD"] == 100
    assert row["screenspot-pro test point Point_ACC icon"] == pytest.approx(40)


def test_the_declared_groups_are_those_of_the_published_scores():
    scores = [score for name in published_models() for score in published_for(name)]
    for score in (score for score in scores if score.group != "all"):
        assert score.group in {column.group for column in BENCHMARKS[score.benchmark].paper_columns}


@pytest.mark.parametrize(
    ("name", "build", "first"),
    [
        ("mmbench-gui", made_sources.mmbench_gui, "os_mac basic"),
        ("venusbench-gd", made_sources.venusbench_gd, "element_grounding"),
        ("point-bench", made_sources.point_bench, "Point_ACC "),
    ],
)
def test_other_benchmarks_get_their_groups_and_end_on_the_headline(here, name, build, first):
    run = keep_run("ours", split_of(name, build(here / "source", 10)), lambda *_: None)
    columns = list(refeval.table(layout="paper").columns[1:-1])
    assert first in columns[0]
    assert columns[-1].endswith(run.result.headline)


def test_refcoco_is_laid_out_as_papers_do_already(paper):
    assert refeval.table(layout="paper", format="tex") == refeval.table(format="tex")


def test_an_average_can_be_shown_alone(paper):
    options = {"published": "Qwen2.5-VL-72B"}
    alone, whole = refeval.table(split="average", **options), refeval.table(**options)
    assert list(alone.iloc[:, 1]) == list(whole.iloc[:, 9])
    assert list(alone.columns[2:]) == ["notes"]
    assert r"{RefCOCO/+/g}" in refeval.table(split="average", format="tex")
    with pytest.raises(refeval.UserError, match="no model has an average"):
        refeval.table(split="average", benchmark="refcoco")


def test_a_published_row_without_any_of_the_scores_gets_dashes(paper, caplog):
    assert numbers(refeval.table(format="tex", published="MAI-UI-8B"), "MAI-UI") == ["--"] * 9
    assert "none of the table's columns has a published score" in caplog.text


@pytest.mark.parametrize("length", [10, 36])
def test_a_mixed_table_keeps_the_average_with_its_splits(screens, here, length):
    others = [split_of("custom", write(here / f"{n}.jsonl", [ROW]), label=f"ours-set-{n}") for n in range(4)]
    for split in (*eight_splits(here / "data", 2), *others):
        keep_run("W" * length, split, right_when(bool))
    tabulars = refeval.table(format="tex").split(r"\begin{tabular}")[1:]
    (block,) = (tabular for tabular in tabulars if "& Avg." in tabular)
    assert len(tabulars) > 1
    assert "val & testA & testB & val & testA & testB & val & test & Avg." in block
    assert "{ACC@0.5 of boxes}" in block


ROW = {"image": "a.png", "expression": "it", "boxes": [[1, 1, 9, 9]], "width": 20, "height": 20}

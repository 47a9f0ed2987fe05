"""report.html around its gallery, in a real browser."""

import base64
import json
import re
import shlex
import shutil

import pytest

import refeval
from refeval.cli import main
from refeval.core.locations import HISTORY
from refeval.core.records import Answer
from refeval.reports import gallery, history
from support import sources
from support.foreign_text import FOREIGN
from support.kept import eight_splits, keep_run, right_when
from support.needs import CHECKOUT
from support.scoring import split_of
from support.showcase import BOXES, FOREIGN_MODEL, box_model
from support.sources import write
from support.toy import toy_rows


def test_the_first_screen_has_the_table_the_warning_and_the_ranking(reported, open_page):
    page = open_page(reported / "results/report.html")
    assert page.locator("main section").first.get_attribute("id") == "scores"
    assert page.locator(".main .best a").all_inner_texts() == ["100.0", "100.0"]
    rows = [row.inner_text().split() for row in page.locator(".board tr").all()]
    assert (rows[0][:2], rows[1][:3]) == (["exact", "100.0"], ["copy", "not", "significant"])
    assert rows[2][0] == "sloppy"
    assert "significant" not in rows[2]
    assert "48 of 48 answers are unparsed" in page.inner_text("#warnings")
    assert page.locator(".board tr").first.bounding_box()["y"] < 800
    assert " ".join(FOREIGN) in page.inner_text(".main")


def test_the_copy_button_gives_the_exported_table(reported, open_page):
    page = open_page(reported / "results/report.html", permissions=["clipboard-read", "clipboard-write"])
    for label, name in (("LaTeX", "table.tex"), ("Markdown", "table.md")):
        page.get_by_label(f"Copy as {label}").click()
        page.get_by_label(f"Copy as {label}").get_by_text("Copied").wait_for()
        assert (
            page.evaluate("navigator.clipboard.readText()")
            == (reported / "results/exports" / name).read_text()
        )
    assert "exports/table.tex" in page.inner_text("#scores")


def test_a_lead_that_could_not_be_tested_says_so(showcase_report, open_page):
    board = open_page(showcase_report).locator(".board", has_text="custom screen")
    assert board.locator("tr").last.inner_text().split()[:2] == ["weak", "untested"]


def test_past_six_models_every_pair_still_has_its_count(showcase, showcase_report, open_page):
    page = open_page(showcase_report)
    assert page.locator("#disagreements .pairs").first.locator("tbody tr").count() == 7
    compared = refeval.compare("thinker", "gaps", project=showcase, split="boxes").iloc[0]
    count = page.locator('.matrix a[href$="right=thinker&wrong=gaps"]')
    assert count.inner_text() == str(compared.only_a)
    count.click()
    page.locator("#shown", has_text=f"{compared.only_a} samples").wait_for()
    assert 0 <= page.locator("#gallery").bounding_box()["y"] < 400


def test_a_warning_tag_leads_to_its_own_warning_even_if_folded(toy, open_page):
    split = split_of("custom", toy["source"])
    for number in range(5):
        keep_run(f"model-{number}", split, lambda *_, number=number: Answer(text="x" * (number + 1)))
    page = open_page(refeval.report().absolute())
    page.locator(".main tr", has_text="model-4").get_by_text("warning").click()
    page.locator("#warnings details[open] li:focus").wait_for()
    assert page.inner_text("li:focus").startswith("model-4 on")


def test_printing_unfolds_the_panels(showcase_report, open_page):
    page = open_page(showcase_report)
    folded = page.locator("main details:not([open], .unprinted)")
    before = folded.count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert before > folded.count() == 0
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert folded.count() == before


def test_where_only_a_draw_is_held_counts_are_true_and_the_command_gives_the_rest(
    showcase, tmp_path, monkeypatch, open_page, capsys
):
    monkeypatch.setattr(gallery, "_MOST_SAMPLES", 10)
    page = open_page(refeval.report(project=showcase, output=tmp_path / "draw.html"))
    monkeypatch.chdir(showcase)
    for name, value in (("split", BOXES), ("model", FOREIGN_MODEL), ("outcome", "mistakes")):
        page.select_option(f"#filter-{name}", value)
    held = page.locator(".card").count()
    assert 0 < held < 10
    assert page.inner_text("#shown") == "48 samples"
    assert f"holds {held} of them" in page.inner_text("#draw")

    page.select_option("#filter-model", "ours")
    page.select_option("#filter-outcome", "")
    page.fill("#filter-min_iou", "0.92")
    page.press("#filter-min_iou", "Tab")
    assert main([*shlex.split(page.inner_text("#command"))[1:], "--json"]) == 0
    count = len(json.loads(capsys.readouterr().out))
    assert 10 < count < 48
    assert page.inner_text("#shown") == f"{count} samples"

    page.check("#in-answers")
    page.fill("#filter-search", "green")
    page.press("#filter-search", "Tab")
    assert "At least" in page.inner_text("#shown")


def test_the_report_holds_no_local_path(tmp_path, monkeypatch):
    folder = tmp_path / "jane doe" / "lab"
    rows = toy_rows(folder / "secret-images", 6)
    rows = [{**row, "image": str(folder / "secret-images" / row["image"])} for row in rows]
    rows[0]["boxes"] = []  # its warning names the file
    split = split_of("custom", write(folder / "private/rows.jsonl", rows))
    monkeypatch.chdir(folder)
    for name in ("/home/jane/run-a/final", "/home/jane/run-b/final"):
        keep_run(name, split, lambda *_: Answer(error="No such file: /scratch/jane/weights.bin"), model=name)
    text = refeval.report().read_text()
    assert re.findall("jane|secret|private|" + tmp_path.name, text) == []
    for kept in ("rows.jsonl", "image-3.png", "final<", "final (2)<"):
        assert kept in text


def test_the_gseval_paper_config_sets_published_beside_measured_without_images(project, shared, open_page):
    shutil.copytree(shared / "data/gseval", project / "data/gseval", copy_function=shutil.copyfile)
    project.snakemake("--configfile", CHECKOUT / "config/papers/gseval.yaml")
    page = open_page(project / "results/report.html")
    cells = [row.inner_text().replace("[", " [").split() for row in page.locator("#published tr").all()[1:]]
    assert [(row[0], row[2], row[3], row[-1]) for row in cells] == [
        ("stuff", "56.7", "56.7", "yes"),
        ("part", "2.6", "2.6", "yes"),
        ("multi", "20.7", "20.7", "yes"),
        ("single", "9.4", "9.4", "yes"),
        ("all", "23.8", "23.8", "yes"),
    ]
    assert "GroundingSuite" in page.inner_text("#published")
    assert not (project / "resources/images").exists()


def test_eight_splits_get_their_average_and_a_part_is_set_apart_from_the_paper(toy, project, open_page):
    for number, split in enumerate(eight_splits(project / "data", 18)):
        # The first split has 2 of its 18 right, the last 16.
        keep_run("Qwen2.5-VL-7B", split, right_when(lambda n, number=number: n < 2 * number + 2))
        keep_run("ours", split, right_when(lambda n: n < 1), series="ours", version="step-1")

    page = open_page(refeval.report().absolute())
    first = page.locator(".board").first.inner_text()
    assert "eight-split average" in first
    assert "50.0" in first
    assert "144, partial" in first
    tested = page.locator("#disagreements details").first
    assert "eight-split average" in tested.inner_text()
    assert tested.locator("td").all_inner_texts()[2:] == ["64", "0", "144"]
    assert "eight-split average" in page.inner_text("#history")
    published = page.locator("#published article").first.inner_text()
    for words in (
        "90.0",
        "11.1",
        "no\n",
        "second-hand",
        "18 of 10,834",
        "Protocol: standard; official follows",
    ):
        assert words in published


def chart_texts(within):
    chart = within.locator("img.chart")
    assert chart.evaluate("(image) => image.naturalWidth")
    svg = base64.b64decode(chart.get_attribute("src").partition(",")[2]).decode()
    return set(re.findall(r">([^<>]+)</text>", svg))


def test_history_charts_have_axis_titles_and_one_range(toy, project, open_page):
    fewer = write(project / "toy/fewer.jsonl", sources.read(project / toy["source"])[:10])
    splits = [split_of("custom", toy["source"]), split_of("custom", fewer, "fewer")]
    for series, version in (("ours", "step-1"), ("ours", "step-2"), ("theirs", "step-2")):
        for split, every in zip(splits, (2, 12), strict=True):
            keep_run(f"{series}-{version}", split, box_model(every), series=series, version=version)
    first, second = open_page(refeval.report().absolute()).locator("#history article").all()
    texts = [chart_texts(article) for article in (first, second)]
    assert {"Step", "ACC@0.5 (%)", "ours", "theirs"} <= texts[0]
    assert texts[0] ^ texts[1] == {"Custom test", "Custom fewer"}


def test_a_filtered_report_holds_only_its_own_history(toy, project, open_page):
    fewer = write(project / "toy/fewer.jsonl", sources.read(project / toy["source"])[:10])
    for split in (split_of("custom", toy["source"]), split_of("custom", fewer, "fewer")):
        for step in ("500", "1000"):
            history.remember([keep_run(step, split, box_model(2), series="ours", version=step)], HISTORY)
    page = open_page(refeval.report("500", split="fewer").absolute())
    assert page.locator("#history th").all_text_contents() == ["ours 500"]


@pytest.mark.slow
def test_a_version_stays_in_the_history_when_it_leaves_the_config(project, toy, open_page):
    for version, kind in (("step-1000", "whole-image"), ("step-900", "absent")):
        model = {"name": version, "backend": "baseline", "model": kind, "series": "ours", "version": version}
        shutil.rmtree(project / "results", ignore_errors=True)
        project.configure([model], [toy]).snakemake()
    page = open_page(project / "results/report.html")
    assert "step-1000" not in page.inner_text("#leaderboard")
    assert page.locator("#history th").all_text_contents() == ["ours step-900", "ours step-1000"]
    assert "Step" in chart_texts(page.locator("#history"))

"""The viewer says what the commands and the report say, and follows the kept runs."""

import base64
import json
import re
import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

import refeval
from refeval.cli import main
from refeval.core.records import Answer
from refeval.reports.viewer import following
from support.chat_server import error, serving
from support.kept import eight_splits, keep_run, right_when
from support.needs import need
from support.scoring import split_of
from support.showcase import box_model
from support.sources import write
from support.toy import exact_reply, toy_benchmark, toy_rows

LONG = "Qwen2.5-VL-7B-Instruct-grpo-refcoco-checkpoint-{}"


@pytest.fixture
def split(toy):
    return split_of("custom", toy["source"])


def counted_by_command(page, capsys):
    capsys.readouterr()
    assert main([*shlex.split(page.inner_text("#command"))[1:], "--json"]) == 0
    return f"{len(json.loads(capsys.readouterr().out))} samples"


def test_both_pages_give_the_commands_table_tests_and_samples(split, project, open_page, capsys, monkeypatch):
    monkeypatch.setattr(following, "is_sum_over_samples", lambda _: False)  # as for AP, the tests follow
    for each in (*eight_splits(project / "data", 12), split):
        for name, right in (("ours", 10), ("close", 9), ("weak", 2)):
            keep_run(name, each, right_when(lambda n, right=right: n < right))
    with refeval.view(port=0, browser=False) as viewer:
        pages = [open_page(place) for place in (viewer.url, refeval.report().absolute())]
        expect(pages[0].locator("#testing")).to_have_count(0)
        for part in ("#scores table", "#disagreements"):
            assert pages[0].text_content(part) == pages[1].text_content(part)
        for page in pages:
            assert "\N{DAGGER}" in page.inner_text(".main")
            for name in ("md", "tex", "csv"):
                assert page.text_content(f"#table-{name}") == refeval.table(format=name)
            page.locator(".main tr", has_text="ours").locator("td a").last.click()
            expect(page.locator("#shown")).to_have_text("96 samples")
            assert counted_by_command(page, capsys) == "96 samples"
    with refeval.view(split="val", port=0, browser=False) as viewer:
        page = open_page(viewer.url, "#gallery?wrong=weak")
        expect(page.locator("#shown")).to_have_text("30 samples")
        assert counted_by_command(page, capsys) == "30 samples"


def test_a_mended_run_is_the_one_that_is_ranked_and_reported(split):
    keep_run("ours", split, right_when(lambda _: True), family="generic-unit")
    keep_run("ours", split, right_when(lambda n: n > 0))
    keep_run("weak", split, right_when(lambda n: n < 2))
    rows = refeval.table(format="md").splitlines()
    assert [row.split()[1] for row in rows if "**" in row and row.startswith("|")] == ["ours"]
    for name in ("md", "tex", "csv"):
        assert "earlier settings" in " ".join(refeval.table(format=name).split())
    page = refeval.report().read_text()
    assert ("ours@" in page, "earlier settings are left out" in page) == (False, True)


def test_an_open_page_tells_of_changed_runs_and_never_mixes_them_with_its_own(split, open_page):
    keep_run("ours", split, lambda n, s: Answer(error="busy") if n < 3 else right_when(bool)(n, s))
    keep_run("other", split, box_model(2))
    with refeval.view("ours", "other", port=0, browser=False) as viewer:
        page = open_page(viewer.url, "#gallery?model=ours&outcome=failed", may_fail=True)
        expect(page.locator("#shown")).to_have_text("3 samples")
        keep_run("ours", split, right_when(lambda _: True))
        expect(page.locator("#news")).to_contain_text("have changed")
        page.locator(".card").first.click()
        expect(page.locator("#layers .answer").first).to_have_text("busy")
        page.click("#reload")
        expect(page.locator("#shown")).to_have_text("0 samples")
        expect(page.locator("#layers section[data-model=ours] .tag")).to_have_text("hit")
        page.keyboard.press("Escape")

        assert main(["forget", "other"]) == 0
        page.select_option("#filter-outcome", "")
        expect(page.locator("#news")).to_contain_text("have changed")
        page.click("#reload")
        expect(page.locator("#shown")).to_have_text("12 samples")
        assert "other" not in page.text_content(".main")
    page.route("**/api/**", lambda route: route.abort())  # a closed server still serves its open connections
    page.locator(".card").last.click()
    expect(page.locator("#news")).to_contain_text("does not answer")
    expect(page.locator("#news")).to_be_in_viewport()


def test_a_first_run_shows_its_progress_before_it_is_kept(toy, open_page):
    with serving() as server:
        server.reply = lambda asked: exact_reply(asked) if asked.number < 5 else error(400)
        options = {"api_url": server.url, "family": "generic-unit", "spot_check": 0, "concurrency": 1}
        with pytest.raises(refeval.UserError):
            refeval.evaluate("ours", datasets="custom", source=toy["source"], **options)
    with refeval.view(port=0, browser=False) as viewer:
        expect(open_page(viewer.url).locator("#under-way")).to_contain_text(
            "5 of 12 answers, ACC@0.5 100.0 so far"
        )


def test_an_export_says_where_its_rows_are_not_its_samples(toy, project, open_page):
    source = write(project / "toy/three.jsonl", toy_rows(project / "toy", 3, 1))
    for task in ("bbox_rec", "point"):
        keep_run("ours", split_of("custom", source, "test", task), box_model(2))
    with refeval.view(port=0, browser=False) as viewer:
        expect(open_page(viewer.url, "#gallery").locator("#row-note")).to_contain_text(
            "the 6 samples make 3 rows"
        )


def printed(page):
    need(shutil.which("pdftotext"), "pdftotext")
    return subprocess.run(
        ["pdftotext", "-layout", "-", "-"], input=page.pdf(format="A4"), capture_output=True, check=True
    ).stdout.decode()


def test_with_twelve_long_names_a_grave_doubt_comes_first_and_all_of_it_prints(split, open_page):
    for step in range(1, 12):
        keep_run(
            LONG.format(500 * step),
            split,
            lambda n, s, step=step: box_model(step)(n, s) if n else Answer(text="?"),
        )
    keep_run(LONG.format("last"), split, lambda *_: Answer(text="No."))
    page = open_page(refeval.report().absolute())
    expect(page.locator("#warnings li").first).to_be_in_viewport()
    assert "1 of 12 answers are unparsed" in page.text_content("#notes")
    assert page.locator(".main tr", has_text="-5500").locator(".tag").inner_text() == "note"
    assert page.locator(".main tr", has_text="-last").locator(".tag").inner_text() == "warning"
    names = ["Qwen2.5…500", "Qwen2.5…1000", "Qwen2.5…1500"]
    assert page.locator(".card").first.locator(".model").all_inner_texts() == names
    assert set(names) <= set(page.locator(".board th [title]").all_inner_texts())
    chart = base64.b64decode(page.get_attribute("#benchmarks .chart", "src").partition(",")[2]).decode()
    assert set(names) <= set(re.findall(r"Qwen2\.5…\d+", chart))

    text = printed(page)
    assert ("truth: solid" in text, "Wrong for every model\n" in text) == (True, False)
    assert all(len(line.split()) == 13 for line in text.splitlines() if line.split()[:1] == ["failed"])
    page.locator(".card").first.click()
    expect(page.locator("#rank")).to_be_visible()
    assert printed(page).count("the red one") == 1


def test_a_doubtful_reading_gives_its_remedy_first_and_a_segmenters_mask_has_the_models_box(
    project, server, open_page, monkeypatch
):
    monkeypatch.chdir(project / ".")
    toy = toy_benchmark(project, outlined=True)
    server.reply = exact_reply
    options = {"datasets": "custom", "source": toy["source"], "api_url": server.url}
    refeval.evaluate("ours", task="mask", family="generic-unit", segmenter="box", **options)
    with pytest.warns(refeval.ScoreWarning):
        refeval.evaluate("misread", name="misread", family="generic-unit", read_as="generic-pixel", **options)
    page = open_page(refeval.report().absolute())
    doubt = page.locator("#warnings li").first.inner_text()
    assert doubt.index("read_as:") < doubt.index("%")
    page.select_option("#filter-model", "ours")
    page.locator(".card[data-split$=mask]").first.click()
    expect(page.locator("#stages .prediction :is(.region, .box)")).to_have_count(2)

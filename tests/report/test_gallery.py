"""The gallery and the large view in a real browser: in the viewer, and in report.html."""

import io
import json
import zipfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from playwright.sync_api import expect

import refeval
from refeval.core import masks
from refeval.core.digests import file_digest
from refeval.core.records import Answer, FollowUp, Request, Round
from refeval.files.json_files import write_record
from refeval.store.query import find_runs
from refeval.store.runs import write_rows
from support.foreign_text import FOREIGN
from support.kept import keep_run, right_when
from support.needs import DATA
from support.scoring import split_of
from support.showcase import (
    BOXES,
    CAPTIONS,
    FOREIGN_MODEL,
    MASKS,
    MISLABELLED,
    SCREEN,
    SEVERAL,
    THINKING,
    WITHOUT_IMAGE,
)
from support.sources import write
from support.toy import exact_reply

TRUTH_COLOUR = (0x22, 0xD3, 0xEE)
QUERIES = [
    {"model": "ours", "outcome": "mistakes"},
    {"model": "weak", "group": "red", "outcome": "wrong object"},
    {"right": "ours", "wrong": "gaps"},
    {"right": "limited", "wrong": "weak", "sort": "iou"},
    {"wrong": "gaps", "min_iou": 0.33},
    {"all_wrong": True},
    {"model": "thinker", "min_iou": 0.9, "max_iou": 1, "sort": "iou-desc"},
    {"outcome": "loose box", "max_iou": 0.34, "group": "green"},
    {"search": "PINK"},
    {"search": "<script>"},
    {"search": "weighed sample 1"},
    {"word": "Pink, GREEN  one"},
    {"word": "script"},
    {"image": "image-1.png"},
    {"image": "age-2"},
    {"id": "1"},
]


def address(split=None, sample=None, **filters):
    place = {"split": split} if sample is None else {"in": split, "sample": sample}
    return "#gallery?" + urlencode(
        {name: value for name, value in (filters | place).items() if value is not None}
    )


@pytest.fixture(params=["viewer", "report"])
def place(request):
    return (
        request.getfixturevalue("viewer").url
        if request.param == "viewer"
        else request.getfixturevalue("showcase_report")
    )


def settled(page):
    expect(page.locator("#cards")).to_have_attribute("aria-busy", "false")
    return page


def go(page, to):
    page.evaluate(
        "to => new Promise(done => { addEventListener('hashchange', () => done()); location.hash = to })", to
    )
    return settled(page)


def cards(page, name):
    return (
        settled(page)
        .locator(".card")
        .evaluate_all("(cards, name) => cards.map(card => card.dataset[name])", name)
    )


def show(page, split, sample, **filters):
    go(page, address(split, sample, **filters))
    expect(page.locator("#detail-facts")).to_contain_text(f"{split} · id {sample} ")
    return page.locator("#detail")


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)


def near(image, colour):
    return np.abs(image - colour).max(axis=2) < 30


def test_both_pages_select_what_the_command_selects(place, showcase, open_page):
    page = open_page(place)
    for query in QUERIES:
        wanted = refeval.samples(project=showcase, **query)
        go(page, address(**query))
        while page.is_visible("#more"):
            page.click("#more")
            settled(page)
        found = list(zip(cards(page, "split"), cards(page, "id"), strict=True))
        keys = [(f"custom {row.split} {row.task}", row.id) for row in wanted.itertuples()]
        assert keys, query
        assert (found if "sort" in query else sorted(found)) == (keys if "sort" in query else sorted(keys)), (
            query
        )
        assert page.inner_text("#shown").startswith(f"{len(keys)} sample")


def test_the_search_finds_whole_words_and_answers_only_on_request(place, showcase, open_page):
    page = open_page(place, "#gallery")
    for text, in_answers, count in (
        ("box", False, 0),
        ("box", True, 48),
        ("pin", True, 1),
        ("pin", False, 0),
    ):
        page.set_checked("#in-answers", in_answers)
        page.fill("#filter-search", text)
        expect(page.locator("#command")).to_contain_text(f"--{'search' if in_answers else 'word'} {text}")
        assert settled(page).inner_text("#shown").split()[0] == str(count)
    page.fill("#filter-min_iou", "50")
    expect(page.locator("#invalid")).to_contain_text("write 0.5")


def test_a_model_has_one_colour_and_the_user_chooses_the_models_on_the_cards(place, open_page):
    page = settled(open_page(place, address(BOXES)))
    assert "+5 more models" in page.locator(".card .others").all_inner_texts()
    page.get_by_text("Models on the cards").click()
    for name in ("weak", "step-9"):
        page.locator("#card-models").get_by_label(name).check()
    expect(page.locator(".card").first.locator(".model")).to_have_text(["step-9", "weak"])
    colour = page.locator(".main tr", has_text="weak").locator(".swatch").get_attribute("color")
    detail = show(page, BOXES, 2, right="ours", wrong="weak", model="thinker")
    drawn = page.locator('[data-layer="model:weak"].layer').evaluate_all(
        "all => all.map(g => g.getAttribute('color'))"
    )
    assert set(drawn) == {colour}
    for figure, name in zip(detail.locator("figure").all(), ("ours", "weak", "thinker"), strict=True):
        assert figure.locator(".model").inner_text() == name
        expect(figure.locator(".prediction.layer:not(.off)")).to_have_attribute("data-layer", f"model:{name}")


def test_flagged_samples_outlast_a_reload_and_their_list_is_one_for_exclude(place, showcase, open_page):
    page = open_page(place)
    show(page, BOXES, MISLABELLED)
    page.keyboard.press("f")
    show(page, MASKS, 1).get_by_label("Flag as a bad label").click()
    page.reload()
    expect(page.get_by_label("Flag as a bad label")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.click("#download-flags")
    file = download.value.path()
    assert sorted(file.read_text().split()) == [f"custom/boxes/{MISLABELLED}", "custom/masks/1"]
    assert len(refeval.samples(project=showcase, split="boxes", exclude=file)) == 47


def test_the_place_in_a_long_list_outlasts_links_a_reload_and_back(place, open_page):
    page = open_page(place)
    score = page.locator(".main a[href*='model=ours']").first
    score.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#filter-model")).to_be_focused()
    page.locator("nav").get_by_text("Scores").click()
    page.locator("nav").get_by_text("Samples").click()
    assert page.input_value("#filter-model") == "ours"
    for _ in range(2):
        page.go_back()
    page.go_back()
    expect(score).to_be_focused()

    go(page, address(model="ours"))
    page.click("#all" if page.is_visible("#all") else "#more")
    expect(page.locator(".card")).to_have_count(62)
    card = page.locator(".card").nth(55)
    card.click()
    top = page.evaluate("scrollY")
    page.locator("#detail-facts a").first.click()
    expect(page.locator("#filter-image")).not_to_have_value("")
    page.go_back()
    expect(page.locator("#rank")).to_have_text("56 of 62")
    settled(page).reload()
    page.get_by_label("Close").click()
    expect(card).to_be_focused()
    assert (page.locator(".card").count(), page.evaluate("scrollY")) == (62, top)
    page.go_back()
    expect(page.locator("#filter-model")).to_have_value("")
    expect(page.locator("#detail")).to_be_hidden()


def test_the_address_holds_the_filters_through_reload_and_back(place, open_page):
    page = open_page(place, "#gallery")
    page.select_option("#filter-model", "weak")
    assert set(cards(page, "model")) == {"weak"}
    assert len(set(cards(page, "outcome"))) > 1
    page.select_option("#filter-outcome", "wrong object")
    page.select_option("#filter-group", "green")
    assert (set(cards(page, "outcome")), set(cards(page, "groups"))) == ({"wrong object"}, {'["green"]'})
    chosen = cards(page, "id")

    page.reload()
    assert (cards(page, "id"), page.input_value("#filter-group")) == (chosen, "green")
    page.goto("about:blank")
    page.go_back()
    assert (cards(page, "id"), page.input_value("#filter-group")) == (chosen, "green")
    page.go_back()
    expect(page.locator("#filter-group")).to_have_value("")
    assert len(set(cards(page, "groups"))) > 1

    page.select_option("#filter-outcome", "unparsed")
    expect(page.locator("#shown")).to_have_text("0 samples")
    page.click("#clear")
    page.keyboard.press("/")
    page.keyboard.type("the pink")
    expect(page.locator("#shown")).to_have_text("1 sample")


def test_every_score_and_count_leads_to_its_samples(place, open_page):
    page = open_page(place)
    page.locator(".main tr", has_text="thinker").locator("td a").click()
    expect(page.locator("#shown")).to_have_text("48 samples")
    assert set(cards(page, "model")) == {"thinker"}
    counts = page.locator(".outcomes a, .matrix a, .pairs a, .all-wrong a")
    links = counts.evaluate_all("links => links.map(link => [link.hash, link.textContent])")
    assert len(links) > 80
    for to, count in dict(links[::6] + links[-1:]).items():
        assert go(page, to).inner_text("#shown").startswith(f"{count} sample"), to


def test_the_keyboard_opens_steps_through_and_closes_samples(place, open_page):
    page = settled(open_page(place, address(model="ours")))
    count = page.locator(".card").count()
    page.press("#more", "Enter")
    expect(page.locator(".card").nth(count)).to_be_focused()
    page.locator(".card").first.press("Enter")
    expect(page.locator("#rank")).to_have_text("1 of 62")
    assert page.locator("#stages .scene").bounding_box()["width"] > 800
    page.keyboard.press("ArrowRight")
    expect(page.locator("#rank")).to_have_text("2 of 62")
    page.keyboard.press("Escape")
    expect(page.locator(".card").nth(1)).to_be_focused()
    page.locator(".card").first.press("Enter")
    for _ in range(5):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#rank")).to_have_text("6 of 62")


def test_a_sample_shows_the_prompt_the_reasoning_and_the_whole_answer_with_what_was_read(place, open_page):
    panel = show(open_page(place), BOXES, 8, model="thinker").locator('section[data-model="thinker"]')
    assert panel.locator("h4").all_inner_texts() == ["Prompt", "Reasoning", "Answer", "Read as, in pixels"]
    assert "the red one" in panel.locator(".prompt").inner_text()
    assert panel.locator(".reasoning").inner_text() == "I weighed sample 8."
    read = panel.locator("mark").inner_text()
    assert panel.locator(".answer").inner_text() == f"{THINKING}The box is {read}."
    assert json.loads(read) == json.loads(panel.locator(".read-as").inner_text())
    expect(panel.locator("mark")).to_be_in_viewport()


def test_a_20_pixel_icon_on_a_4k_screen_can_be_judged_side_by_side(place, open_page):
    page = open_page(place)
    detail = show(page, SCREEN, 0, right="ours", wrong="weak")
    assert [caption.split()[:2] for caption in detail.locator("figcaption").all_inner_texts()] == [
        ["ours", "hit"],
        ["weak", "wrong"],
    ]
    page.keyboard.press("t")
    for scene, is_inside in zip(detail.locator(".scene").all(), (True, False), strict=True):
        scene.locator("image").first.evaluate("image => image.decode()")
        rows, columns = np.nonzero(near(pixels(scene), (255, 0, 0)))
        assert min(np.ptp(rows), np.ptp(columns)) > 50
        point, box = (scene.locator(name).bounding_box() for name in (".point", ".truth .box"))
        assert (box["x"] < point["x"] + point["width"] / 2 < box["x"] + box["width"]) == is_inside

    def view():
        return [float(number) for number in scene.get_attribute("viewBox").split()]

    before = view()
    scene.hover()
    page.mouse.down()
    page.mouse.move(600, 300)
    page.mouse.up()
    assert (view()[0] != before[0], view()[2]) == (True, before[2])
    dragged = scene.get_attribute("viewBox")
    page.mouse.wheel(0, 400)
    expect(scene).not_to_have_attribute("viewBox", dragged)
    assert view()[2] > before[2]
    page.keyboard.press("0")
    assert view() == [0, 0, 3840, 2160]


def test_the_truth_shows_under_a_whole_image_mask_and_each_layer_has_a_switch(place, open_page):
    page = open_page(place)
    detail = show(page, MASKS, 1)
    scene = detail.locator(".scene")
    assert near(pixels(scene), TRUTH_COLOUR).sum() > 500
    assert len(set(scene.locator("pattern").evaluate_all("all => all.map(one => one.dataset.angle)"))) == 2
    detail.get_by_label("truth").uncheck()
    detail.get_by_label("weak").uncheck()
    assert near(pixels(scene), TRUTH_COLOUR).sum() == 0
    page.reload()
    expect(detail.locator(".layer:not(.off)")).to_have_attribute("data-layer", "model:ours")


def test_absent_and_multiple_targets_captions_and_a_missing_image(place, open_page):
    page = open_page(place)
    both = show(page, SEVERAL, 0)
    assert [path.get_attribute("d").count("M") for path in both.locator(".box").all()] == [2, 2, 1]
    absent = show(page, SEVERAL, 1)
    assert "nothing matches" in absent.inner_text()
    assert absent.locator(".tag").all_inner_texts() == ["hit", "invented target"]
    assert absent.locator(".truth .box").count() == 0
    caption = show(page, CAPTIONS, 0).inner_text()
    assert "True captions “the red one”" in caption
    assert "Predicted caption\na red one" in caption
    blank = show(page, BOXES, WITHOUT_IMAGE, model="ours")
    assert "the image is not at hand" in blank.inner_text()
    assert [blank.locator(name).count() for name in (".scene image", ".blank", ".layer:not(.off) .box")] == [
        0,
        1,
        2,
    ]


def test_foreign_text_stays_text(place, open_page):
    page = open_page(place, "#gallery")
    for text in FOREIGN:
        page.select_option("#filter-group", text)
        expect(page.locator(".card").first).to_contain_text(f"“{text} the ")
    detail = show(page, BOXES, 3, model=FOREIGN_MODEL)
    assert detail.locator(".answer").first.inner_text() == FOREIGN[3]
    assert FOREIGN_MODEL in page.text_content(".main")
    assert (page.locator("script").count(), page.locator("#injected").count()) == (1, 0)


def test_a_phone_needs_no_sideways_scrolling_and_the_theme_follows_the_system(place, open_page):
    page = open_page(place, width=360, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert pixels(page).mean() < 60
    page.locator("#scores .scroll").evaluate("table => table.scrollBy(100, 0)")
    page.locator(".main th[scope=row]", has_text="ours").click(trial=True)  # no score lies over it
    page.click("#theme")
    assert pixels(page).mean() > 200
    detail = show(page, BOXES, MISLABELLED, all_wrong=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert detail.evaluate("detail => detail.scrollWidth") <= 360
    detail.locator("section").last.scroll_into_view_if_needed()
    expect(detail.get_by_label("Close")).to_be_in_viewport()
    assert detail.get_by_label("Close").bounding_box()["height"] >= 44


def test_a_chart_follows_the_theme_and_is_light_on_paper(place, open_page):
    page = open_page(place, color_scheme="dark")
    chart = page.locator("#benchmarks .chart").first
    chart.scroll_into_view_if_needed()
    expect(chart).not_to_have_js_property("naturalWidth", 0)
    dark = pixels(chart)
    assert dark.mean() < 60
    assert near(dark, (227, 231, 237)).any()  # its text
    page.click("#theme")
    assert pixels(chart).mean() > 200
    page.click("#theme")
    page.emulate_media(media="print")
    assert pixels(chart).mean() > 200


def test_the_viewer_shows_the_image_as_sent_and_exports_the_selection(viewer, showcase, open_page):
    page = open_page(viewer.url)
    detail = show(page, CAPTIONS, 1)
    detail.get_by_text("Image as sent").click()
    sent = page.request.get(viewer.url + detail.locator(".sent a").get_attribute("href")).body()
    assert sent in [path.read_bytes() for path in showcase.glob("resources/images/sent/*")]
    expect(detail.locator(".sent img")).to_have_js_property("naturalWidth", 180)

    chosen = cards(go(page, address(BOXES, right="ours", wrong="thinker")), "id")
    with page.expect_download() as download:
        page.get_by_text("Benchmark", exact=True).click()
    assert [json.loads(line)["id"] for line in download.value.path().read_text().splitlines()] == chosen
    with page.expect_download() as download:
        page.get_by_text("COCO with images").click()
    assert download.value.suggested_filename == "selection.coco.zip"
    with zipfile.ZipFile(download.value.path()) as archive:
        annotations = json.loads(archive.read("selection.coco.json"))["annotations"]
    assert {each["attributes"]["sample"] for each in annotations} == set(chosen)


def test_ignored_pixels_have_their_own_layer_and_an_exports_differences_are_named(
    tmp_path, monkeypatch, open_page
):
    monkeypatch.chdir(tmp_path)
    split = split_of("reasonseg", DATA / "reasonseg/source", "val")
    run = keep_run("ours", split, lambda *_: Answer(absent=True))
    with refeval.view(port=0, browser=False) as viewer:
        page = open_page(viewer.url)
        detail = show(page, run.split_name, next(sample.id for sample in run.samples if sample.ignore))
        assert detail.locator(".ignored .region").count() == 1
        detail.get_by_label("ignored").uncheck()
        expect(detail.locator(".ignored .region")).to_be_hidden()
        assert "has its own prompt" in page.text_content("#export-notes")
        page.close()


def test_a_masks_outlines_enclose_exactly_its_pixels(viewer, open_page):
    page, draw = open_page(viewer.url), np.random.default_rng(0)
    filled = """async ([mask, width, height]) => {
        const { maskOutlines } = await import("./static/masks.js");
        const outlines = maskOutlines(mask, [width, height]);
        const path = new Path2D(outlines.map((outline) => `M${outline.join(" ")}z`).join(""));
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        const centres = (length) => Array.from({ length }, (_, n) => n + 0.5);
        return centres(height).map((y) => centres(width).map((x) => canvas.isPointInPath(path, x, y)));
    }"""
    for share in (0, 0.02, 0.3, 0.5, 0.8, 0.99, 1):
        inside = draw.random(draw.integers(1, 40, 2)) < share
        mask = masks.from_array(inside)
        arguments = [{"size": mask.size, "counts": mask.counts}, *inside.shape[::-1]]
        assert page.evaluate(filled, arguments) == inside.tolist()


def run_on(ids):
    rows = [
        {"id": name, "image": "a.png", "expression": f"thing {n}", "boxes": [[1, 1, 9, 9 + n]]}
        | {"width": 20, "height": 20}
        for n, name in enumerate(ids)
    ]
    return keep_run("ours", split_of("custom", write(Path("rows.jsonl"), rows)), right_when(lambda _: True))


def test_every_request_about_a_sample_is_shown_in_order(tmp_path, monkeypatch, open_page):
    monkeypatch.chdir(tmp_path)
    run = run_on(["twice", "once"])
    first = Request(
        id="", key="", task="bbox_rec", prompt="Find it.", image_path="", image_key="", size=(20, 20)
    )
    second = replace(first, follow_ups=(FollowUp(FOREIGN[3], "<b>Only</b> the box."),))
    twice, once = run.cases()
    earlier = [Round(first, Answer(text=FOREIGN[3], reasoning="Hm.", finish_reason="length"))]
    cases = [twice._replace(request=second, earlier=earlier), once._replace(request=first)]
    write_rows(run.folder / "answers.parquet", cases, list(twice.result.values))
    write_record(
        run.folder / "run.json",
        replace(run.record, answers_sha256=file_digest(run.folder / "answers.parquet")),
    )
    expected = {
        "twice": [
            *("Request 1 of 2", "Prompt", "Find it.", "Reasoning", "Hm.", "Answer (cut off)", FOREIGN[3]),
            *("Request 2 of 2", "Prompt", "<b>Only</b> the box.", "Answer", twice.text),
        ],
        "once": ["Prompt", "Find it.", "Answer", once.text],
    }
    with refeval.view(port=0, browser=False) as viewer:
        for place in (viewer.url, refeval.report().absolute()):
            page = open_page(place)
            for sample, texts in expected.items():
                shown = show(page, run.split_name, sample).locator(".panel > :is(h4, pre)").all_inner_texts()
                assert shown[:-2] == texts  # the last two say how it was read


def test_a_zoomed_sample_shows_its_window_its_crop_and_each_answer(server, toy, open_page):
    server.reply = exact_reply
    refeval.evaluate("m", server.url, [toy], family="generic-unit", zoom={"enlarge": False}, limit=1)
    (run,) = find_runs()
    (case,) = run.cases()
    left, top, right, bottom = case.request.window
    with refeval.view(port=0, browser=False) as viewer:
        detail = show(open_page(viewer.url), run.split_name, case.sample.id)
        outline = f"M{left} {top} {right} {top} {right} {bottom} {left} {bottom}z"
        expect(detail.locator("path.window")).to_have_attribute("d", outline)
        expect(detail.locator(".sent[open] img")).to_have_js_property("naturalWidth", right - left)
        assert detail.locator("pre.answer").all_inner_texts() == [case.earlier[0].answer.text, case.text]
        assert len(set(detail.locator(".found").all_inner_texts())) == 1  # both are read as the same box


def test_samples_whose_ids_are_paths_that_end_alike_stay_apart_in_the_report(
    tmp_path, monkeypatch, open_page
):
    monkeypatch.chdir(tmp_path)
    run = run_on(["/jane/a/1", "/jane/b/1"])
    report = refeval.report().absolute()
    assert "jane" not in report.read_text()
    assert "thing 1" in show(open_page(report), run.split_name, "1 (2)").inner_text()

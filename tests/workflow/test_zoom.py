"""Zoom-in: the model is asked again on a crop around its answer."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import refeval
from refeval.backends.openai import wire
from refeval.cli import main
from refeval.core.records import Answer, Prediction
from refeval.families import get_family, seen_size
from refeval.inference import requests
from refeval.parsing.parser import Parser
from refeval.pipeline import stages
from refeval.pipeline.in_process import Fetched
from refeval.reports.methods import methods_paragraph
from refeval.store.query import find_runs
from refeval.store.runs import KeptRun
from refeval.store.verifying import verify_bundle
from refeval.strategies.base import Look, Step
from refeval.strategies.zoom import Zoom
from support.asking import plan_of
from support.chat_server import completion
from support.sources import write
from support.toy import exact_reply, find_colour, toy_benchmark

SIZE, SIDE = (640, 400), 12
PRICE = {"input": 9000, "output": 10000}  # 1 for each answer of the test server


def screens(count, task="point"):
    rows = []
    for number in range(count):
        x, y = 5 + number * 97 % 600, 5 + number * 61 % 370
        image = Image.new("RGB", SIZE, "white")
        image.paste("red", (x, y, x + SIDE, y + SIDE))
        image.save(f"{number}.png", compress_level=1)
        rows.append(
            {"image": f"{number}.png", "expression": "the red one", "boxes": [[x, y, x + SIDE, y + SIDE]]}
        )
    return {"name": "custom", "source": str(write(Path("screens.jsonl"), rows)), "tasks": [task]}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def seen(image):
    """The red box, as a model sees it that is off by 2% of the width until the target is large enough."""
    x1, y1, x2, y2 = find_colour(image, "the red one")
    error = 0.02 * image.width * ((x2 - x1) / image.width < 1.4 * SIDE / SIZE[0])
    return [x1 + error, y1, x2 + error, y2]


def short_sighted(scale=1000, as_point=True, cell=1):
    def reply(asked):
        image = asked.image
        box = [
            n / side * (scale or round(side / cell) * cell)
            for n, side in zip(seen(image), image.size * 2, strict=True)
        ]
        point = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]
        return json.dumps(point if as_point else box)

    return reply


def evaluate(server, benchmark, **keys):
    keys = {"family": "qwen3-vl", "spot_check": 0, **keys}
    return refeval.evaluate("served", server.url, [benchmark], **keys)


def headline(result):
    return result.runs[0].score().value


def test_zoom_buys_only_the_crops_and_says_what_it_did(server, capsys):
    benchmark, server.reply = screens(6), short_sighted()
    assert evaluate(server, benchmark, zoom=0.5, dry_run=True).to_dict()["requests"] == 12
    assert headline(evaluate(server, benchmark)) == 0
    estimate = evaluate(server, benchmark, zoom=0.5, price=PRICE, dry_run=True).to_dict()
    assert estimate == {"requests": 6, "reused": 6, "cost": pytest.approx(6)}
    command = [
        "eval",
        "--model",
        "served",
        "--api-url",
        server.url,
        "--family",
        "qwen3-vl",
        "--spot-check",
        "0",
    ]
    command += ["--datasets", "custom", "--source", benchmark["source"], "--task", "point", "--zoom", "0.5"]
    for _ in range(2):
        assert main(command) == 0
        said = " ".join(capsys.readouterr().out.split())
        assert re.search(r"served \+ zoom 100\.0", said)
        assert "zoom fixed 6 samples and broke 0; 0 targets lay outside the window" in said
        assert [asked.image.size for asked in server.asked] == [SIZE] * 12
    zoomed = [run for run in find_runs() if run.strategy]
    assert "|strategy:zoom(ratio=0.5,border=shift,enlarge=true,depth=1)|" in zoomed[0].result.signature
    assert "zoom-in: the model was asked again, once, on a crop" in methods_paragraph(zoomed)


@pytest.mark.parametrize(
    ("keys", "reply", "task"),
    [
        ({"zoom": {"border": "clip", "depth": 2}}, short_sighted(), "point"),
        (
            {"zoom": {"size": [300, 300], "enlarge": False}, "family": "generic-pixel"},
            short_sighted(None),
            "point",
        ),
        (
            {"zoom": 0.5, "family": "qwen2.5-vl", "max_pixels": 120_000},
            short_sighted(None, False),
            "bbox_rec",
        ),
        ({"zoom": {"enlarge": False}, "family": "qwen2.5-vl"}, short_sighted(None, False, 28), "bbox_rec"),
        ({"zoom": 0.5, "protocol": "lmms-eval", "family": None}, short_sighted(1, False), "bbox_rec"),
    ],
)
def test_a_crop_is_given_and_read_as_an_image_of_its_own(server, keys, reply, task):
    server.reply = reply
    assert headline(evaluate(server, screens(5, task), **keys)) == 1


def test_windows_follow_the_limit_that_the_servers_token_counts_show(server):
    """It shrinks each image to 364x224, and Qwen2.5-VL answers in those pixels."""

    def reply(asked):
        size = seen_size(get_family({"base": "qwen2.5-vl", "max_pixels": 90_000}), asked.image.size)
        box = find_colour(asked.image, "the red one") or (0, 0, 1, 1)
        raw = completion(
            json.dumps([n / a * b for n, a, b in zip(box, asked.image.size * 2, size * 2, strict=True)])
        )
        raw.body["usage"]["prompt_tokens"] = 20 + len(asked.prompt) // 4 + size[0] * size[1] // 28**2
        return raw

    server.reply = reply
    result = evaluate(server, screens(3, "bbox_rec"), zoom=0.5, family="qwen2.5-vl", spot_check=16)
    assert (headline(result), result.notes) == (1, [])
    assert sum("the red one" in asked.prompt for asked in server.asked) == 6


def test_a_prompt_that_states_the_size_states_the_crops(server):
    server.reply = short_sighted()
    evaluate(server, screens(1), zoom={"enlarge": False}, prompt="{expression} in {width}x{height}")
    assert [asked.prompt for asked in server.asked] == ["the red one in 640x400", "the red one in 320x200"]


def test_a_function_zooms_too():
    code = "from workflow.test_zoom import seen\n\ndef locate(image, expression):\n    return [seen(image)]\n"
    Path("eyes.py").write_text(code.replace("workflow.test_zoom", __name__))
    keys = {"backend": "python", "datasets": [screens(3, "bbox_rec")]}
    assert [headline(refeval.evaluate("eyes:locate", **keys, zoom=zoom)) for zoom in (None, 0.5)] == [0, 1]


def test_an_answer_without_a_shape_stands_and_an_unread_later_one_does_not(server):
    replies = iter(["I cannot tell.", "[100, 100]", "I cannot tell."])
    server.reply = lambda asked: next(replies)
    evaluate(server, screens(2), zoom=0.5, concurrency=1)
    read = {
        case.prediction.status: (case.prediction.points, len(case.earlier)) for case in find_runs()[0].cases()
    }
    assert read == {"unparsed": ((), 0), "ok": (((64, 40),), 1)}


def test_each_round_gets_more_room_and_a_bundle_verifies_them_all(server):
    def reply(asked):
        is_cut_off = asked.body["max_tokens"] == 1024
        return completion("<think>It may be [1, 1]", "length") if is_cut_off else short_sighted()(asked)

    server.reply = reply
    assert (headline(evaluate(server, screens(3), zoom=0.5)), len(server.asked)) == (1, 12)
    refeval.bundle("runs.zip")
    assert main(["verify", "runs.zip"]) == 0

    with zipfile.ZipFile("runs.zip") as whole, zipfile.ZipFile("edited.zip", "w") as edited:
        for name in whole.namelist():
            content = whole.read(name)
            if name.startswith("answers/"):  # a second round that went wrong could be left out
                rows = [json.loads(line) for line in content.splitlines()]
                rows[0] |= {"earlier": rows[0]["earlier"][:1], "answer": rows[0]["earlier"][1]}
                content = "\n".join(map(json.dumps, rows))
            edited.writestr(name, content)
    (verdict,) = verify_bundle(Path("edited.zip"))
    assert "was not asked as often" in verdict.problems[0]


def test_rounds_overlap_within_the_concurrency_and_the_budget(server):
    benchmark, server.reply = screens(40), short_sighted()
    keys = {"zoom": {"enlarge": False}, "read_as": "qwen3-vl", "concurrency": 2, "price": PRICE}
    with pytest.raises(refeval.UserError, match="stopped at `max_cost=50`"):
        evaluate(server, benchmark, max_cost=50, **keys)
    are_crops = [asked.image.size != SIZE for asked in server.asked]
    assert (len(are_crops), any(are_crops[:20]), server.most_in_flight <= 2) == (50, True, True)
    assert (headline(evaluate(server, benchmark, **keys)), len(server.asked)) == (1, 80)


def y_first(asked):
    if not (box := find_colour(asked.image, "the red one")):
        return "[500, 500]"
    return json.dumps([500 * (box[1] + box[3]) / SIZE[1], 500 * (box[0] + box[2]) / SIZE[0]])


@pytest.mark.parametrize(("pilot", "crops_at_most"), [(32, 40), (1, 80)])
def test_the_window_comes_from_the_first_answer_as_it_is_rightly_read(
    server, monkeypatch, pilot, crops_at_most
):
    """The model writes y first. With a pilot too small to show that, the crops are made anew."""
    monkeypatch.setattr(stages, "_PILOT", pilot)

    benchmark, server.reply = screens(40), y_first
    for _ in range(2):
        result = evaluate(server, benchmark, zoom=0.5, concurrency=1)
        assert (headline(result), result.notes) == (1, ["inferred-reading"])
        assert 80 <= len(server.asked) <= 40 + crops_at_most
    assert evaluate(server, benchmark, zoom=0.5, dry_run=True).to_dict()["requests"] == 0
    refeval.bundle("runs.zip")
    assert main(["verify", "runs.zip"]) == 0


def test_the_last_shard_mends_the_crops_of_one_that_ended_on_too_little_evidence(server):
    server.reply = y_first
    plan = plan_of([server.entry(family="qwen3-vl", zoom=0.5)], [screens(24)], shards=8)
    (group,), inputs = plan.groups, Fetched(plan).inputs(plan.runs[0])
    summaries = [stages.infer(group, [inputs], "", Path("logs"), 0, number) for number in range(8)]
    parsed = stages.parse(inputs, summaries)
    assert len(server.asked) > 48
    assert KeptRun.open(stages.score(inputs, parsed)).result.score().value == 1


def test_a_segmenter_is_given_the_zoomed_boxes(project, server):
    server.reply = exact_reply
    benchmark = toy_benchmark(project, 2, outlined=True, tasks=["mask"])
    result = evaluate(server, benchmark, zoom=0.5, family="generic-unit", segmenter="box")
    assert (headline(result) > 0.9, len(server.asked)) == (True, 8)


@pytest.mark.parametrize(
    ("zoom", "message"),
    [
        (2, "zoom: must be"),
        ({"ration": 0.5}, "zoom.ration: unknown key"),
        ({"border": "wrap"}, "zoom.border"),
        ({"ratio": 0.5, "size": [100, 100]}, "zoom.ratio: would have no effect"),
    ],
)
def test_a_mistake_in_the_key_is_named(server, zoom, message):
    with pytest.raises(refeval.UserError, match=message):
        evaluate(server, screens(1), zoom=zoom)


@settings(max_examples=200, derandomize=True)
@given(
    corners=st.lists(st.floats(0, 1), min_size=4, max_size=4),
    size=st.tuples(st.integers(1, 5000), st.integers(1, 5000)),
    ratio=st.floats(0.01, 0.99),
    border=st.sampled_from(["shift", "clip"]),
)
def test_a_window_lies_in_the_image_and_holds_the_box(corners, size, ratio, border):
    (x1, x2), (y1, y2) = (sorted(n * side for n in corners[axis::2]) for axis, side in enumerate(size))
    zoom = Zoom(Parser(family=get_family("generic-pixel"), task="bbox_rec"), ratio=ratio, border=border)
    look = Look(Step(), Answer(), Prediction(status="ok", boxes=((x1, y1, x2, y2),)))
    step = zoom.next_step(size, [look])
    left, top, right, bottom = step.window if step else (0, 0, *size)
    assert 0 <= left <= x1 <= x2 <= right <= size[0]
    assert 0 <= top <= y1 <= y2 <= bottom <= size[1]


@pytest.mark.slow
def test_a_variant_zooms_beside_the_plain_model_in_snakemakes_shards(project, server):
    server.reply = short_sighted()
    entry = server.entry(family="qwen3-vl", spot_check=0, variants={"plain": {}, "zoom": {"zoom": 0.5}})
    project.configure([entry], [screens(6)], shards=2).snakemake()
    scores = {run.model: run.score().value for run in refeval.load_results(project / "results").runs}
    assert (scores, len(server.asked)) == ({"served:plain": 0, "served:zoom": 1}, 12)


# The real answers of KV-Ground-8B to ScreenSpot-Pro, under two published rules.


@pytest.mark.parametrize(("border", "hits"), [("clip", 1273), ("shift", 1266)])
def test_real_answers_give_the_logged_windows_and_score(shared, server, monkeypatch, border, hits):
    folder = shared / "data/more/zoom-in"
    rows, logged = (
        [json.loads(line) for line in (folder / f"two-pass.{rule}.jsonl").read_text().splitlines()]
        for rule in ("clip", border)
    )
    # Making 1,581 crops of 4K would take minutes, so every image that is sent is one small file.
    small = b"\x89PNG"
    monkeypatch.setattr(requests, "convert", lambda request: None)
    monkeypatch.setattr(wire, "sent_bytes", lambda request: small + bytes([request.window is not None]))
    for width, height in {tuple(row["img_size"]) for row in rows}:
        Image.new("L", (width, height)).save(f"{width}x{height}.png", compress_level=1)
    samples = [
        {"image": "{}x{}.png".format(*row["img_size"]), "expression": f"row {number}", "boxes": [row["bbox"]]}
        for number, row in enumerate(rows)
    ]

    def reply(asked):
        answer = logged[int(re.search(r"row (\d+)", asked.prompt)[1])][f"answer_{1 + asked.image_bytes[-1]}"]
        return answer if isinstance(answer, str) else json.dumps(answer)

    server.reply = reply
    benchmark = {"name": "custom", "source": str(write(Path("rows.jsonl"), samples)), "tasks": ["point"]}
    (result,) = evaluate(server, benchmark, zoom={"ratio": 0.5, "border": border}).runs
    cases = list(find_runs()[0].cases())
    for case, row in zip(cases, logged, strict=True):
        # One first answer is broken JSON. Its numbers are read here, where its authors asked for no crop.
        assert row["crop"] is None or case.request.window == pytest.approx(row["crop"], abs=1)
        assert (case.result.outcome == "hit") == row["correct"]
    assert (result.outcomes["hit"], sum(row["crop"] is None for row in logged)) == (hits, border == "clip")
    if border == "clip":
        assert (result.effect.fixed, result.effect.broken, result.effect.outside) == (175, 59 + 1, 87)

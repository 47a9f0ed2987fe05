"""Providers' own ways of refusing, throttling and answering."""

import json
import logging
import random
import threading
import time
from pathlib import Path

import pytest
from PIL import Image

import refeval
from refeval import UserError
from refeval.backends import model_entry
from refeval.backends.endpoint import Endpoint
from refeval.backends.faults import Contact, Fault, fault_of, refuses_image
from refeval.backends.job import InferenceJob
from refeval.backends.openai import providers, wire
from refeval.cli import main
from refeval.core.records import Sample
from refeval.inference.requests import render_requests
from refeval.reports.methods import methods_paragraph
from refeval.store.query import find_runs
from support.asking import ask
from support.chat_server import Raw, completion, error
from support.needs import DATA
from support.sources import write

BOX = "[0.25, 0.25, 0.75, 0.75]"


@pytest.fixture
def cards(toy, project):
    Image.new("RGB", (64, 48), "red").save(project / "toy/card.jpg")
    rows = [{"image": "card.jpg", "expression": f"number {n}", "boxes": [[16, 12, 48, 36]]} for n in range(6)]
    write(project / "toy/test.jsonl", rows)
    return toy


def scripted(server, name):
    """Make the server play a scenario of data/cases/servers. Returns the model's entry and a good answer."""
    case = json.loads((DATA / f"cases/servers/{name}.json").read_text())

    def reply(asked):
        is_in_turn = case.get("after", 0) <= asked.number < case.get("first", 1000)
        is_faulty = is_in_turn and case.get("when", "") in json.dumps(asked.body)
        return Raw(case["status"], case["body"]) if is_faulty else case.get("good", BOX)

    server.reply = reply
    return server.entry(model=case["model"]), case.get("good", BOX)


@pytest.mark.parametrize(("name", "faults"), [("throttle", 1), ("network-error", 2), ("choices-null", 2)])
def test_a_passing_fault_is_tried_again_and_leaves_no_trace(server, cards, name, faults):
    model, good = scripted(server, name)
    assert [answer.text for answer in ask(model, cards)] == [good] * 6
    assert len(server.asked) == 6 + faults
    (journal,) = Path("answers").rglob("*.jsonl")
    assert [json.loads(line)["text"] for line in journal.read_text().splitlines()[1:]] == [good] * 6


@pytest.mark.parametrize("name", ["kimi", "openai-control"])
def test_a_refused_temperature_is_left_out(server, cards, name):
    model, good = scripted(server, name)
    assert {(a.text, a.refused_options) for a in ask(model, cards)} == {(good, ("temperature",))}


@pytest.mark.parametrize(("name", "finish_reason"), [("ollama", "stop"), ("budget-spent", "length")])
def test_reasoning_without_content_is_kept_and_never_taken_for_the_answer(server, cards, name, finish_reason):
    model, _ = scripted(server, name)
    answers = ask(model, cards, limit=1)
    assert [(a.text, bool(a.reasoning), a.finish_reason) for a in answers] == [("", True, finish_reason)]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("wrapped", "6 of 6 .*Provider returned error: Invalid content type. image_url is only supported"),
        ("azure-filter", "1 of 6 .*content management policy.*ResponsibleAIPolicyViolation"),
    ],
)
def test_a_failure_shows_the_providers_own_cause(server, cards, name, words):
    with pytest.raises(UserError, match=words):
        ask(scripted(server, name)[0], cards)
    assert len(server.asked) == 6


@pytest.mark.parametrize(
    ("status", "complaint", "fault"),
    [
        (429, "You exceeded your current quota [insufficient_quota]", Fault.NO_QUOTA),
        (
            429,
            "Allocated quota exceeded, please increase your quota limit. [insufficient_quota]",
            Fault.THROTTLED,
        ),
        (429, "Free allocated quota exceeded. [insufficient_quota]", Fault.NO_QUOTA),
        (429, "You exceeded your current quota. Quota exceeded for metric: x, limit: 10", Fault.THROTTLED),
        (429, "You exceeded your current quota. Quota exceeded for metric: x, limit: 0", Fault.NO_QUOTA),
        (429, "Your account is suspended due to insufficient balance", Fault.NO_QUOTA),
        (429, "Request too large for gpt-4o on tokens per min", Fault.REJECTED),
        (400, "Your credit balance is too low to access the Anthropic API.", Fault.NO_QUOTA),
        (
            400,
            "Access denied, please make sure your account is in good standing. [Arrearage]",
            Fault.NO_QUOTA,
        ),
        (400, "Cannot read the image of 'the rate limit sign'", Fault.REJECTED),
        (403, "Request was rejected due to rate limiting", Fault.THROTTLED),
        (503, "server busy, please try again. maximum pending requests exceeded", Fault.THROTTLED),
        (503, "Loading model", Fault.UNAVAILABLE),
        (529, "Overloaded", Fault.THROTTLED),
        (504, "", Fault.TIMED_OUT),
        (404, "The model `x` does not exist.", Fault.REJECTED),
    ],
)
def test_what_an_error_means_in_the_middle_of_a_run(status, complaint, fault):
    assert fault_of(status, complaint, Contact.PAST) is fault


def test_a_bare_503_between_answers_is_a_throttle(server, toy, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("refeval"), "propagate", True)
    slots = threading.Semaphore(2)

    def reply(asked):
        if not slots.acquire(blocking=False):
            return Raw(503, b"<html>Service Temporarily Unavailable</html>")
        time.sleep(0.05)
        slots.release()
        return BOX

    server.reply = reply
    assert [answer.text for answer in ask(server.entry(), toy)] == [BOX] * 12
    assert any("HTTP 503" in line and "Slowing down" in line for line in caplog.messages)


def test_an_error_under_status_200_counts_with_its_own_code(server, cards):
    server.reply = lambda asked: Raw(200, {"error": {"code": 402, "message": "Add credits"}})
    with pytest.raises(UserError, match=r"HTTP 402: Add credits.*waiting will not help"):
        ask(server.entry(concurrency=1), cards)


@pytest.mark.parametrize(
    ("choice", "is_answer"),
    [({"index": 0}, False), ({"message": None}, False), ({"finish_reason": "content_filter"}, True)],
)
def test_a_choice_without_a_message_is_a_fault_unless_it_says_why(choice, is_answer):
    assert (wire.answer_in({"choices": [choice]}) is not None) == is_answer


def test_an_error_about_the_token_limit_is_a_cut_off_answer(server, cards):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    server.reply = lambda asked: error(400, words)
    assert {(a.text, a.finish_reason, a.error) for a in ask(server.entry(), cards)} == {
        (None, "length", None)
    }
    assert sorted(asked.body["max_tokens"] for asked in server.asked) == [1024] * 6 + [32768] * 6


@pytest.mark.parametrize("encode", [json.dumps, dict])
@pytest.mark.parametrize("content", [None, "I will click it."])
def test_a_tool_call_is_read_as_the_answer(server, cards, content, encode):
    function = {"name": "computer_use", "arguments": encode({"action": "left_click", "coordinate": [41, 27]})}
    server.reply = lambda asked: completion(content, "tool_calls", tool_calls=[{"function": function}])
    (answer,) = ask(server.entry(), cards, limit=1)
    assert answer.text.startswith(content or "<tool_call>")
    assert refeval.parse(answer.text, family="generic-pixel", size=(64, 48), task="point").points == (
        (41, 27),
    )


def stream(*chunks):
    return b": waiting\r\n\r\n" + b"".join(
        b"data: %s\r\n\r\n" % json.dumps(chunk).encode() for chunk in chunks
    )


def delta(finish_reason=None, **fields):
    return {"model": "omni", "choices": [{"delta": fields, "finish_reason": finish_reason}]}


def test_a_model_that_only_streams_is_asked_for_a_stream_and_a_broken_one_again(server, cards):
    start = [delta(reasoning_content="Hm"), delta(content=BOX[:9])]
    end = [delta("stop", content=BOX[9:]), {"choices": [], "usage": {"completion_tokens": 7}}]
    bodies = iter([stream(*start), stream(*start, {"error": {"message": "lost"}}), stream(*start, *end)])
    refusal = error(400, "This model only support stream mode, please enable the stream parameter.")
    server.reply = lambda asked: Raw(200, next(bodies)) if asked.body.get("stream") else refusal
    (answer,) = ask(server.entry(), cards, limit=1)
    assert (answer.text, answer.reasoning, answer.completion_tokens) == (BOX, "Hm", 7)
    assert (answer.served_model, answer.refused_options) == ("omni", ())


def test_a_streamed_tool_call_is_joined():
    parts = [{"name": "click", "arguments": '{"x":'}, {"arguments": " 1}"}]
    body = stream(
        *(delta(tool_calls=[{"index": 0, "function": part}]) for part in parts), delta("tool_calls")
    )
    assert '{"name": "click", "arguments": {"x": 1}}' in wire.answer_in(wire.reply_in(body)).text


def image_part(asked):
    return next(part for part in asked.body["messages"][-1]["content"] if "image_url" in part)["image_url"]


def test_detail_is_sent_and_asks_again(server, cards):
    for keys in ({}, {"detail": "high"}, {"detail": "high"}, {"detail": "original"}):
        ask(server.entry(**keys), cards, limit=1)
    assert [image_part(asked).get("detail") for asked in server.asked] == [None, "high", "original"]


def test_a_server_that_knows_only_lower_case_image_types_gets_them(server, cards):
    refusal = error(400, "invalid image input")
    server.reply = lambda asked: BOX if image_part(asked)["url"].startswith("data:image/jpeg") else refusal
    assert {answer.text for answer in ask(server.entry(), cards, protocol="evalscope")} == {BOX}
    assert image_part(server.asked[0])["url"].startswith("data:image/JPEG")

    server.reply = lambda asked: refusal
    with pytest.raises(UserError, match=r"6 of 6 .*invalid image input"):
        ask(server.entry(revision="2"), cards, protocol="evalscope")


DASHSCOPE = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"


def on_the_wire(tmp_path, model, url, size, protocol="standard", **keys):
    """The request's key, and the body that would be sent. Nothing is."""
    Image.new("RGB", size).save(tmp_path / "image.jpg")
    entry = model_entry("openai", name="m", model=model, api_url=url, **keys)
    sample = Sample(id="0", image="0", path=str(tmp_path / "image.jpg"), expression="it")
    (request,) = render_requests(entry, [sample], "bbox_rec", cache=tmp_path, protocol=protocol)
    wire = entry.wire_format(InferenceJob(entry.answer_settings(protocol)), Endpoint(url, model, url))
    return request, wire


def resolution_in(request, wire):
    body = json.loads(wire.encode(request))
    (image,) = (part["image_url"] for part in body["messages"][0]["content"] if part["type"] == "image_url")
    return body.get("vl_high_resolution_images", image.get("detail"))


@pytest.mark.parametrize(
    ("model", "url", "keys", "asked"),
    [
        ("qwen3-vl-plus", DASHSCOPE, {}, True),
        ("qwen2.5-vl-7b-instruct", "https://dashscope.aliyuncs.com/compatible-mode/v1", {}, True),
        ("qwen3-vl-plus", DASHSCOPE, {"extra_body": {"vl_high_resolution_images": False}}, False),
        ("qwen3-vl-plus", DASHSCOPE, {"protocol": "lmms-eval"}, None),
        ("qwen3-vl-plus", "http://127.0.0.1/v1", {}, None),
        ("gpt-5.4-2026-03-05", "https://api.openai.com/v1", {}, "original"),
        ("gpt-5.4", "https://api.openai.com/v1", {"detail": "low"}, "low"),
        ("gpt-5.4-mini", "https://api.openai.com/v1", {}, None),
        ("gpt-4o", "https://api.openai.com/v1", {}, None),
    ],
)
def test_a_provider_that_shrinks_is_asked_for_full_resolution(tmp_path, model, url, keys, asked):
    assert resolution_in(*on_the_wire(tmp_path, model, url, (64, 48), **keys)) == asked


@pytest.mark.parametrize(("size", "is_same"), [((1920, 1080), True), ((2560, 1440), False)])
def test_only_an_image_that_was_shrunk_is_asked_again(tmp_path, size, is_same):
    hosted, served = (
        on_the_wire(tmp_path, "qwen3-vl", url, size)[0] for url in (DASHSCOPE, "http://127.0.0.1")
    )
    assert (hosted.key == served.key) is is_same


def test_full_resolution_is_dropped_where_it_is_refused(tmp_path):
    request, wire = on_the_wire(tmp_path, "gpt-5.4", "http://127.0.0.1/v1", (64, 48))
    assert wire.adapt("Invalid value for image_url.detail: 'original'")
    assert (resolution_in(request, wire), wire.dropped) == (None, ("detail",))


@pytest.mark.parametrize(
    ("path", "keys", "headers"),
    [
        ("/v1", {}, {"Authorization": "Bearer secret"}),
        ("/openai/deployments/x?api-version=1", {}, {"Authorization": "Bearer secret", "api-key": "secret"}),
        ("/v1", {"api_key_header": "x-api-key"}, {"x-api-key": "secret"}),
    ],
)
def test_the_header_that_carries_the_key(server, cards, monkeypatch, path, keys, headers):
    monkeypatch.setenv("SOME_KEY", "secret")
    url = server.url.removesuffix("/v1") + path
    ask(server.entry(api_url=url, api_key_env="SOME_KEY", **keys), cards, limit=1)
    assert {name: value for name, value in server.asked[0].headers.items() if "secret" in value} == headers


def test_an_entra_token_goes_as_a_bearer_token_only():
    assert list(providers.key_headers("https://example.test/openai/deployments/x", None, "eyJ0.a.b")) == [
        "Authorization"
    ]


def test_each_kind_of_fault_is_logged_once_and_without_escape_sequences(server, cards, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("refeval"), "propagate", True)
    server.reply = lambda asked: error(400 if asked.number % 2 else 500, "a\x1b]0;title\x07\x1b[2J\x9bb")
    with pytest.raises(UserError) as raised:
        ask(server.entry(retries=0), cards)
    lines = [line for line in caplog.messages if "HTTP" in line]
    assert len(lines) == 2
    assert all(text.isprintable() and "title" in text for text in (*lines, str(raised.value)))


@pytest.mark.parametrize(
    ("status", "said", "most_bytes", "most_side", "sent"),
    [
        (413, "<html>413 Request Entity Too Large</html>", 2_000_000, 1000, (1000, 800)),
        (400, "image exceeds 5 MB maximum: 5316852 bytes > 5242880 bytes", 700_000, 1000, (722, 578)),
        (400, "one of the image dimensions exceed max allowed size: 8000 pixels", 10**7, 700, (614, 491)),
    ],
)
def test_an_image_that_is_too_large_is_made_to_fit(
    server, cards, project, status, said, most_bytes, most_side, sent
):
    family = "generic-unit" if "5 MB" in said else "generic-pixel"
    noise = random.Random(0).randbytes(1000 * 800 * 3)
    Image.frombytes("RGB", (1000, 800), noise).save(project / "toy/large.png", compress_level=0)
    images = {"large.png": [250, 200, 750, 600], "card.jpg": [16, 12, 48, 36]}
    rows = [{"image": name, "expression": e, "boxes": [box]} for name, box in images.items() for e in "ab"]
    write(project / "toy/test.jsonl", rows)

    def reply(asked):
        if len(asked.image_bytes) > most_bytes or asked.image.width > most_side:
            return error(status, said)
        taken.add(asked.image.size)
        sides = asked.image.size * 2 if family == "generic-pixel" else (1, 1, 1, 1)
        return json.dumps([share * side for share, side in zip(json.loads(BOX), sides, strict=True)])

    server.reply, taken = reply, set()
    for _ in range(2):
        server.asked.clear()
        with pytest.warns(refeval.ScoreWarning, match="fitted-images.* 2 answers"):
            result = refeval.evaluate("served", server.url, [cards], family=family, spot_check=0)
        assert result.metrics["IoU"] == pytest.approx(1)
    assert taken == {sent, (64, 48)}
    assert not server.asked
    assert "|fitted:2|" in result.runs[0].signature
    assert "refused as too large were sent as JPEG" in methods_paragraph(find_runs())
    refeval.bundle("runs.zip")
    assert main(["verify", "runs.zip"]) == 0


@pytest.mark.parametrize(
    ("status", "said", "is_too_large"),
    [
        (400, "Exceeded limit on max bytes per data-uri item : 10485760", True),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", True),
        (400, "Please make sure your image is below 20 MB in size", True),
        (413, "Request too large for model on tokens per minute (TPM): Limit 6000", False),
        (400, "invalid image input", False),
    ],
)
def test_refusals_of_an_images_size_are_told_from_others(status, said, is_too_large):
    assert refuses_image(status, said) == is_too_large


def test_a_refusal_that_no_smaller_image_ends_is_a_failure(server, cards):
    server.reply = lambda asked: error(413, "too large")
    with pytest.raises(UserError, match="HTTP 413"):
        ask(server.entry(), cards)
    assert len(server.asked) <= 3 * 6


def test_geminis_own_options_are_sent_as_it_wants_them(server, cards):
    options = {"extra_body": {"google": {"thinking_config": {"thinking_budget": 0}}}}
    ask(server.entry(extra_body=options), cards)
    assert options.items() <= server.asked[0].body.items()


def test_vllms_refusal_of_a_requests_pixel_limits_names_the_keys(server, cards):
    server.reply = lambda asked: error(400, "mm_processor_kwargs is not allowed")
    with pytest.raises(UserError, match="Give `max_pixels`"):
        ask(server.entry(extra_body={"mm_processor_kwargs": {"max_pixels": 10**6}}), cards)

"""What is sent to a server, and what is made of the many ways in which servers reply."""

import itertools
import socket
import time
from collections import Counter
from email.utils import formatdate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from refeval import UserError
from refeval.backends import transport
from refeval.backends.openai import wire
from refeval.core import network
from support.asking import ask
from support.chat_server import HANG, RESET, Raw, completion, error
from support.sources import write

BOX = "[0.1, 0.1, 0.5, 0.5]"


def journal_text():
    return "".join(path.read_text() for path in Path("answers").rglob("*.jsonl"))


def test_a_request_holds_the_settings_and_an_answer_its_cost(server, toy):
    model = server.entry(system_prompt="Be brief.", generation={"top_p": 0.5}, extra_body={"top_k": 3})
    answers = ask(model, toy)

    asked = server.asked[0]
    options = {key: value for key, value in asked.body.items() if key != "messages"}
    assert options == {"model": "served", "temperature": 0, "max_tokens": 1024, "top_p": 0.5, "top_k": 3}
    assert asked.body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert asked.path == "/v1/chat/completions"
    assert "Authorization" not in asked.headers
    assert {(a.prompt_tokens, a.completion_tokens, a.served_model) for a in answers} == {
        (100, 10, "served-name")
    }
    assert all(answer.seconds > 0 for answer in answers)


def test_a_stored_jpeg_goes_out_as_it_is_with_its_requests_together(server, toy, project):
    rows = []
    for number, colour in enumerate(("red", "green", "blue")):
        Image.new("RGB", (64, 48), colour).save(project / f"toy/{number}.jpg", quality=97)
        rows += [{"image": f"{number}.jpg", "expression": word, "boxes": [[2, 2, 9, 9]]} for word in "aab"]
    write(project / "toy/test.jsonl", rows[::2] + rows[1::2])

    ask(server.entry(concurrency=1), toy)

    runs = [(sent, len(list(same))) for sent, same in itertools.groupby(a.image_bytes for a in server.asked)]
    # Two requests an image: the expression that stands twice is asked once.
    assert sorted(runs) == sorted((path.read_bytes(), 2) for path in (project / "toy").glob("*.jpg"))


def test_no_request_depends_on_the_truth(server, toy, project):
    for number, boxes in enumerate(([[2, 2, 9, 9]], [[20, 30, 40, 50]])):
        row = {"image": "image-0.png", "expression": "it", "boxes": boxes}
        write(project / "toy/test.jsonl", [row])
        ask(server.entry(revision=str(number)), toy)
    first, second = server.asked
    assert first.body == second.body


def test_a_refused_token_limit_is_renamed_and_a_refused_temperature_left_out(server, toy):
    def reply(asked):
        if "max_tokens" in asked.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in asked.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return BOX

    server.reply = reply
    answers = ask(server.entry(generation={"max_tokens": 77}, retries=0), toy)

    assert {(answer.text, answer.refused_options) for answer in answers} == {(BOX, ("temperature",))}
    assert server.asked[-1].body["max_completion_tokens"] == 77


def test_the_users_own_extra_body_is_never_dropped(server, toy):
    server.reply = lambda asked: error(400, "unknown field top_k") if "top_k" in asked.body else BOX
    with pytest.raises(UserError, match=r"12 of 12 requests failed.*unknown field top_k"):
        ask(server.entry(extra_body={"top_k": 3}), toy)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (completion(None), {"text": None}),
        (completion(None, "length", reasoning_content="Hm"), {"reasoning": "Hm", "finish_reason": "length"}),
        (completion(BOX, reasoning="[0, 0, 1, 1]"), {"text": BOX, "reasoning": "[0, 0, 1, 1]"}),
        (completion([{"type": "text", "text": "[1, 2, "}, {"text": "3, 4]"}]), {"text": "[1, 2, 3, 4]"}),
        (completion("half a pair \ud83d"), {"text": "half a pair \ufffd"}),
    ],
)
def test_an_unusual_answer_is_kept_and_not_asked_again(server, toy, reply, expected):
    server.reply = lambda asked: reply
    ask(server.entry(), toy)
    asked = len(server.asked)
    answer = ask(server.entry(), toy)[0]
    assert {field: getattr(answer, field) for field in expected} == expected
    assert len(server.asked) == asked == (12 if answer.text else 24)


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status) for status in (408, 429, 500, 502, 503)),
        RESET,
        HANG,
        error(200),
        Raw(200, b'{"choices": [{"mess'),
        Raw(200, {"choices": []}),
        completion("injected fault", "abort"),
    ],
)
def test_a_passing_fault_is_tried_again_and_never_journalled(server, toy, fault):
    server.reply = lambda asked: fault if asked.number == 3 else BOX
    answers = ask(server.entry(timeout=2 if fault is HANG else 60), toy)
    assert [answer.text for answer in answers] == [BOX] * 12
    assert len(server.asked) == 13
    assert "injected" not in journal_text()


def test_retry_after_is_honoured(server, toy):
    server.reply = lambda asked: BOX if asked.number else error(429, **{"Retry-After": "1.5"})
    ask(server.entry(), toy, limit=1)
    assert server.asked[1].time - server.asked[0].time >= 1.5


@pytest.mark.parametrize(
    ("headers", "complaint", "seconds"),
    [
        ({"Retry-After": "7"}, "", 7),
        ({"retry-after-ms": "250", "Retry-After": "1"}, "", 0.25),
        ({"Retry-After": formatdate(1030, usegmt=True)}, "", 30),
        ({}, "Please try again in 2.5s.", 2.5),
        ({}, "Please try again in 1m30s.", 90),
        ({}, "Please try again in 20ms.", 0.02),
        ({}, "Please retry after 7 seconds.", 7),
        ({"Retry-After": "soon"}, "", 0),
        ({"Retry-After": "-4"}, "", 0),
        ({"Retry-After": "99999999"}, "", 900),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, complaint, seconds, monkeypatch):
    monkeypatch.setattr(network.time, "time", lambda: 1000)
    assert network.requested_wait(headers, complaint) == seconds


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "Incorrect API key provided"), "Incorrect API key provided.*api_key_env"),
        (error(403, "No access"), "No access"),
        (error(404, "The model `x` does not exist."), "The model `x` does not exist.*Check `model`"),
        (Raw(400, [{"error": {"code": 400, "message": "API key not valid."}}]), "API key not valid"),
        (Raw(404, {"detail": "Not Found"}), "Not Found.*/v1"),
        (Raw(200, b"<html><body>Sign in</body></html>"), "Sign in"),
        (Raw(307, b"", {"Location": "/elsewhere"}), "HTTP 307"),
        (error(429, "insufficient_quota"), "waiting will not help"),
    ],
)
def test_a_wrong_set_up_stops_at_once_with_the_servers_words(server, toy, reply, words):
    server.reply = lambda asked: reply
    with pytest.raises(UserError, match=words):
        ask(server.entry(concurrency=2), toy)
    assert len(server.asked) <= 2


def test_a_server_that_is_not_there_is_named(server, toy, monkeypatch):
    monkeypatch.setattr(transport, "_SECONDS_TO_FIND_SERVER", 0.2)
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}/v1"
        with pytest.raises(UserError, match=f"{url}.*that the server is up"):
            ask(server.entry(api_url=url), toy)


def test_a_job_that_was_too_busy_to_connect_does_not_blame_the_server(server, toy, monkeypatch):
    encode, delays = wire.ChatCompletions.encode, [1.2, 0]

    def slow_encode(*arguments):
        time.sleep(delays.pop() if delays else 0)
        return encode(*arguments)

    monkeypatch.setattr(wire.ChatCompletions, "encode", slow_encode)
    monkeypatch.setattr(transport, "_CONNECT_SECONDS", 1)
    assert len(ask(server.entry(retries=3), toy)) == 12


def test_a_failing_request_stops_no_other_and_alone_is_asked_again(server, toy):
    server.reply = lambda asked: error(500, "out of memory") if "green" in asked.prompt else BOX
    with pytest.raises(UserError, match=r"6 of 12 requests failed \(6 x HTTP 500: out of memory"):
        ask(server.entry(retries=1), toy)
    assert Counter("green" in asked.prompt for asked in server.asked) == {True: 12, False: 6}

    server.reply, server.asked = lambda asked: BOX, []
    assert [answer.text for answer in ask(server.entry(), toy)] == [BOX] * 12
    assert ["green" in asked.prompt for asked in server.asked] == [True] * 6


def test_an_unset_key_is_named_before_any_request(server, toy, monkeypatch):
    monkeypatch.delenv("SOME_KEY", raising=False)
    with pytest.raises(UserError, match=r"SOME_KEY.*is not set"):
        ask(server.entry(api_key_env="SOME_KEY"), toy)
    assert not server.asked


_KEYS = st.sampled_from(
    ["choices", "message", "content", "error", "usage", "text", "finish_reason", "detail"]
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
)


@given(_JSON, _JSON)
def test_any_json_is_an_answer_with_text_or_no_answer(choice, usage):
    answer = wire.answer_in({"choices": [choice], "usage": usage})
    assert answer is None or isinstance(answer.text, str | None)


def test_an_image_that_changes_during_the_run_is_not_sent(server, toy, project):
    def reply(asked):
        for path in (project / "toy").glob("*.png"):
            Image.new("RGB", (64, 48), "black").save(path)
        return BOX

    server.reply = reply
    with pytest.raises(UserError, match="has changed since its request was made"):
        ask(server.entry(concurrency=1), toy)
    assert len({asked.image_bytes for asked in server.asked}) == 1

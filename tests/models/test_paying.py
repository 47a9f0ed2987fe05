"""Budgets, estimates, cut-off answers, and jobs that want the same requests."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import refeval
from refeval.backends import model_entry
from refeval.cli import main
from refeval.core.records import Answer
from refeval.inference.runner import Budget
from support.asking import ask
from support.chat_server import completion
from support.toy import exact_reply, toy_benchmark

PRICE = {"input": 9000, "output": 10000}  # a reply has 100 and 10 tokens, and so costs 1
THINKING = completion("<think>Let me see. The red one may", "length")


def dry_run(capsys, server, toy, *flags):
    command = ["eval", "--model", "served", "--api-url", server.url, "--datasets", "custom"]
    assert main([*command, "--source", toy["source"], "--dry-run", "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_dry_run_counts_requests_reuse_and_cost_and_sends_nothing(server, toy, capsys):
    priced = ("--set", f"price={json.dumps(PRICE)}")
    assert dry_run(capsys, server, toy) == {"requests": 12, "reused": 0, "cost": None}
    assert dry_run(capsys, server, toy, *priced)["cost"] > 0
    assert not server.asked
    assert not Path("answers").exists()
    ask(server.entry(), toy, limit=5)
    assert dry_run(capsys, server, toy, *priced) == {"requests": 7, "reused": 5, "cost": pytest.approx(7)}
    assert dry_run(capsys, server, toy, "--repeats", "3") == {"requests": 31, "reused": 5, "cost": None}
    assert len(server.asked) == 5


def test_an_estimate_counts_a_request_that_two_entries_share_once(project, server, toy, capsys):
    project.configure(
        [server.entry(variants={"a": {}, "b": {"read_as": "gemini"}, "c": {"revision": "2"}})], [toy]
    )
    assert main(["run", "--estimate", "--json", "--config", "limit=10"]) == 0
    assert json.loads(capsys.readouterr().out) == {"requests": 20, "reused": 10, "cost": None}


def test_max_cost_stops_within_the_sum_loses_nothing_and_is_not_spent_twice(server, toy):
    for _ in range(2):
        with pytest.raises(
            refeval.UserError, match=r"stopped at `max_cost: 7.5`.* cost 7 .* 5 requests are left"
        ):
            ask(server.entry(price=PRICE, max_cost=7.5), toy)
        assert len(server.asked) == 7
    ask(server.entry(price=PRICE, max_cost=12), toy)
    assert len(server.asked) == 12


def test_max_cost_needs_a_price(server, toy):
    with pytest.raises(refeval.UserError, match="max_cost: needs `price`"):
        ask(server.entry(max_cost=1), toy)


@pytest.mark.parametrize(("reply", "remedy"), [(THINKING, "max_tokens"), (completion(None), "--redo empty")])
def test_a_run_of_cut_off_or_empty_answers_stops_early_and_stays_stopped(project, server, toy, reply, remedy):
    benchmark, server.reply = toy_benchmark(project, 20, 5), lambda asked: reply
    for _ in range(2):
        with pytest.raises(refeval.UserError, match=f"cut off or empty.*{remedy}"):
            ask(server.entry(concurrency=4), benchmark)
        assert 20 <= len(server.asked) <= 24
    assert len(ask(server.entry(allow_cut_off=True), benchmark)) == 100


@pytest.mark.parametrize(
    ("text", "task"), [("[0.1, 0.1, 0.5, 0.5] since the", "bbox_rec"), ("a red", "bbox")]
)
def test_a_whole_box_or_a_caption_that_is_cut_off_stops_nothing(project, server, toy, text, task):
    server.reply = lambda asked: completion(text, "length")
    assert len(ask(server.entry(), toy_benchmark(project, 10, 5, tasks=[task]))) == 50


def test_a_higher_token_limit_repeats_only_the_cut_off_requests(server, toy):
    server.reply = lambda asked: THINKING if "green" in asked.prompt else exact_reply(asked)
    ask(server.entry(generation={"max_tokens": 64}), toy)
    server.reply = exact_reply
    answers = ask(server.entry(generation={"max_completion_tokens": 4096}), toy)
    assert [answer.finish_reason for answer in answers] == ["stop"] * 12
    assert ["green" in asked.prompt for asked in server.asked[12:]] == [True] * 6
    ask(server.entry(generation={"max_tokens": 8192, "temperature": 1}), toy)
    assert len(server.asked) == 18 + 12


def test_redo_requests_only_those_kinds_again_and_keeps_the_old_answers(server, toy):
    server.reply = lambda asked: THINKING if "green" in asked.prompt else "" if asked.number < 6 else "[]"
    first = ask(server.entry(concurrency=1), toy)
    server.reply = exact_reply
    ask(server.entry(redo=["empty"]), toy)
    assert len(server.asked) == 12 + sum(answer.is_empty for answer in first) == 15
    ask(server.entry(redo=["empty", "cut-off"]), toy)
    assert sorted(answer.redo for answer in ask(server.entry(), toy)) == [0] * 3 + [1] * 9
    assert len(server.asked) == 21
    assert sum(path.read_text().count('"key"') for path in Path("answers").glob("*/*.jsonl")) == 21


def test_jobs_that_want_some_of_the_same_requests_send_each_once(server, toy):
    together = threading.Barrier(3)

    def slow_reply(asked):
        time.sleep(0.1)
        return exact_reply(asked)

    def job(limit):
        together.wait()
        return len(ask(server.entry(concurrency=2), toy, limit=limit))

    server.reply = slow_reply
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(job, (4, 8, 12))) == [4, 8, 12]
    assert len(server.asked) == 12


def test_shards_spend_from_one_sum():
    model = model_entry("openai", name="m", model="m", price={"input": 1e6, "output": 0}, max_cost=20)
    journal = []

    def send_nine():
        for batch in Budget(model, [journal], shards=2).batches("123456789"):
            journal.extend([Answer(prompt_tokens=1)] * len(batch))

    send_nine()
    send_nine()
    with pytest.raises(refeval.UserError, match=r"have cost 20 .* 7 requests are left"):
        send_nine()

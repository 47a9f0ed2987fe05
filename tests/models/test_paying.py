"""Budgets, estimates, cut-off answers, and jobs that want the same requests."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import refeval
from refeval.cli import main
from refeval.pipeline import stages
from refeval.pipeline.in_process import Fetched
from support.asking import ask, plan_of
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


@pytest.mark.parametrize(
    ("reply", "remedy"), [(THINKING, "context is full"), (completion(None), "redo: .empty")]
)
def test_a_run_of_cut_off_or_empty_answers_stops_early_and_stays_stopped(project, server, toy, reply, remedy):
    benchmark, server.reply = toy_benchmark(project, 20, 5), lambda asked: reply
    for _ in range(2):
        with pytest.raises(refeval.UserError, match=f"cut off or empty.*{remedy}"):
            ask(server.entry(concurrency=4), benchmark)
        assert 40 <= len(server.asked) <= 60
    assert len(ask(server.entry(allow_cut_off=True), benchmark)) == 100


@pytest.mark.parametrize(
    ("text", "task"), [("[0.1, 0.1, 0.5, 0.5] since the", "bbox_rec"), ("a red", "bbox")]
)
def test_a_whole_box_or_a_caption_that_is_cut_off_stops_nothing(project, server, toy, text, task):
    server.reply = lambda asked: completion(text, "length")
    assert len(ask(server.entry(), toy_benchmark(project, 10, 5, tasks=[task]))) == 50


def test_a_run_of_mask_tokens_stops_early(project, server, toy):
    server.reply = lambda asked: "It is [SEG]."
    with pytest.raises(refeval.UserError, match="requests left, since its answers are in mask tokens"):
        ask(server.entry(concurrency=4), toy_benchmark(project, 20, 5, outlined=True, tasks=["mask"]))
    assert len(server.asked) <= 24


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
    server.reply = lambda asked: THINKING if "green" in asked.prompt else ""
    ask(server.entry(), toy)
    assert len(server.asked) == 24
    server.reply = exact_reply
    ask(server.entry(redo=["empty"]), toy)
    assert len(server.asked) == 30
    for _ in range(2):
        ask(server.entry(redo=["empty", "cut-off"]), toy)
    assert [answer.redo for answer in ask(server.entry(), toy)] == [1] * 12
    assert len(server.asked) == 36
    assert sum(path.read_text().count('"key"') for path in Path("answers").glob("*/*.jsonl")) == 36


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


def spent(server):
    return sum(asked.cost for asked in server.asked)


def charging(server, usage):
    """The server notes what each reply costs at PRICE."""

    def reply(asked):
        raw = completion("[0.1, 0.1, 0.5, 0.5]")
        raw.body["usage"] = counts = {"prompt_tokens": 100, "completion_tokens": 10, **usage(asked)}
        asked.cost = 0.9 + (counts.get("total_tokens", 110) - 100) / 100
        time.sleep(0.005)
        return raw

    server.reply = reply


def test_thinking_that_is_left_out_of_the_completion_is_counted(server, toy):
    charging(server, lambda asked: {"total_tokens": 2110})
    with pytest.raises(refeval.UserError, match="have cost 84 "):
        ask(server.entry(price=PRICE, max_cost=100), toy)
    assert spent(server) == pytest.approx(84)


def test_answers_that_get_longer_pass_the_limit_by_less_than_one(project, server, toy):
    charging(server, lambda asked: {"total_tokens": 110 if asked.number < 30 else 2110})
    with pytest.raises(refeval.UserError, match="max_cost"):
        ask(server.entry(price=PRICE, max_cost=200), toy_benchmark(project, 20, 5))
    assert 200 - 21 <= spent(server) < 200 + 21


def test_variants_at_work_together_spend_from_one_sum(project, server, toy):
    charging(server, lambda asked: {})
    variants = {f"t{tenths}": {"generation": {"temperature": tenths / 10}} for tenths in (0, 5, 9)}
    plan = plan_of([server.entry(price=PRICE, max_cost=20, variants=variants, spot_check=0)], [toy])
    inputs = list(map(Fetched(plan).inputs, plan.runs))

    def job(group, own):
        with contextlib.suppress(refeval.UserError):
            stages.infer(group, [own], "", plan.results / "logs", 0)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job, plan.groups, inputs))
    assert 20 <= round(spent(server)) <= 22  # each of the others may have one in flight

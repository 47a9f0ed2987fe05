"""Answers that are cut off or empty are asked again, and a full context is told from a low limit."""

import dataclasses
import re

import pytest

import refeval
from refeval.backends.base import Identity
from refeval.cli import main
from refeval.inference.shards import Shard
from refeval.pipeline.in_process import Fetched
from refeval.reports.methods import methods_paragraph
from refeval.store.query import find_runs
from support.asking import ask, plan_of
from support.chat_server import completion, error
from support.toy import exact_reply, toy_benchmark

PROMPT_TOKENS = 400
PLAIN = {"family": "generic-unit", "spot_check": 0}


def thinker(needs=lambda asked: 3000 if "green" in asked.prompt else 300, context=None, refuses=True):
    """A perfect model that drafts a wrong box first. With a `context`, it is served as by vLLM."""

    def reply(asked):
        limit = asked.body.get("max_tokens") or 10**6
        if context and refuses and asked.body.get("max_tokens", 0) + 28 > context:
            said = f"'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum "
            return error(400, f"{said}context length is {context} tokens and your request has {asked.number}")
        tokens = min(needs(asked), limit, (context or 10**6) - PROMPT_TOKENS)
        text = "<think>Perhaps [0.9, 0.9, 1.0, 1.0], but"
        is_whole = tokens == needs(asked)
        raw = (
            completion(f"{text} no.</think>{exact_reply(asked)}") if is_whole else completion(text, "length")
        )
        raw.body["usage"] = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": tokens}
        return raw

    return reply


def limits(server):
    return [asked.body.get("max_tokens") for asked in server.asked]


def evaluate(server, benchmark, **keys):
    return refeval.evaluate("served", server.url, [benchmark], **{**PLAIN, **keys})


def test_a_thinking_model_gives_100_from_the_plain_command_and_is_paid_once(server, toy, capsys):
    server.reply = thinker()
    command = ["eval", "--model", "served", "--api-url", server.url, "--datasets", "custom"]
    assert main([*command, "--source", toy["source"]]) == 0
    assert re.search(r"served +100\.0", capsys.readouterr().out)
    asked = len(server.asked)
    evaluate(server, toy, max_tokens=8192)  # what ended with more room would have ended within this
    assert len(server.asked) == asked


def test_the_kept_run_the_cost_the_methods_and_a_bundle_allow_for_more_room(server, toy):
    server.reply = thinker()
    result = evaluate(server, toy, price={"input": 0, "output": 1e6})
    assert sorted(limits(server)) == [1024] * 12 + [32768] * 6
    assert (result.metrics["ACC@0.5"], result.runs[0].usage.cost) == (1, 6 * (300 + 1024 + 3000))
    assert sorted(len(case.earlier) for case in find_runs()[0].cases()) == [0] * 6 + [1] * 6
    assert "were given up to 32,768 tokens" in methods_paragraph(find_runs())
    refeval.bundle("runs.zip")
    assert main(["verify", "runs.zip"]) == 0


def test_a_stated_limit_is_kept_and_its_cut_off_answers_get_room_once_it_is_removed(server, toy):
    server.reply = thinker()
    stated = evaluate(server, toy, max_tokens=1024)  # the journal is now as an earlier release left it
    assert (stated.metrics["ACC@0.5"], limits(server)) == (0.5, [1024] * 12)
    assert any("higher limit" in warning for warning in stated.warnings)
    assert evaluate(server, toy, dry_run=True).to_dict()["requests"] == 6
    plain = evaluate(server, toy)
    assert (plain.metrics["ACC@0.5"], limits(server)[12:]) == (1, [32768] * 6)
    assert plain.signature != stated.signature
    assert evaluate(server, toy, generation={"max_tokens": 1024}).metrics["ACC@0.5"] == 0.5
    assert len(server.asked) == 18


def test_another_tools_protocol_keeps_its_limit(server, toy):
    server.reply = thinker()
    evaluate(server, toy, protocol="lmms-eval", family=None)
    assert limits(server) == [1024] * 12


def test_a_model_that_always_needs_room_is_soon_given_it_at_once(project, server, toy):
    benchmark, server.reply = toy_benchmark(project, 20, 5), thinker(lambda asked: 3000)
    for _ in range(2):
        assert evaluate(server, benchmark, concurrency=4).metrics["ACC@0.5"] == 1
        assert limits(server).count(32768) == 100
        assert limits(server).count(1024) <= 32


@pytest.mark.parametrize("context", [4096, 1000])
def test_a_server_that_refuses_our_limit_gives_all_that_it_has(server, toy, context):
    server.reply = thinker(lambda asked: context - 500, context)
    assert evaluate(server, toy).metrics["ACC@0.5"] == 1


@pytest.mark.parametrize("keys", [{}, {"max_tokens": 2000}])
def test_a_full_context_is_not_called_a_low_limit(server, toy, keys):
    server.reply = thinker(context=2048)
    (warning,) = (text for text in evaluate(server, toy, **keys).warnings if "cut off" in text)
    assert "the context is full" in warning
    assert "higher limit" not in warning


def test_a_stated_limit_beyond_the_context_is_explained_once(server, toy):
    server.reply = thinker(context=2048)
    with pytest.raises(refeval.UserError, match=r"\(12 x the prompt and `max_tokens` are too long .* 2,048"):
        evaluate(server, toy, max_tokens=4096)


def test_room_ends_at_a_known_context_and_a_larger_context_asks_again(server, toy):
    plan = plan_of([server.entry(**PLAIN)], [toy])
    (inputs,) = map(Fetched(plan).inputs, plan.runs)
    for context, sent in ((1400, [1024] * 12), (1400, []), (8192, [1024] * 6 + [8192 - PROMPT_TOKENS] * 6)):
        server.asked.clear()
        server.reply = thinker(context=context)
        model = dataclasses.replace(plan.runs[0].model, found=Identity(context=context))
        Shard(plan.groups[0]).answer(model, inputs.questions)
        assert sorted(limits(server)) == sent


def test_an_empty_answer_is_tried_once_more_and_that_try_may_need_room(server, toy):
    seen = set()

    def reply(asked):
        request = (asked.prompt, asked.image_bytes)
        is_new = request not in seen
        seen.add(request)
        return "" if is_new or re.search("red", asked.prompt.split("the ")[-1]) else thinker()(asked)

    server.reply = reply
    for _ in range(2):
        answers = ask(server.entry(**PLAIN, prompt="Find {expression}"), toy)
        assert [answer.is_empty for answer in answers] == [True, False] * 6
        assert sorted(limits(server)) == [1024] * 24 + [32768] * 6


def test_a_list_that_is_cut_off_gets_room_and_a_whole_box_does_not(project, server, toy):
    server.reply = lambda asked: completion("[[0.1, 0.1, 0.5, 0.5], [0.2, 0.2", "length")
    ask(server.entry(**PLAIN), toy)
    assert limits(server) == [1024] * 12
    rows = (project / "toy/test.jsonl").read_text().replace("]]", "], [1, 1, 9, 9]]")
    (project / "toy/test.jsonl").write_text(rows)
    ask(server.entry(**PLAIN), toy)
    assert limits(server).count(32768) == 12


def test_more_room_stays_within_the_context_that_ollama_states_once_it_has_loaded(server, toy):
    listed = {"name": "served", "digest": "d1"}
    server.pages |= {"/v1/models": {"data": [{"id": "served"}]}, "/api/tags": {"models": [listed]}}

    def reply(asked):
        server.pages["/api/ps"] = {"models": [listed | {"context_length": 4096}]}
        return thinker()(asked)

    server.reply = reply
    assert evaluate(server, toy, spot_check=16).metrics["ACC@0.5"] == 1
    assert set(limits(server)) == {1024, 4096 - PROMPT_TOKENS}


def test_ollamas_crash_at_a_full_context_is_explained(server, toy):
    server.reply = lambda asked: error(500, "running the model: GGML_ASSERT(a->ne[2] * 4 == b->ne[0]) failed")
    with pytest.raises(refeval.UserError, match="OLLAMA_CONTEXT_LENGTH"):
        evaluate(server, toy, retries=0)


def test_a_stated_limit_does_not_fail_the_check_of_answers_that_had_our_own(server, toy):
    server.reply = thinker(lambda asked: 300, context=900)
    for keys in ({}, {"max_tokens": 350}):
        assert evaluate(server, toy, spot_check=16, **keys).metrics["ACC@0.5"] == 1

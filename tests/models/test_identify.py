"""A model is known before it is scored: its family, and whether its weights gave the stored answers."""

import json
import random
import shutil
import zlib
from pathlib import Path

import pytest

import refeval
from refeval.cli import main
from refeval.core.errors import UserError
from support.chat_server import Raw, completion, error, serving
from support.toy import find_colour, toy_benchmark

QWEN = "Qwen/Qwen3-VL-8B-Instruct"
SAMPLES = 40


@pytest.fixture
def data(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return toy_benchmark(project, images=SAMPLES // 2)


def checkpoint(skill, noise=None):
    """Finds that share of the targets, in 0-1000 whatever the prompt. Its small errors are its own."""

    def reply(asked):
        draw = random.Random(zlib.crc32(asked.image_bytes + asked.prompt.encode()))
        box = find_colour(asked.image, asked.prompt) if draw.random() < skill else (0, 0, 3, 3)
        own = random.Random(f"{skill} {draw.random()}")
        box = [
            round(1000 * v / side) + own.randrange(5)
            for v, side in zip(box, asked.image.size * 2, strict=True)
        ]
        if noise and noise.random() < 0.1:
            box[0] += 3
        return json.dumps([{"bbox_2d": box}])

    return reply


def serves(server, name, root, **fields):
    server.pages["/v1/models"] = {"data": [{"id": name, "root": root, **fields}]}


def evaluate(server, data, model=QWEN, **keys):
    """The score, and how many requests it took."""
    before = len(server.asked)
    result = refeval.evaluate(model, server.url, [data], **keys)
    return result.runs[0].score().value, len(server.asked) - before


@pytest.mark.parametrize("keys", [{}, {"name": "tuned"}, {"series": "run", "version": "2400"}])
def test_the_next_checkpoint_gets_its_own_score_and_the_first_keeps_its_answers(server, data, keys):
    server.reply = checkpoint(0.5)
    first, _ = evaluate(server, data)
    server.reply = checkpoint(1)
    second, requests = evaluate(server, data, **keys)
    assert first < 0.7
    assert second == 1
    assert SAMPLES <= requests <= SAMPLES + 4

    assert evaluate(server, data, **keys) == (1, 16)
    server.reply = checkpoint(0.5)
    assert evaluate(server, data) == (first, 16)
    assert len(list(Path("kept-runs/runs").glob("*/*/run.json"))) == 2


def test_two_checkpoints_of_a_fine_tune_from_the_plain_command(server, data):
    name = "out/checkpoint-500"
    serves(server, name, "/models/Qwen3-VL-8B-sft")
    command = ["eval", "--model", name, "--api-url", server.url, "--datasets", "custom", "--limit", "8"]
    for skill in (0, 1):
        server.reply = checkpoint(skill)
        assert main([*command, "--source", data["source"]]) == 0
        assert refeval.load_results().runs[0].score().value == skill


def test_another_url_is_checked_and_shares_answers_only_with_the_same_weights(server, data):
    server.reply = checkpoint(0.5)
    first, _ = evaluate(server, data)
    with serving() as other:
        other.reply = checkpoint(0.5)
        assert evaluate(other, data, name="copy") == (first, 16)
        other.reply = checkpoint(1)
        assert evaluate(other, data, name="tuned")[0] == 1


def test_a_new_name_is_told_whose_answers_it_takes(server, data, capsys):
    server.reply = checkpoint(0.5)
    evaluate(server, data, name="step-1")
    evaluate(server, data, name="step-2")
    assert "step-2: the same weights as step-1, by 16 stored requests" in capsys.readouterr().err
    evaluate(server, data, name="step-2")
    assert "step-2: the same weights as before" in capsys.readouterr().err


def test_the_last_checkpoint_is_compared_on_the_whole_spot_check(server, data, capsys):
    """Though the one before it answered other requests."""
    server.reply = checkpoint(0.5)
    evaluate(server, data)
    server.reply = checkpoint(0.7)
    evaluate(server, data, prompt="Find {expression} here.")
    evaluate(server, data)
    server.reply = checkpoint(1)
    evaluate(server, data, prompt="Where is {expression}?")
    evaluate(server, data, prompt="Where is {expression}?")
    assert "the same weights as before, by 16 stored requests" in capsys.readouterr().err


def test_other_weights_are_noticed_under_requests_that_were_never_answered(server, data, project):
    server.reply = checkpoint(0.5)
    evaluate(server, data, limit=20)
    server.reply = checkpoint(1)
    evaluate(server, data, limit=4, prompt="Find {expression} here.")
    record = json.loads(next(project.folder.glob("answers/models/*.json")).read_text())
    assert record["uses"][-1]["found"]["revision"] is not None
    assert evaluate(server, data, limit=20)[0] == 1


def test_a_gpus_noise_costs_a_spot_check_and_no_more(server, data):
    server.reply = checkpoint(0.8)
    first, _ = evaluate(server, data)
    server.reply = checkpoint(0.8, noise=random.Random(0))
    assert evaluate(server, data) == (first, 16)
    assert evaluate(server, data, spot_check=4) == (first, 4)


def test_another_root_is_other_weights_without_a_request_to_tell(server, data):
    server.reply = checkpoint(1)
    serves(server, QWEN, "/ckpt/1200")
    evaluate(server, data)
    serves(server, QWEN, "/ckpt/2400")
    assert evaluate(server, data) == (1, SAMPLES)
    serves(server, QWEN, "/ckpt/1200")
    assert evaluate(server, data) == (1, 16)


def test_logprobs_tell_weights_apart_whose_texts_agree(server, data):
    def with_logprobs(value):
        def reply(asked):
            raw = completion(checkpoint(1)(asked))
            if asked.body.get("logprobs"):
                raw.body["choices"][0]["logprobs"] = {"content": [{"token": "1", "logprob": value}] * 8}
            return raw

        return reply

    server.reply = with_logprobs(-0.30)
    evaluate(server, data)
    server.reply = with_logprobs(-0.31)
    assert evaluate(server, data) == (1, 16)
    server.reply = with_logprobs(-0.5)
    assert evaluate(server, data)[1] >= SAMPLES


def test_a_server_that_refuses_logprobs_is_asked_without(server, data):
    server.reply = lambda asked: error(400, "bad field") if "logprobs" in asked.body else checkpoint(1)(asked)
    result = refeval.evaluate(QWEN, server.url, [data])
    assert result.runs[0].score().value == 1
    assert not [warning for warning in result.warnings if "logprobs" in warning]


def test_with_a_price_other_weights_stop_the_run(server, data):
    price = {"input": 1, "output": 1}
    server.reply = checkpoint(0.5)
    first, _ = evaluate(server, data, price=price)
    server.reply = checkpoint(1)
    with pytest.raises(UserError, match=r"other weights.*`revision`.*`spot_check=0`"):
        evaluate(server, data, price=price)
    assert len(server.asked) <= SAMPLES + 16
    assert evaluate(server, data, price=price, spot_check=0) == (first, 0)
    assert evaluate(server, data, price=price, revision="b") == (1, SAMPLES)


def test_a_sampled_model_is_checked_by_greedy_answers(server, data):
    def sampling(skill):
        def reply(asked):
            box = json.loads(checkpoint(skill)(asked))[0]["bbox_2d"]
            return json.dumps(
                [value + (asked.number % 7 if asked.body["temperature"] else 0) for value in box]
            )

        return reply

    keys = {"generation": {"temperature": 0.7}}
    server.reply = sampling(0.5)
    first, requests = evaluate(server, data, **keys)
    assert requests == SAMPLES + 16
    assert evaluate(server, data, **keys) == (first, 16)
    server.reply = sampling(1)
    assert evaluate(server, data, **keys)[0] == 1


def test_a_thinking_model_is_checked_by_its_whole_answers(server, data):
    def thinking(skill):
        def reply(asked):
            if asked.body.get("max_tokens", 9999) <= 1024:
                return completion("<think>" + "Let me see. " * 40, "length")
            return "<think>" + "Let me see. " * 80 + "</think>" + checkpoint(skill)(asked)

        return reply

    server.reply = thinking(0.5)
    first, _ = evaluate(server, data)
    assert evaluate(server, data) == (first, 16)
    server.reply = thinking(1)
    assert evaluate(server, data)[0] == 1
    answers = (file.read_text().splitlines() for file in Path("answers").glob("openai-*/*.jsonl"))
    assert all('"more_room":true' in line for lines in answers for line in lines if "+room" in line)


def test_more_room_for_greedy_answers_comes_out_of_the_spot_check(server, data):
    def reply(asked):
        is_cut_off = not asked.body["temperature"] and asked.body["max_tokens"] <= 1024
        return completion("<think>Let me see.", "length") if is_cut_off else checkpoint(1)(asked)

    server.reply = reply
    assert evaluate(server, data, generation={"temperature": 0.7}) == (1, SAMPLES + 16)


def test_a_model_that_answers_at_random_stops_and_is_not_paid_again(server, data):
    server.reply = lambda asked: json.dumps([asked.number, 0, 500, 500])
    evaluate(server, data)
    with pytest.raises(UserError, match="differ each time"):
        evaluate(server, data)
    assert len(server.asked) <= SAMPLES + 16


def test_a_hosted_service_is_judged_by_the_name_in_one_reply(server, data):
    def dated(name):
        return lambda asked: Raw(200, completion(f"[0.1, 0.1, 0.5, 0.{asked.number}]").body | {"model": name})

    keys = {"model": "gpt-4o", "family": "generic-unit"}
    server.reply = dated("gpt-4o-2024-08-06")
    first, _ = evaluate(server, data, **keys)
    assert evaluate(server, data, **keys) == (first, 1)
    server.reply = dated("gpt-4o-2024-11-20")
    with pytest.raises(UserError, match="now answers as gpt-4o-2024-11-20"):
        evaluate(server, data, **keys)


def test_a_server_that_is_off_counts_only_under_a_name_that_it_had(data):
    with serving() as server:
        server.reply = checkpoint(1)
        evaluate(server, data, retries=0)
    assert evaluate(server, data, retries=0) == (1, 0)
    for keys in ({"name": "tuned"}, {"series": "run", "version": "2"}):
        with pytest.raises(UserError, match="another name, version or URL"):
            evaluate(server, data, retries=0, **keys)
    assert evaluate(server, data, name="tuned", spot_check=0) == (1, 0)


def test_answers_from_before_the_check_are_checked_and_reused(server, data, project):
    server.reply = checkpoint(0.5)
    first, _ = evaluate(server, data, model="m", family="generic-unit", read_as="qwen3-vl", spot_check=0)
    shutil.rmtree(project / "answers/models")
    assert evaluate(server, data, model="m", read_as="qwen3-vl") == (first, 16)
    shutil.rmtree(project / "answers/models")
    server.reply = checkpoint(1)
    assert evaluate(server, data, model="m", read_as="qwen3-vl")[0] == 1


def test_a_new_benchmark_does_not_vouch_for_answers_from_before_the_check(server, data, project):
    server.reply = checkpoint(0.5)
    evaluate(server, data, spot_check=0)
    shutil.rmtree(project / "answers/models")
    server.reply = checkpoint(1)
    both = [data | {"label": "new", "tasks": ["point"]}, data]
    with pytest.raises(UserError, match=r"other weights.*Run again"):
        refeval.evaluate(QWEN, server.url, both)
    assert refeval.evaluate(QWEN, server.url, both).runs[1].score().value == 1


def test_a_spent_budget_is_no_outage(server, data):
    keys = {"price": {"input": 1, "output": 1}}
    server.reply = checkpoint(0.5)
    first, _ = evaluate(server, data, **keys)
    server.reply = checkpoint(1)
    with pytest.raises(UserError, match=r"`max_cost`.*could not be checked"):
        evaluate(server, data, max_cost=1e-9, **keys)
    assert evaluate(server, data, max_cost=1e-9, spot_check=0, **keys) == (first, 0)


def test_another_models_name_is_no_outage(server, data):
    server.reply = checkpoint(1)
    evaluate(server, data, limit=4)
    server.reply = lambda asked: Raw(200, completion("[]").body | {"model": "llava-hf/llava-1.5-7b-hf"})
    with pytest.raises(UserError, match="answers as 'llava-hf"):
        evaluate(server, data, limit=4)


def test_greedy_answers_that_are_of_no_use_are_not_bought_for_each_benchmark(server, data, project):
    server.reply = lambda asked: checkpoint(1)(asked) if asked.body["temperature"] else ""
    both = [data, toy_benchmark(project, images=SAMPLES // 2, label="other", tasks=["point"])]
    refeval.evaluate(QWEN, server.url, both, generation={"temperature": 0.7})
    assert sum(asked.body["temperature"] == 0 for asked in server.asked) == 16


def test_without_a_check_only_the_benchmark_is_sent(server, data):
    server.reply = checkpoint(1)
    assert evaluate(server, data, model="m", family="qwen3-vl", spot_check=0) == (1, SAMPLES)
    assert server.looked_up == []
    assert not any("logprobs" in asked.body for asked in server.asked)


def test_a_dry_run_sends_nothing_and_says_what_it_assumes(server, data):
    server.reply = checkpoint(1)
    serves(server, "m", QWEN)
    assert "assumes family generic-unit" in str(refeval.evaluate("m", server.url, [data], dry_run=True))
    assert server.looked_up == server.asked == []
    evaluate(server, data, model="m")
    estimate = refeval.evaluate("m", server.url, [data], dry_run=True)
    assert estimate.to_dict()["requests"] == 0
    assert "assumes the same weights" in str(estimate)


def test_a_function_is_checked_like_a_server(data, project):
    (project / "mine.py").write_text(
        "from pathlib import Path\nfrom support.toy import find_colour\n\n"
        "def locate(image, expression):\n"
        "    shift = int(Path('weights.txt').read_text())\n"
        "    return [value + shift for value in find_colour(image, expression)]\n"
    )
    scores = []
    for shift in ("30", "0", "30"):
        (project / "weights.txt").write_text(shift)
        scores.append(
            refeval.evaluate("mine:locate", datasets=[data], backend="python").runs[0].score().value
        )
    assert scores == [0, 1, 0]


def only_to_its_own_prompt(asked):
    return checkpoint(1)(asked) if "between 0 and 1" not in asked.prompt else "I see some shapes."


@pytest.mark.parametrize("source", ["root", "root's config.json", "own config.json", "probe"])
def test_a_fine_tune_is_asked_as_its_family(server, data, project, source):
    server.reply = only_to_its_own_prompt
    name, folder = "out/checkpoint-500", "out/checkpoint-500" if source == "own config.json" else "elsewhere"
    if "config.json" in source:
        (project / folder).mkdir(parents=True)
        (project / folder / "config.json").write_text('{"model_type": "qwen3_vl"}')
    serves(server, name, "/models/Qwen3-VL-8B-sft" if source == "root" else str(project / folder))

    score, requests = evaluate(server, data, model=name)

    assert score == 1
    assert requests == SAMPLES + (20 if source == "probe" else 0)
    assert evaluate(server, data, model=name) == (1, 16)
    assert evaluate(server, data, model=name, family="qwen3-vl", spot_check=0) == (1, 0)


def test_a_probe_that_fails_does_not_stop_the_run(server, data):
    server.reply = lambda asked: error(400) if "rectangle" in asked.prompt else checkpoint(1)(asked)
    assert evaluate(server, data, model="m")[1] >= SAMPLES
    assert evaluate(server, data, model="m")[1] == 16


def test_a_probe_that_failed_with_the_whole_run_is_made_again(server, data):
    server.reply = lambda asked: error(400)
    with pytest.raises(UserError, match="failed"):
        evaluate(server, data, model="m", limit=4)
    server.reply = only_to_its_own_prompt
    assert evaluate(server, data, model="m", limit=4)[0] == 1


def test_variants_share_one_probe(server, data):
    server.reply = only_to_its_own_prompt
    variants = {"short": {"max_tokens": 100}, "long": {"max_tokens": 200, "system_prompt": "Be exact."}}
    result = refeval.evaluate("m", server.url, [data], limit=4, variants=variants)
    assert [run.score().value for run in result.runs] == [1, 1]
    assert sum("rectangle" in asked.prompt for asked in server.asked) == 20


@pytest.mark.parametrize(
    ("listed", "replied", "stops"),
    [
        ([{"id": "smolvlm.gguf", "meta": {"size": 1}}], "smolvlm.gguf", True),
        ([], "llava-hf/llava-1.5-7b-hf", True),
        ([{"id": QWEN}], "Qwen/Qwen2.5-VL-7B-Instruct", True),
        (
            [{"id": "Qwen3VL-8B-Instruct-Q4_K_M.gguf", "meta": {"size": 1}}],
            "Qwen3VL-8B-Instruct-Q4_K_M.gguf",
            False,
        ),
        ([{"id": "ours", "root": "/w"}, {"id": QWEN, "root": "/w"}], "ours", False),
    ],
)
def test_a_server_that_answers_as_another_model_stops_the_run(server, data, project, listed, replied, stops):
    server.pages["/v1/models"] = {"data": listed}
    server.reply = lambda asked: Raw(200, completion(checkpoint(1)(asked)).body | {"model": replied})
    if not stops:
        assert evaluate(server, data)[0] == 1
        return
    with pytest.raises(UserError, match=f"answers as '{replied}'"):
        evaluate(server, data)
    assert not any(replied in file.read_text() for file in project.folder.glob("answers/*/*.jsonl"))


@pytest.mark.slow
def test_run_always_checks_and_bare_snakemake_checks_in_its_jobs(server, data, project):
    entry = {"name": "ours", "backend": "openai", "model": "ckpt", "api_url": server.url}
    serves(server, "ckpt", "/models/Qwen3-VL-8B-sft")

    def scored(*command):
        before = len(server.asked)
        done = project.refeval("run") if not command else project.snakemake(*command[1:])
        return project.scores(benchmark="custom")["ACC@0.5"], len(server.asked) - before, done.output

    project.configure([entry], [data])
    server.reply = checkpoint(0.5)
    first, requests, _ = scored()
    assert requests == SAMPLES
    score, requests, output = scored()
    assert (score, requests) == (first, 16)
    assert "Nothing to be done" in output
    assert scored("snakemake")[:2] == (first, 0)

    server.reply = checkpoint(1)
    assert scored()[0] == 1

    server.reply = checkpoint(0.5)
    project.configure([entry], [data, data | {"label": "other", "tasks": ["point"]}])
    assert "Run again" in project.snakemake(fails=True).output
    assert scored("snakemake")[0] == first

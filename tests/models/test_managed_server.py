"""`serve`: the job starts a server, and always ends it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from refeval import UserError, evaluate
from refeval.backends import model_entry
from refeval.backends.job import InferenceJob
from refeval.backends.managed import watchdog
from refeval.cli import main
from refeval.config.validation import validated_entry
from refeval.core.records import Request
from support import fake_engine
from support.asking import ask
from support.sources import write
from support.toy import toy_benchmark

FAKE = [sys.executable, fake_engine.__file__]


def served(*traits, **keys):
    serve = {"command": [*FAKE, "--port", "{port}"], "args": list(traits), **keys}
    return {"name": "own", "backend": "openai", "model": "own", "serve": serve}


def entry(**keys):
    model = model_entry(
        **validated_entry("models", {"name": "m", "backend": "openai", "model": "a/b", **keys})
    )
    model.check()
    return model


def path_with_fake(engine, folder):
    (folder / engine).write_text(f'#!/bin/sh\nexec "{FAKE[0]}" "{FAKE[1]}" "$@"\n')
    (folder / engine).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def engines():
    notes = Path("engines.jsonl")
    return list(map(json.loads, notes.read_text().splitlines())) if notes.exists() else []


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def left_running():
    return [pid for engine in engines() for pid in engine["pids"] if is_running(pid)]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_server_is_started_only_for_pending_requests_and_new_arguments_ask_again(toy):
    assert {answer.text for answer in ask(served(), toy)} == {"[0, 0, 1, 1]"}
    ask(served(gpus=4, mem_mb=9, start_timeout=5), toy)
    assert len(engines()) == 1
    ask(served("--quantization", '{"bits": 4}'), toy)
    assert [engine["arguments"][2:] for engine in engines()] == [[], ["--quantization", '{"bits": 4}']]
    assert not left_running()


def test_a_model_that_is_probed_is_started_once(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    evaluate("own", datasets=[toy_benchmark(project, images=1)], serve=served()["serve"])
    (record,) = Path("kept-runs/runs").glob("*/*/run.json")
    assert "probe" in json.loads(record.read_text())["model"]["found"]["family_source"]
    assert len(engines()) == 1
    assert not left_running()


def test_a_server_that_ignores_sigterm_is_ended_by_force_with_its_workers(toy, monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.3)
    ask(served("--stubborn"), toy)
    assert len(engines()[0]["pids"]) == 3
    wait_for(lambda: not left_running())


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (
            served("--too-large"),
            r"status 1 \(torch.OutOfMemoryError: CUDA out of memory \| RuntimeError: the",
        ),
        (
            served("--long-context"),
            r"estimated maximum model length is 41984.*shorter context.*--max-model-len",
        ),
        (served("--crash") | {"concurrency": 1}, r"status 3 \(RuntimeError: CUDA error: device-side assert"),
        (served("--never-ready", start_timeout=0.5), r"not ready in 0.5 s.*start_timeout"),
    ],
)
def test_a_server_that_fails_is_named_with_its_cause_and_its_log(toy, model, words):
    with pytest.raises(UserError, match=words) as raised:
        ask(model, toy)
    (log,) = Path("results/logs").rglob("server-*.log")
    assert str(log) in str(raised.value)
    assert not left_running()


def test_a_program_that_is_not_installed_is_named(toy):
    with pytest.raises(UserError, match="finds no program 'no-such-server'"):
        ask(served() | {"serve": {"command": "no-such-server --port {port}"}}, toy)


@pytest.mark.parametrize(
    ("engine", "arguments", "name"),
    [
        (
            "vllm",
            "serve /w --served-model-name a/b {} --tensor-parallel-size 2 --max-model-len auto --more 1",
            "a/b",
        ),
        ("sglang", "serve --model-path /w --served-model-name a/b {} --tp-size 2 --more 1", "a/b"),
        ("transformers", "serve /w {} --device auto --more 1", "/w"),
    ],
)
def test_an_engines_command_and_one_start_for_many_calls(toy, project, monkeypatch, engine, arguments, name):
    monkeypatch.setenv("PATH", path_with_fake(engine, project.folder))
    model, answers = entry(serve={"engine": engine, "gpus": 2, "args": ["--more", 1]}), []
    image = {"image_path": "toy/image-0.png", "image_key": "", "size": (1, 1)}
    job = InferenceJob({}, "/w")
    with job.shared:
        for key in "ab":
            model.answer(job, [Request(id=key, key=key, task="point", prompt="", **image)], answers.append)

    (started,) = engines()
    port = started["arguments"][started["arguments"].index("--port") + 1]
    assert started["arguments"] == arguments.format(f"--host 127.0.0.1 --port {port}").split()
    assert [answer.served_model for answer in answers] == [name, name]


def test_serve_and_its_keys_combine_on_the_command_line(toy, project, monkeypatch):
    monkeypatch.setenv("PATH", path_with_fake("vllm", project.folder))
    write(project / "tuned/config.json", "{}")
    model = ["--model", "tuned", "--family", "generic-unit", "--serve", "vllm", "--trust-remote-code"]
    keys = ["serve.args=[--max_model_len=9000]", "extra_body.mm_processor_kwargs.fps=1"]
    assert main(["eval", *model, "--datasets", "custom", "--source", toy["source"], "--set", *keys]) == 0
    assert engines()[0]["arguments"][-4:] == [
        "1",
        "--max_model_len=9000",
        "--trust-remote-code",
        "--trust-request-mm-kwargs",
    ]


def test_what_the_job_asks_for_and_what_enters_the_key():
    vllm, large = entry(serve="vLLM"), entry(serve={"engine": "vllm", "gpus": 4})
    assert (vllm.resources.gpus, large.resources.gpus, large.resources.mem_mb) == (1, 4, 128_000)
    assert entry(serve="transformers", device="cpu").resources.gpus == 0
    assert vllm.checkpoint.model == "a/b"
    assert entry(serve={"command": "own {port} {weights}"}).checkpoint == vllm.checkpoint
    assert entry(serve={"command": "own {port} {model}"}).checkpoint is None
    assert vllm.answer_settings("standard") == large.answer_settings("standard")
    assert vllm.answer_settings("standard") != entry(serve="sglang").answer_settings("standard")


def test_shards_are_replicas_with_the_full_concurrency():
    model = entry(serve="vllm", concurrency=2)
    assert model.most_shards([model]) is None
    assert model.for_shard([model], 3, 4).concurrency == 2


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "needs `api_url`. Or give `serve`"),
        ({"serve": "vllm", "api_url": "http://127.0.0.1/v1"}, "Keep one"),
        ({"api_url": "http://127.0.0.1/v1", "trust_remote_code": True}, "needs an `engine` under `serve`"),
        ({"serve": "vlm"}, "Did you mean 'vllm'"),
        ({"serve": {"gpus": 2}}, "either an `engine`"),
        ({"serve": {"engine": "vllm", "gpu": 2}}, "Did you mean 'gpus'"),
        ({"serve": {"command": ["own", "--port", 80]}}, 'must hold "{port}"'),
        ({"serve": {"command": "own '{port}"}}, "no closing quotation"),
        ({"serve": {"engine": "vllm", "args": "--port=80"}}, "sets --port itself"),
        ({"serve": {"engine": "vllm", "args": "--hf-token secret"}}, "^serve: hf-token would be stored"),
    ],
)
def test_a_mistake_in_serve_is_named(keys, words):
    with pytest.raises(UserError, match=words):
        entry(**keys)


@pytest.mark.parametrize(("ending", "traits"), [(signal.SIGTERM, ()), (signal.SIGKILL, ("--stubborn",))])
def test_a_signal_ends_the_job_at_once_and_leaves_no_server(toy, project, ending, traits):
    code = f"from support.asking import ask; ask({served('--hang', *traits)}, {json.dumps(toy, default=str)})"
    environment = {**project.environment, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, start_new_session=True) as job:
        wait_for(lambda: Path("asked").exists() or job.poll() is not None)
        assert left_running()
        os.killpg(job.pid, ending)
    assert job.returncode == -ending
    wait_for(lambda: not left_running())


@pytest.mark.slow
def test_one_start_serves_all_benchmarks_and_variants(toy, project):
    variants = {"plain": {}, "short": {"prompt": "Find {expression}.", "detail": "low"}}
    model = served() | {"family": "generic-unit", "variants": variants}
    project.configure([model], [toy, toy_benchmark(project, 2, label="other")], limit=2).refeval("run")
    assert len(engines()) == 1
    assert not left_running()
    assert project.scores(model="own:short", benchmark="other")["IoU"] > 0


@pytest.mark.slow
def test_eval_serves_a_folder_and_asks_again_for_new_weights(toy, project):
    project.environment["PATH"] = path_with_fake("vllm", project.folder)
    write(project / "tuned/config.json", {"model_type": "qwen3_vl"})
    for weights in ("first", "second"):
        write(project / "tuned/model.safetensors", weights)
        data = ["--datasets", "custom", "--source", toy["source"], "--limit", 2]
        assert (
            "2 requests to make"
            in project.refeval("eval", "--model", "tuned", "--serve", "vllm", *data).output
        )
    assert [Path(engine["arguments"][1]).name for engine in engines()] == ["tuned", "tuned"]


def test_a_server_that_is_started_anyway_is_checked(toy, project):
    """Its command names no weights, so no file shows that they were swapped."""
    model = served() | {"family": "generic-unit"}
    ask(model, toy)
    project.folder.joinpath("reply.txt").write_text("[0.5, 0.5, 0.7, 0.7]")
    ask(model | {"prompt": "Find {expression}."}, toy)
    assert {answer.text for answer in ask(model, toy)} == {"[0.5, 0.5, 0.7, 0.7]"}

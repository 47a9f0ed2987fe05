"""A real vLLM on the CPU, serving a tiny Qwen2.5-VL with random weights. `make test-vllm` runs this."""

import os
from pathlib import Path

import psutil
import pytest

import refeval
from support.engines import MODEL, answers, forcing, free_port, one_target, program, running
from support.tiny_qwen import tiny_qwen
from support.toy import toy_benchmark

pytestmark = pytest.mark.filterwarnings("ignore::refeval.ScoreWarning")

_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "all",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}
_QUARTER, _SEEN_QUARTER = [322, 238, 644, 476], [182, 126, 364, 252]
_ARGUMENTS = [
    *("--max-model-len", "512", "--dtype", "float32", "--limit-mm-per-prompt", '{"image": 1, "video": 0}'),
    *("--mm-processor-kwargs", '{"max_pixels": 100352}'),
]


@pytest.fixture(autouse=True)
def _isolated(project, monkeypatch):
    assert not any(s.isup for n, s in psutil.net_if_stats().items() if n != "lo"), "run `make test-vllm`"
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PATH", str(program("vllm").parent), prepend=os.pathsep)
    for name, value in _ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def serving(port, **weights):
    folder = tiny_qwen(Path("checkpoint").absolute(), **weights)
    command = ["vllm", "serve", folder, "--served-model-name", MODEL, "--host", "127.0.0.1", "--port", port]
    return running([*map(str, command), *_ARGUMENTS], port, Path("vllm.log"), {})


def test_weights_that_change_by_a_hundredth_under_the_same_path_are_asked_anew(project):
    benchmark, port = toy_benchmark(project, images=15), free_port()
    with serving(port) as vllm:
        first, _ = vllm.evaluate(benchmark, max_tokens=16)
        again, sent = vllm.evaluate(benchmark, max_tokens=16)
    assert "qwen2.5-vl" in first.runs[0].signature
    assert 0 < sent <= 16
    assert answers(again) == answers(first)

    with serving(port, change=0.01) as vllm:
        tuned, sent = vllm.evaluate(benchmark, max_tokens=16)
        _, sent_again = vllm.evaluate(benchmark, max_tokens=16)
    assert sent >= 30
    assert sent_again <= 16
    assert answers(tuned) != answers(first)


def test_the_servers_pixel_limit_and_context_are_found():
    """One test, since vLLM takes half a minute to start."""
    benchmark = one_target("one", (644, 476), _QUARTER)
    with serving(free_port()) as vllm:
        shrunk, _ = vllm.evaluate(benchmark, extra_body=forcing(_SEEN_QUARTER))
        assert shrunk.metrics["IoU"] == pytest.approx(1)

        # vLLM takes this limit, since it counts the image only later.
        too_many = 512 - shrunk.runs[0].usage.prompt_tokens + 50
        for keys in ({"max_tokens": too_many}, {}):
            (warning,) = (w for w in vllm.evaluate(benchmark, **keys)[0].runs[0].warnings if "cut off" in w)
            assert "the context is full" in warning
            assert "--max-model-len" in warning
        with pytest.raises(refeval.UserError, match=r"its context is 512 tokens\). Leave `max_tokens` out"):
            vllm.evaluate(benchmark, max_tokens=4096)


def test_serve_starts_it_and_names_the_cause_of_a_failure(project):
    folder, benchmark = tiny_qwen(project / "checkpoint"), one_target("one", (644, 476), _QUARTER)
    keys = {"serve": {"engine": "vllm", "args": _ARGUMENTS}, "device": "cpu", "datasets": [benchmark]}
    result = refeval.evaluate(str(folder), extra_body=forcing(_SEEN_QUARTER), **keys)
    assert result.metrics["IoU"] == pytest.approx(1)

    os.truncate(folder / "model.safetensors", 1000)
    with pytest.raises(refeval.UserError, match="SafetensorError"):
        refeval.evaluate(str(folder), **keys)

"""A real Ollama, serving a tiny Qwen2.5-VL with random weights."""

import os
import subprocess

import pytest

import refeval
from support.engines import MODEL, answers, forcing, free_port, one_target, program, running
from support.tiny_qwen import tiny_qwen
from support.toy import toy_benchmark

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::refeval.ScoreWarning")]

_MODELFILE = '''FROM {}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER num_thread 1
PARAMETER num_ctx 3000
'''


@pytest.fixture
def ollama(project, tmp_path, monkeypatch):
    """Its `create` puts other weights under the same tag."""
    monkeypatch.chdir(project.folder)
    port, command = free_port(), program("ollama")
    environment = {"HOME": str(tmp_path), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_MODELS"] = str(tmp_path / "models")

    def create(**weights):
        modelfile = tmp_path / "Modelfile"
        modelfile.write_text(_MODELFILE.format(tiny_qwen(tmp_path / "weights", **weights)))
        creating = [command, "create", MODEL, "--file", modelfile]
        subprocess.run(creating, env=os.environ | environment, check=True, capture_output=True)

    with running([command, "serve"], port, tmp_path / "ollama.log", environment) as server:
        server.create = create
        yield server


def test_other_weights_under_the_same_tag_are_asked_anew(ollama, project):
    benchmark = toy_benchmark(project, images=9)
    ollama.create()
    first, _ = ollama.evaluate(benchmark, max_tokens=8)
    assert "qwen2.5-vl" in first.runs[0].signature
    again, sent = ollama.evaluate(benchmark, max_tokens=8)
    assert 0 < sent <= 16
    assert answers(again) == answers(first)

    ollama.create(change=0.01)
    tuned, sent = ollama.evaluate(benchmark, max_tokens=8)
    assert sent >= 18
    assert answers(tuned) != answers(first)

    ollama.create()
    back, sent = ollama.evaluate(benchmark, max_tokens=8)
    assert sent <= 16
    assert answers(back) == answers(first)


def test_ollamas_own_frame_and_context_are_found(ollama):
    """One test, since Ollama takes seconds to load a model."""
    ollama.create()
    box = [300, 200, 500, 400]
    not_enlarged, _ = ollama.evaluate(one_target("small", (644, 476), box), extra_body=forcing(box))
    assert not_enlarged.metrics["IoU"] == pytest.approx(1)

    size, quarter = (2560, 1440), [1280, 720, 2560, 1440]
    shrunk, _ = ollama.evaluate(
        one_target("large", size, quarter), extra_body=forcing([952, 532, 1904, 1064])
    )
    assert shrunk.metrics["IoU"] == pytest.approx(1)

    with pytest.raises(refeval.UserError, match=r"left the image out.*OLLAMA_CONTEXT_LENGTH"):
        ollama.evaluate(one_target("long", size, quarter, "door " * 100), max_tokens=8, spot_check=0)

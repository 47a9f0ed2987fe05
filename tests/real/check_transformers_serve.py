"""`serve: transformers` with a tiny random Qwen2.5-VL. `make test-transformers-serve` runs this."""

import pytest

import refeval
from support.engines import answers
from support.tiny_qwen import tiny_qwen


@pytest.mark.filterwarnings("ignore::refeval.ScoreWarning")
def test_it_is_started_once_and_gives_the_local_backends_answers(toy, project, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    model = str(tiny_qwen(project / "checkpoint"))
    keys = {"datasets": [toy], "limit": 4, "max_tokens": 8, "device": "cpu"}
    served = [answers(refeval.evaluate(model, serve="transformers", **keys)) for _ in range(2)]
    assert len(list(project.folder.rglob("server-*.log"))) == 1
    assert served[0] == served[1] == answers(refeval.evaluate(model, backend="transformers", **keys))
    assert all(served[0])

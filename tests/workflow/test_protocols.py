"""What each protocol sends in the three modes, and its figures beside the peer's own."""

import io
import json
import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from support import sources
from support.asking import ask
from support.needs import DATA, TOOLS


@pytest.fixture
def sent(server, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    source = str(sources.lmms_lab(project / "data"))

    def first_request(protocol, task):
        ask(
            server.entry(concurrency=1),
            {"name": "refcoco", "source": source, "tasks": [task]},
            protocol=protocol,
            limit=1,
        )
        return server.asked[0]

    return first_request


def kinds(asked):
    return [part["type"] for part in asked.body["messages"][0]["content"]]


def test_evalscope_sends_the_text_first_and_a_jpeg_of_quality_75(sent, server):
    asked, expected = sent("evalscope", "bbox_rec"), io.BytesIO()
    Image.open(io.BytesIO(sources.image_bytes(1))).save(expected, "JPEG", quality=75)
    assert np.array_equal(asked.image, Image.open(expected))
    assert kinds(asked) == ["text", "image_url"]
    assert asked.body["messages"][0]["content"][1]["image_url"]["url"].startswith("data:image/JPEG;")
    assert asked.body.keys() == {"model", "temperature", "messages"}
    assert len(server.asked) == 2  # its limit counts objects


def test_lmms_eval_sends_a_png_first(sent, server):
    asked = sent("lmms-eval", "bbox_rec")
    assert (kinds(asked), asked.image.format) == (["image_url", "text"], "PNG")
    assert (asked.body["max_tokens"], len(server.asked)) == (1024, 1)


@pytest.mark.parametrize("task", ["bbox_rec", "bbox", "seg"])
@pytest.mark.parametrize("protocol", ["evalscope", "lmms-eval"])
def test_another_tools_prompt_is_word_for_word(sent, protocol, task):
    prompt = sent(protocol, task).prompt.partition("item:")[0]
    assert prompt == json.loads((DATA / "tool_prompts.json").read_text())[protocol][task]


@pytest.mark.parametrize(
    ("protocol", "task", "colour", "width"),
    [
        ("standard", "bbox", "red", 3),
        ("standard", "seg", "red", 3),
        ("evalscope", "bbox", "red", 3),
        ("lmms-eval", "bbox", "red", 1),
        ("lmms-eval", "seg", "white", 1),
    ],
)
def test_the_region_is_drawn_with_the_protocols_pen(server, toy, project, protocol, task, colour, width):
    Image.new("RGB", (96, 96), "black").save(project / "toy/dark.png")
    row = {"image": "dark.png", "expression": "secret", "mask": [[16, 16, 80, 16, 80, 80, 16, 80]]}
    (project / "toy/test.jsonl").write_text(json.dumps(row))
    ask(server.entry(), toy | {"tasks": [task]}, protocol=protocol)

    (asked,) = server.asked
    across = np.asarray(asked.image.convert("RGB"))[48, :48]
    drawn = np.flatnonzero(across[:, 0] > 128)
    assert drawn.tolist() == list(range(16, 16 + width))
    assert (across[16, 1] > 128) == (colour == "white")
    assert "secret" not in asked.prompt


@pytest.mark.slow
def test_protocol_evalscope_gives_evalscopes_seven_scores(project, server, shared):
    project.command(sys.executable, TOOLS / "make_hub_dataset.py", "DATA", "--data", shared / "data/refcoco")
    arguments = {"local_path": "DATA", "subset_list": ["testA"], "extra_params": {"eval_mode": "bbox_rec"}}
    output = project.refeval(
        *("eval", "--model", "mock", "--eval-type", "openai_api", "--api-url", server.url),
        *("--api-key", "EMPTY", "--datasets", "refcoco", "--eval-batch-size", "32", "--no-timestamp"),
        *("--dataset-args", json.dumps({"refcoco": arguments}), "--protocol", "evalscope"),
    ).output
    theirs = {"IoU": 0.2144, "ACC@0.1": 0.7101, "ACC@0.3": 0.3078, "ACC@0.5": 0.0357, "ACC@0.7": 0.0014}
    theirs |= {"ACC@0.9": 0, "Center_ACC": 0.5825}
    assert {name: round(value, 4) for name, value in project.scores().items() if name in theirs} == theirs
    assert len(server.asked) == 5348
    assert "testA (lmms-lab)" in output
    assert "give the same box" in output


@pytest.mark.slow
def test_without_java_the_other_tasks_are_delivered_and_no_caption_is_asked(project, server, toy, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/java").symlink_to(shutil.which("false"))
    project.environment["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"

    output = project.configure([server.entry()], [toy | {"tasks": ["bbox", "bbox_rec"]}]).snakemake().output
    assert output.index("need Java") < output.index("requests to make")
    assert "need Java" in (project / "results/report.html").read_text()
    assert "IoU" in project.scores()
    assert len(server.asked) == 12

    output = project.configure([server.entry()], [toy | {"tasks": ["seg"]}]).snakemake(fails=True).output
    assert "apt install" in output
    assert len(server.asked) == 12

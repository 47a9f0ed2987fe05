"""OWL-ViT, SmolVLM and SAM on real photos."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest
import requests

from support.checkpoints import OWL_VIT, SAM, SAM_2, SMOL_VLM, folder_of, smolvlm_without_splitting
from support.detection import by_pycocotools
from support.project import Project
from support.sources import read, refer_from_sample, write
from support.toy import toy_rows

pytestmark = pytest.mark.slow

DETECTOR = {"name": "owlvit", "backend": "detector", "model": OWL_VIT}


def samples(project):
    return pd.read_parquet(project / "results/exports/samples.parquet")


def hub_sample(shared, **keys):
    return {"name": "refcoco", "source": shared / "data/refcoco/hub-sample", "splits": ["testA"], **keys}


def test_owlvit_gets_the_known_hits(project, shared):
    folder_of(OWL_VIT)
    models = [DETECTOR, {"name": "floor", "backend": "baseline"}]
    project.configure(models, [{"name": "refcoco", "source": shared / "data/refcoco/sample"}]).snakemake()
    hits = samples(project).groupby(["model", "split"])["ACC@0.5"].sum()
    assert hits["floor"].to_dict() == {"val": 3, "testA": 6, "testB": 8}
    assert hits["owlvit"].to_dict() == pytest.approx({"val": 56, "testA": 26, "testB": 47}, abs=2)


def test_owlvits_map_is_that_of_pycocotools_on_its_exported_results(project, shared):
    folder_of(OWL_VIT)
    truth = read(refer_from_sample(shared, project / "coco") / "instances.json")
    benchmark = {"name": "custom", "source": project / "coco/instances.json", "tasks": ["detect"]}
    project.configure([DETECTOR], [benchmark | {"images": project / "coco/train2014"}]).snakemake()
    exported = project / "results/exports/predictions/owlvit/custom.test.detect.jsonl"
    expected, scores = by_pycocotools(truth, json.loads(exported.read_text())), project.scores()
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert scores["mAP"] > 0.15


def test_sam_beats_the_same_boxes_filled_in(project, shared):
    folder_of(OWL_VIT), folder_of(SAM)
    source = refer_from_sample(shared, project / "refer")
    models = [DETECTOR | {"name": "sam", "segmenter": SAM}, DETECTOR | {"name": "filled", "segmenter": "box"}]
    project.configure(models, [{"name": "refcoco", "source": source, "splits": ["testA"], "tasks": ["mask"]}])
    project.snakemake()
    assert project.scores(model="sam")["gIoU"] > project.scores(model="filled")["gIoU"] + 0.03
    assert "sam's segmenter: 0 requests to make" in project.snakemake("--forceall").output


@pytest.mark.parametrize("segmenter", [SAM, SAM_2])
def test_the_detectors_min_score_and_a_point_given_to_sam(project, segmenter):
    folder_of(OWL_VIT), folder_of(segmenter)
    there, missing = toy_rows(project / "toy", 1)
    write(project / "toy/test.jsonl", [there, missing | {"expression": "a giraffe", "boxes": []}])
    x1, y1, x2, y2 = there["boxes"][0]
    write(project / "toy/masks.jsonl", [there | {"mask": [[x1, y1, x2, y1, x2, y2, x1, y2]]}])
    write(project / "click.jsonl", [{"id": 0, "points": [[(x1 + x2) / 2, (y1 + y2) / 2]]}])
    files = [{"benchmark": "masks", "path": "click.jsonl"}]
    models = [DETECTOR | {"name": f"cut at {cut}", "min_score": cut} for cut in (0, 1)]
    models.append({"name": "click", "backend": "predictions", "files": files, "segmenter": segmenter})
    masks = {"name": "custom", "label": "masks", "source": "toy/masks.jsonl", "tasks": ["mask"]}
    output = (
        project.configure(models, [{"name": "custom", "source": "toy/test.jsonl"}, masks]).snakemake().output
    )

    assert "cut at 0: 2 requests to make" in output  # for both entries
    for name, presence in (("cut at 0", (0, 1)), ("cut at 1", (1, 0))):
        assert (project.scores(model=name)["N_acc"], project.scores(model=name)["T_acc"]) == presence
    assert project.scores(model="click")["gIoU"] > 0.8


def test_smolvlm_runs_the_three_modes_and_is_asked_again_only_for_new_weights(project, shared, java):
    checkpoint = smolvlm_without_splitting(project / "checkpoint")
    model = {
        "name": "smol",
        "backend": "transformers",
        "model": "checkpoint",
        "generation": {"max_tokens": 8},
    }
    project.configure([model], [hub_sample(shared, tasks=["bbox_rec", "bbox", "seg"])], limit=2).snakemake()
    table = samples(project)
    assert table.groupby("task").size().to_dict() == {"bbox": 2, "bbox_rec": 2, "seg": 2}
    assert (table.completion_tokens.between(1, 8) & table.answer.str.len().gt(0)).all()
    assert set(table[table.task != "bbox_rec"].status) == {"ok"}

    (marker,) = project.folder.glob("results/jobs/answers/*/*/shard-0.json")
    answers = marker.relative_to(project.folder)
    (checkpoint / "preprocessor_config.json").touch()
    assert "smol: 0 requests to make" in project.snakemake(answers).output
    (checkpoint / "adapter.json").write_text("{}")
    assert "smol: 6 requests to make" in project.snakemake(answers).output


def test_a_batch_gives_the_answers_of_single_requests(tmp_path, shared):
    folder_of(SMOL_VLM)
    model = {"name": "smol", "backend": "transformers", "model": SMOL_VLM, "generation": {"max_tokens": 6}}
    model["processor"] = {"do_image_splitting": False}
    texts = []
    for batch_size in (1, 3):
        project = Project(tmp_path / str(batch_size))
        project.configure([model | {"batch_size": batch_size}], [hub_sample(shared)], limit=3).snakemake()
        texts.append(samples(project).answer.tolist())
        assert samples(project).prompt_tokens.nunique() > 1  # so the batch was padded
    assert texts[0] == texts[1]


@pytest.fixture
def served_smolvlm(project, tmp_path):
    checkpoint = smolvlm_without_splitting(tmp_path / "smolvlm")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [sys.executable, "-m", "transformers.cli.transformers", "serve", checkpoint]
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen([*program, *options], env=project.environment, start_new_session=True) as process:
        try:
            while process.poll() is None and not is_up(f"http://127.0.0.1:{port}/health"):
                time.sleep(0.5)
            yield str(checkpoint), f"http://127.0.0.1:{port}/v1"
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # it runs the model in a child


def is_up(url):
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def test_a_real_server_answers_and_the_probe_finds_that_smolvlm_cannot_ground(
    project, shared, served_smolvlm
):
    name, url = served_smolvlm
    server = ["--model", name, "--api-url", url, "--concurrency", 1, "--generation", '{"max_tokens": 32}']
    data = ["--datasets", "refcoco", "--source", hub_sample(shared)["source"], "--splits", "testA"]
    project.refeval("eval", *server, *data, "--limit", 2)
    table = samples(project)
    assert (table.answer.str.len().gt(0) & table.prompt_tokens.gt(64)).tolist() == [True, True]

    found = json.loads(project.refeval("probe", *server, "--json").stdout)
    assert found["family"] is None
    assert found["example"]

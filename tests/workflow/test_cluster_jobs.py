"""What jobs ask of a cluster, and what is caught before any is submitted."""

import json
import re
import socket
from collections import Counter

import pytest

import refeval
from refeval.config.entries import Config
from refeval.config.plan import Plan
from refeval.pipeline import cluster
from refeval.pipeline.cluster import check_servers_are_reachable
from support.needs import CHECKOUT


def plan_with(url):
    model = {"name": "m", "backend": "openai", "model": "m", "api_url": url}
    return Plan(Config.from_mapping({"models": [model], "benchmarks": [{"name": "demo"}]}))


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    def set_nodes(*names):
        (tmp_path / "sinfo").write_text(f"#!/bin/sh\necho {' '.join(names)}")
        (tmp_path / "sinfo").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return set_nodes


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"])
def test_a_server_on_the_login_nodes_loopback_is_caught_unless_that_is_the_only_node(nodes, host):
    plan = plan_with(f"http://{host}:8000/v1")
    nodes(socket.gethostname())
    check_servers_are_reachable(plan)
    nodes("node-1", "node-2")
    with pytest.raises(refeval.UserError, match="is that node and not this one"):
        check_servers_are_reachable(plan)
    check_servers_are_reachable(plan_with("http://node-1:8000/v1"))


def test_time_follows_the_requests_and_grows_with_each_attempt(tmp_path):
    (group,) = plan_with("http://node-1:8000/v1").groups

    def minutes(count, attempt=1):
        (tmp_path / "requests").write_text("\n" * count)
        return cluster.inference_minutes(group, [tmp_path / "requests"], attempt)

    assert minutes(100) < 60
    assert minutes(100) < minutes(100, attempt=2)
    assert minutes(100) < minutes(5000) <= minutes(10**6) == 720


def test_memory_follows_the_weights(tmp_path):
    (tmp_path / "weights.json").write_text(json.dumps({"folder": str(tmp_path)}))
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(16 * 10**9)
    assert 32_000 < cluster.memory_for(tmp_path / "weights.json", 1) < 48_000
    assert cluster.memory_for(tmp_path / "not yet", 123) == 123


def test_the_manuals_command_sends_every_job_with_a_gpu_to_the_gpu_partition(project, toy):
    manual = (CHECKOUT / "docs/clusters.md").read_text().replace("\\\n", "")
    flags = re.search(r"--default-resources .*", manual)[0].split()
    (project / "weights").mkdir()
    models = [
        {"name": "local", "backend": "detector", "model": "weights", "segmenter": "weights"},
        {"name": "hosted", "backend": "openai", "model": "m", "api_url": "http://node-1:8000/v1"},
    ]
    project.configure(models, [toy | {"tasks": ["mask"]}, toy | {"label": "boxes"}])
    jobs = re.findall(r"resources: (.*)", project.snakemake("--dry-run", *flags).output)
    asked = Counter(("gpu=1" in job, re.search(r"slurm_partition=(\w+)", job)[1]) for job in jobs)
    assert set(asked) == {(True, "gpu"), (False, "cpu")}
    assert asked[True, "gpu"] == 2
    assert any("gpu=1" in job and "nodes=1" in job for job in jobs)


def test_folders_may_have_braces_in_their_names(project, toy):
    project.configure([{"name": "floor", "backend": "baseline"}], [toy], cache="my {cache}")
    project.refeval("run")
    assert (project / "my {cache}").is_dir()


def test_a_local_model_is_identified_where_it_is_to_run(project, toy):
    (project / "tuned").mkdir()
    project.configure([{"name": "tuned", "backend": "transformers", "model": "tuned"}], [toy])
    placed = ["ask_local_model:slurm_partition=gpu", "ask_local_model:mem_mb=1234"]
    plan = project.snakemake("--dry-run", "--set-resources", *placed).stdout
    job = plan.partition("rule identify_local_model:")[2].partition("\n\n")[0]
    assert "slurm_partition=gpu" in job
    assert "mem_mb=1234" in job

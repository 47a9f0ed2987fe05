"""The ways in which the Snakefile is started. They cover all that pipeline/startup.py reads of Snakemake."""

import json
import sys

import pytest

import refeval
from support.needs import CHECKOUT
from support.project import SNAKEMAKE
from support.toy import exact_reply

PARENT = f"""
module refeval:
    snakefile: "{CHECKOUT}/workflow/Snakefile"
    config: PASSED

use rule * from refeval as refeval_*

rule all:
    default_target: True
    input: rules.refeval_all.input
    output: "config-after.json"
    params: config=json.dumps(config)
    shell: "echo {{params.config:q}} > {{output}}"
"""
TRAINING_CONFIG = "lr: 0.001\nmodels: [resnet]\nlimit: 2\n"


@pytest.mark.parametrize("passed", ['config["refeval"]', "config"])
def test_a_parent_workflow_with_keys_of_its_own_uses_refeval_as_a_module(project, server, toy, passed):
    server.reply = exact_reply
    ours = {"models": [server.entry(concurrency="4")], "benchmarks": [toy]}
    config = {"train": {"lr": 0.001}, **({"refeval": ours} if "refeval" in passed else ours)}
    (project / "parent.yaml").write_text(json.dumps(config))
    (project / "config").mkdir()
    (project / "config/config.yaml").write_text(TRAINING_CONFIG)
    (project / "Snakefile").write_text("import json\n" + PARENT.replace("PASSED", passed))
    project.command(sys.executable, "-m", "snakemake", "--cores", "8", "--configfile", "parent.yaml")
    assert (project.scores()["ACC@0.5"], len(server.asked)) == (1, 12)
    assert json.loads((project / "config-after.json").read_text()) == config


def test_eval_works_beside_another_projects_config(project, server, toy):
    (project / "config").mkdir()
    (project / "config/config.yaml").write_text(TRAINING_CONFIG)
    result = refeval.evaluate("served", server.url, [toy])
    assert result.counts["ok"] == 12
    assert (project / "config/config.yaml").read_text() == TRAINING_CONFIG


@pytest.mark.slow
def test_what_a_config_file_inherits_is_said_and_a_dry_run_returns_no_results(project, server, toy, capfd):
    project.configure([server.entry()], [toy], limit=3)
    (project / "other.yaml").write_text(json.dumps({"models": [server.entry()], "benchmarks": [toy]}))
    assert refeval.run("--configfile", "other.yaml").counts["samples"] == 3
    assert "Kept from config/config.yaml: limit: 3." in capfd.readouterr().err
    assert refeval.run("--dry-run") is None
    assert refeval.run().counts["samples"] == 3  # with nothing to do


def test_config_keeps_its_documented_shape(project, toy):
    project.configure([{"name": "floor", "backend": "baseline"}], [toy], seed="3")
    (project / "Snakefile").write_text(
        f'include: "{SNAKEMAKE[4]}"\nprint("is", sorted(config), config["seed"] + 1)'
    )
    said = project.command(sys.executable, "-m", "snakemake", "--list-rules").output
    assert "is ['benchmarks', 'models', 'seed'] 4" in said


def test_under_conda_captions_need_no_java_on_the_host(project, server, toy):
    project.configure([server.entry()], [toy | {"tasks": ["bbox"]}])
    (project / "java").write_text("#!/bin/sh\nexit 1")
    (project / "java").chmod(0o755)
    project.environment["PATH"] = f"{project.folder}:{project.environment['PATH']}"
    assert "need Java" in project.snakemake("--list-rules", fails=True).output
    assert "score_captions" in project.snakemake("--list-rules", "--sdm", "conda").output

import json

import pytest

import refeval
from refeval.reports import history
from support.chat_server import error
from support.kept import keep_run, right_when
from support.toy import exact_reply

ALL_RIGHT = right_when(lambda _: True)


def listed(command, *arguments):
    return json.loads(command("list", *arguments, "--json"))


def test_benchmarks_and_families(here, command):
    benchmarks = {found["name"]: found for found in listed(command, "benchmarks")}
    assert benchmarks["refcocog"]["splits"] == ["val", "test"]
    assert "humanref" not in [found["name"] for found in listed(command, "benchmarks", "--split", "testA")]
    assert {"name": "gemini", "order": "yx"}.items() <= {f["name"]: f for f in listed(command, "families")}[
        "gemini"
    ].items()
    assert "refcoco+" in command("list", "benchmarks")
    assert "qwen3-vl" in set(refeval.list("families").name)


def test_an_empty_folder_has_no_runs(here, command):
    assert listed(command, "runs") == []
    assert "state" in refeval.list("runs")
    assert "No run is kept" in command("table", fails=True)


def test_a_trial_is_superseded_by_the_whole_split(forty, command):
    keep_run("a", forty(), right_when(lambda n: n < 10))
    keep_run("a", forty(limit=8), ALL_RIGHT)
    found = {run["state"]: run for run in listed(command, "runs")}
    assert [found["finished"][key] for key in ("model", "benchmark", "split", "task", "metric", "value")] == [
        *("a", "custom", "test", "bbox_rec", "ACC@0.5", 0.25)
    ]
    assert found["superseded"]["samples"] == 8
    assert "8 of 40, partial" in command("list", "runs")


def test_forget_deletes_only_what_it_is_told(forty, here, command):
    runs = [
        keep_run("a", forty(), ALL_RIGHT, series="s", version="1"),
        keep_run("a", forty(limit=8), ALL_RIGHT, series="s", version="1"),
        keep_run("a", forty(task="point"), ALL_RIGHT, series="s", version="1"),
        keep_run("ab", forty(), ALL_RIGHT, series="s", version="2"),
    ]
    history.remember(runs, here / "answers/history")
    assert "Did you mean" in command("forget", "abc", fails=True)
    assert command("forget", "a", "--task", "bbox_rec").count("Deleted") == 2
    left = [("a", "point"), ("ab", "bbox_rec")]
    assert [(run["model"], run["task"]) for run in listed(command, "runs")] == left
    assert sorted((row["model"], row["task"]) for row in listed(command, "history")) == left
    assert sorted(refeval.list("history").step) == [1, 2]
    assert "100.0" in command("list", "history")
    assert len(refeval.table()) == 2


@pytest.mark.slow
def test_a_stopped_run_is_listed_with_its_score_so_far_until_it_is_forgotten(project, toy, server, command):
    server.reply = lambda asked: exact_reply(asked) if asked.number < 5 else error(400)
    project.configure([server.entry()], [toy]).snakemake(fails=True)
    (run,) = listed(command, "runs")
    assert [run[key] for key in ("state", "samples", "total", "value")] == ["stopped", 5, 12, 1]
    assert "5 of 12, partial" in command("list", "runs")
    assert "Deleted the stopped run of served" in command("forget", "served")
    assert listed(command, "runs") == []


def test_a_star_import_leaves_pythons_list_alone():
    assert "list" not in refeval.__all__
    assert refeval.list is refeval.listing


def test_a_model_may_be_named_as_a_table_shows_it(forty, command):
    keep_run("/ckpt/run7/step-1", forty(), right_when(lambda n: n < 10))
    keep_run("/ckpt/run7/step-2", forty(), ALL_RIGHT)
    assert "\nstep-1 " in command("table")
    assert json.loads(command("compare", "step-2", "step-1", "--json"))[0]["difference"] == 0.75
    assert " 62.5 " in command("table", "ours=step-1,step-2")

    keep_run("/ckpt/run8/step-2", forty(), ALL_RIGHT)
    assert "is not known" in command("table", "step-2", fails=True)


def test_score_keeps_a_run_in_another_project(forty, here, command):
    (here / "given.jsonl").write_text('{"id": 0, "boxes": [[10, 10, 50, 50]]}')
    given = ("--benchmark", "custom", "--source", "forty.jsonl", "--predictions", "given.jsonl")
    command("score", *given, "--name", "m", "--work-dir", "other")
    assert listed(command, "runs") == []
    assert [run["model"] for run in listed(command, "runs", "--work-dir", "other")] == ["m"]

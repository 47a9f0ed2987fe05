"""`eval` runs the stages in its own process, and Snakemake runs the same ones as jobs."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import refeval
from refeval.core.summaries import Weights
from refeval.pipeline import in_process, triggers
from refeval.store.query import find_runs
from support.asking import plan_of
from support.chat_server import error, serving
from support.project import Project
from support.toy import exact_reply, sloppy_reply, toy_benchmark

FUNCTION = "from helper import BOX\n\ndef locate(image, expression):\n    return BOX\n"


def test_eval_and_run_give_the_same_files_and_only_run_leaves_snakemakes_folder(server, tmp_path):
    server.reply = sloppy_reply
    keys = {"segmenter": "box", "repeats": 2, "generation": {"temperature": 1}}
    by_eval, by_run = Project(tmp_path / "eval"), Project(tmp_path / "run")
    tasks = ["bbox_rec", "point", "mask"]
    flags = ["--model", "served", "--api-url", server.url, "--set", *(f"{k}={v}" for k, v in keys.items())]
    source = toy_benchmark(by_eval, outlined=True)["source"]
    by_eval.refeval("eval", *flags, "--datasets", "custom", "--source", source, "--task", *tasks)
    by_run.configure([server.entry(**keys)], [toy_benchmark(by_run, outlined=True, tasks=tasks)]).refeval(
        "run"
    )

    for name in ("scores.csv", "exports/table.tex", "exports/predictions/served/custom.test.mask.jsonl"):
        assert (by_eval / "results" / name).read_bytes() == (by_run / "results" / name).read_bytes()
    assert 0 < by_eval.scores(task="mask")["gIoU"] < 1
    assert [(project / ".snakemake").exists() for project in (by_eval, by_run)] == [False, True]


def test_evaluate_starts_no_process_and_leaves_the_callers_state_as_it_was(server, toy, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    logger = logging.getLogger("refeval")
    before = (dict(os.environ), logger.handlers[:], logger.propagate, logger.level)
    server.reply = exact_reply
    result = refeval.evaluate("served", server.url, [toy], api_key="key-of-mine-1234")
    assert result.metrics["ACC@0.5"] == 1
    assert {asked.headers["Authorization"] for asked in server.asked} == {"Bearer key-of-mine-1234"}
    assert (dict(os.environ), logger.handlers, logger.propagate, logger.level) == before


def test_evaluate_works_in_a_notebooks_event_loop(server, toy):
    async def cell():
        return refeval.evaluate("served", server.url, [toy])

    assert asyncio.run(cell()).counts["ok"] == 12


def test_threads_each_keep_their_own_key_folder_and_score(project, toy):
    both_are_asked = threading.Barrier(2)

    def evaluate(name, reply):
        def in_step(asked):
            if asked.number == 0:
                both_are_asked.wait(60)
            return reply(asked)

        with serving() as server:
            server.reply = in_step
            result = refeval.evaluate(name, server.url, [toy], api_key=f"key-of-{name}-1234", work_dir=name)
        return result.metrics["ACC@0.5"], {asked.headers["Authorization"] for asked in server.asked}

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(evaluate, "ab", (exact_reply, lambda asked: "[]")))
    assert found == [(1, {"Bearer key-of-a-1234"}), (0, {"Bearer key-of-b-1234"})]
    assert [[run.result.model for run in find_runs(project=name)] for name in "ab"] == [["a"], ["b"]]
    assert sorted(path.name for path in project.folder.iterdir()) == ["a", "b", "toy"]


def test_a_function_that_is_edited_between_two_calls_runs_as_it_now_is(project, toy, monkeypatch):
    (project / "own.py").write_text(FUNCTION)
    callers_own = types.ModuleType("own")
    callers_own.__file__, callers_own.locate = "elsewhere/own.py", None
    monkeypatch.setitem(sys.modules, "own", callers_own)
    boxes = []
    for box in ([0, 0, 30, 60], [0, 0, 50, 60]):
        (project / "helper.py").write_text(f"BOX = {box}\n")
        boxes.append(refeval.evaluate("own:locate", datasets=[toy], backend="python").samples.boxes[0])
    assert boxes == [[[0, 0, 30, 60]], [[0, 0, 50, 60]]]
    assert sys.modules["own"] is callers_own
    assert "helper" not in sys.modules


def test_in_eval_a_failure_stops_no_other_benchmark(server, toy, capsys):
    server.reply = lambda asked: error(400) if "Point" in asked.prompt else exact_reply(asked)
    with pytest.raises(refeval.UserError, match="12 of 12 requests failed"):
        refeval.evaluate("served", server.url, [toy | {"label": "points", "tasks": ["point"]}, toy])
    assert list(map(str, find_runs())) == ["served on custom test bbox_rec"]
    assert "Scored and kept: 1 of 2 runs." in capsys.readouterr().err


def test_allow_failed_holds_over_a_models_benchmarks(server, toy):
    server.reply = lambda asked: error(400) if "green" in asked.prompt else exact_reply(asked)
    benchmarks = [toy, toy | {"label": "points", "tasks": ["point"]}]
    with pytest.raises(refeval.UserError, match="12 of 24 requests failed"):
        refeval.evaluate("served", server.url, benchmarks, allow_failed=6)
    result = refeval.evaluate("served", server.url, benchmarks, allow_failed=12)
    assert [run.counts["failed"] for run in result.runs] == [6, 6]


@pytest.mark.slow
def test_the_workflow_writes_its_own_report_again_after_an_eval(project, server, toy):
    project.configure([server.entry(name="of-the-config")], [toy]).snakemake()
    refeval.evaluate("served", server.url, [toy], name="of-the-flags")
    assert "of-the-config" in project.snakemake().stdout
    assert [run.model for run in refeval.load_results().runs] == ["of-the-config"]


@pytest.mark.slow
def test_a_repeated_command_keeps_its_finished_time_and_takes_the_name_back(server, toy):
    def evaluate(reply, **keys):
        server.reply = reply
        refeval.evaluate("served", server.url, [toy], **keys)
        (run,) = find_runs(["served"])
        return run.result.score().value, run.record.finished

    first = evaluate(exact_reply)
    assert evaluate(lambda asked: "[]", revision="2")[0] == 0
    assert evaluate(None) == first


def test_the_samples_of_any_result_come_from_the_store(project, server, toy, monkeypatch, tmp_path):
    server.reply = lambda asked: exact_reply(asked) if "red" in asked.prompt else "[]"
    result = refeval.evaluate("served", server.url, [toy], work_dir="work")
    monkeypatch.chdir(tmp_path)
    for samples in (result.samples, refeval.load_results(project / "work/results").samples):
        assert samples.groupby("expression")["ACC@0.5"].mean().to_dict() == {
            "the green one": 0,
            "the red one": 1,
        }
    refeval.forget("served", project=project / "work")
    with pytest.raises(refeval.UserError, match="served on custom test bbox_rec is no longer kept"):
        _ = result.samples


def test_a_hubs_new_commit_does_not_move_a_projects_model(toy, monkeypatch):
    commits = iter(("first", "second"))
    monkeypatch.setattr(in_process, "download_weights", lambda *_: Weights("toy", next(commits)))
    plan = plan_of([{"name": "owl", "backend": "detector", "model": "lab/owl"}], [toy])
    found = [in_process.Fetched(plan).inputs(plan.runs[0]).weights.identity for _ in range(2)]
    assert found == ["first", "first"]


def test_texts_and_numbers_are_kept_exactly(server, toy):
    text = 'é\x00\\ "\n\U0001f600 [0.1, 0.1, 0.3333333333333333, 0.7]'
    server.reply = lambda asked: text
    result = refeval.evaluate("served", server.url, [toy])
    in_memory = refeval.score("custom", [text] * 12, source=toy["source"])
    assert set(result.samples.answer) == {text}
    assert result.samples.IoU.tolist() == in_memory.samples.IoU.tolist()


@pytest.mark.parametrize(
    ("name", "counts"),
    [("a.py", True), ("t/page.html", True), (".ipynb_checkpoints/a.py", False), ("a.pyc", False)],
)
def test_the_digest_of_the_code_follows_its_sources_alone(tmp_path, name, counts):
    before = triggers.source_digest(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("edited")
    assert (triggers.source_digest(tmp_path) != before) == counts


def test_too_many_failures_over_several_jobs_are_sent_again(tmp_path):
    failures = {"a-1": "aa", "a-2": "a", "a-3": "", "b-1": "bb"}
    for name, models in failures.items():
        (tmp_path / name).write_text(json.dumps({"failures": [{"model": model} for model in models]}))
    triggers.forget_failed_requests([str(tmp_path / name) for name in failures], allow_failed=2)
    assert sorted(path.name for path in Path(tmp_path).iterdir()) == ["a-3", "b-1"]

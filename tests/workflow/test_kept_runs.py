"""Results add up: over commands, at the same time, and while a run is under way."""

import json
import shutil
import subprocess
import threading

import pytest

import refeval
from refeval.store.query import all_runs, find_runs
from refeval.store.under_way import runs_under_way
from support.chat_server import completion, error
from support.project import REFEVAL
from support.sources import write
from support.toy import exact_reply


def evaluation(server, toy, model, *flags):
    data = ["--datasets", "custom", "--source", toy["source"]]
    known = ["--family", "generic-unit", "--spot-check", "0"]  # so that only the benchmark is sent
    return ["eval", "--model", model, "--api-url", server.url, *known, *data, *flags]


@pytest.mark.slow
def test_runs_outlive_results_and_a_name_with_other_settings_replaces_nothing(project, server, toy):
    server.reply = exact_reply
    project.refeval(*evaluation(server, toy, "a"))
    server.reply = lambda asked: "[]"
    said = project.refeval(*evaluation(server, toy, "a", "--revision", "2", "--limit", "6")).output
    assert "Also kept: 1 earlier run of a." in said
    assert len(said.splitlines()) < 30
    assert "Those runs have more answers" in said
    said = project.refeval(*evaluation(server, toy, "a", "--revision", "2")).output
    shutil.rmtree(project / "results")

    latest, earlier = find_runs()
    assert f"Those runs are now {earlier.result.model}." in said
    assert (latest.result.model, latest.result.score().value, earlier.result.score().value) == ("a", 0, 1)
    assert sorted((run.state, len(run.samples)) for run in all_runs()) == [("finished", 12)] * 2 + [
        ("superseded", 6)
    ]
    assert [case.answer.text for case in latest.cases()] == ["[]"] * 12


@pytest.mark.slow
def test_a_name_stands_for_its_last_command_and_a_failed_one_claims_no_score(project, server, toy):
    server.reply = exact_reply
    project.configure([server.entry(name="a")], [toy]).refeval("run")
    answers = [{"id": case.sample.id, "answer": "[]"} for case in find_runs()[0].cases()]
    refeval.score(benchmark="custom", split="test", predictions=answers, source=toy["source"], name="a")
    project.refeval("run")
    assert [run.result.score().value for run in find_runs(["a"])] == [1]

    server.reply = lambda asked: error(401, "no such key")
    project.configure([server.entry(name="a", revision="2")], [toy])
    assert "Scored and kept" not in project.refeval("run", fails=True).output


def start_together(project, server, toy, count):
    """Model n is right on its first n images, so that no two have the same score."""
    images = sorted({path.read_bytes() for path in project.folder.glob("toy/*.png")})
    server.reply = lambda asked: (
        exact_reply(asked) if images.index(asked.image_bytes) < int(asked.body["model"]) else "[]"
    )
    names = [str(number % len(images)) for number in range(count)]
    commands = [evaluation(server, toy, name, "--name", f"m{n}", "--json") for n, name in enumerate(names)]
    options = {"cwd": project.folder, "env": project.environment, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([*REFEVAL, *command], **options) for command in commands]
    for number, (name, process) in enumerate(zip(names, processes, strict=True)):
        rows = json.loads(process.communicate(timeout=600)[0])
        (row,) = [row for row in rows if (row["group"], row["metric"]) == ("all", "ACC@0.5")]
        assert (row["model"], row["value"]) == (f"m{number}", pytest.approx(int(name) / len(images)))
    assert len(server.asked) == 12 * len(set(names))
    assert len(find_runs()) == count


@pytest.mark.slow
def test_ten_evals_at_once_finish_with_their_own_scores_and_repeat_no_request(project, server, toy):
    start_together(project, server, toy, 10)


@pytest.mark.parametrize("command", ["eval", "run"])
@pytest.mark.slow
def test_a_run_under_way_shows_its_score_and_sigterm_stops_the_paying(project, server, toy, command):
    reached, released = threading.Event(), threading.Event()

    def reply(asked):
        if asked.number == 5:
            reached.set()
            released.wait(60)
        return exact_reply(asked)

    server.reply = reply
    project.configure([server.entry(concurrency=1)], [toy])
    arguments = ["run"] if command == "run" else evaluation(server, toy, "served", "--concurrency", "1")
    with subprocess.Popen([*REFEVAL, *arguments], cwd=project.folder, env=project.environment) as process:
        assert reached.wait(120)
        (run,) = runs_under_way()
        process.terminate()
        assert process.wait(50) != 0
    released.set()
    assert (run.state, run.answered, run.total, run.metric, run.value) == ("running", 5, 12, "ACC@0.5", 1)
    assert [(run.state, run.answered) for run in runs_under_way()] == [("stopped", 5)]
    assert (len(server.asked), list(project.folder.glob(".snakemake/locks/*"))) == (6, [])


@pytest.mark.slow
def test_a_predictions_file_with_other_texts_is_kept_beside_the_earlier(project, toy):
    files = [{"benchmark": "custom", "path": "answers.jsonl"}]
    project.configure([{"name": "theirs", "backend": "predictions", "files": files}], [toy], limit=12)
    ids = [sample.id for sample in refeval.Evaluator("custom", source=toy["source"]).samples]
    texts = ["[0.1, 0.1, 0.2, 0.2]", "[0.1, 0.1, 0.5, 0.75]"]
    for text in texts:
        write(project / "answers.jsonl", [{"id": sample_id, "answer": text} for sample_id in ids])
        project.snakemake()
    assert sorted(next(run.cases()).answer.text for run in all_runs()) == texts


def test_a_long_answer_is_kept_whole_and_stays_out_of_the_jobs_files(project, server, toy):
    def reply(asked):
        thought = f"draw {asked.body['seed']}: {asked.prompt} " + "let me look again. " * 100
        if "red" in asked.prompt:
            return completion(exact_reply(asked), reasoning_content=thought)
        return f"<think>{thought}</think>{exact_reply(asked)}"

    server.reply = reply
    project.configure(
        [server.entry(repeats=2, generation={"temperature": 0.7, "seed": 5})], [toy]
    ).snakemake()
    (run,) = find_runs()
    assert run.result.score().value == 1
    for case in run.cases(all_draws=True):
        thought = case.answer.reasoning or case.prediction.text
        assert f"draw {5 + case.draw}: {case.request.prompt}" in thought
        assert thought.count("look again") == 100
    files = [path for path in (project / "results/jobs").rglob("*") if path.is_file()]
    assert files
    assert not any(b"look again" in path.read_bytes() for path in files)


def test_data_sets_are_told_apart_and_a_shared_request_costs_once(project, server, toy):
    rows = [json.loads(line) for line in (project / toy["source"]).read_text().splitlines()]
    server.reply, price = exact_reply, ("--set", "price.input=10000", "price.output=0")
    project.refeval(*evaluation(server, toy, "org/a"))
    write(project / toy["source"], [rows[0], rows[0], rows[1]])
    said = project.refeval(*evaluation(server, toy, "org/a", *price)).output
    latest, earlier = find_runs()
    assert "Also kept: 1 earlier run of org/a." in said
    assert f"Those runs are now on {earlier.result.data.label}." in said
    assert latest.result.usage.cost == 2

    truth = [{"id": sample.id, "boxes": sample.boxes} for sample in latest.samples]
    score = ("score", "--benchmark", "custom", "--source", toy["source"], "--name", "org/a")
    project.refeval(*score, "--predictions", write(project / "p.jsonl", truth), "--label", "shelf")
    for flags in (("--benchmark", "shelf,custom"), ("--benchmark", "shelf", "--benchmark", "custom")):
        header = project.refeval("table", *flags, "--format", "csv").stdout.splitlines()[0]
        assert [column.split()[0] for column in header.split(",") if column.endswith("@0.5")] == [
            "custom",
            "shelf",
        ]
    estimate = evaluation(server, toy, "org/a", "--label", "shelf", "--targets", "any", "--dry-run", "--json")
    assert json.loads(project.refeval(*estimate).stdout)["requests"] == 2  # by the other prompt

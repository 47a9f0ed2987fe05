"""Variants, repeats and redo through the workflow, and what a change to a sweep runs again."""

import json
import re
import statistics
from collections import Counter

import pytest

import refeval
from refeval.config.entries import Config
from refeval.config.loading import load_config
from refeval.config.plan import Plan
from refeval.store.query import find_runs
from support.chat_server import error, serving
from support.toy import exact_reply

FUNCTION = {"name": "own", "backend": "python", "model": "own:locate"}


def planned_jobs(project):
    return Counter(re.findall(r"^(?:local)?rule (\w+):", project.snakemake("--dry-run").stdout, re.MULTILINE))


@pytest.mark.slow
def test_adding_a_benchmark_or_a_variant_runs_only_its_own_jobs(project, server, toy):
    (project / "own.py").write_text("def locate(image, expression):\n    return [0, 0, 30, 60]\n")
    variants = {"plain": {}, "short": {"prompt": "Find {expression}."}}
    models = [server.entry(variants={"plain": None}), FUNCTION | {"variants": {"plain": {}}}]
    project.configure(models, [toy]).snakemake()
    assert [run.result.model for run in find_runs()] == ["own:plain", "served:plain"]
    report = {"write_report": 1, "evaluate": 1}
    own = {"ask_server": 1, "ask_local_model": 1, "render_requests": 2, "score_boxes": 2}

    project.configure(models, [toy, toy | {"label": "again"}])
    assert planned_jobs(project) == {"prepare_splits": 1, **own, **report}
    project.configure([model | {"variants": variants} for model in models], [toy])
    assert planned_jobs(project) == own | report
    project.configure([server.entry(variants={"plain": None}, name="next", model="next"), *models], [toy])
    assert planned_jobs(project) == {"ask_server": 1, "score_boxes": 1, **report}


def test_checkpoints_share_their_prompts_and_the_refcoco_splits_share_jobs(project, server):
    models = [server.entry(name=f"step-{step}", model=f"step-{step}") for step in range(3)]
    project.configure(models, [{"name": name} for name in ("refcoco", "refcoco+", "refcocog")])
    once = (
        "download_benchmark",
        "prepare_splits",
        "render_requests",
        "write_report",
        "evaluate",
    )
    assert planned_jobs(project) == dict.fromkeys(once, 1) | {"ask_server": 3, "score_boxes": 3}


@pytest.mark.slow
def test_a_dead_server_stops_no_other_model_and_a_failure_no_other_benchmark(project, server, toy):
    with serving() as dead:
        dead.reply = lambda asked: error(401, "no such key")
        server.reply = lambda asked: error(400) if "Point" in asked.prompt else exact_reply(asked)
        models = [dead.entry(name="dead", model="dead"), server.entry()]
        project.configure(models, [toy | {"label": "points", "tasks": ["point"]}, toy])
        lines = project.snakemake(fails=True).stderr.splitlines()
    assert [(str(run), run.result.score().value) for run in find_runs()] == [
        ("served on custom test bbox_rec", 1)
    ]
    assert "Scored and kept: 1 of 4 runs. See `refeval table`." in lines
    assert sorted(line.split(":")[1] for line in lines[-2:]) == [" dead", " served"]
    assert len(lines) < 25


def test_repeats_are_independent_draws_with_their_mean_and_spread(project, server, toy):
    def reply(asked):
        draw = asked.body["seed"] - 5
        return exact_reply(asked) if draw == 0 or (draw == 1 and "red" in asked.prompt) else "[]"

    server.reply = reply
    keys = {"generation": {"temperature": 0.7, "seed": 5}, "price": {"input": 9000, "output": 10000}}
    keys |= {"family": "generic-unit", "spot_check": 0}
    refeval.evaluate("served", server.url, [toy], **keys)
    result = refeval.evaluate("served", server.url, [toy], repeats=3, **keys)
    assert len(server.asked) == 36  # the first draw was there
    row = result.table.query("group == 'all' and metric == 'ACC@0.5'").iloc[0]
    assert (row.value, row.repeats, row.sd, row.n) == (0.5, 3, statistics.stdev([1, 0.5, 0]), 12)
    assert "|repeats:3|" in result.signature
    assert result.runs[0].usage.cost == pytest.approx(36)
    (run,) = find_runs()
    assert [case.draw for case in run.cases(all_draws=True)] == [0] * 12 + [1] * 12 + [2] * 12
    assert run.headlines.terms[:, 0].mean() == pytest.approx(0.5)


@pytest.mark.slow
def test_redo_and_set_on_the_command_line(project, server, toy):
    server.reply = lambda asked: "" if "green" in asked.prompt else exact_reply(asked)
    command = ["eval", "--model", "m", "--name", "mine", "--api-url", server.url, "--datasets", "custom"]
    command += ["--source", toy["source"], "--family", "generic-unit", "--spot-check", "0"]
    command += ["--set", "prompt=Find: {expression}", "--set", "generation.top_p=0.5"]
    project.refeval(*command)
    assert {(asked.prompt[:9], asked.body["top_p"]) for asked in server.asked} == {("Find: the", 0.5)}
    server.reply = exact_reply
    rows = json.loads(project.refeval(*command, "--redo", "empty,cut-off", "--json").stdout)
    assert (rows[0]["model"], len(server.asked), project.scores()["ACC@0.5"]) == ("mine", 24, 1)
    assert refeval.load_results(project / "results").runs[0].redone == 6


@pytest.mark.parametrize(
    ("variant", "message"),
    [
        ("{concurrency: 0}", "line 8: models[0].variants.b.concurrency: must be 1 or more"),
        ("{prompt: Find it}", "line 8: models[0].variants.b.prompt: must hold {expression}"),
        ("{promt: x}", "line 8: models[0].variants.b.promt: unknown key. Did you mean 'prompt'?"),
        ("{name: x}", "line 8: models[0].variants.b.name: a variant cannot have this key"),
    ],
)
def test_a_variants_mistake_is_named_with_its_line(tmp_path, variant, message):
    entry = "  - name: m\n    backend: openai\n    model: m\n    api_url: http://127.0.0.1:1/v1\n"
    text = f"models:\n{entry}    variants:\n      a:\n      b: {variant}\nbenchmarks: [{{name: demo}}]"
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(refeval.UserError, match=re.escape(message)):
        load_config([tmp_path / "my.yaml"], {})


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"generation": {"temperature": 0.7}}, "a and b have the same settings, so they share one draw"),
        ({"repeats": 2}, "a has `repeats` at temperature 0"),
        ({}, None),
    ],
)
def test_draws_that_are_not_independent_are_warned_of(server, keys, note):
    models = [server.entry(name=name, **keys) for name in "ab"]
    notes = Plan(Config.from_mapping({"models": models, "benchmarks": [{"name": "demo"}]})).notes
    assert notes[0].startswith(note) if note else notes == []


def test_variants_named_on_and_off_keep_their_names(tmp_path):
    entry = "{name: m, backend: baseline, variants: {on: {}, off: {}, 0.70: {}}}"
    (tmp_path / "c.yaml").write_text(f"models: [{entry}]\nbenchmarks: [{{name: demo}}]")
    models = Config.from_mapping(load_config([tmp_path / "c.yaml"], {})).models
    assert [model.name for model in models] == ["m:on", "m:off", "m:0.70"]


@pytest.mark.slow
def test_eval_sets_a_whole_mapping_and_uses_the_projects_cache(project, server, toy):
    project.configure([server.entry()], [toy], cache="elsewhere")
    command = [
        "eval",
        "--model",
        "m",
        "--api-url",
        server.url,
        "--datasets",
        "custom",
        "--source",
        toy["source"],
    ]
    project.refeval(*command, "--set", "generation={temperature: 0.7}", "--spot-check", "0")
    assert {asked.body["temperature"] for asked in server.asked} == {0.7}
    assert (project / "elsewhere").is_dir()

"""No score outlives what it was made from, and no answer is stored under another request's key."""

import json
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import refeval
from refeval.config.entries import Config
from refeval.config.plan import Plan
from refeval.files.watch import changes, watch
from refeval.pipeline import stages
from refeval.pipeline.in_process import Fetched
from support.asking import ask
from support.chat_server import Raw
from support.toy import exact_reply


def plan_of(models, benchmark, **options):
    return Plan(Config.from_mapping({"models": models, "benchmarks": [benchmark]}), **options)


def mirror_images(project):
    for path in project.folder.glob("toy/*.png"):
        with Image.open(path) as image:
            ImageOps.mirror(image).save(path)


@pytest.mark.slow
def test_a_changed_image_is_noticed_across_commands_and_so_is_a_lost_answer(project, server, toy):
    server.reply = exact_reply
    project.configure([server.entry()], [toy]).snakemake()
    mirror_images(project)
    project.snakemake("download")  # prepares again, to the same bytes
    project.snakemake()
    assert (len(server.asked), project.scores()["ACC@0.5"]) == (24, 0)

    shutil.rmtree(project / "answers")
    server.reply = lambda asked: "[]"
    project.snakemake()
    assert (len(server.asked), refeval.load_results(project / "results").counts["abstained"]) == (36, 12)


def test_an_image_that_changes_after_rendering_is_not_sent(project, server, toy):
    plan = plan_of([server.entry()], toy)
    inputs = list(map(Fetched(plan).inputs, plan.runs))
    mirror_images(project)
    with pytest.raises(refeval.UserError, match="has changed since its request was made"):
        stages.infer(plan.groups[0], inputs, "command", project / "logs", allow_failed=0)
    assert not server.asked


@pytest.mark.parametrize("damage", [lambda content: content[:-40], lambda content: bytes(len(content))])
def test_a_rendered_image_that_a_crash_damaged_is_made_again(server, toy, damage):
    ask(server.entry(), toy, protocol="evalscope")
    whole = sorted(asked.image_bytes for asked in server.asked)
    for path in Path("resources/images/sent").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    ask(server.entry(revision="2"), toy, protocol="evalscope")
    assert sorted(asked.image_bytes for asked in server.asked[12:]) == whole


def test_a_source_that_is_saved_while_it_is_read_counts_as_changed(tmp_path):
    source, watch_list = tmp_path / "rows.jsonl", tmp_path / "watched.json"
    source.write_text("before")
    unchanged, started = changes(watch_list), time.time() + 0.02
    watch(watch_list, [source], started)
    assert changes(watch_list) == unchanged

    watch_list.unlink()
    time.sleep(0.05)
    source.write_text("meanwhile")
    watch(watch_list, [source], started)
    changed = changes(watch_list)
    watch(watch_list, [source], time.time() + 0.02)  # the job runs again
    assert unchanged != changed == changes(watch_list)


@pytest.mark.slow
def test_a_served_model_that_changes_between_commands_is_warned_of(project, server, toy):
    def served_as(name):
        return lambda asked: Raw(
            200, {"model": name, "choices": [{"message": {"content": exact_reply(asked)}}]}
        )

    server.reply = served_as("m-2026-01")
    ask(server.entry(), toy | {"tasks": ["point"]})
    server.reply = served_as("m-2026-02")
    (warning,) = refeval.evaluate("served", server.url, [toy]).warnings
    assert "several served models: m-2026-02 here, and m-2026-01" in warning


def test_each_version_of_a_series_gets_its_own_answers_and_keeps_them(server, toy):
    def revisions(*versions, **options):
        models = [server.entry(name=version, series="run", version=version) for version in versions]
        return [model.revision for model in plan_of(models, toy, **options).config.models]

    assert revisions("step-1000") == [None]  # a dry run takes nothing
    assert revisions("step-500", "step-1000", claims_versions=True) == [None, "step-1000"]
    assert revisions("step-1000", claims_versions=True) == ["step-1000"]
    assert revisions("step-10000", "step-500") == ["step-10000", None]


def test_answers_from_before_owners_were_noted_belong_to_a_version_in_the_history(server, toy):
    ask(server.entry(), toy)
    Path("answers/history").mkdir()
    Path("answers/history/old.json").write_text(json.dumps({"series": "run", "version": "1", "date": None}))
    for version, revision in (("2", "2"), ("2", "2"), ("1", None)):
        plan = plan_of([server.entry(series="run", version=version)], toy, claims_versions=True)
        assert plan.config.models[0].revision == revision
        stored = {"series": "run", "version": version, "date": None}
        Path(f"answers/history/{version}.json").write_text(json.dumps(stored))


def test_another_series_has_its_own_answers_and_a_resolved_entry_stays_as_it_is(server, toy):
    def revision(series, version, **keys):
        plan = plan_of([server.entry(series=series, version=version, **keys)], toy, claims_versions=True)
        return plan.config.models[0].revision

    assert [revision(series, step) for series in "ab" for step in "12"] == [None, "2", "b+1", "b+2"]
    assert [revision("a", step, variants={"other": {"read_as": "qwen2-vl"}}) for step in "21"] == ["2", None]
    assert [revision("a", "2", revision="2"), revision("b", "2", revision="b+2")] == ["2", "b+2"]
    # A step as the revision tells no two training runs apart.
    assert [revision(series, "7", revision="7") for series in "abab"] == ["7", "7+b+7"] * 2
    assert revision("b", "7", revision="7+b+7") == "7+b+7"
    assert revision("c", "2", revision="2") == "2+c+2"
    assert [revision(series, "9", model="other") for series in "ab"] == [None, "b+9"]
    assert [revision("b", "5", model="other", revision="5"), revision("a", "5", model="other")] == [
        "5",
        "5+a+5",
    ]


@pytest.mark.slow
def test_a_new_version_is_plotted_with_its_own_score(project, server, toy):
    for version, reply in (("step-500", lambda asked: "[]"), ("step-1000", exact_reply)):
        server.reply = reply
        result = refeval.evaluate(
            "ours", server.url, [toy], family="generic-unit", series="run", version=version
        )
    assert (result.metrics["ACC@0.5"], len(server.asked)) == (1, 24)
    values = [
        json.loads(path.read_text())["score"]["value"] for path in project.folder.glob("answers/history/*")
    ]
    assert sorted(values) == [0, 1]


def test_two_entries_cannot_be_one_version(server, toy):
    models = [server.entry(name=name, revision=name, series="run", version="1") for name in "ab"]
    with pytest.raises(refeval.UserError, match="'a' and 'b' are both 1 of the series run"):
        plan_of(models, toy)

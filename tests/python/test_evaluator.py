"""`Evaluator`, and `score` and `evaluate` in memory."""

import asyncio
import csv
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import refeval
from refeval.cli import main
from refeval.pipeline import stages
from refeval.pipeline.in_process import Fetched
from refeval.store.query import all_runs
from support import sources
from support.asking import plan_of
from support.sources import write
from support.toy import find_colour, sloppy_reply

SHRINKING = {"base": "qwen2.5-vl", "max_pixels": 8000}


@pytest.fixture
def evaluator(toy):
    return refeval.Evaluator("custom", family="generic-pixel", source=toy["source"])


def shifted(sample):
    x1, y1, x2, y2 = sample.boxes[0]
    return [x1 + int(sample.id), y1, x2 + int(sample.id), y2]


def test_requests_and_scores_are_the_workflows(project, server, toy):
    keys = {"family": SHRINKING | {"image_first": False}, "read_as": "generic-unit", "system_prompt": "Look."}
    server.reply = sloppy_reply
    model = {"name": "model", "backend": "openai", "model": "m", "api_url": server.url, **keys}
    project.configure([model], [toy | {"tasks": ["bbox_rec"]}], limit=9, seed=3).snakemake()

    evaluator = refeval.Evaluator("custom", source=toy["source"], limit=9, seed=3, **keys)
    sent = {(asked.image.tobytes(), asked.prompt): asked for asked in server.asked}
    for sample in evaluator.samples:
        asked = sent[evaluator.image(sample).tobytes(), evaluator.prompt(sample)]
        assert asked.image.size != sample.size
        system, user = evaluator.messages(sample)
        assert system["content"][0]["text"] == evaluator.system_prompt(sample) == "Look."
        assert [part["type"] for part in user["content"]] == ["text", "image"]
        evaluator.update(sample.id, sloppy_reply(asked))
    result, workflows = evaluator.compute(), refeval.load_results()
    assert 0 < result.metrics["IoU"] < 1
    assert result.table.equals(workflows.table)


def test_every_form_of_predictions_gives_one_result(evaluator, toy):
    texts = {sample.id: str(shifted(sample)) for sample in evaluator.samples} | {"5": None}
    for sample_id, text in texts.items():
        evaluator.update(np.int64(sample_id), text)
    expected = evaluator.compute()
    assert (expected.counts["ok"], expected.counts["unparsed"]) == (11, 1)
    assert expected.samples["IoU"].mean() == pytest.approx(expected.metrics["IoU"])
    assert expected.samples.set_index("id").loc["0", ["IoU", "outcome"]].tolist() == [1, "hit"]

    rows = [{"id": int(key), "answer": text} for key, text in texts.items()]
    frame = pd.DataFrame(rows)
    forms = [write(Path("p.jsonl"), rows), rows, iter(rows), texts, list(texts.values())]
    for form in (*forms, frame, frame[::-1].set_index("id"), frame["answer"]):
        result = refeval.score("custom", form, source=toy["source"], family="generic-pixel")
        assert result.to_dict() == expected.to_dict()
        assert result.samples.equals(expected.samples)


@pytest.mark.parametrize(
    ("predictions", "words"),
    [(7, "not a file, a list"), (["[]"], "1 answers without ids"), ([{"id": 0, "boxes": []}, 3], "item 1")],
)
def test_predictions_in_no_known_form_are_refused(toy, predictions, words):
    with pytest.raises(refeval.UserError, match=words):
        refeval.score("custom", predictions, source=toy["source"])


def test_geometry_in_any_container(evaluator):
    first, second, third, fourth, fifth, *_ = evaluator.samples
    evaluator.update(first, list(first.boxes[0]))
    evaluator.update(second, np.array(second.boxes))
    evaluator.update(third, boxes=[[0, 0, 1, 1], third.boxes[0]], scores=np.array([0.1, 0.9]))
    assert evaluator.update(fourth, []).status == "abstained"
    assert evaluator.update(fifth, [np.nan] * 4).status == "unparsed"
    part, whole = evaluator.compute(only_predicted=True), evaluator.compute()
    assert (part.metrics["IoU"], whole.metrics["IoU"], whole.counts["missing"]) == (3 / 5, 3 / 12, 7)
    assert "n:5/12|partial" in part.signature
    with pytest.raises(refeval.UserError, match="has no sample 99"):
        evaluator.update(99, "[]")
    with pytest.raises(refeval.UserError, match=r"sample 0: .* four numbers"):
        evaluator.update(0, [1, 2, 3])
    evaluator.reset()
    with pytest.raises(refeval.UserError, match="no prediction"):
        evaluator.compute(only_predicted=True)


def test_ranks_merge_and_a_repeated_sample_counts_once(evaluator, toy):
    evaluator.prompt(0)
    ranks = [pickle.loads(pickle.dumps(evaluator)) for _ in range(5)]
    padded = evaluator.samples + evaluator.samples[:3]  # as a distributed sampler evens out its ranks
    for number, sample in enumerate(padded):
        ranks[number % 5].update(sample, str(shifted(sample)))
        evaluator.update(sample, str(shifted(sample)))
    merged = ranks[0].merge([pickle.loads(pickle.dumps(rank)) for rank in ranks]).compute()
    assert merged.counts["ok"] == merged.counts["samples"] == 12
    assert pickle.loads(pickle.dumps(merged)).to_dict() == evaluator.compute().to_dict()

    for keys, words in (
        ({"limit": 3}, "samples"),
        ({"task": "point"}, "task"),
        ({"family": "gemini"}, "family"),
    ):
        other = refeval.Evaluator("custom", source=toy["source"], **{"family": "generic-pixel", **keys})
        with pytest.raises(refeval.UserError, match=f"differ in .*{words}"):
            evaluator.merge(other)


def test_embedded_images_are_unpacked_only_when_wanted(tmp_path):
    source = sources.lmms_lab(tmp_path / "refcoco")
    evaluator = refeval.Evaluator("refcoco", "val", task="bbox", source=source, cache=tmp_path / "cache")
    sample = evaluator.samples[0]
    assert "red box" in evaluator.prompt(sample)
    assert not (tmp_path / "cache").exists()
    red, green, _ = evaluator.image(sample).getpixel(tuple(round(n) + 1 for n in sample.boxes[0][:2]))
    assert red > 150 > green


def test_nothing_is_written_or_changed(project, toy):
    code = f"""
import csv, logging, os, sys, warnings, numpy, PIL.Image
state = lambda: (warnings.filters[:], csv.field_size_limit(), dict(os.environ), sys.path[:], os.getcwd(),
    logging.root.handlers[:], sorted(os.walk(".")))
before = state()
import refeval
assert refeval.score("custom", "p.csv", source="toy/test.jsonl", seed=2, family="qwen3-vl").counts["ok"] == 1
assert not {{"pydantic", "pandas", "pyarrow"}} & set(sys.modules)
refeval.evaluate(lambda image, prompt: "[]", datasets="custom", source="toy/test.jsonl", family={SHRINKING})
refeval.reward("qwen3-vl")(["[]"], boxes=[[]], width=[9], height=[9])
assert [(old, new) for old, new in zip(before, state()) if old != new] == []
assert "snakemake" not in sys.modules
"""
    with (project / "p.csv").open("w") as file:
        csv.writer(file).writerows([["id", "answer"], [0, "[1, 2, 3, 4]"]])
    project.command(sys.executable, "-c", code)


def test_a_function_gets_the_expression_or_the_familys_prompt(toy):
    seen = []

    def detector(image, expression):
        seen.append(expression)
        return find_colour(image, expression)

    def chat(image, prompt, task, system_prompt):
        seen.append((prompt, task, system_prompt))
        return json.dumps(find_colour(image, prompt))

    result = refeval.evaluate(detector, datasets="custom", source=toy["source"], task=["bbox_rec", "point"])
    assert result.samples.groupby("task")["Point_ACC"].sum().tolist() == [12, 12]
    assert (seen[0], result.runs[0].model) == ("the red one", "detector")

    keys = {"source": toy["source"], "family": SHRINKING, "system_prompt": "Look.", "limit": 4}
    assert refeval.evaluate(chat, datasets="custom", **keys).metrics["ACC@0.5"] == 1
    evaluator = refeval.Evaluator("custom", **keys)
    assert seen[-1] == (evaluator.prompt(evaluator.samples[-1]), "bbox_rec", "Look.")
    with pytest.raises(refeval.UserError, match="a parameter `system_prompt`"):
        refeval.evaluate(lambda image, prompt: "", datasets="custom", **keys)


def test_a_functions_exception_passes_through_unless_failures_are_allowed(toy):
    def fussy(image, expression):
        return find_colour(image, {"the red one": expression}[expression])

    with pytest.raises(KeyError, match="green"):
        refeval.evaluate(fussy, datasets=[toy], allow_failed=5)
    result = refeval.evaluate(fussy, datasets=[toy], allow_failed=6, name="fussy", work_dir="out")
    assert (result.counts["failed"], result.metrics["IoU"]) == (6, 0.5)
    assert [run.result.model for run in all_runs("out")] == ["fussy"]


def test_inside_a_running_event_loop(server, toy):
    async def cell():
        scored = refeval.evaluate(find_colour, datasets=[toy])
        return scored.metrics["IoU"], refeval.probe("served", server.url).pictures

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert asyncio.run(cell()) == (1, 20)


def test_a_named_score_is_kept_and_never_replaced_in_silence(evaluator, toy, caplog):
    def scored(file, *flags):
        assert (
            main(["score", "--benchmark", "custom", "--source", toy["source"], "--predictions", file, *flags])
            == 0
        )
        return sorted((run.state, run.result.model, run.result.score("IoU").value) for run in all_runs())

    write(Path("a.jsonl"), [{"id": s.id, "boxes": s.boxes} for s in evaluator.samples])
    write(Path("b.jsonl"), [{"id": s.id, "answer": "Hm."} for s in evaluator.samples])
    assert scored("a.jsonl") == []
    for _ in range(2):
        assert scored("a.jsonl", "--name", "ours") == [("finished", "ours", 1)]
    assert not caplog.messages
    assert scored("b.jsonl", "--name", "ours") == [("finished", "ours", 0), ("superseded", "ours", 1)]
    assert "was kept before" in caplog.text
    (latest,) = [run for run in all_runs() if run.state == "finished"]
    assert {case.answer.text for case in latest.cases()} == {"Hm."}


def test_a_kept_validation_verifies(toy):
    evaluator = refeval.Evaluator("custom", source=toy["source"], family=SHRINKING)
    for sample in evaluator.samples[:9]:
        text = json.dumps(find_colour(evaluator.image(sample), evaluator.prompt(sample)))
        evaluator.update(sample, text if int(sample.id) % 2 else shifted(sample))
    result = evaluator.keep("step-5", only_predicted=True, series="grpo", version=5)
    (run,) = all_runs()
    assert (run.result, run.entry["version"]) == (result.runs[0], "5")
    assert main(["bundle", "ours.zip"]) == main(["verify", "ours.zip"]) == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"limt": 3}, "limt: unknown key"),
        ({"limit": 0}, "limit: must be more than 0"),
        ({"prompt": "Find it."}, "must hold {expression}"),
        ({"segmenter": "box"}, "only the workflow"),
        ({"family": "molmo"}, "only points"),
        ({"repeats": 3}, "only the workflow"),
        ({"splits": ["val"]}, "Name one `split`"),
        ({"protocol": "oficial"}, "Did you mean 'official'"),
    ],
)
def test_a_mistake_in_the_arguments(toy, keys, words):
    with pytest.raises(refeval.UserError, match=words):
        refeval.Evaluator("custom", source=toy["source"], **keys)


def test_an_assumed_split_takes_answers_only_to_its_own_samples(tmp_path):
    for split in ("val", "testA"):
        sources.lmms_lab(tmp_path, split)
    rows, keys = [{"id": 0, "boxes": [[1, 2, 30, 40]]}], {"source": tmp_path, "cache": tmp_path / "cache"}
    evaluator = refeval.Evaluator("refcoco", **keys)
    for predictions in ({0: [1, 2, 30, 40]}, rows, write(tmp_path / "testA.jsonl", rows)):
        with pytest.raises(refeval.UserError, match="has the splits val, testA"):
            evaluator.update_all(predictions)
    evaluator.update_all(write(tmp_path / "val.jsonl", rows))
    for sample in evaluator.samples:
        evaluator.update(sample.id, sample.boxes)
    assert evaluator.compute().metrics["IoU"] == 1


def test_an_unclosed_thought_in_a_file_earns_nothing_in_the_workflow_too(toy, evaluator, project):
    rows = [
        {"id": sample.id, "answer": f"Hmm, it may be {list(sample.boxes[0])}, so"}
        if int(sample.id) % 2
        else {"id": sample.id, "answer": f"Let me see.</think>{list(sample.boxes[0])}"}
        for sample in evaluator.samples
    ]
    file = write(project / "answers.jsonl", rows)
    scored = refeval.score("custom", file, source=toy["source"], family="generic-pixel")
    files = [{"benchmark": "custom", "path": str(file)}]
    plan = plan_of(
        [{"name": "m", "backend": "predictions", "family": "generic-pixel", "files": files}], [toy]
    )
    parsed = stages.parse(Fetched(plan).inputs(plan.runs[0]))
    assert [each.status for each in parsed.predictions] == list(scored.samples["status"])
    assert scored.metrics["ACC@0.5"] == 0.5

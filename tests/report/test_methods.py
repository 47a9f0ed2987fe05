"""The methods paragraph says what was done, to which model, in words that a reader knows."""

import dataclasses

import pytest
from msgspec.structs import replace

import refeval
from refeval.backends.openai import OpenAI
from refeval.reports.methods import methods_paragraph
from refeval.store.keeping import kept_model
from support.kept import eight_splits, keep_run, right_when


@pytest.fixture
def run_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    split = eight_splits(tmp_path / "source", 18)[0]

    def made(name, family="qwen3-vl", result=None, protocol="standard", **keys):
        run = keep_run(name, dataclasses.replace(split, protocol=protocol), right_when(bool), family=family)
        entry = OpenAI(**{"name": name, "model": name, "api_url": "http://localhost/v1", **keys})
        record = replace(run.record, model=kept_model(entry, protocol))
        return dataclasses.replace(run, record=record, result=replace(run.result, **result or {}))

    return made


def test_one_model(run_of):
    settings = {
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}},
        "system_prompt": "Be brief.",
    }
    done = {"template": "Find {expression}.", "repeats": 3, "redone": 2}
    text = methods_paragraph([run_of("ours", result=done, model="/home/me/step-500", **settings)])
    for said in (
        "on RefCOCO val (unc) (boxes, by ACC@0.5; 18 of its 10,834 samples)",
        "ours (step-500) was run with temperature 0, max_tokens 1024",
        '{"chat_template_kwargs": {"enable_thinking": false}}',
        "the system prompt “Be brief.”",
        "“Find {expression}.”",
        "(x, y) from 0 to 1000 across the image",
        "3 times",
        "empty or cut off were made again",
        "Bayesian bootstrap",
    ):
        assert said in text
    for unsaid in ("zero-shot", "/home", "qwen3-vl", "bbox_rec", "extra_body", "permutation", "For ours"):
        assert unsaid not in text


def test_what_differs_between_models_is_said_of_each(run_of):
    text = methods_paragraph([run_of("a"), run_of("b"), run_of("c", "gemini", protocol="official")])
    assert "For a and b, coordinates were read as (x, y)" in text
    assert "For c, coordinates were read as (y, x)" in text
    assert "For c, unreadable, missing and empty answers count as they do in each benchmark's own" in text
    assert text.count("Intervals are") == text.count("p-value from") == 1


def test_what_holds_for_most_of_many_models_names_the_others(run_of):
    text = methods_paragraph([*map(run_of, "abcd"), run_of("e", "gemini")])
    assert "For all models but e, coordinates were read as (x, y)" in text
    assert "For e, coordinates were read as (y, x)" in text


def test_no_interval_is_described_where_none_is_given(run_of):
    assert "bootstrap" not in methods_paragraph([run_of("ours", result={"scores": []})])


def test_a_statement_about_one_task_names_it(run_of):
    boxes, masks = run_of("ours"), run_of("ours", result={"scores": []})
    masks.result.data = replace(masks.result.data, task="mask", images=3)
    text = methods_paragraph([boxes, masks])
    assert "With masks, there are too few images for an interval." in text
    assert "With boxes, intervals are 95%" in text


def test_the_average_the_draw_the_selection_and_the_mean_are_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in eight_splits(tmp_path / "source", 6):
        for name in ("s1", "s2"):
            keep_run(name, dataclasses.replace(split, limit=4, seed=7), right_when(bool))
    text = refeval.methods("ours=s1,s2", word="thing")
    for said in (
        "s1 was run. s2 was run.",
        "The samples were drawn at random, with seed 7.",
        "Only the expressions with the word “thing” were scored.",
        "is the unweighted mean of the scores on RefCOCO val (unc), RefCOCO testA (unc), ",
        "The scores of ours are the mean and standard deviation of s1 and s2.",
    ):
        assert said in text
    assert "Avg." not in refeval.methods(split="val")


def test_no_draw_is_claimed_without_a_limit(run_of):
    assert "at random" not in methods_paragraph([run_of("ours")])

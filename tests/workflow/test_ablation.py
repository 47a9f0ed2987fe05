"""`ablation`: the same samples, with a part of the request taken away."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import refeval
from refeval.core.ablations import ablated_texts
from refeval.core.errors import UserError
from refeval.reports.methods import methods_paragraph
from refeval.store.query import find_runs
from refeval.store.verifying import verify_bundle
from support.toy import exact_reply, toy_benchmark


def is_blank(image):
    return len(image.getcolors()) == 1


def reply(asked):
    can_tell = not is_blank(asked.image) and any(f"the {c} one" in asked.prompt for c in ("red", "green"))
    return exact_reply(asked) if can_tell else "[0.9, 0.9, 1, 1]"


@pytest.fixture
def evaluate(project, server, monkeypatch):
    monkeypatch.chdir(project.folder)
    benchmark, server.reply = toy_benchmark(project, images=8), reply

    def run(**keys):
        before = len(server.asked)
        refeval.evaluate("served", server.url, [benchmark], family="generic-unit", spot_check=0, **keys)
        return server.asked[before:]

    return run


@pytest.mark.parametrize("ablation", ["shuffle-words", "no-expression", "blank-image"])
def test_an_ablation_is_a_model_of_its_own_that_compare_pairs(evaluate, ablation):
    plain, ablated = evaluate(), evaluate(ablation=ablation)
    assert {asked.image.size for asked in ablated} == {asked.image.size for asked in plain}
    assert {is_blank(asked.image) for asked in ablated} == {ablation == "blank-image"}
    assert any("green" in asked.prompt for asked in ablated) == (ablation != "no-expression")
    assert not evaluate(ablation=ablation)

    (row,) = refeval.compare("served", f"served:{ablation}").itertuples()
    assert (row.a, row.b, row.n, row.verdict) == (1, 0, 16, "different")
    runs = find_runs([f"served:{ablation}"])
    assert f"|ablation:{ablation}|" in runs[0].result.signature
    assert not runs[0].result.warnings
    assert "an ablation" in methods_paragraph(runs)
    assert all(not verdict.problems for verdict in verify_bundle(Path(refeval.bundle("runs.zip"))))


def test_a_crop_of_a_blank_image_is_blank(evaluate):
    asked = evaluate(ablation="blank-image", zoom={"ratio": 0.5, "enlarge": False})
    assert len({each.image.size for each in asked}) > 8
    assert all(is_blank(each.image) for each in asked)


def test_a_function_is_given_the_same_ablation_and_the_seed_chooses_it(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    source = toy_benchmark(project, images=1, per_image=5)["source"]

    def prompts(**keys):
        evaluator = refeval.Evaluator("custom", source=source, prompt="{expression}", **keys)
        return list(map(evaluator.prompt, evaluator.samples))

    assert prompts(ablation="no-expression") == [""] * 5
    assert prompts(ablation="shuffle-words") == prompts(ablation="shuffle-words", seed=0)
    assert prompts(ablation="shuffle-words") != prompts(ablation="shuffle-words", seed=1)
    assert is_blank(refeval.Evaluator("custom", source=source, ablation="blank-image").image("0"))


@given(
    st.lists(st.sampled_from(["the", "red", "cup", "left", "of"]), min_size=1, max_size=8), st.integers(0, 9)
)
def test_shuffling_keeps_the_words_and_never_their_order(words, seed):
    expression = " ".join(words)
    shuffled, instruction = ablated_texts("shuffle-words", expression, f"Find: {expression}!", seed)
    assert sorted(shuffled.split()) == sorted(words)
    assert (shuffled == expression) == (len(set(words)) == 1)
    assert instruction == f"Find: {shuffled}!"


def test_a_benchmarks_own_wording_does_not_give_the_expression_away():
    assert ablated_texts("no-expression", "the cup", "Point to The cup.", 0) == ("", "Point to .")
    assert ablated_texts("no-expression", "the cup", "Where do I drink from?", 0) == ("", "")


def test_a_task_without_an_expression_is_refused(project, server, monkeypatch):
    monkeypatch.chdir(project.folder)
    benchmark = toy_benchmark(project, images=1, tasks=["bbox"])
    with pytest.raises(UserError, match="needs an expression"):
        refeval.evaluate("served", server.url, [benchmark], ablation="no-expression")
    assert not server.asked

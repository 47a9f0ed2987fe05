"""Masks in learned tokens cannot be read, so they are neither bought nor scored as 0."""

import pytest

import refeval
from refeval.backends.base import FILL_BOXES
from support.asking import plan_of
from support.sources import write
from support.toy import toy_benchmark


@pytest.fixture
def outlined(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return toy_benchmark(project, outlined=True, tasks=["mask"])


def test_a_family_that_writes_them_is_refused_before_any_request(server, outlined):
    model = server.entry(model="google/paligemma2-3b-mix-448")
    with pytest.raises(refeval.UserError, match=r"mask tokens.*`segmenter`"):
        plan_of([model], [outlined])
    for remedy in ({"segmenter": FILL_BOXES}, {"prompt": {"mask": "outline {expression}"}}):
        assert len(plan_of([model | remedy], [outlined]).runs) == 1


@pytest.mark.parametrize(
    "answer",
    [
        "<loc0102><loc0406><loc0380><loc0646> <seg074><seg098> kettle",
        '[{"box_2d": [100, 397, 371, 631], "mask": "<start_of_mask><seg_58><seg_122>"}]',
        "Sure, it is [SEG].",
    ],
)
def test_a_file_of_them_gets_no_score(project, outlined, answer):
    path = write(project / "answers.jsonl", [{"id": number, "answer": answer} for number in range(12)])
    with pytest.raises(refeval.UserError, match="12 of 12 answers are in mask tokens"):
        refeval.score("custom", path, source=outlined["source"], task="mask", family="gemini")


@pytest.mark.filterwarnings("ignore:unparsed")
def test_a_bundle_from_before_the_refusal_still_verifies(outlined, monkeypatch):
    evaluator = refeval.Evaluator("custom", source=outlined["source"], task="mask", family="gemini")
    for sample in evaluator.samples:
        evaluator.update(sample, "[SEG]")
    with monkeypatch.context() as earlier:
        earlier.setattr("refeval.scoring.scores._refuse_mask_tokens", lambda *_: None)
        evaluator.keep("old")
    refeval.bundle("old.zip")
    assert refeval.verify("old.zip")["reproduced"].tolist() == [True]

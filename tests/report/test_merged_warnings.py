"""One warning for each cause, over all of a model's splits."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from perf.audit import written

from refeval.backends.openai import OpenAI
from refeval.benchmarks.prepare import prepare_split
from refeval.core.records import Answer
from refeval.core.summaries import RunResult
from refeval.families import get_family, sent_size
from refeval.reports.warnings import merged_warnings
from refeval.scoring.predictions import parse_rounds, single_rounds
from refeval.scoring.reading import Answered, choose_readings
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import score_run
from support.asking import ask
from support.chat_server import Raw
from support.kept import eight_splits
from support.scoring import split_of
from support.sources import write
from support.toy import toy_benchmark

SERVERS = Path(__file__).parents[1] / "data/cases/servers"


def served(**keys):
    return OpenAI(**{"name": "ours", "model": "ours", "api_url": "http://localhost/v1", **keys})


def answered(split, answer, **keys):
    model, prepared = ScoredModel.of(served(**keys), split), prepare_split(split)
    strategy = model.strategy_for(split, multi_target=prepared.summary.multi_target)
    parsed = parse_rounds(strategy, prepared.samples, single_rounds(map(answer, prepared.samples)))
    return Answered(model, split, prepared.summary, prepared.samples, parsed)


def result_of(split, answer, **keys):
    result = score_run(*answered(split, answer, **keys)).result
    return msgspec.json.decode(msgspec.json.encode(result), type=RunResult)  # as it is stored


@pytest.fixture
def splits(tmp_path):
    def made(count, images, size=(640, 400), seed=0):
        generator = np.random.default_rng(seed)
        for name in map(str, range(count)):
            boxes = (
                np.add(np.tile(generator.uniform(0.05, 0.7, 2), 2), (0, 0, 0.2, 0.2)) for _ in range(images)
            )
            rows = [
                {"image": f"{name}-{n}.png", "expression": "it", "width": size[0], "height": size[1]}
                | {"boxes": [(box * (size * 2)).round().tolist()]}
                for n, box in enumerate(boxes)
            ]
            write(tmp_path / f"{name}.jsonl", rows)
        return [split_of("custom", tmp_path, str(name)) for name in range(count)]

    return made


def writing(spec, sent_as=None):
    def answer(sample):
        sent = sent_size(sent_as, sample.size) if sent_as else sample.size
        box = np.multiply(sample.boxes[0], np.divide(sent, sample.size).tolist() * 2)
        return Answer(text=written(box + 1, get_family(spec), sent, "bbox_rec"))

    return answer


def test_counts_are_summed_and_the_gravest_cause_comes_first(splits):
    def answer(sample):
        return Answer(text="florp") if sample.id == "0" else writing("qwen3-vl")(sample)

    misread, unparsed = merged_warnings([result_of(split, answer) for split in splits(3, 10)])
    assert (misread.code, len(misread.runs), misread.text.count("90.0% against 0.0%")) == (
        "inferred-reading",
        3,
        2,
    )
    assert unparsed.text.startswith("3 of 30 answers are unparsed.")
    assert unparsed.subject == "ours on custom 0, 1, 2 bbox_rec"


def test_a_narrow_finding_on_one_split_of_many_is_put_down_to_chance(splits):
    odd, *others = splits(8, 3)
    runs = [
        answered(odd, writing("qwen3-vl")),
        *(answered(split, writing("generic-unit")) for split in others),
    ]
    assert choose_readings(runs[:1])[0].read_as == "qwen3-vl"
    assert not any(reading.read_as or reading.warnings for reading in choose_readings(runs))


@pytest.mark.parametrize("limit", [500_000, 3_000_000])
def test_the_advice_holds_where_refeval_resized_the_image(splits, limit):
    """The server shrinks again what it was sent; the entry's own limit is `read_as`'s default."""
    (split,) = splits(1, 30, size=(3840, 2160))
    keys = {"family": "qwen2.5-vl", "extra_body": {"mm_processor_kwargs": {"max_pixels": 2 * limit}}}
    answer = writing({"base": "qwen2.5-vl", "max_pixels": limit}, served(**keys).prompt_family)
    misread = result_of(split, answer, **keys)
    fixed = result_of(
        split, answer, **keys, read_as=choose_readings([answered(split, answer, **keys)])[0].read_as
    )
    assert "ACC@0.9 100.0% against 0.0%" in misread.warnings[0]
    assert (fixed.score("ACC@0.9").value, fixed.warnings) == (1, [])


def test_short_sources_give_one_warning_for_all_splits_and_models(tmp_path):
    results = [
        result_of(split, writing("generic-unit"), name=name)
        for split in eight_splits(tmp_path, 3)
        for name in "ab"
    ]
    (warning,) = merged_warnings(results)
    assert (warning.is_about_source, len(warning.runs)) == (True, 16)
    assert "the scores are partial" in warning.text


@pytest.mark.slow
def test_a_served_model_that_changes_between_splits_is_noticed(splits):
    def answering_as(name):
        return lambda sample: msgspec.structs.replace(writing("generic-unit")(sample), served_model=name)

    first, second, third = map(result_of, splits(3, 2), map(answering_as, ("m-01", "m-01", "m-02")))
    assert not merged_warnings([first, second])
    (warning,) = merged_warnings([first, second, third])
    assert "m-01 on custom 0 bbox_rec; m-02 on custom 2 bbox_rec" in warning.text


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("ollama", ["all of their text as reasoning", "reasoning_effort: none"]),
        ("budget-spent", ["token budget on thinking", "before `max_tokens` was reached", "thinking off"]),
    ],
)
def test_an_answer_lost_to_thinking_gets_its_cause_and_remedy(tmp_path, monkeypatch, server, case, words):
    monkeypatch.chdir(tmp_path)
    server.reply = lambda asked: Raw(200, json.loads((SERVERS / f"{case}.json").read_text())["body"])
    answers = iter(ask(server.entry(), toy_benchmark(tmp_path)))
    result = result_of(split_of("custom", tmp_path / "toy"), lambda sample: next(answers))
    (warning,) = result.warnings
    assert result.counts["unparsed"] == 12
    assert all(part in warning for part in words)


def test_empty_answers_name_redo_and_whole_ones_are_not_called_cut_off(splits):
    def answer(sample):
        text = writing("generic-unit")(sample).text + " It is the one on the"
        return Answer(text="") if sample.id == "0" else Answer(text=text, finish_reason="length")

    (warning,) = result_of(splits(1, 40)[0], answer).warnings
    assert warning.startswith("1 of 40 answers are empty")
    assert "`redo: [empty]`" in warning


def test_settings_that_change_answers_change_the_signature(splits):
    (split,) = splits(1, 2)
    settings = [
        {},
        {"generation": {"temperature": 0.7}},
        {"extra_body": {"thinking": False}},
        {"revision": "2"},
    ]
    same = [{"model": "other"}, {"concurrency": 2}, {"generation": {"temperature": 0.0}}]
    signatures = [result_of(split, writing("generic-unit"), **keys).signature for keys in settings + same]
    assert len(set(signatures)) == len(settings)
    assert set(signatures[len(settings) :]) == {signatures[0]}
    assert "settings:" not in signatures[0]

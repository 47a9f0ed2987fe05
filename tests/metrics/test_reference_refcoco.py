"""Real models' answers and the peers' logs give the figures that their authors reported."""

import json
import shutil

import pytest

import refeval
from support.scoring import warnings_with
from support.sources import read, write


def four_places(figures):
    return pytest.approx(figures, abs=5.1e-5)


def picked(result, names):
    return {name: result.metrics[name] for name in names}


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data/refcoco"


def score(data, predictions, split, **options):
    path = data / "answers" / f"{predictions}.refcoco_{split}.jsonl"
    return refeval.score("refcoco", path, split=split, source=data / "annotations", **options)


@pytest.mark.parametrize(
    ("family", "expected", "better_reading"),
    [
        ("generic-pixel", {"ACC@0.5": 0.8975, "ACC@0.9": 0.4605}, True),
        ("qwen2.5-vl", {"ACC@0.5": 0.8990, "ACC@0.9": 0.5550, "IoU": 0.8186}, False),
    ],
)
def test_qwens_raw_answers(data, family, expected, better_reading):
    result = score(data, "qwen2.5-vl-7b", "val", read_as=family, only_predicted=True)
    assert picked(result, expected) == four_places(expected)
    assert ["read_as: qwen2.5-vl" in warning for warning in result.warnings] == [True] * better_reading
    assert "|n:2000/10834|partial|" in result.signature


def test_the_wrong_scale_gives_way_to_the_right_one_whatever_the_files_name(data, project):
    shutil.copy(data / "answers/qwen2.5-vl-7b.refcoco_val.jsonl", project / "internvl.jsonl")
    done = project.refeval(
        *("score", "--benchmark", "refcoco", "--split", "val", "--task", "bbox_rec", "--family", "qwen3-vl"),
        *("--source", data / "annotations", "--predictions", "internvl.jsonl", "--only-predicted", "--json"),
    )
    printed = json.loads(done.stdout)
    assert list(printed) == ["metrics", "intervals", "groups", "counts", "warnings", "signature", "notes"]
    assert printed["metrics"]["ACC@0.5"] == four_places(0.8990)
    assert printed["counts"]["samples"] == 2000
    assert "`read_as: qwen2.5-vl`" in printed["warnings"][0]
    assert "ACC@0.5 89.9% against 0.1%" in printed["warnings"][0]


def test_answers_with_thinking(data):
    result = score(data, "qwen2.5-vl-7b-think", "val", family="qwen2.5-vl", only_predicted=True)
    assert 0.878 <= result.metrics["ACC@0.5"] <= 0.884
    assert not warnings_with(result, "read_as")


@pytest.mark.parametrize(
    ("model", "hits"), [("qwen2.5-vl-7b", 1796), ("internvl2.5-8b", 1766), ("llava-1.5-7b", 966)]
)
def test_parsed_boxes(data, model, hits):
    result = score(data, model, "testA", only_predicted=True)
    assert result.counts["samples"] == 1975
    assert result.metrics["ACC@0.5"] == pytest.approx(hits / 1975)


def test_samples_without_a_prediction_stay_in_the_denominator(data):
    result = score(data, "qwen2.5-vl-7b", "testA")
    assert result.metrics["ACC@0.5"] == pytest.approx(1796 / 5657)
    assert result.counts["missing"] == 5657 - 1975
    assert warnings_with(result, "--only-predicted")


def test_captions(data, java):
    result = score(data, "captions", "testA", task="bbox")
    bleu = {"Bleu_1": 0.4799, "Bleu_2": 0.2926, "Bleu_3": 0.1823, "Bleu_4": 0.0801}
    assert result.metrics == four_places({**bleu, "METEOR": 0.1725, "ROUGE_L": 0.4144, "CIDEr": 0.6691})
    assert warnings_with(result, "9 rows with a repeated id")
    assert all(low < result.metrics[name] < high for name, (low, high) in result.intervals.items())
    assert result.intervals.keys() == result.metrics.keys()


PEER_FIGURES = {
    "evalscope": {
        "IoU": 0.1669,
        "ACC@0.1": 0.5135,
        "ACC@0.3": 0.1892,
        "ACC@0.5": 0.0541,
        "Center_ACC": 0.4865,
    },
    "lmms-eval": {
        "IoU": 0.1374,
        "ACC@0.1": 0.4324,
        "ACC@0.3": 0.1622,
        "ACC@0.5": 0.0270,
        "Point_ACC": 0.3243,
    },
}


@pytest.mark.parametrize("peer", PEER_FIGURES)
def test_a_peers_log(data, peer):
    log = data / f"peer-logs/{peer}.refcoco_testB.jsonl"
    result = refeval.score("refcoco", log, split="testB", source=data / "hub-sample", protocol=peer)
    assert picked(result, PEER_FIGURES[peer]) == four_places(PEER_FIGURES[peer])
    assert (result.counts["samples"], result.counts["missing"]) == (37, 0)
    assert f"|protocol:{peer}|family:{peer}|" in result.signature


@pytest.mark.parametrize("peer", PEER_FIGURES)
def test_a_log_of_another_split_or_task_is_refused(data, peer):
    log = data / f"peer-logs/{peer}.refcoco_testB.jsonl"
    with pytest.raises(refeval.UserError, match=r"line \d+: the log asked for .* another split"):
        refeval.score("refcoco", log, split="val", source=data / "hub-sample", protocol=peer)
    with pytest.raises(refeval.UserError, match="of a grounding run, not of bbox"):
        refeval.score("refcoco", log, split="testB", task="bbox", source=data / "hub-sample", protocol=peer)


def rescored(data, peer, rows, folder):
    log = write(folder / "log.jsonl", rows)
    return refeval.score("refcoco", log, split="testB", source=data / "hub-sample", protocol=peer)


def test_evalscopes_reviews_score_as_its_predictions(data, tmp_path):
    reviews = [
        {
            "index": row["index"],
            "messages": row["messages"],
            "sample_score": {
                "score": {"prediction": row["model_output"]["choices"][0]["message"]["content"]},
                "sample_metadata": row["metadata"],
            },
        }
        for row in read(data / "peer-logs/evalscope.refcoco_testB.jsonl")
    ]
    expected = PEER_FIGURES["evalscope"]
    assert picked(rescored(data, "evalscope", reviews, tmp_path), expected) == four_places(expected)


@pytest.mark.parametrize(
    ("peer", "failure"),
    [
        ("lmms-eval", {"filtered_resps": "[LMMS_EVAL_REQUEST_FAILED] HTTP 500 [0, 0, 1, 1]"}),
        ("evalscope", {"model_output": {"choices": [], "error": "HTTP 500"}}),
    ],
)
def test_a_logged_failure_counts_as_failed(data, tmp_path, peer, failure):
    rows = read(data / f"peer-logs/{peer}.refcoco_testB.jsonl")
    rows[0].update(failure)
    result = rescored(data, peer, rows, tmp_path)
    assert (result.counts["samples"], result.counts["failed"]) == (37, 1)
    assert warnings_with(result, "HTTP 500")


def test_a_damaged_log_line_is_refused_with_its_place(data, tmp_path):
    rows = read(data / "peer-logs/evalscope.refcoco_testB.jsonl")[:2]
    rows[1]["messages"] = [{}]
    with pytest.raises(refeval.UserError, match=r"log.jsonl, line 2: this looks like a log line"):
        rescored(data, "evalscope", rows, tmp_path)

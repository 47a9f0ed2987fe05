"""Warnings that a low score is the set-up's fault."""

import random
import re

import pytest
import yaml

from support import sources
from support.family_writers import write_box, write_point
from support.scoring import score_rows, warnings_with

SIZE = (640, 360)


def random_box(draw):
    return [draw.uniform(0, 400), draw.uniform(0, 200), draw.uniform(60, 240), draw.uniform(60, 160)]


XYWH = [random_box(random.Random(number)) for number in range(40)]
TRUTH = [(x, y, x + width, y + height) for x, y, width, height in XYWH]


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    rows = [
        {"img_id": f"p{number}", "sents": "it", "bbox": box, "width": SIZE[0], "height": SIZE[1]}
        for number, box in enumerate(XYWH)
    ]
    source = sources.write(tmp_path_factory.mktemp("flat") / "refcoco_val.json", rows)

    def scored(values, field="answer", **options):
        rows = [{"id": number, field: value} for number, value in enumerate(values)]
        return score_rows("refcoco", source, rows, **options)

    return scored


def advice(result):
    (warning,) = warnings_with(result, "`read_as: ")
    return yaml.safe_load(re.search("`(read_as: .*?)`", warning)[1])


@pytest.mark.parametrize(
    ("written_as", "read_as"),
    [
        ("internvl", "generic-unit"),
        ("generic-pixel", "qwen3-vl"),
        ("generic-unit", "generic-pixel"),
        ("gemini", "qwen3-vl"),
        ("shikra", "generic-unit"),
        ("minigpt-v2", "generic-unit"),
    ],
)
def test_the_inferred_format_mends_the_score_and_can_be_stated(score, written_as, read_as):
    numbers = [
        re.findall(r"[\d.]*\d", write_box(written_as, box, SIZE).replace("2d", "").replace("cup 2", ""))
        for box in TRUTH
    ]
    answers = [f"[{', '.join(box)}]" for box in numbers]
    inferred = score(answers, family=read_as)
    fixed = score(answers, family=read_as, **advice(inferred))
    assert score(answers, read_as=read_as).metrics["ACC@0.9"] < 0.2
    assert inferred.metrics == fixed.metrics
    assert fixed.metrics["ACC@0.5"] == 1
    assert not warnings_with(fixed, "read_as")


def test_the_audit_reads_points_too(score):
    answers = [write_point("qwen3-vl", ((x1 + x2) / 2, (y1 + y2) / 2), SIZE) for x1, y1, x2, y2 in TRUTH]
    assert score(answers, task="point", **advice(score(answers, task="point"))).metrics["Point_ACC"] == 1


def test_the_audit_notices_imported_boxes_that_are_not_pixels(score):
    boxes = [[[number / SIZE[axis % 2] for axis, number in enumerate(box)]] for box in TRUTH]
    assert score(boxes, "boxes", **advice(score(boxes, "boxes"))).metrics["IoU"] == pytest.approx(1)


@pytest.mark.parametrize("task", ["bbox_rec", "point"])
@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_only_guesses_gets_no_advice(score, task, seed):
    answers = [write_box("generic-unit", box, SIZE) for box in random.Random(seed).sample(TRUTH, len(TRUTH))]
    assert not warnings_with(score(answers, task=task), "read_as")


RIGHT = [write_box("generic-unit", box, SIZE) for box in TRUTH]


def test_right_answers_and_a_stray_one_get_no_warning(score):
    (warning,) = score(["florp", *RIGHT[1:]]).warnings
    assert warning.endswith("the scores are partial.")


@pytest.mark.parametrize(
    ("answers", "options", "words"),
    [
        (["florp"] * 4 + RIGHT[4:], {}, "4 of 40 answers are unparsed. One of them: 'florp'"),
        (["<think>Let me"] * 4 + RIGHT[4:], {}, "4 of 40 answers were cut off. Ask the model again"),
        (["[0.2, 0.2, 0.6, 0.6]"] * 40, {}, "40 of 40 answers give the same box"),
        (["[0, 0, 0.01, 0.01]"] * 40, {}, "no better than the baseline's"),
        (["[0.6, 0.6, 0.2, 0.2]", *RIGHT[1:]], {}, "1 of 40 answers hold an inverted box"),
        (RIGHT[:30], {}, "10 of 40 samples are missing"),
        ([[[5, 5]]] * 40, {"field": "points"}, "another kind of shape than bbox_rec"),
    ],
)
def test_symptoms(score, answers, options, words):
    assert warnings_with(score(answers, **options), words)


def test_boxes_on_a_mask_task_point_to_the_segmenter(tmp_path):
    rows = [{"id": 0, "boxes": [[0, 0, 9, 9]]}]
    result = score_rows("gseval", sources.gseval(tmp_path / "source"), rows, task="mask")
    assert warnings_with(result, "name a `segmenter`")

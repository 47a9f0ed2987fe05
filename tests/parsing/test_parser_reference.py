"""The parser on the reference answers and on real output of Qwen2.5-VL."""

import json

import pytest

from refeval.core.geometry import from_xywh, iou
from refeval.families import FAMILIES, get_family
from refeval.parsing.answers import parse_answer


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_every_reference_answer_is_read_within_a_pixel(shared):
    rows = read_lines(shared / "data/answers.jsonl")
    assert len({row["family"] for row in rows}.intersection(FAMILIES)) == 24
    for row in rows:
        family = get_family({"base": row["family"], **row.get("params", {})})
        read = parse_answer(row["answer"], family, (row["width"], row["height"]))
        assert read.status == row["status"], row["id"]
        for kind in ("boxes", "points"):
            expected = [pytest.approx(tuple(shape), abs=1) for shape in row.get(kind, [])]
            assert list(getattr(read, kind)) == expected, row["id"]


@pytest.fixture(scope="module")
def overlaps(shared):
    truths = json.loads((shared / "data/refcoco/annotations/refcoco_val.json").read_text(encoding="utf-8"))

    def measure(model, family):
        values = []
        for row in read_lines(shared / f"data/refcoco/answers/{model}.refcoco_val.jsonl"):
            truth = truths[int(row["id"])]
            size = (truth["width"], truth["height"])
            boxes = parse_answer(row["answer"], get_family(family), size, "bbox_rec").boxes
            values.append(iou(boxes[0], from_xywh(*truth["bbox"])) if boxes else 0)
        return values

    return measure


def accuracy(values, threshold):
    return sum(value >= threshold for value in values) / len(values)


def test_real_answers_as_plain_pixels(overlaps):
    values = overlaps("qwen2.5-vl-7b", "generic-pixel")
    assert (accuracy(values, 0.5), accuracy(values, 0.9)) == (0.8975, 0.4605)


def test_real_answers_with_the_resize_undone(overlaps):
    values = overlaps("qwen2.5-vl-7b", "qwen2.5-vl")
    assert (accuracy(values, 0.5), accuracy(values, 0.9)) == (0.8990, 0.5550)
    assert round(sum(values) / len(values), 4) == 0.8186


def test_real_answers_on_the_wrong_scale_are_not_rescued(overlaps):
    assert accuracy(overlaps("qwen2.5-vl-7b", "qwen3-vl"), 0.5) == 0.0015


def test_real_answers_with_thinking(overlaps):
    assert 0.878 <= accuracy(overlaps("qwen2.5-vl-7b-think", "qwen2.5-vl"), 0.5) <= 0.884

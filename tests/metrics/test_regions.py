"""Targets that are one or none, masks and polygons as a point's truth, and ignored pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core import geometry, masks
from refeval.core.errors import UserError
from refeval.core.records import Prediction, Sample
from refeval.metrics.boxes import on_target
from refeval.metrics.masks import mask_overlaps
from refeval.metrics.measurement import class_mean
from refeval.metrics.scorer import measure
from support.scoring import imported
from support.sources import write

PIXELS = arrays(bool, (5, 7))
HALVES = st.integers(-4, 20).map(lambda number: number / 2)


def score_custom(folder, rows, predictions, task="bbox_rec", **keys):
    rows = [{"image": "a.png", "expression": "it", "width": 100, "height": 100, **row} for row in rows]
    predictions = [{"id": number, **row} for number, row in enumerate(predictions)]
    entry = benchmark_entry("custom", source=str(write(folder / "rows.jsonl", rows)), **keys)
    split = Split(entry, "test", task, "default")
    samples = prepare_split(split).samples
    parsed = imported(split, write(folder / "answers.jsonl", predictions), samples)
    return measure(samples, parsed.predictions, split.scoring(multi_target=False))


@given(PIXELS, HALVES, HALVES)
def test_a_point_is_on_the_pixel_that_it_is_cut_to(pixels, x, y):
    sample = Sample(id="", image="", mask=masks.from_array(pixels))
    expected = 0 <= int(x) < 7 and 0 <= int(y) < 5 and pixels[int(y), int(x)]
    assert on_target(sample, [(x, y)]) == [expected]


@given(HALVES, HALVES)
def test_a_polygon_holds_its_left_and_top_borders(x, y):
    corner = [0, 0, 8, 0, 8, 3, 3, 3, 3, 8, 0, 8]
    expected = (0 <= x < 8 and 0 <= y < 3) or (0 <= x < 3 and 0 <= y < 8)
    assert geometry.in_polygon(corner, (x, y)) == expected


@given(PIXELS, PIXELS, PIXELS)
def test_ignored_pixels_are_in_neither_intersection_nor_union(truth, ignored, predicted):
    truth = truth & ~ignored
    sample = Sample(id="", image="", mask=masks.from_array(truth), ignore=masks.from_array(ignored))
    shared, union, _ = mask_overlaps([sample], [Prediction(status="ok", mask=masks.from_array(predicted))])
    assert (shared[0], union[0]) == ((truth & predicted).sum(), ((truth | predicted) & ~ignored).sum())


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1))
def test_each_class_weighs_the_same(rows):
    classes, hits = zip(*rows, strict=True)
    means = [np.mean([hit for name, hit in rows if name == wanted]) for wanted in set(classes)]
    assert class_mean("", hits, classes).value == pytest.approx(np.mean(means))


def test_a_custom_row_with_only_a_mask_is_pointed_at_by_its_mask(tmp_path):
    row = {"mask": [[0, 0, 80, 0, 0, 80]]}
    rows = [row, row, {**row, "boxes": [[0, 0, 80, 80]]}]
    answers = [{"points": [[10, 10]]}, {"points": [[70, 70]]}, {"points": [[70, 70]]}]
    assert score_custom(tmp_path, rows, answers, "point").outcomes == ["hit", "wrong object", "hit"]


def test_one_target_or_none(tmp_path):
    there, nothing = {"boxes": [[0, 0, 50, 50]]}, {"boxes": []}
    rows = [there, there, nothing, nothing, nothing]
    answers = [{"boxes": [[0, 0, 50, 50], [60, 60, 70, 70]]}, nothing, nothing, there, {"answer": ""}]
    run = score_custom(tmp_path, rows, answers, targets="one_or_none")
    values = [run.metric(metric).value for metric in ("ACC@0.5", "N_acc", "T_acc")]
    assert (run.headline, values) == ("ACC@0.5", pytest.approx([2 / 5, 1 / 3, 1 / 2]))
    with pytest.raises(UserError, match=r"several targets.*`targets: one_or_none`"):
        score_custom(tmp_path, [answers[0]], [there], targets="one_or_none")

"""Predictions that equal the truth are pointed out; a good model's are not."""

import numpy as np
import pytest

from refeval.core import geometry, masks
from refeval.core.records import Prediction, Sample
from refeval.scoring.warnings import copied_truth

SIZE = (640, 480)


def benchmark(count=60, *, whole_pixels=False, with_candidates=False):
    """Two targets an image."""
    corners = np.random.default_rng(0).uniform(0, 300, (count, 2)).round(0 if whole_pixels else 2).tolist()
    boxes = [(x, y, x + 100, y + 120) for x, y in corners]
    return [
        Sample(
            id=str(n),
            image=str(n // 2),
            size=SIZE,
            expression=f"thing {n}",
            references=(f"thing {n}", "it"),
            boxes=(box,),
            mask=masks.from_boxes([box], SIZE),
            candidates=(box, boxes[n ^ 1]) if with_candidates else (),
        )
        for n, box in enumerate(boxes)
    ]


def answer(box, **fields):
    box = tuple(map(float, box))
    shapes = {"boxes": (box,), "points": (geometry.centre(box),), "mask": masks.from_boxes([box], SIZE)}
    return Prediction(status="ok", **shapes, **fields)


def is_flagged(samples, predictions, task="bbox_rec", *, was_requested=False):
    return bool(list(copied_truth(samples, predictions, task, was_requested=was_requested)))


@pytest.mark.parametrize("task", ["bbox_rec", "point", "mask", "bbox"])
def test_the_truth_is_noticed_among_a_few_other_answers(task):
    samples = benchmark(20)
    predictions = [answer(s.boxes[0], caption=f"Thing {s.id}.") for s in samples]
    predictions[0] = answer((1, 1, 5, 5), caption="no")
    assert is_flagged(samples, predictions, task)
    assert not is_flagged(samples, predictions[:10] + predictions[:10], task)


def test_so_is_the_truth_rounded_to_thousandths():
    samples = benchmark()
    rounded = [answer(np.divide(s.boxes[0], SIZE * 2).round(3) * (SIZE * 2), text="[...]") for s in samples]
    assert is_flagged(samples, rounded)


@pytest.mark.parametrize("task", ["bbox_rec", "point", "mask"])
def test_a_model_that_is_right_to_a_pixel_or_two_is_merely_good(task):
    samples, generator = benchmark(), np.random.default_rng(1)
    assert not is_flagged(samples, [answer(s.boxes[0] + generator.normal(0, 1, 4)) for s in samples], task)


@pytest.mark.parametrize(("with_candidates", "mistakes"), [(False, 3), (True, 3), (True, 0)])
def test_a_model_that_chooses_among_labelled_boxes_is_exact_by_right(with_candidates, mistakes):
    samples = benchmark(with_candidates=with_candidates)
    assert not is_flagged(samples, [answer(samples[n ^ (n < mistakes)].boxes[0]) for n in range(60)])


@pytest.mark.parametrize(
    ("count", "whole_pixels", "flagged"), [(16, False, True), (16, True, False), (220, True, True)]
)
def test_a_benchmark_made_of_a_models_own_answers(count, whole_pixels, flagged):
    """A served model may find a few drawn rectangles to the pixel, but not fractions of one."""
    samples = benchmark(count, whole_pixels=whole_pixels)
    assert (
        is_flagged(samples, [answer(s.boxes[0], text="[...]") for s in samples], was_requested=True)
        == flagged
    )

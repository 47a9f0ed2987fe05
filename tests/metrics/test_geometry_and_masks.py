"""Boxes and run-length masks, against counting pixels."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from refeval import UserError
from refeval.core import geometry, masks
from refeval.metrics.boxes import generalized_iou
from support.sources import rle

SIZE = (13, 9)
spans = [st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted) for side in SIZE]
boxes = st.builds(lambda xs, ys: (xs[0], ys[0], xs[1], ys[1]), *spans)
any_boxes = st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 4)
images = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))
same_size = arrays(bool, SIZE[::-1])


def enclosing(boxes):
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return (min(lefts), min(tops), max(rights), max(bottoms))


def painted(*some):
    pixels = np.zeros(SIZE[::-1], bool)
    for x1, y1, x2, y2 in some:
        pixels[y1:y2, x1:x2] = True
    return pixels


@given(boxes, boxes)
def test_iou_is_the_share_of_pixels(first, second):
    shared, union = (painted(first) & painted(second)).sum(), painted(first, second).sum()
    hull = geometry.area(enclosing([first, second]))
    assert geometry.iou(first, second) == geometry.iou(second, first) == shared / union
    assert generalized_iou([first], [second]).item() == pytest.approx(
        shared / union - 1 + union / hull, abs=1e-6
    )


@given(any_boxes, boxes)
def test_any_finite_box_has_an_iou_and_an_inverted_one_none(box, truth):
    assert 0 <= geometry.iou(box, truth) <= (not geometry.is_inverted(box))
    assert -1.001 <= generalized_iou([box], [truth]).item() <= (not geometry.is_inverted(box))


def test_a_point_on_the_edge_is_inside_despite_rounding():
    assert geometry.contains((0, 0, 0.3 * 640, 5), ((0.1 + 0.2) * 640, 5))
    assert not geometry.contains((0, 0, 192, 5), (192.001, 5))


@given(images)
def test_encoding_is_cocos_and_comes_back(pixels):
    mask = masks.from_array(pixels)
    assert {"size": list(mask.size), "counts": mask.counts} == rle(pixels)
    assert np.array_equal(masks.to_array(mask), pixels)
    assert masks.checked(masks.size_of(mask), mask.counts) == mask
    assert masks.area(mask) == pixels.sum()


@given(same_size, same_size)
def test_overlap_and_union(first, second):
    encoded = masks.from_array(first), masks.from_array(second)
    assert masks.overlap(*encoded) == ((first & second).sum(), (first | second).sum())
    assert np.array_equal(masks.to_array(masks.union(encoded, SIZE)), first | second)


@given(st.lists(st.integers(0, SIZE[0] * SIZE[1]), max_size=12), st.integers(1, 3))
def test_uncompressed_counts_may_hold_empty_runs(edges, repeats):
    runs = np.diff(sorted(edges + edges[::2] * repeats), prepend=0, append=SIZE[0] * SIZE[1]).astype(int)
    pixels = np.repeat(np.arange(len(runs)) % 2, runs).reshape(SIZE).T
    assert masks.checked(SIZE, runs.tolist()) == masks.from_array(pixels)


@given(st.one_of(st.text(), st.text([chr(code) for code in range(48, 112)]), st.lists(st.integers())))
def test_any_counts_are_refused_or_make_a_whole_mask(counts):
    try:
        mask = masks.checked((2, 3), counts)
    except UserError:
        return
    assert masks.area(mask) == masks.to_array(mask).sum()


@given(st.lists(boxes, max_size=3))
def test_filled_boxes(some):
    mask = masks.from_boxes(some, SIZE)
    assert np.array_equal(masks.to_array(mask), painted(*some))
    assert masks.bounding_box(mask) == (enclosing(some) if some else (0, 0, 0, 0))


def test_filled_boxes_end_at_the_image_and_inverted_ones_are_empty():
    mask = masks.from_boxes([(-1e30, 2, 1e30, 4), (9, 9, 5, 5)], SIZE)
    assert np.array_equal(masks.to_array(mask), painted((0, 2, 13, 4)))


@given(same_size, st.integers(-4, 30), st.integers(-4, 22))
def test_a_point_is_rounded_half_to_even(pixels, half_xs, half_ys):
    point = (half_xs / 2, half_ys / 2)
    x, y = np.rint(point).astype(int)
    expected = 0 <= x < SIZE[0] and 0 <= y < SIZE[1] and pixels[y, x]
    assert masks.covers(masks.from_array(pixels), [point, (math.nan, 0)]) == [expected, False]


@given(same_size)
def test_resizing_takes_the_nearest_pixel(pixels):
    larger = masks.resized(masks.from_array(pixels), (SIZE[0] * 2, SIZE[1] * 3))
    assert np.array_equal(masks.to_array(larger), pixels.repeat(3, axis=0).repeat(2, axis=1))


def test_masks_of_different_sizes_are_never_compared():
    with pytest.raises(UserError, match="a mask is 9x13 where 13x9 is needed"):
        masks.overlap(masks.empty(SIZE[::-1]), masks.empty(SIZE))


@pytest.mark.parametrize("far", [1e12, math.inf, math.nan])
def test_a_polygon_that_would_hang_pycocotools_is_refused(far):
    with pytest.raises(UserError, match="not finite, or lie far outside"):
        masks.from_polygons([[0, 0, far, 0, 5, 5]], SIZE)

"""A family's `box_format` says what a box's four numbers are."""

import pytest

import refeval


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"box_format": "xywh"}, "[100, 200, 300, 500]"),
        ({"box_format": "xywh", "order": "yx"}, "[200, 100, 500, 300]"),
        ({"box_format": "cxcywh"}, "[250, 450, 300, 500]"),
        ({"box_format": "xxyy"}, "[100, 400, 200, 700]"),
        ({"box_format": "reversed"}, "[400, 700, 100, 200]"),
        ({"box_format": "xywh"}, '{"x": 100, "y": 200, "width": 300, "height": 500}'),
        ({"box_format": "xywh"}, '{"x1": 100, "y1": 200, "x2": 400, "y2": 700}'),
    ],
)
def test_each_format_gives_the_same_box(fields, text):
    assert refeval.parse(text, {"base": "qwen3-vl", **fields}, (2000, 1000)).boxes == ((200, 200, 800, 700),)

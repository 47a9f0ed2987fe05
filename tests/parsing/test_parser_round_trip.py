"""Every family: a random shape, written in its notation, comes back."""

import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from refeval.families import FAMILIES, coordinate_formats, get_family
from refeval.parsing.answers import parse_answer, scan
from support.family_writers import full_sides, write_box, write_point

# Steps along a side in the coarse notations; the others have 999 or more, or whole pixels.
STEPS = {"kosmos-2": 32, "llava-1.5": 100, "minigpt-v2": 100}
sizes = st.tuples(st.integers(16, 5000), st.integers(16, 5000))
fractions = st.floats(0, 1)


def one_step(name, size):
    family = get_family(name)
    if family.scale == "pixel":
        return max(side / seen for side, seen in zip(size, full_sides(name, size), strict=True))
    return max(size) / STEPS.get(name, 999) * 1.001


@pytest.mark.parametrize("name", [name for name in FAMILIES if get_family(name).gives_boxes])
@given(size=sizes, xs=st.tuples(fractions, fractions), ys=st.tuples(fractions, fractions))
def test_a_box_comes_back(name, size, xs, ys):
    box = (min(xs) * size[0], min(ys) * size[1], max(xs) * size[0], max(ys) * size[1])
    assume(max(box) > one_step(name, size))  # a box of zeros is an abstention
    read = parse_answer(write_box(name, box, size), get_family(name), size, "bbox_rec")
    assert (read.status, read.cut_off) == ("ok", False)
    assert list(read.boxes) == [pytest.approx(box, abs=one_step(name, size))]


@pytest.mark.parametrize("name", list(FAMILIES))
@given(size=sizes, x=fractions, y=fractions)
def test_a_point_comes_back(name, size, x, y):
    point = (x * size[0], y * size[1])
    assume(max(point) > one_step(name, size))
    read = parse_answer(write_point(name, point, size), get_family(name), size, "point")
    assert list(read.points) == [pytest.approx(point, abs=one_step(name, size))]


@pytest.mark.parametrize("name", list(FAMILIES))
def test_no_beginning_of_an_answer_gives_a_wrong_box_or_an_abstention(name):
    family, size = get_family(name), (640, 480)
    text = write_box(name, (123, 145, 467, 389), size)
    whole = parse_answer(text, family, size)
    for length in range(len(text)):
        read = parse_answer(text[:length], family, size)
        assert read.status == "unparsed" or (read.boxes, read.points) == (whole.boxes, whole.points), length


@pytest.mark.parametrize("name", list(FAMILIES))
def test_every_alternative_reads_the_same_numbers(name):
    family = get_family(name)
    for text in (write_box(name, (10, 20, 300, 400), (640, 480)), write_point(name, (10, 20), (640, 480))):
        expected = scan(text, family)
        for spec in coordinate_formats(family):
            other = scan(text, get_family(spec))
            assert (other.boxes, other.points or other.pairs) == (
                expected.boxes,
                expected.points or expected.pairs,
            )


PIECES = [
    *"[](){}<>,;:\"'%-.e \n\\",
    "1",
    "23",
    "9" * 400,
    "1e999",
    "x",
    "y",
    "=",
    "<loc_5>",
    "<think>",
    "none",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text())
def test_any_text_gives_finite_numbers(text):
    for task in (None, "bbox_rec", "point", "mask"):
        read = parse_answer(text, get_family("generic-unit"), (64, 48), task)
        assert all(math.isfinite(number) for shape in read.boxes + read.points for number in shape)

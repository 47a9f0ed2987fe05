"""A conclusion wins over the numbers before it, however it is worded; a list is no conclusion."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval.families import get_family
from refeval.parsing.answers import parse_answer

FAMILY = get_family("generic-pixel")
PROSE = [
    "The toolbar begins near {}, and the icon is further right.",
    "I first looked at {}. That one is too dark.",
    "1. The panel: {}\n2. The button is inside it.",
    "工具栏在{}附近。",
]
CONCLUSIONS = [
    "\nAnswer: {}",
    " Answer: {}.",
    "\n**Answer:** {}",
    "\n**ANSWER**: {}",
    "\n### Answer\n{}",
    "\nMy answer is {}.",
    " So the answer would be {}",
    "\nFinal coordinates: {}",
    " The correct location is {}.",
    "\nConclusion: it is at {}.",
    "\nIn conclusion, it is at {}.",
    " Therefore, the target is at {}.",
    "\nThus:\n{}",
    " That rules it out, so the target is {}.",
    " I choose {}.",
    "\nResult: {}",
    "\n__Answer__ - {}",
    "\nAnswer (x, y): {}",
    "\nFinal: {}",
    " My final guess is {}.",
    " Actually, it is at {}.",
    "\nSummary: the icon is at {}",
    "\nClick at {}.",
    " The result is {}.",
    "\nOutput: {}",
    "\n- Coordinates: {}",
    "\nAction: {}",
    " Here it is.\n\n{}",
    "\nAnswer: {}\nTherefore it is the right one. I hope that this answer is of help.",
    "答案\uff1a{}",
    "因此目标在{}。",
]
NUMBERS = st.integers(1, 499)
POINTS = st.tuples(NUMBERS, NUMBERS)
BOXES = st.tuples(NUMBERS, NUMBERS, st.integers(500, 999), st.integers(500, 999))


def shapes(text, task, family=FAMILY):
    read = parse_answer(text, family, (1000, 1000), task)
    return read.points if task == "point" else read.boxes


@given(st.tuples(POINTS, POINTS) | st.tuples(BOXES, BOXES), st.sampled_from([list, tuple]))
def test_the_conclusion_wins(pair, brackets):
    draft, answer = pair
    task = "point" if len(answer) == 2 else "bbox_rec"
    for index, conclusion in enumerate(CONCLUSIONS):
        text = PROSE[(index + draft[0]) % len(PROSE)].format(list(draft)) + conclusion.format(
            brackets(answer)
        )
        assert shapes(text, task) == (answer,), text


@pytest.mark.parametrize(
    "ending", ["\nAnswer: None", "\nAnswer: [-1, -1]", "\nResult: []", " Therefore, there is no such button."]
)
def test_a_conclusion_that_nothing_is_there(ending):
    assert parse_answer(f"The panel is at (20, 30).{ending}", FAMILY, (99, 99), "point").status == "abstained"


@pytest.mark.parametrize(
    "text",
    [
        "Label: dog\nBox: {}\nLabel: cat\nBox: {}",
        "The man at {} wears red, so he matches, and so does the one at {}.",
        "One is at {}. Therefore it counts. Another is at {}.",
        '[{{"answer": {}}}, {{"answer": {}}}]',
        "A draft: [1, 1, 2, 2].\nAnswer:\n{}\n{}",
        "They are at {} and {}.\nAnswer:",
    ],
)
def test_a_list_keeps_its_members(text):
    first, second = (10, 20, 30, 40), (50, 60, 70, 80)
    assert shapes(text.format(list(first), list(second)), "bbox_rec") == (first, second)


def test_a_centre_that_is_worked_out_does_not_hide_its_box():
    text = "The button's box is [10, 20, 30, 40]. So its centre is (21, 31)."
    assert (shapes(text, "bbox_rec"), shapes(text, "point")) == (((10, 20, 30, 40),), ((21, 31),))


def test_an_answer_that_is_cut_off_does_not_fall_back_on_a_draft():
    assert shapes("It is near [10, 20].\nAnswer: [31, 4", "point") == ()


@given(POINTS | BOXES, st.sampled_from(["{}", "{}.", "Answer: {}", "<answer>{}</answer>", "[{}]", "{}\n"]))
def test_numbers_joined_by_underscores(shape, form):
    text = form.format("_".join(map(str, shape)))
    assert shapes(text, "point" if len(shape) == 2 else "bbox_rec") == (shape,)


@pytest.mark.parametrize("text", ["It is 2024_01.png", "Open IMG_20_30", "10_20_30", "The tab is 2024_01."])
def test_a_name_with_underscores_is_no_place(text):
    assert shapes(text, "point") == ()


@given(POINTS)
def test_two_location_tokens_are_a_point(point):
    x, y = point
    florence, paligemma = get_family("florence-2"), get_family("paligemma")
    assert shapes(f"<s>click <loc_{x}><loc_{y}>", "point", florence) == ((x + 0.5, y + 0.5),)
    assert shapes(f"<loc{y:04}><loc{x:04}> cup", "point", paligemma) == (
        pytest.approx((x / 1.024, y / 1.024)),
    )
    assert shapes(f"<loc_{x}><loc_{y}>", "bbox_rec", florence) == ()

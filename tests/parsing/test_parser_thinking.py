"""Drafts, echoes and placeholders must not pass for the answer, nor hide it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refeval.core.records import Answer, Sample
from refeval.families import get_family
from refeval.parsing.answers import answer_span, parse_answer
from refeval.parsing.parser import Parser

FAMILY = get_family("generic-pixel")
BOX, DRAFT = "[10, 20, 30, 40]", "[1, 2, 3, 4]"
JSON, JSON_DRAFT = f'{{"bbox_2d": {BOX}}}', f'{{"bbox_2d": {DRAFT}}}'


def read(text, task="bbox_rec", expression="cup", **fields):
    sample = Sample(id="0", image="a", size=(1000, 1000), expression=expression)
    return Parser(family=FAMILY, task=task).read(Answer(text=text, **fields), sample)


@pytest.mark.parametrize(
    "text",
    [
        f"{BOX}</think>",
        f"The cup is at {BOX}.</think>",
        f"```json\n[{JSON}]\n```\n</think>\n",
        f"{BOX}</think><|im_end|>",
        f"<answer>{BOX}</answer></think>",
        f"<answer>{BOX}</answer>\n</think>\nDone.",
        f"<think>{DRAFT}</think>{BOX}</think>",
        f"<think>{DRAFT}</think>The cup is at {BOX}.</think>",
        f"<think>{DRAFT}</think><answer>{BOX}</answer></think></think>",
        f"<think>{DRAFT}</think>{BOX}<think>Or is it {DRAFT}",
        f"<think><answer>{DRAFT}</answer></think>{BOX}",
        f"<think>It may be {DRAFT}.\n**Final answer:** {BOX}</think>",
        f"It may be {JSON_DRAFT}, but no.</think>{BOX}",
        f"<|channel>thought\n{JSON_DRAFT}<channel|>{BOX}<turn|>",
        f"It may be {JSON_DRAFT}.<channel|>{BOX}",
        f"thought\nA first try: {JSON_DRAFT}. No.```json\n[{JSON}]\n```",
        f"<grounding_think>{JSON_DRAFT}</grounding_think>{BOX}",
        f"<analysis>{JSON_DRAFT}</analysis>{BOX}",
        f"Thought: Not {JSON_DRAFT} at all.\nAnswer: {BOX}",
        f"Thought: The plate is at {DRAFT}, and the cup beside it.\n{BOX}",
        f"Thought: The cup is at {BOX}.",
        "Thought: Easy.\n[\n10,\n20,\n30,\n40\n]",
        f"seat (1,2)[{BOX}]",
    ],
)
def test_the_answer_is_found(text):
    prediction = read(text)
    assert (prediction.status, prediction.boxes) == ("ok", ((10, 20, 30, 40),))


@pytest.mark.parametrize(
    "text",
    [
        f"One candidate is at {DRAFT}, but I doubt it.</think>",
        f"<think>{DRAFT}</think>",
        f"{DRAFT}</think>Sorry, I cannot help.",
        f"<think>Final answer: {DRAFT}. Wait, that is a plate",
        f"<think><answer>{DRAFT}</answer> would be wrong.</think>I cannot say.",
        f"<|channel>thought\nThere is no cup, or is it {DRAFT}",
        f"Thought: The tab is at {DRAFT}.\nAction: type(content='a')",
    ],
)
def test_a_draft_is_no_answer(text):
    assert read(text).status == "unparsed"


@pytest.mark.parametrize(
    "text",
    [
        f"One candidate is at {DRAFT}, but that is not the one. Wait, let me look",
        f"The user wants the cup. It could be:\n```json\n[{JSON_DRAFT}]\n```",
        f"Let me list the candidates:\n1. {DRAFT} is a plate, so",
        "There is no cup on the left. Let me look",
        f"用户想找到那个杯子，可能是{DRAFT}，但是",
        f"Hmm, {DRAFT}? No",
        f"{DRAFT} is one option, but wait",
        f"Options:\n- {DRAFT} is the left one, so",
        f"Okay, so the cup is at {DRAFT}",
    ],
)
def test_thinking_that_the_token_limit_ended_is_no_answer(text):
    prediction = read(text, finish_reason="length")
    assert (prediction.status, prediction.cut_off) == ("unparsed", True)
    assert read(text, finish_reason="stop").status != "unparsed"
    assert read(text, finish_reason="length", reasoning="Hm.").status != "unparsed"


@pytest.mark.parametrize(
    "text",
    [
        f'```json\n[{{"label": "the cup on the left", "bbox_2d": {BOX}}}, {{"bbox_2d": [5',
        f'Sure! Here are the boxes:\n```json\n[{JSON}, {{"bbox_2d": [5',
        f"{BOX} This is the cup that",
        f"the cup on the left[{BOX}, [5",
        f"<ref>the cup on the left</ref><box>[{BOX}, [5",
        f"It may be {DRAFT}.</think>The cup is at {BOX}, and it",
        f"I looked at all of them. <answer>{BOX}",
    ],
)
def test_an_answer_that_the_token_limit_ended_keeps_its_boxes(text):
    prediction = read(text, finish_reason="length")
    assert (prediction.boxes, prediction.cut_off) == (((10, 20, 30, 40),), True)


@pytest.mark.parametrize(
    "text", ["<box>(10,20,30,40)", "<box>(10,20),(30,40)\n", f"<box>[{BOX}]", '{"bbox": [10, 20, 30, 40)}']
)
def test_a_whole_answer_that_is_badly_closed_is_not_cut_off(text):
    assert (read(text).boxes, read(text).cut_off) == (((10, 20, 30, 40),), False)


def test_the_server_knows_best_whether_an_answer_was_cut_off():
    assert read(f"[{JSON}").cut_off
    assert not read(f"[{JSON}", finish_reason="stop").cut_off


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("", "change font size[[10,20]]"),
        ("", "change font size [[10,20]]"),
        ("", "Change the font size: (10, 20)"),
        ("", "pick rgb[[10,20]]"),
        ("", "select the mask outline[[10, 20]]"),
        ("", "type in cell (1,1)[[10,20]]"),
        ("", "Thought: The first tab is at (1, 2).\nAction: click(start_box='(10,20)')"),
        ("", "Thought: <point>1 2</point> is wrong. Action: (10, 20)"),
        ("", "## Action:\nClick beside (1, 2).\n## Code:\n```python\npyautogui.click(x=10, y=20)\n```"),
        ("", "The first tab is at (1, 2), so Click(10, 20)"),
        ("cell (1, 1)", 'The element "cell (1, 1)" is at (10, 20).'),
        ("go to (1, 2)", "go to (1, 2): (10, 20)"),
        ("set image size", "set image size (10, 20)"),
    ],
)
def test_an_echo_or_a_thought_neither_hides_nor_outranks_a_point(expression, text):
    assert read(text, "point", expression).points == ((10, 20),)


@pytest.mark.parametrize(
    "text",
    [
        "[-1, -1]",
        "(-1.0, -1.0)",
        '{"x": -1, "y": -1}',
        "click(start_box='(-1,-1)')",
        "[-1, -1, -1, -1]",
        "[0.0, 0.0, 0.0, 0.0]",
        "<|box_start|>(0,0),(0,0)<|box_end|>",
        '{"bbox_2d": [0, 0, 0, 0], "point_2d": [0, 0]}',
        "Refusal.",
        '{"answer": "refusal"}',
        '<tool_call>\n{"name": "computer_use", "arguments": {"action": "wait", "time": 10}}\n</tool_call>',
        '{"name": "wait", "arguments": {}}',
        "<function=computer_use><parameter=action>\nwait\n</parameter></function>",
        "Thought: Nothing like it near (1, 2).\nAction: wait()",
        '{"action": "terminate", "status": "failure"}',
    ],
)
def test_other_ways_to_say_that_nothing_is_there(text):
    for family in ("qwen2-vl", "qwen3-vl"):
        for task in ("bbox_rec", "point", "mask"):
            assert parse_answer(text, get_family(family), (640, 480), task).status == "abstained"


@pytest.mark.parametrize(
    "text",
    [
        "Wait, let me look",
        '{"action": "terminate", "status": "success"}',
        "I am unable to see the screenshot.",
        "I cannot see the provided image, so there is no cup for me.",
        "I don't actually see any attached picture.",
        "The image didn't load, so I can't see any cup.",
        "I can't see your screen.",
        "There is no image attached to your message.",
    ],
)
def test_what_only_looks_like_an_abstention(text):
    assert read(text, "point").status == "unparsed"


def test_a_placeholder_is_dropped_beside_a_real_shape_and_the_corner_is_a_place():
    prediction = read("[[0, 0, 0, 0, 0.9], [10, 20, 30, 40, 0.5]]")
    assert (prediction.boxes, prediction.scores) == (((10, 20, 30, 40),), (0.5,))
    assert read("(0, 0)", "point").points == ((0, 0),)
    assert read("(-1, 50)", "point").points == ((-1, 50),)
    assert read(None, "point", points=((-1, -1),)).status == "abstained"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"<think>{BOX}?</think> It is {JSON}.", BOX),
        (f"Not {DRAFT}. Final answer: {BOX}, surely.", BOX),
        (f"{DRAFT} and {BOX}.", f"{DRAFT} and {BOX}"),
        ("Do click(x=10, y=20) now", "x=10, y=20)"),
        ("a <loc0010><loc0020><loc0030><loc0040> cup", "<loc0010><loc0020><loc0030><loc0040>"),
        ("<think>Hm.</think>\nThere is no cup.\n", "There is no cup."),
        ("I cannot help.", None),
    ],
)
def test_the_span_that_was_read(text, shown):
    span = answer_span(text, FAMILY)
    assert (span and text[span[0] : span[1]]) == shown


PIECES = [
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "Thought:",
    "Action:",
    "\n",
    " ",
    BOX,
    "none",
    "```",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_a_span_lies_in_the_text_whenever_something_was_read(text):
    span = answer_span(text, FAMILY)
    assert (span is None) == (read(text).status == "unparsed")
    assert span is None or 0 <= span[0] < span[1] <= len(text)


@pytest.mark.parametrize(
    "unit", ["</think>a", "Thought: ", "```", "a ", "<a_", "(1,2),", "final answer:", '"']
)
def test_half_a_megabyte_of_one_pattern_is_survived(unit):
    """Not timed: a quadratic pattern would not finish."""
    text = "Thought: " + unit * (500_000 // len(unit))
    assert read(text, finish_reason="length").status == "unparsed"

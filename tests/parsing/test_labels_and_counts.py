"""Each box's label in every family's notation, and the count that an answer gives."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refeval
from refeval.core.records import Answer, Sample
from refeval.families import get_family
from refeval.parsing.parser import Parser

CLASSES = ("cat", "dog", "hot dog", "traffic_light", "person")
A, B, C = "10, 20, 30, 40", "50, 60, 70, 80", "11, 21, 31, 41"


def detected(text, family="qwen3-vl", classes=CLASSES):
    sample = Sample(id="0", image="a", size=(1000, 1000), classes=classes)
    return Parser(family=get_family(family), task="detect").read(Answer(text=text), sample)


def tokens(box, form):
    return "".join(form.format(int(number)) for number in box.split(","))


@pytest.mark.parametrize(
    "text",
    [
        f'[{{"bbox_2d": [{A}], "label": "cat"}}, {{"bbox_2d": [{B}], "label": "Cats"}}, '
        f'{{"label": "hot dog", "bbox_2d": [{C}]}}]',
        f"<think>a dog [{C}]</think>{{'objects': [{{'class': 'cat', 'boxes': [[{A}], [{B}]]}}, "
        f"{{'name': 'Hot-Dog', 'box': [{C}]}}]}}",
        f'{{"cat": [[{A}], [{B}]], "dog": [], "hot dog": [[{C}]]}}',
        json.dumps({"cat": [[10, 20, 30, 40], [50, 60, 70, 80]], "hot dog": [[11, 21, 31, 41]]}, indent=2),
        f"<ref>cat</ref><box>[[{A}], [{B}]]</box><ref>hot dog</ref><box>[[{C}]]</box>",
        f"<|ref|>cat<|/ref|><|det|>[[{A}], [{B}]]<|/det|> <|ref|>hot dog<|/ref|><|det|>[[{C}]]<|/det|>",
        f"<|object_ref_start|>cat<|object_ref_end|><|box_start|>{tokens(A, '<{}>')},"
        f"{tokens(B, '<{}>')}<|box_end|>, "
        "<|object_ref_start|>dog<|object_ref_end|><|box_start|>None<|box_end|>, "
        f"<|object_ref_start|>hot dog<|object_ref_end|><|box_start|>{tokens(C, '<{}>')}<|box_end|>",
        f"</s><s>cat{tokens(A, '<loc_{}>')}{tokens(B, '<loc_{}>')}hot dog{tokens(C, '<loc_{}>')}</s>",
        f"{tokens(A, '<loc{:04}>')} cat ; {tokens(B, '<loc{:04}>')} cat ; "
        f"{tokens(C, '<loc{:04}>')} hot dog<eos>",
        f"cat[[{A}], [{B}]]\nhot dog[[{C}]]",
        f"I found a dog's bowl and these:\n1. **Cat 1**: [{A}]\n2. **Cat 2**: [{B}]\n3. **Hot dog**: [{C}]",
        f"Cats:\n- [{A}]\n- [{B}]\n\nHot dogs:\n- [{C}]",
        f"There is a small cat at [{A}] and another at [{B}]. Beside them lies a hot dog at [{C}].",
        f'[[{A}, "cat"], [{B}, "cat"], [{C}, "hot dog"]]',
        "cat <bbox>10 20 30 40</bbox><bbox>50 60 70 80</bbox>\nhot dog <bbox>11 21 31 41</bbox>",
        f'[{{"cat": [{A}]}}, {{"cat": [{B}]}}, {{"hot dog": [{C}]}}]',
    ],
)
def test_each_notation_keeps_its_labels(text):
    prediction = detected(text)
    assert prediction.labels == ("cat", "cat", "hot dog")
    assert prediction.boxes == ((10, 20, 30, 40), (50, 60, 70, 80), (11, 21, 31, 41))


@pytest.mark.parametrize(
    ("written", "label"),
    [
        ("Traffic light", "traffic_light"),
        ("people", "person"),
        ("a dog ", "dog"),
        ("toy cat", "toy cat"),
        ("", ""),
    ],
)
def test_a_label_is_its_class_or_stays_as_written(written, label):
    assert detected(json.dumps([{"bbox_2d": [1, 2, 3, 4], "label": written}])).labels == (label,)


def test_a_lone_class_needs_no_label():
    for text in (
        f"[[{A}], [{B}]]",
        f'[{{"bbox_2d": [{A}]}}, {{"bbox_2d": [{B}]}}]',
        f"I found it at [{A}], [{B}]",
    ):
        assert detected(text, classes=("cat",)).labels == ("cat", "cat")


def test_a_box_counts_once_for_each_label_and_keeps_its_confidence():
    items = [{"bbox_2d": [1, 2, 3, 4], "label": label, "score": 0.5} for label in ("cat", "cat", "dog")]
    prediction = detected(json.dumps(items))
    assert (prediction.labels, prediction.scores) == (("cat", "dog"), (0.5, 0.5))


def test_a_cut_off_answer_keeps_its_whole_boxes():
    prediction = detected(f'[{{"bbox_2d": [{A}], "label": "cat"}}, {{"bbox_2d": [{B}], "label": "do')
    assert (prediction.labels, prediction.cut_off) == (("cat",), True)


@pytest.mark.parametrize(("text", "status"), [("```json\n[]\n```", "abstained"), ("Nice photo!", "unparsed")])
def test_an_answer_without_boxes(text, status):
    assert detected(text).status == status


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*'{}[]"<>:, \n-.1', f"[{A}]", '"label": "cat"', "<ref>", "</ref>", "dog"])))
def test_any_text_gives_one_label_a_box(parts):
    prediction = detected("".join(parts))
    assert len(prediction.labels) == len(prediction.boxes)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("**4**", 4),
        ("Nine.", 9),
        ("twenty-one", 21),
        ("2 or 3", 3),
        ("1, 2, 3, 4", 4),
        ("<think>maybe 7</think>There are 4 dogs, and one of them is brown.", 4),
        ('{"count": 5}', 5),
        ("none", 0),
        (f'I see 9: [{{"bbox_2d": [{A}], "label": "cat 7"}}, {{"bbox_2d": [{B}], "label": "cat 8"}}]', 2),
        ("[[1, 2], [3, 4], [5, 6]]", 3),
        ('<points coords="1 1 100 200 2 300 400">things</points> shows a total of 3.', 3),
        ('<points x1="1" y1="2" x2="3" y2="4" alt="9 things">9 things</points>', 2),
        ("Hard to say.", None),
        ("2.5", None),
    ],
)
def test_the_count_is_the_last_number_or_else_that_of_the_shapes(text, count):
    assert refeval.parse(text, "qwen3-vl", (1000, 1000), task="count").count == count

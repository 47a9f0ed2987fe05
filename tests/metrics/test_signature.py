from dataclasses import replace

import pytest

from refeval.core.signature import Signature, average_signature

STORED = (
    "benchmark:custom|partition:default|split:test|data:ba3246e15cbe|task:bbox_rec|protocol:standard"
    "|family:generic-pixel|prompt:none|repeats:2|limit:none|seed:0|n:8/8|version:0.1.0"
)
WHOLE = Signature.parse(STORED)


def test_a_stored_text_has_fields_and_is_written_as_it_was():
    assert (WHOLE.split, WHOLE.repeats, WHOLE.segmenter, WHOLE.partial) == ("test", "2", None, False)
    assert str(WHOLE) == STORED


@pytest.mark.parametrize(
    "name", ["a|b", "C:/sam", "a|partial", "a|task:b|", "a|n:1/1", "|scorer:x", "a|split:b"]
)
@pytest.mark.parametrize("field", ["split", "segmenter"])
def test_a_name_may_hold_the_separators(field, name):
    signature = replace(WHOLE, **{field: name})
    assert Signature.parse(str(signature)) == signature


def test_an_average_lists_each_value_and_is_partial_if_any_split_is():
    part = replace(WHOLE, split="val", n="4/8", partial=True, segmenter="sam")
    text = average_signature([WHOLE, WHOLE, part])
    assert text.endswith("|seed:0|n:8/8,8/8,4/8|version:0.1.0|segmenter:sam|partial")
    assert Signature.parse(text) == replace(part, split="test,val", n="8/8,8/8,4/8")


def test_a_damaged_text_claims_nothing():
    assert Signature.parse("nonsense|n:8/8").n == ""

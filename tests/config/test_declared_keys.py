"""Keys as a plugin may declare them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Optional

import pytest

from refeval.config.validation import validated_keys
from refeval.core.config_keys import key
from refeval.core.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Keys:
    ratio: "float" = key("A quoted annotation.", 0.5, exclusiveMaximum=1)
    size: tuple[int, int] | None = key("A pair.", None, minItems=2, maxItems=2)
    level: Literal[1, 2] = key("Fixed numbers.", 1)
    tag: Optional[str] = key("A short text.", None, maxLength=3)  # noqa: UP045
    weights: Mapping[str, float] = key("Any names.", {})
    anything: Any = key("Unchecked.", None)
    fast: bool = False
    folder: str = key("A path.", "", format="path", minLength=1)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"ratio": "0.25", "Level": "2", "fast": "on"}, {"ratio": 0.25, "level": 2, "fast": True}),
        ({"size": ("3", 4.0), "tag": 12}, {"size": [3, 4], "tag": "12"}),
        ({"weights": {"a": 1.5}, "anything": [{}], "tag": None}, {"weights": {"a": 1.5}, "anything": [{}]}),
        ({"folder": "caf\udce9"}, {"folder": "caf\udce9"}),  # a file name that is not UTF-8
    ],
)
def test_a_value_is_taken_as_meant(given, meant):
    assert repr(validated_keys(Keys, given)) == repr(meant)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ratio": 1}, "ratio: must be less than 1, not 1."),
        ({"ratio": "nan"}, "ratio: must be a number, not 'nan'."),
        ({"ratio": True}, "ratio: must be a number, not True."),
        ({"size": 3}, "size: a list is not valid. List should have at least 2 items"),
        ({"size": [3, 4.5]}, "size[1]: must be a whole number, not 4.5."),
        ({"level": 3}, "level: 3 is not known. Choose from: 1, 2."),
        ({"tag": "long"}, "tag: 'long' is not valid. String should have at most 3 characters."),
        ({"weights": {"a": []}}, "weights.a: must be a number, not a list."),
        ({"fast": "very"}, "fast: must be true or false, not 'very'."),
    ],
)
def test_each_rule_is_enforced(given, message):
    with pytest.raises(UserError) as caught:
        validated_keys(Keys, given)
    assert str(caught.value).startswith(message)


def test_a_rule_that_would_not_be_enforced_is_refused():
    with pytest.raises(TypeError, match="no keyword minumum"):
        key("A typo.", 1, minumum=1)

"""EvalScope's and lmms-eval's readings, flaws included."""

import pytest

from refeval.parsing.tool_parsers import parse_as_tool

RIGHT = (160, 120, 480, 360)


@pytest.mark.parametrize(
    ("text", "evalscope", "lmms_eval"),
    [
        ("[0.25, 0.25, 0.75, 0.75]", RIGHT, RIGHT),
        ("[160,120,480,360]", RIGHT, (102400, 57600, 307200, 172800)),
        ("[0.25, 0.25, 0.75, 1.25]", (0.25, 0.25, 0.75, 1.25), (160, 120, 480, 600)),
        ("[0.75, 0.75, 0.25, 0.25]", (480, 360, 160, 120), (480, 360, 160, 120)),
        ("[0, 0, 1, 1], no: [0.25, 0.25, 0.75, 0.75]", (0, 0, 640, 480), (0, 0, 640, 480)),
        ("<think>[0, 0, 1, 1]</think>[0.25, 0.25, 0.75, 0.75]", RIGHT, (0, 0, 640, 480)),
    ],
)
def test_boxes(text, evalscope, lmms_eval):
    assert parse_as_tool(text, "evalscope", (640, 480)).boxes == (evalscope,)
    assert parse_as_tool(text, "lmms-eval", (640, 480)).boxes == (lmms_eval,)


@pytest.mark.parametrize("protocol", ["evalscope", "lmms-eval"])
@pytest.mark.parametrize(
    "text", [None, "", "[]", "(0, 0, 1, 1)", "[0 0 1 1]", "[.25, 0, 1, 1]", f"[0, 0, 1, {'9' * 400}]"]
)
def test_anything_else_is_unparsed(text, protocol):
    assert parse_as_tool(text, protocol, (640, 480)).status == "unparsed"

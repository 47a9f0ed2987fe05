"""What a user's function may return."""

import itertools
import sys
from pathlib import Path

import pytest

from refeval import UserError
from refeval.core import masks
from support.asking import ask

_NAMES = (f"function_{number}" for number in itertools.count())


@pytest.fixture
def answer_of(toy, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(body, parameters="image, expression"):
        module = next(_NAMES)
        source = f"import numpy as np\nfrom PIL import Image\n\ndef locate({parameters}):\n    {body}\n"
        Path(f"{module}.py").write_text(source)
        return ask({"name": "own", "backend": "python", "model": f"{module}:locate"}, toy, limit=1)[0]

    return call


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("image.mode + ' ' + expression[:4]", {"text": "RGB the "}),
        ("[1, 2, 3, 4]", {"boxes": ((1, 2, 3, 4),)}),
        ("np.array([[1, 2, 3, 4], [5, 6, 7, 8]])", {"boxes": ((1, 2, 3, 4), (5, 6, 7, 8))}),
        ("(np.float32(1.5), 2)", {"points": ((1.5, 2),)}),
        ("[]", {"boxes": ()}),
        ("None", {"text": None, "boxes": None}),
        ("{'boxes': [[1, 2, 3, 4]], 'scores': np.array([0.5])}", {"scores": (0.5,)}),
        ("[1, 2, 3, float('nan')]", {"boxes": None}),
    ],
)
def test_text_boxes_and_points(answer_of, result, expected):
    answer = answer_of(f"return {result}")
    assert {field: getattr(answer, field) for field in expected} == expected


@pytest.mark.parametrize(
    "result", ["on", "on * 0.9", "on[None]", "Image.fromarray(on)", "{'mask': on.astype('uint8')}"]
)
def test_masks(answer_of, result):
    answer = answer_of(f"on = np.zeros(image.size[::-1], bool); on[5:9, 10:30] = True; return {result}")
    assert (masks.bounding_box(answer.mask), masks.area(answer.mask)) == ((10, 5, 30, 9), 80)


def test_a_function_may_ask_for_the_task(answer_of):
    assert answer_of("return task", "image, expression, task").text == "bbox_rec"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise KeyError('weights')", "KeyError: 'weights'"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("return 7", "not text, boxes, points or a mask"),
        ("return [1, 2, 3]", "a box is four numbers"),
        ("return {'mask': np.ones((3, 3))}", "the mask's size is 3x3"),
    ],
)
def test_a_failure_is_named_and_not_journalled(answer_of, body, words):
    with pytest.raises(UserError, match=words):
        answer_of(body)
    assert [len(path.read_text().splitlines()) for path in Path("answers").rglob("*.jsonl")] == [1]

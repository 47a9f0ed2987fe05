import pytest
from perf.spot_check import share_asked_anew

from refeval.core.records import Answer, Request
from refeval.inference.spot_check import Move, SpotCheck, move_between

REQUEST = Request(id="", key="", task="bbox_rec", prompt="", image_path="", image_key="", size=(640, 480))
OPENING = "<think>" + "There are three people, and two of them stand. " * 3


def test_noise_is_rarely_taken_for_other_weights_and_a_fine_tune_nearly_always():
    assert share_asked_anew(0.1, 500) <= 0.01
    assert share_asked_anew(0.7, 500) >= 0.99


@pytest.mark.parametrize(
    ("old", "new", "move"),
    [
        ({"text": "[10, 20, 300, 400]"}, {"text": "[10, 20, 300, 400]"}, Move.NONE),
        ({"text": "[10, 20, 300, 400]"}, {"text": "[13, 20, 300, 398]"}, Move.NEAR),
        ({"text": "[0.1, 0.2, 0.3, 0.4]"}, {"text": "[0.5, 0.2, 0.9, 0.4]"}, Move.FAR),
        ({"text": "[10, 20, 300, 400]"}, {"text": "There is none."}, Move.FAR),
        (
            {"text": "[1, 2, 3, 4]", "prompt_tokens": 407},
            {"text": "[1, 2, 3, 4]", "prompt_tokens": 133},
            Move.NEAR,
        ),
        ({"boxes": ((10, 20, 30, 40),)}, {"boxes": ((10.01, 20, 30, 40),)}, Move.NONE),
        ({"boxes": ((10, 20, 30, 40),)}, {"boxes": ((110, 20, 130, 40),)}, Move.FAR),
        (
            {"text": OPENING + "One is left. " * 20 + "</think>[10, 20, 300, 400]"},
            {"text": OPENING + "Another sits. " * 20 + "</think>[12, 20, 300, 400]"},
            Move.NONE,
        ),
    ],
)
def test_how_an_answer_has_moved(old, new, move):
    assert move_between(Answer(**old), Answer(**new), REQUEST) is move


@pytest.mark.parametrize(("repeats", "fitting"), [(True, []), (False, [None])])
def test_one_answer_that_alone_is_elsewhere_counts_if_it_repeats(repeats, fitting):
    same, elsewhere, asked = Answer(text="[10, 20, 30, 40]"), Answer(text="[510, 20, 530, 40]"), []

    def ask(positions):
        answers = {n: elsewhere if n == 3 and (repeats or n not in asked) else same for n in positions}
        asked.extend(positions)
        return answers

    assert SpotCheck([REQUEST] * 16, {None: dict.fromkeys(range(16), same)}, ask, 16).fitting() == fitting
    assert len(asked) == 16

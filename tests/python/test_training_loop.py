"""A training loop: several ranks, unfinished thoughts, and a reward that is set up wrongly."""

import pickle
import random
import time

import numpy as np
import pytest

import refeval
from support.sources import write

ANSWER, TRUTH = "[100, 250, 500, 750]", [64, 120, 320, 360]
DRAFT = f"The man in red stands at {ANSWER}. The woman is next to him."
FINISHED = f"{DRAFT}</think>{ANSWER}"


@pytest.fixture
def evaluator_with(tmp_path):
    row = {"image": "a.png", "expression": "the man", "width": 640, "height": 480, "box": TRUTH}
    source = write(tmp_path / "men.jsonl", [row | {"id": number} for number in range(16)])
    return lambda **keys: refeval.Evaluator("custom", source=source, family="qwen3-vl", **keys)


def validate(ranks, shares, answer, merging=slice(None)):
    for rank, share in zip(ranks, shares, strict=True):
        for sample in share:
            rank.update(sample, answer)
    gathered = pickle.dumps(ranks)
    return {rank.merge(pickle.loads(gathered)).compute().metrics["IoU"] for rank in ranks[merging]}


@pytest.mark.parametrize("merging", [slice(None), slice(1)], ids=["all-merge", "one-merges"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_every_validation_of_several_ranks_has_its_own_score(evaluator_with, is_shuffled, merging):
    ranks, ids, scores = [evaluator_with() for _ in range(4)], list(range(16)), []
    for step, answer in enumerate(["[]", ANSWER, ANSWER, "[]"]):
        if is_shuffled:
            random.Random(step).shuffle(ids)
        scores.append(validate(ranks, [ids[rank::4] for rank in range(4)], answer, merging))
    assert scores == [{0}, {1}, {1}, {0}]


def test_a_clock_that_is_behind_brings_back_no_earlier_answer(evaluator_with, monkeypatch):
    ranks = [evaluator_with(), evaluator_with()]
    validate(ranks, [range(8), range(8, 16)], "[]")
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    assert validate(ranks, [range(8, 16), range(7, -1, -1)], ANSWER) == {1}


def test_the_next_validation_holds_nothing_of_the_last(evaluator_with):
    ranks = [evaluator_with(), evaluator_with()]
    validate(ranks, [range(8), range(8, 16)], ANSWER)
    ranks[0].update(9, "[]")  # one second try is no new validation
    assert ranks[0].compute().counts["missing"] == 0
    for sample in range(8, 16):
        ranks[1].update(sample, ANSWER)
    assert ranks[1].compute().counts["missing"] == 8


def rewards(completions, metric="IoU", family="qwen3-vl", options=None, **given):
    count = len(completions)
    columns = {"boxes": [TRUTH] * count, "width": [640] * count, "height": [480] * count}
    return refeval.reward(family, metric, **options or {})(completions, **columns, **given)


@pytest.mark.parametrize("metric", ["IoU", "format"])
@pytest.mark.parametrize(
    "sign",
    [
        {"finish_reason": ["length"]},
        {"is_truncated": [True]},
        {"prompts": ["Find him.<|im_start|>assistant\n<think>\n"]},
        {
            "prompts": [
                [{"role": "user", "content": "Find him."}, {"role": "assistant", "content": "<think>"}]
            ]
        },
        {"family": "Qwen/Qwen3-VL-8B-Thinking"},
        {"options": {"thinking": True}},
    ],
)
def test_an_unfinished_thought_earns_nothing(sign, metric):
    assert rewards([DRAFT + " She"], metric, **sign) == [0]
    assert rewards([FINISHED], metric, **sign) == [1]


@pytest.mark.parametrize(
    "sign",
    [
        {},
        {"finish_reason": ["stop"]},
        {"prompts": ["Find him.<|im_start|>assistant\n<think>\n\n</think>\n\n"]},
        {"prompts": [[{"role": "user", "content": "Begin with <think>"}]]},
        {"family": "Qwen/Qwen3-VL-8B-Thinking"},  # the caller has cut the thought away
    ],
)
def test_an_answer_in_prose_is_no_thought(sign):
    assert rewards([DRAFT], **sign) == [1]


def test_the_completions_themselves_show_an_unfinished_thought():
    assert rewards([f"Maybe it is at {ANSWER}. Wait, let me check again. The man on the"]) == [0]
    assert rewards([DRAFT, FINISHED, ANSWER]) == [0, 1, 1]
    assert rewards([DRAFT, FINISHED], options={"thinking": False}) == [1, 1]
    assert rewards([DRAFT] * 20 + [FINISHED]) == [1] * 21  # a stray tag
    split_off = [{"role": "assistant", "reasoning_content": "Hm.", "content": DRAFT}]
    assert rewards([DRAFT, split_off]) == [0, 1]
    reward = refeval.reward("qwen3-vl")
    one_by_one = [reward([text], boxes=[TRUTH], width=[640], height=[480]) for text in (FINISHED, DRAFT)]
    assert one_by_one == [[1], [0]]


def test_an_evaluator_reads_nothing_from_an_unfinished_thought(evaluator_with, tmp_path):
    evaluator = evaluator_with()
    assert evaluator.update(0, DRAFT, finish_reason="length").status == "unparsed"
    assert evaluator.update(1, DRAFT, is_truncated=True).status == "unparsed"
    assert evaluator.update(2, {"answer": DRAFT, "finish_reason": "length"}).status == "unparsed"
    evaluator.update(3, DRAFT)
    evaluator.update(4, DRAFT, finish_reason="stop")
    evaluator.update(5, FINISHED)
    counts = evaluator.compute().counts
    assert (counts["ok"], counts["unparsed"]) == (2, 4)
    for keys in ({"thinking": True}, {"model": "Qwen/Qwen3-VL-8B-Thinking"}):
        assert evaluator_with(**keys).update(0, DRAFT + " She").status == "unparsed"


def test_an_unknown_keyword_to_update_is_refused(evaluator_with):
    with pytest.raises(refeval.UserError, match="Did you mean 'finish_reason'"):
        evaluator_with().update(0, ANSWER, finish_reasons="length")


def random_box(rng):
    """In 0-1000."""
    width, height = rng.randint(60, 500), rng.randint(60, 500)
    x, y = rng.randint(0, 1000 - width), rng.randint(0, 1000 - height)
    return [x, y, x + width, y + height]


def in_pixels(box, size):
    return [number * side / 1000 for number, side in zip(box, size * 2, strict=True)]


def train(reward, batch, policy=lambda box, rng: box, truth=in_pixels, size=(1920, 1080), rows=60):
    rng = random.Random(0)
    for _ in range(rows // batch):
        boxes = [random_box(rng) for _ in range(batch)]
        sizes = {"width": [size[0]] * batch, "height": [size[1]] * batch}
        reward([str(policy(box, rng)) for box in boxes], boxes=[truth(box, size) for box in boxes], **sizes)


@pytest.mark.parametrize("batch", [1, 60])
@pytest.mark.parametrize("metric", ["IoU", "Point_ACC"])
def test_a_wrong_family_stops_the_training(metric, batch):
    reward = refeval.reward("qwen2.5-vl", metric)
    for _ in range(2):
        with pytest.raises(refeval.UserError, match=r"Read as .*qwen3-vl"):
            train(reward, batch)
    train(refeval.reward("qwen2.5-vl", metric, check=False), batch)


def test_a_wrong_family_stops_the_training_on_masks():
    rng = random.Random(0)
    boxes = [random_box(rng) for _ in range(32)]
    answers = [f'[{{"polygon": {[[a, b], [c, b], [c, d], [a, d]]}}}]' for a, b, c, d in boxes]
    truth = np.zeros((32, 100, 100), bool)
    for layer, (a, b, c, d) in zip(truth, np.array(boxes) // 10, strict=True):
        layer[b:d, a:c] = True
    columns = {"mask": truth, "width": [100] * 32, "height": [100] * 32}
    assert min(refeval.reward("qwen3-vl", "gIoU")(answers, **columns)) > 0.6
    with pytest.raises(refeval.UserError, match="Read as qwen3-vl"):
        refeval.reward("generic-pixel", "gIoU")(answers, **columns)


def as_xywh(box, size):
    x1, y1, x2, y2 = in_pixels(box, size)
    return [x1, y1, x2 - x1, y2 - y1]


@pytest.mark.filterwarnings("ignore:refeval.reward")
@pytest.mark.parametrize("batch", [1, 60])
@pytest.mark.parametrize(
    ("truth", "size", "words"),
    [
        (as_xywh, (640, 480), "in xywh"),
        (lambda box, size: in_pixels(box, (1, 1)), (640, 480), "in fractions"),
        (lambda box, size: box, (640, 480), "in 0-1000"),
        (lambda box, size: box, (1920, 1080), "in 0-1000"),
    ],
)
def test_truth_on_another_scale_stops_the_training_whatever_the_policy(truth, size, words, batch):
    with pytest.raises(refeval.UserError, match=words):
        train(refeval.reward("qwen3-vl"), batch, lambda box, rng: "Hm.", truth, size)


WEAK_POLICIES = {
    "random": lambda box, rng: random_box(rng),
    "constant": lambda box, rng: [100, 100, 400, 400],
    "noisy": lambda box, rng: [round(number + rng.gauss(0, 120)) for number in box],
    "mute": lambda box, rng: box if rng.random() < 0.1 else "Hm.",
    "shifted": lambda box, rng: [round(number + rng.gauss(80, 50)) for number in box],
    "timid": lambda box, rng: [round((number + 500) / 2) for number in box],
}


@pytest.mark.parametrize("metric", ["IoU", "Point_ACC", "F1"])
@pytest.mark.parametrize("policy", WEAK_POLICIES)
def test_a_weak_policy_trains_on(policy, metric):
    reward = refeval.reward("qwen3-vl", metric)
    train(reward, 8, WEAK_POLICIES[policy], rows=160)
    assert reward([ANSWER], boxes=[TRUTH], width=[640], height=[480]) == [1]

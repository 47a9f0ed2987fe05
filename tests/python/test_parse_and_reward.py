"""`refeval.parse` and `refeval.reward`."""

import json
import pickle
import sys
from statistics import fmean

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import refeval
from refeval.core.tasks import TASKS
from refeval.families import FAMILIES
from support.sources import write

TRUTH, ELSEWHERE = [10, 10, 50, 50], [60, 60, 90, 90]
METRICS = ("IoU", "ACC@0.5", "Point_ACC", "F1", "Pr@F1=1", "format")


def earned(completion, boxes, metric="IoU", **options):
    reward = refeval.reward("generic-pixel", metric, **options)
    (value,) = reward(completions=[completion], boxes=[boxes], width=[100], height=[100], prompts=["?"])
    assert type(value) is float
    return value


def test_parse_gives_pixels():
    read = refeval.parse('[{"bbox_2d": [100, 250, 500, 750]}]', family="qwen3-vl", size=(640, 480))
    assert (read.status, read.boxes) == ("ok", ((64, 120, 320, 360),))
    assert refeval.parse("(250, 500)", "qwen3-vl", np.array([640, 480]), "point").points == ((160, 240),)
    assert refeval.parse("[0, 0, 140, 70]", "qwen2.5-vl", (560, 560), max_pixels=78400).boxes[0][2] == 280
    assert refeval.parse("<think>hm</think> A dog.", "qwen3-vl", (9, 9), "bbox").caption == "A dog."
    polygon = '[{"polygon": [[0, 0], [8, 0], [8, 4]]}]'
    assert refeval.parse(polygon, "generic-pixel", (9, 5), "mask").mask.size == (5, 9)


@pytest.mark.parametrize("task", TASKS)
def test_parse_takes_every_family(task):
    statuses = {refeval.parse(None, family, (640, 480), task).status for family in FAMILIES}
    assert statuses == {"unparsed"}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"family": "qwen3vl"}, "Did you mean 'qwen3-vl'"),
        ({"task": "boxes"}, "task: 'boxes' is not known"),
        *(({"size": size}, "width and height") for size in ((0, 5), (4.5, 5), "64", 640, (1, 2, 3))),
        ({"size": (50_000, 50_000)}, "past the limit"),
        ({"text": [151644, 872]}, "Decode the model's tokens"),
    ],
)
def test_parse_refuses_a_mistake(mistake, words):
    with pytest.raises(refeval.UserError, match=words):
        refeval.parse(**{"text": "[]", "family": "qwen3-vl", "size": (9, 9), **mistake})


def test_the_first_parse_loads_no_heavy_library(project):
    code = "import refeval, sys; refeval.parse('[1, 2, 3, 4]', 'qwen3-vl', (9, 9)); print(*sys.modules)"
    loaded = project.command(sys.executable, "-c", code).stdout.split()
    assert "refeval.api.parsing" in loaded
    assert not {"numpy", "PIL", "pandas", "pydantic", "snakemake"}.intersection(loaded)


@pytest.mark.parametrize(
    ("metric", "completion", "boxes", "expected"),
    [
        ("IoU", "[10, 10, 50, 30]", TRUTH, 0.5),
        ("IoU", "[10, 10, 50, 30]", [TRUTH], 0.5),
        ("IoU", "[10, 10, 50, 30]", np.array(TRUTH), 0.5),
        ("IoU", "[10, 10, 50, 30]", "[10, 10, 50, 50]", 0.5),
        ("IoU", "[50, 50, 10, 10]", TRUTH, 0),
        ("IoU", str(TRUTH), [TRUTH, ELSEWHERE], 0.5),
        ("ACC@0.5", "[10, 10, 50, 30]", TRUTH, 1),
        ("acc@0.75", "[10, 10, 50, 30]", TRUTH, 0),
        ("ACC@0.5", str(TRUTH), [TRUTH, ELSEWHERE], 0),
        ("Point_ACC", "(20, 45)", TRUTH, 1),
        ("Point_ACC", "(20, 55)", TRUTH, 0),
        ("F1", str([TRUTH, ELSEWHERE]), [ELSEWHERE, TRUTH], 1),
        ("F1", str([TRUTH, ELSEWHERE]), TRUTH, 2 / 3),
        ("F1", str([TRUTH, [11, 11, 50, 50]]), [TRUTH, ELSEWHERE], 0.5),
        ("F1@0.9", "[10, 10, 50, 40]", TRUTH, 0),
        ("Pr@F1=1", str([TRUTH, ELSEWHERE]), TRUTH, 0),
        ("GIoU", "[10, 10, 50, 30]", TRUTH, 0.5),
        ("GIoU", "[70, 10, 90, 50]", TRUTH, -0.25),
        ("GIoU", "Hm.", TRUTH, -1),
        ("GIoU", str(TRUTH), [], -1),
        ("GIoU", str(TRUTH), [TRUTH, ELSEWHERE], 0),
        ("Point_Distance", "(30, 30)", TRUTH, 1),
        ("Point_Distance", "(50, 35)", TRUTH, 0.5),
        ("Point_Distance", "(30, 90)", TRUTH, 0.25),
        ("Point_Distance", "(30, 30)", [TRUTH, ELSEWHERE], 0.5),
        ("format", "[9000, 9000, 1, 1]", TRUTH, 0),
        ("format", "[10, 10, 150, 50]", TRUTH, 0),
        ("format", "[50, 50, 10, 10]", TRUTH, 0),
        ("format", "(120, 50)", TRUTH, 0),
        ("format", "[0, 0, 101, 100]", TRUTH, 1),
        ("format", str(ELSEWHERE), TRUTH, 1),
        ("format", "It is on the left.", TRUTH, 0),
    ],
)
def test_rewards(metric, completion, boxes, expected):
    assert earned(completion, boxes, metric) == expected


@pytest.mark.parametrize("metric", METRICS[:-1])
def test_only_a_stated_nothing_earns_an_absent_targets_reward(metric):
    completions = ("[]", "There is no such object.", "", "Hm.", str(TRUTH))
    assert [earned(completion, [], metric) for completion in completions] == [1, 1, 0, 0, 0]
    assert earned("[]", TRUTH, metric) == 0


@pytest.mark.parametrize("metric", METRICS[:-1])
@pytest.mark.parametrize("multi_target", [None, True])
def test_listing_many_boxes_does_not_pay(metric, multi_target):
    grid = str([[x, y, x + 40, y + 40] for x in range(60, -1, -10) for y in range(60, -1, -10)])
    assert earned(grid, TRUTH, metric, multi_target=multi_target) < 0.05
    assert earned(grid, [TRUTH, [60, 60, 100, 100]], metric, multi_target=multi_target) < 0.1


def test_of_a_chat_the_last_reply_is_read():
    example = {"role": "user", "content": f"Answer like {ELSEWHERE}."}
    parts = [{"type": "text", "text": "[10, 10, "}, {"type": "text", "text": "50, 50]"}]
    assert earned([example, {"role": "assistant", "content": str(TRUTH)}], TRUTH) == 1
    assert earned([{"role": "assistant", "content": parts}], TRUTH) == 1
    assert earned([example], ELSEWHERE) == earned([], TRUTH) == earned(None, TRUTH) == 0
    click = {"name": "computer_use", "arguments": {"action": "left_click", "coordinate": [20, 30]}}
    called = {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "function": click}]}
    assert earned([called], TRUTH, "Point_ACC") == 1


def test_columns_images_and_masks():
    reward = refeval.reward("generic-unit", columns={"boxes": "solution"})
    assert reward(["[0, 0, 0.5, 0.5]"], solution=[[0, 0, 20, 10]], image=[Image.new("L", (40, 20))]) == [1]
    ell = np.zeros((100, 100), bool)
    ell[:, :20] = ell[80:] = True
    sizes = {"width": [100] * 2, "height": [100] * 2, "mask": [ell] * 2}
    assert refeval.reward("generic-pixel", "Point_ACC")(["(10, 10)", "(60, 10)"], **sizes) == [1, 0]
    bar = '[{"polygon": [[0, 0], [20, 0], [20, 100], [0, 100]]}]'
    assert refeval.reward("generic-pixel", "gIoU")([bar, "?"], **sizes) == [2000 / 3600, 0]


@pytest.mark.parametrize("metric", METRICS)
def test_a_reward_is_named_and_pickled(metric):
    reward = pickle.loads(pickle.dumps(refeval.reward({"base": "qwen3-vl", "order": "yx"}, metric)))
    assert reward.__name__.replace(".", "").isidentifier()
    assert reward(["[0, 500, 500, 1000]"], boxes=[[50, 0, 100, 50]], width=[100], height=[100]) == [1]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"boxes": None}, "no truth in `boxes`"),
        ({"boxes": [None]}, "Write \\[\\] for a target that is absent"),
        ({"boxes": TRUTH}, "one entry for each of the 1 completions"),
        ({"boxes": [[1, 2, 3]]}, "four numbers"),
        ({"boxes": [[1, 2, 3, float("nan")]]}, "NaN"),
        ({"width": None, "height": None}, "`width` and `height`"),
        ({"width": 100}, "one entry for each"),
    ],
)
def test_a_fault_in_the_truth_is_refused(columns, words):
    with pytest.raises(refeval.UserError, match=words):
        refeval.reward("qwen3-vl")(["[]"], **{"boxes": [TRUTH], "width": [100], "height": [100], **columns})


@pytest.mark.parametrize(
    ("box", "words"),
    [([60, 60, 9, 9], "xywh"), ([9, 9, 700, 90], "1000")],
)
def test_one_odd_true_box_is_warned_of(box, words):
    with pytest.warns(UserWarning, match=words):
        earned(str(TRUTH), box)


@pytest.mark.parametrize(
    "mistake",
    [
        {"metric": "iuo"},
        {"metric": "giou"},
        {"thinking": "yes"},
        {"metric": "ACC@50"},
        {"columns": {"box": "b"}},
    ],
)
def test_a_wrong_argument_is_refused_at_once(mistake):
    with pytest.raises(refeval.UserError, match=next(iter(mistake))):
        refeval.reward("qwen3-vl", **mistake)


pieces = ["[", "]", "(", ")", ", ", "-", "9" * 400, "1e999", "NaN", "0.5", "20", "\ud800", "<think>", "{"]
pieces += ["</think>", '"bbox_2d": ', '"polygon": ', '"score": ', "<|box_start|>", "<loc0012>", "none"]


@example('{"size": [4, 5], "counts": [3, 8, 9]}')
@example('[{"polygon": [[0, 0], [1e300, 0], [5, -1e300]]}]')
@given(st.lists(st.sampled_from(pieces) | st.text(max_size=3), max_size=30).map("".join))
def test_no_text_makes_a_reward_raise(text):
    for metric in METRICS:
        assert all(0 <= earned(text, boxes, metric) <= 1 for boxes in (TRUTH, [], [TRUTH, ELSEWHERE]))
    for boxes in (TRUTH, [], [TRUTH, ELSEWHERE]):
        assert -1 <= earned(text, boxes, "GIoU") <= 1
        assert 0 <= earned(text, boxes, "Point_Distance") <= 1
    (overlap,) = refeval.reward("generic-pixel", "gIoU")([text], mask=[np.eye(9)], width=[9], height=[9])
    assert 0 <= overlap <= 1


corner, side = st.integers(0, 3).map(lambda n: n * 10), st.integers(2, 5).map(lambda n: n * 10)
box = st.builds(lambda x, y, w, h: [x, y, x + w, y + h], corner, corner, side, side)
answer = st.lists(box, max_size=3).map(json.dumps) | st.just("Hm.")


@pytest.mark.parametrize(
    ("targets", "counts", "task", "metrics"),
    [
        ("one", (1, 1), "bbox_rec", ("IoU", "ACC@0.3", "ACC@0.5")),
        ("one_or_none", (0, 1), "bbox_rec", ("IoU", "ACC@0.5")),
        ("one", (1, 1), "point", ("Point_ACC",)),
        ("any", (0, 3), "point", ("Point_ACC",)),
        ("any", (0, 3), "bbox_rec", ("Pr@F1=1",)),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_the_mean_reward_is_the_metric(tmp_path_factory, targets, counts, task, metrics, data):
    truth = st.lists(box, min_size=counts[0], max_size=counts[1], unique_by=tuple)
    boxes, answers = zip(*data.draw(st.lists(st.tuples(truth, answer), min_size=1, max_size=4)), strict=True)
    rows = [{"image": "a.png", "expression": "it", "width": 100, "height": 100, "boxes": b} for b in boxes]
    source = write(tmp_path_factory.getbasetemp() / "rewarded.jsonl", rows)
    result = refeval.score(
        "custom", answers, source=source, task=task, family="generic-pixel", targets=targets
    )
    sizes = {"width": [100] * len(rows), "height": [100] * len(rows)}
    for metric in metrics:
        reward = refeval.reward("generic-pixel", metric, multi_target=targets == "any")
        assert fmean(reward(answers, boxes=boxes, **sizes)) == pytest.approx(result.metrics[metric])


@given(box, box)
def test_generalised_iou_is_the_iou_less_the_hulls_empty_share(first, second):
    pixels = np.zeros((2, 100, 100), bool)
    for layer, (x1, y1, x2, y2) in zip(pixels, (first, second), strict=True):
        layer[y1:y2, x1:x2] = True
    rows, columns = np.nonzero(pixels.any(axis=0))
    hull = (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
    expected = pixels.all(axis=0).sum() / len(rows) - (hull - len(rows)) / hull
    assert earned(str(first), second, "GIoU") == pytest.approx(expected)


@given(st.tuples(st.integers(1, 100), st.integers(1, 100)), box)
def test_a_click_earns_half_or_more_just_where_it_hits(point, truth):
    assert (earned(str(point), truth, "Point_Distance") >= 0.5) == earned(str(point), truth, "Point_ACC")

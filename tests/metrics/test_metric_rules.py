"""What holds for every metric: nothing vanishes, and no wrong answer flatters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refeval
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core import geometry, masks
from refeval.core.records import STATUSES, Prediction, Sample
from refeval.metrics.scorer import measure
from support import sources
from support.scoring import samples_of, score_rows, warnings_with

SIZE = (12, 12)


def scoring(benchmark, split, task, multi_target):
    options = Split(benchmark_entry(benchmark), split, task, "default").scoring(multi_target=multi_target)
    return pytest.param(options, id=f"{benchmark} {task}")


SCORINGS = [
    scoring("refcoco", "val", "bbox_rec", False),
    scoring("refcoco", "val", "point", False),
    scoring("refcoco", "val", "mask", False),
    scoring("clevr-ref+", "val", "bbox_rec", False),
    scoring("screenspot", "test", "point", False),
    scoring("grefcoco", "val", "bbox_rec", True),
    scoring("grefcoco", "val", "mask", True),
    scoring("humanref", "test", "bbox_rec", True),
    scoring("humanref", "test", "point", True),
    scoring("custom", "test", "point", True),
]
PEOPLE = ((0, 0, 4, 4), (4, 4, 8, 10), (8, 0, 12, 6))
guesses = st.lists(st.tuples(*[st.integers(-2, 14)] * 4) | st.sampled_from(PEOPLE), min_size=1, max_size=3)


def sample_of(targets):
    return Sample(
        id="",
        image="",
        boxes=tuple(targets),
        mask=masks.from_boxes(targets, SIZE),
        target_masks=tuple(masks.from_boxes([box], SIZE) for box in targets),
        absent=not targets,
        candidates=PEOPLE,
        groups=(str(len(targets)),),
    )


def prediction_of(boxes, status="ok"):
    if status != "ok" or not boxes:
        return Prediction(status="abstained" if status == "ok" else status)
    points = tuple(map(geometry.centre, boxes))
    return Prediction(status="ok", boxes=tuple(boxes), points=points, mask=masks.from_boxes(boxes, SIZE))


def scores_of(samples, predictions, options):
    """The metrics that have anything to count."""
    values = {metric.name: metric.value for metric in measure(samples, predictions, options).metrics}
    return {name: value for name, value in values.items() if not np.isnan(value)}


@pytest.mark.parametrize("options", SCORINGS)
@settings(max_examples=20)
@given(data=st.data())
def test_every_metric_runs_from_no_answer_to_the_truth(options, data):
    fewest, most = (0, 3) if options.multi_target else (1, 1)
    targets = st.lists(st.sampled_from(PEOPLE), min_size=fewest, max_size=most, unique=True)
    rows = data.draw(st.lists(st.tuples(targets, guesses, st.sampled_from(STATUSES)), min_size=1, max_size=4))
    samples = [sample_of(truth) for truth, _, _ in rows]
    guessed = [prediction_of(boxes, status) for _, boxes, status in rows]
    values = scores_of(samples, guessed, options)
    assert all(0 <= value <= 1 for value in values.values())
    assert scores_of(samples[::-1], guessed[::-1], options) == pytest.approx(values)
    assert set(
        scores_of(samples, [prediction_of(truth[::-1]) for truth, _, _ in rows], options).values()
    ) == {1}
    for status in ("unparsed", "failed", "missing"):
        assert set(scores_of(samples, [Prediction(status=status)] * len(rows), options).values()) == {0}


@pytest.mark.parametrize("options", SCORINGS)
def test_an_inverted_box_earns_nothing_although_its_centre_is_right(options):
    values = scores_of([sample_of([(0, 0, 4, 4)])], [prediction_of([(4, 4, 0, 0)])], options)
    values.pop("T_acc", None)  # it only asks whether anything was answered
    assert set(values.values()) == {0}


def test_the_two_centre_metrics_point_opposite_ways():
    whole, speck = (
        scores_of([sample_of([(0, 0, 4, 4)])], [prediction_of([box])], SCORINGS[0].values[0])
        for box in ((0, 0, 12, 12), (0, 0, 1, 1))
    )
    assert (whole["Center_ACC"], whole["Point_ACC"]) == (1, 0)
    assert (speck["Center_ACC"], speck["Point_ACC"]) == (0, 1)


@pytest.mark.parametrize("task", ["bbox_rec", "point"])
@pytest.mark.parametrize(("scores", "hit"), [(None, 0), ([0.2, 0.9], 1), ([0.9, 0.9], 0)])
def test_the_most_confident_box_counts_else_the_first(tmp_path, task, scores, hit):
    row = {"id": 0, "boxes": [[400, 0, 410, 9], sources.THINGS[10].box], "scores": scores}
    result = score_rows("refcoco", sources.flat(tmp_path / "flat"), [row], task=task, only_predicted=True)
    assert result.metrics["Point_ACC"] == hit


@pytest.mark.parametrize(
    ("benchmark", "build", "task", "metric"),
    [
        ("humanref", sources.humanref, "bbox_rec", "Rejection"),
        ("humanref", sources.humanref, "point", "Rejection"),
        ("grefcoco", sources.grefcoco, "bbox_rec", "N_acc"),
        ("grefcoco", sources.grefcoco, "mask", "N_acc"),
    ],
)
def test_only_saying_nothing_is_a_rejection(tmp_path, benchmark, build, task, metric):
    source = build(tmp_path / "source")

    def scored(answer, count=9, **options):
        options["split"] = BENCHMARKS[benchmark].split_names[0]
        rows = [{"id": number, "answer": answer} for number in range(count)]
        return score_rows(benchmark, source, rows, task=task, **options)

    for result in (scored(None, count=0), scored("florp zibble quux"), scored(""), scored(None)):
        assert result.metrics[metric] == 0
        assert set(result.metrics.values()) == {0}
        assert result.counts["samples"] == result.counts["missing"] + result.counts["unparsed"] == 9
    assert scored("[]").metrics[metric] == 1
    assert scored("florp zibble quux", protocol="official").metrics[metric] == (benchmark == "humanref")


def test_a_false_premise_is_not_passed_by_gibberish(tmp_path):
    rows = [{"id": 1, "answer": "florp zibble quux"}]
    assert score_rows("clevr-ref+", sources.clevr(tmp_path / "c"), rows, split="false-premise").metrics == {
        "N_acc": 0
    }


def test_gsevals_script_drops_missing_rows_from_the_whole_and_not_from_the_class(tmp_path):
    source, rows = sources.gseval(tmp_path / "source"), [{"idx": 0, "box": sources.THINGS[10].box}]
    official, standard = (
        score_rows("gseval", source, rows, protocol=name) for name in ("official", "standard")
    )
    assert (official.metrics["ACC@0.5"], standard.metrics["ACC@0.5"]) == (1, pytest.approx(1 / 9))
    assert official.groups == standard.groups
    assert warnings_with(official, "ACC@0.5 is 11.1%")


@pytest.mark.parametrize(("benchmark", "kept"), [("grefcoco", 0), ("humanref", 1)])
def test_a_score_on_the_cut_falls_short_only_in_grefcocos_float32(tmp_path, benchmark, kept):
    source = getattr(sources, benchmark)(tmp_path / "source")
    rows = [{"id": 1, "boxes": [sources.THINGS[10].box], "scores": [0.7]}]
    split = BENCHMARKS[benchmark].split_names[0]
    assert score_rows(benchmark, source, rows, split=split, min_score=0.7).counts["ok"] == kept


def test_screenspots_cell_mean_weighs_each_cell_the_same(tmp_path):
    source = sources.screenspot(tmp_path / "source")
    icons = [sample for sample in samples_of("screenspot", source) if "icon" in sample.groups]
    result = score_rows("screenspot", source, [{"id": s.id, "boxes": s.boxes} for s in icons], task="point")
    assert result.metrics == pytest.approx({"Point_ACC": 3 / 9, "Point_ACC_cell_mean": 3 / 6})


def test_a_sample_counts_once_in_a_group_that_it_names_twice(tmp_path):
    path = sources.humanref(tmp_path / "source") / "annotations.jsonl"
    sources.write(path, [{**row, "sub_domain": row["domain"]} for row in sources.read(path)])
    assert score_rows("humanref", path, []).runs[0].score("Recall", "attribute").n == 3


def test_the_signature(tmp_path):
    rows = [{"id": 0, "answer": "[1, 2, 3, 4]"}]
    result = score_rows("refcoco", sources.flat(tmp_path / "flat"), rows, family="qwen3-vl", seed=5)
    data, version = result.runs[0].data.digest, refeval.__version__
    assert result.signature == (
        f"benchmark:refcoco|partition:unc|split:val|data:{data}|task:bbox_rec|protocol:standard|"
        f"family:qwen3-vl|prompt:none|limit:none|seed:5|n:18/10834|partial|version:{version}"
    )

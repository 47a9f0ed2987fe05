"""AP against pycocotools, F1@Mean against Rex-Omni's script, and both under resampling."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refeval
from refeval.benchmarks.prepare import prepare_split
from refeval.metrics.scorer import measure
from refeval.reports.main_table import main_table
from refeval.store.query import find_runs
from support.detection import AP_METRICS, answering, by_pycocotools, made_up_results, made_up_truth
from support.kept import keep_run
from support.needs import DATA
from support.scoring import imported, samples_of, split_of
from support.sources import read, write

REX = DATA / "rex-omni-eval"


def scored(folder, truth, results, **options):
    source = write(folder / "truth.json", truth)
    return refeval.score(
        "custom", write(folder / "results.json", results), source=source, task="detect", **options
    )


def ap_of(metrics):
    return {name: value for name, value in metrics.items() if name in AP_METRICS}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_ap_is_that_of_pycocotools_on_all_images_and_on_any_subset(tmp_path_factory, seed):
    truth = made_up_truth(seed)
    results, source = made_up_results(truth, seed), write(tmp_path_factory.mktemp("ap") / "truth.json", truth)
    split, samples = split_of("custom", source, task="detect"), samples_of("custom", source, task="detect")
    predictions = imported(split, results, samples, multi_target=True).predictions
    measured = measure(samples, predictions, split.scoring(multi_target=True))
    for rows in (np.arange(12), np.random.default_rng(seed).choice(12, 6, replace=False)):
        values = {metric.name: metric.value_on(rows) for metric in measured.metrics}
        known = {name: value for name, value in ap_of(values).items() if not np.isnan(value)}
        expected = by_pycocotools(truth, results, [int(samples[row].id) for row in rows])
        assert known == pytest.approx(expected, abs=1e-12)


def test_only_a_hundred_boxes_of_a_class_count_and_inverted_ones_are_false(tmp_path):
    truth = made_up_truth(1)
    first = truth["annotations"][0]
    clutter = [first | {"bbox": [300, 200 + n / 10, -5, 5 - n], "score": 2} for n in range(100)]
    results = [*clutter, *made_up_results(truth, 1, recall=1)]
    assert ap_of(scored(tmp_path, truth, results).metrics) == pytest.approx(by_pycocotools(truth, results))


def test_the_benchmark_coco_reads_its_own_layout(tmp_path):
    truth = made_up_truth(2)
    results = made_up_results(truth, 2)
    write(tmp_path / "annotations/instances_val2017.json", truth)
    result = refeval.score("coco", results, source=tmp_path)
    assert ap_of(result.metrics) == pytest.approx(by_pycocotools(truth, results))
    assert [case.sample.id for case in result.cases[0]] == [
        str(n) for n in sorted(i["id"] for i in truth["images"])
    ]


def test_categories_that_are_numbered_by_their_place_are_refused(tmp_path):
    truth = made_up_truth(3)
    results = [row | {"category_id": row["category_id"] // 2} for row in made_up_results(truth, 3)]
    with pytest.raises(refeval.UserError, match="not its place"):
        scored(tmp_path, truth, results)


def test_boxes_without_labels_are_refused(tmp_path):
    truth = made_up_truth(3)
    with pytest.raises(refeval.UserError, match="needs `labels`"):
        scored(tmp_path, truth, [{"id": truth["images"][0]["id"], "boxes": [[1, 2, 3, 4]]}])


def test_a_wrong_scale_is_found_by_the_audit(tmp_path):
    truth = made_up_truth(4, images=40)
    names, rows = {each["id"]: each["name"] for each in truth["categories"]}, {}
    for result in made_up_results(truth, 4):
        x, y, width, height = result["bbox"]
        box = [round(n) for n in (y / 0.24, x / 0.32, (y + height) / 0.24, (x + width) / 0.32)]
        rows.setdefault(result["image_id"], []).append({"box_2d": box, "label": names[result["category_id"]]})
    answers = [{"image_id": image, "answer": str(boxes)} for image, boxes in rows.items()]
    right, guessed = (scored(tmp_path, truth, answers, family=family) for family in ("gemini", "qwen3-vl"))
    assert guessed.metrics["mAP"] == pytest.approx(right.metrics["mAP"], abs=0.01)
    assert right.metrics["mAP"] > 0.2
    assert "inferred-reading" in guessed.runs[0].doubts


def flat(by_label):
    return [(label, shape) for label, shapes in by_label.items() for shape in shapes]


def test_f1_at_mean_on_detections_is_rex_omnis(tmp_path):
    rows = read(REX / "answers/box_eval.Dense200.jsonl")
    classes = sorted({label for row in rows for label in row["gt"]})
    objects = [(n, label, box) for n, row in enumerate(rows) for label, box in flat(row["gt"])]
    truth = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 320, "height": 240} for n in range(len(rows))],
        "annotations": [
            {"image_id": n, "category_id": classes.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for n, label, (x1, y1, x2, y2) in objects
        ],
        "categories": [{"id": place, "name": name} for place, name in enumerate(classes)],
    }
    answers = [
        {"id": n, "boxes": [box for _, box in found], "labels": [label for label, _ in found]}
        for n, found in enumerate(flat(row["extracted_predictions"]) for row in rows)
        # COCO cannot list a class without a box. The script gives that row 0, as a missing answer gets.
        if rows[n].get("case") != "a class with an empty list, no answer"
    ]
    expected = read(REX / "expected.json")["box_eval.Dense200"]["f1_mean"]
    assert scored(tmp_path, truth, answers).metrics["F1@Mean"] == pytest.approx(expected, abs=1e-12)


def test_f1_at_mean_on_humanref_is_rex_omnis(tmp_path):
    rows, answers = [], []
    for n, row in enumerate(read(REX / "answers/box_eval.HumanRef.jsonl")):
        boxes = [box for _, box in flat(row["gt"])]
        rows.append(
            {"id": n, "image_name": f"{n}.jpg", "referring": "them", "sub_domain": "any"}
            | {
                "domain": "attribute" if boxes else "rejection",
                "candidate_boxes": boxes,
                "answer_boxes": boxes,
            }
        )
        answers.append({"id": n, "boxes": [box for _, box in flat(row["extracted_predictions"])]})
    result = refeval.score("humanref", answers, source=write(tmp_path / "annotations.jsonl", rows))
    expected = read(REX / "expected.json")["box_eval.HumanRef"]["f1_mean"]
    assert result.metrics["F1@Mean"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.slow
def test_kept_runs_are_compared_and_marked_by_their_ap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = made_up_truth(5, images=60)
    split = split_of("custom", write(tmp_path / "truth.json", truth), task="detect")
    results = {name: made_up_results(truth, 6, recall) for name, recall in (("good", 0.95), ("poor", 0.3))}
    results["twin"] = results["good"]
    for name, rows in results.items():
        keep_run(name, split, answering(truth, rows))
    good, poor = (by_pycocotools(truth, results[name]) for name in ("good", "poor"))

    for metric in ("mAP", "mAP_50"):
        (row,) = refeval.compare("good", "poor", metric=metric).itertuples()
        assert (row.a, row.b) == pytest.approx((good[metric], poor[metric]))
        assert row.verdict == "different"
        assert 0 < row.ci_low < row.difference < row.ci_high
    assert refeval.compare("good", "twin").verdict[0] == "not significant"
    assert refeval.compare("good", "poor", metric="F1@Mean").verdict[0] == "different"

    part = [
        {"id": s.id, **as_row(answering(truth, results["poor"])(0, s))}
        for s in prepare_split(split).samples[:30]
    ]
    options = {"benchmark": "custom", "source": tmp_path / "truth.json", "task": "detect"}
    (row,) = refeval.compare("good", write(tmp_path / "part.jsonl", part), **options).itertuples()
    shared = [int(each["id"]) for each in part]
    assert (row.n, row.a) == (30, pytest.approx(by_pycocotools(truth, results["good"], shared)["mAP"]))

    cells = {row.model: row.cells[0] for row in main_table(find_runs()).rows}
    assert {name: cell.verdict for name, cell in cells.items()} == {
        "good": "leader",
        "twin": "not significant",
        "poor": "behind",
    }


def as_row(answer):
    return {"boxes": answer.boxes, "scores": answer.scores, "labels": answer.labels}


def test_the_interval_of_several_draws_is_around_their_mean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = made_up_truth(7, images=40)
    split = split_of("custom", write(tmp_path / "truth.json", truth), task="detect")
    draws = [made_up_results(truth, 8, recall) for recall in (1, 0.1)]
    score = keep_run("sampled", split, *(answering(truth, rows) for rows in draws)).result.score()
    high, low = (by_pycocotools(truth, rows)["mAP"] for rows in draws)
    assert score.value == pytest.approx((high + low) / 2)
    assert low < score.ci_low < score.value < score.ci_high < high


def test_labels_that_name_no_class_are_warned_of(tmp_path):
    truth = made_up_truth(3)
    rows = [
        {"id": image["id"], "boxes": [[1, 2, 3, 4 + n]], "labels": [3]}
        for n, image in enumerate(truth["images"])
    ]
    (warning,) = scored(tmp_path, truth, rows).warnings
    assert warning.startswith("12 of 12 boxes have a label that is none of the classes ('3')")

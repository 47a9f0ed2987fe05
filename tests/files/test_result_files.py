"""Other scripts' result files give the right score as they are, or are refused. The truth is never scored."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import refeval
from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core.errors import UserError
from refeval.importers.predictions import read_predictions
from support.own_files import as_table, saved, scored

CASES = Path(__file__).parents[1] / "data/cases/predictions"
TRUTH = [[10 + 50 * n, 20 + 97 * n % 250, 55 + 50 * n, 120 + 97 * n % 250] for n in range(12)]
# Right, though not exactly, in every third row.
GUESS = [
    [v + 6 for v in box] if n % 3 == 0 else [211 * n % 500, 400, 211 * n % 500 + 60, 470]
    for n, box in enumerate(TRUTH)
]
BENCHMARK = [
    {"image": f"{n // 2}.jpg", "expression": f"thing {n}", "boxes": box, "width": 640, "height": 480}
    for n, box in enumerate(TRUTH)
]


def fractions(box, scale=1, digits=3):
    return [round(scale * value / side, digits) for value, side in zip(box, (640, 480) * 2, strict=True)]


def corners(box, prefix=""):
    return {prefix + name: value for name, value in zip(("x1", "y1", "x2", "y2"), box, strict=True)}


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def rows_with(make):
    return [make(n, truth, guess) for n, (truth, guess) in enumerate(zip(TRUTH, GUESS, strict=True))]


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


def assert_a_third(result, metric="ACC@0.5"):
    assert (result.metrics[metric], result.warnings) == (pytest.approx(1 / 3), [])


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir() if path.name != "bench.csv"))
def test_each_case_gives_a_half_as_it_is(name):
    result = refeval.score("custom", CASES / name, source=CASES / "bench.csv")
    assert (result.metrics["ACC@0.5"], result.warnings) == (0.5, [])


@pytest.mark.parametrize("save", [list, as_table])
@pytest.mark.parametrize(
    "columns",
    [
        lambda truth, guess: {"answer": fractions(truth), "prediction": str(fractions(guess))},
        lambda truth, guess: {"answer": fractions(truth, digits=2), "response": str(fractions(guess))},
        lambda truth, guess: {
            "answer": f"<box>{fractions(truth, 1000, 0)}</box>",
            "output": fractions(guess),
        },
        lambda truth, guess: {"answer": truth, "pred_bbox": guess},
        lambda truth, guess: {"answer": truth, "box": guess},
        lambda truth, guess: {"box": truth, "pred_bbox": xywh(guess), "format": "xywh"},
        lambda truth, guess: {"box": xywh(truth), "answer": str(fractions(guess))},
        lambda truth, guess: {**corners(truth), "response": str(fractions(guess)), "absent": False},
        lambda truth, guess: {**corners(truth), **corners(guess, "pred_")},
        lambda truth, guess: {"boxes": [guess], "bbox": xywh(guess)},
        lambda truth, guess: {"boxes": [guess], "gt_bbox": [1.01 * value for value in truth]},
        lambda truth, guess: {"boxes": [guess], "response": "what the boxes were read from"},
        lambda truth, guess: {"bbox": truth, "image_id": 3, "model_output": str(fractions(guess))},
    ],
)
def test_the_models_column_is_scored_beside_the_truth(columns, save):
    assert_a_third(scored(BENCHMARK, save(rows_with(lambda n, *boxes: {"id": n, **columns(*boxes)}))))


def test_passing_over_our_own_column_is_said():
    result = scored(BENCHMARK, rows_with(lambda n, t, g: {"id": n, "boxes": [t], "predicted_boxes": [g]}))
    assert result.metrics["ACC@0.5"] == pytest.approx(1 / 3)
    assert result.warnings == ["predictions: `boxes` repeats the truth, so `predicted_boxes` is scored."]


def test_a_row_without_the_models_answer_does_not_fall_back_on_the_truth():
    rows = rows_with(lambda n, t, g: {"id": n, "box": t, "answer": fractions(t)})
    rows[0]["pred_bbox"], rows[1]["pred_bbox"] = GUESS[0], None
    assert scored(BENCHMARK, rows).counts["unparsed"] == 11


def test_masks_and_points_beside_the_truth():
    def outline(box):
        return [[box[i] for i in (0, 1, 2, 1, 2, 3, 0, 3)]]

    masked = [row | {"mask": outline(row["boxes"])} for row in BENCHMARK]
    rows = rows_with(lambda n, t, g: {"id": n, "segmentation": outline(t), "pred_mask": outline(g), "box": t})
    assert_a_third(scored(masked, rows, task="mask"), "Pr@0.5")
    rows = rows_with(lambda n, t, g: {"id": n, "box": t, "pred_point": [g[0] + 9, g[1] + 9]})
    assert_a_third(scored(BENCHMARK, rows, task="point"), "Point_ACC")


@pytest.mark.parametrize("name", ["gpt4o", "pred_point"])
def test_the_truth_beside_an_answer_that_cannot_be_read_is_refused(name):
    with pytest.raises(UserError, match=f"line 1: `box` repeats the truth.* `{name}` is no column"):
        scored(BENCHMARK, rows_with(lambda n, t, g: {"id": n, "box": t, name: g[:2]}))


def test_a_benchmarks_own_table_is_refused():
    rows = rows_with(lambda n, t, g: {"index": n, "question": f"Find thing {n}.", "answer": fractions(t)})
    with pytest.raises(UserError, match="no column holds a model's answer"):
        scored(BENCHMARK, as_table(rows))


def vlmevalkit(n, truth, guess):
    asked = {"index": f"RefCOCO_val_{n}", "question": f"Where is <ref>Thing {n}</ref>?"}
    return asked | {"answer": str(fractions(truth)), "prediction": str(fractions(guess))}


def internvl(n, truth, guess):
    return {"answer": f"thing {n}[{fractions(guess, 1000, 0)}]", "gt_bbox": truth, "hw": [480, 640]}


def vlm_r1(n, truth, guess):
    asked = {"image": f"train/{n // 2}.jpg", "question": f"Box this: thing {n}.", "ground_truth": truth}
    return asked | {"model_output": f"<answer>{guess}</answer>", "extracted_answer": [0, 0, 0, 0]}


def click(n, truth, guess):
    asked = {"img_path": f"/data/{n // 2}.jpg", "prompt_to_evaluate": f"thing {n}", "bbox": truth}
    return asked | {"pred": [guess[0] + 9, guess[1] + 9], "raw_response": "click(1, 2)", "correctness": "?"}


@pytest.mark.parametrize("order", [list, shuffled])
@pytest.mark.parametrize("make", [vlmevalkit, internvl, vlm_r1])
def test_rows_without_ids_are_joined_in_any_order(make, order):
    assert_a_third(scored(BENCHMARK, order(rows_with(make))))


def test_an_index_that_counts_from_one_is_not_believed():
    assert_a_third(scored(BENCHMARK, rows_with(lambda n, *boxes: vlmevalkit(n, *boxes) | {"index": n + 1})))


def test_ids_that_the_rows_contradict_are_not_believed():
    result = scored(BENCHMARK, rows_with(lambda n, *boxes: vlm_r1(n, *boxes) | {"id": n + 1}))
    assert result.metrics["ACC@0.5"] == pytest.approx(1 / 3)
    assert ["its `id` is not that of custom test" in text for text in result.warnings] == [True]


def test_two_swapped_ids_are_put_right():
    rows = rows_with(lambda n, *boxes: vlm_r1(n, *boxes) | {"id": {3: 7, 7: 3}.get(n, n)})
    result = scored(BENCHMARK, rows)
    assert result.metrics["ACC@0.5"] == pytest.approx(1 / 3)
    assert "2 rows ('line 4', 'line 8') with the id of another sample" in result.warnings[0]


def test_a_workbook_is_read():
    book = openpyxl.Workbook()
    rows = rows_with(vlmevalkit)
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save("table.xlsx")
    assert_a_third(refeval.score("custom", "table.xlsx", source=saved("mine", BENCHMARK)))
    Path("cut.xlsx").write_bytes(Path("table.xlsx").read_bytes().replace(b"workbook.xml", b"workbook.xmm"))
    with pytest.raises(UserError, match="not a whole workbook"):
        refeval.score("custom", "cut.xlsx", source="mine")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda n, t, g: internvl(n, [v + 200 for v in t], g), "line 1: .* this row is of no sample"),
        (lambda n, t, g: vlm_r1(n, t, g) | {"question": "Box the cat"}, "asked 'Box the cat' where"),
        (lambda n, t, g: {"image": f"{n // 2}.jpg", "prediction": "", "n": -n}, None),
        (lambda n, t, g: {"index": n, "prediction": str(g)}, "`id` is missing"),
    ],
)
def test_a_join_that_cannot_be_checked_is_refused(make, message):
    with pytest.raises(UserError, match=message or "is of several samples"):
        scored(BENCHMARK, shuffled(rows_with(make)))


def test_a_click_log_is_scored_by_its_points():
    log = json.dumps({"details": shuffled(rows_with(click)), "metrics": {}})
    assert_a_third(scored(BENCHMARK, log), "Point_ACC")
    with pytest.raises(UserError, match="Use the task point"):
        scored(BENCHMARK, log, task="bbox_rec")


def test_a_stray_row_of_a_log_is_warned_of():
    rows = rows_with(click)
    rows[1]["img_path"], rows[2]["pred"] = "other.jpg", None
    result = scored(BENCHMARK, rows)
    assert (result.counts["missing"], result.counts["unparsed"]) == (1, 1)
    assert "1 row ('line 2') of no sample" in result.warnings[-1]


@pytest.mark.parametrize("make", [vlmevalkit, internvl, vlm_r1])
def test_a_limit_takes_its_own_rows_of_a_log(make):
    split = Split(
        benchmark_entry("custom", source=str(saved("mine", BENCHMARK))),
        "test",
        "bbox_rec",
        "default",
        limit=3,
    )
    part, rows = prepare_split(split), rows_with(make)
    imported = read_predictions(shuffled(rows), split, part.samples, part.left_out)
    assert (len(imported.answers), imported.warnings) == (3, [])
    assert all(answer.text in rows[int(key)].values() for key, answer in imported.answers.items())


def test_a_limit_does_not_hide_ids_that_the_rows_contradict():
    entry = benchmark_entry("custom", source=str(saved("mine", BENCHMARK)))
    part = prepare_split(split := Split(entry, "test", "bbox_rec", "default", limit=3))
    rows = rows_with(lambda n, *boxes: vlm_r1(n, *boxes) | {"id": 11 - n})
    answers = read_predictions(rows, split, part.samples, part.left_out).answers
    assert {key: answer.text for key, answer in answers.items()} == {
        sample.id: rows[int(sample.id)]["model_output"] for sample in part.samples
    }


def test_rows_in_memory_may_hold_arrays():
    split = Split(
        benchmark_entry("custom", source=str(saved("mine", BENCHMARK))), "test", "bbox_rec", "default"
    )
    samples, before = prepare_split(split).samples, csv.field_size_limit()
    imported = read_predictions([{"ID": np.int64(1), "boxes": (np.arange(4),)}], split, samples, ())
    assert (imported.answers["1"].boxes, imported.places) == (((0, 1, 2, 3),), {"1": "predictions, row 1"})
    read_predictions(saved("table", "id,answer\n0,none\n"), split, samples, ())
    assert csv.field_size_limit() == before


def test_coco_results_keep_an_images_most_confident_box():
    one_each = [row | {"image": f"COCO_val2014_{500 + n:012}.jpg"} for n, row in enumerate(BENCHMARK)]
    rows = rows_with(lambda n, t, g: {"image_id": 500 + n, "category_id": 1, "bbox": xywh(g), "score": 0.9})
    rows += rows_with(lambda n, t, g: {"image_id": 500 + n, "category_id": 1, "bbox": xywh(t), "score": 0.1})
    assert_a_third(scored(one_each, rows))


def test_coco_results_name_samples_as_mdetr_does_unless_they_could_name_images():
    rows = rows_with(lambda n, t, g: {"image_id": n, "bbox": xywh(g), "score": 1})
    assert_a_third(scored(BENCHMARK, rows))
    with pytest.raises(UserError, match="`image_id` '0' could mean several samples"):
        scored(BENCHMARK, rows[:6])


def test_a_batchs_failures_and_usage_are_kept():
    choice = {"message": {"content": str(fractions(TRUTH[0]))}, "finish_reason": "stop"}
    output = [{"type": "reasoning"}, {"type": "message", "content": [{"text": str(fractions(GUESS[3]))}]}]
    responses = [
        {"status_code": 200, "body": {"choices": [choice], "usage": {"prompt_tokens": 9}}},
        {"status_code": 429, "body": {"error": {"message": "Slow down."}}},
        None,
        {"status_code": 200, "body": {"output": output}},
    ]
    rows = [{"id": f"batch_{n}", "custom_id": str(n), "response": each} for n, each in enumerate(responses)]
    result = scored(BENCHMARK[:4], rows)
    assert (result.metrics["ACC@0.5"], result.counts["failed"]) == (0.5, 2)
    with pytest.raises(UserError, match=r"line 1: .*lacks a part"):
        scored(BENCHMARK, [rows[0] | {"response": {"body": {"choices": []}}}])

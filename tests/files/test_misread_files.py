"""What a file says is kept, and a file that could be taken for something else is refused."""

import json
import random
from pathlib import Path

import openpyxl
import pytest

import refeval
from refeval import UserError
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.split import Split
from refeval.cli import main
from refeval.importers.predictions import read_predictions
from support.own_files import as_table, prepared, saved, scored

CASES = Path(__file__).parents[1] / "data/public-cases"
THINGS = ("the blue kettle", "the left stool", "a paper bag", "the tall vase")
BOXES = [[20 + 90 * n, 30 + 40 * n, 100 + 90 * n, 140 + 40 * n] for n in range(4)]
BENCHMARK = [
    {"id": n, "image": f"{n}.png", "expression": thing, "boxes": box, "width": 640, "height": 480}
    for n, (thing, box) in enumerate(zip(THINGS, BOXES, strict=True))
]
DRAFT = f"Thinking Process:\n\n1. It may be {BOXES[0]}, or something behind it.\n2. Wait, let me look at the"


def one_row(row, save=list):
    return scored(BENCHMARK[:1], save([{"id": 0, **row}]), family="generic-pixel")


def answers(**more):
    return [{"id": n, "pred_bbox": box, **more} for n, box in enumerate(BOXES)]


# What a row says about its answer.


@pytest.mark.parametrize("save", [list, as_table])
@pytest.mark.parametrize(
    "detail",
    [{"finish_reason": "length"}, {"stop_reason": "max_tokens"}, {"is_truncated": True}, {"cut_off": 1}],
)
@pytest.mark.parametrize("column", ["answer", "response"])
def test_a_draft_that_was_cut_off_is_not_scored(column, detail, save):
    result = one_row({column: DRAFT, **detail}, save)
    assert (result.metrics["ACC@0.5"], result.counts["unparsed"]) == (0, 1)
    assert "cut off" in " ".join(result.warnings)


def test_rows_in_memory_and_whole_replies_keep_their_details():
    reply = {"choices": [{"message": {"content": DRAFT}, "finish_reason": "length"}]}
    source = saved("mine", BENCHMARK[:1])
    for row in ({"answer": DRAFT, "finish_reason": "length"}, {"response": reply}):
        result = refeval.score("custom", [{"id": 0, **row}], source=source, family="generic-pixel")
        assert result.counts["unparsed"] == 1


def test_reasoning_apart_shows_that_the_text_is_the_answer():
    row = {"answer": DRAFT, "finish_reason": "length"}
    assert [one_row(row | more).counts["unparsed"] for more in ({}, {"reasoning_content": "Hm."})] == [1, 0]


@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_tokens": 90, "completion_tokens": "1,024"},
        {"usage": {"input_tokens": 90, "output_tokens": 1024}},
    ],
)
def test_token_counts_are_kept(counts):
    split = Split(BenchmarkEntry(name="refcoco"), "val", "bbox_rec", "unc")
    rows = [{"id": 0, "response": str(BOXES[0]), **counts}]
    answer = read_predictions(rows, split, prepared(BENCHMARK).samples, ()).answers["0"]
    assert (answer.prompt_tokens, answer.completion_tokens) == (90, 1024)


@pytest.mark.parametrize(
    "filler", [{}, {"answer": ""}, {"boxes": []}, {"boxes": [0, 0, 0, 0]}, {"response": "Error: HTTP 500"}]
)
def test_a_row_with_an_error_failed_and_did_not_abstain(filler):
    assert one_row({"error": "HTTP 500", **filler}).counts["failed"] == 1


@pytest.mark.parametrize(("error", "warnings"), [(None, 0), (3.5, 0), ("none", 0), ("not JSON", 1)])
def test_an_answer_beside_an_error_column_is_scored(error, warnings):
    result = one_row({"boxes": BOXES[0], "error": error})
    assert (result.metrics["ACC@0.5"], len(result.warnings)) == (1, warnings)


# Where the rows lie, and which split they are of.


@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows: {"accuracy": 1, "per_item": rows},
        lambda rows: {"id": "run-7", "outputs": rows, "metrics": [{"name": "acc"}]},
        lambda rows: {"run": {"model": "m", "log": rows}},
    ],
)
def test_rows_are_found_under_any_key(wrap):
    assert scored(json.dumps(wrap(BENCHMARK)), json.dumps(wrap(answers()))).metrics["ACC@0.5"] == 1


def test_rows_under_two_keys_are_refused():
    with pytest.raises(UserError, match=r"several keys \('data', 'results'\)"):
        scored(BENCHMARK, json.dumps({"data": answers(), "results": answers()}))


@pytest.mark.parametrize(
    "reword", [lambda thing: f"no {thing[-4:]}", lambda thing: f"{thing} by {thing[::-1]}"]
)
def test_a_run_on_other_expressions_is_refused_whatever_its_ids(reword):
    rows = [row | {"instruction": reword(thing)} for row, thing in zip(answers(), THINGS, strict=True)]
    with pytest.raises(UserError, match="4 of 4 rows have another expression"):
        scored(BENCHMARK, [row | {"gt_bbox": box} for row, box in zip(rows, BOXES, strict=True)])


def test_a_few_other_expressions_are_counted_and_a_prompt_is_none():
    rows = [
        row | {"instruction": f"Find {thing} in this {n}00px image.", "gt_bbox": box}
        for n, (row, thing, box) in enumerate(zip(answers(), THINGS, BOXES, strict=True))
    ]
    assert scored(BENCHMARK, rows).warnings == scored(BENCHMARK, answers(prompt="Find it.")).warnings == []
    rows[1]["instruction"] = "a chair"
    assert "1 row ('line 2') with another expression" in scored(BENCHMARK, rows).warnings[0]


def test_a_run_on_other_targets_is_refused_whatever_its_ids():
    with pytest.raises(UserError, match=r"another image or true box .* 4 of 4 rows"):
        scored(BENCHMARK, answers(gt_bbox=[500, 400, 600, 470]))


def test_several_runs_in_one_file_are_refused_and_a_second_try_is_not():
    with pytest.raises(UserError, match="4 of its 4 samples have several rows"):
        scored(BENCHMARK, answers() + answers(pred_bbox=[1, 1, 9, 9]))
    failures = answers(pred_bbox=None, error="HTTP 500")
    for rows in (failures + answers(), answers() + failures):
        assert scored(BENCHMARK, rows).metrics["ACC@0.5"] == 1


def test_rows_on_a_second_sheet_are_not_passed_over():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("more")):
        sheet.append(["id", "answer"])
        sheet.append([0, "none"])
    book.save("two.xlsx")
    with pytest.raises(UserError, match="the sheet 'more' has such rows too"):
        refeval.score("custom", "two.xlsx", source=saved("mine", BENCHMARK))


def test_score_assumes_no_split():
    def score(name, **more):
        rows = saved(name, [{"id": "QX7A0-0", "points": [788, 491], **more}])
        return refeval.score("osworld-g", rows, source=CASES / "sources/osworld-g")

    with pytest.raises(UserError, match=r"has the splits test, refined. .* `split`"):
        score("preds.jsonl")
    assert "|split:refined|" in score("preds.jsonl", split="refined").signature
    assert "|split:test|" in score("preds_test.jsonl").signature


# A user's benchmark.


def coco(*annotations):
    things = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [10 + 50 * n, 10, 40, 40], **more}
        for n, more in enumerate(annotations)
    ]
    images = [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}]
    return json.dumps({"images": images, "annotations": things, "categories": [{"id": 1, "name": "cup"}]})


def test_only_a_true_crowd_is_left_out_and_that_is_said():
    painted = {"iscrowd": 1, "attributes": {"occluded": False}}
    assert len(prepared(coco({}, painted), targets="any").samples[0].boxes) == 2
    assert len(prepared(coco({"iscrowd": 1})).samples) == 1
    crowded = prepared(coco({}, {"iscrowd": 1}))
    assert len(crowded.samples[0].boxes) == 1
    assert "1 of its annotations are crowds, and are left out" in crowded.summary.warnings[0]


def worded(column, *templates):
    bare = [{name: value for name, value in row.items() if name != "expression"} for row in BENCHMARK]
    return [row | {column: templates[n % len(templates)].format(THINGS[n])} for n, row in enumerate(bare)]


@pytest.mark.parametrize("column", ["instruction", "text", "expression", "question"])
def test_a_whole_prompt_is_refused_with_the_line_that_reads_it(column):
    rows = worded(column, "Task: {}. Reply with two numbers.")
    with pytest.raises(UserError, match=r'`question: "Task: {expression}. Reply with two numbers."`'):
        prepared(rows)
    samples = prepared(rows, question="Task: {expression}. Reply with two numbers.").samples
    assert tuple(sample.expression for sample in samples) == THINGS
    assert prepared(rows, question="{expression}").samples[0].expression == rows[0][column]


def test_prompts_of_several_wordings_are_refused_and_instructions_are_not():
    with pytest.raises(UserError, match="whole prompts"):
        prepared(worded("query", "Give the bounding box of {}", "{}: its coordinates?"))
    assert prepared(worded("instruction", "click on {}")).summary.warnings == []


def in_thousandths(width, height):
    draw = random.Random(0)
    corners = [(draw.randrange(800), draw.randrange(800)) for _ in range(40)]
    row = {"image": "b.png", "width": width, "height": height}
    return [row | {"expression": f"{x}", "boxes": [x, y, x + 199, y + 199]} for x, y in corners]


@pytest.mark.parametrize("size", [(1920, 1080), (1024, 768)])
@pytest.mark.parametrize("as_polygons", [False, True])
def test_truth_on_another_scale_is_refused_until_the_scale_is_stated(size, as_polygons):
    rows = in_thousandths(*size)
    x1 = rows[0]["boxes"][0]
    for row in rows if as_polygons else ():
        box = row.pop("boxes")
        row["mask"] = [[box[i] for i in (0, 1, 2, 1, 2, 3, 0, 3)]]
    with pytest.raises(UserError, match="box_scale: 1000"):
        prepared(rows)
    assert prepared(rows, box_scale=1000).samples[0].boxes[0][0] == pytest.approx(x1 * size[0] / 1000, abs=1)


def test_pixels_can_be_stated(capsys):
    source, rows = saved("mine", in_thousandths(1920, 1080)), saved("rows", [{"id": 0, "boxes": []}])
    command = ["score", "--benchmark", "custom", "--source", str(source), "--predictions", str(rows)]
    assert (main(command), main([*command, "--no-normalized"])) == (1, 0)
    assert "--no-normalized" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("set-1/p0.json", "LabelMe"),
        ("set-2/Annotations/p0.xml", "VOC"),
        ("set-3/labels/p0.txt", "YOLO"),
        ("set-4", "CVAT"),
        ("set-5", "Label Studio"),
    ],
)
def test_a_labelling_tool_is_named_by_a_file_or_its_folder(source, name):
    with pytest.raises(UserError, match=f"{name}.* COCO"):
        refeval.score("custom", [], source=CASES / "labelling" / source)

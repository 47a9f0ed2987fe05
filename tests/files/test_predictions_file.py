"""Nothing in a predictions file is dropped or fixed in silence."""

import json
import math
from pathlib import Path

import pytest

import refeval
from refeval.core.errors import UserError
from support.own_files import CUP, as_table, saved, scored
from support.project import Project

BOX, MISS = [20, 10, 60, 50], [100, 20, 180, 80]
# So many that one fault is too small a share to be noticed by its effect on the score.
BENCHMARK = [CUP | {"x1": n} for n in range(40)]
RIGHT = [{"id": n, "boxes": [[n, 10, 60, 50]]} for n in range(40)]


@pytest.mark.parametrize(
    ("last", "hits", "warning"),
    [
        ([{"id": 39, "boxes": [[math.nan, 10, 60, 50]]}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": [[None, 10, 60, 50]]}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": "[(20, 10, inf, nan)]"}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": "NaN"}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": math.nan}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": [BOX], "scores": [math.inf]}], 39, "NaN or infinity ('line 40')"),
        ([{"id": 39, "boxes": [[60, 10, 20, 50]]}], 39, "an inverted box (ids '39')"),
        ([RIGHT[39], {"id": "39", "boxes": [MISS]}], 39, "a repeated id ('39'); the last row"),
        ([RIGHT[39], {"id": 40, "boxes": [BOX]}], 40, "an unknown id ('40')"),
        ([RIGHT[39], {"id": 0, "split": "val", "boxes": [MISS]}], 40, "of another split ('val')"),
        ([], 39, "1 of 40 samples are missing"),
    ],
)
def test_one_odd_row_gets_one_warning(last, hits, warning):
    result = scored(BENCHMARK, RIGHT[:39] + last)
    assert result.metrics["ACC@0.5"] == hits / 40
    assert [warning in text for text in result.warnings] == [True], result.warnings


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": 900, "boxes": [BOX]}, "its ids are like '900', and the split's like '0'"),
        ({"id": 0, "split": "val", "boxes": [BOX]}, "their split is 'val'"),
    ],
)
def test_a_file_for_another_split_is_refused(row, message):
    with pytest.raises(UserError, match=f"predictions: none of its rows belongs to custom test.*{message}"):
        scored([CUP], [row])


def test_a_file_named_for_another_split_is_warned_of():
    saved("val.jsonl", [CUP])
    result = refeval.score("custom", saved("mine_test.jsonl", RIGHT[:1]), source=".", split="val")
    assert result.warnings == [
        "mine_test.jsonl: by its name this file is for test, but it is scored on custom val bbox_rec."
    ]


@pytest.mark.parametrize("save", [list, as_table])
@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"boxes": [BOX], "split": "Test"}, "ok"),
        ({"box": BOX}, "ok"),
        ({"boxes": "[[ 20.  10.  60.  50. ]\n [1.e+02 2.0e+01 180.5 80 ]]"}, "ok"),
        ({"boxes": [MISS, BOX], "scores": [0.2, 0.9]}, "ok"),
        ({"answer": "[0.1, 0.1, 0.3, 0.5]"}, "ok"),
        ({"answer": [0.1, 0.1, 0.3, 0.5]}, "ok"),
        ({"boxes": []}, "abstained"),
        ({"boxes": [[]]}, "abstained"),
        ({"boxes": [BOX], "absent": True}, "abstained"),
        ({"boxes": None}, "unparsed"),
        ({"answer": None}, "unparsed"),
    ],
)
def test_each_field_gives_its_status(fields, status, save):
    result = scored([CUP], save([{"id": 0, **fields}]))
    assert (result.counts[status], result.metrics["IoU"]) == (1, pytest.approx(float(status == "ok")))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"boxes": [BOX]}, "`id` is missing"),
        ({"id": 1, "bbox": BOX}, "needs one of answer, boxes, points, mask (found: ['id', 'bbox'])"),
        ({"id": 1, "boxes": [BOX[:3]]}, "a box is four numbers"),
        ({"id": 1, "boxes": [BOX], "scores": [1, 1]}, "2 `scores` for 1 boxes"),
        ({"id": 1, "mask": {"size": [10, 10], "counts": [100]}}, "the mask's size is 10x10"),
        ({"id": 1, "absent": "maybe"}, "'maybe' is neither true nor false"),
    ],
)
def test_a_faulty_row_is_refused_by_line(row, message):
    with pytest.raises(UserError, match=r"^predictions, line 2: ") as refusal:
        scored([CUP, CUP], [RIGHT[0], row])
    assert message in str(refusal.value)


def test_the_command_keeps_warnings_and_errors_off_its_json():
    saved("mine.csv", as_table([CUP, CUP]))
    score = ("score", "--benchmark", "custom", "--source", "mine.csv", "--json", "--predictions")
    done = Project(Path.cwd()).refeval(*score, saved("short.jsonl", RIGHT[:1]))
    assert json.loads(done.stdout)["counts"]["missing"] == 1
    assert done.stderr.startswith("Warning: 1 of 2 samples are missing")
    done = Project(Path.cwd()).refeval(*score, saved("bad.csv", "id,x,y\n0,1,up\n"), fails=True)
    assert (done.stdout, done.stderr) == ("", "Error: bad.csv, line 2: `y`: 'up' is not a number.\n")

"""However a file was saved, it gives the same values; what is ambiguous is refused by line."""

import gzip
import json
import os
import unicodedata
from pathlib import Path

import pytest

from refeval.core.errors import UserError
from refeval.files.rows import read_rows
from support.own_files import CUP, as_lines, as_table, prepared, saved, scored
from support.saved_as import ROWS

BENCHMARK = [
    {
        "id": 7,
        "image": "b.png",
        "x1": 10.5,
        "y1": 20,
        "x2": 1210.5,
        "y2": 1020,
        "expression": 'a "red"; cup,',
    },
    {"id": 8, "image": "c.png", "x1": 0, "y1": 0.25, "x2": 100, "y2": 50.25, "expression": "l’été au café"},
]
PREDICTIONS = [
    {"id": 7, "x1": 10.5, "y1": 20, "x2": 1210.5, "y2": 520, "note": "half"},
    {"id": 8, "x1": 0, "y1": 0.25, "x2": 25, "y2": 50.25, "note": "un quart, à peu près"},
]
HEADER = "image,expression,x1,y1,x2,y2\n"
LINE = as_lines([CUP])


@pytest.mark.parametrize("form", ROWS)
def test_a_benchmark_has_the_same_samples(form):
    result = prepared(ROWS[form](BENCHMARK))
    assert [(s.id, s.image, s.expression, s.boxes) for s in result.samples] == [
        ("7", "b.png", 'a "red"; cup,', ((10.5, 20, 1210.5, 1020),)),
        ("8", "c.png", "l’été au café", ((0, 0.25, 100, 50.25),)),
    ]
    assert result.summary.warnings == []


@pytest.mark.parametrize("form", ROWS)
def test_predictions_have_the_same_score(form):
    result = scored(BENCHMARK, ROWS[form](PREDICTIONS))
    assert (result.metrics["IoU"], result.counts["ok"], result.warnings) == ((0.5 + 0.25) / 2, 2, [])


def test_texts_that_look_the_same_are_the_same():
    typed = unicodedata.normalize("NFD", " le\u00a0café\nnoir ")
    (sample,) = prepared(as_table([CUP | {"expression": typed, "group": typed}])).samples
    assert (sample.expression, *sample.groups) == ("le café noir", "le café noir")


def test_a_fence_inside_an_answer_is_kept():
    answer = "```json\n[1, 2, 3, 4]\n```"
    path = saved("rows", f"```csv\n{as_table([{'id': 0, 'answer': answer}])}```")
    assert [row.fields["answer"] for row in read_rows(path, ("id", "answer"))] == [answer]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + 'a.png,cup,1,1,"1,200",50\n', "line 2: `x2`: '1,200' could have a decimal comma or a thou"),
        (HEADER + "a.png,cup,1,5,1,5,20,50\n", "line 2: more cells than the header"),
        (HEADER + 'a.png,"cup,1,1,9,9\na.png,mug,1,1,9,9\n', "line 2: a quote is misplaced or left open"),
        (
            HEADER + 'a.png,"two\nlines",1,1,9,9\na.png,cup,1,#DIV/0!,9,9\n',
            "line 4: `y1`: '#DIV/0!' is not a",
        ),
        (HEADER + "a.png,cup,1,1,9²,9\n", "line 2: `x2`: '9²' is not a number"),
        (HEADER + "a.png,cup,1,1,9", "line 2: `y2` is empty"),
        ("image,expression,x1,X1\n", "line 1: two columns are named 'x1'"),
        ("a.png,cup,1,1,9,9\n", "line 1: neither JSON nor a table with a header"),
        (LINE + LINE[:-20] + "\n" + LINE, "line 2: not valid JSON"),
        (LINE + LINE[:-20], "line 2: not valid JSON"),
        (json.dumps([CUP, CUP])[:-1], "line 1: not valid JSON (Expecting ',' delimiter at column 170)"),
        (json.dumps([CUP], indent=1).replace("20", "2O"), "line 5: not valid JSON"),
        (LINE[:-2] + "\n" + LINE, "in the value that starts on line 1"),
        (f"{json.dumps(CUP, indent=1)}\n" * 2, "line 9: text follows the end of a JSON value"),
        (LINE + LINE.strip() + LINE, "line 2: text follows the end of a JSON value"),
        (json.dumps([CUP, CUP | {"x1": "left"}]), "line 1, record 2: `x1`: 'left' is not a number"),
        (LINE.replace("}", ', "x1": 21}'), "line 1: the key 'x1' is given twice"),
        (LINE.replace("}", ', "X1": 21}'), "line 1: two keys differ only in case"),
        ("[1, 2]", "line 1: a row must be a JSON object"),
        ("# é\n".encode() + "# é\n".encode("cp1252"), "line 2: not UTF-8 text"),
        (LINE.encode("utf-16")[:-1], "not UTF-16 text, or cut off"),
        (gzip.compress(LINE.encode(), mtime=0), "this is gzip-compressed"),
        (b"PK\x03\x04\x14\x00", "this is a zip archive or a workbook"),
        (HEADER, "it holds no sample"),
        ("", "it holds no sample"),
    ],
)
def test_what_is_ambiguous_or_broken_names_the_file_the_line_and_the_cause(content, message):
    with pytest.raises(UserError) as refusal:
        prepared(content)
    assert str(refusal.value).startswith("mine")
    assert message in str(refusal.value)


def test_a_pipe_is_refused_and_not_waited_on():
    os.mkfifo("pipe")
    both_ends = os.open("pipe", os.O_RDWR)
    os.write(both_ends, LINE.encode() * 100)
    with pytest.raises(UserError, match="pipe: this is a stream"):
        list(read_rows(Path("pipe"), ()))
    os.close(both_ends)

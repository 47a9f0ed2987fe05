"""What holds for any rows, and for any damage to a file."""

import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from refeval.core import masks
from refeval.core.errors import UserError
from refeval.files.numbers import to_number
from refeval.files.rows import read_rows
from refeval.files.shapes import structured, to_rle
from support.own_files import CUP, as_lines, as_table, prepared, saved

TEXTS = st.text(st.sampled_from("ab é杯\"',;|\t\n{}[]\\#`"), min_size=1).map(str.strip)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


@given(st.lists(TEXTS, min_size=1), st.sampled_from([*",;\t|", "lines", "list"]), ENCODINGS)
def test_any_text_comes_back_as_it_was_saved(texts, form, encoding):
    rows = [{"id": str(number), "answer": text} for number, text in enumerate(texts)]
    save = {"lines": as_lines, "list": json.dumps}.get(form, lambda rows: as_table(rows, delimiter=form))
    path = saved("rows", save(rows).encode(encoding))
    assert [row.fields for row in read_rows(path, ("id", "answer"))] == rows


@given(st.integers(-(10**11), 10**11), st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]))
def test_a_number_with_two_decimals_is_read_in_any_locale(cents, marks):
    assert to_number(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))) == cents / 100


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)), st.sampled_from([json.dumps, repr]))
def test_a_mask_in_a_cell_comes_back(pixels, spell):
    mask = masks.from_array(pixels)
    cell = spell({"size": list(mask.size), "counts": mask.counts})
    assert np.array_equal(masks.to_array(to_rle(structured(cell))), pixels)


def test_a_run_length_string_that_spells_nan_is_left_alone():
    assert structured(repr({"counts": "0[nan]1inf"})) == {"counts": "0[nan]1inf"}


@given(st.sampled_from([as_lines, as_table]), st.integers(0, 150), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_benchmark_is_read_or_refused_by_name(save, start, length, damage):
    content = save([CUP, CUP]).encode()
    try:
        outcome = prepared(content[:start] + damage + content[start + length :]).samples
    except UserError as error:
        outcome = str(error)
    assert outcome.startswith("mine") if isinstance(outcome, str) else all(s.boxes for s in outcome)

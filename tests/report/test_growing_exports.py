"""An export that reuses the last one's parts equals one that is written from nothing."""

import csv
import io
import sys

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refeval
from refeval.reports import exports
from refeval.reports.exports import write_exports
from refeval.reports.formatting import for_spreadsheet
from refeval.reports.score_tables import csv_lines
from refeval.store import runs
from refeval.store.query import find_runs
from refeval.store.runs import KeptRun


@pytest.fixture
def keep(toy, monkeypatch):
    monkeypatch.setattr(runs, "_ROWS_AT_ONCE", 5)

    def keep(name, task="bbox_rec", side=50):
        evaluator = refeval.Evaluator("custom", source=toy["source"], task=task, family="generic-pixel")
        for sample in evaluator.samples:
            evaluator.update(sample.id, f'="é",\r\n{name} {sample.id}: [0, 0, {side}, {side}]')
        evaluator.keep(name)

    return keep


def exported(results, names):
    runs = {run.result.model: run for run in find_runs()}
    write_exports([runs[name] for name in names], results)
    folder = results / "exports"
    texts = {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix != ".parquet"
    }
    return pq.read_table(folder / "samples.parquet").to_pylist(), texts


def test_only_what_is_new_or_changed_is_read_again(keep, tmp_path, monkeypatch):
    read, cases, folder = set(), KeptRun.cases, tmp_path / "growing"
    monkeypatch.setattr(
        KeptRun, "cases", lambda run, **keys: read.add(run.result.model) or cases(run, **keys)
    )
    fresh = (tmp_path / f"fresh-{number}" for number in range(99))

    def anew(names):
        expected = exported(next(fresh), names)
        assert len(expected[0]) == 12 * len(names)
        read.clear()
        assert exported(folder, names) == expected
        return "".join(sorted(read))

    for name in "abc":
        keep(name)
    assert anew("ac") == "ac"
    assert anew("cba") == "b"
    assert anew("ba") == ""
    assert len(list((folder / "runs").rglob("*.zst"))) == 2
    keep("a", side=70)
    assert anew("ba") == "a"
    keep("p", task="point")  # it brings other columns
    assert anew("pba") == "abp"
    (folder / "exports/samples.csv").write_text("edited")
    (folder / "exports/samples.parquet").unlink()
    assert anew("pba") == ""


def test_long_answers_give_the_same_export_and_are_not_stored_again(keep, tmp_path, monkeypatch):
    keep("a")
    expected = exported(tmp_path / "short", "a")
    monkeypatch.setattr(exports, "_LONG_ROW_BYTES", 10)
    assert exported(tmp_path / "long", "a") == expected
    assert [path.suffix for path in (tmp_path / "long/runs/.exported").iterdir()] == [".jsonl"]


@given(st.lists(st.none() | st.integers() | st.floats() | st.text(',"\r\n\t =-aé'), min_size=2))
def test_a_row_is_written_as_the_csv_module_writes_it(row):
    expected = io.StringIO()
    csv.writer(expected).writerow(for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row)
    assert csv_lines([row]) == expected.getvalue().encode()


def test_a_file_of_the_users_among_the_predictions_stays(keep, tmp_path):
    keep("a")
    keep("b")
    exported(tmp_path, "a")
    (tmp_path / "exports/predictions/a/notes.txt").write_text("mine")
    _, texts = exported(tmp_path, "b")
    assert [name for name in texts if name.startswith("predictions/a/")] == ["predictions/a/notes.txt"]


def test_long_answers_are_written_and_read_a_few_at_a_time(keep, tmp_path, monkeypatch):
    keep("a")
    monkeypatch.setattr(runs, "_CHARACTERS_AT_ONCE", 50)  # two answers
    keep("b")
    found, _ = exported(tmp_path, "ab")
    assert [row["answer"].replace("\nb ", "\na ") for row in found[12:]] == [
        row["answer"] for row in found[:12]
    ]
    groups = {
        run.result.model: pq.ParquetFile(run.folder / "answers.parquet").num_row_groups for run in find_runs()
    }
    assert groups == {"a": 3, "b": 6}


def test_the_report_and_the_exports_do_not_import_pandas(showcase, project):
    program = f"""
import sys, refeval
from pathlib import Path
from refeval.store.query import find_runs
from refeval.reports.exports import write_exports
refeval.report(project={str(showcase)!r})
write_exports(find_runs(project={str(showcase)!r}), Path("results"))
print("pandas" in sys.modules)
"""
    assert project.command(sys.executable, "-c", program).stdout == "False\n"

"""A doubt about a score goes wherever the score goes."""

import json
import warnings
import zipfile
from pathlib import Path

import msgspec
import pandas as pd
import pytest

import refeval
from refeval.cli import main
from refeval.core.notes import ScoreWarning
from refeval.core.records import Answer
from refeval.reports.averages import stored_averages
from refeval.reports.methods import methods_paragraph
from refeval.reports.summary import summary
from refeval.store.query import find_runs
from support.chat_server import completion, error
from support.kept import eight_splits, keep_run, right_when
from support.toy import sloppy_reply, toy_benchmark

RIGHT = right_when(lambda position: True)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(server, **keys):
    benchmark = toy_benchmark(Path.cwd())
    return refeval.evaluate("ours", server.entry()["api_url"], [benchmark], family="generic-unit", **keys)


def test_a_note_reaches_every_output(server, capsys):
    def reply(asked):
        return completion("<think>Hm", "length") if "red" in asked.prompt else sloppy_reply(asked)

    server.reply = reply
    with pytest.warns(ScoreWarning, match="^cut-off: ours on custom test bbox_rec: 6 of 12"):
        result = evaluate(server, generation={"max_tokens": 9})
    assert set(result.table.notes) == {"cut-off"}
    assert pd.read_csv("results/scores.csv").columns[-1] == "notes"
    files = ("scores.csv", "summary.txt", "report.html", "exports/table.tex", "exports/samples.csv")
    assert [name for name in files if "cut-off" not in Path("results", name).read_text()] == []
    assert json.loads(Path("results/results.json").read_text())["runs"][0]["scores"][0]["notes"] == [
        "cut-off"
    ]
    for command in (
        *(["table", "--format", name] for name in ("text", "csv", "md", "tex")),
        ["list", "runs"],
    ):
        capsys.readouterr()
        main(command)
        assert "cut-off" in capsys.readouterr().out, command
    manifest = json.loads(zipfile.ZipFile(refeval.bundle("runs.zip")).read("manifest.json"))
    assert manifest["runs"][0]["scores"][0]["notes"] == ["cut-off"]


def test_a_sound_score_has_no_note_and_no_warning(server):
    server.reply = sloppy_reply
    with warnings.catch_warnings():
        warnings.simplefilter("error", ScoreWarning)
        assert evaluate(server).notes == []
        assert evaluate(server, limit=6).notes == ["partial"]


def test_an_average_has_the_notes_of_all_its_splits(tmp_path):
    first, *others = eight_splits(tmp_path / "source", 3)
    runs = [keep_run("ours", first, lambda n, sample: RIGHT(n, sample) if n else Answer(error="down"))]
    runs += [keep_run("ours", split, RIGHT) for split in others]
    assert stored_averages(runs)[0].score.notes == ("partial", "failed")
    assert runs[1].result.doubts == ("partial",)


def test_a_run_that_was_stored_without_notes_gets_them(tmp_path):
    run = keep_run("ours", eight_splits(tmp_path / "source", 3)[0], RIGHT)
    record = msgspec.to_builtins(run.record)
    record["result"] |= {
        "warnings": ["2 of 3 answers were cut off. Raise `max_tokens`."],
        "warning_details": [],
    }
    for score in record["result"]["scores"]:
        del score["notes"]
    (run.folder / "run.json").write_text(json.dumps(record))
    assert find_runs()[0].result.score().notes == ("partial", "cut-off")


def test_every_draw_is_diagnosed(tmp_path):
    def lost(position, sample):
        return RIGHT(position, sample) if position % 3 else Answer(text="florp")

    run = keep_run("ours", eight_splits(tmp_path / "source", 6)[0], RIGHT, lost, lost)
    assert "unparsed" in run.result.score().notes
    assert "4 of 18 answers are unparsed" in summary([run])
    assert "4 unread" in summary([run])


def test_identical_draws_have_no_spread(tmp_path):
    runs = [keep_run("ours", split, RIGHT, RIGHT) for split in eight_splits(tmp_path / "source", 3)]
    for score in (runs[0].result.score(), stored_averages(runs)[0].score):
        assert (score.sd, score.notes) == (None, ("partial", "identical-draws"))
    assert "+/-" not in summary(runs)
    assert "standard deviation" not in summary(runs)


@pytest.mark.filterwarnings("ignore::refeval.core.notes.ScoreWarning")
def test_a_refused_setting_is_not_said_to_be_used(server):
    def reply(asked):
        refusal = error(400, "Unsupported parameter: 'temperature' is not supported with this model.")
        return refusal if "temperature" in asked.body else sloppy_reply(asked)

    server.reply = reply
    assert evaluate(server).notes == ["refused-setting"]
    text = methods_paragraph(find_runs())
    assert "temperature 0" not in text
    assert "the server's own temperature" in text
    (run,) = json.loads(zipfile.ZipFile(refeval.bundle("runs.zip")).read("manifest.json"))["runs"]
    assert run["refused_options"] == {"temperature": 12}

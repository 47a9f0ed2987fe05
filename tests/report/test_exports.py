import csv
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import refeval
from support.chat_server import completion
from support.foreign_text import FOREIGN
from support.sources import write
from support.toy import sloppy_reply


def test_the_per_sample_table_adds_up_to_the_scores_and_keeps_texts_exactly(reported):
    table = pd.read_parquet(reported / "results/exports/samples.parquet")
    sloppy, scores = table[table.model == "sloppy"], reported.scores(model="sloppy")
    assert sloppy[list(scores)].mean().to_dict() == pytest.approx(scores)
    assert set(table[table.status == "unparsed"].answer) == set(FOREIGN)
    assert all((reported / image).is_file() for image in sloppy.picture)
    assert all(row.expression in row.prompt for row in sloppy.itertuples())


@pytest.mark.parametrize("name", ["scores.csv", "exports/samples.csv"])
def test_no_cell_is_a_formula(reported, name):
    with (reported / "results" / name).open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=1+1" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_latex_holds_only_its_own_commands(reported):
    latex = (reported / "results/exports/table.tex").read_text()
    assert set(re.findall(r"\\([a-z]+)", latex)) == {
        *("begin", "end", "toprule", "midrule", "bottomrule"),
        *("textbackslash", "textless", "textgreater", "textbar"),
        *("multicolumn", "cmidrule", "textbf", "fontsize", "selectfont", "setlength", "tabcolsep", "rlap"),
    }
    rows = latex.partition("\\midrule\n")[2].partition("\\bottomrule")[0].splitlines()
    marks = [re.findall(r"(?<!\\)[&%$_]", row.replace(r"\rlap{$^{!}$}", "")) for row in rows]
    assert marks == [["&"]] * 4 + [[]] * (len(rows) - 4)  # a long name goes on in further lines
    assert rows[0].startswith(r"exact & \textbf{100.0}")


def test_markdown_keeps_its_columns_and_holds_no_tags(reported):
    rows = (reported / "results/exports/table.md").read_text().partition("\n\n")[0].splitlines()
    assert [len(re.findall(r"(?<!\\)\|", row)) for row in rows] == [3] * 6
    assert not any("<" in row for row in rows)


def test_provenance(reported):
    found = json.loads((reported / "results/provenance.json").read_text())
    assert (found["config"]["seed"], found["config"]["models"][0]["concurrency"]) == (0, 32)
    assert found["packages"]["pandas"] == pd.__version__
    assert f"data:{found['data'][0]['digest']}|" in (reported / "results/scores.csv").read_text()
    assert found["models"]["exact"]["served_models"] == ["served-name"]


def test_overlap_exits_1_when_a_training_image_was_evaluated(reported, tmp_path):
    listed = tmp_path / "train.txt"
    listed.write_text("data/image-3.png\ndata/image-300.png\n")
    assert "1 of 24 evaluated images" in reported.refeval("overlap", listed, fails=True).stdout
    listed.write_text("data/image-300.png\n")
    assert "0 of 24" in reported.refeval("overlap", listed).stdout


def test_the_centre_of_an_inverted_box_is_still_a_miss_when_exported(project, toy):
    x1, y1, x2, y2 = json.loads((project / toy["source"]).read_text().splitlines()[0])["boxes"][0]
    write(project / "made.jsonl", [{"id": 0, "boxes": [[x2, y1, x1, y2]]}])
    model = {
        "name": "made",
        "backend": "predictions",
        "files": [{"benchmark": "custom", "path": "made.jsonl"}],
    }
    project.configure([model], [toy | {"tasks": ["point"]}]).snakemake()
    exported = "results/exports/predictions/made/custom.test.point.jsonl"
    again = refeval.score("custom", exported, task="point", source=toy["source"])
    assert (again.counts["ok"], again.metrics, project.scores()) == (1, {"Point_ACC": 0}, {"Point_ACC": 0})


def test_the_methods_paragraph_claims_nothing_about_training(reported):
    page = (reported / "results/report.html").read_text()
    assert "exact (exact) was run with temperature 0" in page
    assert "zero-shot" not in page


@pytest.mark.slow
def test_all_draws_are_exported_and_the_recorded_config_can_be_run(project, toy, server):
    variants = {"plain": {}, "hot": {"generation": {"temperature": 0.7}, "repeats": 2}}
    server.reply = lambda asked: completion(sloppy_reply(asked), reasoning_content=f"Thought {asked.number}.")
    models = [{"name": "floor", "backend": "baseline"}, server.entry(variants=variants)]
    project.configure(models, [toy], limit=4).snakemake()
    scores = (project / "results/scores.csv").read_text()

    table = pd.read_parquet(project / "results/exports/samples.parquet")
    assert list(zip(table.model, table.draw, strict=True))[::4] == [
        *(("floor", 0), ("served:plain", 0), ("served:hot", 0), ("served:hot", 1))
    ]
    assert table.reasoning.nunique() == 12
    for row in table.itertuples():
        with Image.open(row.image_path) as image:
            assert (Path(row.image_path).is_absolute(), image.size) == (True, (row.width, row.height))

    recorded = json.loads((project / "results/provenance.json").read_text())["config"]
    (project / "recorded.json").write_text(json.dumps(recorded))
    shutil.rmtree(project / "config")
    shutil.rmtree(project / "results")
    project.refeval("run", "--configfile", "recorded.json")
    assert ((project / "results/scores.csv").read_text(), len(server.asked)) == (scores, 12)

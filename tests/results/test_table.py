import csv
import io
import re
from statistics import fmean, stdev

import pytest

import refeval
from refeval.core.records import Answer
from refeval.core.terminal import unstyled
from refeval.reports.averages import stored_averages
from refeval.reports.formatting import TEXT_WIDTH
from refeval.reports.main_table import main_table
from refeval.reports.summary import summary
from refeval.store.query import find_runs
from support.foreign_text import FOREIGN
from support.kept import EIGHT_SPLITS, eight_splits, keep_run, right_when

OURS = "ours_grpo:step-6000"
AVERAGE = "RefCOCO/+/g average bbox_rec ACC@0.5"


def first(count):
    return right_when(lambda position: position < count)


def rows_of(text):
    return {row["model"]: row for row in csv.DictReader(io.StringIO(text))}


def markdown_cells(text):
    lines = text.partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def test_the_splits_come_in_the_papers_order_and_end_in_their_mean(paper, command):
    printed = command("table", OURS, "InternVL3.5-8B", "--format", "csv")
    header, *rows = csv.reader(io.StringIO(printed))
    assert [tuple(name.split()[:2]) for name in header[1:9]] == EIGHT_SPLITS
    assert (header[0], header[9]) == ("model", AVERAGE)
    assert [row[0] for row in rows] == [OURS, "InternVL3.5-8B"]
    scores = {run.split_name: 100 * run.result.score().value for run in find_runs([OURS])}
    assert rows[0][2] == f"{scores['refcoco testA bbox_rec']:.1f}"
    assert rows[0][9] == f"{fmean(scores.values()):.1f}"
    assert "refcoco val (unc): 30 of 10,834, partial" in rows[0][10]
    assert refeval.table(OURS)[AVERAGE].item() == pytest.approx(fmean(scores.values()))


def test_there_is_no_average_of_fewer_splits(paper):
    assert not [name for name in refeval.table(benchmark="refcoco") if "average" in name]
    assert stored_averages(find_runs([OURS])[1:]) == []


def test_the_average_is_a_row_of_scores_with_an_interval_narrower_than_a_splits(paper):
    runs = find_runs([OURS])
    table = refeval.Result([run.result for run in runs], None, stored_averages(runs)).table
    splits = table.query("group == 'all' and metric == 'ACC@0.5' and split != 'average'")
    (average,) = table.query("split == 'average'").itertuples()
    assert (average.value, average.n) == (pytest.approx(splits.value.mean()), 240)
    assert average.ci_low < average.value < average.ci_high
    assert average.ci_high - average.ci_low < (splits.ci_high - splits.ci_low).min()
    assert "|partial" in average.signature
    assert list(table.columns[-4:]) == ["signature", "repeats", "sd", "notes"]


def test_the_best_is_bold_a_tie_is_marked_and_a_part_does_not_compete(forty, command):
    for name, count in (("best", 36), ("close", 35), ("poor", 10)):
        keep_run(name, forty(), first(count))
    keep_run("trial", forty(limit=8), first(8))
    printed = command("table", "--format", "md")
    cells = dict(markdown_cells(printed))
    assert cells == {"best": "**90.0**", "close": "87.5†", "poor": "25.0", "trial": "100.0‡"}
    assert "(8 of 40 samples)" in printed
    assert "a partial score does not compete" in printed
    assert [" ".join(line.split()) for line in command("table").splitlines()[-4:]] == [
        "best 90.0",
        "close 87.5 gap not significant",
        "poor 25.0",
        "trial 100.0 partial (8 of 40 samples)",
    ]
    styled = re.findall(r"\x1b\[(\d)m([\d.]+)", refeval.table(format="ansi"))
    assert styled == [("1", "90.0"), ("4", "87.5"), ("2", "100.0")]
    assert "[" not in printed
    assert re.search(r"\*\*90.0\*\* \[7\d\.\d, 9\d\.\d\]", command("table", "--format", "md", "--intervals"))


def test_repeats_give_a_mean_and_a_spread(forty, command):
    keep_run("sampled", forty(), first(28), first(32), first(36))
    keep_run("greedy", forty(), first(4))
    assert markdown_cells(command("table", "--format", "md")) == [
        ["greedy", "10.0!"],
        ["sampled", "**80.0** ± 10.0"],
    ]
    assert "sampled: 3 draws" in command("table")
    assert refeval.table("sampled")["custom test bbox_rec ACC@0.5 sd"].item() == pytest.approx(10)


def test_an_averages_spread_is_that_of_its_draws(here):
    splits = eight_splits(here / "data", images=10)
    runs = [keep_run("sampled", split, first(5), first(9 if n else 1)) for n, split in enumerate(splits)]
    (average,) = stored_averages(runs)
    assert (average.repeats, average.score.sd) == (2, pytest.approx(stdev([0.5, 0.8])))


def test_a_metric_and_groups_can_be_chosen(forty, command):
    keep_run("a", forty(), first(35))
    keep_run("b", forty(), first(2))
    chosen = ("--metric", "ACC@0.9", "--group", "near,far", "--group", "all")
    assert markdown_cells(command("table", "--format", "md", *chosen)) == [
        ["a", "**100.0**", "**50.0**", "**87.5**"],
        ["b", "6.7!", "0.0†!", "5.0!"],
    ]
    assert "Did you mean 'IoU'?" in command("table", "--metric", "iou", fails=True)
    assert "Did you mean 'near'?" in command("table", "--group", "naer", fails=True)


def test_what_makes_rows_unlike_is_said(forty, command):
    keep_run("a", forty(), first(35))
    keep_run("b", forty(protocol="official"), lambda n, sample: first(40)(n, sample) if n < 30 else None)
    said = " ".join(command("table").split())
    assert "The protocols differ. a: standard; b: official." in said
    assert "count as wrong: b 10." in said
    assert (
        rows_of(command("table", "--format", "csv"))["b"]["notes"]
        == "protocol official; custom test: 10 missing"
    )


def test_published_rows_get_their_average_and_their_source(paper, command):
    asked = ("table", OURS, "--published", "qwen2.5-vl-7b", "Qwen2.5-VL-3B")
    rows = rows_of(command(*asked, "--format", "csv"))
    assert rows["Qwen2.5-VL-7B"]["refcoco+ testB (unc) bbox_rec ACC@0.5"] == "76.9"
    assert rows["Qwen2.5-VL-7B"][AVERAGE] == "86.6"
    assert rows["Qwen2.5-VL-3B"][AVERAGE] == ""  # six of its splits are not published
    only_average = rows_of(command("table", OURS, "--published", "Qwen3-VL-8B-Instruct", "--format", "csv"))
    assert only_average["Qwen3-VL-8B"][AVERAGE] == "89.1"
    assert "arXiv 2502.13923 (second-hand)" in command(*asked, "--format", "md")
    assert "Did you mean 'Kosmos-2'?" in command("table", "--published", "Cosmos-2", fails=True)


def test_the_tables_own_csv_can_be_given_as_rows(paper, command, tmp_path):
    (tmp_path / "rows.csv").write_text(command("table", OURS, "--format", "csv", "--intervals"))
    given, measured = refeval.table(OURS, rows=tmp_path / "rows.csv").iloc[:, 1:10].to_numpy()
    assert given == pytest.approx(measured, abs=0.05)


@pytest.mark.parametrize(
    "content",
    [
        "model,refcoco val,refcoco+ testA,source\nTheirs,91.5,80,Their paper\n",
        "\ufeffModel;RefCOCO val;RefCOCO+ testA;Source\r\nTheirs;91,5;80 %;Their paper\r\n",
        "model\trefcoco_val\trefcoco+/testA\trefcocog test\tsource\nTheirs\t91.5\t80\t-\tTheir paper\n",
        '[{"model": "Theirs", "refcoco val": 91.5, "refcoco+ testA": 80, "source": "Their paper"}]',
    ],
)
def test_ones_own_rows_as_people_save_them(paper, tmp_path, content):
    (tmp_path / "rows").write_bytes(content.encode())
    row = refeval.table(OURS, rows=tmp_path / "rows").iloc[0].dropna()
    assert list(row) == ["Theirs", pytest.approx(91.5), pytest.approx(80), "given; Their paper"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("model,refcoco val\nx,0.91\n", "line 2: the scores look like fractions"),
        ("model,refcoco val\nx,high\n", "line 2: `refcoco_val`: 'high' is not a number"),
        ("model,val\nx,91\n", "`val` could be any of"),
        ("name,score\nx,91\n", "starts like this: model,refcoco val (unc)"),
    ],
)
def test_rows_that_cannot_be_placed_are_refused(paper, command, tmp_path, content, words):
    (tmp_path / "rows.csv").write_text(content)
    assert words in command("table", OURS, "--rows", tmp_path / "rows.csv", fails=True)


def test_a_models_name_stays_text(forty, command):
    keep_run(FOREIGN[0], forty(), first(9))
    keep_run("two\nlines \x1b[31m|", forty(), first(9))
    assert list(rows_of(command("table", "--format", "csv"))) == ["'=1+1", "two lines [31m|"]
    assert "\x1b" not in command("table")
    assert r"two lines \[31m\|" in command("table", "--format", "md")


def test_a_wide_table_is_cut_between_benchmarks(paper, command):
    lines = command("table", "--intervals").splitlines()
    assert max(map(len, lines)) <= TEXT_WIDTH
    headings = [line.removesuffix("notes").split()[1:] for line in lines if line.startswith("model ")]
    assert headings == [["val", "testA", "testB"]] * 2 + [["val", "test", "Avg."]]


def test_the_summary_of_four_models_on_eight_splits_is_one_short_table(paper):
    said = unstyled(summary(find_runs()))
    assert len(said.splitlines()) < 20
    assert len(re.findall("^-----", said, re.MULTILINE)) == 1
    assert re.findall(r"(?i)partial.*?\.", said) == ["Partial: 30 samples a split."]
    assert not re.search(r"\d[*=~?!]", said)


def test_one_model_on_many_splits_gets_a_row_a_split(paper):
    said = unstyled(summary([run for run in find_runs() if run.result.model == OURS]))
    assert re.search(rf"^split +{OURS}$", said, re.MULTILINE)
    assert len(re.findall(r"^refcoco.* \d\d\.\d \[.*\]$", said, re.MULTILINE | re.IGNORECASE)) == 9


def test_the_summary_has_intervals_unread_answers_and_cost(forty):
    runs = [keep_run("a", forty(), first(35)), keep_run("b", forty(), lambda *_: Answer(text="Hm."))]
    runs[0].result.usage.cost = 0.00123
    said = unstyled(summary(runs))
    assert re.search(r"^a +87\.5 \[.*\]$", said, re.MULTILINE)
    assert re.search(r"^b +0\.0 \[.*\] +unparsed, 40 unread$", said, re.MULTILINE)
    assert "included: a 0.0012." in said
    assert said.endswith("40 of 40 answers are unparsed. One of them: 'Hm.'.\n")


def test_a_note_names_its_columns(here):
    val, test_a, *_ = eight_splits(here / "data", 6)
    runs = [keep_run("a", val, lambda *_: Answer(text="Hm.")), keep_run("a", test_a, first(5))]
    assert re.search(r"^a .* unparsed \(val\), 6 unread \(val\)$", unstyled(summary(runs)), re.MULTILINE)


def test_an_untested_table_reads_no_sample(forty):
    runs = [keep_run(name, forty(), first(35)) for name in "ab"]
    for run in runs:
        (run.folder / "answers.parquet").unlink()
    assert [row.cells[0].is_best for row in main_table(runs, tested=False).rows] == [True, True]

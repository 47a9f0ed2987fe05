"""`--exclude`, `--word`, `--group` and means of seeds, in `table`, `compare` and `samples` alike."""

import json
import statistics
from pathlib import Path

import pytest

import refeval
from refeval.core.errors import UserError
from refeval.core.records import Answer
from refeval.metrics.scorer import measure
from refeval.reports.main_table import main_table
from refeval.store.exclusions import with_word
from refeval.store.narrowing import EVERY
from refeval.store.query import find_runs
from refeval.store.selection import RunQuery
from refeval.store.terms import scoring_of
from support import made_sources
from support.detection import answering, made_up_results, made_up_truth
from support.kept import keep_run, right_when
from support.scoring import split_of
from support.sources import write
from support.toy import toy_rows


def listing(*lines):
    Path("bad.txt").write_text("\n".join(lines))
    return "bad.txt"


def shifted(position, sample):
    x1, y1, x2, y2 = sample.boxes[0]
    across = (position % 5) * (x2 - x1) / 5
    return Answer(text=str([x1 + across, y1, x2 + across + 1, y2]))


def made(build, name, **settings):
    def split_and_answer(folder):
        build(folder / "source", 12)
        return split_of(name, folder / "source", **settings), shifted

    return split_and_answer


def toy(task, answer):
    def split_and_answer(folder):
        rows = toy_rows(folder / "toy", 6, per_image=3)
        for row in rows:
            x1, y1, x2, y2 = row["boxes"][0]
            row["mask"] = [[x1, y1, x2, y1, x2, y2, x1, y2]]
        return split_of("custom", write(folder / "toy/test.jsonl", rows), task=task), answer

    return split_and_answer


def polygon(position, sample):
    x1, y1, x2, y2 = sample.boxes[0]
    return Answer(text=str([[x1, y1], [x2 + position, y1], [x2 + position, y2], [x1, y2]]))


def caption(position, sample):
    return Answer(text=sample.references[0] if position % 4 else "the blue thing there")


def assert_scored_as_if_alone(split, answer):
    """The scorer itself, on the samples that are left, is the reference."""
    whole = keep_run("ours", split, answer)
    data, cases = whole.result.data, list(whole.cases())
    gone = [cases[n].sample.id for n in (0, 2, 3)]
    lines = [f"{data.label}/{data.split}/{sample_id}" for sample_id in gone]
    (run,) = RunQuery(exclude=listing(*lines), metrics=EVERY).runs()
    left = [case for case in cases if case.sample.id not in gone]
    measured = measure([c.sample for c in left], [c.prediction for c in left], scoring_of(whole.result))
    expected = {metric.name: metric.value for metric in measured.metrics if metric.value == metric.value}
    assert {score.metric: score.value for score in run.result.scores} == pytest.approx(expected)
    assert run.result.score().value != pytest.approx(whole.result.score().value)
    assert run.result.curve == [
        (at, pytest.approx((measured.overlaps >= at).mean())) for at, _ in run.result.curve
    ]
    assert [case.sample.id for case in run.cases()] == run.headlines.ids == [c.sample.id for c in left]


@pytest.mark.parametrize(
    "prepare",
    [
        toy("bbox_rec", shifted),
        toy("mask", polygon),
        made(made_sources.mmbench_gui, "mmbench-gui"),
        made(made_sources.ref_l4, "ref-l4"),
    ],
    ids=["boxes", "cIoU", "mean of levels", "mean of classes"],
)
def test_every_metric_is_as_if_the_split_had_no_other_samples(here, prepare):
    assert_scored_as_if_alone(*prepare(here))


@pytest.mark.slow
def test_so_are_the_corpus_metrics_of_captions(here, java):
    assert_scored_as_if_alone(*toy("bbox", caption)(here))


def test_so_is_ap(here):
    truth = made_up_truth(5, images=12)
    split = split_of("custom", write(here / "truth.json", truth), task="detect")
    assert_scored_as_if_alone(split, answering(truth, made_up_results(truth, 6, 0.7)))


def test_the_table_compare_and_samples_leave_out_the_same_and_say_so(forty, command):
    keep_run("ours", forty(), right_when(lambda n: n < 30), right_when(lambda n: n < 26))
    keep_run("base", forty(), right_when(lambda n: n < 10))
    listing(
        "# wrong labels", *(f"custom/test/{n}" for n in range(30, 38)), "photos/38.png", '"39.png",blurred'
    )
    frame = refeval.table("ours", exclude="bad.txt", intervals=True)
    value, spread, low, high, notes = frame.iloc[0, 1:]
    assert (value, spread) == pytest.approx((100 * 28 / 30, 100 * statistics.stdev([1, 26 / 30])))
    assert low < value < high
    assert "excluded" in notes
    assert "  excluded" in command("table", "--exclude", "bad.txt")
    (row,) = json.loads(command("compare", "ours", "base", "--exclude", "bad.txt", "--json"))
    assert (row["a"], row["b"], row["n"], row["partial"]) == (pytest.approx(28 / 30), 1 / 3, 30, False)
    assert "excluded" in row["notes"][-1]
    assert list(refeval.samples(exclude="bad.txt").id) == list(map(str, range(30)))
    assert refeval.table("base").iloc[0, 1] == 25


def test_a_predictions_file_is_narrowed_too(forty):
    keep_run("base", forty(), right_when(lambda n: n < 10))
    rows = [{"id": n, "boxes": [[10, 10, 51, 50 + n]]} for n in range(40)]
    options = {"benchmark": "custom", "source": "forty.jsonl", "exclude": listing("0.png", "1.png")}
    (row,) = refeval.compare(write(Path("p.jsonl"), rows), "base", **options).itertuples()
    assert (row.a, row.b, row.n) == (1, 8 / 38, 38)


def test_the_average_is_of_the_splits_as_they_are_left(paper, tmp_path):
    model = "InternVL3.5-8B"
    wrong = refeval.samples(model, wrong=model, benchmark="refcoco")
    (tmp_path / "bad.txt").write_text("\n".join(wrong.benchmark + "/" + wrong.split + "/" + wrong.id))
    before, after = (
        refeval.table(model, exclude=file).iloc[0, 1:10] for file in (None, tmp_path / "bad.txt")
    )
    assert list(after) == pytest.approx([100] * 3 + list(before.iloc[3:8]) + [after.iloc[:8].mean()])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcustom/test/a.png\r\n\r\nb\xa02.png \r\n",
        "reason;sample\nwrong box;custom/test/a.png\nblurred;C:\\photos\\b 2.png",
        "benchmark,split,id\ncustom,test,a.png\ncustom,test,third",
    ],
)
def test_the_list_as_people_save_it(here, text, caplog):
    """One sample's id is the name of its image, which has a second sample."""
    rows = [
        {
            "id": name,
            "image": image,
            "expression": name,
            "boxes": [[10, 10, 50, 50]],
            "width": 99,
            "height": 99,
        }
        for name, image in (("a.png", "a.png"), ("second", "a.png"), ("third", "b 2.png"))
    ]
    keep_run("ours", split_of("custom", write(here / "rows.jsonl", rows)), right_when(lambda n: n))
    assert list(refeval.samples(exclude=listing(text)).id) == ["second"]
    assert "name nothing" not in caplog.text


def test_lines_that_name_nothing_are_told(forty, command, caplog):
    keep_run("ours", forty(), right_when(lambda n: n < 30))
    assert "benchmark/split/id" in command("table", "--exclude", listing("7", "8"), fails=True)
    assert "gone.txt" in command("table", "--exclude", "gone.txt", fails=True)
    refeval.table(exclude=listing("image", "1.png", "custom/tset/2"))
    assert "1 of its lines name nothing in the kept runs: " in caplog.text
    assert "custom/tset/2" in caplog.text
    assert "No sample is left" in command(
        "table", "--exclude", listing(*(f"{n}.png" for n in range(40))), fails=True
    )


def test_a_word_is_whole_and_in_any_case():
    texts = ["Left one", "leftmost", "far-left.", "cleft", "on the  right", "左边的人"]
    assert list(with_word(texts, "left")) == [True, False, True, False, False, False]
    assert list(with_word(texts, "the right, 左")) == [False] * 4 + [True] * 2


def test_a_word_and_a_group_choose_the_same_samples_everywhere(forty, command):
    keep_run("ours", forty(), right_when(lambda n: n < 35))
    keep_run("base", forty(), right_when(lambda n: n < 3))
    for chosen, (a, b, n) in {("word", "1,3,39"): (2 / 3, 1 / 3, 3), ("group", "far"): (0.5, 0, 10)}.items():
        options = dict([chosen])
        (row,) = refeval.compare("ours", "base", **options).itertuples()
        assert (row.a, row.b, row.n, row.partial) == (a, b, n, False)
        assert list(refeval.table("ours", "base", **options).iloc[:, 1]) == pytest.approx([100 * a, 100 * b])
        assert len(refeval.samples(**options)) == n
    assert "“39”" in command("table", "--word", "39")
    assert "custom test, near" in command("compare", "ours", "base", "--group", "far,near")
    assert "'sofa'" in command("table", "--word", "sofa", fails=True)


def test_the_groups_that_moved_most_include_the_worst_loss(here):
    rows = [
        {"image": f"{n}.png", "expression": "thing", "boxes": [[10, 10, 50, 50]], "group": f"g{n // 10}"}
        | {"width": 200, "height": 100}
        for n in range(50)
    ]
    split = split_of("custom", write(here / "rows.jsonl", rows))
    keep_run("ours", split, right_when(lambda n: n < 49))
    keep_run("base", split, right_when(lambda n: n >= 40))
    for pair in (("ours", "base"), ("base", "ours")):
        assert "g4" in [group["group"] for group in refeval.compare(*pair).groups[0]]


@pytest.fixture
def seeds(forty):
    for name, hits in {"s1": 30, "s2": 32, "s:t=3": 37, "base": 10}.items():
        keep_run(name, forty(), right_when(lambda n, hits=hits: n < hits))
    return "ours=s1,s2,s:t=3"


def test_seeds_are_one_row_and_one_side(seeds, command):
    frame = refeval.table(seeds, "base", intervals=True)
    assert list(frame.model) == ["ours", "base"]
    value, spread, low, high = frame.iloc[0, 1:5]
    assert (value, spread) == pytest.approx((82.5, statistics.stdev([75, 80, 92.5])))
    assert low < 70 < 95 < high
    assert "ours: 3 models" in " ".join(command("table", seeds).split())
    (row,) = refeval.compare(seeds, "base").itertuples()
    assert (row.a, row.difference, row.verdict) == (pytest.approx(0.825), pytest.approx(0.575), "different")
    assert refeval.compare(seeds, "base", group="far").a[0] == pytest.approx(0.3)
    assert refeval.table(seeds, exclude=listing(*(f"{n}.png" for n in range(30)))).iloc[
        0, 1
    ] == pytest.approx(30)
    assert len(refeval.samples(right=seeds, wrong="base")) == 20
    assert len(refeval.samples(seeds, wrong="ours")) == 3


def test_the_average_of_seeds_has_the_spread_of_their_averages(paper):
    models = ["Qwen2.5-VL-7B-Instruct", "ours_grpo:step-6000"]
    averages = refeval.table(models).iloc[:, 9]
    value, spread = refeval.table("mean=" + ",".join(models)).iloc[0, 17:19]
    assert (value, spread) == pytest.approx((averages.mean(), averages.std()))


def test_a_mean_that_would_mislead_is_refused(seeds, forty):
    keep_run("trial", forty(limit=5), right_when(lambda _: True))
    causes = {"a=s1,trial": "different samples", "a=s1,s1": "twice", "a=s1,s9": "s9", "=s1": "ours=s1,s2,s3"}
    for model, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            refeval.table(model)
    with pytest.raises(UserError, match="another name"):
        refeval.table("base", "base=s1,s2")


def test_the_table_tests_the_scores_that_it_shows(forty):
    """On the 10 samples that both answered they are alike, but gaps count as wrong."""
    keep_run("whole", forty(), right_when(lambda _: True))
    keep_run("gaps", forty(), lambda n, sample: n < 10 and right_when(lambda _: True)(n, sample))
    assert {row.model: row.cells[0].verdict for row in main_table(find_runs()).rows}["gaps"] == "behind"

import json

import pytest

import refeval
from refeval.core.records import Answer
from support.kept import keep_run, right_when
from support.sources import write


def compared(command, *arguments):
    return json.loads(command("compare", *arguments, "--json"))


@pytest.fixture
def two(forty):
    """`new` wins the 10 of group `far`, and loses one other."""
    keep_run("old", forty(), right_when(lambda n: n < 30))
    keep_run("new", forty(), right_when(lambda n: n > 0))


def test_the_difference_its_test_the_counts_and_the_group_that_moved(two, command):
    (row,) = compared(command, "new", "old")
    assert [row[key] for key in ("benchmark", "split", "task", "metric")] == [
        "custom",
        "test",
        "bbox_rec",
        "ACC@0.5",
    ]
    assert (row["a"], row["b"], row["only_a"], row["only_b"], row["n"]) == (0.975, 0.75, 10, 1, 40)
    assert row["images"] == 40
    assert 0 < row["ci_low"] < row["difference"] == pytest.approx(0.225)
    assert row["p"] == pytest.approx(2 * 12 / 2**11, abs=0.008)  # the sign test on 10 against 1
    assert row["groups"][0] == {"group": "far", "a": 1, "b": 0, "n": 10}
    assert row["notes"] == []
    printed = command("compare", "old", "new")
    for words in ("-22.5", "B is higher", "far -100.0 (n 10)"):
        assert words in printed
    assert refeval.compare("new", "old").only_a.item() == 10


def test_another_metric(two, command):
    (row,) = compared(command, "new", "old", "--metric", "IoU")
    assert (row["metric"], row["only_a"], row["a"]) == ("IoU", 10, pytest.approx(0.975 * 40 / 41))


def test_a_part_is_compared_on_the_samples_that_both_have(two, forty, command):
    keep_run("trial", forty(limit=20), right_when(lambda n: True))
    (row,) = compared(command, "old", "trial")
    assert (row["n"], row["b"], row["only_a"], row["partial"]) == (20, 1, 0, True)
    assert row["a"] == 1 - row["only_b"] / 20
    assert "on the 20 samples that both answered" in row["notes"][0]


def test_another_protocol_is_marked(two, forty, command):
    keep_run("strict", forty(protocol="official"), right_when(lambda n: True))
    assert "the protocols differ (standard and official)" in command("compare", "old", "strict")


def test_other_truth_under_the_same_label_is_refused(two, forty, here, command):
    source = here / "forty.jsonl"
    source.write_text(source.read_text().replace("thing 7", "another thing"))
    keep_run("later", forty(), right_when(lambda n: True))
    assert "the samples or their truth differ" in command("compare", "old", "later", fails=True)
    assert len(compared(command, "old", "new")) == 1


def test_models_that_share_no_split_or_no_answer_are_refused(two, forty, command):
    keep_run("pointer", forty(task="point"), lambda *_: Answer(points=((20, 20),)))
    assert "share no split" in command("compare", "old", "pointer", fails=True)
    keep_run("even", forty(), lambda n, _: None if n % 2 else Answer(text="[1, 2, 3, 4]"))
    keep_run("odd", forty(), lambda n, _: Answer(text="[1, 2, 3, 4]") if n % 2 else None)
    assert "no sample was answered by both" in command("compare", "even", "odd", fails=True)
    assert "Did you mean 'new'?" in command("compare", "old", "neww", fails=True)


def test_overall_is_the_mean_of_the_splits(paper, command):
    models = ("Qwen2.5-VL-7B-Instruct", "InternVL3.5-8B")
    *splits, overall = compared(command, *models, "--overall")
    assert splits == compared(command, *models)
    assert [row["split"] for row in splits[:3]] == ["val", "testA", "testB"]
    assert overall["difference"] == pytest.approx(sum(row["difference"] for row in splits) / 8)
    assert overall["only_b"] == sum(row["only_b"] for row in splits)
    assert (overall["benchmark"], overall["n"], overall["verdict"]) == ("overall", 240, "different")


def test_a_file_against_a_kept_run_keeps_nothing(two, here, command):
    write(here / "file.jsonl", [{"id": n, "boxes": [[10, 10, 50, 50 + n]]} for n in range(25, 35)])
    (row,) = compared(command, "file.jsonl", "old", "--benchmark", "custom", "--source", "forty.jsonl")
    assert (row["a"], row["b"], row["only_a"], row["n"]) == (1, 0.5, 5, 10)
    assert len(refeval.list("runs")) == 2
    assert "--benchmark" in command("compare", "file.jsonl", "old", fails=True)
    assert "--source: only a predictions file" in command(
        "compare", "new", "old", "--source", "x", fails=True
    )


def test_the_real_boxes_of_qwen_and_internvl(shared, here, command):
    data = shared / "data/refcoco"
    files = [data / f"answers/{name}.refcoco_testA.jsonl" for name in ("qwen2.5-vl-7b", "internvl2.5-8b")]
    split = ("--benchmark", "refcoco", "--split", "testA", "--source", data / "annotations")
    (row,) = compared(command, *files, *split)
    assert (row["only_a"], row["only_b"], row["n"], row["partial"]) == (120, 90, 1975, True)
    assert (row["a"], row["b"]) == (1796 / 1975, 1766 / 1975)

"""No command loses a run or a user's file, or lets one run pass for another."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageFilter

import refeval
from support.sources import write
from support.toy import exact_reply, find_colour, sloppy_reply

STORED = Path(__file__).parents[1] / "stored/project-1"


@pytest.fixture
def evaluate(server, toy):
    server.reply = exact_reply

    def run(name, **keys):
        return refeval.evaluate(
            name, server.url, "custom", **{"source": toy["source"], "spot_check": 0, **keys}
        )

    return run


def blurred_copy(folder="toy"):
    shutil.copytree(folder, "blurred")
    for path in Path("blurred").glob("*.png"):
        Image.open(path).filter(ImageFilter.BoxBlur(0.2)).save(path)
    return "blurred/test.jsonl"


def scores():
    """The table's rows by model, as the values of its columns."""
    table = refeval.table().set_index("model").filter(regex="ACC@0.5$")
    return {model: [None if v != v else v for v in row] for model, row in table.iterrows()}


def answers(toy, count=None, box=None):
    samples = refeval.Evaluator("custom", source=toy["source"]).samples
    return [{"id": s.id, "boxes": [box or s.boxes[0]]} for s in samples[:count]]


def test_a_run_on_other_images_is_another_run_in_another_column(evaluate, server):
    clean = [evaluate(name, family="generic-unit", series=name, version="1") for name in ("base", "ours")]
    server.reply = lambda asked: exact_reply(asked) if "red" in asked.prompt else "[0.9, 0.9, 1, 1]"
    blurred = evaluate("ours", family="generic-unit", series="ours", version="1", source=blurred_copy())
    assert scores() == {"base": [None, 100], "ours": [50, 100]}
    assert blurred.signature != clean[1].signature
    assert refeval.compare("base", "ours")[["a", "b"]].to_numpy().tolist() == [[1, 1]]
    assert sorted(refeval.list("history").value) == [0.5, 1, 1]
    refeval.forget("ours", benchmark=refeval.list("runs").benchmark[0])
    with pytest.raises(refeval.UserError, match="the images differ"):
        refeval.compare("base", "ours")


def test_a_function_on_other_images_is_another_run(toy):
    for source in (toy["source"], blurred_copy()):
        refeval.evaluate(
            lambda image, words: [find_colour(image, words)], None, "custom", source=source, name="f"
        )
    assert scores() == {"f": [100, 100]}


def test_the_same_images_share_a_column_at_any_limit_size_and_place(evaluate, toy):
    evaluate("few", family="generic-unit", limit=3)
    evaluate(
        "resized",
        family="generic-unit",
        max_pixels=15_000,
        source=shutil.copytree("toy", "copy") + "/test.jsonl",
    )
    shutil.rmtree("kept-runs/images")
    evaluate("all", family="generic-unit")
    assert {len(row) for row in scores().values()} == {1}


@pytest.mark.parametrize("is_blurred", [False, True])
def test_a_released_run_pairs_with_a_new_one_only_on_its_own_images(
    tmp_path, monkeypatch, server, is_blurred
):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    server.reply = sloppy_reply
    source = blurred_copy() if is_blurred else "toy/test.jsonl"
    refeval.evaluate("new", server.url, "custom", source=source, family="generic-unit")
    runs = refeval.list("runs").query("task == 'bbox_rec' and state == 'finished'")
    assert len(set(runs.benchmark)) == 1 + is_blurred
    if not is_blurred:
        assert refeval.compare("ours", "new").n.item() == 6


def test_released_runs_on_different_images_are_told_apart_by_the_next_run(evaluate):
    evaluate("base", family="generic-unit", max_pixels=15_000)  # its requests name no stored image
    evaluate("ours", family="generic-unit", source=blurred_copy())
    shutil.rmtree("kept-runs/images")
    for path in Path("kept-runs").glob("runs/*/*/run.json"):
        record = json.loads(path.read_text())
        del record["answers_sha256"], record["result"]["data"]["image_set"]
        path.write_text(json.dumps(record))
    evaluate("new", family="generic-unit")
    assert scores() == {"base": [100, None], "new": [100, None], "ours": [None, 100]}


def test_a_quick_try_takes_no_full_runs_name(evaluate, server, capsys):
    evaluate("ours", family="generic-unit")
    server.reply = lambda asked: "[0.9, 0.9, 1, 1]"
    evaluate("ours", family="generic-unit", limit=5, generation={"temperature": 0.5})
    (trial,) = set(scores()) - {"ours"}
    assert scores() == {"ours": [100], trial: [0]}
    assert f"this one is {trial}." in capsys.readouterr().out


def test_a_short_file_takes_no_full_runs_place(toy):
    keys = {"source": toy["source"], "name": "ours"}
    refeval.score("custom", answers(toy), **keys)
    refeval.score("custom", answers(toy, 5), **keys)
    assert scores() == {"ours": [100]}
    refeval.score("custom", answers(toy, 5), only_predicted=True, min_score=0.1, **keys)
    assert scores()["ours"] == [100]


def test_forget_keeps_the_only_copy_of_answers_and_equal_steps_stay_apart(toy):
    evaluator = refeval.Evaluator("custom", source=toy["source"], family="generic-pixel")
    for sample in evaluator.samples:
        evaluator.update(sample, "[1, 2, 30, 40]")
    for step in (1, 2):
        evaluator.keep("ours", series="grpo", version=step)
    refeval.forget("ours")
    assert refeval.list("runs").empty
    Path("kept-runs/forgotten/ours").rename("kept-runs/runs/ours")
    assert list(refeval.list("history").step) == [1, 2]
    assert refeval.samples("ours").answers[0]["ours"]["answer"] == "[1, 2, 30, 40]"


def flipped(content):
    middle = len(content) // 3
    return (
        content[:middle]
        + bytes(255 - byte for byte in content[middle : middle + 50])
        + content[middle + 50 :]
    )


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("runs/hurt/*/answers.parquet", lambda content: content[:100]),
        ("runs/hurt/*/answers.parquet", flipped),
        ("runs/hurt/*/run.json", flipped),
        ("splits/*", lambda content: content[: content.index(b"\n") + 1]),
    ],
)
def test_a_damaged_file_is_named_left_out_and_made_again(evaluate, server, caplog, pattern, damage):
    evaluate("hurt", family="generic-unit", limit=6)
    (path,) = Path("kept-runs").glob(pattern)
    evaluate("whole", family="generic-unit")
    path.write_bytes(damage(path.read_bytes()))
    assert list(scores()) == ["whole"]
    assert str(path) in caplog.text
    refeval.report()
    assert list(refeval.verify(refeval.bundle("runs.zip")).model) == ["whole"]
    evaluate("hurt", family="generic-unit", limit=6)
    assert scores() == {"hurt": [100], "whole": [100]}


def test_a_released_runs_damaged_answers_are_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    (path,) = Path("kept-runs").glob("runs/whole/*/answers.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    assert list(refeval.table().model) == ["ours"]


def test_a_moved_project_keeps_its_images(evaluate, project, toy, monkeypatch):
    evaluate("served", family="generic-unit")
    monkeypatch.chdir(project.folder.parent)
    source = Path("project", toy["source"])
    refeval.evaluate(lambda *_: [], None, "custom", source=source, label="own", name="f", work_dir="project")
    monkeypatch.chdir(project.folder.rename(project.folder.with_name("moved")))
    for model in ("served", "f"):
        assert refeval.report(model).read_text("utf-8").count("data:image/") >= 6


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def own_results():
    Path("results/exports/predictions").mkdir(parents=True)
    for name in ("results.json", "scores.csv", "report.html", "exports/predictions/mine.jsonl"):
        Path("results", name).write_text(json.dumps({"format": 1, "runs": [{"mine": name}]}))
    return files_in("results")


def test_eval_leaves_a_results_folder_of_the_users_alone(evaluate):
    before = own_results()
    for _ in range(2):
        result = evaluate("ours", family="generic-unit")
        assert (result.report, result.metrics["ACC@0.5"]) == (Path("refeval-results/report.html"), 1)
    with pytest.raises(refeval.UserError, match="left as it is"):
        refeval.report(output="results/report.html")
    with pytest.raises(refeval.UserError, match="left as it is"):
        refeval.samples(export="results/results.json")
    assert files_in("results") == before


def test_snakemake_refuses_a_results_folder_of_the_users(project, toy, server):
    before = own_results()
    assert (
        "`results: refeval-results`"
        in project.configure([server.entry()], [toy]).snakemake(fails=True).output
    )
    assert (files_in("results"), server.asked) == (before, [])


@pytest.mark.parametrize("made_by", ["a clone", "a release", "a stopped release", "another config"])
def test_a_results_folder_of_ours_is_used(evaluate, made_by):
    if made_by == "a clone":
        Path("results").mkdir()
        shutil.copy(STORED.parents[2] / "results/README.md", "results")
    else:
        shutil.copytree(STORED / "results", "results/ablation" if made_by == "another config" else "results")
    if made_by == "a stopped release":
        Path("results/results.json").unlink()
    assert evaluate("ours", family="generic-unit").report == Path("results/report.html")


def test_a_bundle_replaces_no_other_archive(toy):
    refeval.score("custom", write(Path("p.jsonl"), answers(toy)), source=toy["source"], name="ours")
    archive = Path(shutil.make_archive("images", "zip", "toy"))
    before = archive.read_bytes()
    with pytest.raises(refeval.UserError, match="is no bundle"):
        refeval.bundle(archive)
    assert archive.read_bytes() == before

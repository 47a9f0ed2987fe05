"""Where a model's answers show their coordinate format, they are read in it, whatever the command."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from perf.audit import written

import refeval
from refeval.cli import main
from refeval.core.notes import ScoreWarning
from refeval.core.signature import Signature
from refeval.families import get_family
from refeval.reports.methods import methods_paragraph
from refeval.store.query import find_runs
from support.sources import write
from support.toy import find_colour, toy_benchmark

pytestmark = pytest.mark.filterwarnings("ignore::refeval.core.notes.ScoreWarning")
SIZE = (640, 400)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def truth_of(split, count):
    """Writes the split, with one target an image."""
    generator = np.random.default_rng(list(split.encode()))
    corners = np.tile(generator.uniform(0.05, 0.7, (count, 2)), 2)
    boxes = ((corners + np.array([0, 0, 0.2, 0.2])) * (SIZE * 2)).round().tolist()
    rows = [
        {"image": f"{split}-{n}.png", "expression": "it", "width": SIZE[0], "height": SIZE[1], "boxes": [box]}
        | {"mask": [outline(box)]}
        for n, box in enumerate(boxes)
    ]
    write(Path(f"source/{split}.jsonl"), rows)
    return boxes


def outline(box):
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def score(split, count, writes="qwen3-vl", **options):
    answers = [
        written(np.add(box, 2), get_family(writes), SIZE, "bbox_rec") for box in truth_of(split, count)
    ]
    return refeval.score("custom", answers, source="source", split=split, **options)


def kept():
    return {run.result.data.split: (run.result.score().value, run.result.doubts) for run in find_runs()}


def test_the_reading_is_used_and_named_everywhere():
    with pytest.warns(
        ScoreWarning, match="inferred-reading.*`read_as='qwen3-vl'`.*100.0% against 0.0%"
    ) as caught:
        result = score("val", 20, family="generic-pixel", name="ours")
    assert caught[0].filename == __file__
    assert (result.metrics["ACC@0.5"], result.notes) == (1, ["inferred-reading"])
    assert "|family:generic-pixel|read_as:qwen3-vl|" in result.signature
    assert result.samples.boxes[0][0] == pytest.approx(np.add(truth_of("val", 20)[0], 2), abs=0.5)
    assert re.search("from 0 to 1000 across the image.*inferred", methods_paragraph(find_runs()))
    (row,) = refeval.verify(refeval.bundle("runs.zip")).to_dict("records")
    assert (row["state"], row["value"]) == ("reproduced", 1)
    assert row["notes"][0].startswith("inferred-reading")


@pytest.mark.parametrize(
    "stated",
    [{"read_as": "generic-unit"}, *({"protocol": name} for name in ("official", "lmms-eval"))],
    ids=str,
)
def test_a_stated_reading_is_kept_and_marked(stated):
    result = score("val", 20, name="ours", **stated)
    assert (result.metrics["ACC@0.5"], result.notes) == (0, ["doubtful-reading"])
    assert Signature.parse(result.signature).read_as is None
    assert "`read_as: qwen3-vl`" in result.warnings[0]
    assert refeval.verify(refeval.bundle("runs.zip")).reproduced.all()


def test_a_bundle_that_was_made_in_a_wrong_reading_verifies_in_that_reading(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("refeval.scoring.reading.leads", lambda audits: [])
        assert score("val", 20, name="ours").metrics["ACC@0.5"] == 0
    (row,) = refeval.verify(refeval.bundle("runs.zip")).to_dict("records")
    assert (row["state"], row["value"]) == ("reproduced", 0)
    assert row["notes"][0].startswith("doubtful-reading")


@pytest.mark.parametrize("order", [("small", "large"), ("large", "small")])
def test_a_small_split_is_read_like_the_large_one(order):
    assert score("small", 1).metrics["ACC@0.5"] == 0
    for split in order:
        last = score(split, {"small": 1, "large": 20}[split], name="ours")
    assert last.metrics["ACC@0.5"] == 1
    assert kept() == dict.fromkeys(order, (1, ("inferred-reading",)))
    assert refeval.verify(refeval.bundle("runs.zip")).value.tolist() == [1, 1]


def test_splits_too_small_to_judge_alone_are_judged_together():
    for split in "abcd":
        assert score(split, 1).metrics["ACC@0.5"] == 0
        score(split, 1, name="ours")
    assert kept() == dict.fromkeys("abcd", (1, ("inferred-reading",)))


def test_other_models_and_versions_lend_no_evidence():
    score("large", 20, name="other")
    score("large", 20, name="ours", series="run", version=1)
    assert score("small", 1, name="ours", series="run", version=2).metrics["ACC@0.5"] == 0


def test_a_run_whose_own_answers_refute_the_shared_reading_keeps_its_own():
    score("right", 10, "generic-unit", name="ours")
    score("large", 40, name="ours")
    assert kept() == {"right": (1, ()), "large": (1, ("inferred-reading",))}


def test_the_truth_never_chooses_for_a_single_sample():
    boxes = truth_of("val", 40)
    formats = ["generic-unit"] * 10 + ["qwen3-vl"] * 30
    answers = [
        written(np.add(b, 2), get_family(f), SIZE, "bbox_rec") for b, f in zip(boxes, formats, strict=True)
    ]
    assert refeval.score("custom", answers, source="source", split="val").metrics["ACC@0.5"] == 0.75


@pytest.mark.parametrize("spread", [0, 0.03], ids=["one answer", "guesses"])
def test_answers_that_ignore_the_image_are_not_moved_to_where_targets_are(spread):
    generator = np.random.default_rng(0)
    centres, reaches = generator.uniform(0.35, 0.65, (600, 2)), generator.uniform(0.12, 0.3, (600, 2))
    boxes = (np.hstack([centres - reaches, centres + reaches]) * (SIZE * 2)).round().tolist()
    sized = {"expression": "it", "width": SIZE[0], "height": SIZE[1]}
    write(
        Path("source/val.jsonl"), [{"image": f"{n}.png", "boxes": [b], **sized} for n, b in enumerate(boxes)]
    )
    answers = list(map(str, generator.normal([0.3, 0.3, 0.42, 0.42], spread, (600, 4)).round(3).tolist()))
    result = refeval.score("custom", answers, source="source", split="val", family="generic-unit")
    assert result.metrics["ACC@0.5"] < 0.01
    assert not {"inferred-reading", "doubtful-reading"}.intersection(result.notes)


def test_a_models_own_bias_is_not_mended():
    result = score("val", 200, {"scale": 1060}, family="qwen3-vl")
    assert result.notes == ["doubtful-reading"]
    assert result.metrics == score("val", 200, {"scale": 1060}, read_as="qwen3-vl").metrics


@pytest.mark.parametrize("task", ["bbox_rec", "point"])
@pytest.mark.parametrize(
    ("box_format", "numbers"),
    [
        ("xywh", lambda a, b, c, d: [a, b, c - a, d - b]),
        ("cxcywh", lambda a, b, c, d: [(a + c) / 2, (b + d) / 2, c - a, d - b]),
        ("xxyy", lambda a, b, c, d: [a, c, b, d]),
        ("reversed", lambda a, b, c, d: [c, d, a, b]),
    ],
)
def test_a_box_format_is_inferred_and_can_be_stated(box_format, numbers, task):
    answers = [str(numbers(*np.add(box, 2).tolist())) for box in truth_of("val", 30)]
    options = {"source": "source", "split": "val", "task": task, "family": "generic-pixel"}
    result = refeval.score("custom", answers, **options)
    assert result.runs[0].score().value == 1
    if task == "bbox_rec":
        line = yaml.safe_load(re.findall("`(read_as: .*?)`", result.warnings[0])[0])
        stated = refeval.score("custom", answers, **options, **line)
        assert (line["read_as"]["box_format"], stated.metrics, stated.notes) == (
            box_format,
            result.metrics,
            [],
        )


def test_a_few_inverted_boxes_stay_wrong():
    boxes = np.add(truth_of("val", 40), 2).tolist()
    answers = [str([*box[2:], *box[:2]] if n < 8 else box) for n, box in enumerate(boxes)]
    result = refeval.score("custom", answers, source="source", split="val", family="generic-pixel")
    assert (result.metrics["ACC@0.5"], result.notes) == (0.8, [])


def test_polygons_show_their_format_too():
    halved = [np.reshape(outline(np.add(box, 2)), (4, 2)) / SIZE * 1000 for box in truth_of("val", 20)]
    answers = [json.dumps({"polygon": points.round().tolist()}) for points in halved]
    result = refeval.score(
        "custom", answers, source="source", split="val", task="mask", family="generic-pixel"
    )
    assert (result.metrics["gIoU"] > 0.9, result.notes) == (True, ["inferred-reading"])


def in_thousandths(image, prompt):
    box = np.divide(find_colour(image, prompt), image.size * 2)
    return json.dumps((1000 * box).round().tolist())


def small_and_large(folder):
    """The first cannot show a format alone."""
    large = toy_benchmark(folder, images=8, outlined=True, label="large")
    write(folder / "toy/small.jsonl", [json.loads((folder / "toy/test.jsonl").read_text().splitlines()[-1])])
    return [large | {"source": "toy/small.jsonl", "label": "small"}, large]


def test_a_function_is_read_alike_on_all_its_benchmarks(tmp_path):
    result = refeval.evaluate(in_thousandths, datasets=small_and_large(tmp_path))
    assert [(run.score().value, run.doubts[-1]) for run in result.runs] == [(1, "inferred-reading")] * 2


def check_masks(scores):
    headlines = scores[(scores.group == "all") & (scores.metric == "gIoU")]
    assert (headlines.value > 0.9).tolist() == [True, True]
    assert all("inferred-reading" in notes and "doubtful" not in notes for notes in headlines.notes)


def test_a_segmenter_is_given_the_boxes_of_the_used_reading(tmp_path, server):
    server.reply = lambda asked: in_thousandths(asked.image, asked.prompt)
    options = {
        "datasets": small_and_large(tmp_path),
        "task": "mask",
        "segmenter": "box",
        "family": "generic-unit",
    }
    check_masks(refeval.evaluate("ours", server.entry()["api_url"], **options).table)
    assert refeval.verify(refeval.bundle("runs.zip")).reproduced.all()


@pytest.mark.slow
def test_the_workflow_reads_alike_too(project, server):
    server.reply = lambda asked: in_thousandths(asked.image, asked.prompt)
    benchmarks = [entry | {"tasks": ["bbox_rec", "mask"]} for entry in small_and_large(project.folder)]
    project.configure([server.entry(segmenter="box", family="generic-unit")], benchmarks)
    project.snakemake()
    scores = refeval.load_results(project / "results").table
    check_masks(scores)
    assert scores[(scores.group == "all") & (scores.metric == "ACC@0.5")].value.tolist() == [1, 1]


def real_run(shared, file):
    """The arguments of the plain command."""
    truth = list(map(json.loads, (shared / "data/runs" / file).read_text().splitlines()))
    write(Path("answers.jsonl"), [{"id": row["id"], "answer": row.pop("answer")} for row in truth])
    write(Path("test.jsonl"), truth)
    return [
        "score",
        "--benchmark",
        "custom",
        "--source",
        "test.jsonl",
        "--predictions",
        "answers.jsonl",
        "--json",
    ]


def test_gelatos_real_answers_from_the_plain_command(shared, capsys):
    assert main([*real_run(shared, "gelato-30b.osworld-g.jsonl"), "--task", "point"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (f"{printed['metrics']['Point_ACC']:.1%}", printed["notes"]) == ("67.9%", ["inferred-reading"])


@pytest.mark.slow
@pytest.mark.parametrize("number", range(16))
def test_real_runs_need_no_family(shared, capsys, number):
    run = json.loads((shared / "data/runs/manifest.json").read_text())[number]
    assert main([*real_run(shared, run["file"]), "--task", run["task"]]) == 0
    value = json.loads(capsys.readouterr().out)["metrics"][run["metric"]]
    assert value == pytest.approx(run["must_give"], abs=min(0.001, 2 / run["n"]))

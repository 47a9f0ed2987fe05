"""Ref-L4 and Ref-Adv-s."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import refeval
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core.records import Answer, Sample
from support import made_sources
from support.needs import DATA
from support.oracles import Scored, value_of
from support.scoring import scored_model, split_of, warnings_with
from support.sources import read, write

REF_L4 = DATA / "ref-l4"
WITH_OFFICIAL_PARSER = [
    Split(benchmark_entry(name), benchmark.split_names[0], task, "default", "official")
    for name, benchmark in BENCHMARKS.items()
    for task, setup in benchmark.tasks.items()
    if setup.official_parser
]
PIECES = (
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "-1",
    "0.5",
    "7",
    "9" * 400,
    "NaN",
    "null",
    '"bbox_2d": ',
    "```",
)


@pytest.mark.parametrize("split", ["val", "test", "all"])
@pytest.mark.parametrize("file", ["predictions.jsonl", "official_predictions.json"])
def test_ref_l4_equals_its_authors_evaluator(split, file):
    expected = read(REF_L4 / "expected.json")
    scored = Scored("ref-l4", REF_L4 / "source", REF_L4 / file, split)
    ours = {
        f"Ann-level acc iou {threshold}": scored.metrics[f"ACC@{threshold}"] for threshold in (0.5, 0.75, 0.9)
    }
    ours["Ann-level macc iou 0.5:0.95"] = scored.metrics["mAcc"]
    ours["Average class-level acc iou 0.5"] = scored.metrics["ACC@0.5_class_mean"]
    ours["Average class-level macc iou 0.5:0.95"] = scored.metrics["mAcc_class_mean"]
    for size in ("small", "medium", "large"):
        ours[f"{size.title()} acc iou 0.5"] = scored.groups[f"size:{size}"]["ACC@0.5"]
        ours[f"{size.title()} macc iou 0.5:0.95"] = scored.groups[f"size:{size}"]["mAcc"]
    percents = {name: 100 * value for name, value in ours.items()}
    assert {"n": len(scored.samples), **percents} == pytest.approx(expected["splits"][split])
    rows = [row for row in expected["per_sample"] if str(row["id"]) in scored.samples]
    scored.check_samples("IoU", rows, "iou", 1e-6)
    scored.check_samples("mAcc", [{**row, "share": row["thresholds_passed"] / 10} for row in rows], "share")


def test_ref_l4_unpacks_its_images_only_for_a_model(tmp_path):
    split = split_of("ref-l4", REF_L4 / "source", "val", cache=tmp_path)
    prepare_split(split, keep_images=False)
    assert not list(tmp_path.iterdir())
    for sample in prepare_split(split).samples[:5]:
        with Image.open(sample.path) as image:
            assert image.size == sample.size


@pytest.mark.parametrize(
    ("file", "protocol", "figures", "field"),
    [
        ("predictions.jsonl", "standard", "unsorted_unclipped", "iou_unsorted_unclipped"),
        ("predictions.jsonl", "official", "official", "iou"),
        ("answers.0-1000.jsonl", "official", "official", "iou"),
        ("official_predictions.jsonl", "standard", "official", "iou"),
    ],
)
def test_ref_adv_equals_its_authors_script(shared, file, protocol, figures, field):
    folder = shared / "data/more/ref-adv-s"
    expected = read(folder / "expected.json")
    scored = Scored("ref-adv-s", folder / "source", folder / file, family="qwen3-vl", protocol=protocol)
    scored.check_samples("IoU", expected["per_sample"], field)
    for threshold in (0.5, 0.75, 0.9):
        assert scored.metrics[f"ACC@{threshold}"] == pytest.approx(expected[figures][f"Acc@{threshold}"])
    for name, cell in expected[figures]["distractors"].items():
        assert scored.groups[f"distractors:{name}"]["ACC@0.5"] == pytest.approx(cell["Acc@0.5"])
    has_unread_texts = file.startswith("answers")
    assert bool(warnings_with(scored.result, "second request")) == has_unread_texts


@pytest.mark.parametrize(
    ("answer", "standard", "official"),
    [
        ('{"bbox_2d": [10, 10, 30, 30]}', 1, 1),
        ('{"bbox_2d": [30, 30, 10, 10]}', 0, 1),
        ('{"bbox_2d": [10, 10, 30, 500]}', 0, 1),
        ('{"bbox_2d": [10, 10, 30, 30]} is the box.', 1, 0),
    ],
)
def test_ref_adv_under_both_protocols(tmp_path, answer, standard, official):
    source, row = made_sources.ref_adv(tmp_path / "source", 3), {"id": 0, "answer": answer}
    earned = [
        value_of("ref-adv-s", source, tmp_path, row, "ACC@0.5", family="generic-pixel", protocol=protocol)
        for protocol in ("standard", "official")
    ]
    assert earned == [standard, official]


def test_standard_tells_what_the_authors_parser_would_give(tmp_path):
    source = made_sources.ref_adv(tmp_path / "source", 1)
    path = write(tmp_path / "rows.jsonl", [{"id": 0, "answer": json.dumps([30, 30, 10, 10])}])
    result = refeval.score("ref-adv-s", path, source=source, family="generic-pixel")
    assert warnings_with(result, "Under official, IoU is 100")


@pytest.mark.parametrize("split", WITH_OFFICIAL_PARSER, ids=str)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_an_official_parser_takes_any_text(split, text):
    sample = Sample(id="0", image="", size=(64, 48), boxes=((1, 1, 9, 9),))
    prediction = scored_model().parser(split, multi_target=False).read(Answer(text=text), sample)
    assert (prediction.status == "ok") == bool(prediction.boxes or prediction.points)
    assert all(abs(number) < 1e15 for shape in (*prediction.boxes, *prediction.points) for number in shape)

"""The authors' own scorers' output, overall, per group and per sample."""

import functools

import pytest

import refeval
from refeval.core import masks
from support.needs import DATA
from support.scoring import per_sample, samples_of, split_of, warnings_with
from support.sources import read

GSEVAL_CLASSES = {"1": "stuff", "2": "part", "3": "multi", "4": "single"}


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data"


def by_group(result, metric, names):
    return {key: result.groups[name][metric] for key, name in names.items()}


def test_gseval_boxes_give_the_papers_row(data):
    source, path = data / "gseval", data / "gseval/claude_predictions.jsonl"
    expected, result = read(source / "expected_claude_box.json"), refeval.score("gseval", path, source=source)
    assert result.metrics["ACC@0.5"] == pytest.approx(883 / 3715)
    assert by_group(result, "ACC@0.5", GSEVAL_CLASSES) == pytest.approx(expected["class_accuracies"])
    assert result.counts["unparsed"] == 280
    assert "|n:3715/3715|version" in result.signature
    ours = per_sample(split_of("gseval", source), path)
    assert len(expected["per_sample"]) == len(ours)
    for row in expected["per_sample"]:
        values = ours[str(row["idx"])].values
        assert (values["IoU"], values["ACC@0.5"]) == pytest.approx((row["iou"] or 0, float(row["correct"])))


def test_gseval_masks(data):
    source, path = data / "gseval", data / "gseval/derived_claude_boxes_as_masks.jsonl"
    expected = read(source / "expected_derived_mask.json")
    score = functools.partial(refeval.score, "gseval", path, source=source, task="mask")
    standard, official = score(), score(protocol="official")
    assert standard.metrics["gIoU"] == pytest.approx(0.2287, abs=5e-5)
    assert official.metrics["gIoU"] == pytest.approx(expected["overall_giou"])
    assert by_group(official, "gIoU", GSEVAL_CLASSES) == pytest.approx(expected["class_gious"])
    assert warnings_with(standard, "gIoU is 24.7%")
    assert warnings_with(official, "gIoU is 22.9%")
    ours = per_sample(split_of("gseval", source, task="mask", protocol="official"), path)
    counted = {key: result.values["gIoU"] for key, result in ours.items() if "gIoU" in result.values}
    assert counted == pytest.approx({str(row["idx"]): row["iou"] for row in expected["per_sample"]})


HUMANREF_NAMES = {
    "recall": "Recall",
    "recall_mean": "Recall",
    "recall_50": "Recall@0.5",
    "precision": "Precision",
    "precision_mean": "Precision",
    "precision_50": "Precision@0.5",
    "density_f1": "DensityF1",
    "density_f1_mean": "DensityF1",
    "density_f1_50": "DensityF1@0.5",
    "rejected": "Rejection",
}


def in_our_names(scores):
    return {HUMANREF_NAMES[key]: float(value) for key, value in scores.items() if key in HUMANREF_NAMES}


def the_authors(scores):
    """F1@Mean is Rex-Omni's."""
    return {name: value for name, value in scores.items() if name != "F1@Mean"}


@pytest.mark.parametrize(("task", "kind"), [("bbox_rec", "boxes"), ("point", "points")])
def test_humanref(task, kind):
    source, path = DATA / "humanref", DATA / f"humanref/pred_{kind}.jsonl"
    expected = read(source / f"expected_{kind}.json")
    result = refeval.score("humanref", path, source=source, task=task, protocol="official")
    assert the_authors(result.metrics) == pytest.approx(
        {**in_our_names(expected["average"]), "Rejection": 37 / 75}
    )
    for breakdown, prefix in (("domain", ""), ("subdomain", ""), ("box_count", "people:")):
        for name, scores in expected[breakdown].items():
            assert the_authors(result.groups[prefix + name]) == pytest.approx(in_our_names(scores)), name
    for words in ("repeated id", "unknown id", "missing from the predictions", "Under standard"):
        assert warnings_with(result, words)
    ours = per_sample(split_of("humanref", source, task=task, protocol="official"), path)
    assert len(expected["per_sample"]) == len(ours)
    for row in expected["per_sample"]:
        assert the_authors(ours[str(row["id"])].values) == pytest.approx(in_our_names(row)), row


def test_grefcoco_masks():
    source, path = DATA / "grefcoco", DATA / "grefcoco/pred_masks.jsonl"
    expected = read(source / "expected_gres.json")
    result = refeval.score("grefcoco", path, source=source, split="val", task="mask")
    for name, value in expected["overall"].items():
        assert result.metrics[name] == pytest.approx(value if name.endswith("_acc") else value / 100)
    ours = per_sample(split_of("grefcoco", source, "val", "mask"), path)
    assert len(expected["per_sample"]) == len(ours)
    for row in expected["per_sample"]:
        values = ours[str(row["sent_id"])].values
        assert values["gIoU"] == pytest.approx(row["iou"]), row
        assert values["N_acc" if row["gt_nt"] else "T_acc"] == (row["gt_nt"] == row["pred_nt"]), row
    groups = {sample.id: sample.groups[0] for sample in samples_of("grefcoco", source, "val")}
    for group in ("no target", "single", "multi"):
        rows = [row for row in expected["per_sample"] if groups[str(row["sent_id"])] == group]
        assert result.groups[group]["gIoU"] == pytest.approx(sum(row["iou"] for row in rows) / len(rows))
        assert result.groups[group]["cIoU"] == pytest.approx(
            sum(r["I"] for r in rows) / sum(r["U"] for r in rows)
        )


@pytest.mark.parametrize(("min_score", "case"), [(None, "score_threshold_0.7"), (0, "scores_ignored")])
def test_grefcoco_boxes(min_score, case):
    source, path = DATA / "grefcoco", DATA / "grefcoco/pred_boxes.jsonl"
    expected = read(source / "expected_grec.json")[case]
    result = refeval.score("grefcoco", path, source=source, split="val", min_score=min_score)
    expected["overall"]["Pr@F1=1"] = expected["overall"].pop("F1_score")
    assert result.metrics == pytest.approx(expected["overall"])
    assert result.groups["no target"]["Pr@F1=1"] == result.metrics["N_acc"]
    ours = per_sample(split_of("grefcoco", source, "val"), path, min_score=min_score)
    correct = {str(row["sent_id"]): row["correct"] for row in expected["per_sample"]}
    assert {key: sample.values["Pr@F1=1"] for key, sample in ours.items()} == correct


CLEVR_TEMPLATES = {
    "zero_hop": "0-relate",
    "one_hop": "1-relate",
    "two_hop": "2-relate",
    "three_hop": "3-relate",
    "single_and": "AND",
    "single_or": "OR",
    "same_relate": "same",
}


def test_clevr_masks(data):
    source, path = data / "clevr_ref_plus", data / "clevr_ref_plus/pred_masks.jsonl"
    expected = read(source / "expected.json")["per_sample"]
    result = refeval.score("clevr-ref+", path, source=source, task="mask")
    assert (result.metrics["cIoU"], result.metrics["gIoU"]) == pytest.approx((0.696740, 0.643049), abs=1e-6)
    ours = per_sample(split_of("clevr-ref+", source, task="mask"), path)
    assert {key: sample.headline for key, sample in ours.items()} == {
        str(row["refexp_index"]): (row["I"], row["U"]) for row in expected
    }
    areas = [masks.area(sample.mask) for sample in samples_of("clevr-ref+", source, task="mask")]
    assert areas == [row["gt_area_320x320"] for row in expected]
    refexps = read(source / "refexps/clevr_ref+_val_refexps.json")["refexps"]
    for template, group in CLEVR_TEMPLATES.items():
        rows = [expected[r["refexp_index"]] for r in refexps if r["template_filename"] == f"{template}.json"]
        assert result.groups[group]["cIoU"] == pytest.approx(
            sum(r["I"] for r in rows) / sum(r["U"] for r in rows)
        )

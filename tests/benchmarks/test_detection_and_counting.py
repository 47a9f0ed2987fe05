"""ODinW-13 against Qwen's script, CountBench, and both in a model report's table."""

import csv
import io
import json
import re

import numpy as np
import pytest

import refeval
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.odinw import DATA_SETS
from refeval.cli import main
from refeval.core import masks
from refeval.download import RemoteFile
from refeval.files.answers import returned_answer
from support import detection, made_sources, sources
from support.detection import AP_METRICS, by_pycocotools
from support.file_server import zipped
from support.kept import EIGHT_SPLITS
from support.needs import DATA
from support.sources import read, write, write_parquet

ODINW = DATA / "odinw-13"


def odinw(predictions, **options):
    return refeval.score("odinw13", predictions, source=ODINW / "source", **options)


@pytest.mark.parametrize("name", ["answers.tidy.jsonl", "answers.messy.jsonl"])
def test_official_odinw_equals_qwens_script(name):
    result, expected = odinw(ODINW / name, protocol="official"), read(ODINW / "expected.json")[name]
    assert len(expected["unrounded"]) == 13
    for data_set, values in expected["unrounded"].items():
        ours = [result.runs[0].score(metric, data_set) for metric in AP_METRICS]
        assert [score.value if score else -1 for score in ours] == pytest.approx(values, abs=1e-12)
    assert result.metrics["mAP"] == pytest.approx(expected["official"]["Average"], abs=1e-12)


@pytest.mark.slow
def test_qwens_own_log_is_read_and_standard_forgives_what_official_loses():
    rows = [
        {"question_id": n, "extra_info": {"dataset_name": row["dataset"], "img_id": row["image_id"]}}
        | {"result": {"gen": row["answer"]}}
        for n, row in enumerate(read(ODINW / "answers.messy.jsonl"))
    ]
    result = odinw(rows, family="qwen3-vl")
    assert result.runs[0].counts["missing"] == 0
    assert 0.41 < result.metrics["mAP"] < 0.44
    assert any("Under official, mAP is 37.8%" in warning for warning in result.warnings)


def test_odinw_is_fetched_and_only_its_split_unpacked(tmp_path, monkeypatch):
    made = detection.odinw(tmp_path / "made")

    def fetch(remote, target, *checks):
        own = [path for path in (made / target.stem).rglob("*") if path.is_file()]
        members = {str(path.relative_to(made)): path.read_bytes() for path in own}
        assert remote.url.endswith(f"/odinw_35/{target.name}")
        return write(target, zipped(members | {f"{target.stem}/train/a.png": b""}))

    monkeypatch.setattr(RemoteFile, "fetch", fetch)
    folder, _ = BENCHMARKS["odinw13"].downloads["default"].fetch("odinw13", "test", tmp_path / "cache")
    assert all((folder / each.annotations("test")).is_file() for each in DATA_SETS)
    assert not list(folder.rglob("train"))


def countbench(folder):
    rows = [
        {
            "image": {"bytes": made_sources.photo()},
            "text": f"SECRET {n}",
            "question": f"How many of kind {n}?",
        }
        | {"number": n}
        for n in range(2, 6)
    ]
    write_parquet(folder / "data/test-00000-of-00001.parquet", rows)
    return folder


def test_the_samples_of_a_counting_run_have_their_true_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refeval.score("countbench", ["2", "3", "4", "9"], source=countbench(tmp_path / "data"), name="m")
    assert list(refeval.samples().true_count) == [2, 3, 4, 5]


def test_countbench_reads_words_and_marked_up_numbers():
    folder = DATA / "countbenchqa"
    result = refeval.score("countbench", folder / "answers.jsonl", source=folder / "source")
    strictest = read(folder / "expected.json")["scorers"]["lmms-eval 0.7.3, countbench"]["per_sample"]
    hits = [case.result.outcome == "hit" for case in result.cases[0]]
    assert all(hit for hit, theirs in zip(hits, strictest, strict=True) if theirs == "1")
    assert sum(hits) == 71


@pytest.fixture
def coco_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return detection.with_photos(tmp_path / "data", detection.made_up_truth(1))


def test_every_image_is_asked_for_all_classes_in_the_familys_words(coco_file):
    def prompts(family):
        evaluator = refeval.Evaluator("custom", source=coco_file, task="detect", family=family)
        return {evaluator.prompt(sample) for sample in evaluator.samples}

    assert prompts("paligemma") == {"detect cat ; dog ; hot dog"}
    (prompt,) = prompts("gemini")
    assert "cat, dog, hot dog" in prompt
    assert "[ymin, xmin, ymax, xmax]" in prompt


def test_a_function_detects_and_its_export_is_a_coco_results_list(coco_file, tmp_path, capsys):
    first = read(coco_file)["annotations"][0]
    x, y, width, height = first["bbox"]
    write(
        tmp_path / "model.py",
        f"def detect(image, classes):\n    return dict(boxes=[{[x, y, x + width, y + height]}] * 3, "
        "labels=classes.split(', '), scores=[0.01, 0.02, 0.03])\n".encode(),
    )
    model = ["--backend", "python", "--model", "model.py:detect"]
    assert main(["eval", *model, "--datasets", "custom", "--source", str(coco_file), "--task", "detect"]) == 0
    (exported,) = (tmp_path / "results/exports/predictions").glob("*/*.detect.jsonl")
    expected = by_pycocotools(read(coco_file), json.loads(exported.read_text()))["mAP"]
    assert refeval.table().iloc[0].filter(regex="mAP$").item() == pytest.approx(100 * expected)
    assert expected > 0

    (sample,) = refeval.samples(id=first["image_id"]).itertuples()
    (answer,) = sample.answers.values()
    label = ("cat", "dog", "hot dog")[first["category_id"] // 2]
    assert label in sample.true_labels
    assert answer["classes"][label]["matched"] == [(x, y, x + width, y + height)]
    assert sum(len(kinds["false"]) for kinds in answer["classes"].values()) == 2
    capsys.readouterr()
    assert main(["samples", "--id", str(first["image_id"])]) == 0
    assert f"{label} 1 matched" in capsys.readouterr().out
    refeval.samples(export="some.coco.json")
    assert {"cat", "dog"} <= {each["name"] for each in read(tmp_path / "some.coco.json")["categories"]}
    refeval.bundle("runs.zip")
    assert main(["verify", "runs.zip"]) == 0


@pytest.mark.parametrize("task", ["detect", "count"])
def test_zoom_is_refused_where_it_has_no_meaning(coco_file, server, tmp_path, task, capsys):
    name, source = (
        ("custom", coco_file) if task == "detect" else ("countbench", countbench(tmp_path / "count"))
    )
    model = ["--model", "served", "--api-url", server.url, "--family", "qwen3-vl", "--zoom", "0.5"]
    assert main(["eval", *model, "--datasets", name, "--source", str(source), "--task", task]) != 0
    assert "zoom" in capsys.readouterr().err
    assert not server.asked


@pytest.mark.parametrize(
    "wrap",
    [
        lambda mask: [mask[None]],  # Sa2VA
        lambda mask: [np.where(mask, 0.3, -4.0)[None]],  # LISA's logits
        lambda mask: {"mask": [mask[None] & (np.arange(64) < 20), mask & (np.arange(64) >= 20)]},
        lambda mask: mask[None, None].astype("float32"),
    ],
)
def test_a_function_may_return_its_masks_as_mask_models_do(wrap):
    mask = np.zeros((48, 64), bool)
    mask[10:30, 10:30] = True
    assert returned_answer(wrap(mask), (64, 48), "mask").mask == masks.from_array(mask)


def test_a_mask_of_another_size_is_told_the_shape_that_is_wanted():
    with pytest.raises(refeval.UserError, match=r"\(48, 64\), and not \(1, 256, 256\)"):
        returned_answer([np.ones((1, 256, 256), bool)], (64, 48), "mask")


def report_reply(asked):
    """`perfect` is always right, `counter` only in counting, and `blind` never."""
    model, prompt = asked.body["model"], asked.prompt
    if number := re.search(r"How many of kind (\d)", prompt):
        return "none" if model == "blind" else f"There are {number[1]}."
    if model != "perfect":
        return "[]"
    if classes := re.search(r"these classes: ([^,\n]+)", prompt):
        return json.dumps([{"box_2d": [0, 0, 0.5, 0.5], "label": classes[1]}])
    if "item:" in prompt:
        return sources.truthful(asked)
    x1, y1, x2, y2 = made_sources.box_of(int(re.search(r"thing (\d+)", prompt)[1]))
    return str([(x1 + x2) / 128, (y1 + y2) / 96])


@pytest.mark.slow
def test_one_config_and_one_table_give_a_model_reports_rows(project, server):
    server.reply = report_reply
    for name, split in EIGHT_SPLITS:
        sources.flat(project / "coco", f"{name}_{split}")
    spatial = made_sources.refspatial(project / "spatial", 3)
    (location,) = spatial.glob("data/*.parquet")
    write(location.with_name(location.name.replace("location", "placement")), location.read_bytes())
    benchmarks = [
        *({"name": name, "source": project / "coco"} for name in ("refcoco", "refcoco+", "refcocog")),
        {"name": "odinw13", "source": detection.odinw(project / "odinw")},
        {"name": "countbench", "source": countbench(project / "count")},
        {"name": "refspatial-bench", "source": spatial},
        {"name": "screenspot-pro", "source": made_sources.screenspot_pro(project / "screens", 3)},
    ]
    models = [server.entry(name=name, model=name) for name in ("perfect", "counter", "blind")]
    project.configure(models, benchmarks).snakemake()
    assert not any("SECRET" in json.dumps(asked.body) for asked in server.asked)

    table = list(csv.DictReader(io.StringIO(project.refeval("table", "--format", "csv").stdout)))
    wanted = (
        "refcoco.* average",
        "odinw13 test",
        "countbench test",
        "refspatial.* average",
        "screenspot-pro test",
    )
    columns = [next(name for name in table[0] if re.match(start, name, re.IGNORECASE)) for start in wanted]
    assert {row["model"]: [round(float(row[name])) for name in columns] for row in table} == {
        "perfect": [100, 100, 100, 100, 100],
        "counter": [0, 0, 100, 0, 0],
        "blind": [0, 0, 0, 0, 0],
    }

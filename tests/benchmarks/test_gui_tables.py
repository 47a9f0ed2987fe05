"""UI-Vision, MMBench-GUI and VenusBench-GD, against their authors' scripts."""

import pytest

import refeval
from refeval.pipeline.in_process import run_plan
from support import made_sources
from support.asking import plan_of
from support.needs import DATA
from support.oracles import Scored, value_of
from support.scoring import samples_of
from support.sources import read, write

VENUSBENCH = DATA / "venusbench-gd"
PROTOCOLS = pytest.mark.parametrize("protocol", ["standard", "official"])


def digits(scored):
    return "".join(str(int(value)) for value in scored.values("Point_ACC").values())


@pytest.mark.parametrize("split", ["basic", "functional", "spatial"])
def test_ui_vision_equals_its_authors_script(shared, split):
    folder = shared / "data/more/ui-vision"
    expected = read(folder / "expected.json")[split]
    scored = Scored("ui-vision", folder / "source", folder / f"predictions.{split}.jsonl", split)
    assert digits(scored) == expected["per_sample"].replace("x", "0")
    assert scored.metrics["Point_ACC"] == pytest.approx(expected["action_acc"])


def test_ui_visions_splits_have_a_plain_average(shared, project, monkeypatch):
    monkeypatch.chdir(project.folder)
    folder = shared / "data/more/ui-vision"
    splits = ("basic", "functional", "spatial")
    files = [
        {"benchmark": "ui-vision", "split": split, "path": str(folder / f"predictions.{split}.jsonl")}
        for split in splits
    ]
    model = {"name": "ours", "backend": "predictions", "files": files}
    plan = plan_of([model], [{"name": "ui-vision", "source": str(folder / "source")}])
    run_plan(plan)
    mean = read(folder / "expected.json")["derived"]["mean_of_three"]
    assert project.scores(split="average") == {"Point_ACC": pytest.approx(mean, abs=1e-4)}


def test_ui_visions_own_log_is_read_as_it_is(tmp_path):
    source = made_sources.ui_vision(tmp_path / "source", 4)
    details = [
        {"image_path": f"element_grounding/é {n}.png", "prompt_to_evaluate": f"thing {n}", "pred": point}
        for n, point in enumerate([[15, 15], [25, 15], [1, 1], None])
    ]
    log = write(tmp_path / "log.json", {"results": {"details": details}})
    assert digits(Scored("ui-vision", source, log, "basic")) == "1100"


@pytest.mark.parametrize(
    "part", ["annotations", "annotations/element_grounding/element_grounding_basic.json"]
)
def test_ui_visions_images_are_found_from_its_annotations(tmp_path, part):
    (sample,) = samples_of("ui-vision", made_sources.ui_vision(tmp_path, 1) / part, "basic")
    assert sample.path.endswith("images/element_grounding/é 0.png")


@PROTOCOLS
@pytest.mark.parametrize(
    ("file", "family"), [("answers.unit.jsonl", "generic-unit"), ("real_answers.mai-ui-8b.jsonl", "mai-ui")]
)
def test_mmbench_gui_equals_its_authors_script(shared, file, family, protocol):
    folder = shared / "data/more/mmbench-gui-l2"
    expected = read(folder / "expected.json")[file]
    scored = Scored("mmbench-gui", folder / "source", folder / file, None, family, protocol)
    assert digits(scored) == expected["per_sample"].replace("x", "0")
    theirs, headline = expected["official"], 100 * scored.result.runs[0].score().value
    assert headline == pytest.approx(theirs["Average accuracy"])
    assert family != "mai-ui" or round(headline, 2) == 88.78
    wanted = {}
    for level in ("basic", "advanced"):
        wanted[level] = theirs[f"{level.title()} accuracy"]
        for platform, cell in theirs[level].items():
            wanted[f"{platform} {level}"] = cell["Total accuracy"]
            wanted[f"{platform} {level} icon"] = cell["Icon accuracy"]
    assert {name: 100 * scored.groups[name]["Point_ACC"] for name in wanted} == pytest.approx(wanted)


@pytest.mark.parametrize(("protocol", "earned"), [("standard", 0), ("official", 1)])
def test_mmbench_guis_authors_take_large_numbers_as_pixels(tmp_path, protocol, earned):
    source, row = made_sources.mmbench_gui(tmp_path / "source", 2), {"id": 0, "answer": "(15, 15)"}
    assert value_of("mmbench-gui", source, tmp_path, row, "Point_ACC", protocol=protocol) == earned


@PROTOCOLS
def test_venusbench_equals_its_authors_script(tmp_path, protocol):
    expected = read(VENUSBENCH / "expected.json")
    rows = [
        {"id": f"{row['task']}:{row['id']}", "answer": row["answer"]}
        for row in read(VENUSBENCH / "answers.1000.jsonl")
    ]
    answers = write(tmp_path / "answers.jsonl", rows)
    scored = Scored("venusbench-gd", VENUSBENCH / "source", answers, None, "qwen3-vl", protocol)
    kinds = [name for name in expected if name.endswith("_grounding")]
    assert digits(scored) == "".join(expected[kind]["per_sample"] for kind in kinds).replace("x", "0")
    ours = {level: scored.groups[level]["Point_ACC"] for level in ("basic", "advanced")}
    assert ours | {"overall": scored.metrics["Point_ACC"]} == pytest.approx(expected["derived"])


def test_venusbench_in_chinese():
    evaluator = refeval.Evaluator("venusbench-gd", source=VENUSBENCH / "source", language="cn")
    assert "虚构指令 0" in evaluator.prompt("element_grounding:0")

"""Users' data as they have it: other names, COCO, conversations, Parquet and saved data sets."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import refeval
from refeval.benchmarks.prepare import prepare_split
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core import images, masks
from refeval.core.errors import UserError
from support.file_server import files_in, serving_files
from support.own_files import CUP, NO_BOX, as_table, prepared, scored
from support.project import Project

CASES = Path(__file__).parents[1] / "data/cases/sources"
ROWS = [json.loads(line) for line in (CASES / "bbox.jsonl").read_text().splitlines()]
OWN_COLUMNS = {"image": "file", "expression": "query", "box": "target", "group": ["room", "light"]}
BOX, OTHER = (20, 10, 60, 50), (100, 20, 180, 80)
COMMIT = "5" * 40


def score_on(source, **keys):
    return refeval.score("custom", CASES / "predictions.jsonl", source=source, **keys)


def assert_a_half(result):
    assert (result.metrics["ACC@0.5"], result.warnings) == (0.5, [])


def truths(content, task="bbox_rec", **keys):
    return [(s.id, s.expression, s.boxes) for s in prepared(content, task, **keys).samples]


def embedded_rows():
    return [
        row | {"image": {"bytes": (CASES / "images" / row["image"]).read_bytes(), "path": None}}
        for row in ROWS
    ]


def write_parquet(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


@pytest.mark.parametrize(
    "name",
    [
        "bbox.jsonl",
        "coco.json",
        "conversations.json",
        "ms-swift.jsonl",
        "roboflow.csv",
        "samples-export.csv",
        "refcoco-vlm-r1/refcoco_val.json",
        "refcoco-internvl/refcoco_val.jsonl",
        "refcoco-mdetr/finetune_refcoco_val.json",
        "refcoco-xyxy/refcoco_val.json",
    ],
)
def test_each_case_gives_a_half_as_it_is(name):
    result = score_on(CASES / name)
    assert (result.metrics["ACC@0.5"], len(result.warnings)) == (0.5, int("xyxy" in name))
    entry = benchmark_entry("custom", source=str(CASES / name))
    samples = prepare_split(Split(entry, "test", "bbox_rec", "default")).samples
    assert [(s.expression, list(s.boxes[0])) for s in samples] == [(r["expression"], r["bbox"]) for r in ROWS]


def test_columns_map_other_names_and_several_groups():
    result = score_on(CASES / "own-columns.jsonl", columns=OWN_COLUMNS)
    assert_a_half(result)
    assert set(result.groups) == {"room:a", "room:b", "light:x", "light:y", "light:z"}
    assert set(score_on(CASES / "own-columns.jsonl", columns=OWN_COLUMNS | {"group": "Room"}).groups) == {
        "a",
        "b",
    }
    with pytest.raises(UserError, match=r"line 1: `image` is missing.*`columns=\{'image'"):
        score_on(CASES / "own-columns.jsonl")


def test_four_columns_are_a_box():
    table = as_table([{"Photo": "a.png", "What": "the cup", "L": 20, "T": 10, "W": 40, "H": 40}])
    columns = {"image": "Photo", "expression": "What", "box": ["L", "T", "W", "H"]}
    assert truths(table, columns=columns, box_format="xywh") == [("0", "the cup", (BOX,))]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"group": ["rooms"]}, "names 'rooms' as the group.*Did you mean 'room'"),
        ({"expression": "querry"}, "Did you mean 'query'"),
        ({"picture": "file"}, "'picture' is not known"),
        ({"box": ["a", "b"]}, "must be a column's name"),
    ],
)
def test_a_mistake_in_columns_is_named(columns, message):
    with pytest.raises(UserError, match=message):
        score_on(CASES / "own-columns.jsonl", columns=OWN_COLUMNS | columns)


def test_two_likely_columns_are_ambiguous():
    row = {"image": "a.png", "sentence": "the cup", "caption": "a kitchen", "bbox": BOX}
    with pytest.raises(
        UserError, match=r'`sentence` and `caption` could.*`columns: \{"expression": "sentence"\}`'
    ):
        prepared([row])


def test_common_names_change_nothing_beside_our_own():
    others = {
        "bbox": OTHER,
        "gt_bbox": OTHER,
        "caption": "x",
        "file_name": "b.png",
        "segmentation": [1],
        "idx": 7,
    }
    others |= {"image_width": 9, "targets": 3, "upright": "maybe", "messages": []}
    assert prepared([CUP | others]).samples == prepared([CUP]).samples


def test_a_file_of_results_gives_its_truth():
    assert truths([NO_BOX | {"boxes": [OTHER], "gt_bbox": BOX, "iou": 0}]) == [("0", "the cup", (BOX,))]
    row = NO_BOX | {"id": 4, "boxes": [OTHER], "true_boxes": None, "groups": "a; b", "expression": "'-5 sign"}
    (sample,) = prepared(as_table([row | {"model": "one"}, row | {"model": "two"}])).samples
    assert (sample.expression, sample.absent, sample.groups) == ("-5 sign", True, ("a", "b"))


def test_an_objects_sentences_are_a_sample_each():
    row = {"id": 7, "image": "a.png", "sentences": [{"sent": "cup"}, {"sent": "mug"}], "bbox": BOX}
    assert truths([row]) == [("7:0", "cup", (BOX,)), ("7:1", "mug", (BOX,))]


def test_the_rows_of_one_class_in_an_image_are_one_sample():
    names = ("filename", "class", "xmin", "ymin", "xmax", "ymax")
    rows = [
        dict(zip(names, ("a.png", name, *box), strict=True))
        for name, box in [("cup", BOX), ("cat", BOX), ("cup", OTHER)]
    ]
    assert truths(as_table(rows)) == [("0", "cup", (BOX, OTHER)), ("1", "cat", (BOX,))]


@pytest.mark.parametrize(
    ("numbers", "keys"),
    [
        ([100, 100, 300, 500], {"box_scale": 1000}),
        ([10, 10, 20, 40], {"box_scale": 100, "box_format": "xywh"}),
        ([100, 100, 500, 300], {"box_scale": 1000, "box_format": "yxyx"}),
        ([0.2, 0.3, 0.2, 0.4], {"normalized": True, "box_format": "cxcywh"}),
    ],
)
def test_stated_scales_become_pixels(numbers, keys):
    assert prepared([NO_BOX | {"bbox": numbers}], **keys).samples[0].boxes[0] == pytest.approx(BOX)


def test_a_stated_scale_is_checked_and_an_unstated_one_noticed():
    with pytest.raises(UserError, match=r"under `box_format='xyxy'` and `box_scale=100`.* fit as pixel xyxy"):
        score_on(CASES / "bbox.jsonl", box_scale=100)
    rows = [
        row | {"bbox": [100 * v / side for v, side in zip(row["bbox"], (640, 480) * 2, strict=True)]}
        for row in ROWS
    ]
    with pytest.raises(UserError, match="set `box_scale: 100`"):
        prepared(rows, images=str(CASES / "images"))
    assert_a_half(score_on("mine", images=CASES / "images", box_scale=100))


def coco(*annotations, **image):
    things = [{"id": 5 + n, "image_id": 9, "category_id": 1} | each for n, each in enumerate(annotations)]
    entry = {"id": 9, "file_name": "a.png", "width": 200, "height": 100, **image}
    categories = [{"id": 1, "name": "cup"}, {"id": 2, "name": "cat"}]
    return json.dumps({"images": [entry], "annotations": things, "categories": categories})


def coco_object(box, **fields):
    x1, y1, x2, y2 = box
    return {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]], **fields}


def test_coco_categories_with_their_masks():
    crowd = coco_object((0, 0, 9, 9), iscrowd=1)
    content = coco(coco_object(BOX), coco_object(BOX, category_id=2), coco_object(OTHER), crowd)
    assert truths(content) == [("5", "cup", (BOX, OTHER)), ("6", "cat", (BOX,))]
    assert [masks.area(sample.mask) for sample in prepared(content, "mask").samples] == [6400, 1600]
    given = [{"image_id": 9, "category_id": 1, "score": 1, **coco_object(box)} for box in (BOX, OTHER)]
    assert scored(content, given, only_predicted=True).metrics["Pr@F1=1"] == 1
    assert scored(content, given, only_predicted=True, task="mask").metrics["gIoU"] == 1


def test_coco_with_a_caption_an_image():
    assert truths(coco(coco_object(BOX), coco_object(OTHER), caption="two")) == [("9", "two", (BOX, OTHER))]
    captioned = prepared(coco(coco_object(BOX, caption="mine")), columns={"group": "category"})
    assert captioned.samples[0].groups == ("cup",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            coco(coco_object(BOX, caption="mine"), coco_object(OTHER)),
            "annotation 2: it has no caption, and others",
        ),
        (coco(coco_object(BOX, image_id=8)), "annotation 1: no image has the id '8'"),
        (coco(coco_object(BOX, category_id=3)), "annotation 1: .* its category has no name"),
        (coco({"caption": "a kitchen"}), "neither `bbox` nor `segmentation`"),
        (coco(coco_object(BOX))[:-9], "not valid JSON"),
    ],
)
def test_a_faulty_coco_file_is_refused(content, message):
    with pytest.raises(UserError, match=message):
        prepared(content)


def talk(*texts, **fields):
    turns = [{"from": ("human", "gpt")[n % 2], "value": text} for n, text in enumerate(texts)]
    return {"image": "a.png", "conversations": turns, **fields}


def test_each_exchange_that_asks_for_a_box_is_a_sample():
    texts = ("Find <ref>the cup</ref>", f"It is at {list(BOX)}.", f"Describe {list(BOX)}.", "A cup.")
    rows = [talk(*texts, "Find <ref>a dog</ref>", "There is no dog in the image.", id="x")]
    rows.append(talk("<ref>cat</ref>", [{"bbox_2d": OTHER, "label": "cat"}], id="x"))
    assert truths(rows) == [("x:0", "the cup", (BOX,)), ("x:1", "a dog", ()), ("x#2", "cat", (OTHER,))]
    assert prepared(rows).summary.warnings == [
        "mine: 1 of its exchanges are left out, since they ask for no box ('line 1')."
    ]


def test_a_question_with_a_solution_and_no_answer():
    row = talk("<image>Find <ref>the cup</ref>", solution=f"<answer>{list(BOX)}</answer>")
    assert truths([row]) == [("0", "the cup", (BOX,))]


def test_an_unknown_wording_gets_the_line_to_add():
    rows = [
        talk(f"<image>\nWhere is {name}? Give a box.", str(list(BOX))) for name in ("a cup", "my mug", "tea")
    ]
    with pytest.raises(UserError, match=r'`question: "Where is \{expression\}\? Give a box."`'):
        prepared(rows)
    stated = prepared(rows, question="Where is {expression}? Give a box.")
    assert ([s.expression for s in stated.samples], stated.summary.warnings) == (
        ["a cup", "my mug", "tea"],
        [],
    )
    with pytest.raises(UserError, match=r"line 1: .* is not worded as `question` is"):
        prepared(rows, question="Find {expression}.")


def test_ms_swifts_placeholders_are_filled_in_order():
    turns = [
        ("user", "<image>Describe it."),
        ("assistant", "<ref-object><bbox> and <ref-object><bbox><bbox>"),
    ]
    cup, other = [0.1, 0.1, 0.3, 0.5], [0.5, 0.2, 0.9, 0.8]
    objects = {"ref": ["cup", "cats"], "bbox": [cup, cup, other], "bbox_type": "norm1"}
    row = {"messages": [{"role": r, "content": c} for r, c in turns], "images": ["a.png"], "objects": objects}
    assert truths([row]) == [("0", "cup", (BOX,)), ("1", "cats", (BOX, OTHER))]
    with pytest.raises(UserError, match="more placeholders than"):
        prepared([row | {"objects": objects | {"bbox": [cup]}}])
    with pytest.raises(UserError, match="it has 2 images"):
        prepared([row | {"images": ["a.png", "a.png"]}])


def test_parquet_with_its_images_as_a_file_or_as_shards():
    assert_a_half(score_on(write_parquet("mine.parquet", embedded_rows())))
    for number in (0, 1):
        write_parquet(f"repo/data/val-0000{number}-of-00002.parquet", embedded_rows()[3 * number :][:3])
    assert_a_half(score_on("repo", split="val"))
    with pytest.raises(UserError, match=r"It has val: set `split='val'`"):
        score_on("repo")
    Path("cut.parquet").write_bytes(Path("mine.parquet").read_bytes()[:-9])
    with pytest.raises(UserError, match="not a whole Parquet file"):
        score_on("cut.parquet")


def test_an_embedded_image_is_turned_upright_and_its_mask_read():
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = {"bytes": images.encode(Image.new("RGB", (100, 200)), "JPEG", exif=exif), "path": "x.jpg"}
    drawn = Image.fromarray(masks.to_array(masks.from_boxes([BOX], (200, 100))))
    row = {"image": photo, "text": "cup", "mask": {"bytes": images.encode(drawn, "PNG"), "path": None}}
    result = prepared(Path(write_parquet("p", [row])).read_bytes(), "mask")
    (sample,) = result.samples
    assert result.local_files == {"mine"}
    assert (sample.size, sample.boxes, Path(sample.path).read_bytes()) == ((200, 100), (BOX,), photo["bytes"])


def test_a_saved_data_set():
    import datasets

    rows = [row | {"group": n % 2} for n, row in enumerate(embedded_rows())]
    table = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    table = table.cast_column("group", datasets.ClassLabel(names=["even", "odd"]))
    table.save_to_disk("one", num_shards=2)
    datasets.DatasetDict(train=table.select([0]), test=table).save_to_disk("several")
    table.to_parquet("table.parquet")
    for source in ("one", "several", "table.parquet"):
        assert_a_half(result := score_on(source))
        assert set(result.groups) == {"even", "odd"}


def test_a_roboflow_folder():
    shutil.copytree(CASES / "images", "export/valid")
    shutil.copy(CASES / "roboflow.csv", "export/valid/_annotations.csv")
    assert_a_half(score_on("export", split="valid", task="bbox_rec"))
    entry = benchmark_entry("custom", source="export")
    assert prepare_split(Split(entry, "valid", "point", "default")).samples[0].path == "export/valid/0.jpg"


def test_rows_of_an_export_give_their_very_requests():
    row = CUP | {"expression": " the  cup", "verbatim": True, "upright": False, "group": ["a", "b"]}
    result = prepared([row | {"targets": "any", "stretch": True, "width": 400, "height": 100}])
    (sample,) = result.samples
    assert (sample.expression, sample.upright, sample.size) == (" the  cup", False, (400, 100))
    assert (sample.groups, result.summary.multi_target) == (("a", "b"), True)


@pytest.mark.slow
def test_a_data_set_on_the_hub(tmp_path):
    write_parquet("repo/data/test-00000-of-00001.parquet", embedded_rows())
    write_parquet("repo/data/train-00000-of-00001.parquet", embedded_rows()[:1])
    loose = files_in(CASES / "images", "images/") | {"test.jsonl": (CASES / "own-columns.jsonl").read_bytes()}
    project = Project(tmp_path / "project")
    score = ("score", "--benchmark", "custom", "--predictions", str(CASES / "predictions.jsonl"), "--json")
    with serving_files() as hub:
        hub.add_repository("me/cups", COMMIT, files_in(Path("repo")))
        hub.add_repository("me/loose", COMMIT, loose)
        project.environment |= hub.environment | {"HF_HOME": str(tmp_path / "home")}
        columns = ("--columns", json.dumps(OWN_COLUMNS))
        project.refeval(
            "eval",
            "--model",
            "whole-image",
            "--backend",
            "baseline",
            "--datasets",
            "custom",
            "--source",
            f"me/loose@{COMMIT}",
            *columns,
        )
        assert (
            refeval.load_results(tmp_path / "project/results").runs[0].data.revision == f"me/loose@{COMMIT}"
        )
        for source in (f"me/cups@{COMMIT}", f"hf://datasets/me/cups@{COMMIT}"):
            hub.requests.clear()
            done = project.refeval(*score, "--source", source)
            assert json.loads(done.stdout)["metrics"]["ACC@0.5"] == 0.5
        assert hub.requests == []
        assert "train-00000-of-00001.parquet" not in hub.fetched_names()
        done = project.refeval(*score, "--source", f"me/cups@{COMMIT}", "--split", "val", fails=True)
        assert "has no split 'val'. It has train, test" in done.stderr


@pytest.mark.slow
def test_a_hub_data_sets_card_names_its_files(tmp_path):
    write_parquet("repo/easy/rows.parquet", embedded_rows()[:1])
    write_parquet("repo/hard/rows.parquet", embedded_rows())
    configs = [
        {"config_name": name, "data_files": [{"split": "test", "path": f"{name}/rows*"}]}
        for name in ("easy", "hard")
    ]
    project = Project(tmp_path / "project")
    score = ("score", "--benchmark", "custom", "--predictions", CASES / "predictions.jsonl", "--json")
    with serving_files() as hub:
        hub.add_repository("me/cups", COMMIT, files_in(Path("repo")))
        hub.cards["me/cups"] = {"configs": configs}
        project.environment |= hub.environment | {"HF_HOME": str(tmp_path / "home")}
        done = project.refeval(*score, "--source", "me/cups", fails=True)
        assert "needs `--subset`. Choose from: easy, hard." in done.stderr
        done = project.refeval(*score, "--source", "me/cups", "--subset", "hard")
        assert json.loads(done.stdout)["metrics"]["ACC@0.5"] == 0.5

"""Recognising layouts, and what a prepared split holds."""

import pickle
import shutil
import unicodedata

import pyarrow.parquet as pq
import pytest

import refeval
from refeval import UserError
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.prepare import prepare_split
from refeval.config.entries import Settings
from refeval.config.splits import expand
from refeval.core import masks
from refeval.download.images import download_images
from support import sources
from support.scoring import samples_of, split_of


def prepared(*arguments, **settings):
    return prepare_split(split_of(*arguments, **settings), keep_images=False)


def all_in_val(folder):
    return sources.refer(folder, splits=["val"] * 3)


@pytest.mark.parametrize(
    ("build", "layout", "partition", "first_ids"),
    [
        (all_in_val, "refer", "unc", ("100", "110")),
        (sources.jxu124, "jxu124", "unc", ("100", "110")),
        (sources.flat, "flat", "unc", ("0", "COCO_train2014_000000000001_10")),
        (sources.lmms_lab, "lmms-lab", "lmms-lab", ("0", "10")),
    ],
)
def test_refcocos_layouts_give_the_same_samples(tmp_path, build, layout, partition, first_ids):
    grounding, captions = (prepared("refcoco", build(tmp_path), task=task) for task in ("bbox_rec", "bbox"))
    things = sources.THINGS.values()
    assert [(s.image, s.size, s.expression, s.boxes) for s in grounding.samples] == [
        (sources.coco_name(t.image), sources.SIZE, text, (t.box,))
        for t in things
        for text in sources.wordings(t)
    ]
    assert [list(sample.references) for sample in captions.samples] == list(map(sources.wordings, things))
    assert (grounding.samples[0].id, captions.samples[0].id) == first_ids
    summary = grounding.summary
    assert (summary.layout, summary.partition, summary.samples, summary.images) == (layout, partition, 18, 3)
    assert (summary.smallest_image, summary.prompt_length.shortest) == (sources.SIZE, len("item:10;"))


@pytest.mark.parametrize("build", [all_in_val, sources.jxu124, sources.lmms_lab])
def test_outlines(tmp_path, build):
    outlines = [sample.outline for sample in samples_of("refcoco", build(tmp_path), task="seg")]
    assert outlines == [(thing.polygon,) for thing in sources.THINGS.values()]


@pytest.mark.parametrize("name", ["refcoco", "refcoco+", "refcocog"])
def test_the_known_counts_are_those_of_the_real_files(shared, name):
    spec = BENCHMARKS[name]
    for split, known in spec.partitions[spec.papers_partition].items():
        rows = sources.read(shared / f"data/refcoco/annotations/{name}_{split}.json")
        assert known == (len(rows), len({row["img_id"] for row in rows}))


def test_real_polygons_fill_the_real_boxes(shared, tmp_path):
    samples = samples_of("refcoco", sources.refer_from_sample(shared, tmp_path), "testB", "mask")
    assert len(samples) == 37
    for sample in samples:
        assert masks.bounding_box(sample.mask) == pytest.approx(sample.boxes[0], abs=3)


def test_a_python_2_pickle_with_accents(tmp_path):
    path = sources.refer(tmp_path) / "refs(unc).p"
    as_python_3 = pickle.dumps(pickle.loads(path.read_bytes()), protocol=0)
    path.write_bytes(as_python_3.replace(b"Vitem:10;\n", b"S'caf\\xc3\\xa9'\n"))
    assert samples_of("refcoco", tmp_path)[0].expression == "caf\u00e9"


def test_an_object_that_lmms_lab_has_twice_is_captioned_twice(tmp_path):
    path = sources.lmms_lab(tmp_path) / "data/val-00000-of-00001.parquet"
    sources.write_parquet(path, pq.read_table(path).to_pylist()[:1] * 2)
    assert [sample.id for sample in samples_of("refcoco", tmp_path, task="bbox")] == ["10", "10#2"]


def test_without_splits_those_of_the_source_are_run(tmp_path):
    sources.flat(sources.flat(tmp_path, "refcoco_testB"), "refcoco+_val")
    entry = BenchmarkEntry(name="refcoco", source=str(tmp_path))
    assert [split.name for split in expand(entry, Settings())] == ["testB"]


@pytest.mark.parametrize(
    ("build", "inside", "benchmark", "keys", "message"),
    [
        (sources.lmms_lab, "", "refcoco", {"task": "mask"}, "first polygon"),
        (sources.lmms_lab, "", "refcoco", {"partition": "unc"}, "val is not the unc val that papers use"),
        (sources.flat, "", "refcoco", {"task": "seg"}, "a flat list has no outlines"),
        (sources.flat, "", "refcoco", {"partition": "lmms-lab"}, "not lmms-lab's layout"),
        (sources.flat, "refcoco_val.json", "refcoco", {"split": "testA"}, "by its name this is val"),
        (sources.flat, "refcoco_val.json", "refcoco+", {}, "by its name this is refcoco,"),
        (sources.flat, "", "refcoco", {"split": "testa"}, "Did you mean 'testA'"),
        (sources.flat, "", "gseval", {}, "there is no GroundingSuite-Eval.jsonl"),
        (sources.flat, "nowhere", "refcoco", {}, "no such file or folder"),
        (sources.refer, "", "refcoco", {"split": "testB"}, "holds no sample of refcoco testB"),
        (sources.refer, "", "refcocog", {"partition": "google"}, r"Looked for refs\(google\).p"),
        (sources.refer, "refs(unc).p", "refcocog", {"partition": "umd"}, "this is partition unc, not umd"),
        (sources.humanref, "", "humanref", {"protocol": "evalscope"}, "Use `protocol: standard`"),
        (sources.clevr, "", "clevr-ref+", {"split": "steps", "task": "bbox_rec"}, "only the task mask"),
    ],
)
def test_a_source_that_is_not_what_was_asked_for(tmp_path, build, inside, benchmark, keys, message):
    with pytest.raises(UserError, match=message):
        prepared(benchmark, build(tmp_path) / inside, **keys)


@pytest.mark.parametrize(
    ("benchmark", "build", "file"),
    [
        ("refcoco", sources.refer, "refs(unc).p"),
        ("refcoco", sources.flat, "refcoco_val.json"),
        ("grefcoco", sources.grefcoco, "grefs(unc).json"),
        ("refcocom", sources.refcocom, "annotations/val_object_part.json"),
        ("gseval", sources.gseval, "GroundingSuite-Eval.jsonl"),
        ("humanref", sources.humanref, "annotations.jsonl"),
        ("clevr-ref+", sources.clevr, "refexps/clevr_ref+_val_refexps.json"),
        ("screenspot", sources.screenspot, "screenspot_web.json"),
    ],
)
def test_images_are_found_whether_the_folder_or_a_file_is_named(tmp_path, benchmark, build, file):
    folder = build(tmp_path / "my [data]")
    for source in (folder, folder / file):
        samples = samples_of(benchmark, source)
        assert not any(sample.url for sample in samples)
        assert all(folder in path.parents for path in download_images(samples))


@pytest.mark.parametrize(("in_rows", "on_disk"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_in_an_images_name_may_be_written_either_way(tmp_path, in_rows, on_disk):
    path = sources.humanref(tmp_path) / "annotations.jsonl"
    sources.write(
        path, [{**sources.read(path)[0], "image_name": unicodedata.normalize(in_rows, "Brühl.jpg")}]
    )
    image = sources.write(tmp_path / "images" / unicodedata.normalize(on_disk, "Brühl.jpg"), b"image")
    assert download_images(samples_of("humanref", tmp_path))[0].samefile(image)


def test_a_short_source_of_several_files_is_named_by_its_folder(tmp_path):
    (warning,) = prepared("screenspot", sources.screenspot(tmp_path)).summary.warnings
    assert warning.startswith(f"{tmp_path} holds 9 expressions, but the split test has 1,272")


def test_the_digest_follows_the_truth_and_not_the_place_or_the_limit(tmp_path):
    first = prepared("gseval", sources.gseval(tmp_path / "a")).summary.digest
    path = shutil.copytree(tmp_path / "a", tmp_path / "b") / "GroundingSuite-Eval.jsonl"
    assert prepared("gseval", path, limit=2).summary.digest == first
    sources.write(path, [{**row, "box": [0, 0, 1, 1]} for row in sources.read(path)])
    assert prepared("gseval", path).summary.digest != first


def test_a_limit_is_a_seeded_draw_that_a_larger_one_includes(tmp_path):
    def ids(**settings):
        return [sample.id for sample in samples_of("refcoco", tmp_path, **settings)]

    sources.lmms_lab(tmp_path)
    assert set(ids(limit=4)) < set(ids(limit=9)) == set(ids(limit=0.5))
    assert ids(limit=4) not in (ids(limit=4, seed=1), ids()[:4])
    assert ids(limit=4, protocol="lmms-eval") == ids()[:4]
    assert ids(limit=4, protocol="evalscope") == ids()[:8]  # it counts objects


def test_refcocoms_sentences_may_be_objects_with_ids(tmp_path):
    path = sources.refcocom(tmp_path) / "annotations/val_object_part.json"
    segments = [
        {**s, "sentences": [{"sent_id": s["segment_id"] + 500, "sent": "x"}]} for s in sources.read(path)
    ]
    sources.write(path, segments)
    samples = samples_of("refcocom", tmp_path)
    assert [sample.id for sample in samples if "part only" in sample.groups] == ["510", "520", "530"]


def test_grefcoco_keeps_crowds_among_the_boxes_and_out_of_the_mask(tmp_path):
    instances = sources.read(sources.grefcoco(tmp_path) / "instances.json")
    instances["annotations"][1]["iscrowd"] = 1
    sources.write(tmp_path / "instances.json", instances)
    sample = samples_of("grefcoco", tmp_path, task="mask")[2]
    assert len(sample.boxes) == 2
    assert masks.bounding_box(sample.mask) == sources.THINGS[10].box


def test_scoring_needs_no_image_whose_size_the_source_states(tmp_path):
    shutil.rmtree(sources.humanref(tmp_path) / "images")
    answers = [
        {"id": 0, "answer": "[0.1, 0.1, 0.2, 0.2]"},
        {"id": 1, "answer": "[0.0125, 0.0625, 0.1375, 0.21875]"},
    ]
    path = sources.write(tmp_path / "rows.jsonl", answers)
    result = refeval.score("humanref", path, source=tmp_path, only_predicted=True)
    assert (result.metrics["DensityF1"], result.metrics["Rejection"]) == (1, 0)

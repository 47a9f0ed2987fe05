"""The hub's data sets from a hub on loopback, at their full counts, in processes that know no other hub."""

import itertools
import json
import shutil

import pyarrow.parquet as pq
import pytest

from refeval.benchmarks import BENCHMARKS
from refeval.core.names import slug
from refeval.store.query import find_runs
from support import sources
from support.chat_server import serving
from support.file_server import files_in, serving_files, zipped
from support.project import Project


def pinned(benchmark, partition="default"):
    download = BENCHMARKS[benchmark].downloads[partition]
    return (download.repository, download.commit)


JXU124, LMMS_LAB = pinned("refcoco", "unc"), pinned("refcoco", "lmms-lab")
GREFCOCO, HUMANREF, SCREENSPOT_V2 = pinned("grefcoco", "unc"), pinned("humanref"), pinned("screenspot-v2")
TEST_B = {"objects": 1810, "expressions": 5095}


def repeated(rows, count):
    return enumerate(itertools.islice(itertools.cycle(rows), count))


def expression_counts():
    """For each object of testB, so many that the sum is right."""
    each, more = divmod(TEST_B["expressions"], TEST_B["objects"])
    return [each + (number < more) for number in range(TEST_B["objects"])]


def only_parquet(folder):
    (path,) = folder.glob("data/*.parquet")
    return path, pq.read_table(path).to_pylist()


def full_jxu124(folder):
    path, rows = only_parquet(sources.jxu124(folder, "refcoco_unc_testB"))
    entries = [(row, entry) for row in rows for entry in row.pop("ref_list")]
    for (number, (row, entry)), count in zip(
        repeated(entries, TEST_B["objects"]), expression_counts(), strict=True
    ):
        sentences = [{**entry["ref_info"]["sentences"][0], "sent_id": 3 * number + n} for n in range(count)]
        ref = {**entry["ref_info"], "ref_id": number, "sentences": sentences}
        row.setdefault("ref_list", []).append({**entry, "ref_info": ref})
    sources.write_parquet(path, rows)
    return files_in(sources.jxu124(folder, "refcoco_unc_val"))


def full_lmms_lab(folder):
    path, rows = only_parquet(sources.lmms_lab(folder, "testB"))
    rows = [
        {**row, "question_id": str(number), "answer": row["answer"][:1] * count}
        for (number, row), count in zip(repeated(rows, TEST_B["objects"]), expression_counts(), strict=True)
    ]
    path.unlink()
    for shard in range(2):
        sources.write_parquet(folder / f"data/testB-0000{shard}-of-00002.parquet", rows[shard::2])
    return files_in(sources.lmms_lab(folder, "test"))


def full_grefcoco(folder):
    path = sources.grefcoco(folder) / "grefs(unc).json"
    shutil.rmtree(folder / "train2014")
    refs = repeated(sources.read(path), 14229)
    sources.write(path, [{**ref, "sentences": [{**ref["sentences"][0], "sent_id": n}]} for n, ref in refs])
    return files_in(folder)


def with_images_zipped(folder, name, inner_folder):
    sources.write(folder / f"{name}.zip", zipped(files_in(folder / name, inner_folder)))
    shutil.rmtree(folder / name)
    return files_in(folder)


def full_humanref(folder):
    path = sources.humanref(folder) / "annotations.jsonl"
    rows = [{**row, "answer_segmentations": []} for row in sources.read(path)]
    sources.write(path, [{**row, "id": number} for number, row in repeated(rows, 6000)])
    return with_images_zipped(folder, "images", "any/folder/")


def full_screenspot_v2(folder):
    for path in sources.screenspot(folder, 2).glob("*.json"):
        sources.write(path, [row for _, row in repeated(sources.read(path), 1272 // 3)])
    return with_images_zipped(folder, "screenspotv2_image", "screenspotv2_image/")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    builders = {
        JXU124: full_jxu124,
        LMMS_LAB: full_lmms_lab,
        GREFCOCO: full_grefcoco,
        HUMANREF: full_humanref,
        SCREENSPOT_V2: full_screenspot_v2,
    }
    with serving_files() as server:
        for repository, build in builders.items():
            server.add_repository(
                *repository, {"README.md": b"card", **build(tmp_path_factory.mktemp("hub"))}
            )
        for image in sources.IMAGES:
            server.add(f"coco/{sources.coco_name(image)}", sources.image_bytes(image))
        yield server


@pytest.fixture(scope="module")
def finished(hub, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.environment |= {**hub.environment, "HF_HOME": str(project / "hf")}
    benchmarks = [
        {"name": "refcoco", "splits": ["testB"], "tasks": ["mask"]},
        {"name": "refcoco", "label": "peers", "splits": ["testB"], "partition": "lmms-lab"},
        {"name": "grefcoco", "splits": ["val"], "images": f"{hub.url}/coco"},
        {"name": "humanref"},
        {"name": "screenspot-v2"},
    ]
    with serving() as server:
        server.reply = sources.truthful
        receipt = f"results/jobs/kept/served/{slug('RefCOCO/+/g')}/mask.json"
        project.configure([server.entry()], benchmarks, limit=20).snakemake("download", receipt)
    project.fetched = hub.fetched_names()
    return project


def score(project, benchmark, split, *flags, **options):
    sources.write(project / "empty.jsonl", [])
    flags = ("--benchmark", benchmark, "--split", split, "--predictions", "empty.jsonl", "--json", *flags)
    return project.refeval("score", *flags, **options)


@pytest.mark.parametrize(
    ("split", "repository", "size"),
    [
        ("refcoco/testB/mask", JXU124, 5095),
        ("peers/testB/bbox_rec", LMMS_LAB, 5095),
        ("grefcoco/val/bbox_rec", GREFCOCO, 14229),
        ("humanref/test/bbox_rec", HUMANREF, 6000),
        ("screenspot-v2/test/bbox_rec", SCREENSPOT_V2, 1272),
    ],
)
def test_each_download_is_whole_and_has_its_images(finished, split, repository, size):
    (folder,) = finished.folder.glob(f"resources/splits/*/{split.replace('/', '.')}")
    summary = sources.read(folder / "summary.json")
    assert (summary["revision"], summary["full_size"], summary["warnings"]) == (
        "@".join(repository),
        size,
        [],
    )
    samples = sources.read(folder / "samples.jsonl")
    assert [(finished / sample["path"]).is_file() for sample in samples] == [True] * 20


def test_a_download_is_scored(finished):
    (run,) = find_runs(project=finished.folder)
    assert {score.value for score in run.result.scores} == {1}
    assert "|partition:unc|" in run.result.signature


def test_only_the_chosen_splits_are_fetched_and_each_file_once(finished):
    assert finished.fetched == [
        *map(sources.coco_name, sources.IMAGES),
        *("annotations.jsonl", "grefs(unc).json", "images.zip", "instances.json"),
        "refcoco_unc_testB-00000-of-00001-0123456789abcdef.parquet",
        *(f"screenspot_{platform}_v2.json" for platform in ("desktop", "mobile", "web")),
        "screenspotv2_image.zip",
        *("testB-00000-of-00002.parquet", "testB-00001-of-00002.parquet"),
    ]


def test_embedded_images_are_stored_once(finished):
    stored = files_in(finished / "resources/images/embedded").values()
    assert sorted(stored) == sorted(map(sources.image_bytes, sources.IMAGES))


def test_a_second_run_needs_no_network(hub, finished):
    before = len(hub.requests)
    assert json.loads(score(finished, "refcoco", "testB").stdout)["counts"]["samples"] == 5095
    assert hub.requests[before:] == []


@pytest.mark.parametrize(
    ("benchmark", "split", "flags", "message"),
    [
        ("refcoco", "val", (), "holds 18 expressions, but the split val has 10,834"),
        ("refcoco", "testA", (), "has no data/refcoco_unc_testA-*.parquet at revision"),
        ("refcoco+", "val", ("--partition", "lmms-lab"), "RefCOCOplus could not be fetched from the hub"),
    ],
)
def test_a_hub_that_lacks_the_split_is_reported(finished, benchmark, split, flags, message):
    output = score(finished, benchmark, split, *flags, fails=True).output
    assert message in output
    assert "Traceback" not in output


def test_a_file_that_is_not_what_the_hub_lists_is_refused(hub, finished, monkeypatch):
    path = next(path for path in hub.files if "/data/test-" in path)
    monkeypatch.setitem(hub.files, path, hub.files[path][::-1])
    output = score(finished, "refcoco", "test", "--partition", "lmms-lab", fails=True).output
    assert "arrived damaged: its SHA-256" in output
    assert not list((finished / "resources").rglob("test-*.parquet"))

"""Fuzz the benchmarks' readers: `python tests/fuzz/fuzz_sources.py -max_total_time=600 -timeout=10`.

Needs `pip install atheris`. One file of a good source is damaged. A `UserError` is the right end; any other
exception is a find. Four benchmarks have their sources only in the public test data, ../shared.
"""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import atheris
import msgspec
from damaging import damaged

CHECKOUT = Path(__file__).resolve().parents[2]
OURS, PUBLIC = CHECKOUT / "tests/data", CHECKOUT.parent / "shared/data/more"
SPLITS = [
    ("groundingme", "test", "bbox_rec"),
    ("osworld-g", "refined", "point"),
    ("point-bench", "test", "point"),
    ("reasonseg", "val", "mask"),
    ("ref-adv-s", "test", "bbox_rec"),
    ("ref-l4", "val", "bbox_rec"),
    ("refspatial-bench", "unseen", "point"),
    ("screenspot-pro", "test", "point"),
    ("ui-vision", "basic", "point"),
    ("venusbench-gd", "test", "point"),
    ("where2place", "test", "point"),
]
OWN_FILES = ("coco.json", "conversations.json", "ms-swift.jsonl", "roboflow.csv", "samples-export.csv")
OWN_FILES += ("refcoco-vlm-r1/refcoco_val.json", "refcoco-mdetr/finetune_refcoco_val.json")
CASES = []  # a split, and the files that it reads


def read(split):
    prepared = prepare_split(split)
    msgspec.json.decode(msgspec.json.encode(prepared.samples), type=list[Sample])
    return prepared


def add_case(name, split_name, task, source):
    entry = benchmark_entry(name, source=source)
    split = Split(entry, split_name, task, BENCHMARKS[name].papers_partition)
    CASES.append((split, sorted(filter(Path.is_file, map(Path, read(split).local_files)))))


def add_cases():
    for name, split_name, task in SPLITS:
        if source := next((s for data in (OURS, PUBLIC) if (s := data / name / "source").is_dir()), None):
            shutil.copytree(source, name, copy_function=shutil.copyfile)
            add_case(name, split_name, task, name)
    shutil.copytree(OURS / "cases/sources", "own")
    for file in OWN_FILES:
        add_case("custom", "test", "bbox_rec", f"own/{file}")
        if file.startswith("refcoco"):
            add_case("refcoco", "val", "bbox_rec", f"own/{file}")


def check(data):
    choices = atheris.FuzzedDataProvider(data)
    split, files = choices.PickValueInList(CASES)
    ending = choices.PickValueInList(sorted({file.suffix for file in files}))
    file = choices.PickValueInList([file for file in files if file.suffix == ending])
    good = file.read_bytes()
    file.write_bytes(damaged(file.name, good, choices))
    try:
        with contextlib.suppress(UserError):
            read(split)
    finally:
        file.write_bytes(good)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    finds = f"-artifact_prefix={Path.cwd()}/"
    # Under the fuzzer, and only there, memory grows by about 0.4 MB a run. So the runs are capped.
    options = ["-max_len=64", "-len_control=0", "-runs=25000", "-rss_limit_mb=12000", "-malloc_limit_mb=2048"]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with atheris.instrument_imports(include=["refeval"]):  # the readers are imported as they are used
            from refeval.benchmarks import BENCHMARKS
            from refeval.benchmarks.prepare import prepare_split
            from refeval.benchmarks.split import Split, benchmark_entry
            from refeval.core.errors import UserError
            from refeval.core.records import Sample

            add_cases()
        atheris.Setup([sys.argv[0], finds, *options, *sys.argv[1:]], check)
        atheris.Fuzz()

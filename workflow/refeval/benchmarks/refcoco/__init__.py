"""RefCOCO, RefCOCO+ and RefCOCOg."""

from dataclasses import replace
from pathlib import Path

from refeval.benchmarks import coco_images
from refeval.benchmarks.base import (
    Counts,
    TaskSetup,
)
from refeval.benchmarks.refcoco.layouts import (
    FLAT,
    JXU124,
    LMMS_LAB,
    LMMS_LAB_PARTITION,
    REFER,
    RefCoco,
    RefCocoEntry,
    jxu124_split,
)
from refeval.core.tasks import TASKS
from refeval.download import RemoteFile
from refeval.download.sources import FromHub, FromZip


def _papers_download(name: str, partition: str) -> FromHub:
    files = f"data/{jxu124_split(name, partition, '{split}')}-*.parquet"
    return FromHub("jxu124/refcoco-benchmark", "2f2f892835bbf44b4db81f1c4ad6d46a3e9e4359", (files,))


def _lmms_lab_download(repository: str, commit: str) -> FromHub:
    return FromHub(f"lmms-lab-encoder/{repository}", commit, ("data/{split}-*.parquet",))


_TESTS = {"testA": Counts(5657, 1975), "testB": Counts(5095, 1810)}
_PLUS = {"val": Counts(10758, 3805), "testA": Counts(5726, 1975), "testB": Counts(4889, 1798)}
_GOOGLE_ZIP = RemoteFile(
    "https://web.archive.org/web/20220413012904/"
    "https://bvisionweb1.cs.unc.edu/licheng/referit/data/refcocog.zip",
    size=56_712_951,
)

REFCOCO = RefCoco(
    name="refcoco",
    title="RefCOCO",
    citation="Kazemzadeh et al. 2014, ReferItGame: Referring to Objects in Photographs of Natural Scenes; "
    "Yu et al. 2016, Modeling Context in Referring Expressions." + coco_images.CITATION,
    tasks=dict.fromkeys(TASKS, TaskSetup()),
    partitions={
        "unc": {"val": Counts(10834, 3811), **_TESTS},
        LMMS_LAB_PARTITION: {"test": Counts(None, 5000), "val": Counts(None, 8811), **_TESTS},
    },
    downloads={
        "unc": _papers_download("refcoco", "unc"),
        LMMS_LAB_PARTITION: _lmms_lab_download("RefCOCO", "a5dff0b3194715fda69b2d6a0d2aaafb41eaa407"),
    },
    layouts=(JXU124, LMMS_LAB, REFER, FLAT),
    entry_type=RefCocoEntry,
    tool_partition=LMMS_LAB_PARTITION,
    published=Path(__file__).with_name("published.toml"),
    papers_use_family_prompts=True,
    average="RefCOCO/+/g, eight-split average (unc, umd)",
)
REFCOCO_PLUS = replace(
    REFCOCO,
    name="refcoco+",
    title="RefCOCO+",
    partitions={"unc": _PLUS, LMMS_LAB_PARTITION: _PLUS},
    downloads={
        "unc": _papers_download("refcoco+", "unc"),
        LMMS_LAB_PARTITION: _lmms_lab_download("RefCOCOplus", "a283082593c437efc2bb9876d43bc3075cd914fe"),
    },
)
REFCOCOG = replace(
    REFCOCO,
    name="refcocog",
    title="RefCOCOg",
    citation="Mao et al. 2016, Generation and Comprehension of Unambiguous Object Descriptions; Nagaraja et "
    "al. 2016, Modeling Context Between Objects for Referring Expression Understanding."
    + coco_images.CITATION,
    partitions={
        "umd": {"val": Counts(4896, 2573), "test": Counts(9602, 5023)},
        "google": {"val": Counts(9536, 5000)},
        LMMS_LAB_PARTITION: {"val": Counts(None, 7573), "test": Counts(9602, 5023)},
    },
    downloads={
        "umd": _papers_download("refcocog", "umd"),
        "google": FromZip(_GOOGLE_ZIP),
        LMMS_LAB_PARTITION: _lmms_lab_download("RefCOCOg", "93af55545967808285637a67431e4971a6f9fd49"),
    },
)

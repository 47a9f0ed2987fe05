"""RefCOCO, RefCOCO+ and RefCOCOg: the layouts in which they come, and finding a split in any of them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from refeval.benchmarks.base import Benchmark, Counts, TaskSetup
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import (
    COCO_CITATION,
    Layout,
    Located,
    SplitNotFoundError,
    coco_folder,
    find_files,
    need_files,
)
from refeval.core.config_keys import key
from refeval.core.errors import UserError
from refeval.core.lazy import Lazy
from refeval.core.tasks import GROUNDING_TASKS, TASKS
from refeval.download import RemoteFile
from refeval.download.sources import FromHub, FromZip

if TYPE_CHECKING:
    from refeval.benchmarks.source import Source
    from refeval.core.records import Sample

LMMS_LAB_PARTITION = "lmms-lab"
_TRAIN_2014 = coco_folder("train2014")
_BENCHMARK_IN_NAME = re.compile(r"(?<![a-z])refcoco(\+|_?plus|p|g)?(?![a-z])")
_NAME_BY_ENDING = {None: "refcoco", "g": "refcocog"}  # any other ending spells the plus

JXU124 = Layout(
    name="jxu124",
    read=Lazy(f"{__name__}.parquet:read_jxu124"),
    box_format="xywh",
    embeds_images=True,
    file_is_split=True,
    has_shards=True,
)
LMMS_LAB = replace(JXU124, name="lmms-lab", read=Lazy(f"{__name__}.parquet:read_lmms_lab"))
REFER = Layout(
    name="refer", read=Lazy(f"{__name__}.reader:read_refer"), images=_TRAIN_2014, box_format="xywh"
)
FLAT = Layout(
    name="flat",
    read=Lazy(f"{__name__}.reader:read_flat"),
    images=_TRAIN_2014,
    file_is_split=True,
    box_format="xywh",
)


def jxu124_split(benchmark: str, partition: str, split: str) -> str:
    return f"{benchmark.replace('+', '_plus')}_{partition}_{split}"


@dataclass(frozen=True, kw_only=True)
class RefCocoEntry(BenchmarkEntry):
    reviewed_labels: str | None = key(
        "Adds the group `clean` to RefCOCO, + and g: the folder of Ref-L4's reviewed labels, or `download`.",
        None,
        see="benchmarks.md#the-group-clean",
        format="path",
        minLength=1,
    )


class RefCoco(Benchmark):
    """File names hold the benchmark and the partition, so `locate` stands in for the layouts' `find`."""

    def annotate(self, samples: list["Sample"], source: "Source") -> None:
        labels = cast(RefCocoEntry, source.split.entry).reviewed_labels
        if labels and source.task in GROUNDING_TASKS:
            from refeval.benchmarks.refcoco.reviewed import add_clean_group

            add_clean_group(samples, source, labels)

    def check_task(self, task: str, partition: str) -> None:
        if task == "mask" and partition == LMMS_LAB_PARTITION:
            raise UserError(
                "lmms-lab keeps only an object's first polygon, so it cannot score masks. "
                "Use the papers' partition, or a source in the refer layout."
            )

    def download_layout(self, partition: str) -> Layout:
        return {"google": REFER, LMMS_LAB_PARTITION: LMMS_LAB}.get(partition, JXU124)

    def contradiction(self, file: Path, split: str) -> str | None:
        matches = _BENCHMARK_IN_NAME.finditer(file.name.lower())
        named = {_NAME_BY_ENDING.get(match[1], "refcoco+") for match in matches}
        return min(named) if named and self.name not in named else super().contradiction(file, split)

    def _files(self, source: Path, split: str, partition: str) -> tuple[Layout, tuple[Path, ...]]:
        name = self.name
        if source.is_file() and source.suffix != ".p":
            if other := self.contradiction(source, split):
                raise SplitNotFoundError(f"{source}: by its name this is {other}, not {name} {split}.")
            if source.suffix != ".parquet":
                return FLAT, (source,)
            return JXU124 if source.name.startswith("refcoco") else LMMS_LAB, (source,)

        folder = source if source.is_dir() else source.parent
        by_paper = jxu124_split(name, partition, split)
        if refs := find_files(folder, f"refs({partition}).p", f"{name}/refs({partition}).p"):
            return REFER, (*refs, *need_files(refs[0].parent, "instances.json"))
        for layout, stem in ((JXU124, by_paper), (LMMS_LAB, split)):
            if files := find_files(folder, f"data/{stem}-*.parquet", f"{stem}-*.parquet", f"{stem}.parquet"):
                return layout, files
        stems = (f"{name}_{split}", f"{name}_{partition}_{split}", split)
        # VLM-R1 spells the plus as `p`, and MDETR puts `finetune_` first.
        for stem in (*stems, f"{name.replace('+', 'p')}_{split}", f"finetune_{name}_{split}"):
            if files := find_files(folder, f"{stem}.json", f"{stem}.jsonl", f"{name}/{stem}.json*"):
                return FLAT, files[:1]
        raise SplitNotFoundError(
            f"{source}: {name} {split} is not there. Looked for refs({partition}).p, "
            f"data/{by_paper}-*.parquet, data/{split}-*.parquet and {name}_{split}.json. "
            "Check `source`, `splits` and `partition`."
        )

    def locate(self, source: Path, split: str, partition: str | None) -> Located:
        in_name = re.search(r"[(_](unc|umd|google)[)_]", source.name) if source.is_file() else None
        stated = in_name[1] if in_name else None
        if stated and partition not in (None, stated):
            raise UserError(f"{source}: by its name this is partition {stated}, not {partition}.")
        asked = None if partition == LMMS_LAB_PARTITION else partition
        papers = asked or stated or self.papers_partition
        layout, files = self._files(source, split, papers)
        partition = partition or (LMMS_LAB_PARTITION if layout is LMMS_LAB else papers)
        if layout is not LMMS_LAB and partition == LMMS_LAB_PARTITION:
            raise UserError(f"{source}: this is not lmms-lab's layout. Leave `partition` out.")
        splits = self.partitions.get(partition, {})
        if split not in splits:
            raise SplitNotFoundError(f"{source}: partition {partition} of {self.name} has no split {split}.")
        if layout is LMMS_LAB and splits[split] != self.partitions[LMMS_LAB_PARTITION].get(split):
            raise UserError(
                f"{source}: this is lmms-lab's layout, whose {split} is not the {partition} {split} that "
                "papers use. Set `partition: lmms-lab`, or leave `source` out to download the papers' split."
            )
        return Located(layout, files, partition, source if source.is_dir() else source.parent)


# The three benchmarks, and their downloads.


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
    "Yu et al. 2016, Modeling Context in Referring Expressions." + COCO_CITATION,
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
    "al. 2016, Modeling Context Between Objects for Referring Expression Understanding." + COCO_CITATION,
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

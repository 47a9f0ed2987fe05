"""ODinW-13: thirteen small detection data sets, each with its own classes."""

from pathlib import Path
from typing import NamedTuple

from refeval.benchmarks.base import ANY_FAMILY, DEFAULT_PARTITION, Benchmark, Counts, PaperColumn, TaskSetup
from refeval.benchmarks.layouts import ImageFolder, Layout, SplitNotFoundError
from refeval.core.errors import first_few
from refeval.core.lazy import Lazy
from refeval.download import Fetched, RemoteFile
from refeval.families import Prompt
from refeval.metrics.scorer import Scorer
from refeval.parsing.official import OfficialParser

_FILE = "annotations_without_background.json"


class DataSet(NamedTuple):
    name: str  # of its archive, and of the folder in that
    heading: str  # in a paper's table
    folder: str  # below that one; `{}` stands for the split
    archive_bytes: int

    def annotations(self, split: str) -> str:
        if "{}" in self.folder:
            return f"{self.name}/{self.folder.format(split)}/{_FILE}"
        if self.folder == "export":  # it holds every split
            return f"{self.name}/export/{'val' if split == 'valid' else split}_{_FILE}"
        return f"{self.name}/{self.folder}/{_FILE}"


DATA_SETS = (
    DataSet("AerialMaritimeDrone", "Aerial", "large/{}", 47_681_829),
    DataSet("Aquarium", "Aquarium", "Aquarium Combined.v2-raw-1024.coco/{}", 70_037_905),
    DataSet("CottontailRabbits", "Rabbits", "{}", 153_305_581),
    DataSet("EgoHands", "Hands", "generic/{}", 720_990_333),
    DataSet("NorthAmericaMushrooms", "Mushr.", "North American Mushrooms.v1-416x416.coco/{}", 9_804_594),
    DataSet("Packages", "Packages", "Raw/{}", 10_768_880),
    DataSet("PascalVOC", "VOC", "valid", 740_774_846),  # it has no test split
    DataSet("pistols", "Pistols", "export", 121_434_350),
    DataSet("pothole", "Pothole", "{}", 96_656_058),
    DataSet("Raccoon", "Raccoon", "Raccoon.v2-raw.coco/{}", 27_092_904),
    DataSet("ShellfishOpenImages", "Shellfish", "raw/{}", 153_436_493),
    DataSet("thermalDogsAndPeople", "Thermal", "{}", 10_072_076),
    DataSet("VehiclesOpenImages", "Vehicles", "416x416/{}", 87_006_326),
)


class _FromGlip:
    """The archives lie in a model's repository on the hub."""

    repository, commit = "GLIPModel/GLIP", "66ee3ae9a3b8cee0cf78f10ef5fc9a3725db02a1"

    def fetch(self, benchmark: str, split: str, cache: Path, *, with_images: bool = True) -> Fetched:
        from huggingface_hub import hf_hub_url

        from refeval.download.archives import check_zip, unpack

        folder = cache / "datasets" / self.repository / self.commit
        for each in DATA_SETS:
            name = f"{each.name}.zip"
            url = hf_hub_url(self.repository, f"odinw_35/{name}", revision=self.commit)
            archive = RemoteFile(url, each.archive_bytes).fetch(folder / name, check_zip)
            unpack(archive, folder, f"{each.name}/{each.folder.format(split)}/*")
        return Fetched(folder, f"{self.repository}@{self.commit}")


def _find(folder: Path, split: str) -> tuple[Path, ...]:
    """The headline is the mean of all thirteen, so none may be lacking."""
    files = tuple(folder / each.annotations(split) for each in DATA_SETS)
    if lacking := [str(file.relative_to(folder)) for file in files if not file.is_file()]:
        raise SplitNotFoundError(
            f"{folder}: there is no {first_few(lacking, 2)} in it. Check `source` and `splits`. "
            "To run one data set alone, give its file to the benchmark custom, with the task detect."
        )
    return files


_PAPER_COLUMNS = (*(PaperColumn(each.heading, each.name) for each in DATA_SETS), PaperColumn("Avg."))

ODINW = Benchmark(
    name="odinw13",
    title="ODinW-13",
    citation="Li et al. 2022, Grounded Language-Image Pre-training, arXiv 2112.03857.",
    tasks={
        "detect": TaskSetup(
            scorer=Scorer("odinw", ("detect",), Lazy(f"{__name__}.evaluation:measure_data_sets")),
            targets="any",
            official_prompts={
                ANY_FAMILY: Prompt(
                    "Locate every instance that belongs to the following categories: '{expression}'. "
                    "Report bbox coordinates in JSON format."
                )
            },
            official_parser=OfficialParser(parse=Lazy(f"{__name__}.evaluation:parse_answer")),
        )
    },
    partitions={DEFAULT_PARTITION: {"valid": Counts(), "test": Counts()}},
    downloads={DEFAULT_PARTITION: _FromGlip()},
    layouts=(
        Layout(
            name="odinw",
            read=Lazy(f"{__name__}.evaluation:read_data_sets"),
            find=_find,
            images=ImageFolder(("odinw",), parents=("",), is_stretched=True),
            checks_own_boxes=True,
        ),
    ),
    paper_columns=_PAPER_COLUMNS,
)

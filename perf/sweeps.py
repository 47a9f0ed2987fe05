"""Many checkpoints, long answers and large images: the work that grows around the model."""

import base64
import itertools
import json
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from perf.measuring import REFEVAL, Cost, Setting, measure
from perf.served import Served, against_mock
from refeval.files.atomic import write_file

_BENCHMARKS = ("refcoco", "refcoco+", "refcocog")


def _run(folder: Path, models: dict[str, str], benchmarks: Sequence[object], *mock: str) -> Served:
    """`models` has the served model's id for each entry's name."""

    def run(url: str) -> Cost:
        common = {"backend": "openai", "api_url": url, "family": "generic-unit", "concurrency": 32}
        entries = [{"name": name, "model": model, **common} for name, model in models.items()]
        (folder / "run.yaml").write_text(json.dumps({"models": entries, "benchmarks": benchmarks}))
        return measure([*REFEVAL, "run", "--cores", "8", "--configfile", "run.yaml"], folder)

    return against_mock(mock, run)


def sweep(setting: Setting) -> Iterator[str]:
    source = str(setting.reference / "data/refcoco/sample")
    benchmarks = [{"name": name, "source": source} for name in _BENCHMARKS]
    models = {f"step-{step}": f"step-{step}" for step in range(10)}
    yield str(_run(setting.fresh("sweep"), models, benchmarks))


def _stand_in_images(annotations: Path, folder: Path) -> None:
    """Of the right sizes, and each with its id in its pixels."""
    rows = (row for path in annotations.glob("*.json") for row in json.loads(path.read_bytes()))
    for name, size in {
        row["img_id"].rpartition("_")[0]: (row["width"], row["height"]) for row in rows
    }.items():
        image, image_id = Image.new("RGB", size, "grey"), int(name.rpartition("_")[2])
        for bit in range(20):
            image.paste("white" if image_id >> bit & 1 else "black", (bit * 8, 0, bit * 8 + 8, 8))
        image.save(folder / f"{name}.jpg")


def _copy_model(folder: Path, name: str, copies: Sequence[str]) -> None:
    """Its kept runs, its jobs' outputs and Snakemake's records of them, as if each copy had been run."""
    places = (*folder.glob("kept-runs/**/*"), *folder.glob("results/jobs/**/*"))
    files = [path.relative_to(folder) for path in places if name in path.parts and path.is_file()]

    def record_of(path: Path) -> Path:
        return Path(".snakemake/metadata", base64.urlsafe_b64encode(bytes(path)).decode())

    for path, copy in itertools.product(files, copies):
        renamed = Path(str(path).replace(name, copy))
        for old, new in ((path, renamed), (record_of(path), record_of(renamed))):
            if (folder / old).exists():
                content = (folder / old).read_bytes()
                if old.suffix != ".parquet":
                    content = re.sub(rf"\b{name}\b".encode(), copy.encode(), content)
                write_file(folder / new, content)
                shutil.copystat(folder / old, folder / new)


def checkpoints(setting: Setting) -> Iterator[str]:
    """The 29 between are copies of the first, since scoring them would take many minutes."""
    annotations, images = setting.reference / "data/refcoco/annotations", setting.fresh("stand-ins")
    _stand_in_images(annotations, images)
    benchmarks = [{"name": name, "source": str(annotations), "images": str(images)} for name in _BENCHMARKS]
    folder, thirty = setting.fresh("checkpoints"), {f"step-{step}": "first" for step in range(30)}
    first = _run(folder, {"step-0": "first"}, benchmarks)
    yield f"the first: {first}"
    _copy_model(folder, "step-0", list(thirty)[1:])
    yield f"the report on 30: {_run(folder, thirty, benchmarks).cost}"
    last = _run(folder, thirty | {"step-30": "last"}, benchmarks)
    yield f"the 31st: {last}"
    yield f"wall time {last.cost.wall / first.cost.wall:.2f}x, CPU time {last.cost.cpu / first.cost.cpu:.2f}x"


def _custom(folder: Path, images: Sequence[str]) -> list[object]:
    rows = [
        {"image": name, "expression": f"part {n}", "boxes": [[8, 8, 24, 24]]} for n, name in enumerate(images)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return [{"name": "custom", "source": str(folder / "rows.jsonl")}]


def long_answers(setting: Setting) -> Iterator[str]:
    """The answers are the words of real expressions, in a random order, so they compress as prose does."""
    rows = json.loads((setting.reference / "data/refcoco/annotations/refcocog_val.json").read_bytes())
    words = np.array([word for row in rows for word in row["sents"].split()], object)
    draw = np.random.default_rng(0)
    data = setting.fresh("long-answers-data")
    Image.new("RGB", (32, 32)).save(data / "image.png")
    benchmarks = _custom(data, ["image.png"] * 10_000)
    thoughts = (" ".join(draw.choice(words, 6000).tolist())[:19_960] for _ in range(10_000))
    answers = [f"<think>{thought}</think>[0.25, 0.25, 0.75, 0.75]" for thought in thoughts]
    (data / "replies.json").write_text(json.dumps(answers))
    folder = setting.fresh("long-answers")
    served = _run(folder, {"mock": "mock"}, benchmarks, "--replies", str(data / "replies.json"))
    length = sum(map(len, answers))
    sizes = {path: path.stat().st_size / length for path in folder.rglob("*") if path.is_file()}
    large = ", ".join(f"{path.name} {size:.2f}" for path, size in sorted(sizes.items()) if size > 0.1)
    yield f"{sum(sizes.values()):.2f} times the answers' size ({large}); {served}"


def transparent(setting: Setting) -> Iterator[str]:
    """RGBA screenshots, each of which is converted before it is sent."""
    data, draw = setting.fresh("transparent-data"), random.Random(0)
    names = [f"{number}.png" for number in range(300)]
    for name in names:
        image = Image.new("RGBA", (3840, 2160), "white")
        image.paste(Image.frombytes("RGB", (3840, 100), draw.randbytes(3840 * 100 * 3)))
        image.save(data / name, compress_level=1)
    yield str(_run(setting.fresh("transparent"), {"mock": "mock"}, _custom(data, names)))

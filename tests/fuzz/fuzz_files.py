"""Fuzz the readers of users' files: `python tests/fuzz/fuzz_files.py -max_total_time=600 -timeout=10`.

Needs `pip install atheris`. The first byte picks the reader, the second the task. A `UserError` is
the right end for a bad file; any other exception is a find.
"""

import contextlib
import os
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import msgspec
from PIL import Image

with atheris.instrument_imports(include=["refeval"]):
    from refeval.benchmarks import BENCHMARKS as DECLARED
    from refeval.benchmarks.custom import reader  # noqa: F401 - it is imported late, which would not be traced
    from refeval.benchmarks.prepare import prepare_split
    from refeval.benchmarks.split import Split, benchmark_entry
    from refeval.config.loading import load_config
    from refeval.core import images
    from refeval.core.errors import UserError
    from refeval.core.locations import REPOSITORY
    from refeval.core.records import Sample
    from refeval.families import get_family
    from refeval.files.shapes import read_mask_file
    from refeval.scoring.predictions import parse_imported
    from refeval.scoring.scored_model import ScoredModel

FILE = Path("input")
TASKS = list(DECLARED["custom"].tasks_of("test"))
ENCODINGS = (None, "cp1250", "gbk", "utf-16")
SAMPLES = [Sample(id=str(n), image="a.png", size=(8, 6), boxes=((1, 1, 5, 4),)) for n in range(3)]
MASKS = ('{"size": [6, 8], "counts": [7, 3, 38]}', '{"size": [6, 8], "counts": "73V1"}', '"a.png"')
MASKS += ("[[1, 1, 5, 1, 5, 4]]", "[[[1, 1], [5, 1], [5, 4]]]")
BENCHMARKS = [
    'Title\nid;image;expression;x1;y1;x2;y2;group;width;height\n0;a.png;"a; b";1,5;1;5;4;g;8;6\n',
    'image,expression,boxes,mask\na.png,cup,"[(1, 1, 5, 4)]",a.png\n',
    '{"data": [{"image": "a.png", "expression": "cup", "boxes": [[0.1, 0.1, 0.5, 0.4]]}]}',
    *(f'{{"image": "a.png", "expression": "cup", "mask": {mask}}}\n' for mask in MASKS),
]
PREDICTIONS = [
    "id\tx1\ty1\tx2\ty2\tscore\tsplit\n0\t1\t1\t5\t4\t0.5\ttest\n",
    '[{"id": 0, "boxes": [[1, 1, 5, 4]], "scores": [1]}, {"idx": "1", "answer": "[0, 0, 1, 1]"}]',
    '{"id": 0, "extracted_predictions": [[1, 1, 5, 4]]}\n{"id": 1, "points": [1, 2], "absent": false}\n',
    '{"doc_id": 0, "filtered_resps": ["cup"], "input": "this sentence describes: "}\n',
    '{"index": 0, "model_output": {"choices": [{"message": {"content": "a"}}]}, "messages": []}\n',
    '{"logs": [{"doc_id": 0, "filtered_resps": "[1, 2]", "input": "Instruction: a", "m": {"id": 0}}]}',
    '{"id": 0, "answer": "", "error": "x", "finish_reason": "length", "usage": {"input_tokens": "1,024"}}\n',
    *(f'{{"id": 0, "mask": {mask}}}\n' for mask in MASKS),
]
CONFIG = """\
models:
  - &m {name: a, backend: openai, model: m, api_url: "http://localhost/v1", family: {scale: 100}}
  - {<<: *m, name: b, extra_body: {mm_processor_kwargs: {max_pixels: 9999}}, generation: {seed: 1}}
  - {name: c, backend: predictions, files: [{benchmark: custom, path: a.png}], date: 2026-01-02}
  - {name: d, backend: python, model: "mine:locate", prompt: {point: "{expression}"}}
benchmarks: [{name: custom, source: a.png, images: ., normalized: !!bool true}]
limit: 1e2
"""


def split_for(choice):
    encoding = ENCODINGS[choice // 32 % len(ENCODINGS)]
    entry = benchmark_entry("custom", source=str(FILE), normalized=choice >= 128, encoding=encoding)
    return Split(entry, "test", TASKS[choice % len(TASKS)], "default")


def read_benchmark(choice):
    msgspec.json.decode(msgspec.json.encode(prepare_split(split_for(choice)).samples), type=list[Sample])


def read_predictions(choice):
    split = split_for(choice)
    parser = ScoredModel(name="fuzzed", family=get_family("generic-unit")).parser(
        split, multi_target=choice >= 128
    )
    msgspec.json.encode(parse_imported(parser, SAMPLES, FILE, split, (), split.entry.encoding).predictions)


def read_config(_):
    load_config([FILE], {})


def read_image(choice):
    with images.opened(FILE) as image:
        if image.width * image.height > 100_000:
            return  # within the limit, and slow
    if choice % 2:
        read_mask_file(FILE)
    else:
        images.load_frame(Sample(id="0", image="input", path=str(FILE), upright=True))


READERS = (read_benchmark, read_predictions, read_config, read_image)


def seeds():
    configs = [CONFIG, *(path.read_text("utf-8") for path in (REPOSITORY / "config").glob("[cs]*.yaml"))]
    for kind, texts in enumerate((BENCHMARKS, PREDICTIONS, configs)):
        yield from (bytes([kind, task]) + text.encode() for text in texts for task in (0, 2, 132))
        yield bytes([kind, 0]) + texts[0].encode("utf-16")
    exif = Image.Exif()
    exif.update({274: 6, 282: 72, 271: "phone"})
    for file_format in ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"):
        image = images.encode(Image.new("RGB", (8, 6)), file_format, exif=exif)
        yield from (bytes([3, as_mask]) + image for as_mask in (0, 1))


def check(data):
    if len(data) >= 2:
        FILE.write_bytes(data[2:])
        with contextlib.suppress(UserError):
            READERS[data[0] % len(READERS)](data[1])


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # Pillow's, on damaged tags
    finds = f"-artifact_prefix={Path.cwd()}/"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Image.new("L", (8, 6), 255).save("a.png")
        Path("mine.py").touch()
        Path("corpus").mkdir()
        for number, seed in enumerate(seeds()):
            Path("corpus", str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], finds, *sys.argv[1:], "corpus"], check)
        atheris.Fuzz()

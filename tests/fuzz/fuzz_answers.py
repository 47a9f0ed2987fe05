"""Fuzz the answer parser: `python tests/fuzz/fuzz_answers.py -max_total_time=600 -timeout=10`.

Needs `pip install atheris`. The first byte picks the family, the second the task.
"""

import math
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["refeval"]):
    from refeval.core import masks
    from refeval.families import FAMILIES
    from refeval.parsing import drawing  # noqa: F401 - the parser imports it late, which would not be traced
    from refeval.parsing.answers import parse_answer

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.family_writers import write_box, write_point, write_polygon

SIZE = (64, 48)
ALL_FAMILIES = list(FAMILIES.values())
TASKS = (None, "bbox_rec", "point", "mask")
PROSE = (
    "<think>[1, 2, 3, 4]</think><answer>There is no cup.</answer>",
    "In pixels [10, 20, 30, 40], normalized [10/64, 20/48, 30/64, 40/48]. Final answer: 10%, 5%, 1e2%, 9%",
    '{"x": 1, "y": 2, "width": 3, "height": 4, "score": 0.5} top-left: (1, 2), bottom-right: (3, 4)',
    '{"size": [48, 64], "counts": "0`0P1000000000`h2"} {"size": [48, 64], "counts": [5, 5, 3062]}',
    '{"box_2d": [1, 2, 500, 600], "mask": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6'
    'fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="}',
)


def seeds():
    for number, family in enumerate(ALL_FAMILIES):
        yield bytes([number, 1]) + write_box(family.name, (8, 6, 40, 30), SIZE).encode()
        yield bytes([number, 2]) + write_point(family.name, (8, 6), SIZE).encode()
        yield bytes([number, 3]) + write_polygon(family.name, [8, 6, 40, 6, 20, 30], SIZE).encode()
    yield from (bytes([0, task]) + text.encode() for text in PROSE for task in (1, 3))


def check(data):
    if len(data) < 2:
        return
    family, task = ALL_FAMILIES[data[0] % len(ALL_FAMILIES)], TASKS[data[1] % len(TASKS)]
    read = parse_answer(data[2:].decode(errors="replace"), family, SIZE, task)
    assert all(math.isfinite(n) for shape in (*read.boxes, *read.points, read.scores) for n in shape)
    assert len(read.scores) in (0, len(read.boxes))
    assert read.status != "ok" or read.boxes or read.points or read.mask
    assert read.mask is None or masks.size_of(read.mask) == SIZE


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()

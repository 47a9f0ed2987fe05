"""`table` and `compare` on 240 kept runs, with and without `--exclude`."""

import random
from collections.abc import Iterator

from perf.measuring import REFEVAL, Setting, measure
from perf.viewer import many_runs
from refeval.store.query import find_runs

_COMMANDS = (("table",), ("table", "--intervals"), ("compare", "model-0", "model-1"))


def queries(setting: Setting) -> Iterator[str]:
    folder, _ = many_runs(setting)
    lines = [
        f"{run.result.data.label}/{run.result.data.split}/{sample.id}"
        for run in find_runs(["model-0"], project=folder)
        for sample in random.Random(0).sample(run.samples, len(run.samples) // 20)
    ]
    (folder / "bad.txt").write_text("\n".join(lines))
    for command in _COMMANDS:
        plain, without = (
            measure([*REFEVAL, *command, *flags], folder).cpu for flags in ((), ("--exclude", "bad.txt"))
        )
        yield (
            f"{' '.join(command)}: {plain:.1f} s CPU, and {without:.1f} s without {len(lines):,} samples "
            f"({without / plain:.2f}x)"
        )

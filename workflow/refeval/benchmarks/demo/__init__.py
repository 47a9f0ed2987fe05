"""The demo: model-labelled objects in photos that scikit-image ships."""

from refeval.benchmarks.base import DEFAULT_PARTITION, Benchmark, Counts, DerivedSplit, TaskSetup
from refeval.benchmarks.entry import BenchmarkEntry
from refeval.benchmarks.layouts import Layout
from refeval.core.config_keys import ConfigError
from refeval.core.lazy import Lazy
from refeval.core.tasks import TASKS


class _Demo(Benchmark):
    def check_entry(self, entry: BenchmarkEntry) -> None:
        if entry.source:
            raise ConfigError(
                ["source"], "the demo has no source. For your own rows, use the benchmark custom."
            )


DEMO = _Demo(
    name="demo",
    title="Demo",
    citation="Photos from scikit-image: by NASA, SpaceX, Rachel Michetti, Lav Varshney and Stefan van der "
    "Walt, and from the Middlebury 2014 stereo data set. The expressions and outlines are model-labelled.",
    caveat="This is a demo on a few model-labelled photos, not a benchmark.",
    tasks=dict.fromkeys(TASKS, TaskSetup()),
    partitions={DEFAULT_PARTITION: {"test": Counts()}},
    is_bundled=True,
    derived_splits={"mini": DerivedSplit(of="test", tasks={"mask": TaskSetup()})},
    layouts=(Layout(name="demo", read=Lazy(f"{__name__}.reader:read_demo")),),
)

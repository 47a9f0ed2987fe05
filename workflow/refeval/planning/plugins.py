"""The installed plugins that a run rests on."""

from refeval.backends import BACKENDS
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core.registry import Plugin
from refeval.families import FAMILIES
from refeval.metrics import SCORERS
from refeval.planning.runs import Run


def split_plugins(split: Split) -> list[Plugin]:
    scorers = [split.scoring(multi_target=targets == "any").scorer for targets in split.possible_targets]
    found = [BENCHMARKS.plugin(split.entry.name), *(SCORERS.plugin(scorer.name) for scorer in scorers)]
    return list(dict.fromkeys(filter(None, found)))


def plugins_of(run: Run) -> list[Plugin]:
    model = run.model
    families = [FAMILIES.plugin(family.name) for family in (model.prompt_family, model.coordinate_family)]
    found = [*split_plugins(run.split), BACKENDS.plugin(model.backend), *families]
    return list(dict.fromkeys(filter(None, found)))

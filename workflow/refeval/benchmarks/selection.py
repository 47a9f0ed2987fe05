"""From a split's expressions to the samples that a task scores."""

import math

import msgspec

from refeval.benchmarks.split import Split
from refeval.core.digests import seeded_rank
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Sample


def one_per_object(expressions: list[Sample]) -> list[Sample]:
    """For captions: an object's expressions become its references."""
    objects: dict[str, Sample] = {}
    for sample in expressions:
        key = sample.object_id or sample.id
        if key not in objects:
            groups = tuple(group for group in sample.groups if not group.startswith("words:"))
            objects[key] = msgspec.structs.replace(sample, id=key, expression="", groups=groups)
        objects[key].references += (sample.expression,)
    return list(objects.values())


def limited(samples: list[Sample], split: Split) -> list[Sample]:
    """Apply `limit`, keeping the source's order. Other tools take the first rows; refeval draws."""
    if split.limit is None:
        return samples
    protocol = PROTOCOLS[split.protocol]
    # A program's steps stay together, since each is compared with its inputs.
    by_object = protocol.limit_counts_objects or any(sample.inputs for sample in samples)
    keys = [(by_object and sample.object_id) or sample.id for sample in samples]
    ranked = list(dict.fromkeys(keys))
    if not protocol.follows_tool:
        ranked.sort(key=lambda key: seeded_rank(split.seed, key))
    count = split.limit if split.limit >= 1 else max(1, math.floor(split.limit * len(ranked)))
    chosen = set(ranked[: int(count)])
    return [sample for sample, key in zip(samples, keys, strict=True) if key in chosen]

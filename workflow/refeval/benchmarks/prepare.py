"""Reading a split, checking it against what is known of it, and describing it."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec

from refeval.benchmarks.base import Counts
from refeval.benchmarks.image_paths import add_image_paths
from refeval.benchmarks.layouts import Located
from refeval.benchmarks.local_copies import read_local_copy
from refeval.benchmarks.selection import limited, one_per_object
from refeval.benchmarks.source import Source
from refeval.benchmarks.split import Split
from refeval.core.errors import UserError, first_few, refusing_long_names
from refeval.core.records import Sample
from refeval.core.summaries import Download, Lengths, SplitSummary
from refeval.core.tasks import CAPTION_TASKS

# They enter the digest only when set, so that a split without them keeps its released digest.
_LATER_FIELDS = ("instruction", "ignore", "grey_mask", "count", "category")


@dataclass(frozen=True)
class Prepared:
    samples: list[Sample]
    summary: SplitSummary
    left_out: set[str]  # the ids that the limit leaves out
    local_files: set[str]  # the user's files that the samples rest on


def download_split(split: Split, *, with_images: bool = True) -> Download | None:
    """None for a split that needs no download."""
    if not split.is_downloaded:
        return None
    source, revision = split.download(with_images=with_images)
    return Download(str(source), revision)


def _locate(split: Split, download: Download | None) -> Located:
    if local := split.local_source:
        return local
    return split.benchmark.locate(Path(download.source if download else ""), split.name, split.partition)


def _origin(split: Split, located: Located) -> object:
    """What to name in a message about the rows as a whole."""
    if not located.files:
        return split.entry.name
    is_sharded = located.layout.has_shards and len(located.files) > 1
    return located.files[0].parent if is_sharded else located.files[0]


def _check_ids(samples: list[Sample], split: Split, origin: object) -> None:
    if not samples:
        raise UserError(f"{origin}: it holds no sample of {split}. Check `source` and `splits`.")
    if repeated := [key for key, count in Counter(sample.id for sample in samples).items() if count > 1]:
        raise UserError(f"{origin}: several rows have the id {first_few(repeated)}. Give each its own.")


def _is_short(
    expressions: list[Sample], split: Split, source: Source, origin: object, *, must_match: bool
) -> bool:
    """Compare with the published counts. A download must have them; a local file may be a part."""
    found = Counts(source.expressions_seen or len(expressions), len({s.object_id for s in expressions}))
    for unit, expected, actual in zip(Counts._fields, split.counts, found, strict=True):
        if expected is None or actual is None or actual == expected:
            continue
        problem = f"{origin} holds {actual:,} {unit}, but the split {split.name} has {expected:,}"
        partitions = split.benchmark.partitions.items()
        if other := [
            name for name, splits in partitions if getattr(splits.get(split.name), unit, None) == actual
        ]:
            raise UserError(f"{problem} in {split.partition}. By its count, it is `partition: {other[0]}`.")
        if must_match and not split.benchmark.counts_are_estimates:
            raise UserError(f"{problem}. Delete the download and run again, or name a copy in `source`.")
        verdict = "so the scores are partial" if actual < expected else "so it is not that split"
        source.warnings.append(f"{problem}, {verdict}.")
        return actual < expected
    return False


def _digest(samples: list[Sample]) -> str:
    """Of what is asked and what is true. Where the files lie does not count."""
    digest = hashlib.sha256()
    encoder = msgspec.json.Encoder()
    for s in samples:
        truth = (s.boxes, s.mask, s.target_masks, s.outline, s.absent, s.candidates, s.references)
        digest.update(encoder.encode((s.id, s.image, s.expression, truth, s.groups)))
        if later := {name: value for name in _LATER_FIELDS if (value := getattr(s, name)) is not None}:
            digest.update(encoder.encode(later))
    return digest.hexdigest()[:12]


@refusing_long_names()
def prepare_split(split: Split, download: Download | None = None, *, keep_images: bool = True) -> Prepared:
    located = _locate(split, download)
    source = Source(split, located.files, located.folder, keep_images, located.layout.box_format)
    layout, origin = located.layout, _origin(split, located)
    is_pinned = bool(download and download.revision)
    if is_pinned or layout.checks_own_boxes:
        expressions = list(layout.read(source))
    else:
        expressions, source = read_local_copy(layout, source, origin)
    _check_ids(expressions, split, origin)
    split.benchmark.annotate(expressions, source)
    short = _is_short(expressions, split, source, origin, must_match=is_pinned)
    whole = one_per_object(expressions) if split.task in CAPTION_TASKS else expressions
    samples = limited(whole, split)
    if layout.images:
        add_image_paths(samples, source, layout.images)
    source.warn_of_odd_rows(origin)

    is_derived = split.name in split.benchmark.derived_splits
    counts_apply = not is_derived and source.expressions_seen in (None, len(whole))
    known_size = split.counts.samples(split.task) if counts_apply else None
    sizes = {sample.size for sample in samples if sample.size}
    summary = SplitSummary(
        benchmark=split.entry.name,
        label=split.entry.shown_name,
        partition=split.partition,
        split=split.name,
        task=split.task,
        layout=layout.name,
        revision=download.revision if download else None,
        digest=_digest(whole),
        samples=len(samples),
        full_size=known_size or (None if short else len(whole)),
        multi_target=(source.targets or split.possible_targets[0]) == "any",
        images=len({sample.image for sample in samples}),
        smallest_image=min(sizes, key=lambda size: (size[0] * size[1], size), default=None),
        largest_image=max(sizes, key=lambda size: (size[0] * size[1], size), default=None),
        prompt_length=Lengths.of([len(text) for s in samples for text in s.references or (s.expression,)]),
        warnings=source.warnings,
    )
    images = {s.path for s in samples if s.path and not s.url and not layout.embeds_images}
    images -= source.stored_images
    left_out = {sample.id for sample in whole} - {sample.id for sample in samples}
    return Prepared(samples, summary, left_out, {*map(str, (*located.files, *source.also_read)), *images})

"""Reading a split, checking it against what is known of it, and describing it."""

import contextlib
import copy
import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import msgspec

from refeval.benchmarks.base import Counts
from refeval.benchmarks.conventions import Convention, WrittenBox, check_public_boxes, swapped_format
from refeval.benchmarks.layouts import ImageFolder, Layout, Located
from refeval.benchmarks.source import Source
from refeval.benchmarks.split import Split
from refeval.core import images
from refeval.core.digests import digest_of, seeded_rank
from refeval.core.errors import UserError, first_few, refusing_long_names, within
from refeval.core.geometry import Size, to_xywh
from refeval.core.notes import SO_PARTIAL
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Sample
from refeval.core.summaries import Download, Lengths, SplitSummary
from refeval.core.tasks import CAPTION_TASKS
from refeval.download import HUB_URL, refuse_password_in
from refeval.files.shapes import find_file
from refeval.files.watch import file_state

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
        verdict = SO_PARTIAL if actual < expected else ", so it is not that split"
        source.warnings.append(f"{problem}{verdict}.")
        return actual < expected
    return False


def _digest(samples: list[Sample]) -> str:
    """A digest of the expressions and the truth. Where the files lie does not count."""
    digest = hashlib.sha256()
    encoder = msgspec.json.Encoder()
    for s in samples:
        truth = (s.boxes, s.mask, s.target_masks, s.outline, s.absent, s.candidates, s.references)
        digest.update(encoder.encode((s.id, s.image, s.expression, truth, s.groups)))
        if later := {name: value for name in _LATER_FIELDS if (value := getattr(s, name)) is not None}:
            digest.update(encoder.encode(later))
        if s.classes:
            digest.update(encoder.encode((s.labels, s.areas, s.crowds)))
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
        add_image_paths(samples, source, layout.images, download.revision if download else None)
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
    local_files = {s.path for s in samples if s.path and not s.url and not layout.embeds_images}
    local_files -= source.stored_images
    local_files.update(map(str, (*located.files, *source.also_read)))
    left_out = {sample.id for sample in whole} - {sample.id for sample in samples}
    return Prepared(samples, summary, left_out, local_files)


# Reading a public benchmark's local copy, whose boxes may have been converted on its way here.

_IMAGES_OPENED = 100


def _some_image_sizes(samples: list[Sample], source: Source, layout: Layout) -> dict[str, Size | None]:
    """Where the rows state no size. Scoring may need no images, so they need not be there."""
    unsized = list({sample.image: sample for sample in samples if sample.boxes and not sample.size}.values())
    some = [copy.copy(sample) for sample in unsized[:: len(unsized) // _IMAGES_OPENED + 1]]
    with contextlib.suppress(UserError):  # the stage that needs a broken image reports it
        if some and layout.images:
            add_image_paths(some, source, layout.images)
        return {sample.image: images.known_size(sample) for sample in some}
    return {}


def _written_boxes(samples: list[Sample], source: Source, layout: Layout, origin: object) -> list[WrittenBox]:
    """Each target once, with the numbers that the files have."""
    sizes = _some_image_sizes(samples, source, layout)
    targets = {(sample.image, box): sample for sample in reversed(samples) for box in sample.boxes}
    written = []
    for (image, box), sample in reversed(targets.items()):
        x, y, width, height = to_xywh(box)
        numbers = (x, y, round(width, 6), round(height, 6)) if source.box_format == "xywh" else box
        written.append(WrittenBox(f"{origin}, sample {sample.id}", numbers, sample.size or sizes.get(image)))
    sized = [box for box in written if box.size]
    return sized if 2 * len(sized) >= min(len(written), _IMAGES_OPENED) else written


def read_local_copy(layout: Layout, source: Source, origin: object) -> tuple[list[Sample], Source]:
    """The samples, and the source as it was read. Boxes in the other format are read so, with a warning."""
    samples = list(layout.read(source))
    written = _written_boxes(samples, source, layout, origin)
    if not written:
        return samples, source
    if other := swapped_format(written, Convention(source.box_format)):
        warning = (
            f"{origin}: its boxes are {other.box_format} where {source.box_format} is usual, "
            "and are read so. Someone has converted this copy, so check that nothing else differs."
        )
        again = replace(source, warnings=[warning], is_format_settled=True, _odd_rows={})
        again.box_format = "xywh" if other.box_format == "xywh" else "xyxy"
        # A reader that does not ask the source for its boxes gives the same again, and is refused below.
        if (corrected := list(layout.read(again))) != samples:
            samples, source = corrected, again
            written = _written_boxes(samples, source, layout, origin)
    source.warnings += check_public_boxes(written, Convention(source.box_format))
    return samples, source


# From a split's expressions to the samples that a task scores.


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
    """Apply `limit`, keeping the source's order: to the split, or to each of another tool's subsets."""
    if split.limit is None:
        return samples
    subsets = split.setup.tool_subsets if split.protocol in split.setup.tool_prompts else ()
    parts = [[sample for sample in samples if name in sample.groups] for name in subsets] or [samples]
    chosen = {sample.id for part in parts for sample in _first_or_drawn(part, split, split.limit)}
    return [sample for sample in samples if sample.id in chosen]


def _first_or_drawn(samples: list[Sample], split: Split, limit: float) -> list[Sample]:
    """Other tools take the first rows; refeval draws."""
    protocol = PROTOCOLS[split.protocol]
    # A program's steps stay together, since each is compared with its inputs.
    by_object = protocol.limit_counts_objects or any(sample.inputs for sample in samples)
    keys = [(by_object and sample.object_id) or sample.id for sample in samples]
    ranked = list(dict.fromkeys(keys))
    if not protocol.follows_tool:
        ranked.sort(key=lambda key: seeded_rank(split.seed, key))
    count = limit if limit >= 1 else max(1, math.floor(limit * len(ranked)))
    chosen = set(ranked[: int(count)])
    return [sample for sample, key in zip(samples, keys, strict=True) if key in chosen]


# Finding the images of a source that holds none: in a folder, else in the cache with a URL.


def _local_folder(source: Source, images: ImageFolder, samples: Sequence[Sample]) -> Path | None:
    stated, names = source.split.entry.images, images.names
    roots = [Path(stated)] if stated else [source.folder, source.files[0].parent, source.folder / ".."]
    folders = [root / parent / name for root in roots for name in (*names, "") for parent in images.parents]
    some = {sample.image for sample in samples[:200]}
    for folder in filter(Path.is_dir, folders):
        if any(find_file(name, [folder]).is_file() for name in some):
            return folder
    # A folder that is there but lacks the images is reported, not silently replaced by a download.
    own = (source.folder / parent / name for name in names for parent in images.parents)
    return Path(stated) if stated else next(filter(Path.is_dir, own), None)


def _add_urls(samples: Sequence[Sample], source: Source, url: str, folder: Path) -> None:
    with within("The images' mirror"):
        refuse_password_in(url)
    for sample in samples:
        if sample.image.startswith("/") or ".." in sample.image.split("/"):
            raise UserError(f"{source.files[0]}: the image {sample.image!r} lies outside its folder.")
        sample.path = f"{folder}/{sample.image}"
        sample.url = f"{url.rstrip('/')}/{quote(sample.image)}"


def _unpacked(source: Source, images: ImageFolder) -> Path | None:
    archive = source.folder / (images.archive or "")
    if not (source.keeps_images and archive.is_file()):
        return None
    from refeval.download.archives import unpack, unpack_tar  # most runs have nothing to unpack

    source.also_read.add(archive)
    version = digest_of([str(archive.resolve()), file_state(archive)], 12)
    folder = source.split.cache / "images" / "unpacked" / version
    if archive.suffix != ".zip":
        unpack_tar(archive, folder)
        return folder
    unpack(archive, folder)
    inside = (folder / parent / name for name in images.names for parent in images.parents)
    return next(filter(Path.is_dir, inside), folder)


def _stretch(samples: Sequence[Sample], source: Source) -> None:
    for sample in samples:
        if sample.url:  # it may not have been fetched yet
            sample.stretch = True
        elif sample.path and Path(sample.path).is_file():
            source.stretch(sample, Path(sample.path))


def add_image_paths(
    samples: Sequence[Sample], source: Source, images: ImageFolder, revision: str | None = None
) -> None:
    """`revision` is the repository and commit that the rows were fetched from, if any."""
    cache = source.split.cache / "images"
    if revision and images.is_on_hub and not source.split.entry.images:
        _add_urls(samples, source, f"{HUB_URL}{revision}/{images.names[0]}", source.folder / images.names[0])
    elif mirror := source.split.entry.images_url:
        # Images that have a home on the web have unique names, so one folder serves any mirror of them.
        _add_urls(samples, source, mirror, cache / (images.names[0] if images.url else digest_of(mirror, 12)))
    elif folder := _local_folder(source, images, samples) or _unpacked(source, images):
        paths = {name: str(find_file(name, [folder])) for name in {s.image for s in samples}}
        for sample in samples:
            sample.path = paths[sample.image]
    elif images.url:
        _add_urls(samples, source, images.url, cache / images.names[0])
    if images.is_stretched and source.keeps_images:
        _stretch(samples, source)

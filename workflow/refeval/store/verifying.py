"""Parsing and scoring a bundle's answers again. Nothing in a bundle is trusted, run or written to disk."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.core import limits, masks
from refeval.core.errors import UserError, excerpt, first_few, within
from refeval.core.geometry import Polygon
from refeval.core.notes import NOTES, PARTIAL, in_order
from refeval.core.records import Prediction, Rle, Round, Sample, Score
from refeval.core.signature import Signature
from refeval.core.summaries import RunResult
from refeval.files.json_files import Versioned
from refeval.metrics import SCORERS
from refeval.scoring.predictions import parse_rounds
from refeval.scoring.reading import Answered, choose_readings
from refeval.scoring.scored_model import ScoredModel
from refeval.scoring.scores import ScoredRun, score_run
from refeval.store.bundles import (
    BUNDLE_FORMAT,
    MANIFEST,
    MANIFEST_DIGEST,
    Archive,
    BundledAnswer,
    BundledRun,
    Manifest,
    answers_name,
    opened,
)
from refeval.strategies.base import Strategy
from refeval.version import __version__

T = TypeVar("T")

_OTHER_PARSER = (
    "its files agree with their digests, so the cause is that this release's parser reads answers otherwise "
    "than the one that made the bundle"
)
_TOLERANCE = 1e-7  # sums differ between machines in their last bits
# Of a signature. Its other parts rest on what a bundle does not hold, such as the images.
_CHECKED_PARTS = (
    *("benchmark", "partition", "split", "data", "task", "protocol", "scorer", "read_as", "settings"),
    *("strategy", "segmenter", "min_score", "repeats", "limit", "seed", "n", "partial"),
)


@dataclass(frozen=True)
class Verdict:
    run: BundledRun
    state: Literal["reproduced", "differs", "not checked"]
    again: RunResult | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _decoded(content: bytes, record_type: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=record_type)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UserError(f"not as a bundle has it ({excerpt(str(error), 200)}).") from None


def _lines(archive: Archive, name: str, record_type: type[T]) -> Iterator[T]:
    for number, line in enumerate(archive.lines(name, limits.LINE_CHARACTERS + 1), 1):
        with within(f"{excerpt(name, 200)}, line {number}"):
            limits.check_limit(len(line), limits.LINE_CHARACTERS, "characters in a line")
            record = _decoded(line, record_type)
        yield record


def _manifest(archive: Archive) -> Manifest:
    content = archive.read(MANIFEST)
    with within(MANIFEST):
        if (found := _decoded(content, Versioned).format) > BUNDLE_FORMAT:
            raise UserError(f"written in bundle format {found} by a newer refeval. Upgrade.")
        manifest = _decoded(content, Manifest)
        if not manifest.runs or len({run.answers_file for run in manifest.runs}) < len(manifest.runs):
            raise UserError("it lists no run, or two runs with one file of answers.")
    return manifest


def _manifest_changes(manifest: Manifest, archive: Archive) -> Iterator[str]:
    """Signs that the manifest was edited. Early bundles have no digest of it, so names are checked too."""
    if manifest.has_digest or MANIFEST_DIGEST in archive.names:
        stated = archive.read(MANIFEST_DIGEST) if MANIFEST_DIGEST in archive.names else b""
        if not stated.startswith(archive.digest(MANIFEST).encode()):
            yield f"{MANIFEST} was changed after the bundle was made"
    held = {name for name in archive.names if re.fullmatch(r"(answers|samples)/[^.][^/]*\.jsonl", name)}
    used = {name for run in manifest.runs for name in (run.samples_file, run.answers_file)}
    if unused := sorted((held | manifest.sha256.keys()) - used):
        yield f"{MANIFEST} lists no run for {first_few(unused)}"
    for number, run in enumerate(manifest.runs, 1):
        is_named_alike = run.scored_as.get("name") == run.model
        if not is_named_alike or run.answers_file != answers_name(number, run.model, run.data):
            yield f"{MANIFEST} has {excerpt(run.answers_file, 200)} as the answers of another run"
            break


def _safe_mask(mask: Rle) -> Rle:
    """pycocotools trusts the counts, and would read past its buffers."""
    return masks.checked(masks.size_of(mask), mask.counts)


def _check_shapes(polygons: Sequence[Polygon], *shapes: Sequence[object] | None) -> None:
    limits.check_limit(sum(map(len, polygons)) // 2, limits.POLYGON_VERTICES, "vertices in an outline")
    for listed in shapes:
        limits.check_limit(len(listed or ()), limits.SHAPES_PER_ANSWER, "shapes in a row")


def _safe_sample(sample: Sample) -> Sample:
    """Without a path, so that no file of this machine is opened."""
    if sample.size:
        masks.check_size(sample.size)
    _check_shapes(sample.outline, sample.boxes, sample.candidates)
    return replace(
        sample,
        path=None,
        url=None,
        mask=sample.mask and _safe_mask(sample.mask),
        ignore=sample.ignore and _safe_mask(sample.ignore),
        target_masks=tuple(map(_safe_mask, sample.target_masks)),
    )


def _safe_row(row: BundledAnswer) -> BundledAnswer:
    for answer in filter(None, (*row.earlier, row.answer)):
        _check_shapes(answer.polygons or (), answer.boxes, answer.points)
        if answer.fit:
            masks.check_size(answer.fit.size)
        answer.mask = answer.mask and _safe_mask(answer.mask)
    row.segmented = row.segmented and _safe_mask(row.segmented)
    return row


def _split(run: BundledRun) -> Split:
    entry = run.split["entry"]
    for kind, registry, name in (
        ("benchmark", BENCHMARKS, entry["name"]),
        ("scorer", SCORERS, entry.get("scorer")),
    ):
        if name is not None and name not in registry:
            remedy = f"It came from {first_few(run.plugins)}." if run.plugins else "Upgrade refeval."
            raise UserError(f"the {kind} {excerpt(name)} is not installed here. {remedy}")
    without_paths = {key: value for key, value in entry.items() if key not in ("source", "images")}
    split = Split.from_settings({**run.split, "entry": without_paths, "cache": ""})
    if (split.entry.name, split.name, split.task) != (run.data.benchmark, run.data.split, run.data.task):
        raise UserError("it names one split and is scored as another.")
    return split


def _is_read_alike(row: BundledAnswer, read: Prediction) -> bool:
    then, now = ([n for shape in (*p.boxes, *p.points) for n in shape] for p in (row, read))
    return (row.status, len(then)) == (read.status, len(now)) and all(map(_is_close, then, now))


def _is_close(recorded: float | None, again: float | None) -> bool:
    if recorded is None or again is None:
        return recorded is again
    return math.isclose(recorded, again, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _shown(score: Score | None) -> str:
    if score is None:
        return "none"
    factor = 1 if score.unit else 100
    spread = "" if score.sd is None else f", sd {factor * score.sd:.7g}"
    return f"{factor * score.value:.7g} (n {score.n:,}{spread})"


def _differences(recorded: Sequence[Score], again: Sequence[Score]) -> tuple[list[str], list[str]]:
    """The scores that differ, and those whose interval alone does. Metrics added since are ignored."""
    now, values, intervals = {(score.group, score.metric): score for score in again}, [], []
    for old in recorded:
        name, new = old.metric, now.get((old.group, old.metric))
        if old.group != "all":
            name += f" of {old.group}"
        if not (
            new and old.n == new.n and _is_close(old.value, new.value) and _is_close(old.sd or 0, new.sd or 0)
        ):
            values.append(f"{name}: {_shown(old)} in the bundle, {_shown(new)} when scored again")
        elif not (_is_close(old.ci_low, new.ci_low) and _is_close(old.ci_high, new.ci_high)):
            intervals.append(name)
    return values, [f"the interval differs for {first_few(intervals)}"] if intervals else []


def _check_rounds(row: BundledAnswer, sample: Sample, strategy: Strategy) -> None:
    """Without this check, a bundle could hold a model that was asked until it was right."""
    if not strategy.allows(sample, row.earlier, row.answer):
        raise UserError(f"the sample {excerpt(row.id)} was not asked as often as its protocol asks.")


def _samples(run: BundledRun, archive: Archive) -> list[Sample]:
    samples: dict[str, Sample] = {}
    for sample in _lines(archive, run.samples_file, Sample):
        if sample.id in samples:
            raise UserError(f"it has two samples with the id {excerpt(sample.id)}.")
        samples[sample.id] = _safe_sample(sample)
    return list(samples.values())


def _rows(run: BundledRun, archive: Archive, samples: Sequence[Sample]) -> list[BundledAnswer]:
    """Each is checked as it is read, so that a file which repeats itself never fills the memory."""
    rows: list[BundledAnswer] = []
    for row, sample in zip(_lines(archive, run.answers_file, BundledAnswer), itertools.cycle(samples)):
        if (row.draw, row.id) != (len(rows) // len(samples), sample.id):
            raise UserError(
                f"the answer to {excerpt(row.id)} stands where that to {excerpt(sample.id)} should."
            )
        rows.append(_safe_row(row))
    if not rows or len(rows) != len(samples) * run.repeats:
        raise UserError(
            f"it has {len(rows):,} answers for {len(samples):,} samples in {run.repeats:,} draws."
        )
    return rows


def scored_again(run: BundledRun, archive: Archive) -> tuple[ScoredRun, list[str]]:
    """The run, and the ids of the answers that are now parsed differently."""
    split, model = _split(run), msgspec.convert(run.scored_as, ScoredModel)
    samples = _samples(run, archive)
    rows = _rows(run, archive, samples)
    strategy = model.strategy_for(split, multi_target=run.data.multi_target)
    rounds = [[Round(None, answer) for answer in (*row.earlier, row.answer)] for row in rows]
    parsed, changed = parse_rounds(strategy, samples, rounds), []
    for row, sample, read in zip(rows, itertools.cycle(samples), parsed.predictions):
        _check_rounds(row, sample, strategy)
        if not _is_read_alike(row, read):
            changed.append(row.id)
        if model.segmenter and read.status == "ok" and read.mask is None:
            read.mask = row.segmented or masks.empty(sample.size or (1, 1))
    # The answers stay in the format that the bundle has them in, whatever this release would infer.
    (reading,) = choose_readings(
        [Answered(model, split, run.data, samples, parsed)], "the bundle has another"
    )
    parsed = dataclasses.replace(parsed, reading=reading)
    return score_run(model, split, run.data, samples, parsed, is_check=True), changed


def _signature_differences(run: BundledRun, again: RunResult) -> Iterator[str]:
    claimed, found = Signature.parse(run.signature).parts(), Signature.parse(again.signature).parts()
    for parts in (claimed, found):  # the details are those that differ from one release's table of families
        parts["family"] = parts["family"].partition("(")[0]
    for name in (*_CHECKED_PARTS, "family"):
        if claimed.get(name) != found.get(name):
            yield f"it is scored with {name}:{found.get(name, 'none')}, which its signature does not say"


def _verdict(run: BundledRun, archive: Archive, digests: dict[str, str], changes: Sequence[str]) -> Verdict:
    """`changes` are those to the manifest."""
    try:
        scored, changed = scored_again(run, archive)
        altered = [n for n in (run.samples_file, run.answers_file) if archive.digest(n) != digests.get(n)]
    except UserError as error:
        return Verdict(run, "not checked", problems=[str(error)])
    except Exception as error:  # a scorer may fail in any way on records that no reader of ours made
        cause = f"{type(error).__name__}: {excerpt(str(error), 200)}"
        return Verdict(run, "not checked", problems=[f"its contents cannot be scored ({cause})."])

    again = scored.result
    problems, intervals = _differences(run.scores, again.scores)
    doubts = in_order([*again.doubts, *(word for score in run.scores for word in score.notes)])
    notes = [f"{word}: {NOTES[word].meaning}" for word in doubts if word != PARTIAL]
    problems += _signature_differences(run, again)
    if again.score(run.headline) and (run.headline, "all") not in ((s.metric, s.group) for s in run.scores):
        problems.append("the bundle lacks its headline score")
    if (made_by := run.packages.get("refeval")) == __version__:
        problems += intervals
    else:  # another release may resample in another way
        notes += [
            f"scored by refeval {made_by or 'of an earlier release'}; this is {__version__}",
            *intervals,
        ]
    has_segmenter = bool(run.scored_as.get("segmenter"))
    if changed:  # a segmenter's mask belongs to the shapes as they were read then
        said = f"{len(changed):,} of the answers are now read otherwise: {first_few(changed, 5)}"
        if not (problems or has_segmenter):
            notes.append(said)
        elif altered or changes:
            problems.append(said)
        else:
            problems.insert(0, f"{_OTHER_PARSER}. {said}")
    problems += [*(f"{name} was changed after the bundle was made" for name in altered), *changes]
    if has_segmenter:
        notes.append("the segmenter's masks are taken as they are")
    return Verdict(run, "differs" if problems else "reproduced", again, problems, notes)


def verdicts_of(archive: Archive) -> list[Verdict]:
    manifest = _manifest(archive)
    changes = list(_manifest_changes(manifest, archive))
    return [_verdict(run, archive, manifest.sha256, changes) for run in manifest.runs]


def verify_bundle(path: Path) -> list[Verdict]:
    """One for each run.

    Raises:
        UserError: if the file is no bundle, or is past a limit.
    """
    with within(path), opened(path) as archive:
        return verdicts_of(archive)

"""A series' scores over its versions. They are kept beside the journal, so they outlive the config."""

import datetime
import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from refeval.core.digests import digest_of
from refeval.core.names import answered, natural_order
from refeval.core.records import Score
from refeval.core.signature import Signature
from refeval.files.json_files import read_record, write_record
from refeval.reports.averages import averaged_runs
from refeval.reports.formatting import coverage, split_title
from refeval.store.runs import KeptRun

FORMAT = 1
COLUMNS = (
    *("series", "version", "date", "step", "model", "benchmark", "split", "task"),
    *("metric", "value", "ci_low", "ci_high", "n", "signature", "notes"),
)
# One number, after any word. `v1.10` is no number: a point counts only for epochs, and before k or m.
_STEP = re.compile(r"([a-z_ =:-]*?)[_ =:-]*(\d{1,3}(?:[,_]\d{3}){1,4}|\d{1,15})(\.\d{1,6})?([km])?")

log = logging.getLogger(__name__)


class Version(msgspec.Struct, kw_only=True):
    """Stored, so fields may only be added."""

    format: int = FORMAT
    series: str
    version: str | None
    date: str | None
    model: str
    scale: str  # versions share a chart only if they were scored on the same samples by the same rules
    title: str
    score: Score
    signature: str
    place: tuple[str, str, str] | None = None  # the benchmark's label, the split and the task
    other_scores: list[Score] = []  # of the whole split

    @property
    def label(self) -> str:
        return self.version or self.date or ""

    @property
    def file_name(self) -> str:
        return f"{digest_of([self.series, self.label, self.scale])}.json"


def steps_of(labels: Sequence[str]) -> dict[str, float]:
    """`step-500`, `1000` and `10k` as numbers. Empty unless all are numbers, and count the same thing."""
    steps, words = {}, set()
    for label in labels:
        if not (match := _STEP.fullmatch(label.strip().lower())):
            return {}
        word, whole, fraction, suffix = match.groups("")
        if fraction and not (suffix or word.startswith("ep")):
            return {}
        steps[label] = float(re.sub("[,_]", "", whole) + fraction) * {"": 1, "k": 1e3, "m": 1e6}[suffix]
        words.add(word)
    return steps if len(words - {""}) < 2 else {}


@dataclass(frozen=True)
class Chart:
    title: str
    labels: list[str]
    series: dict[str, list[Version]]

    @property
    def places(self) -> dict[str, float]:
        """Where each label lies on the axis, from 0 to 1: by its step or date, else evenly."""
        try:
            numbers = {label: float(datetime.date.fromisoformat(label).toordinal()) for label in self.labels}
        except ValueError:
            numbers = {}
        numbers = steps_of(self.labels) or numbers or {label: n for n, label in enumerate(self.labels)}
        low, high = min(numbers.values()), max(numbers.values())
        return {label: (n - low) / (high - low) if high > low else 0.5 for label, n in numbers.items()}

    @property
    def axis(self) -> tuple[float, float]:
        """The ends of an axis of four round steps that holds every score and interval."""
        scores = [version.score for versions in self.series.values() for version in versions]
        values = [v for score in scores for v in (score.value, score.ci_low, score.ci_high) if v is not None]
        for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 5):  # CIDEr can reach 10
            low = math.floor(min(values) / step) * step
            if max(values) <= 1:
                low = min(low, 1 - 4 * step)
            if max(values) <= low + 4 * step + 1e-9:
                break
        return low, low + 4 * step


def _scale(run: KeptRun) -> str:
    split, result = run.record.split, run.record.result
    draw = (split["limit"], split["seed"]) if split["limit"] else None
    samples = result.data.digest + result.data.image_set
    return digest_of([result.data.label, samples, result.data.task, result.protocol, draw])


def _version(
    run: KeptRun, score: Score, *, scale: str, title: str, signature: str, place: tuple[str, str, str]
) -> Version:
    return Version(
        series=run.entry["series"],
        version=run.entry.get("version"),
        date=run.entry.get("date"),
        model=run.record.result.model,
        scale=scale,
        title=title,
        score=score,
        signature=signature,
        place=place,
    )


def _versions(runs: Sequence[KeptRun]) -> Iterator[Version]:
    """Of two runs for one version and scale, the later in `runs` counts, so it comes last."""
    runs = [run for run in runs if run.entry.get("series")]
    for run in runs:
        result, data = run.record.result, run.record.result.data
        if score := result.score():
            about = f"{data.task}, {score.metric} (samples: {coverage(result)}; {result.protocol})"
            version = _version(
                run,
                score,
                scale=_scale(run),
                title=f"{split_title(result)} {about}",
                signature=result.signature,
                place=(data.label, data.split, data.task),
            )
            version.other_scores = [s for s in result.scores if s.group == "all" and s is not score]
            yield version
    latest_first = [run for run in reversed(runs) if run.state == "finished"]
    for averaged in reversed(list(averaged_runs(latest_first))):
        if score := averaged.score():
            result = averaged.runs[0].result
            size = f"{score.n:,}"
            if any(run.result.partial for run in averaged.runs):
                size += ", partial"
            about = f"{result.data.task}, {score.metric} (samples: {size}; {result.protocol})"
            yield _version(
                averaged.runs[0],
                score,
                scale=digest_of(list(map(_scale, averaged.runs))),
                title=f"{averaged.title} {about}",
                signature=averaged.signature,
                place=(averaged.name, "average", result.data.task),
            )


def _by_time(runs: Sequence[KeptRun]) -> list[KeptRun]:
    """Those with fewer answers first, so that a short file never takes a version's place."""
    return sorted(runs, key=lambda run: (answered(run.result.counts), run.record.last_run))


def remember(runs: Sequence[KeptRun], folder: Path) -> None:
    """A project may read another's answers without being allowed to write there."""
    try:
        for version in _versions(_by_time(runs)):
            write_record(folder / version.file_name, version)
    except OSError as error:
        log.warning("Warning: %s cannot be written (%s), so it lacks these versions.", folder, error.strerror)


def _stored(folder: Path) -> Iterator[Version]:
    for path in sorted(folder.glob("*.json")):
        try:
            version = read_record(path, Version)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("Warning: %s is left out of the history: %s", path, error)
            continue
        if version.format > FORMAT:
            log.warning("Warning: %s is left out of the history: a newer refeval wrote it.", path)
        else:
            yield version


def forget(runs: Sequence[KeptRun], folder: Path) -> None:
    """Remove what these runs added, and the averages that rest on them."""
    for version in list(_stored(folder)):
        for result in (run.record.result for run in runs if run.record.result.model == version.model):
            is_average = version.place is not None and version.place[1:] == ("average", result.data.task)
            # The run may have been read in another format since.
            then, now = (replace(Signature.parse(each.signature), read_as=None) for each in (version, result))
            if then == now or (
                is_average and result.data.digest in Signature.parse(version.signature).data.split(",")
            ):
                (folder / version.file_name).unlink(missing_ok=True)


def charts(folder: Path, runs: Sequence[KeptRun] = (), kept: Sequence[KeptRun] = ()) -> list[Chart]:
    """A version's score is that of `runs`, else of the project's `kept` runs, else the one in the folder."""
    own = {run.folder.absolute() for run in runs}
    others = [run for run in kept if run.folder.absolute() not in own]
    measured = _versions([*_by_time(others), *_by_time(runs)])
    by_scale: dict[str, list[Version]] = {}
    for version in {v.file_name: v for v in (*_stored(folder), *measured)}.values():
        by_scale.setdefault(version.scale, []).append(version)
    found = []
    for versions in by_scale.values():
        steps = steps_of([version.label for version in versions])
        by_date = not steps and all(version.date for version in versions)
        versions.sort(
            key=lambda v: (steps.get(v.label, 0), v.date if by_date else "", natural_order(v.label), v.series)
        )
        series = {
            name: [v for v in versions if v.series == name] for name in sorted({v.series for v in versions})
        }
        found.append(Chart(versions[0].title, list(dict.fromkeys(v.label for v in versions)), series))
    return sorted(found, key=lambda chart: chart.title)


def rows(history: Sequence[Chart], *, headlines_only: bool = False) -> Iterator[tuple[object, ...]]:
    """Those of history.csv."""
    for chart in history:
        for versions in chart.series.values():
            steps = steps_of([version.label for version in versions])
            for v in versions:
                stated = Signature.parse(v.signature)
                place = v.place or (stated.benchmark, stated.split, stated.task)
                step = f"{steps[v.label]:.15g}" if steps else None
                for s in (v.score, *(() if headlines_only else v.other_scores)):
                    measured = (s.metric, s.value, s.ci_low, s.ci_high, s.n, v.signature, " ".join(s.notes))
                    yield (v.series, v.version, v.date, step, v.model, *place, *measured)

"""A series' scores over its versions. They are kept beside the journal, so they outlive the config."""

import datetime
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from refeval.core.digests import digest_of
from refeval.core.names import answered, natural_order
from refeval.core.records import Score
from refeval.core.signature import Signature
from refeval.files.json_files import read_record, write_record
from refeval.reports.averages import average_scores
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
    turn: str = ""  # orders the versions that are no numbers; it starts as the time of the first run

    @property
    def label(self) -> str:
        return self.version or self.date or ""

    @property
    def key(self) -> tuple[str, str]:
        return (self.series, self.label)

    @property
    def file_name(self) -> str:
        return f"{digest_of([self.series, self.label, self.scale])}.json"


Turns = dict[tuple[str, str], str]  # by series and label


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
    def versions(self) -> list[Version]:
        return [version for versions in self.series.values() for version in versions]

    @property
    def places(self) -> dict[str, float]:
        """Where each label lies on the axis: at its step or its day, else evenly."""
        try:
            days = {label: float(datetime.date.fromisoformat(label).toordinal()) for label in self.labels}
        except ValueError:
            days = {}
        return steps_of(self.labels) or days or {label: n for n, label in enumerate(self.labels)}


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


def _versions(runs: Sequence[KeptRun], metric: str | None = None, group: str = "all") -> Iterator[Version]:
    """A version for each run and average. Of two with one label and scale, the later in `runs` comes last."""
    runs = [run for run in runs if run.entry.get("series")]
    for run in runs:
        data = run.record.result.data  # under its own label, which a later run may have taken
        result = msgspec.structs.replace(run.result, data=data)
        if score := result.score(metric, group):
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
    latest_first = [run for run in reversed(runs) if run.state == "finished" and group == "all"]
    for averaged, score in reversed(average_scores(latest_first, metric)):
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


def _keys(runs: Iterable[KeptRun]) -> Iterator[tuple[tuple[str, str], KeptRun]]:
    for run in runs:
        if series := run.entry.get("series"):
            yield (series, run.entry.get("version") or run.entry.get("date") or ""), run


def _turns(stored: Iterable[Version], runs: Sequence[KeptRun]) -> Turns:
    """Each version's sort key: the stored one, else the time of its first run."""
    latest_first = sorted(runs, key=lambda run: run.record.finished, reverse=True)
    first_runs = {key: run.record.finished for key, run in _keys(latest_first)}
    return first_runs | {version.key: version.turn for version in stored if version.turn}


def _in_order_of(runs: Sequence[KeptRun], turns: Turns) -> Turns:
    """With these runs' versions in the order of `runs`, since jobs end in any order."""
    swapped, keys = dict(turns), list(dict.fromkeys(key for key, _ in _keys(runs)))
    for series in {series for series, _ in keys}:
        own = [key for key in keys if key[0] == series]
        swapped |= zip(own, sorted(turns[key] for key in own), strict=True)
    return swapped


def remember(runs: Sequence[KeptRun], folder: Path) -> None:
    """Store the runs' versions, which are in the config's order. A read-only folder gives a warning."""
    if not (measured := list(_versions(_by_time(runs)))):
        return
    stored = list(_stored(folder))
    turns = _in_order_of(runs, _turns(stored, runs))
    moved = [version for version in stored if turns.get(version.key, "") != version.turn]
    try:
        for version in (*moved, *measured):
            version.turn = turns[version.key]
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


def _merged(sequences: Iterable[Sequence[str]]) -> list[str]:
    """The labels of several series on one axis. A new one comes before the next that is there already."""
    merged: list[str] = []
    for labels in sequences:
        place = len(merged)
        for label in reversed(labels):
            if label in merged:
                place = merged.index(label)
            else:
                merged.insert(place, label)
    return merged


def _in_order(versions: Sequence[Version], turns: Turns) -> list[Version]:
    """By their steps, else by their dates, else as they were given or run."""
    steps = steps_of([version.label for version in versions])
    by_date = not steps and all(version.date for version in versions)

    def place(v: Version) -> tuple[object, ...]:
        return (
            steps.get(v.label, 0),
            v.date if by_date else "",
            turns.get(v.key, ""),
            natural_order(v.label),
        )

    return sorted(versions, key=place)


def _chart(versions: Sequence[Version], turns: Turns) -> Chart:
    names = sorted({version.series for version in versions})
    series = {name: _in_order([v for v in versions if v.series == name], turns) for name in names}
    labels = list(dict.fromkeys(version.label for version in _in_order(versions, turns)))
    if not steps_of(labels) and not all(version.date for version in versions):
        labels = _merged([version.label for version in own] for own in series.values())
    return Chart(series[names[0]][0].title, labels, series)


def _charts(versions: Iterable[Version], turns: Turns) -> list[Chart]:
    by_scale: dict[str, list[Version]] = {}
    for version in {v.file_name: v for v in versions}.values():
        by_scale.setdefault(version.scale, []).append(version)
    return sorted((_chart(alike, turns) for alike in by_scale.values()), key=lambda chart: chart.title)


def charts(folder: Path, runs: Sequence[KeptRun] = (), kept: Sequence[KeptRun] = ()) -> list[Chart]:
    """A version's score is that of `runs`, else of the project's `kept` runs, else the one in the folder."""
    own, stored = {run.folder.absolute() for run in runs}, list(_stored(folder))
    others = [run for run in kept if run.folder.absolute() not in own]
    measured = _versions([*_by_time(others), *_by_time(runs)])
    return _charts([*stored, *measured], _turns(stored, [*others, *runs]))


def charts_of(
    runs: Sequence[KeptRun],
    folder: Path,
    *,
    in_given_order: bool = False,
    metric: str | None = None,
    group: str = "all",
) -> list[Chart]:
    """Of these runs alone, with the scores that a query gave them. The folder only knows their order."""
    turns = _turns(_stored(folder), runs)
    versions = _versions(_by_time(runs), metric, group)
    return _charts(versions, _in_order_of(runs, turns) if in_given_order else turns)


def rows(history: Sequence[Chart], *, headlines_only: bool = False) -> Iterator[tuple[object, ...]]:
    """The rows of history.csv."""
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

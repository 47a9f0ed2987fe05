"""The warnings of several runs as they are shown: one for each cause, the gravest first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from refeval.core.notes import BASELINE, COPIED_TRUTH, DOUBTFUL_READING, FORMAT, INFERRED_READING, notes_from
from refeval.core.summaries import OTHER_SERVED_MODELS, RunResult, WarningDetail
from refeval.reports.formatting import split_title

_SOURCE, _OTHER, _SERVED = "source", "other", "served-models"
# Those that make a score wrong come first, and a source's last, since a page shows only the first few.
_RANKS = {
    COPIED_TRUTH: 0,
    FORMAT: 1,
    INFERRED_READING: 1,
    _SERVED: 2,
    BASELINE: 4,
    "protocols": 5,
    _SOURCE: 6,
}
_USUAL_RANK = 3
_MOST_NAMED = 4  # splits, of one warning
_READ_AS = re.compile("`read_as: .*?`")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
# A score says little of the model with one of these notes, or with `_GRAVE_SHARE` of its answers lost.
_GRAVE_NOTES = {COPIED_TRUTH, DOUBTFUL_READING, "same-answer", "baseline-level", "several-models"}
_LOST_ANSWERS = {"failed", "missing", "cut-off", "empty", "unparsed"}
_GRAVE_SHARE = 0.2
_SHARE = re.compile(r"(\d[\d,]*) of (\d[\d,]*) ")
_NUMBER = re.compile(r"\d[\d,.]*")


def _place(result: RunResult) -> str:
    return f"{split_title(result)} {result.data.task}"


def _places(results: Sequence[RunResult]) -> str:
    """Such as "refcoco val, testA (unc) bbox_rec; refcocog val (umd) bbox_rec"."""
    places = list({_place(result): result for result in results}.values())
    named = places if len(places) <= _MOST_NAMED else places[: _MOST_NAMED - 1]
    alike: dict[tuple[str, str, str], list[RunResult]] = {}
    for result in named:
        alike.setdefault((result.data.label, result.data.partition, result.data.task), []).append(result)
    parts = [f"{split_title(*splits)} {task}" for (_, _, task), splits in alike.items()]
    if len(named) < len(places):
        parts.append(f"and {len(places) - len(named)} more splits")
    return "; ".join(parts)


@dataclass(frozen=True)
class MergedWarning:
    code: str
    text: str
    runs: list[RunResult]

    @property
    def is_about_source(self) -> bool:
        return self.code == _SOURCE

    @property
    def is_grave(self) -> bool:
        notes = set(notes_from([self.code], [self.text]))
        if notes & _LOST_ANSWERS and (share := _SHARE.match(self.text)):
            count, total = (int(number.replace(",", "")) for number in share.groups())
            return count >= _GRAVE_SHARE * total
        return self.code == _SERVED or bool(notes & _GRAVE_NOTES)

    @property
    def remedy_and_figures(self) -> tuple[str, str]:
        """The cause and its remedy, and apart from them the figures. A text without a remedy stays whole."""
        first, *rest = _SENTENCE_END.split(self.text)
        remedies = [sentence for sentence in rest if "`" in sentence]
        if not remedies or not any("%" in sentence for sentence in rest[: rest.index(remedies[-1])]):
            return self.text, ""
        return " ".join([first, *remedies]), " ".join(s for s in rest if s not in remedies)

    @property
    def subject(self) -> str:
        models = ", ".join(dict.fromkeys(run.model for run in self.runs))
        return _places(self.runs) if self.is_about_source else f"{models} on {_places(self.runs)}"


def _details(result: RunResult) -> Iterator[WarningDetail]:
    """Readers and importers give plain texts, and so do the results of the first release."""
    known = {detail.text: detail for detail in result.warning_details}
    for text in result.warnings:
        yield known.get(text) or WarningDetail(_SOURCE if text in result.data.warnings else _OTHER, text)


def _varying_words(results: Sequence[RunResult]) -> re.Pattern[str]:
    """Numbers and the names of splits. Plain texts that differ only in these have one cause."""
    splits = [result.data for result in results]
    names = {name for data in splits for name in (data.label, data.benchmark, data.split, data.partition)}
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<![a-zA-Z])(?:{choices})(?![a-zA-Z])|{_NUMBER.pattern}")


def _cause(result: RunResult, detail: WarningDetail, varying: re.Pattern[str]) -> tuple[str, ...]:
    if detail.code in (FORMAT, INFERRED_READING):  # each `read_as` line is a cause of its own
        return (detail.code, result.model, *_READ_AS.findall(detail.text))
    if detail.code not in (_SOURCE, _OTHER):
        return (detail.code, result.model)
    return (detail.code, "" if detail.code == _SOURCE else result.model, varying.sub("", detail.text))


def _merged(found: list[tuple[RunResult, WarningDetail]]) -> list[MergedWarning]:
    """One warning for a cause. If a run has several texts under it, each stays a warning of its own."""
    (run, first), runs = found[0], list({id(run): run for run, _ in found}.values())
    if len(runs) < len(found):
        texts = dict.fromkeys(detail.text for _, detail in found)
        return [MergedWarning(first.code, text, [r for r, d in found if d.text == text]) for text in texts]
    if len(found) > 1 and first.total:
        count, total = sum(d.count for _, d in found), sum(d.total for _, d in found)
        return [MergedWarning(first.code, f"{count:,} of {total:,} {first.after_count}", runs)]
    if all(detail.text == first.text for _, detail in found):
        return [MergedWarning(first.code, first.text, runs)]
    return [
        MergedWarning(first.code, f"{first.text} (That is on {_place(run)}; the others are alike.)", runs)
    ]


def _changed_served_model(runs: Sequence[RunResult]) -> Iterator[MergedWarning]:
    served = {tuple(run.served_models): run for run in reversed(runs) if run.served_models}
    if len(served) > 1:
        where = "; ".join(f"{' and '.join(names)} on {_place(run)}" for names, run in sorted(served.items()))
        text = (
            f"The server named different models for different splits: {where}. If the model changed, give "
            "it a new `revision`, so that one model answers them all."
        )
        yield MergedWarning(_SERVED, text, [run for run in runs if run.served_models])


def merged_warnings(results: Sequence[RunResult]) -> list[MergedWarning]:
    by_model: dict[str, list[RunResult]] = {}
    by_cause: dict[tuple[str, ...], list[tuple[RunResult, WarningDetail]]] = {}
    for result in results:
        by_model.setdefault(result.model, []).append(result)
    warnings: list[MergedWarning] = []
    for runs in by_model.values():
        warnings += _changed_served_model(runs)
    swapped = {id(run) for warning in warnings if warning.code == _SERVED for run in warning.runs}
    varying = _varying_words(results)
    for result in results:
        for detail in _details(result):
            if id(result) in swapped and detail.text.startswith(OTHER_SERVED_MODELS):
                continue
            by_cause.setdefault(_cause(result, detail, varying), []).append((result, detail))
    warnings += (warning for found in by_cause.values() for warning in _merged(found))

    # Models that get the very same words share them.
    shared: dict[tuple[str, str], MergedWarning] = {}
    for warning in warnings:
        key = (warning.code, warning.text)
        shared.setdefault(key, MergedWarning(*key, [])).runs.extend(warning.runs)
    return sorted(shared.values(), key=lambda w: (not w.is_grave, _RANKS.get(w.code, _USUAL_RANK)))

"""Keeping the runs in a results/ folder that was written before runs were kept.

Other data of earlier releases needs no step of its own. It is handled where it is read:

- a field that was added since has a default in its record;
- answers that no version owns: `_labels_in_history` in `config/versions.py`;
- answers from before models were checked: `Revisions.had_label` and `Identifying._family` in `inference/`;
- runs without a set of images: `_sets_of_runs` in `image_sets.py`, which may rewrite their run.json;
- runs without a digest of their answers: `KeptRun.open`; runs under their earlier folder name: `keep`;
- a results folder without our mark: `_was_made_by_a_release` in `pipeline/`.
"""

import contextlib
import datetime
import itertools
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from refeval.benchmarks.split import Split, benchmark_entry
from refeval.core.config_keys import field_names, is_empty
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.locations import KEPT_RUNS
from refeval.core.names import slug
from refeval.core.records import Answer, Prediction, Request, Sample
from refeval.core.signature import Signature
from refeval.core.summaries import Case, Results, RunResult, SampleResult, SplitSummary
from refeval.files.atomic import write_file
from refeval.files.json_files import read_lines, read_record
from refeval.store.runs import KeptModel

if TYPE_CHECKING:  # every reading command looks for such runs, and need not wait for what keeps them
    from refeval.scoring.scored_model import ScoredModel

_UNREADABLE = (OSError, ValueError, LookupError, msgspec.DecodeError)

log = logging.getLogger(__name__)


def _split_path(data: SplitSummary) -> Path:
    return Path(slug(data.label), slug(data.split), data.task)


def _old_results(results: Path) -> Iterator[tuple[RunResult, Path, bool]]:
    """Each result with its file, and whether it is of the last command, whose config is known."""
    last: list[RunResult] = []
    with contextlib.suppress(*_UNREADABLE):
        last = read_record(results / "results.json", Results).runs
    for path in results.glob("runs/*/*/*/*/result.json"):
        with contextlib.suppress(*_UNREADABLE):
            if not (result := read_record(path, RunResult)).is_kept and result not in last:
                yield result, path, False
    yield from ((result, results / "results.json", True) for result in last if not result.is_kept)


def _answer_of(prediction: Prediction) -> Answer | None:
    """The old files hold an answer only as it was read."""
    if prediction.status == "missing":
        return None
    if prediction.status == "failed":
        return Answer(error=prediction.text or "failed")
    if prediction.text is not None or prediction.status == "unparsed":
        return Answer(text=prediction.text, finish_reason="length" if prediction.cut_off else None)
    return Answer(
        boxes=prediction.boxes or None,
        scores=prediction.scores or None,
        points=prediction.points or None,
        mask=prediction.mask,
        absent=prediction.status == "abstained",
    )


def _cases(project: Path, result: RunResult) -> list[Case]:
    """Empty if one of the run's files is gone, or was overwritten by another run."""
    prepared = project / "resources/prepared" / _split_path(result.data)
    folder = project / "results/runs" / slug(result.model) / _split_path(result.data)
    with contextlib.suppress(*_UNREADABLE):
        summary, own = read_record(prepared / "summary.json", SplitSummary), folder / "result.json"
        if summary != result.data or read_record(own, RunResult) != result:
            return []
        has_segmenter = bool(Signature.parse(result.signature).segmenter)
        final = folder / ("segmented.jsonl" if has_segmenter else "predictions.jsonl")
        requests = (
            read_lines(folder / "requests.jsonl", Request) if result.template else itertools.repeat(None)
        )
        rows = zip(
            read_lines(prepared / "samples.jsonl", Sample),
            read_lines(final, Prediction),
            read_lines(folder / "sample_results.jsonl", SampleResult),
            strict=True,
        )
        cases = [Case(s, next(requests, None), _answer_of(p), p, r) for s, p, r in rows]
        return cases if all(case.sample.id == case.result.id for case in cases) else []
    return []


def _split(result: RunResult, config: Mapping[str, Any]) -> Split:
    stated = Signature.parse(result.signature)
    data = result.data
    entry: Mapping[str, Any] = next(
        (e for e in config.get("benchmarks", ()) if (e["label"] or e["name"]) == data.label), {}
    )
    keys = {key: entry[key] for key in ("source", "images") if entry.get(key)}
    label = "" if data.label == data.benchmark else data.label
    limit = None if stated.limit == "none" else json.loads(stated.limit)
    entry_now = benchmark_entry(data.benchmark, label=label, **keys)
    return Split(entry_now, data.split, data.task, data.partition, result.protocol, limit, int(stated.seed))


def _model(
    result: RunResult, split: Split, provenance: Mapping[str, Any]
) -> tuple[KeptModel, "ScoredModel | None"]:
    from refeval.backends import BACKENDS, model_entry
    from refeval.scoring.scored_model import ScoredModel
    from refeval.store.keeping import kept_model

    with contextlib.suppress(UserError, StopIteration, *_UNREADABLE):
        old = next(entry for entry in provenance["config"]["models"] if entry["name"] == result.model)
        known = field_names(BACKENDS[old["backend"]])
        model = model_entry(
            old["backend"], **{k: v for k, v in old.items() if k in known and not is_empty(v)}
        )
        weights = {
            name: found
            for name, found in provenance["weights"].items()
            if name in (model.model, model.segmenter)
        }
        return kept_model(model, result.protocol, weights), ScoredModel.of(model, split)
    unknown = KeptModel(
        id=digest_of([result.served_models, result.protocol], 12),
        entry={"name": result.model},
        method=f"{result.model} was run with settings that were not kept",
    )
    return unknown, None


def _identity(result: RunResult) -> str:
    return digest_of(
        [result.model, result.data.label, result.signature, [s.value for s in result.scores]], 20
    )


def migrate_results(project: Path) -> None:
    """Keep each run in results/ that is not kept yet, once. Its files there stay as they are."""
    results = project / "results"
    provenance: dict[str, Any] = {}
    for result, path, is_last in _old_results(results):
        note = project / KEPT_RUNS / "taken-in" / _identity(result)
        if note.exists():
            continue
        from refeval.store.keeping import keep

        with contextlib.suppress(*_UNREADABLE):
            provenance = provenance or json.loads((results / "provenance.json").read_bytes())
        known = provenance if is_last else {}
        split, cases = _split(result, known.get("config", {})), _cases(project, result)
        model, scored_as = _model(result, split, known)
        finished = datetime.datetime.fromtimestamp(path.stat().st_mtime, datetime.UTC)
        samples = [case.sample for case in cases]
        try:
            keep(
                model, scored_as, split.settings(), result, samples, cases, finished=finished, project=project
            )
            write_file(note, "")
        except OSError as error:
            log.warning("Warning: the runs in %s could not be kept (%s).", results, error.strerror)
            return

"""Kept runs as they are passed on in a report, a table or a bundle."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from refeval.core.anonymity import (
    Scrubber,
    distinct_short_names,
    named_folders,
    shared_answer_settings,
    shared_served_names,
    short_checkpoint,
    short_label,
)
from refeval.core.summaries import RunResult
from refeval.store.runs import KeptModel, KeptRun


def scrubber_for(runs: Sequence[KeptRun]) -> Scrubber:
    return Scrubber(f for run in runs for f in named_folders([run.entry, run.record.split], run.project))


def _model(run: KeptRun, name: str, scrubber: Scrubber) -> KeptModel:
    model, checkpoint = run.record.model, str(run.entry.get("model", ""))
    settings = shared_answer_settings(model.answer_settings)
    method = model.method
    if name != run.result.model:
        method = method.replace(run.record.result.model, name, 1)
    method = method.replace(f"({checkpoint}", f"({short_checkpoint(checkpoint, run.project)}", 1)
    for option, value in model.answer_settings.get("generation", {}).items():
        method = method.replace(f"{option} {value}", f"{option} {settings['generation'][option]}")
    return replace(model, method=scrubber.message(method), answer_settings=settings)


def _result(
    result: RunResult, name: str, label: str, served: dict[str, str], scrubber: Scrubber
) -> RunResult:
    def said(text: str) -> str:
        return scrubber.warning(text, served)

    return replace(
        result,
        model=name,
        data=replace(result.data, label=label, warnings=list(map(said, result.data.warnings))),
        served_models=[served[each] for each in result.served_models],
        warnings=list(map(said, result.warnings)),
        warning_details=[
            replace(detail, text=said(detail.text), after_count=said(detail.after_count))
            for detail in result.warning_details
        ],
        notes=list(map(said, result.notes)),
    )


def anonymous(runs: Sequence[KeptRun]) -> list[KeptRun]:
    """The runs without local paths and addresses. One that has none is given back as it is."""
    if not runs:
        return []
    project, scrubber = runs[0].project, scrubber_for(runs)
    checkpoints = {str(run.entry.get("model", "")) for run in runs} - {""}

    def short(name: str) -> str:
        is_checkpoint = any(name == each or name.startswith((f"{each}:", f"{each}@")) for each in checkpoints)
        return short_checkpoint(name, project) if is_checkpoint else short_label(name, project)

    names = distinct_short_names((run.result.model for run in runs), short)
    labels = distinct_short_names((run.result.data.label for run in runs), short)
    served = shared_served_names((n for run in runs for n in run.result.served_models), checkpoints, project)
    shared = []
    for run in runs:
        name = names[run.result.model]
        result = _result(run.result, name, labels[run.result.data.label], served, scrubber)
        record = replace(run.record, model=_model(run, name, scrubber))
        is_same = (result, record) == (run.result, run.record)
        shared.append(run if is_same else dataclasses.replace(run, record=record, result=result))
    return shared

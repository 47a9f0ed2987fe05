"""Samples as the rows of a custom benchmark, from which the very same requests are made."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import TaskSetup
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Sample
from refeval.core.summaries import Case
from refeval.core.tasks import CAPTION_TASKS
from refeval.store.samples import Match, SplitIndex, with_cases
from refeval.viewer.documents import is_judged_by_box, truth_mask

Row = dict[str, Any]


def answer_fields(case: Case) -> Row:
    """A model's answer, as `samples --json` and the exports give it."""
    prediction, answer = case.prediction, case.answer
    return {
        "outcome": case.result.outcome,
        "values": case.result.values,
        "answer": case.text,
        "reasoning": answer and answer.reasoning,
        "boxes": prediction.boxes,
        "points": prediction.points,
    }


def _setup(split: SplitIndex) -> TaskSetup:
    data = split.data
    if data.benchmark not in BENCHMARKS:  # a plugin that is no longer installed
        return TaskSetup()
    return BENCHMARKS[data.benchmark].tasks_of(data.split)[data.task]


def _targets(split: SplitIndex) -> str:
    stated = split.runs[0].record.split["entry"].get("targets") or _setup(split).targets
    return "one_or_none" if stated == "one_or_none" else "any" if split.data.multi_target else "one"


def _image(sample: Sample, project: Path, folder: Path | None) -> str:
    """Relative within the project, so that it can be moved whole."""
    if sample.path is None:
        return sample.image
    path = project.resolve() / sample.path
    if folder and all(place.is_relative_to(project.resolve()) for place in (path, folder.resolve())):
        return os.path.relpath(path, folder.resolve())
    return str(path)


def _truth(sample: Sample, split: SplitIndex) -> Row:
    task, mask = split.data.task, truth_mask(sample)
    region = sample.outline or mask if task == "seg" else mask or sample.outline
    if not region or is_judged_by_box(task) or sample.absent:
        return {"boxes": sample.boxes}
    # Beside `boxes`, a mask would not be a point's target; and one target may have no box, or several.
    if task == "point" or not (len(sample.boxes) == 1 or (sample.boxes and split.data.multi_target)):
        return {"mask": region}
    return {"boxes": sample.boxes, "mask": region}


def _row(match: Match, cases: Mapping[str, Case], folder: Path | None) -> Row:
    sample, split = match.sample, match.split
    row = {
        "id": sample.id,
        "image": _image(sample, split.project, folder),
        "expression": sample.expression,
        **_truth(sample, split),
        **dict(zip(("width", "height"), sample.size or (), strict=False)),
        **({"group": sample.groups} if sample.groups else {}),
        **({"stretch": True} if sample.stretch else {}),
        "upright": sample.upright,
        "verbatim": True,
    }
    if split.data.task not in CAPTION_TASKS:
        row["targets"] = _targets(split)
    return row | {"answers": {model: answer_fields(case) for model, case in cases.items()}}


def _one_task_a_sample(matches: Sequence[Match]) -> list[Match]:
    """A row serves every task. That of a mask has its box too, and a caption's has no single expression."""

    def key(match: Match) -> tuple[str, str, str]:
        return (match.split.data.label, match.split.data.split, match.sample.id)

    def richness(match: Match) -> tuple[bool, bool]:
        return (match.split.data.task not in CAPTION_TASKS, match.split.data.task in ("mask", "seg"))

    richest = {key(match): match for match in sorted(matches, key=richness)}
    return [match for match in matches if richest[key(match)] is match]


def custom_rows(matches: Sequence[Match], folder: Path | None) -> Iterator[Row]:
    """`folder` is the one that the file will be in; without it, the images' paths are absolute."""
    is_mixed = len({(match.split.data.label, match.split.data.split) for match in matches}) > 1
    for match, cases in with_cases(_one_task_a_sample(matches)):
        row, data = _row(match, cases, folder), match.split.data
        if is_mixed:
            row["id"] = f"{data.label}/{data.split}/{row['id']}"
        first, *others = match.sample.references or [row["expression"]]
        yield row | {"expression": first}
        for number, reference in enumerate(others, 2):  # rows with one target are captioned as one object
            yield row | {"id": f"{row['id']}#{number}", "expression": reference, "answers": {}}


def reuse_notes(splits: Sequence[SplitIndex]) -> Iterator[str]:
    """Where an export from these splits will be asked or scored otherwise than they were."""
    for split in splits:
        setup, protocols = _setup(split), {run.result.protocol for run in split.runs}
        is_official = setup.official_prompts and any(PROTOCOLS[name].follows_authors for name in protocols)
        if setup.instructions or setup.screens or is_official:
            yield (
                f"{split.name} has its own prompt, which a custom benchmark lacks. A model is asked anew, "
                "unless its entry has a `prompt`."
            )
        if setup.scorer or any(sample.ignore for sample in split.samples):
            yield f"{split.name} has its own scoring rules; the export is scored by a custom benchmark's."
    if len({_targets(split) for split in splits if split.data.task not in CAPTION_TASKS}) > 1:
        yield (
            "The splits differ in how many targets they allow, and one file has one prompt, so some samples "
            "are asked anew. Export each split by itself to avoid that."
        )


def image_notes(matches: Sequence[Match]) -> Iterator[str]:
    paths = {(match.split.project, match.sample.path or match.sample.image) for match in matches}
    if lacking := sum(not os.path.isfile(project / path) for project, path in paths):  # noqa: PTH113
        yield f"{lacking:,} of its {len(paths):,} images are not at hand. Name their folder with `--images`."

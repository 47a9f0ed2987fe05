"""A selection of samples as a file: a custom benchmark, or COCO JSON as `coco_export` makes it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import TaskSetup
from refeval.core.errors import UserError
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Sample
from refeval.core.summaries import Case
from refeval.core.tasks import CAPTION_TASKS
from refeval.files.atomic import write_file
from refeval.metrics.detection import boxes_by_class
from refeval.reports.viewer import coco_export
from refeval.reports.viewer.documents import is_judged_by_box, truth_mask
from refeval.store.samples import Match, SplitIndex, with_cases

EXPORT_FORMATS = ("custom", "coco")


class Exported(NamedTuple):
    content: bytes
    notes: list[str]  # what the user must know before evaluating it


def _check_any(matches: Sequence[Match]) -> None:
    if not matches:
        raise UserError("No sample is selected, so there is nothing to export.")


def download(matches: Sequence[Match], export_format: str) -> bytes:
    _check_any(matches)
    return coco_export.as_zip(matches) if export_format == "coco" else _benchmark(matches, None).content


def save(matches: Sequence[Match], export_format: str, file: Path) -> list[str]:
    """Gives what the user must know."""
    _check_any(matches)
    if export_format == "coco":
        return coco_export.save(matches, file)
    content, notes = _benchmark(matches, file)
    write_file(file, content)
    return notes


def _benchmark(matches: Sequence[Match], file: Path | None) -> Exported:
    """`file` is where it will be saved, if that is known."""
    if tasks := {match.split.data.task for match in matches} & {"detect", "count"}:
        raise UserError(
            f"Samples of the task {min(tasks)} have no expression with a target, so they make no rows. "
            "Choose another `task`, or export COCO JSON, with a name that ends in coco.json."
        )
    rows = list(custom_rows(matches, file and file.parent))
    is_list = file is not None and file.suffix.lower() == ".json"
    content = msgspec.json.encode(rows) if is_list else msgspec.json.Encoder().encode_lines(rows)
    splits = list(dict.fromkeys(match.split for match in matches))
    notes = [row_note(splits, lambda: matches), *reuse_notes(splits), *image_notes(matches)]
    return Exported(content, list(filter(None, notes)))


# Samples as the rows of a custom benchmark, from which the very same requests are made.

Row = dict[str, Any]


def answer_fields(case: Case) -> Row:
    """A model's answer, as `samples --json` and the exports give it."""
    prediction, answer = case.prediction, case.answer
    of_task: Row = {} if prediction.count is None else {"count": prediction.count}
    if case.sample.classes:
        classes = boxes_by_class(case.sample, prediction)
        of_task = {"labels": prediction.labels, "scores": prediction.scores, "classes": classes}
    return {
        "outcome": case.result.outcome,
        "values": case.result.values,
        "answer": case.text,
        "reasoning": answer and answer.reasoning,
        "boxes": prediction.boxes,
        "points": prediction.points,
        **of_task,
    }


def _setup(split: SplitIndex) -> TaskSetup:
    data = split.data
    if data.benchmark not in BENCHMARKS:  # a plugin that is no longer installed
        return TaskSetup()
    return BENCHMARKS[data.benchmark].tasks_of(data.split)[data.task]


def _targets(split: SplitIndex) -> str:
    stated = split.runs[0].record.split["entry"].get("targets") or _setup(split).targets
    return "one_or_none" if stated == "one_or_none" else "any" if split.data.multi_target else "one"


def _image_path(sample: Sample, project: Path, folder: Path | None) -> str:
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
        "image": _image_path(sample, split.project, folder),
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


def row_note(splits: Sequence[SplitIndex], get_matches: Callable[[], Sequence[Match]]) -> str | None:
    """Where the rows are not as many as the samples. Most selections are spared being listed for this."""
    has_tasks = len({(split.data.label, split.data.split) for split in splits}) < len(splits)
    if not has_tasks and not any(split.data.task in CAPTION_TASKS for split in splits):
        return None
    once = _one_task_a_sample(matches := get_matches())
    rows = sum(len(match.sample.references) or 1 for match in once)
    causes = ["a sample of several tasks is one row"] * (len(once) < len(matches))
    causes += ["each true caption is a row"] * (rows > len(once))
    if not causes:
        return None
    made = "1 row" if rows == 1 else f"{rows:,} rows"
    return f"As a benchmark, the {len(matches):,} samples make {made}: {', and '.join(causes)}."


def reuse_notes(splits: Sequence[SplitIndex]) -> Iterator[str]:
    """Where an export from these splits will be asked or scored otherwise than they were."""
    for split in splits:
        setup, protocols = _setup(split), {run.result.protocol for run in split.runs}
        is_official = setup.official_prompts and any(PROTOCOLS[name].follows_authors for name in protocols)
        if setup.instructions or setup.screens or is_official:
            yield (
                f"{split.name} has its own prompt, which a custom benchmark lacks. A model is asked anew, "
                "unless it is given that `prompt`."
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
        yield f"{lacking:,} of its {len(paths):,} images are not at hand. Name their folder as `images`."

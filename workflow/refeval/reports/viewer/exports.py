"""A selection of samples as a file: a custom benchmark, or COCO JSON."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.base import TaskSetup
from refeval.core import geometry, masks
from refeval.core.errors import UserError
from refeval.core.geometry import Box
from refeval.core.protocols import PROTOCOLS
from refeval.core.records import Prediction, Rle, Sample
from refeval.core.summaries import Case
from refeval.core.tasks import CAPTION_TASKS
from refeval.metrics.detection import boxes_by_class
from refeval.reports.viewer.documents import is_judged_by_box, stored_size, truth_mask
from refeval.store.samples import Match, SplitIndex, with_cases, wording

EXPORT_FORMATS = ("custom", "coco")


class Exported(NamedTuple):
    content: bytes
    notes: list[str]  # what the user must know before evaluating it


def export(matches: Sequence[Match], export_format: str, file: Path | None = None) -> Exported:
    """`file` is where it will be saved, if that is known."""
    if not matches:
        raise UserError("No sample is selected, so there is nothing to export.")
    if export_format == "coco":
        return Exported(msgspec.json.encode(coco_document(matches)), [])
    if tasks := {match.split.data.task for match in matches} & {"detect", "count"}:
        raise UserError(
            f"Samples of the task {min(tasks)} have no expression with a target, so they make no rows. "
            "Choose another task with --task, or export COCO JSON, with a name that ends in coco.json."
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


# Samples as COCO JSON, for labelling tools. The truth is one category, and each model another.

Entry = dict[str, Any]


def _box(box: Box) -> Entry:
    x1, y1, x2, y2 = geometry.sorted_corners(box)
    return {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}


def _mask(mask: Rle) -> Entry:
    """Uncompressed, as COCO's own files have it."""
    runs = {"size": mask.size, "counts": masks.run_lengths(mask).tolist()}
    return _box(masks.bounding_box(mask)) | {"segmentation": runs, "area": masks.area(mask)}


def _labelled(shapes: list[Entry], labels: Sequence[str]) -> list[Entry]:
    return [shape | {"label": label} for shape, label in zip(shapes, labels, strict=False)] or shapes


def _true_shapes(sample: Sample) -> list[Entry]:
    if (mask := truth_mask(sample)) and masks.area(mask):
        return list(map(_mask, sample.target_masks or [mask]))
    if sample.outline and len(sample.boxes) == 1:
        return [_box(sample.boxes[0]) | {"segmentation": sample.outline}]
    return _labelled(list(map(_box, sample.boxes)), sample.labels)


def _predicted_shapes(prediction: Prediction) -> Iterator[Entry]:
    if prediction.mask:
        yield from [_mask(prediction.mask)] if masks.area(prediction.mask) else []
    elif prediction.points:
        for x, y in prediction.points:
            yield _box((x, y, x, y)) | {"keypoints": [x, y, 2], "num_keypoints": 1}
    else:
        for number, box in enumerate(prediction.boxes):
            yield _box(box) | ({"score": prediction.scores[number]} if prediction.scores else {})


def _coco_image(match: Match, image_id: int) -> Entry:
    sample = match.sample
    if not (size := sample.size or stored_size(sample, match.split.project)):
        raise UserError(f"COCO JSON needs the size of {sample.image}, and the image is not at hand.")
    return {"id": image_id, "file_name": sample.image, "width": size[0], "height": size[1]}


def coco_document(matches: Sequence[Match]) -> Entry:
    images: dict[tuple[str, str | None], Entry] = {}
    # By model, where None is the truth, and in detection by label.
    category_ids: dict[tuple[str | None, str | None], int] = {}
    annotations: list[Entry] = []
    for match, cases in with_cases(matches):
        sample = match.sample
        if (key := (sample.image, sample.path)) not in images:
            images[key] = _coco_image(match, len(images) + 1)
        about = {"sample": sample.id, "split": match.split.name, "expression": wording(sample)}
        layers: list[tuple[str | None, list[Entry], Entry]] = [(None, _true_shapes(sample), about)]
        for model, case in cases.items():
            fields = answer_fields(case)
            texts = {name: fields[name] for name in ("outcome", "answer", "reasoning") if fields[name]}
            layers.append(
                (
                    model,
                    _labelled(list(_predicted_shapes(case.prediction)), case.prediction.labels),
                    about | texts,
                )
            )
        for owner, shapes, attributes in layers:
            if not sample.classes:
                category_ids.setdefault((owner, None), len(category_ids) + 1)
            for shape in shapes:
                category = category_ids.setdefault((owner, shape.pop("label", None)), len(category_ids) + 1)
                ids = {"id": len(annotations) + 1, "image_id": images[key]["id"], "category_id": category}
                annotations.append(
                    {**ids, "segmentation": [], "iscrowd": 0, **shape, "attributes": attributes}
                )
    pointing = {annotation["category_id"] for annotation in annotations if "keypoints" in annotation}
    categories = [
        {
            "id": number,
            "name": ": ".join(filter(None, (model, label))) or "truth",
            "supercategory": "prediction" if model else "truth",
        }
        | ({"keypoints": ["point"], "skeleton": []} if number in pointing else {})
        for (model, label), number in category_ids.items()
    ]
    return {
        "info": {"description": "Samples chosen with refeval"},
        "licenses": [],
        "images": list(images.values()),
        "categories": categories,
        "annotations": annotations,
    }

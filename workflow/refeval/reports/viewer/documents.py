"""Samples and answers as the JSON that the front end draws."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from PIL import Image

from refeval.benchmarks.split import Split
from refeval.core import images, masks
from refeval.core.digests import digest_of
from refeval.core.errors import UserError
from refeval.core.geometry import Size
from refeval.core.records import Prediction, Request, Rle, Round, Sample
from refeval.core.summaries import Case
from refeval.core.tasks import TASKS
from refeval.metrics.detection import boxes_by_class
from refeval.reports.model_labels import model_colours, model_places, page_names
from refeval.store.runs import KeptRun
from refeval.store.samples import SampleIndex, SplitIndex

if TYPE_CHECKING:  # the viewer's first page need not wait for the parser
    from refeval.scoring.scored_model import ScoredModel

Document = dict[str, Any]

# A mask whose run-length string is longer than this is drawn on a coarser grid.
SMALL_MASK = 2500
LARGE_MASK = 100_000
_MOST_SHAPES = 200
_MOST_FALSE = 8


def _rounded(shapes: Iterable[Sequence[float]]) -> list[list[float]]:
    finite = [shape for shape in shapes if all(map(math.isfinite, shape))]
    return [[round(number, 1) for number in shape] for shape in finite[:_MOST_SHAPES]]


def _coarsened(mask: Rle | None, longest: int) -> Rle | None:
    side = 1280 if longest >= LARGE_MASK else 320
    while mask and len(mask.counts) > longest:
        if (scale := side / max(mask.size)) < 1:
            width, height = (max(round(length * scale), 1) for length in masks.size_of(mask))
            mask = masks.resized(mask, (width, height))
        side //= 2
    return mask


def truth_mask(sample: Sample) -> Rle | None:
    if sample.mask or not sample.target_masks:
        return sample.mask
    return masks.union(sample.target_masks, masks.size_of(sample.target_masks[0]))


def is_judged_by_box(task: str) -> bool:
    return task in ("bbox_rec", "detect") or TASKS[task].mark == "box"


def _truth(sample: Sample, task: str, longest_mask: int) -> Document:
    """The shape that the task judges by, and no other."""
    is_by_box = is_judged_by_box(task)
    mask = None if is_by_box else truth_mask(sample)
    polygons = () if is_by_box or mask else sample.outline
    return {
        "boxes": [] if mask or polygons else _rounded(sample.boxes),
        "polygons": _rounded(polygons),
        "mask": _coarsened(mask, longest_mask),
    }


def _extent(sample: Sample, answers: Sequence[Document]) -> Size:
    """A frame for a sample of unknown size, with room for its shapes."""
    if mask := truth_mask(sample):
        return masks.size_of(mask)
    shapes = [
        *sample.boxes,
        *(shape for answer in answers for shape in (*answer["boxes"], *answer["points"])),
    ]
    width, height = np.reshape([1, 1, *(n for shape in shapes for n in shape)], (-1, 2)).max(axis=0) * 1.1
    return (math.ceil(width), math.ceil(height))


def _by_class(sample: Sample, prediction: Prediction) -> list[Document]:
    """A detector's many doubtful boxes would hide the image, so `drawn` has the most confident false ones."""
    classes = boxes_by_class(sample, prediction)
    false = [box for kinds in classes.values() for box in kinds["false"]]
    if scores := dict(zip(prediction.boxes, prediction.scores, strict=False)):
        false = sorted(false, key=lambda box: -scores[box])[:_MOST_FALSE]
    drawn = set(false)
    return [
        {"label": label, "drawn": _rounded(filter(drawn.__contains__, kinds["false"]))}
        | {kind: _rounded(boxes) for kind, boxes in kinds.items()}
        for label, kinds in classes.items()
    ]


def answer_summary(
    split: SplitIndex, row: int, position: int, prediction: Prediction, longest_mask: int
) -> Document:
    iou = float(split.ious[row, position])
    sample, of_task = split.samples[position], Document()
    if sample.classes:
        of_task["classes"] = _by_class(sample, prediction)
    elif prediction.count is not None:
        of_task["count"] = {"given": prediction.count, "true": sample.count}
    # What a segmenter was given is the model's own answer.
    is_mask_alone = prediction.mask and not (split.runs[row].record.scored_as or {}).get("segmenter")
    return {
        **of_task,
        "model": split.models[row],
        "outcome": split.outcome_names[split.outcomes[row, position]],
        "iou": None if math.isnan(iou) else iou,
        "boxes": [] if is_mask_alone or prediction.points else _rounded(prediction.boxes),
        "points": _rounded(prediction.points),
        "mask": _coarsened(prediction.mask, longest_mask),
        "caption": prediction.caption,
    }


@functools.lru_cache(maxsize=256)
def _scored_model(run: KeptRun) -> "ScoredModel":
    from refeval.scoring.scored_model import ScoredModel

    return ScoredModel.from_fields(run.record.scored_as or {})


def _read_span(run: KeptRun, case: Case) -> tuple[int, int] | None:
    from refeval.parsing.answers import answer_span

    family = _scored_model(run).family if run.record.scored_as else None
    prediction = case.prediction
    if not family or prediction.status not in ("ok", "abstained") or prediction.caption is not None:
        return None
    if prediction.count is not None:
        return None
    return answer_span(case.text, family, expression=case.sample.expression)


def _message(request: Request) -> str:
    """What this request adds to the conversation."""
    if request.follow_ups:
        return request.follow_ups[-1].message
    return "\n".join(filter(None, (request.leading_text, request.prompt)))


def _asked(request: Request | None) -> Document:
    return (
        {"prompt": _message(request), "sentSize": request.size, "window": request.window} if request else {}
    )


def _earlier_round(earlier: Round) -> Document:
    answer = earlier.answer
    return _asked(earlier.request) | {
        "text": answer and answer.text,
        "reasoning": answer and answer.reasoning,
        "cutOff": answer and answer.is_cut_off,
    }


def _with_shapes(run: KeptRun, case: Case, rounds: Sequence[Document]) -> None:
    """Give each of the rounds that were asked on crops, and their first, the shapes that it was read as."""
    model = _scored_model(run)
    answers = [*(each.answer for each in case.earlier), case.answer]
    with contextlib.suppress(UserError):  # its plugin, or the image that alone has the size, is gone
        strategy = model.strategy_for(
            Split.from_settings(run.record.split), multi_target=run.result.data.multi_target
        )
        standing = [(shown, a) for shown, a in zip(rounds, answers, strict=True) if a and not a.replaced]
        for (shown, _), look in zip(
            standing, strategy.looks(case.sample, [a for _, a in standing]), strict=False
        ):
            shown["found"] = _rounded(look.prediction.points or look.prediction.boxes)


def answer_in_full(split: SplitIndex, row: int, position: int, case: Case, longest_mask: int) -> Document:
    _, request, answer, prediction, result, *_ = case
    units = {score.metric: score.unit for score in split.runs[row].result.scores if score.unit}
    document = answer_summary(split, row, position, prediction, longest_mask) | {
        "text": case.text,
        "read": _read_span(split.runs[row], case),
        "reasoning": answer and answer.reasoning,
        "cutOff": prediction.cut_off,
        "values": {name: round(value, 12) for name, value in result.values.items() if name not in units},
    }
    if request:
        document["system"] = (
            split.runs[row].record.model.answer_settings.get("system_prompt") or request.system
        )
        document |= _asked(request)
    if earlier := list(map(_earlier_round, case.earlier)):
        document["earlier"] = earlier
    if request and request.window:
        _with_shapes(split.runs[row], case, [*earlier, document])
    return document


def sample_document(
    split: SplitIndex, position: int, answers: Sequence[Document], image_size: Size | None, longest_mask: int
) -> Document:
    """`image_size` is that of the image's file, if there is one."""
    sample = split.samples[position]
    hits, mistakes = (int(flags[:, position].sum()) for flags in (split.hits, split.mistakes))
    return {
        "split": split.name,
        "id": sample.id,
        "image": sample.image,
        "expression": "" if sample.references else sample.expression,
        "references": sample.references,
        **({"objects": Counter(sample.labels).most_common()} if sample.classes else {}),
        "groups": sample.groups,
        "absent": sample.absent,
        "size": sample.size or image_size or _extent(sample, answers),
        "truth": _truth(sample, split.data.task, longest_mask),
        "ignore": _coarsened(sample.ignore, longest_mask),
        "hits": hits,
        "judged": hits + mistakes,
        "answered": int(np.count_nonzero(split.outcomes[:, position])),
        "answers": answers,
    }


def catalogue(index: SampleIndex) -> Document:
    """What the filters can choose from."""
    splits = [
        {
            "name": split.name,
            "benchmark": split.data.label,
            "split": split.data.split,
            "task": split.data.task,
            "digest": digest_of([split.data.label, split.data.split, split.data.digest]),
            "models": split.models,
            "groups": list(split.groups),
            "outcomes": split.outcome_names,
        }
        for split in index.splits.values()
    ]
    places, colours = model_places(index.all_models), model_colours(index.all_models)
    looks = [
        {"name": name, "label": label, "colour": colours[name], "place": places[name]}
        for name, label in page_names(index.all_models).items()
    ]
    return {"models": index.models, "splits": splits, "looks": looks}


# A sample's image for a browser, in the frame of its truth.

_AS_STORED = {"JPEG": "image/jpeg", "PNG": "image/png"}


class Encoded(NamedTuple):
    content: bytes
    media_type: str


def stored_size(sample: Sample, project: Path) -> Size | None:
    """None if the image is not at hand, as after scoring a file of predictions."""
    with contextlib.suppress(UserError), images.opened(project / images.image_path(sample)) as image:
        return images.frame_size(image, sample)
    return None


def pixels(sample: Sample, project: Path, side: int | None = None) -> Image.Image:
    """With `side`, no longer than that."""
    with images.opened(project / images.image_path(sample)) as image:
        turn = images.needs_turning(image, sample)
        if side:
            image.draft(
                "RGB", (side * image.width // max(image.size), side * image.height // max(image.size))
            )
        decoded = images.to_rgb(image, turn=turn)
    return shrunken(decoded, side) if side else decoded


def shrunken(image: Image.Image, side: int) -> Image.Image:
    """In place."""
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return image


def as_jpeg(image: Image.Image, quality: int) -> Encoded:
    return Encoded(images.encode(image, "JPEG", quality=quality), "image/jpeg")


def full_size(sample: Sample, project: Path) -> Encoded:
    """The file is opened as an image first, so no path in a kept run can give out any other kind of file."""
    path = project / images.image_path(sample)
    with images.opened(path) as image:
        # A browser would obey an EXIF turn even where the truth does not.
        if image.format in _AS_STORED and image.mode in ("RGB", "L") and images.orientation(image) == 1:
            return Encoded(path.read_bytes(), _AS_STORED[image.format])
    return Encoded(images.encode(pixels(sample, project), "PNG", compress_level=1), "image/png")


def as_sent(sample: Sample, sent_path: str, project: Path) -> Encoded:
    return full_size(replace(sample, path=sent_path, size=None, upright=False), project)

"""Rewards for reinforcement learning, by the parser and the rules that score a benchmark."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.api.inputs import Completion, completion_text
from refeval.api.parsing import family_with, image_size
from refeval.core import geometry, masks
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.geometry import Box, Size
from refeval.core.records import Answer, Sample
from refeval.core.tasks import GROUNDING_TASKS
from refeval.files.answers import as_lists, as_mask
from refeval.files.shapes import mask_at, structured, to_boxes, to_mask
from refeval.metrics.rewards import FORMAT, reward_rule, sample_reward
from refeval.parsing.parser import Parser

_COLUMNS = ("boxes", "mask", "width", "height", "image")
_ANY_SIZE = (1000, 1000)
_OVERHANG = 1.25  # labels often reach a little past the image's edge


def _doubt(box: Box, size: Size) -> str | None:
    if geometry.is_inverted(box):
        return "ends before it starts, as one in xywh may"
    if max(box) <= 1 < min(size) and geometry.area(box) < 1:
        return "is smaller than a pixel, as one in fractions is"
    if box[2] > _OVERHANG * size[0] or box[3] > _OVERHANG * size[1]:
        return "reaches far past its image, as one in 0-1000 may"
    return None


def _true_boxes(value: Any, size: Size) -> tuple[Box, ...]:
    boxes = to_boxes(as_lists(structured(value)))
    for box in boxes:
        if not math.isfinite(sum(box)):
            raise UserError("a true box holds NaN or infinity.")
        if doubt := _doubt(box, size):
            # One bad label should not end a training run, and Python shows an equal warning once.
            warnings.warn(f"refeval.reward: a true box {doubt}. Give xyxy in pixels.", stacklevel=1)
    return boxes


def _size(row: Mapping[str, Any]) -> Size:
    if "width" in row or "height" in row:
        return image_size((row.get("width"), row.get("height")))
    image = row.get("image")
    if not isinstance(size := getattr(image, "size", None), tuple):
        raise UserError("the image's size is needed: give the columns `width` and `height`.")
    return image_size(size)


def _sample(row: Mapping[str, Any], task: str | None) -> Sample:
    size = _size(row)
    sample = Sample(id="", image="", size=size)
    mask = structured(row.get("mask")) if task != "bbox_rec" else None
    if mask is not None:
        sample.mask = mask_at(to_mask(as_mask(mask), Path()), size)
    if task != "mask" and structured(row.get("boxes")) is not None:
        sample.boxes = _true_boxes(row["boxes"], size)
    elif sample.mask is None:
        wanted = "mask" if task == "mask" else "boxes"
        raise UserError(
            f"there is no truth in `{wanted}`. Write [] for a target that is absent, "
            f"or name your column in `columns={{'{wanted}': ...}}`."
        )
    elif masks.area(sample.mask):
        sample.boxes = (masks.bounding_box(sample.mask),)
    sample.absent = not sample.boxes
    return sample


@dataclass
class Reward:
    """What `refeval.reward` returns. A class, since a closure could not be pickled."""

    metric: str
    parser: Parser
    multi_target: bool
    columns: Mapping[str, str]

    def __post_init__(self) -> None:
        # Trainers log a reward under this name, and MLflow takes neither @ nor = in one.
        self.__name__ = "refeval_" + re.sub(r"[^\w.]", "_", self.metric)

    def __call__(self, completions: Sequence[Completion], **given: Any) -> list[float]:
        if isinstance(completions, str):
            raise UserError("`completions` is a list, with one entry for each row.")
        if self.metric.casefold() == FORMAT:
            blank = Sample(id="", image="", size=_ANY_SIZE)
            read = (self.parser.read(Answer(text=completion_text(each)), blank) for each in completions)
            return [float(prediction.status != "unparsed") for prediction in read]
        columns = self._columns(given, len(completions))
        rule, rewards = reward_rule(self.metric), []
        for number, completion in enumerate(completions):
            try:
                sample = _sample({name: values[number] for name, values in columns.items()}, rule.task)
            except UserError as error:
                raise UserError(f"row {number} of the batch: {error}") from None
            prediction = self.parser.read(Answer(text=completion_text(completion)), sample)
            rewards.append(sample_reward(rule, sample, prediction, multi_target=self.multi_target))
        return rewards

    def _columns(self, given: Mapping[str, Any], count: int) -> dict[str, Any]:
        columns = {name: given[own] for name, own in self.columns.items() if given.get(own) is not None}
        for name, values in columns.items():
            if not hasattr(values, "__len__") or len(values) != count:
                raise UserError(
                    f"`{self.columns[name]}` must have one entry for each of the {count} completions, "
                    f"but is {excerpt(values)}."
                )
        return {name: list(values) for name, values in columns.items()}


def reward(
    family: str | Mapping[str, Any],
    metric: str = "IoU",
    *,
    task: str | None = None,
    multi_target: bool | None = None,
    min_score: float | None = None,
    columns: Mapping[str, str] | None = None,
    **family_fields: Any,
) -> Reward:
    """Make a reward function, as TRL's GRPOTrainer takes it. It can be pickled.

    Args:
        family: How the model writes coordinates: a name, or a mapping of `base` and fields to override.
        metric: `IoU`, `ACC@0.5` (any threshold), `Point_ACC`, `F1` (or `F1@0.75`), `Pr@F1=1`, `gIoU` for
            masks, or `format`.
        task: For `format`: `bbox_rec`, `point` or `mask`. By default boxes and points both pass.
        multi_target: Whether every box or point of an answer counts, so that extra ones cost. If not, only
            the first or the most confident one does. By default true for `F1` and `Pr@F1=1`. A row with
            several targets is always judged so.
        min_score: Boxes under this confidence are dropped.
        columns: Your data set's names for `boxes`, `mask`, `width`, `height` and `image`.
        **family_fields: Fields of the family to override, such as the processor's `max_pixels`.

    Returns:
        A function of `completions`, plain or chat, and of the data set's columns as keywords, which gives
        a float from 0 to 1 for each completion. A row's `boxes` is one xyxy box in pixels or a list of
        them, and `[]` where the target is absent. The size comes from `width` and `height`, else from a PIL
        `image`. Other keywords are ignored. It raises for a fault in the truth, never for a model's text.

    Raises:
        UserError: For an unknown family, metric or column.
    """
    rule = reward_rule(str(metric))
    if task is not None:
        check_choice(f"task, for {metric}", task, [rule.task] if rule.task else GROUNDING_TASKS)
    for name in columns or {}:
        check_choice("columns", name, _COLUMNS)
    if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
        raise UserError(f"min_score: must be from 0 to 1, not {excerpt(min_score)}.")
    return Reward(
        metric,
        Parser(family=family_with(family, family_fields), task=rule.task or task, min_score=min_score),
        rule.multi_target if multi_target is None else multi_target,
        {name: name for name in _COLUMNS} | dict(columns or {}),
    )

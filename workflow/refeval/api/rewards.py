"""Rewards for reinforcement learning, by the parser and the rules that score a benchmark."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refeval.api.completions import ENDING_FIELDS, Completion, opens_thinking, rollout
from refeval.api.parsing import family_with, image_size
from refeval.api.reward_checks import RewardCheck
from refeval.core import masks
from refeval.core.errors import UserError, check_choice, excerpt
from refeval.core.geometry import Box, Size
from refeval.core.records import Answer, Sample
from refeval.core.tasks import REFERRING_TASKS
from refeval.families import guess_family
from refeval.files.answers import as_lists, as_mask
from refeval.files.shapes import mask_at, structured, to_boxes, to_mask
from refeval.metrics.rewards import FORMAT, format_reward, reward_rule, sample_reward
from refeval.parsing.parser import Parser
from refeval.parsing.thinking import Thinking

_COLUMNS = ("boxes", "mask", "width", "height", "image", "prompts", *ENDING_FIELDS)
_ANY_SIZE = (1000, 1000)


def _true_boxes(value: Any) -> tuple[Box, ...]:
    boxes = to_boxes(as_lists(structured(value)))
    if not all(math.isfinite(sum(box)) for box in boxes):
        raise UserError("a true box holds NaN or infinity.")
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
        sample.boxes = _true_boxes(row["boxes"])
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
    thinking: Thinking
    check: RewardCheck | None

    def __post_init__(self) -> None:
        # Trainers log a reward under this name, and MLflow takes neither @ nor = in one.
        self.__name__ = "refeval_" + re.sub(r"[^\w.]", "_", self.metric)

    def __call__(self, completions: Sequence[Completion], **given: Any) -> list[float]:
        if isinstance(completions, str):
            raise UserError("`completions` is a list, with one entry for each row.")
        rows = self._rows(given, len(completions))
        answers = [
            rollout(completion, row.get("finish_reason"), row.get("is_truncated"))
            for completion, row in zip(completions, rows, strict=True)
        ]
        self.thinking.learn_from(answers)
        answers = list(
            map(self.thinking.marked, answers, (opens_thinking(row.get("prompts")) for row in rows))
        )
        if self.metric.casefold() == FORMAT:
            return list(map(self._format, answers, rows))
        rule, samples = reward_rule(self.metric), []
        for number, row in enumerate(rows):
            try:
                samples.append(_sample(row, rule.task))
            except UserError as error:
                raise UserError(f"row {number} of the batch: {error}") from None
        predictions = list(map(self.parser.read, answers, samples))
        if self.check:
            self.check.add(samples, predictions)
        return [
            sample_reward(rule, sample, prediction, multi_target=self.multi_target)
            for sample, prediction in zip(samples, predictions, strict=True)
        ]

    def _format(self, answer: Answer, row: Mapping[str, Any]) -> float:
        """It needs no column, but without a size it cannot tell where an image ends in pixels."""
        has_size = "width" in row or isinstance(getattr(row.get("image"), "size", None), tuple)
        size = _size(row) if has_size else _ANY_SIZE
        prediction = self.parser.read(answer, Sample(id="", image="", size=size))
        return format_reward(prediction, size if has_size or self.parser.family.scale != "pixel" else None)

    def _rows(self, given: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(count)]
        for name, own in self.columns.items():
            if (values := given.get(own)) is None:
                continue
            if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != count:
                if name == "prompts":  # only a hint, and a trainer may pass one for a whole group
                    continue
                raise UserError(
                    f"`{own}` must have one entry for each of the {count} completions, "
                    f"but is {excerpt(values)}."
                )
            for row, value in zip(rows, values, strict=True):
                row[name] = value
        return rows


def reward(
    family: str | Mapping[str, Any],
    metric: str = "IoU",
    *,
    task: str | None = None,
    multi_target: bool | None = None,
    min_score: float | None = None,
    columns: Mapping[str, str] | None = None,
    thinking: bool | None = None,
    check: bool = True,
    **family_fields: Any,
) -> Reward:
    """Make a reward function, as TRL's GRPOTrainer takes it. It can be pickled.

    Args:
        family: How the model writes coordinates: a family's name, a mapping of `base` and fields to
            override, or the model's name on the hub.
        metric: `IoU`, `GIoU`, `ACC@0.5` (any threshold), `F1` (or `F1@0.75`) or `Pr@F1=1` for boxes,
            `Point_ACC` or `Point_Distance` for clicks, `gIoU` for masks, or `format`.
        task: For `format`: `bbox_rec`, `point` or `mask`. By default boxes and points both pass.
        multi_target: Whether every box or point of an answer counts, so that extra ones cost. If not, only
            the first or the most confident one does. By default true for `F1` and `Pr@F1=1`. A row with
            several targets is always judged so.
        min_score: Boxes under this confidence are dropped.
        columns: Your data set's names for `boxes`, `mask`, `width`, `height` and `image`.
        thinking: Whether the chat template opens `<think>` in the prompt, so that an answer must close it.
            By default the prompts, the completions and the model's name tell.
        check: Whether to raise if the first rows show a wrong family, or truth on another scale.
        **family_fields: Fields of the family to override, such as the processor's `max_pixels`.

    Returns:
        A function of `completions`, plain or chat, and of the data set's columns as keywords, which gives
        a float from 0 to 1 (`GIoU`: from -1) for each completion. A row's `boxes` is one xyxy box in pixels
        or a list of them, and `[]` where the target is absent. The size comes from `width` and `height`, else
        from a PIL `image`. `prompts`, `finish_reason` and `is_truncated` show an unfinished thought. Other
        keywords are ignored. It raises for a fault in the truth or the family, never for one answer's text.

    Raises:
        UserError: For an unknown family, metric or column.
    """
    rule = reward_rule(str(metric))
    if task is not None:
        check_choice(f"task, for {metric}", task, [rule.task] if rule.task else REFERRING_TASKS)
    for name in columns or {}:
        check_choice("columns", name, _COLUMNS)
    if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
        raise UserError(f"min_score: must be from 0 to 1, not {excerpt(min_score)}.")
    model = ""
    if isinstance(family, str) and "/" in family:
        model, family = family, guess_family(family) or family
    parser = Parser(family=family_with(family, family_fields), task=rule.task or task, min_score=min_score)
    multi_target = rule.multi_target if multi_target is None else multi_target
    return Reward(
        metric,
        parser,
        multi_target,
        {name: name for name in _COLUMNS} | dict(columns or {}),
        Thinking(thinking, model),
        RewardCheck(parser, multi_target) if check else None,
    )

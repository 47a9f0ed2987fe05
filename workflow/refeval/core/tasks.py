"""The tasks: what a model is asked for, and which scorer judges it."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    title: str
    scorer: str
    multi_target_scorer: str
    prompt_kinds: tuple[str, str] | None = None  # a family's prompt for one target, and for any number
    mark: str | None = None  # what is drawn on the image, for a task that asks for a caption

    @property
    def is_caption(self) -> bool:
        return self.mark is not None


TASKS = {
    "bbox_rec": Task("boxes", "boxes", "box-sets", ("box", "boxes")),
    "point": Task("points", "points", "points", ("point", "points")),
    "mask": Task("masks", "masks", "masks", ("mask", "masks")),
    "detect": Task("detections", "detections", "detections", ("detect", "detect")),
    "count": Task("counts", "counts", "counts", ("count", "count")),
    "bbox": Task("captions of a box", "captions", "captions", mark="box"),
    "seg": Task("captions of an outline", "captions", "captions", mark="outline"),
}
CAPTION_TASKS = tuple(name for name, task in TASKS.items() if task.is_caption)
GROUNDING_TASKS = tuple(name for name in TASKS if name not in CAPTION_TASKS)
REFERRING_TASKS = ("bbox_rec", "point", "mask")  # those that ask where an expression's targets are


def class_list(classes: Iterable[str]) -> str:
    """What stands for the expression in detection. Its commas part the classes, and nothing else."""
    return ", ".join(" ".join(name.replace(",", " ").split()) for name in classes)

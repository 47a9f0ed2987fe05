"""The `detector` backend: OWL-ViT or OWLv2."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from refeval.backends.family_checks import fields_in
from refeval.backends.local import CheckpointBackend
from refeval.core.config_keys import ConfigError
from refeval.core.tasks import REFERRING_TASKS
from refeval.families import PIXEL_LIMITS

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.core.records import Request


@dataclass(frozen=True, kw_only=True)
class Detector(CheckpointBackend):
    backend: ClassVar[str] = "detector"
    writes_pixels: ClassVar[bool] = True
    default_min_score: ClassVar[float | None] = 0.1

    def check(self) -> None:
        super().check()
        fields = set(fields_in(self.family))
        states_only_limits = fields and fields.issubset(PIXEL_LIMITS)
        if self.family and not states_only_limits:
            raise ConfigError(["family"], "would have no effect, since a detector writes no text. Remove it.")
        if self.price:
            raise ConfigError(["price"], "would have no effect, since a detector uses no tokens. Remove it.")

    @property
    def possible_tasks(self) -> tuple[str, ...]:
        return (*(REFERRING_TASKS if self.segmenter else ("bbox_rec", "point")), "detect")

    def request_context(self, request: "Request") -> object:
        """The task is left out, so that the boxes serve `point` too."""
        return list(request.classes) or request.multi_target

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        from refeval.backends.detector.owl import OwlModel

        model = job.shared("model", lambda: nullcontext(OwlModel(self, job)))
        for reply in model.answer(requests):
            on_answer(reply)

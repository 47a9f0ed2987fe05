"""The `baseline` backend: what a model that never looks would score."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from refeval.backends.base import Backend
from refeval.core.config_keys import ConfigError
from refeval.core.errors import nearest_hint
from refeval.core.tasks import REFERRING_TASKS

if TYPE_CHECKING:
    from refeval.core.records import Answer, Sample


_KINDS = ("whole-image", "absent")


@dataclass(frozen=True, kw_only=True)
class Baseline(Backend):
    backend: ClassVar[str] = "baseline"
    is_baseline: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        if self.model not in ("", *_KINDS):
            raise ConfigError(["model"], f"no such baseline. {nearest_hint(self.model, _KINDS)}")
        for name in ("family", "read_as", "revision", "min_score"):
            if getattr(self, name) is not None:
                raise ConfigError([name], "would have no effect on a baseline. Remove it.")

    @property
    def possible_tasks(self) -> tuple[str, ...]:
        return REFERRING_TASKS

    def direct_answer(self, sample: "Sample", task: str) -> "Answer":
        from refeval.metrics.boxes import always_absent, whole_image

        return always_absent(sample, task) if self.model == "absent" else whole_image(sample, task)

    def method(self, protocol: str) -> str:
        answer = "that nothing is there" if self.model == "absent" else "with the whole image"
        return f"{self.name} always answers {answer}"

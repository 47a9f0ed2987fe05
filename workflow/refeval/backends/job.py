"""What a backend is given besides its requests."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from refeval.core.records import Answer, Request
from refeval.core.summaries import Weights

T = TypeVar("T")
OnAnswer = Callable[[Answer], None]


class SharedParts(ExitStack):
    """What lasts for a whole job, over all of its calls of `answer`: a loaded model, a server, a pace."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[str, Any] = {}

    def __call__(self, name: str, factory: Callable[[], AbstractContextManager[T]]) -> T:
        """The part of this name. It is entered on first use, and left when the job ends."""
        if name not in self._parts:
            self._parts[name] = self.enter_context(factory())
            self.callback(self._parts.pop, name)
        part: T = self._parts[name]
        return part


class Backlog(Protocol):
    """Requests beyond those that a backend is called with. It grows as answers arrive."""

    def __len__(self) -> int: ...

    def take(self) -> Request | None:
        """One that may be sent now. The backend must then answer it."""
        ...

    @property
    def is_preparing(self) -> bool:
        """Whether an image is being made, so that `take` may soon give more."""
        ...


@dataclass(frozen=True)
class InferenceJob:
    settings: Mapping[str, Any]  # those that name the journal's folder
    weights_folder: str = ""
    adapter_folder: str = ""
    log_folder: Path = Path("results/logs")
    shared: SharedParts = field(default_factory=SharedParts)  # whoever makes the job enters it
    backlog: Backlog | None = None  # a backend that takes nothing from it is called again

    @classmethod
    def loading(
        cls, weights: Weights | None, log_folder: Path, shared: SharedParts | None = None
    ) -> "InferenceJob":
        """For a model with these weights, if it has any. `shared` may hold that model, loaded already."""
        folders = (weights.folder, weights.adapter_folder) if weights else ("", "")
        return cls({}, *folders, log_folder=log_folder, shared=shared or SharedParts())

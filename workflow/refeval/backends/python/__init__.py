"""The `python` backend: a user's function, given an image and an expression."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from refeval.backends.base import RequestBackend, Resources
from refeval.backends.python.source_files import source_files
from refeval.core import journal_keys
from refeval.core.config_keys import ConfigError, about, key
from refeval.core.digests import file_digest

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.core.records import Request


@dataclass(frozen=True, kw_only=True)
class PythonFunction(RequestBackend):
    backend: ClassVar[str] = "python"

    model: str = key("module:function, or path/file.py:function.", format="path", minLength=1)

    def check(self) -> None:
        super().check()
        if not re.fullmatch(r".+:[\w.]+", self.model):
            raise ConfigError(["model"], "must be module:function, such as my_model:locate.")
        with about("model"):
            self.code_settings()

    def absolute_paths(self) -> dict[str, Any]:
        module, _, function = self.model.rpartition(":")
        file = Path(module if module.endswith(".py") else module.replace(".", "/") + ".py")
        return super().absolute_paths() | (
            {"model": f"{file.absolute()}:{function}"} if file.is_file() else {}
        )

    def code_settings(self) -> dict[str, Any]:
        return journal_keys.code_settings(map(file_digest, source_files(self.model)))

    @property
    def resources(self) -> Resources:
        """A function gets a GPU only if its entry names a device."""
        return super().resources._replace(gpus=int(self.device.startswith("cuda")))

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        from refeval.backends.python.calling import call_for_each, loaded

        call_for_each(job.shared("function", lambda: loaded(self.model)), requests, on_answer)

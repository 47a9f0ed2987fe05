"""What backends that load a checkpoint through transformers share."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from refeval.backends.base import Checkpoint, RequestBackend, absolute_folders
from refeval.backends.chat import pixel_limits_in
from refeval.core import journal_keys
from refeval.core.config_keys import key


@dataclass(frozen=True, kw_only=True)
class CheckpointBackend(RequestBackend):
    model: str = key("A hub name or a folder.", format="path", minLength=1)
    processor: Mapping[str, Any] = key(
        "Options for a local model's processor, such as do_image_splitting or max_pixels.", {}
    )
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = key(
        "A local model's precision. `auto` is a chat model's own on a GPU, and otherwise float32. A run "
        "warns if its answers mix precisions.",
        "auto",
        ignored_elsewhere=True,
    )

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model, self.revision)

    @property
    def pixel_limits(self) -> dict[str, Any]:
        return super().pixel_limits | pixel_limits_in(self.processor)

    def own_settings(self, protocol: str) -> dict[str, Any]:
        return super().own_settings(protocol) | journal_keys.checkpoint_settings(self.processor, self.dtype)

    def absolute_paths(self) -> dict[str, Any]:
        return super().absolute_paths() | absolute_folders(model=self.model)


def prepare_environment() -> None:
    # Other jobs run beside this one. Threads that spin while they wait are then several times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # In a conda environment, Snakemake appends the host's packages to the path. transformers imports
    # any optional package that it finds there, and those built for another Python are broken.
    another_python = re.compile(rf"/lib/python3\.(?!{sys.version_info.minor}t?/)\d+t?/")
    sys.path[:] = [folder for folder in sys.path if not another_python.search(folder)]

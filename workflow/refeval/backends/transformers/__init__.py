"""The `transformers` backend: a local chat model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from refeval.backends.base import Checkpoint, Resources, absolute_folders
from refeval.backends.chat import ChatBackend
from refeval.backends.local import CheckpointBackend
from refeval.core import journal_keys
from refeval.core.config_keys import ConfigError, key
from refeval.core.protocols import PROTOCOLS
from refeval.families import guess_family

if TYPE_CHECKING:
    from refeval.backends.job import InferenceJob, OnAnswer
    from refeval.core.records import Request


def _adapted_base(folder: str) -> Checkpoint | None:
    """For a folder that holds only an adapter, as trainers save it: the model it names, with it on top."""
    if Path(folder, "config.json").exists():
        return None
    try:
        config = json.loads(Path(folder, "adapter_config.json").read_bytes())
        base = config["base_model_name_or_path"]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return Checkpoint(base, config.get("revision"), folder) if base else None


@dataclass(frozen=True, kw_only=True)
class Transformers(CheckpointBackend, ChatBackend):
    backend: ClassVar[str] = "transformers"
    takes_follow_ups: ClassVar[bool] = True
    takes_more_room: ClassVar[bool] = True

    batch_size: int = key(
        "Requests in one batch of a local chat model.",
        8,
        affects="delivery",
        ignored_elsewhere=True,
        minimum=1,
    )
    adapter: str | None = key(
        "A LoRA adapter's hub name or folder, loaded on top of `model`.", None, format="path", minLength=1
    )
    trust_remote_code: bool = key("Runs the code that comes with the checkpoint. refeval never asks.", False)
    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | Mapping[str, Any] | None = key(
        "Spreads the model over several devices, in place of `device`. A strategy, or a mapping from module "
        "to device.",
        None,
        affects="delivery",
    )
    gpus: int | None = key(
        "With `device_map`, the GPUs that a cluster job asks for. By default one.",
        None,
        affects="delivery",
        minimum=1,
    )

    def check(self) -> None:
        super().check()
        if (self.gpus or 1) > 1 and not self.device_map:
            raise ConfigError(["gpus"], "only one would be used. Add `device_map: auto`.")
        used = {"skip_special_tokens", "chat_template_kwargs"}
        if self.prompt_family.frame == "resized":
            used.add("mm_processor_kwargs")  # its limits are applied to the image
        for name in sorted(self.extra_body.keys() - used):
            problem = "would have no effect without a server. Use `generation`, `processor` or `max_pixels`."
            raise ConfigError(["extra_body", name], problem)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        named = Checkpoint(self.model, self.revision, self.adapter)
        return named if self.adapter else _adapted_base(self.model) or named

    @property
    def guessed_family(self) -> str | None:
        return guess_family(self.checkpoint.model) or super().guessed_family

    @property
    def resources(self) -> Resources:
        usual = super().resources
        return usual._replace(gpus=self.gpus or usual.gpus)

    @property
    def full_sampling(self) -> Mapping[str, Any]:
        return {"top_k": 0, "top_p": 1.0}

    def absolute_paths(self) -> dict[str, Any]:
        return super().absolute_paths() | absolute_folders(adapter=self.adapter)

    def own_settings(self, protocol: str) -> dict[str, Any]:
        frame = self.prompt_family.frame
        is_square = frame in ("padded", "cropped") and not PROTOCOLS[protocol].follows_tool
        return super().own_settings(protocol) | journal_keys.local_chat_settings(
            self.adapter and Path(self.adapter).name, self.trust_remote_code, frame if is_square else None
        )

    def answer(self, job: "InferenceJob", requests: Sequence["Request"], on_answer: "OnAnswer") -> None:
        from refeval.backends.transformers.chat import ChatModel, answer_in_batches

        model = ChatModel(self, job, device_map=self.device_map, trust_remote_code=self.trust_remote_code)
        answer_in_batches(model, self.name, self.batch_size, requests, on_answer)

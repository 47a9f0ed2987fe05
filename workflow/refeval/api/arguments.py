"""Python arguments that are config keys, checked as a config's are."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from refeval.api.evalscope_names import words
from refeval.api.inputs import plain
from refeval.backends.base import Backend, RequestBackend
from refeval.backends.chat import ChatBackend
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split, benchmark_entry
from refeval.config.entries import TRACKERS, Settings
from refeval.config.splits import expand
from refeval.config.validation import validated_entry, validated_keys
from refeval.core.config_keys import field_names
from refeval.core.errors import UserError, check_choice
from refeval.families import PIXEL_LIMITS

_SPLIT_SETTINGS = ("protocol", "limit", "seed", "cache")
_IN_MEMORY_KEYS = (
    *("name", "model", "revision", "family", "read_as", "min_score", "ablation", *PIXEL_LIMITS),
    *("prompt", "system_prompt", "generation", "extra_body", "series", "version", "date", "published"),
)
_SET_BY_ARGUMENTS = ("name", "splits", "tasks")  # from `benchmark`, `split` and `task`


def settings_from(keys: Mapping[str, Any]) -> Settings:
    given = {name: keys.get(name) for name in _SPLIT_SETTINGS}
    return Settings(**validated_keys(Settings, plain(given)))


def splits_from(entry: Mapping[str, Any], keys: Mapping[str, Any]) -> list[Split]:
    """`keys` are further keys of the benchmark's entry, and `protocol`, `limit`, `seed` and `cache`."""
    check_choice("benchmark", str(entry.get("name")), BENCHMARKS)
    settings = settings_from(keys)
    own = {name: value for name, value in keys.items() if name not in _SPLIT_SETTINGS and value is not None}
    if said := own.keys() & _SET_BY_ARGUMENTS:
        raise UserError(f"{min(said)}: unknown argument. Name one `split` and one `task`.")
    return expand(benchmark_entry(**validated_entry("benchmarks", plain({**entry, **own}))), settings)


def one_split_entry(benchmark: str, split: str | None, task: str | None) -> dict[str, Any]:
    return {
        "name": benchmark,
        "splits": None if split is None else [split],
        "tasks": None if task is None else [task],
    }


def model_from(kind: type[Backend], keys: Mapping[str, Any]) -> tuple[Backend, dict[str, Any]]:
    """A model of this kind from the keys that are its own, and the other keys."""
    own = field_names(kind)
    if unused := own.intersection(keys).difference(_IN_MEMORY_KEYS):
        raise UserError(f"{min(unused)}: only the workflow uses this key. Leave it out, or use a config.")
    model = kind(**validated_keys(kind, plain({name: keys[name] for name in keys if name in own})))
    model.check()
    return model, {name: value for name, value in keys.items() if name not in own}


def trackers_from(log_to: str | Sequence[str] | None) -> list[str]:
    names = words([log_to] if isinstance(log_to, str) else list(map(str, log_to or ())))
    for name in names:
        check_choice("log_to", name.lower(), TRACKERS)
    return list(dict.fromkeys(name.lower() for name in names))


def model_with(model: Backend, keys: Mapping[str, Any]) -> Backend:
    changed = dataclasses.replace(model, **validated_keys(type(model), plain(keys)))
    changed.check()
    return changed


# The kinds of model that run in the caller's process. No config can name them.


@dataclass(frozen=True, kw_only=True)
class OwnChatModel(ChatBackend):
    """It is given its family's prompt. Its caller knows the original image, and gives shapes of that."""

    backend: ClassVar[str] = "in-memory"
    gives_shapes_as_sent: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class OwnChatFunction(OwnChatModel):
    """It sees only the image that it is given."""

    gives_shapes_as_sent: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class OwnFunction(RequestBackend):
    """It is given the bare expression."""

    backend: ClassVar[str] = "in-memory"

"""The key `serve`: a server that the inference job starts and ends itself."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from refeval.core.config_keys import ConfigError, names_a_secret
from refeval.core.errors import check_choice


class Engine(NamedTuple):
    command: str
    package: str
    served_name: str = "{model}"
    batches: bool = True  # it works on many requests at once
    defaults: str = ""  # an option and its value, left out where `args` has that option


_ADDRESS = "--host 127.0.0.1 --port {port}"
ENGINES = {
    "vllm": Engine(
        f"vllm serve {{weights}} --served-model-name {{model}} {_ADDRESS} --tensor-parallel-size {{gpus}}",
        "vllm",
        # Otherwise it exits unless the model's whole context fits, which for Qwen3-VL-8B takes 36 GiB.
        defaults="--max-model-len auto",
    ),
    "sglang": Engine(
        f"sglang serve --model-path {{weights}} --served-model-name {{model}} {_ADDRESS} --tp-size {{gpus}}",
        "sglang",
    ),
    "transformers": Engine(
        f"transformers serve {{weights}} {_ADDRESS} --device {{device}}",
        "'transformers[serving]'",
        served_name="{weights}",
        batches=False,
    ),
}

_WORDS = {"type": "array", "items": {"type": "string"}}
SERVE_FIELDS = {
    "engine": {"type": "string", "enum": list(ENGINES)},
    "command": _WORDS,
    "args": _WORDS,
    "gpus": {"type": "integer", "minimum": 0},
    "mem_mb": {"type": "integer", "minimum": 1},
    "start_timeout": {"type": "number", "exclusiveMinimum": 0},
}


def _words(written: Sequence[str]) -> tuple[str, ...]:
    """One text is split as a shell would split it. No shell ever runs it."""
    try:
        return tuple(shlex.split(written[0]) if len(written) == 1 else written)
    except ValueError as error:
        raise ConfigError([], f"cannot be split into arguments: {str(error).lower()}.") from None


def filled(text: str, values: Mapping[str, object]) -> str:
    """Fill the placeholders. Other braces stay, since arguments often hold JSON."""
    return re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), text)


@dataclass(frozen=True)
class Serve:
    engine: str | None = None
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    gpus: int | None = None
    mem_mb: int | None = None
    start_timeout: float = 1800

    @classmethod
    def of(cls, value: str | Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {"engine": value} if isinstance(value, str) else dict(value)
        fields |= {name: _words(fields.get(name, ())) for name in ("command", "args")}
        return cls(**fields)

    def check(self) -> None:
        if bool(self.engine) == bool(self.command):
            raise ConfigError([], f"needs either an `engine` ({', '.join(ENGINES)}) or a `command`.")
        if self.engine:
            check_choice("engine", self.engine, ENGINES)
        if not self.mentions("port"):
            raise ConfigError(["command"], 'must hold "{port}", where the port to listen on goes.')
        for word in (*self.command, *self.args):
            option = word.lstrip("-").partition("=")[0]
            if word.startswith("-") or "=" in word:
                if names_a_secret(option.replace("-", "_")):
                    raise ConfigError(
                        [], f"{option} would be stored with the results. Pass it in an environment variable."
                    )
                if self.engine and option in ("host", "port", "served-model-name"):
                    raise ConfigError(["args"], f"refeval sets --{option} itself. Remove it.")

    @property
    def template(self) -> tuple[str, ...]:
        if not self.engine:
            return (*self.command, *self.args)
        engine = ENGINES[self.engine]
        stated = {word.partition("=")[0].replace("_", "-") for word in self.args}
        defaults = engine.defaults.split()
        return (*engine.command.split(), *(defaults if stated.isdisjoint(defaults[:1]) else ()), *self.args)

    def mentions(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.template)

    @property
    def batches(self) -> bool:
        return bool(self.engine and ENGINES[self.engine].batches)

    @property
    def served_name(self) -> str:
        return ENGINES[self.engine].served_name if self.engine else "{model}"

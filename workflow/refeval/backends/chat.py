"""What all backends that run a chat model share."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from refeval.backends.base import RequestBackend
from refeval.backends.family_checks import refuse
from refeval.benchmarks.split import Split
from refeval.core import journal_keys
from refeval.core.config_keys import KEY_REMEDY, ConfigError, about, key, names_a_secret
from refeval.core.errors import UserError
from refeval.core.protocols import PROTOCOLS
from refeval.core.tasks import CAPTION_TASKS
from refeval.families import PIXEL_LIMITS, Family, guess_family

if TYPE_CHECKING:
    from refeval.core.records import Request

_NUMBER, _INTEGER = {"type": ["number", "null"]}, {"type": ["integer", "null"]}
_GENERATION = {
    "temperature": _NUMBER | {"minimum": 0},
    "top_p": _NUMBER | {"minimum": 0, "maximum": 1},
    **dict.fromkeys(("top_k", "seed"), _INTEGER),
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_new_tokens"), _INTEGER | {"minimum": 1}),
    **dict.fromkeys(("min_tokens", "min_new_tokens"), _INTEGER | {"minimum": 0}),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "repetition_penalty", "min_p"), _NUMBER),
}
# A misspelling of one of these would be sent, ignored by most servers, and paid for.
_OFTEN_MISSPELLED = ("temperature", "max_tokens", "max_completion_tokens", "max_new_tokens")
_ONLY_LOOK_MISSPELLED = ("max_num_tokens", "max_output_tokens", "max_input_tokens")
_SET_BY_REFEVAL = ("model", "messages", "stream")
_SEVERAL_ANSWERS = ("n", "num_return_sequences", "candidate_count", "candidateCount")


def _check_option(section: str, name: str, value: object) -> None:
    place = [section, name]
    if name in _SET_BY_REFEVAL and value:
        raise ConfigError(place, "refeval sets this itself. Remove it.")
    if names_a_secret(name):
        raise ConfigError(place, f"this would be stored with the results. {KEY_REMEDY}")
    # Gemini takes its own options under a literal `extra_body`.
    is_googles = place == ["extra_body"] * 2 and isinstance(value, Mapping) and "google" in value
    if name in ("timeout", "retries", "extra_body") and not is_googles:
        raise ConfigError(place, "this would be sent to the model. Remove it, or move it up.")
    if name in _SEVERAL_ANSWERS and value not in (None, 1, "1"):
        raise ConfigError(place, "every answer would be paid for, and only the first kept. Use `repeats`.")
    is_unknown = section == "generation" and name not in (*_GENERATION, *_ONLY_LOOK_MISSPELLED)
    if is_unknown and (close := difflib.get_close_matches(name, _OFTEN_MISSPELLED, n=1, cutoff=0.85)):
        raise ConfigError(place, f"unknown key. Did you mean '{close[0]}'?")


def _pointing_by_default(split: Split) -> Split:
    can_point = "point" in split.benchmark.tasks_of(split.name)
    return (
        replace(split, task="point")
        if can_point and split.task == "bbox_rec" and not split.entry.tasks
        else split
    )


def pixel_limits_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in PIXEL_LIMITS if name in options}


@dataclass(frozen=True, kw_only=True)
class ChatBackend(RequestBackend):
    """A model that is prompted as its family is, and answers in text."""

    writes_text: ClassVar[bool] = True
    request_keys: ClassVar[tuple[str, ...]] = (
        *RequestBackend.request_keys,
        "system_prompt",
        "max_tokens",
        "generation",
        "extra_body",
    )

    system_prompt: str | None = key("A system message, sent before each request.", None)
    max_tokens: int | None = key(
        "The longest answer. By default, one that 1,024 tokens cut off is asked again with up to 32,768.",
        None,
        see="runs.md#thinking-models",
        minimum=1,
    )
    generation: Mapping[str, Any] = key(
        "Sampling settings, by default temperature 0. A null leaves one out, and `n` above 1 is refused.",
        {},
        properties=_GENERATION,
    )
    extra_body: Mapping[str, Any] = key(
        "Further fields for the body of each request.",
        {},
        properties={"mm_processor_kwargs": {"type": "object"}},
    )

    allow_cut_off: bool = key(
        "Go on even if nearly all of the first answers are cut off or empty.", False, affects="report"
    )

    @property
    def stops_when_cut_off(self) -> bool:
        return not self.allow_cut_off

    @property
    def states_token_limit(self) -> bool:
        return bool(self.max_tokens) or self._has_limit_in_options

    @property
    def _has_limit_in_options(self) -> bool:
        return not journal_keys.TOKEN_LIMITS.isdisjoint({*self.generation, *self.extra_body})

    @property
    def full_sampling(self) -> Mapping[str, Any]:
        """The options that turn off a checkpoint's own narrowing of the choice of tokens."""
        return {}

    def sampling_options(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        sent = {**settings.get("generation", {}), **settings.get("extra_body", {})}
        stated = {*sent, *self.generation}  # a null too
        options = {name: value for name, value in self.full_sampling.items() if name not in stated}
        return options if sent.get("temperature") else {}

    def check(self) -> None:
        if self.max_tokens and self._has_limit_in_options:
            raise ConfigError(["max_tokens"], "`generation` or `extra_body` states a limit too. Keep one.")
        for section, options in (("generation", self.generation), ("extra_body", self.extra_body)):
            for name, value in options.items():
                _check_option(section, name, value)
        if self.system_prompt is not None:
            with about("family"):
                refuse(self.family, ["system"], "`system_prompt` takes its place")
        super().check()

    def takes(self, task: str) -> bool:
        if task in ("bbox_rec", "detect") and not self.tasks:
            return self.prompt_family.gives_boxes
        return super().takes(task)

    @property
    def _would_write_mask_tokens(self) -> bool:
        """Whether it is asked for masks that it can only write as tokens.

        With its own prompt it may write polygons.
        """
        family = self.prompt_family
        has_own_prompt = self.own_prompt("mask") or "mask" in family.prompts
        is_asked = self.takes("mask") and not self.segments("mask")
        return family.writes_mask_tokens and is_asked and not has_own_prompt

    def assignments(self, splits: Sequence[Split]) -> list[tuple[Split, Path | None]]:
        if any(split.task == "mask" for split in splits) and self._would_write_mask_tokens:
            from refeval.parsing.tokens import MASK_TOKENS_REMEDY  # planning loads no parser

            raise UserError(f"{self.name} writes masks as mask tokens, {MASK_TOKENS_REMEDY}")
        if not self.prompt_family.points_by_default or self.tasks:
            return super().assignments(splits)
        if any(PROTOCOLS[split.protocol].follows_tool for split in splits):  # the family's prompt is not used
            return [(split, None) for split in splits if not split.is_imported_only]
        return super().assignments(list(map(_pointing_by_default, splits)))

    @property
    def guessed_family(self) -> str | None:
        return guess_family(self.model) or self.found.family

    @property
    def lacks_family(self) -> bool:
        return not self.family and self.guessed_family in (None, self.found.family)

    @property
    def pixel_limits(self) -> dict[str, Any]:
        return pixel_limits_in(self.extra_body.get("mm_processor_kwargs", {}))

    def resizing_family(self, task: str, protocol: str) -> Family | None:
        family, limits = self.prompt_family, self.stated_limits
        has_own_rule = family.frame == "resized" and family.resize == "claude"
        if limits and not (has_own_rule and limits == {"max_pixels": family.max_pixels}):
            return super().resizing_family(task, protocol)
        is_unused = task in CAPTION_TASKS or PROTOCOLS[protocol].follows_tool
        return None if is_unused and not limits else family

    def own_settings(self, protocol: str) -> dict[str, Any]:
        generation = {**self.generation, **({"max_tokens": self.max_tokens} if self.max_tokens else {})}
        return journal_keys.chat_settings(
            protocol, generation, self.extra_body, self.prompt_family.extra_body, self.system_prompt
        )

    def request_context(self, request: "Request") -> object:
        return journal_keys.chat_context(
            image_first=request.image_first,
            evalscope_style=request.style == "evalscope",
            system=request.system,
            leading_text=request.leading_text,
            follow_ups=[(turn.answer, turn.message) for turn in request.follow_ups],
        )

    def method(self, protocol: str) -> str:
        own = self.answer_settings(protocol)
        generation = own.get("generation", {}) | self.sampling_options(own)
        settings = ", ".join(f"{name} {value}" for name, value in generation.items())
        return super().method(protocol) + (f" with {settings}" if settings else "")

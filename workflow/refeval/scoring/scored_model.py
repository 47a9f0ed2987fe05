"""What scoring needs to know of the model, so that it needs neither a run nor a config."""

import dataclasses
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from refeval.backends.base import Backend, RequestBackend
from refeval.benchmarks.split import Split
from refeval.core.digests import digest_of
from refeval.core.errors import UserError, excerpt
from refeval.core.protocols import PROTOCOLS
from refeval.families import Family, describe, get_family
from refeval.parsing.parser import Parser
from refeval.strategies import STRATEGIES
from refeval.strategies.base import AskAgain, Retries, Strategy


def _may_retry(model: Backend, protocol: str) -> bool:
    """Another tool's protocol asks once, as that tool does."""
    return isinstance(model, RequestBackend) and model.writes_text and not PROTOCOLS[protocol].follows_tool


def _gives_more_room(model: Backend, protocol: str) -> bool:
    is_ours = isinstance(model, RequestBackend) and model.takes_more_room and not model.states_token_limit
    return is_ours and _may_retry(model, protocol)


def _settings_digest(model: Backend, protocol: str) -> str | None:
    """Of the settings that can change an answer, such as `generation`, but not of which model it is."""
    if not isinstance(model, RequestBackend):
        return None
    bare = {
        key.name: getattr(model, key.name)
        for key in dataclasses.fields(model)
        if key.name in ("model", "family") or key.default is key.default_factory is MISSING
    }
    settings, defaults = (entry.answer_settings(protocol) for entry in (model, type(model)(**bare)))
    changed = {
        key: settings.get(key) for key in settings | defaults if settings.get(key) != defaults.get(key)
    }
    if model.states_token_limit and not changed and _may_retry(model, protocol):
        changed = {"generation": settings.get("generation")}  # the default limit, but it does not give way
    return digest_of(changed, 8) if changed else None


@dataclass(frozen=True, kw_only=True)
class ScoredModel:
    name: str
    family: Family  # whose coordinate format its answers are read in
    has_read_as: bool = False
    first_guess: Family | None = None  # where the answers showed `family` in place of this one
    sent_as: Family | None = None
    stated_limits: Mapping[str, int] = field(default_factory=dict)  # of its entry, for the image that is sent
    shapes_as_sent: bool = False
    seen_as: str | None = None  # how the model's own side resized the images, in words
    min_score: float | None = None
    default_min_score: float | None = None  # where neither `min_score` nor the benchmark gives one
    segmenter: str | None = None  # that made this run's masks
    writes_text: bool = False
    writes_pixels: bool = False
    is_baseline: bool = False
    sends_requests: bool = False
    pixel_limits: Mapping[str, Any] = field(default_factory=dict)  # of its entry, which `read_as` inherits
    settings_digest: str | None = None  # None where all that can change an answer has its default
    ablation: str | None = None
    strategy: str | None = None  # by which it was asked more than once about a sample
    strategy_keys: Mapping[str, Any] = field(default_factory=dict)
    more_room: bool = False  # an answer that the default limit cut off was asked again
    retries_empty: bool = False

    def read_as(self, spec: str | Mapping[str, Any] | None) -> "ScoredModel":
        """With the format that its answers show, if any. They are read as if `read_as` stated it."""
        if spec is None:
            return self
        return dataclasses.replace(self, family=get_family(spec), has_read_as=True, first_guess=self.family)

    def as_first_guessed(self) -> "ScoredModel":
        if self.first_guess is None:
            return self
        return dataclasses.replace(self, family=self.first_guess, has_read_as=False, first_guess=None)

    @property
    def inferred_format(self) -> str | None:
        return describe(self.family) if self.first_guess else None

    def parser(self, split: Split, *, multi_target: bool) -> Parser:
        setup = split.setup
        # AP ranks all boxes by their confidence, and a cut would only lower it.
        cuts = (self.min_score, setup.min_score, None if split.task == "detect" else self.default_min_score)
        may_be_absent = multi_target or setup.targets == "one_or_none"
        return Parser(
            family=self.family,
            task=None if self.segmenter else split.task,
            has_read_as=self.has_read_as,
            tool=split.protocol if PROTOCOLS[split.protocol].follows_tool else None,
            sent_as=self.sent_as,
            has_stated_limits=bool(self.stated_limits),
            shapes_as_sent=self.shapes_as_sent,
            min_score=next((cut for cut in cuts if cut is not None), None) if may_be_absent else None,
            round_score=setup.round_score,
            fit_mask=setup.fit_mask,
            official=split.official_parser,
            keeps_repeats=setup.keeps_repeats,
        )

    def strategy_for(self, split: Split, *, multi_target: bool) -> Strategy:
        parser = self.parser(split, multi_target=multi_target)
        retries = Retries(self.more_room, self.retries_empty, multi_target)
        if self.strategy == AskAgain.name and split.follow_up:
            return AskAgain(parser, retries, message=split.follow_up)
        if self.strategy is None or self.strategy == AskAgain.name:
            return Strategy(parser, retries)
        if self.strategy not in STRATEGIES:
            raise UserError(f"the strategy {excerpt(self.strategy)} is not installed here.")
        return STRATEGIES[self.strategy](parser, retries, **self.strategy_keys)

    @property
    def crops(self) -> bool:
        """Whether later requests were on windows, which rest on how the first answers are read."""
        return self.strategy is not None and self.strategy in STRATEGIES and STRATEGIES[self.strategy].crops

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "ScoredModel":
        """From the plain values that a kept run holds."""

        def family(values: Mapping[str, Any]) -> Family:
            return Family(**{**values, "seen_size": values["seen_size"] and tuple(values["seen_size"])})

        families = {
            name: family(fields[name]) for name in ("family", "first_guess", "sent_as") if fields.get(name)
        }
        return cls(**{**fields, **families})

    @classmethod
    def of(cls, model: Backend, split: Split) -> "ScoredModel":
        strategy, keys = None, {}
        if isinstance(model, RequestBackend) and model.chosen_strategy:
            from refeval.config.checks import strategy_keys  # its validator is slow to import

            strategy, keys = model.chosen_strategy[0], strategy_keys(model)
        elif isinstance(model, RequestBackend) and model.takes_follow_ups and split.follow_up:
            strategy = AskAgain.name
        sent_as = model.resizing_family(split.task, split.protocol)
        return cls(
            name=model.name,
            family=model.coordinate_family,
            has_read_as=model.read_as is not None,
            sent_as=sent_as,
            stated_limits=model.stated_limits,
            shapes_as_sent=model.gives_shapes_as_sent and sent_as is not None,
            min_score=model.min_score,
            default_min_score=model.default_min_score,
            segmenter=model.segmenter if model.segments(split.task) else None,
            writes_text=model.writes_text,
            writes_pixels=model.writes_pixels,
            is_baseline=model.is_baseline,
            sends_requests=isinstance(model, RequestBackend),
            pixel_limits=model.pixel_limits,
            settings_digest=_settings_digest(model, split.protocol),
            ablation=model.ablation if isinstance(model, RequestBackend) else None,
            strategy=strategy,
            strategy_keys=keys,
            more_room=_gives_more_room(model, split.protocol),
            retries_empty=_may_retry(model, split.protocol),
        )

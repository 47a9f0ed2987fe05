"""What can only be checked, or said, of several entries together."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.backends.base import Backend, RequestBackend
from refeval.backends.prompts import Prompter
from refeval.benchmarks.published import published_models
from refeval.benchmarks.split import Split
from refeval.config.entries import KeyPath
from refeval.config.runs import Run
from refeval.config.validation import validated_keys
from refeval.core.ablations import can_ablate
from refeval.core.config_keys import ConfigError, about, values_of
from refeval.core.digests import digest_of
from refeval.core.errors import UserError, check_choice, nearest_hint
from refeval.core.protocols import PROTOCOLS
from refeval.families import DEFAULT_FAMILY
from refeval.strategies import STRATEGIES


def check_unique(names: Iterable[tuple[KeyPath, str]], remedy: str) -> None:
    seen = set()
    for place, name in names:
        # Folded, since names become folders and some file systems ignore case.
        if name.casefold() in seen:
            raise ConfigError(place, f"{name!r} is listed twice. {remedy}")
        seen.add(name.casefold())


def check_published(model: Backend) -> None:
    if model.published and model.published not in published_models():
        raise ConfigError(["published"], f"no such row. {nearest_hint(model.published, published_models())}")


def ablation_splits(model: Backend, splits: Sequence[Split]) -> Sequence[Split]:
    """The splits on which the entry's ablation changes what the model is given. All, if it has none."""
    ablation = model.ablation if isinstance(model, RequestBackend) else None
    usable = [split for split in splits if can_ablate(ablation, split.task)]
    if splits and not usable:
        raise ConfigError(
            ["ablation"], f"{ablation} needs an expression, and the task {splits[0].task} has none."
        )
    return usable


def strategy_splits(model: Backend, splits: Sequence[Split]) -> Sequence[Split]:
    """Check the entry's strategy, if it has one. Gives the splits that it can be used on."""
    if not (isinstance(model, RequestBackend) and model.chosen_strategy):
        return splits
    name, _ = model.chosen_strategy
    with about("strategy" if model.strategy else "zoom"):
        check_choice("strategy", name, STRATEGIES)
        strategy = STRATEGIES[name]
        strategy.check(strategy_keys(model))
        if strategy.follows_up and not model.takes_follow_ups:
            raise UserError(f"{name} goes on with the conversation, which backend {model.backend} cannot.")
        if not strategy.crops:
            return splits
        usable = [split for split in splits if model.requested_task(split.task) in ("bbox_rec", "point")]
        if not usable:
            raise UserError(
                f"{name} needs boxes or points, as the tasks bbox_rec and point give. "
                f"For masks, name a `segmenter`."
            )
        for split in usable:
            if split.setup.restate:
                raise UserError(f"{split} states places in the whole image, so it cannot be asked on a crop.")
            if split.official_parser and split.official_parser.uses_truth:
                raise UserError(
                    f"protocol {split.protocol} reads {split} by its truth, which must choose no crop."
                )
    return usable


def strategy_keys(model: RequestBackend) -> dict[str, Any]:
    name, stated = model.chosen_strategy or ("", {})
    return validated_keys(STRATEGIES[name], stated) if name else {}


def _possible_prompts(model: RequestBackend, split: Split) -> set[str]:
    """The prompt templates that the run may use. Which one, only the split's samples show."""
    return {
        Prompter(model, split.task, split.protocol, multi_target=targets == "any", setup=split.setup).template
        for targets in split.possible_targets
    }


def check_told_apart(places: Mapping[str, KeyPath], runs: Sequence[Run]) -> None:
    """Two servers behind one journal would show the first one's answers under both names."""
    first_senders: dict[str, RequestBackend] = {}
    for run in runs:
        model = run.requested_model
        if model is None or model.address is None:
            continue
        settings = model.answer_settings(run.split.protocol)
        for prompt in _possible_prompts(model, run.split):
            first = first_senders.setdefault(digest_of([settings, prompt]), model)
            if first.address != model.address:
                raise ConfigError(
                    places[model.name],
                    f"{first.name!r} and {model.name!r} ask the same of different URLs, and would share "
                    "their stored answers. Give each its own `revision`.",
                )


def check_versions_differ(places: Mapping[str, KeyPath], runs: Sequence[Run]) -> None:
    """The history holds one score for each version and split, so two entries must not share a version."""
    first_names: dict[object, str] = {}
    for run in runs:
        model, label = run.model, run.model.version or run.model.date
        first = first_names.setdefault((model.series, label, str(run.split)), model.name)
        if model.series and first != model.name:
            raise ConfigError(
                places[model.name],
                f"{first!r} and {model.name!r} are both {label} of the series {model.series}. "
                "Give each its own `version`.",
            )


def alike_draws(runs: Sequence[Run]) -> list[str]:
    """Notes on answers that look like independent draws, and are not."""
    notes = []
    first_names: dict[str, str] = {}
    for run in runs:
        if (model := run.requested_model) is None or not model.writes_text:
            continue
        if model.answer_settings(run.split.protocol).get("generation", {}).get("temperature") == 0:
            if model.repeats > 1:
                notes.append(
                    f"{model.name} has `repeats` at temperature 0, so its draws will hardly differ. "
                    "Set `generation: {temperature: 0.7}`."
                )
            continue
        settings = digest_of([values_of(model, "results") | {"name": None}, str(run.split)])
        if (first := first_names.setdefault(settings, model.name)) != model.name:
            notes.append(
                f"{first} and {model.name} have the same settings, so they share one draw. "
                "For independent draws, use `repeats`."
            )
    return list(dict.fromkeys(notes))


def tasks_left_out(splits: Sequence[Split]) -> list[str]:
    """Notes on an entry's tasks that only some of its splits have."""
    notes = (
        f"{split.entry.shown_name} {split.name} has no task {task}, which runs on the other splits only."
        for split in splits
        for task in split.entry.tasks
        if task not in split.benchmark.tasks_of(split.name)
    )
    return list(dict.fromkeys(notes))


def check_sources_differ(splits: Sequence[Split]) -> None:
    """File names do not always say which benchmark a file holds, so one of two scores would be wrong."""
    readers: dict[Path, dict[str, None]] = {}
    for split in splits:
        # A benchmark of the user's own may well be made of a public one's file.
        if split.benchmark.downloads and (local := split.local_source) and local.files:
            readers.setdefault(local.files[0], {})[split.entry.name] = None
    for file, names in readers.items():
        if len(names) > 1:
            raise UserError(
                f"{file} would be scored as {' and as '.join(names)}, but can hold only one. "
                "Give each its own `source`."
            )


def family_note(model: RequestBackend, protocol: str) -> str | None:
    """What was assumed about a chat model's coordinates."""
    if PROTOCOLS[protocol].follows_tool:
        prompt = "its own" if model.prompt else f"{protocol}'s"
        parser = "`read_as`" if model.read_as else f"{protocol}'s parser; `read_as` changes that"
        return f"{model.name}: no family is used. The prompt is {prompt}, and answers are read by {parser}."
    if model.family or model.lacks_family:  # `identify` speaks of the latter
        return None
    return f"{model.name}: family {model.guessed_family}, guessed from {model.model!r}."


def boxes_left_out(models: Sequence[Backend], splits: Sequence[Split]) -> list[str]:
    """Notes on models that are guessed to be GUI models, where boxes are asked for by name."""
    return [
        f"{model.name} is taken for family {model.guessed_family}, which only points. To ask it for boxes, "
        f"give it `family: {DEFAULT_FAMILY}`."
        for model in models
        if isinstance(model, RequestBackend) and model.prompt_family.points_by_default
        if not model.family
        if any(
            split.task == "bbox_rec" and len(split.entry.tasks) == 1 and not model.assignments([split])
            for split in splits
        )
        if not model.tasks
    ]

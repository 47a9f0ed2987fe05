"""Evaluating a function of the caller's process, in memory."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.api import arguments
from refeval.api.evaluator import Evaluator
from refeval.api.own_models import OwnChatModel, OwnFunction
from refeval.api.results import Result
from refeval.backends.python.calling import call_with, parameters_of
from refeval.config.entries import Settings
from refeval.core.errors import UserError
from refeval.core.progress import tracked
from refeval.core.records import Answer
from refeval.download.images import download_images
from refeval.files.text import well_formed


def _answer_all(function: Callable[..., Any], evaluator: Evaluator, task: str, allow_failed: int) -> int:
    """Give the count of failures. The first one too many is raised as it is, with its traceback."""
    parameters, failed = parameters_of(function), 0
    download_images(sample for sample in evaluator.samples if sample.url)
    for sample in tracked(evaluator.samples, "answers", len(evaluator.samples)):
        system = evaluator.system_prompt(sample)
        if system and "system_prompt" not in parameters:
            raise UserError(
                "The model is to be sent a system message. Give the function a parameter `system_prompt`."
            )
        image, prompt = evaluator.image(sample), evaluator.prompt(sample)
        try:
            evaluator.update(sample, call_with(function, parameters, image, prompt, task, system))
        except Exception as error:  # it is the caller's own code
            if (failed := failed + 1) > allow_failed:
                raise
            evaluator._take(sample, Answer(error=well_formed(f"{type(error).__name__}: {error}")))
    return failed


def evaluate_function(
    function: Callable[..., Any],
    entries: Sequence[Mapping[str, Any]],
    keys: Mapping[str, Any],
    allow_failed: int,
    project: Path,
) -> Result:
    """`entries` are of `benchmarks`. `keys` are the model's, and the settings that hold for all."""
    kind = OwnChatModel if parameters_of(function)[1:2] == ["prompt"] else OwnFunction
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    model, settings = arguments.model_from(kind, {**keys, "name": keys.get("name") or name})
    trackers = arguments.trackers_from(settings.pop("log_to", None))
    settings.setdefault("cache", project / Settings.cache)
    splits = [split for entry in entries for split in arguments.splits_from(entry, settings)]
    # Every source is read before the first call, so that a mistake in the last costs no model time.
    evaluators = [Evaluator._of(model, split) for split in splits]
    results = []
    for split, evaluator in zip(splits, evaluators, strict=True):
        allow_failed -= _answer_all(function, evaluator, split.task, allow_failed)
        if keys.get("name") or trackers:
            results.append(evaluator.keep(model.name, log_to=trackers, project=project))
        else:
            results.append(evaluator.compute())
    cases = [own for result in results for own in result.cases]
    return Result([run for result in results for run in result.runs], cases=cases)

"""`refeval.evaluate`, for a served or local model, or a function of the caller's."""

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, overload

from refeval.api import arguments, evalscope_names
from refeval.api.arguments import OwnChatModel, OwnFunction, trackers_from
from refeval.api.evaluator import Evaluator, result_of
from refeval.api.inputs import listed, plain
from refeval.api.results import Result, load_results, warned
from refeval.backends.python.calling import call_with, parameters_of
from refeval.config.entries import Config, Settings
from refeval.config.plan import Plan
from refeval.config.schema import SECTIONS
from refeval.config.sources import ConfigFile
from refeval.config.validation import validated
from refeval.core.advice import for_python
from refeval.core.config_keys import field_names, is_empty
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG
from refeval.core.progress import tracked
from refeval.core.records import Answer
from refeval.download.images import download_images
from refeval.download.sources import hub_name
from refeval.files.text import well_formed
from refeval.pipeline.command import free_results_folder
from refeval.pipeline.estimate import Estimate, estimate_plan
from refeval.pipeline.in_process import run_plan

# Evaluating a function of the caller's process, in memory.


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
    kind = arguments.OwnChatFunction if parameters_of(function)[1:2] == ["prompt"] else OwnFunction
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    model, settings = arguments.model_from(kind, {**keys, "name": keys.get("name") or name})
    trackers = arguments.trackers_from(settings.pop("log_to", None))
    settings.setdefault("cache", project / Settings.cache)
    splits = [split for entry in entries for split in arguments.splits_from(entry, settings)]
    # Every source is read before the first call, so that a mistake in the last costs no model time.
    evaluators = [Evaluator._of(model, split) for split in splits]
    folders = []
    for split, evaluator in zip(splits, evaluators, strict=True):
        allow_failed -= _answer_all(function, evaluator, split.task, allow_failed)
        if keys.get("name") or trackers:
            folders.append(evaluator._keep(model, trackers, project, only_predicted=False))
    if not folders:
        return warned(result_of([evaluator._answered(only_predicted=False) for evaluator in evaluators]))
    from refeval.api.keeping import kept_result

    return warned(kept_result(folders))


# `refeval.evaluate`, which makes a config of its arguments.

_KEY_VARIABLE = "REFEVAL_API_KEY"
_ENVIRONMENT_LOCK = threading.Lock()


def _absolute(path: object) -> str | None:
    if path is None:
        return None
    return str(path) if "://" in str(path) else str(Path(os.path.expanduser(str(path))).absolute())  # noqa: PTH111


def _with_absolute_paths(entry: dict[str, Any]) -> dict[str, Any]:
    is_on_hub = isinstance(entry.get("source"), str) and hub_name(entry["source"])
    paths = ("images",) if is_on_hub else ("source", "images")
    return entry | {name: _absolute(entry.get(name)) for name in paths}


def _give_to_benchmarks(entries: Sequence[dict[str, Any]], name: str, value: Any) -> None:
    """To the entries that have the key. If none has, to all, so that the validator says what is wrong."""
    if is_empty(value):
        return
    declarations = (SECTIONS["benchmarks"].declaration(entry.get("name")) for entry in entries)
    owners = [entry for entry, kind in zip(entries, declarations, strict=True) if name in field_names(kind)]
    for entry in owners or entries:
        entry[name] = value


def _is_benchmark_key(name: str, model_kind: type) -> bool:
    """A key that both have, such as `revision`, is the model's."""
    return name not in {"backend", *field_names(model_kind)} and name in SECTIONS["benchmarks"].fields()


@contextlib.contextmanager
def key_in_environment(api_key: str | None) -> Iterator[dict[str, str]]:
    """Give the model's `api_key_env`, since its entry is stored. Threads get a variable each."""
    if not api_key:
        yield {}
        return
    names = (f"{_KEY_VARIABLE}_{number}" if number else _KEY_VARIABLE for number in itertools.count())
    with _ENVIRONMENT_LOCK:
        name = next(name for name in names if name not in os.environ)
        os.environ[name] = api_key
    try:
        yield {"api_key_env": name}
    finally:
        del os.environ[name]


def _cache_of(project: Path) -> str:
    """`cache` is the only key that is taken from the folder's config, and only if that is refeval's."""
    with contextlib.suppress(UserError, OSError):
        stated = {
            str(key).lower(): value for key, value in ConfigFile(project / DEFAULT_CONFIG).values.items()
        }
        if {"models", "benchmarks"} <= stated.keys() and isinstance(stated.get("cache"), str):
            return str(Path(stated["cache"]).expanduser())
    return Settings.cache


def run_config(values: dict[str, Any], project: Path, *, dry_run: bool) -> Result | Estimate:
    values |= {"cache": _cache_of(project), "shards": 1}  # one process sends all requests
    if project.resolve() != Path.cwd():  # a kept run's paths start at its project
        values["cache"] = str(project.absolute() / values["cache"])
        values["models"] = [m.values() | m.absolute_paths() for m in Config.from_mapping(values).models]
    plan = Plan(Config.from_mapping(values), project=project)  # a mistake is told before anything is written
    if dry_run:
        return estimate_plan(plan)
    with free_results_folder(project) as results:
        plan = Plan(Config.from_mapping(values | {"results": results}), claims_versions=True, project=project)
        try:
            run_plan(plan)
        except OSError as error:
            raise UserError(str(error)) from None
        return warned(load_results(plan.results))


_Datasets = str | Sequence[str | Mapping[str, Any]]


@overload
def evaluate(
    model: str,
    api_url: str | None = ...,
    datasets: _Datasets = ...,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> Estimate: ...
@overload
def evaluate(
    model: str | Callable[..., Any],
    api_url: str | None = ...,
    datasets: _Datasets = ...,
    *,
    dry_run: Literal[False] = ...,
    **options: Any,
) -> Result: ...
@for_python
def evaluate(
    model: str | Callable[..., Any],
    api_url: str | None = None,
    datasets: str | Sequence[str | Mapping[str, Any]] = "refcoco",
    *,
    api_key: str | None = None,
    splits: str | Sequence[str] | None = None,
    task: str | Sequence[str] | None = None,
    limit: float | None = None,
    protocol: str = "standard",
    source: str | Path | None = None,
    images: str | Path | None = None,
    partition: str | None = None,
    seed: int = 0,
    shards: int = 1,
    allow_failed: int = 0,
    work_dir: str | Path = ".",
    eval_mode: str | None = None,
    subset_list: Sequence[str] | None = None,
    dataset_args: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    log_to: str | Sequence[str] | None = None,
    **keys: Any,
) -> Result | Estimate:
    """Evaluate one model in your process, with results and answers under `work_dir`.

    Of a function nothing is stored, unless you give `name` or `log_to`.

    Args:
        model: The served model's name. Or a function `(image, expression)` that returns what
            `Evaluator.update` takes. If its second parameter is named `prompt`, it gets the family's prompt
            and image, as a chat model does. It is also given `task` and `system_prompt` if it has them.
        api_url: An OpenAI-compatible endpoint, such as `http://localhost:8000/v1`.
        datasets: Benchmarks, each a name or an entry as in a config.
        api_key: Passed on in the environment, and written nowhere.
        splits: By default all of each benchmark's.
        task: By default each benchmark's first.
        limit: Samples per split, or a fraction of it.
        protocol: Whose prompts, parser and rules for missing answers apply.
        source: A local file or folder instead of the download.
        images: The images' folder, where the source has none.
        partition: By default the one that papers use, or that the source holds.
        seed: Seeds the draw and the bootstrap.
        shards: Has no effect, since one process sends all requests. To share them out, use `run`.
        allow_failed: How many requests may fail and be scored as wrong.
        work_dir: The project's folder.
        eval_mode: EvalScope's name for `task`.
        subset_list: EvalScope's name for `splits`.
        dataset_args: As EvalScope takes them.
        dry_run: Send nothing, and give an estimate: its `to_dict()` has `requests`, `reused` and `cost`.
        log_to: Send the scores to `mlflow`, `tensorboard` or `wandb`.
        **keys: Any key of the model's entry, such as `name`, `family`, `prompt` or `backend`, or of the
            benchmarks' entries, such as `scorer` or `columns`. One that both have, such as `revision`, is the
            model's; give a benchmark's in its entry in `datasets`.

    Returns:
        The scores of each split and task.

    Raises:
        UserError: for a mistake in the arguments, or a run that fails.
    """
    entries = [
        {"name": dataset} if isinstance(dataset, str) else dict(dataset)
        for dataset in ([datasets] if isinstance(datasets, str) else datasets)
    ]
    for entry in entries:
        if isinstance(entry.get("name"), str):
            entry["name"] = evalscope_names.benchmark_name(entry["name"])
    keys |= evalscope_names.apply_dataset_args(entries, dataset_args or {})
    model_kind = (
        OwnChatModel if callable(model) else SECTIONS["models"].declaration(keys.get("backend", "openai"))
    )
    model_keys = {}
    benchmark_keys: dict[str, Any] = {
        "splits": listed(splits or subset_list or ()),
        "tasks": listed(task or eval_mode or ()),
        "source": source,
        "images": images,
        "partition": partition,
    }
    for name, value in keys.items():
        if _is_benchmark_key(name.lower(), model_kind):
            benchmark_keys[name.lower()] = value
        else:
            model_keys[name] = value
    for name, value in benchmark_keys.items():
        _give_to_benchmarks(entries, name, value)
    benchmarks = list(map(_with_absolute_paths, entries))
    if callable(model):
        if dry_run:
            raise UserError("A function's answers are not stored, so it has no dry run.")
        if api_url or api_key:
            raise UserError("A function has no `api_url`. Name its benchmarks with `datasets=`.")
        keys = {"protocol": protocol, "seed": seed, "limit": limit, "log_to": log_to, **model_keys}
        return evaluate_function(model, benchmarks, keys, allow_failed, Path(work_dir))
    # An ablation must not take the name of the model that it is to be compared with.
    name = f"{model}:{ablation}" if (ablation := model_keys.get("ablation")) else model
    entry = {"name": name, "backend": "openai", "model": model, "api_url": api_url, **model_keys}
    settings = {"protocol": protocol, "seed": seed, "shards": shards, "allow_failed": allow_failed}
    settings |= {"log_to": trackers_from(log_to) or None}
    with key_in_environment(api_key) as key:
        config = {"models": [entry | key], "benchmarks": benchmarks, "limit": limit, **settings}
        return run_config(validated(plain(config)), Path(work_dir), dry_run=dry_run)

"""Running the workflow from Python."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from refeval.api import evalscope_names
from refeval.api.arguments import trackers_from
from refeval.api.plain_values import plain
from refeval.api.results import Result
from refeval.api.running import run_config
from refeval.config.validation import validated
from refeval.core.errors import UserError
from refeval.core.locations import DEFAULT_CONFIG, REPOSITORY
from refeval.download.sources import hub_name
from refeval.files.atomic import write_file

if TYPE_CHECKING:
    from refeval.api.estimating import Estimate

KEY_VARIABLE = "REFEVAL_API_KEY"
_BENCHMARK_KEYS = (
    "label",
    "targets",
    "box_format",
    "normalized",
    "box_scale",
    "columns",
    "question",
    "subset",
    "encoding",
    "reviewed_labels",
    "language",
)


def init(folder: str | Path = ".") -> Path:
    """Write a commented config/config.yaml to start from, and return its path.

    Args:
        folder: The project's folder.
    """
    path = Path(folder) / DEFAULT_CONFIG
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is. Move it away to start anew.")
    write_file(path, (REPOSITORY / "config" / "starter.yaml").read_bytes())
    return path


def _listed(value: str | Sequence[str] | None) -> list[str] | None:
    return [value] if isinstance(value, str) else list(value) if value else None


def _absolute(path: str | Path | None) -> str | None:
    return None if path is None else str(path) if "://" in str(path) else str(Path(path).absolute())


_Datasets = str | Sequence[str | Mapping[str, Any]]


@overload
def evaluate(
    model: str,
    api_url: str | None = ...,
    datasets: _Datasets = ...,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> "Estimate": ...
@overload
def evaluate(
    model: str | Callable[..., Any],
    api_url: str | None = ...,
    datasets: _Datasets = ...,
    *,
    dry_run: Literal[False] = ...,
    **options: Any,
) -> Result: ...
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
    **model_keys: Any,
) -> "Result | Estimate":
    """Evaluate one model through the workflow, with results and answers under `work_dir`.

    A function is evaluated in your process instead, and nothing is stored unless you give `name` or `log_to`.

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
        shards: Jobs that share the requests.
        allow_failed: How many requests may fail and be scored as wrong.
        work_dir: The project's folder.
        eval_mode: EvalScope's name for `task`.
        subset_list: EvalScope's name for `splits`.
        dataset_args: As EvalScope takes them.
        dry_run: Send nothing, and give an estimate: its `to_dict()` has `requests`, `reused` and `cost`.
        log_to: Send the scores to `mlflow`, `tensorboard` or `wandb`.
        **model_keys: Keys of the model's entry, such as `name`, `family`, `concurrency` or `backend`.
            A custom benchmark's keys, such as `columns` and `box_format`, go to its entry.

    Returns:
        The scores of each split and task.

    Raises:
        UserError: for a mistake in the arguments, or a run that fails.
    """
    shared = {
        "splits": _listed(splits or subset_list),
        "tasks": _listed(task or eval_mode),
        "source": source,
        "images": images,
        "partition": partition,
        **{key: model_keys.pop(key) for key in _BENCHMARK_KEYS if key in model_keys},
    }
    benchmarks = []
    entries = [
        {"name": dataset} if isinstance(dataset, str) else dict(dataset)
        for dataset in ([datasets] if isinstance(datasets, str) else datasets)
    ]
    model_keys |= evalscope_names.apply_dataset_args(entries, dataset_args or {})
    for own in entries:
        entry: dict[str, Any] = {**own, **{key: value for key, value in shared.items() if value}}
        is_on_hub = isinstance(entry.get("source"), str) and hub_name(entry["source"])
        paths = ("images",) if is_on_hub else ("source", "images")
        benchmarks.append(entry | {key: _absolute(entry.get(key)) for key in paths})
    if callable(model):
        from refeval.api.functions import evaluate_function

        if dry_run:
            raise UserError("A function's answers are not stored, so it has no dry run.")
        if api_url or api_key:
            raise UserError("A function has no `api_url`. Name its benchmarks with `datasets=`.")
        keys = {"protocol": protocol, "seed": seed, "limit": limit, "log_to": log_to, **model_keys}
        return evaluate_function(model, benchmarks, keys, allow_failed, Path(work_dir))
    entry = {"name": model, "backend": "openai", "model": model, "api_url": api_url, **model_keys}
    entry |= {"api_key_env": KEY_VARIABLE} if api_key else {}
    settings = {"protocol": protocol, "seed": seed, "shards": shards, "allow_failed": allow_failed}
    settings |= {"log_to": trackers_from(log_to) or None}
    values = validated(plain({"models": [entry], "benchmarks": benchmarks, "limit": limit, **settings}))
    # The API key goes in the environment, since the config is written to disk.
    return run_config(values, Path(work_dir), {KEY_VARIABLE: api_key} if api_key else {}, dry_run=dry_run)

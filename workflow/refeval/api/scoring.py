"""Scoring predictions that were made elsewhere, with no model and no Snakemake."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.api import arguments
from refeval.api.evalscope_names import benchmark_name
from refeval.api.evaluator import Evaluator
from refeval.api.inputs import given_predictions
from refeval.api.results import Result
from refeval.backends.base import Backend
from refeval.benchmarks import BENCHMARKS
from refeval.benchmarks.split import Split
from refeval.config.entries import Settings
from refeval.core.advice import for_python
from refeval.core.errors import UserError, check_choice
from refeval.core.protocols import PROTOCOLS
from refeval.importers.predictions import PredictionRows, implied_settings, splits_named


def _only_split(splits: Sequence[Split], rows: PredictionRows, encoding: str | None) -> Split:
    """Splits may share their ids, so a wrong guess would give a score."""
    named = splits if len(splits) == 1 else splits_named(rows, splits, encoding)
    if len(named) != 1:
        raise UserError(
            f"{splits[0].entry.name} has the splits {', '.join(each.name for each in splits)}. "
            "Say which one the predictions are for with `split`."
        )
    return named[0]


@for_python
def score(
    benchmark: str,
    predictions: Any,
    *,
    split: str | None = None,
    task: str | None = None,
    family: str | Mapping[str, Any] | None = None,
    read_as: str | Mapping[str, Any] | None = None,
    protocol: str = "standard",
    only_predicted: bool = False,
    source: str | Path | None = None,
    images: str | Path | None = None,
    partition: str | None = None,
    min_score: float | None = None,
    seed: int = 0,
    cache: str | Path | None = None,
    name: str | None = None,
    series: str | None = None,
    version: str | int | None = None,
    log_to: str | Sequence[str] | None = None,
    project: str | Path = ".",
    **benchmark_keys: Any,
) -> Result:
    """Score predictions that were made elsewhere. Only with `name` or `log_to` is anything kept.

    Args:
        benchmark: A benchmark's name, or `custom` with a `source`.
        predictions: A file: ours, an official one, or another tool's log. Or such a file's rows, as a list
            of dicts or a DataFrame. Or answers as `Evaluator.update` takes them: a dict by id, or a list
            with one for each sample, in order.
        split: Needed where there are several, unless the rows' `split` or the file's name says which.
        task: By default the benchmark's first.
        family: How raw answers write coordinates: a name, or a mapping of `base` and fields to override.
        read_as: The same, but it also converts predictions that are given as boxes or points.
        protocol: Whose parser and rules for missing answers apply.
        only_predicted: Leave out the samples that have no prediction, and mark the scores as partial.
        source: A local file or folder instead of the download.
        images: The images' folder, where the source has none and states no sizes.
        partition: By default the one that papers use, or that the source holds.
        min_score: Where any number of targets may be right, boxes under this confidence are dropped.
        seed: Seeds the bootstrap.
        cache: The folder for downloads, by default the project's `resources`.
        name: Keep the run under this name, for `table`, `compare` and `view`.
        series: For a kept run, the training run that the model is a checkpoint of.
        version: Its step in the series.
        log_to: Send the scores to `mlflow`, `tensorboard` or `wandb`. The run is kept, by default under
            the file's name.
        project: The folder that keeps the run.
        **benchmark_keys: Further keys of the benchmark's entry, such as `box_format`, `normalized` and
            `columns`, and `limit`. `encoding` applies to the predictions' file too.

    Returns:
        The scores, with each sample's values.

    Raises:
        UserError: For a mistake in the arguments or the files.
    """
    benchmark = benchmark_name(benchmark)
    check_choice("benchmark", benchmark, BENCHMARKS)
    is_kept = bool(arguments.trackers_from(log_to)) or name is not None
    if not is_kept and (series or version is not None):
        raise UserError("`series` and `version` are for a kept run. Give it a `name`.")
    given = given_predictions(predictions)
    file = given.rows if isinstance(given.rows, Path) else None
    implied = implied_settings(given.rows, benchmark_keys.get("encoding"))
    if PROTOCOLS[arguments.settings_from({"protocol": protocol}).protocol].follows_tool:
        read_as = read_as or family  # the tool has its own parser, so a family can only mean "read it so"
    else:
        family, task = family or implied.family, task or implied.task
    if not (source or partition) and implied.is_tool_log:
        partition = BENCHMARKS[benchmark].tool_partition
    cache = cache or Path(project, Settings.cache)
    keys = {"protocol": protocol, "seed": seed, "cache": cache, "partition": partition}
    keys |= {"source": source or None, "images": images or None, **benchmark_keys}
    splits = arguments.splits_from(arguments.one_split_entry(benchmark, split, task), keys)
    chosen = _only_split(splits, given.rows, benchmark_keys.get("encoding"))

    named_as = {"name": (file.stem if file else "predictions") if name is None else name}
    model_keys = {"family": family, "read_as": read_as, "min_score": min_score}
    model, _ = arguments.model_from(Backend, named_as | model_keys | {"series": series, "version": version})
    evaluator = Evaluator._of(model, chosen)
    evaluator.update_all(given)
    if not is_kept:
        return evaluator.compute(only_predicted)
    return evaluator.keep(model.name, only_predicted=only_predicted, log_to=log_to, project=project)

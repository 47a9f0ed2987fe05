"""MLflow, at MLFLOW_TRACKING_URI or in its own default store."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

from refeval.core.digests import digest_of
from refeval.reports.trackers import Curves

# MLflow's own would wait for many minutes on a server that is down.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
_RUN_TAG = "refeval.run"


def _key(parts: Iterable[str]) -> str:
    """In the characters that MLflow allows, with refcoco+ still apart from refcoco."""
    spelled = (part.replace("@", "_at_").replace("+", "_plus") for part in parts)
    return "/".join(re.sub(r"[^\w. -]|^\.", "_", part) for part in spelled)


def _experiment(client: Any) -> str:
    if chosen := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return chosen
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "refeval"
    found = client.get_experiment_by_name(name)
    return str(found.experiment_id if found else client.create_experiment(name))


def _run(client: Any, experiment: str, name: str) -> Any:
    mark = digest_of(name, 16)  # a name may hold what a filter cannot, and users rename runs
    found = client.search_runs([experiment], f"tags.`{_RUN_TAG}` = '{mark}'", max_results=1)
    return found[0] if found else client.create_run(experiment, tags={_RUN_TAG: mark}, run_name=name)


def send(all_curves: Sequence[Curves]) -> None:
    os.environ.update(_DEFAULTS | dict(os.environ))
    from mlflow import MlflowClient
    from mlflow.entities import Metric, RunTag

    client = MlflowClient()
    experiment = _experiment(client)
    for curves in all_curves:
        run = _run(client, experiment, curves.name)
        run_id, now = run.info.run_id, int(time.time() * 1000)
        points = {(_key((*point.place, point.metric)), point.step): point for point in curves.points}
        logged = {
            (key, metric.step): metric.value
            for key in {key for key, _ in points}.intersection(run.data.metrics)
            for metric in sorted(client.get_metric_history(run_id, key), key=lambda each: each.timestamp)
        }
        if new := {where: point for where, point in points.items() if logged.get(where) != point.value}:
            metrics = [Metric(key, point.value, now, step) for (key, step), point in new.items()]
            signatures = {_key((*point.place, "signature")): point.signature for point in new.values()}
            client.log_batch(run_id, metrics, tags=[RunTag(*pair) for pair in signatures.items()])
            client.set_terminated(run_id)

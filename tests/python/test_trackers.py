"""`log_to`, read back through each tracker's own client. All of them are local."""

import json
import socket
from importlib.util import find_spec
from pathlib import Path

import pytest

import refeval
from refeval.cli import main
from refeval.reports import tracking
from refeval.store.query import all_runs
from support.needs import need
from support.sources import write

KEY = "custom/test/bbox_rec/ACC@0.5"
HITS = {1000: 6, 500: 3, 10_000: 9}  # of 12, by step; the checkpoints end out of order
CURVE = [(500, 0.25), (1000, 0.5), (10_000, 0.75)]


@pytest.fixture(autouse=True)
def local_trackers(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name in (
        "MLFLOW_EXPERIMENT_ID",
        "MLFLOW_EXPERIMENT_NAME",
        "TENSORBOARD_LOGGING_DIR",
        "WANDB_API_KEY",
    ):
        monkeypatch.delenv(name, raising=False)
    variables = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{project / 'mlflow.db'}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **dict.fromkeys(("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"), str(project.folder)),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    project.environment |= variables


@pytest.fixture
def checkpoint(toy):
    samples = refeval.Evaluator("custom", source=toy["source"]).samples

    def score(step, *flags, hits=None):
        rows = [{"id": sample.id, "boxes": sample.boxes} for sample in samples[: hits or HITS[step]]]
        if "--only-predicted" not in flags:
            rows += [{"id": sample.id, "boxes": []} for sample in samples[len(rows) :]]
        data = ["--benchmark", "custom", "--source", toy["source"]]
        place = ["--series", "grpo", "--version", f"step-{step}"]
        file = write(Path(f"step-{step}.jsonl"), rows)
        assert main(["score", *data, "--predictions", str(file), *place, *flags]) == 0

    return score


def from_tensorboard(name="grpo", key=KEY):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(f"tensorboard/{name}").Reload()
    return sorted((event.step, event.value) for event in events.Scalars(key))


def from_mlflow():
    from mlflow import MlflowClient

    client = MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("refeval").experiment_id])
    assert (run.info.run_name, run.info.status) == ("grpo", "FINISHED")
    assert run.data.tags["custom/test/bbox_rec/signature"].startswith("benchmark:custom|")
    history = client.get_metric_history(run.info.run_id, KEY.replace("@", "_at_"))
    return sorted((metric.step, metric.value) for metric in history)


def from_wandb():
    """An offline run is a log of records, each in a header of 7 bytes; small ones are never split."""
    from wandb.proto.wandb_internal_pb2 import Record

    files, points = list(Path("wandb").glob("offline-run-*/*.wandb")), []
    assert len({file.name for file in files}) == 1  # one run's id
    for file in files:
        content, start = file.read_bytes(), 7
        while start < len(content):
            end = start + 7 + int.from_bytes(content[start + 4 : start + 6], "little")
            items = Record.FromString(content[start + 7 : end]).history.item
            if row := {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}:
                points.append((row["checkpoint_step"], row[KEY]))
            start = end
    return sorted(points)


@pytest.mark.parametrize(
    ("tracker", "read"),
    [
        ("tensorboard", from_tensorboard),
        pytest.param("mlflow", from_mlflow, marks=pytest.mark.slow),
        pytest.param("wandb", from_wandb, marks=pytest.mark.slow),
    ],
)
def test_three_checkpoints_are_read_back_once_each(checkpoint, caplog, tracker, read):
    need(find_spec(tracker), f"refeval's `{tracker}` extra")
    for step in (*HITS, 500):
        checkpoint(step, "--log-to", tracker)
    assert "Warning" not in caplog.text
    assert read() == CURVE


def test_a_tracker_that_fails_loses_nothing_and_catches_up(checkpoint, caplog):
    need(find_spec("tensorboard"), "refeval's `tensorboard` extra")
    Path("tensorboard").write_text("a file, where the folder should be")
    checkpoint(500, "--log-to", "tensorboard")
    assert "The scores did not reach tensorboard: NotADirectoryError" in caplog.text
    assert [run.result.model for run in all_runs()] == ["step-500"]
    Path("tensorboard").unlink()
    checkpoint(1000, "--log-to", "tensorboard")
    assert from_tensorboard() == CURVE[:2]


@pytest.mark.slow
def test_a_server_that_is_down_or_silent_gives_a_warning(checkpoint, caplog, monkeypatch):
    need(find_spec("mlflow"), "refeval's `mlflow` extra")
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{own.getsockname()[1]}")
        checkpoint(500, "--log-to", "mlflow")
        assert "did not reach mlflow: MlflowException" in caplog.text
        assert "hunter2" not in caplog.text
        own.listen()
        monkeypatch.setattr(tracking, "PATIENCE", 3)
        checkpoint(1000, "--log-to", "mlflow")
        assert "it took over 3 seconds" in caplog.text
    assert len(all_runs()) == 2


@pytest.mark.slow
def test_the_workflow_logs_tries_again_and_then_rests(project, toy):
    need(find_spec("tensorboard"), "refeval's `tensorboard` extra")
    model = {"name": "floor", "backend": "baseline", "series": "grpo", "version": 500}
    project.configure([model], [toy], log_to="tensorboard")
    Path("tensorboard").touch()
    assert "Warning: The scores did not reach tensorboard" in project.snakemake().stderr
    Path("tensorboard").unlink()
    assert "did not reach" not in project.snakemake().stderr
    assert "Nothing to be done" in project.snakemake().output

    project.configure([model | {"version": 700}], [toy], log_to="tensorboard").snakemake()
    flags = ["--backend", "baseline", "--series", "grpo", "--version", 900, "--log-to", "tensorboard"]
    project.refeval(
        "eval", "--model", "whole-image", "--datasets", "custom", "--source", toy["source"], *flags
    )
    value = pytest.approx(project.scores()["IoU"])
    assert from_tensorboard(key="custom/test/bbox_rec/IoU") == [(500, value), (700, value), (900, value)]


def test_a_missing_client_is_named(checkpoint, project):
    (project / "sitecustomize.py").write_text("import sys\nsys.modules['wandb'] = None\n")
    checkpoint(500, "--name", "kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(project.folder))
        (warning,) = tracking.log_runs(all_runs(), ["wandb"])
    assert "Install refeval's `wandb` extra" in warning


def test_scores_that_cannot_be_compared_share_no_curve(checkpoint, toy):
    checkpoint(500, "--name", "a")
    checkpoint(500, "--name", "a", hits=4)  # scored again, from other answers
    checkpoint(1000, "--name", "b", "--only-predicted", "--protocol", "official")
    refeval.score(
        "custom", "step-500.jsonl", source=toy["source"], name="last", series="grpo", version="final"
    )
    runs = sorted(all_runs(), key=lambda run: run.record.finished)
    points = [(c.name, p.key, p.step, p.value) for c in tracking.curves_of(runs) for p in c.points]
    assert [point for point in points if point[1].endswith("ACC@0.5")] == [
        ("grpo", KEY, 500, 4 / 12),
        ("grpo", "custom/test-partial-6/bbox_rec-official/ACC@0.5", 1000, 1),
        ("last", KEY, 0, 4 / 12),
    ]


def validate(source, step, hits, share=slice(None)):
    evaluator = refeval.Evaluator("custom", source=source)
    for number, sample in enumerate(evaluator.samples[share]):
        evaluator.update(sample, sample.boxes if number < hits else [])
    evaluator.keep(f"step-{step}", series="grpo", version=step, log_to="tensorboard")


def four_rows(path, expression):
    row = {"image": "a.png", "expression": expression, "width": 99, "height": 99, "box": [9, 9, 50, 50]}
    return write(Path(path), [row | {"id": number} for number in range(4)])


def test_two_data_sets_have_a_curve_each():
    need(find_spec("tensorboard"), "refeval's `tensorboard` extra")
    shelves, streets = four_rows("shelves.jsonl", "a tin"), four_rows("streets.jsonl", "a car")
    validate(shelves, 1, 3)
    validate(streets, 1, 1)
    validate(streets, 2, 2)  # the order does not matter
    validate(shelves, 2, 4)
    validate(four_rows("streets.jsonl", "a bus"), 3, 0)  # other data in the same file
    assert from_tensorboard() == [(1, 0.75), (2, 1)]
    assert from_tensorboard(key=KEY.replace("custom", "streets")) == [(1, 0.25), (2, 0.5)]


def test_one_ranks_share_is_not_sent_as_the_split():
    need(find_spec("tensorboard"), "refeval's `tensorboard` extra")
    source = four_rows("shelves.jsonl", "a tin")
    validate(source, 1, 4)
    validate(source, 2, 4, share=slice(1))
    assert from_tensorboard() == [(1, 1)]
    assert from_tensorboard(key=KEY.replace("test", "test-incomplete")) == [(2, 0.25)]


def test_a_note_is_sent_with_the_steps_that_have_it():
    evaluator = refeval.Evaluator(
        "custom", source=four_rows("shelves.jsonl", "a tin"), family="generic-pixel"
    )
    for step, finish_reason in enumerate(["length", "stop"]):
        for sample in evaluator.samples:
            evaluator.update(sample, "Maybe it is [9, 9, 50, 50].", finish_reason=finish_reason)
        evaluator.keep(f"step-{step}", series="grpo", version=step)
    (curves,) = tracking.curves_of(all_runs())
    assert [(p.step, p.value) for p in curves.points if p.metric == "note-cut-off"] == [(0, 1), (1, 0)]


def test_an_unknown_tracker_is_refused_before_any_work():
    with pytest.raises(refeval.UserError, match="Did you mean 'tensorboard'"):
        refeval.score("refcoco", "gone.jsonl", log_to="tensorbord")

import dataclasses
import shutil
from pathlib import Path

import pytest

from refeval.reports import history
from refeval.store.query import all_runs
from support.kept import eight_splits, keep_run, right_when


def checkpoint(version, split, count=20):
    return keep_run(version, split, right_when(lambda n: n < count), series="ours", version=version)


def rows_of(charts):
    return [dict(zip(history.COLUMNS, row, strict=True)) for row in history.rows(charts)]


@pytest.mark.parametrize(
    ("labels", "steps"),
    [
        (["step-500", "1000", "10k", "step_1.5M", "20,000"], [500, 1000, 10_000, 1_500_000, 20_000]),
        (["checkpoint-0100", "checkpoint-90"], [100, 90]),
        (["epoch 0.5", "epoch 2"], [0.5, 2]),
        (["v1.9", "v1.10"], []),
        (["step-500", "final"], []),
        (["epoch-1", "step-500"], []),
        (["2026-03-01", "2026-04-01"], []),
    ],
)
def test_which_versions_are_steps(labels, steps):
    assert list(history.steps_of(labels).values()) == steps


def test_steps_lie_on_the_axis_by_their_numbers_and_are_a_column(forty, here):
    runs = [checkpoint(version, forty(), n) for n, version in enumerate(("10k", "step-500", "1000"), 1)]
    history.remember(runs, here / "history")
    (chart,) = history.charts(here / "history")
    assert chart.places == {"step-500": 500, "1000": 1000, "10k": 10_000}
    rows = [row for row in rows_of([chart]) if row["metric"] == "ACC@0.5"]
    assert [(row["step"], row["value"]) for row in rows] == [("500", 0.05), ("1000", 0.075), ("10000", 0.025)]
    assert "IoU" in {row["metric"] for row in rows_of([chart])}


def test_the_average_has_a_chart_of_its_own(here):
    runs = [checkpoint("500", split, n) for n, split in enumerate(eight_splits(here / "data", images=10))]
    history.remember(runs, here / "history")
    (average,) = [row for row in rows_of(history.charts(here / "history")) if row["split"] == "average"]
    assert average["ci_low"] < average["value"] == pytest.approx(0.35)
    history.forget(runs[:1], here / "history")
    assert len(history.charts(here / "history")) == 7


def test_a_folder_that_cannot_be_written_loses_no_point_of_this_run(forty, here, caplog):
    (here / "answers").touch()  # a mode would not stop root
    runs = [checkpoint("500", forty())]
    history.remember(runs, here / "answers/history")
    assert "cannot be written" in caplog.text
    assert [chart.labels for chart in history.charts(here / "answers/history", runs)] == [["500"]]


def test_the_first_releases_versions_get_rows(here):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/answers/history", here / "history")
    (row,) = rows_of(history.charts(here / "history"))
    assert [row[key] for key in ("series", "benchmark", "split", "value")] == ["ours", "custom", "test", 1]


def test_a_version_has_the_score_of_its_kept_run_and_the_folder_only_fills_gaps(forty, here):
    gone, outdated = checkpoint("100", forty(), 4), checkpoint("200", forty(), 8)
    history.remember([gone, outdated], here / "history")
    kept = [checkpoint("200", forty(), 12), checkpoint("300", forty(), 16)]
    (chart,) = history.charts(here / "history", kept[1:], kept)
    assert [version.score.value for version in chart.series["ours"]] == [0.1, 0.3, 0.4]


def test_a_superseded_trial_is_no_part_of_the_average(here):
    splits = eight_splits(here / "data", images=10)
    checkpoint("500", dataclasses.replace(splits[0], limit=2), 0)
    for split in splits:
        checkpoint("500", split, 5)
    rows = rows_of(history.charts(here / "history", kept=all_runs()))
    assert [(row["n"], row["value"]) for row in rows if row["split"] == "average"] == [(80, 0.5)]


WORDS = ["base", "step-2000", "step-500", "final"]


def test_versions_that_are_no_numbers_keep_the_order_in_which_they_were_run(forty, here):
    for version in WORDS:
        history.remember([checkpoint(version, forty())], here / "history")
    history.remember([checkpoint("base", forty(), 21)], here / "history")  # run again, with another score
    for charts in (history.charts(here / "history"), history.charts(here / "none", kept=all_runs())):
        assert [row["version"] for row in rows_of(charts) if row["metric"] == "IoU"] == WORDS


def test_the_configs_order_counts_for_more_than_when_each_job_ended(forty, here):
    runs = {version: checkpoint(version, forty()) for version in sorted(WORDS)}
    history.remember([runs["final"]], here / "history")
    history.remember([runs[version] for version in WORDS], here / "history")
    history.remember([checkpoint("later", forty())], here / "history")
    assert history.charts(here / "history")[0].labels == [*WORDS, "later"]


def test_each_series_runs_forward_on_a_shared_axis(forty, here):
    for series, versions in (("a", ["base", "final"]), ("b", ["base", "middle", "final"])):
        for version in versions:
            keep_run(series + version, forty(), right_when(bool), series=series, version=version)
    assert history.charts(here / "none", kept=all_runs())[0].labels == ["base", "middle", "final"]

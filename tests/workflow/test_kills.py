"""Runs that are killed or interrupted, and then go on."""

import os
import random
import signal
import subprocess
import threading
import time

import pytest

from support.project import REFEVAL, Project
from support.toy import sloppy_reply, toy_benchmark

CONCURRENCY = 4
REQUESTS = 60


def configured(folder, server):
    project = Project(folder)
    return project.configure([server.entry(concurrency=CONCURRENCY)], [toy_benchmark(project, 12, 5)])


def start(project, *arguments):
    return subprocess.Popen(
        [*REFEVAL, *arguments],
        cwd=project.folder,
        env=project.environment,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a shell's background job ignores it
    )


def signal_at_request(project, server, number, kill, arguments=("run",)):
    """Run until the server gets that request, and call `kill` with the process before it is answered."""
    reached, killed = threading.Event(), threading.Event()

    def reply(asked):
        if asked.number >= number:
            reached.set()
            killed.wait(60)
        return sloppy_reply(asked)

    server.reply, server.asked = reply, []
    with start(project, *arguments) as process:
        assert reached.wait(120)
        kill(process)
        process.wait(120)
    killed.set()


def kill_group(process):
    os.killpg(process.pid, signal.SIGKILL)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def assert_resumes(project, server, expected):
    if any((project / ".snakemake/locks").glob("*")):
        project.refeval("run", "--unlock")
    project.refeval("run")
    assert (project / "results/scores.csv").read_bytes() == expected
    assert REQUESTS <= len(server.asked) <= REQUESTS + CONCURRENCY


def undisturbed(folder, server):
    """The scores of a run that nothing stops, and how long it takes."""
    project, started, server.reply = configured(folder, server), time.monotonic(), sloppy_reply
    project.refeval("run")
    return (project / "results/scores.csv").read_bytes(), time.monotonic() - started


def test_ctrl_c_and_kills_lose_only_the_requests_in_flight(server, tmp_path):
    expected, _ = undisturbed(tmp_path / "undisturbed", server)

    project = configured(tmp_path / "interrupted", server)
    signal_at_request(project, server, 25, press_ctrl_c)
    assert_resumes(project, server, expected)

    project = configured(tmp_path / "killed", server)
    signal_at_request(project, server, 25, kill_group)
    assert "`refeval run --unlock`" in project.refeval("run", fails=True).output
    assert_resumes(project, server, expected)

    # Snakemake alone is killed, and its job goes on asking while the next run starts.
    project = configured(tmp_path / "orphaned", server)
    signal_at_request(project, server, 25, subprocess.Popen.kill)
    assert_resumes(project, server, expected)


def test_ctrl_c_in_eval_leaves_no_lock(project, server, toy):
    arguments = ["eval", "--model", "m", "--api-url", server.url, "--datasets", "custom"]
    signal_at_request(project, server, 5, press_ctrl_c, [*arguments, "--source", toy["source"]])
    assert list(project.folder.glob(".snakemake/locks/*")) == []
    assert list(project.folder.glob("answers/*/*.jsonl"))


@pytest.mark.slow
def test_runs_killed_at_20_random_moments_resume_to_the_same_scores(server, tmp_path):
    expected, seconds = undisturbed(tmp_path / "undisturbed", server)
    draw = random.Random(0)
    for kill in range(20):
        project = configured(tmp_path / str(kill), server)
        if kill % 2:  # asking is a small part of so short a run, so every other kill falls in it
            signal_at_request(project, server, draw.randrange(REQUESTS), kill_group)
        else:
            server.reply, server.asked = sloppy_reply, []
            with start(project, "run") as process:
                time.sleep(draw.uniform(0.15, 0.9) * seconds)
                kill_group(process)
        assert_resumes(project, server, expected)

"""Runs that are killed or interrupted, and then go on."""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from support.project import REFEVAL, SNAKEMAKE, Project
from support.toy import sloppy_reply, toy_benchmark

CONCURRENCY = 4
REQUESTS = 60
KILLS = int(os.environ.get("REFEVAL_KILLS", "8"))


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


def terminate_group(process):
    """As Slurm ends a job."""
    os.killpg(process.pid, signal.SIGTERM)


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_resumes(project, server, expected):
    project.refeval("run")
    assert (project / "results/scores.csv").read_bytes() == expected
    assert REQUESTS <= len(server.asked) <= REQUESTS + CONCURRENCY


def undisturbed(folder, server):
    """The scores of a run that nothing stops, and how long it takes."""
    project, started, server.reply = configured(folder, server), time.monotonic(), sloppy_reply
    project.refeval("run")
    return (project / "results/scores.csv").read_bytes(), time.monotonic() - started


@pytest.mark.slow
def test_ctrl_c_and_kills_lose_only_the_requests_in_flight(server, tmp_path):
    expected, _ = undisturbed(tmp_path / "undisturbed", server)

    project = configured(tmp_path / "interrupted", server)
    signal_at_request(project, server, 25, press_ctrl_c)
    assert_resumes(project, server, expected)

    project = configured(tmp_path / "killed", server)
    signal_at_request(project, server, 25, kill_group)
    assert_resumes(project, server, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [SNAKEMAKE, [sys.executable, "-c", "import refeval; refeval.run()"]],
    ids=["snakemake", "python"],
)
def test_the_jobs_of_a_killed_command_stop_paying_and_it_goes_on(server, tmp_path, command):
    project, reached, ended = configured(tmp_path, server), threading.Event(), threading.Event()

    def reply(asked):
        if asked.number >= 25:
            reached.set()
            ended.wait(60)
        return sloppy_reply(asked)

    server.reply = reply
    with subprocess.Popen(command, cwd=project.folder, env=project.environment) as process:
        assert reached.wait(120)
        started = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    deadline = time.monotonic() + 20
    while (alive := list(filter(is_running, started))) and time.monotonic() < deadline:
        time.sleep(0.05)
    ended.set()
    assert (alive, len(server.asked) <= 25 + CONCURRENCY) == ([], True)

    project.command(*command)
    assert len(server.asked) <= REQUESTS + CONCURRENCY
    assert (project / "results/scores.csv").exists()


@pytest.mark.slow
def test_the_same_command_makes_a_damaged_run_again(project, server, toy):
    project.configure([server.entry(family="generic-unit")], [toy]).snakemake()
    (path,) = project.folder.glob("kept-runs/runs/*/*/answers.parquet")
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    project.snakemake()
    assert path.read_bytes() == whole


def test_ctrl_c_in_eval_leaves_no_lock(project, server, toy):
    arguments = ["eval", "--model", "m", "--api-url", server.url, "--datasets", "custom"]
    signal_at_request(project, server, 5, press_ctrl_c, [*arguments, "--source", toy["source"]])
    assert list(project.folder.glob(".snakemake/locks/*")) == []
    assert list(project.folder.glob("answers/*/*.jsonl"))


def signal_after(project, server, seconds, kill):
    """Whether the run was still under way, and so was killed."""
    server.reply, server.asked = sloppy_reply, []
    with start(project, "run") as process:
        try:
            assert process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            kill(process)
    return process.returncode != 0


def kill_again_and_again(project, server, draw, seconds):
    """Up to five times in one project. Gives how often, and the requests that were sent."""
    kills = sent = 0
    while kills < 5:
        kill = draw.choice([kill_group, kill_group, terminate_group, subprocess.Popen.terminate])
        # Sending is a small part of so short a run, so half of the kills aim at it.
        if sent < REQUESTS and draw.random() < 0.5:
            signal_at_request(project, server, draw.randrange(REQUESTS - sent), kill)
        elif not signal_after(project, server, draw.uniform(0.1, 0.6) * seconds, kill):
            return kills, sent + len(server.asked)
        kills, sent = kills + 1, sent + len(server.asked)
    return kills, sent


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", [0, 1000])  # two halves, for two cores
def test_runs_killed_at_random_moments_resume_to_the_same_scores(server, tmp_path, first_seed):
    expected, seconds = undisturbed(tmp_path / "undisturbed", server)
    seeds, done = itertools.count(first_seed), 0
    while done < KILLS / 2:
        seed = next(seeds)
        project = configured(tmp_path / str(seed), server)
        kills, sent = kill_again_and_again(project, server, random.Random(seed), seconds)
        server.reply, server.asked = sloppy_reply, []
        project.refeval("run")
        assert (project / "results/scores.csv").read_bytes() == expected, seed
        assert REQUESTS <= sent + len(server.asked) <= REQUESTS + kills * CONCURRENCY, seed
        done += kills


@pytest.mark.slow
def test_a_zoomed_run_killed_at_random_moments_repeats_only_what_was_in_flight(server, tmp_path):
    arguments = ["eval", "--model", "m", "--api-url", server.url, "--family", "generic-unit", "--zoom", "0.5"]
    arguments += ["--spot-check", "0", "--concurrency", str(CONCURRENCY)]
    arguments += ["--datasets", "custom", "--source", "toy/test.jsonl"]
    whole, killed = (configured(tmp_path / name, server) for name in ("whole", "killed"))
    server.reply = sloppy_reply
    whole.refeval(*arguments)
    assert len(server.asked) == 2 * REQUESTS

    draw, sent, kills = random.Random(0), 0, 4
    for _ in range(kills):
        signal_at_request(killed, server, draw.randrange(15, 30), kill_group, arguments)
        sent += len(server.asked)
    server.reply, server.asked = sloppy_reply, []
    killed.refeval(*arguments)
    assert (killed / "results/scores.csv").read_bytes() == (whole / "results/scores.csv").read_bytes()
    assert 2 * REQUESTS <= sent + len(server.asked) <= 2 * REQUESTS + kills * CONCURRENCY

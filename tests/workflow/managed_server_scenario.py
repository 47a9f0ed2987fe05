"""Run by test_slurm.py beside a Slurm cluster: SmolVLM behind `serve: transformers`."""

import csv
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from slurm_scenario import FOR_THIS_CLUSTER

from support.project import Project
from support.toy import toy_benchmark


def servers_of(checkpoint):
    processes = psutil.process_iter(["cmdline"])
    return [p for p in processes if {"serve", checkpoint} <= set(p.info["cmdline"] or ())]


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def main(folder, checkpoint):
    project = Project(folder)
    model = {
        "name": "smol",
        "backend": "openai",
        "model": checkpoint,
        "serve": {"engine": "transformers", "args": ["--dtype", "float32"]},
        "family": "generic-unit",
        "device": "cpu",
        "generation": {"max_tokens": 6},
    }
    project.configure([model], [toy_benchmark(project, 2)], limit=2)
    on_slurm = ["run", "--workflow-profile", "slurm", *FOR_THIS_CLUSTER, "--retries", "0"]

    def starts():
        return len(list((project / "results/logs").rglob("server-*.log")))

    with ThreadPoolExecutor() as pool:
        killed = pool.submit(project.refeval, *on_slurm, fails=True)
        servers = wait_for(lambda: servers_of(checkpoint) or killed.done())
        assert not killed.done(), killed.result().output
        job = min(servers, key=psutil.Process.create_time).parent()
        assert "SLURM_JOB_ID" in job.environ()
        job.send_signal(signal.SIGKILL)
        killed.result()
    wait_for(lambda: not servers_of(checkpoint))

    assert "has been submitted" in project.refeval(*on_slurm).output
    with (project / "results/exports/samples.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["answer"]) and int(row["prompt_tokens"]) > 64 for row in rows] == [True, True]
    assert (starts(), servers_of(checkpoint)) == (2, [])

    assert "0 requests to make" in project.refeval("run", "--forcerun", "ask_local_model").output
    assert starts() == 2


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

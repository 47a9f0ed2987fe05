"""Run by test_slurm.py beside a Slurm cluster, whose network only its own processes can reach."""

import subprocess
import sys
import threading
from pathlib import Path

from support.chat_server import serving
from support.project import Project
from support.toy import sloppy_reply, toy_benchmark

CONCURRENCY = 6
FOR_THIS_CLUSTER = [
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
    *("--set-resources", "ask_local_model:mem_mb=2000"),
]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cancel_an_asking_job():
    running = slurm("squeue", "--noheader", "--states", "RUNNING", "--format", "%i %k").splitlines()
    job = next(line.split()[0] for line in running if "ask_server" in line)
    slurm("scancel", job)
    return job


def main(folder):
    with serving() as server:
        local, cluster = Project(folder / "local"), Project(folder / "cluster")
        for project in (local, cluster):
            (project / "own.py").write_text("def locate(image, expression):\n    return [0, 0, 40, 60]\n")
            models = [
                server.entry(concurrency=CONCURRENCY),
                {"name": "own", "backend": "python", "model": "own:locate"},
            ]
            project.configure(models, [toy_benchmark(project, 24, 5)])
        server.reply = sloppy_reply
        local.refeval("run", "--config", "limit=100")

        cancelled, lock = [], threading.Lock()

        def reply(asked):
            with lock:  # holds every job's requests while one is cancelled
                if asked.number >= 20 and not cancelled:
                    cancelled.append(cancel_an_asking_job())
            return sloppy_reply(asked)

        server.reply, server.asked = reply, []
        output = cluster.refeval(
            "run", "--workflow-profile", "slurm", *FOR_THIS_CLUSTER, "--config", "shards=2", "limit=100"
        ).output
        (folder / "output.txt").write_text(output)

    assert "JobState=CANCELLED" in slurm("scontrol", "show", "job", cancelled[0])
    assert output.count("has been submitted") >= 10 + 1  # the cancelled job twice
    assert 100 <= len(server.asked) <= 100 + CONCURRENCY
    assert (cluster / "results/scores.csv").read_bytes() == (local / "results/scores.csv").read_bytes()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""A user's working folder, in which the real commands run."""

import csv
import json
import os
import subprocess
import sys

from support.needs import CHECKOUT

SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", str(CHECKOUT / "Snakefile"), "--cores", "8"]
REFEVAL = [sys.executable, "-m", "refeval"]


class Project:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.environment = {**os.environ, "PYTHONPATH": str(CHECKOUT / "workflow")}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # every job would compile the library anew
        self.environment["OMP_WAIT_POLICY"] = "PASSIVE"  # tests share cores, where spinning threads crawl

    def __truediv__(self, name):
        return self.folder / name

    def configure(self, models, benchmarks, **settings):
        config = {"models": models, "benchmarks": benchmarks, **settings}
        (self / "config").mkdir(exist_ok=True)
        (self / "config/config.yaml").write_text(json.dumps(config, indent=1, default=str))
        return self

    def command(self, *command, fails=False, stdin=None):
        """Run to the end, and check the exit status. The result's `output` joins stdout and stderr."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        done.output = done.stdout + done.stderr
        assert bool(done.returncode) == fails, done.output[-6000:]
        return done

    def snakemake(self, *arguments, fails=False):
        return self.command(*SNAKEMAKE, *arguments, fails=fails)

    def refeval(self, *arguments, **options):
        return self.command(*REFEVAL, *arguments, **options)

    def scores(self, group="all", **columns):
        """The values in scores.csv by metric, of the one run that these columns pick."""
        with (self / "results/scores.csv").open(encoding="utf-8", newline="") as file:
            rows = [row for row in csv.DictReader(file) if {"group": group, **columns}.items() <= row.items()]
        values = {row["metric"]: float(row["value"]) for row in rows}
        assert rows, f"no score has {columns}"
        assert len(values) == len(rows), f"{columns} picks several runs"
        return values

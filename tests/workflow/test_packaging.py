"""The workflow outside a checkout, and in a checkout with nothing but Snakemake installed."""

import json
import re
import site
import subprocess
import sys
import venv

import pytest

from support.checkpoints import OWL_VIT, SAM_2, SMOL_VLM, folder_of
from support.needs import CHECKOUT


@pytest.mark.slow
def test_the_installed_wheel_runs_the_demo_in_an_empty_folder(project, tmp_path, java):
    for model in (OWL_VIT, SMOL_VLM, SAM_2):
        folder_of(model)
    del project.environment["PYTHONPATH"]
    # Through the source archive, as an index would build it.
    project.command(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", CHECKOUT)
    venv.create(home := tmp_path / "venv", with_pip=True)
    project.command(home / "bin/pip", "install", "--no-deps", *(tmp_path / "dist").glob("*.whl"))
    # The dependencies are borrowed from this environment. Its own refeval comes later on the path.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    output = project.command(home / "bin/refeval", "run", "--cores", "8").output

    (log,) = (project / ".snakemake/log").glob("*.log")
    assert f"Snakefile: {home}" in log.read_text()
    assert re.search("Provided resources: .*local_models", log.read_text())  # from the wheel's profile
    assert len(output.splitlines()) <= 50
    assert "not a benchmark" in output
    assert "not a benchmark" in (project / "results/report.html").read_text()
    for task, metric in (("bbox_rec", "ACC@0.5"), ("mask", "cIoU")):
        found, floor = (project.scores(model=name, task=task)[metric] for name in ("owlvit", "whole-image"))
        assert found > 2 * floor
    assert project.scores(task="bbox")["CIDEr"] > 0
    assert set(json.loads((project / "results/provenance.json").read_text())["weights"]) == {
        OWL_VIT,
        SMOL_VLM,
        SAM_2,
    }
    assert "Nothing to be done" in project.command(home / "bin/refeval", "run").output


def test_the_snakefile_needs_only_what_snakemake_installs(project):
    """As in the workflow catalog's bare clone, and on a host whose jobs run in conda environments."""
    absent = dict.fromkeys(["numpy", "PIL", "msgspec", "aiohttp", "pyarrow", "tqdm"])
    code = f"import sys, snakemake.cli; sys.modules.update({absent}); snakemake.cli.main()"
    command = [sys.executable, "-c", code, "--snakefile", CHECKOUT / "Snakefile", "--dry-run"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=False)
    assert "write_report" in done.stdout, done.stderr

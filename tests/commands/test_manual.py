"""The README's commands and the manual's examples, run as they are written.

Only two things are changed: the server's address is the test server's, and RefCOCO comes from a small
local source. A command that would download a benchmark or submit to a cluster is run with --dry-run.
"""

import re
import shlex
import shutil
import sys
from importlib.util import find_spec

import pytest
from PIL import Image

from refeval.config.loading import load_config
from refeval.core.locations import DEMO_CONFIG
from support import sources
from support.needs import CHECKOUT, need
from support.sources import write

PAGES = [CHECKOUT / "README.md", CHECKOUT / "config/README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
ADDRESS = "http://localhost:8000/v1"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.slow
def test_the_readmes_commands(project, server):
    shutil.copytree(CHECKOUT / "config", project / "config")
    source = sources.lmms_lab(project / "refcoco")
    (project / "photos").mkdir()
    Image.new("RGB", (320, 240)).save(project / "photos/kitchen.jpg")
    (project / "my-data.csv").write_text(*blocks("README.md", "csv"))
    asked = {"role": "user", "content": "this sentence describes:\nitem:10;"}
    logged = {
        "index": 0,
        "messages": [asked],
        "model_output": {"choices": [{"message": {"content": "[6, 20, 69, 68]"}}]},
    }
    write(project / "outputs/predictions/my-model/refcoco_val.jsonl", [logged])

    printed = []
    for program, *words in commands("README.md"):
        words = [server.url if word == ADDRESS else word for word in words]
        if program == "make":  # CI runs `make test`, and test_packaging.py runs the demo
            printed.append(project.command("make", "--directory", CHECKOUT, "--dry-run", *words).stdout)
        elif program == "snakemake":
            printed.append(project.snakemake(*words, "--dry-run").stdout)
        else:
            printed.append(project.refeval(*words, *["--source", source] * ("refcoco" in words)).stdout)

    expected = ["snakemake --cores 8", "pytest", "refcoco val", "download_benchmark"]
    expected += ["val (lmms-lab)", "1 ok", "Custom\nmodel"]
    for words, output in zip(expected, printed, strict=True):
        assert words in output


def test_the_cluster_commands_are_understood(project):
    need(find_spec("snakemake_executor_plugin_slurm"), "refeval's `slurm` extra")
    (project / "my.yaml").write_text(blocks("docs/clusters.md", "yaml")[0] + "benchmarks: [{name: refcoco}]")
    ours = [
        words
        for program, *words in commands("docs/clusters.md")
        if program == "refeval" and "--sdm" not in words
    ]
    assert ["download_" in project.refeval(*words, "--dry-run").stdout for words in ours] == [True] * 2


def test_the_python_example(project, server):
    need(find_spec("skimage"), "refeval's `local` extra")
    (code,) = blocks("docs/runs.md", "python")
    code = code.replace(ADDRESS, server.url) + "assert same.table.equals(table)"
    project.command(sys.executable, "-c", code)
    assert sum("the red rectangle" not in asked.prompt for asked in server.asked) == 10  # beside the probe's


def test_the_example_of_ones_own_function(project):
    (project / "my_model.py").write_text(blocks("docs/models.md", "python")[0])
    image = Image.new("RGB", (40, 30), "white")
    image.paste("black", (5, 6, 20, 25))
    image.save(project / "a.png")
    write(project / "a.jsonl", [{"image": "a.png", "expression": "it", "boxes": [[5, 6, 20, 25]]}])
    config = blocks("docs/models.md", "yaml")[-1] + "benchmarks: [{name: custom, source: a.jsonl}]"
    (project / "mine.yaml").write_text(config)
    project.snakemake("--configfile", "mine.yaml")
    assert project.scores()["IoU"] == 1


@pytest.mark.parametrize("page", ["models", "families", "clusters", "report"])
def test_the_config_examples_load(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_model.py").touch()
    for example in blocks(f"docs/{page}.md", "yaml"):
        (tmp_path / "example.yaml").write_text(example)
        loaded = load_config([DEMO_CONFIG, tmp_path / "example.yaml"], {})
        assert f"name: {loaded['models'][0]['name']}" in example


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

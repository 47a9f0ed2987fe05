"""The schema, the typed entries, config/README.md and the shipped configs agree."""

import re
import runpy
from pathlib import Path

import jsonschema
import pytest
import yaml

from refeval.config.entries import Config
from refeval.config.loading import load_config
from refeval.config.plan import Plan
from refeval.config.schema import config_schema, schema_text
from support.needs import CHECKOUT, TOOLS
from support.own_files import saved

FOLDER = CHECKOUT / "config"
README = (FOLDER / "README.md").read_text("utf-8")
SHIPPED = sorted(path.relative_to(FOLDER).as_posix() for path in FOLDER.rglob("*.yaml"))
TOP = config_schema()
MODEL, BENCHMARK = (TOP["properties"][key]["items"] for key in ("models", "benchmarks"))


def test_the_shipped_schema_is_the_generated_one():
    assert (CHECKOUT / "workflow/schemas/config.schema.yaml").read_text("utf-8") == schema_text(), (
        "make schema"
    )


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_schema_takes_the_shipped_configs(name):
    jsonschema.validate(yaml.safe_load((FOLDER / name).read_bytes()), yaml.safe_load(schema_text()))


def test_the_readmes_tables_are_the_generated_ones():
    assert runpy.run_path(str(TOOLS / "config_reference.py"))["page"]() == README, "run `make docs`"


def test_the_readme_has_every_key():
    keys = [*TOP["properties"], *MODEL["properties"], *BENCHMARK["properties"]]
    assert sorted(re.findall(r"^\| `(\w+)` \|", README, re.M)) == sorted(keys)
    assert "| `concurrency` | `32` | openai | The most requests in flight" in README


def test_the_readme_lists_the_shipped_configs():
    assert (
        sorted(re.findall(r"`((?:papers/)?[\w.+-]+\.yaml)`", README.partition("## Ready configs")[2]))
        == SHIPPED
    )


def test_the_readmes_example_loads():
    example = saved("my.yaml", re.search(r"```yaml\n(.*?)```", README, re.S)[1])
    plan = Plan(Config.from_mapping(load_config([example], {})))
    assert list(map(str, plan.runs)) == [
        f"qwen on refcoco {name} bbox_rec" for name in ("val", "testA", "testB")
    ]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_config_runs_every_model_and_benchmark(name):
    written = yaml.safe_load((FOLDER / name).read_bytes())
    named = [file["path"] for model in written["models"] for file in model.get("files", ())]
    for path in map(Path, [*named, "data/gseval/GroundingSuite-Eval.jsonl"]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    plan = Plan(Config.from_mapping(load_config([FOLDER / name], {})))
    assert [note for note in plan.notes if "runs on the other splits only" not in note] == []
    assert {run.model.name for run in plan.runs} == {model["name"] for model in written["models"]}
    assert {run.split.entry.name for run in plan.runs} == {entry["name"] for entry in written["benchmarks"]}

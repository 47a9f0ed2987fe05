import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from refeval.core.records import Answer, Sample
from refeval.families import get_family
from refeval.parsing.parser import Parser
from refeval.scoring.predictions import parse_rounds, single_rounds
from refeval.strategies.base import Strategy
from support.needs import CHECKOUT

CONDA_NAMES = {"pytorch": "torch", "huggingface_hub": "huggingface-hub"}


def test_answers_made_in_two_precisions_are_warned_of():
    samples = [Sample(id=name, image="a", size=(9, 9)) for name in "ab"]
    parser = Parser(family=get_family("generic-unit"), task="bbox_rec")

    def warnings(*dtypes):
        answers = [Answer(text="", dtype=dtype) for dtype in dtypes]
        return parse_rounds(Strategy(parser), samples, single_rounds(answers)).summary.warnings

    assert "several precisions: bfloat16, float32" in warnings("float32", "bfloat16")[0]
    assert warnings("float32", None) == warnings("float32", "float32") == []


def test_weights_whose_folder_is_gone_are_fetched_again(project, toy):
    (project / "checkpoint").mkdir()
    (project / "checkpoint/config.json").write_text("{}")
    project.configure([{"name": "owl", "backend": "detector", "model": "checkpoint"}], [toy])
    project.snakemake("download")
    record = project / "resources/weights/checkpoint.json"
    record.write_text(record.read_text().replace('"checkpoint"', '"cleared/cache"'))
    project.snakemake("download")
    assert '"checkpoint"' in record.read_text()


@pytest.mark.parametrize("file", sorted((CHECKOUT / "envs").glob("*.yaml")), ids=lambda file: file.name)
def test_the_conda_environments_meet_the_packages_requirements(file):
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, [*declared["dependencies"], *declared["optional-dependencies"]["local"]])
    wanted = {requirement.name: requirement.specifier for requirement in requirements}
    listed = yaml.safe_load(file.read_text())["dependencies"]
    pins = [pin for entry in listed for pin in (entry["pip"] if isinstance(entry, dict) else [entry])]
    versions = {
        CONDA_NAMES.get(name, name): version
        for name, _, version in (re.match(r"([\w-]+)(\[\w+\]=*|=*)(.*)", pin).groups() for pin in pins)
    }
    assert {
        name: versions[name] for name in versions.keys() & wanted if versions[name] not in wanted[name]
    } == {}

"""Print the oldest releases that pyproject.toml allows, for pip: of the dependencies, or of one extra."""

import sys
import tomllib
from pathlib import Path

_TOO_LARGE = ("torch", "torchvision")  # another build is several gigabytes

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = project["optional-dependencies"][sys.argv[1]] if sys.argv[1:] else project["dependencies"]
for requirement in requirements:
    if requirement.partition(">=")[0] not in _TOO_LARGE:
        print(requirement.partition(",")[0].replace(">=", "=="))

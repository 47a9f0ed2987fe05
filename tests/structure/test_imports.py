"""What the import contracts in pyproject.toml cannot see."""

import graphlib
import pkgutil
import subprocess
import sys

import grimp

import refeval


def test_no_module_imports_itself_by_way_of_others():
    """The contract compares siblings, so it misses a cycle through a package's own `__init__`."""
    graph = grimp.build_graph("refeval", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules


def test_no_package_has_the_name_of_a_public_function():
    """Importing the package would replace the function."""
    packages = {module.name for module in pkgutil.iter_modules(refeval.__path__)}
    assert packages & set(refeval.__all__) == set()


def test_a_job_starts_without_what_only_some_jobs_need():
    """A sweep has dozens of jobs, and each of these would add to all of them."""
    code = "import sys, refeval.pipeline.jobs, refeval.pipeline.logs; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    slow = {"pydantic_core", "pyarrow", "aiohttp", "tqdm", "refeval.parsing.answers"}
    assert slow & set(loaded.split()) == set()

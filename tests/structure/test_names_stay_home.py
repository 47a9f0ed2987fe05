"""No code outside a benchmark's or a backend's own package branches on its name."""

import ast
import importlib
import pkgutil
import re

import pytest

from refeval.backends import BACKENDS
from refeval.benchmarks import BENCHMARKS
from support.needs import CHECKOUT

WORKFLOW = CHECKOUT / "workflow"


def homes():
    """Each name's package."""
    found = {}
    for kind, registry in (("benchmarks", BENCHMARKS), ("backends", BACKENDS)):
        for module in pkgutil.iter_modules([str(WORKFLOW / "refeval" / kind)]):
            values = vars(importlib.import_module(f"refeval.{kind}.{module.name}")).values()
            names = [name for name, part in registry.items() if any(part is value for value in values)]
            found |= dict.fromkeys(names, WORKFLOW / "refeval" / kind / module.name)
    return found


HOMES = homes()
del HOMES["coco"]  # a format of exports has that name too


def texts(node):
    """The node's text, or those of a collection's members or keys."""
    members = node.keys if isinstance(node, ast.Dict) else getattr(node, "elts", [node])
    return [m.value for m in members if isinstance(m, ast.Constant) and isinstance(m.value, str)]


def compared_in(node):
    if isinstance(node, ast.Compare):
        return [text for side in (node.left, *node.comparators) for text in texts(side)]
    if isinstance(node, ast.MatchValue):
        return texts(node.value)
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in (
        "startswith",
        "endswith",
        "removesuffix",
    ):
        parts = [text for argument in node.args for text in texts(argument) if len(text) > 4]
        return [part if part in HOMES else name for name in HOMES for part in parts if name.startswith(part)]
    # A table or a constant that holds only names is there to be compared with.
    value = node.value if isinstance(node, ast.Assign | ast.AnnAssign) else node
    is_table = value is not node or isinstance(node, ast.Dict | ast.Tuple | ast.Set | ast.List)
    found = texts(value) if is_table and value else []
    return found if set(found) <= HOMES.keys() and (value is not node or len(found) > 1) else []


def compared_names(code):
    return {text for node in ast.walk(ast.parse(code)) for text in compared_in(node) if text in HOMES}


def test_every_shipped_name_has_a_home():
    assert {*HOMES, "coco"} == {*BENCHMARKS, *BACKENDS}


def test_no_name_is_compared_outside_its_package():
    strays = [
        f"{file.relative_to(WORKFLOW)}: {name}"
        for file in WORKFLOW.rglob("*.py")
        for name in compared_names(file.read_text("utf-8"))
        if not file.is_relative_to(HOMES[name])
    ]
    assert strays == []


def test_no_rule_or_template_names_one():
    names = "|".join(map(re.escape, HOMES))
    quoted = re.compile(rf"""(?:[=!]=|\bin|\bcase|[(\[,]) *["']({names})["'](?!:)""")
    files = [file for ending in ("smk", "html", "js") for file in WORKFLOW.rglob(f"*.{ending}")]
    assert [(file.name, name) for file in files for name in quoted.findall(file.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "code",
    [
        'if split.benchmark == "humanref": pass',
        'x = model.backend not in ("openai", "other")',
        'x = name.startswith("screenspot")',
        'match name:\n case "gseval": pass',
        'reader = {"grefcoco": one, "refcocom": other}[name]',
        'LOCAL = ("detector",)',
        'SPECIAL = "clevr-ref+"',
    ],
)
def test_the_check_sees_each_way_to_branch(code):
    assert compared_names(code)

"""The flags that are made from the declared keys, and the entry that each reaches."""

import shlex
import sys

import pytest

import refeval
from refeval.api import evaluating
from refeval.cli import main
from refeval.cli.arguments import build_parser
from refeval.config.schema import SECTIONS
from support.sources import write

EVAL = "eval --model m --api-url http://127.0.0.1:1/v1 --dry-run"


@pytest.fixture
def config_of(monkeypatch):
    """The config that `eval` would run."""

    def made(flags, datasets="custom"):
        configs = []
        monkeypatch.setattr(evaluating, "run_config", lambda values, *_, **__: configs.append(values))
        assert main(shlex.split(f"{EVAL} --datasets {datasets} {flags}")) == 0
        return configs[0]

    return made


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("--prompt '{expression}'", "prompt", "{expression}"),
        ("--prompt 'Find: {expression}'", "prompt", "Find: {expression}"),
        ("""--prompt '"{expression}"'""", "prompt", '"{expression}"'),
        ("""--prompt '{point: "At {expression}"}'""", "prompt", {"point": "At {expression}"}),
        ("--set 'prompt.point=At: {expression}'", "prompt", {"point": "At: {expression}"}),
        ("--system-prompt 'Note: 100%'", "system_prompt", "Note: 100%"),
        ("--set system_prompt=no", "system_prompt", "no"),
        ("--series s --version 1.10", "version", "1.10"),
        ("--set revision=0123", "revision", "0123"),
        ("""--set 'revision="7"'""", "revision", "7"),
        ("--family gemini --set family.order=xy", "family", {"base": "gemini", "order": "xy"}),
        ("--read-as '{base: gemini}'", "read_as", {"base": "gemini"}),
        ("--eval-batch-size 4", "concurrency", 4),
        ("""--generation-config '{"timeout": 5}'""", "timeout", 5),
        ("""--extra-body '{"a": 1e-3}'""", "extra_body", {"a": 0.001}),
        ("--price '{input: 1, output: 2}'", "price", {"input": 1, "output": 2}),
        ("--allow-cut-off", "allow_cut_off", True),
        ("--redo empty,cut-off", "redo", ["empty", "cut-off"]),
        ("--set tasks=point", "tasks", ["point"]),
    ],
)
def test_a_key_of_the_model(config_of, flags, key, value):
    config = config_of(flags)
    assert config["models"][0][key] == value
    assert config["benchmarks"] == [{"name": "custom"}]


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("--scorer precise-boxes", "scorer", "precise-boxes"),
        ("--set Scorer=precise-boxes", "scorer", "precise-boxes"),
        ("--encoding cp1250", "encoding", "cp1250"),
        ("--set 'question=Q: {expression}'", "question", "Q: {expression}"),
        ("--set subset=1.10", "subset", "1.10"),
        ("--set benchmark.revision=0123", "revision", "0123"),
        ("--set columns.expression=query", "columns", {"expression": "query"}),
        ("--set 'splits=[val, test]'", "splits", ["val", "test"]),
        ("--split 007", "splits", ["007"]),
        ("--tasks point", "tasks", ["point"]),
        ("--normalized", "normalized", True),
    ],
)
def test_a_key_of_the_benchmark(config_of, flags, key, value):
    config = config_of(flags)
    assert config["benchmarks"] == [{"name": "custom", key: value}]
    assert key not in config["models"][0]


def test_a_key_goes_to_the_benchmarks_that_have_it(config_of, capsys):
    both = config_of("--box-format xywh", datasets="custom demo")["benchmarks"]
    assert both == [{"name": "custom", "box_format": "xywh"}, {"name": "demo"}]
    assert main(f"{EVAL} --datasets demo --box-format xywh".split()) == 1
    assert "--box-format: has no meaning for benchmark demo" in capsys.readouterr().err


def test_a_source_from_home(config_of, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert config_of("--source=~/a.csv")["benchmarks"][0]["source"] == str(tmp_path / "a.csv")


def test_evalscopes_one_repeat_suits_any_backend(monkeypatch):
    monkeypatch.setattr(evaluating, "run_config", lambda values, *_, **__: values["models"])
    models = refeval.evaluate("absent", datasets="demo", backend="baseline", repeats=1)
    assert models == [{"name": "absent", "backend": "baseline", "model": "absent"}]


@pytest.mark.parametrize(("command", "sections"), [("eval", list(SECTIONS)), ("score", ["benchmarks"])])
def test_every_key_has_a_flag(command, sections, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    flags = set(capsys.readouterr().out.replace(",", " ").split())
    keys = {name for section in sections for name in SECTIONS[section].fields()} - {"splits", "tasks"}
    assert {"--" + name.replace("_", "-") for name in keys} <= flags


def test_score_and_a_function_take_a_scorer(project, toy, capsys):
    write(project / "guess.jsonl", [{"id": 0, "boxes": [[0, 0, 20, 60]]}])
    command = f"score --benchmark custom --source {toy['source']} --predictions guess.jsonl"
    assert main([*command.split(), "--scorer", "precise-boxes"]) == 0
    assert "|scorer:precise-boxes|" in capsys.readouterr().out
    result = refeval.evaluate(lambda image, expression: [], datasets=[toy], scorer="precise-boxes")
    assert "|scorer:precise-boxes|" in result.to_dict()["signature"]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", ["refeval.backends", "pydantic"]),
        ("parse --family gemini --size 9x9", ["refeval.backends", "pydantic"]),
        ("eval --help", ["pydantic"]),
    ],
)
def test_only_the_command_in_use_makes_its_flags(project, arguments, unwanted):
    command = (sys.executable, "-X", "importtime", "-m", "refeval", *arguments.split())
    imported = project.command(*command, stdin="").stderr
    assert "refeval.cli" in imported
    assert [name for name in unwanted if name in imported] == []

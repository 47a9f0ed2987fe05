"""The commands and their Python twins."""

import json
import re
import sys

import numpy as np
import pytest
import snakemake.cli
from PIL import Image

import refeval
from refeval.api.running import snakemake_command
from refeval.cli import main
from refeval.cli.arguments import build_parser
from support.needs import CHECKOUT
from support.sources import write
from support.toy import exact_reply


def test_init_writes_a_config_that_loads_and_never_overwrites(project):
    project.refeval("init")
    assert "download_benchmark" in project.refeval("run", "--dry-run").output
    (project / "config/config.yaml").write_text("mine")
    assert "exists already" in project.refeval("init", fails=True).stderr
    assert (project / "config/config.yaml").read_text() == "mine"


def test_evaluate_gives_the_table_of_scores_csv(project, server, toy):
    server.reply = exact_reply
    result = refeval.evaluate("served", server.url, "custom", source=toy["source"], limit=8, concurrency=2)
    assert result.metrics == project.scores()
    assert (result.metrics["ACC@0.9"], result.counts["ok"], len(server.asked)) == (1, 8, 10 + 8)
    header = (project / "results/scores.csv").read_text().splitlines()[0]
    released = "model,benchmark,partition,split,task,group,metric,value,ci_low,ci_high,n,signature"
    assert header == f"{released},repeats,sd,notes"
    assert ",".join(result.table.columns) == header
    assert result.report.is_file()

    again = ["--model", "served", "--api-url", server.url, "--datasets", "custom", "--source", toy["source"]]
    assert (
        "Partial: 8 of 12 samples."
        in project.refeval("eval", *again, "--limit", 8, "--concurrency", 2).stdout
    )
    assert len(server.asked) == 10 + 8 + 8  # the probe, the samples, and a spot check


def test_a_failed_evaluate_raises_with_the_cause(server, toy):
    with pytest.raises(refeval.UserError, match="NO_SUCH_VARIABLE"):
        refeval.evaluate("served", server.url, "custom", source=toy["source"], api_key_env="NO_SUCH_VARIABLE")


def test_score_prints_only_json_on_stdout(project, toy):
    write(project / "guess.jsonl", [{"id": 0, "boxes": [[0, 0, 20, 60]]}, {"id": 99, "boxes": []}])
    arguments = ["--benchmark", "custom", "--source", toy["source"], "--predictions", "guess.jsonl"]
    printed = json.loads(project.refeval("score", *arguments, "--json").stdout)
    assert list(printed) == ["metrics", "intervals", "groups", "counts", "warnings", "signature", "notes"]
    assert printed["counts"] == {
        "samples": 12,
        "ok": 1,
        "abstained": 0,
        "unparsed": 0,
        "failed": 0,
        "missing": 11,
    }
    assert printed == refeval.score("custom", "guess.jsonl", source=toy["source"]).to_dict()


@pytest.mark.parametrize(
    ("options", "answer", "expected"),
    [
        ("--family gemini --size 200x100", "[100, 200, 500, 600]", {"boxes": [[40, 10, 120, 50]]}),
        ("--family generic-unit --size 200x100 --task point", "(0.5, 0.25)", {"points": [[100, 25]]}),
        (
            "--family qwen2.5-vl --size 560x560 --max-pixels 78400",
            "[0, 0, 140, 70]",
            {"boxes": [[0, 0, 280, 140]]},
        ),
        ("--family qwen3-vl --size 9x9", "[]", {"status": "abstained"}),
        ("--family qwen3-vl --size 9x9", "", {"status": "unparsed"}),
    ],
)
def test_parse(project, options, answer, expected):
    printed = json.loads(project.refeval("parse", *options.split(), stdin=answer).stdout)
    assert printed == {"status": "ok", "boxes": [], "points": [], **expected}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("score --benchmark refcocco --predictions p", "Did you mean 'refcoco'?"),
        ("score --benchmark custom --source toy/test.jsonl --predictions gone.jsonl", "gone.jsonl"),
        ("parse --family qwen25-vl --size 9x9", "Did you mean 'qwen2.5-vl'?"),
        ("eval --model m --datasets demo", "needs `--api-url`"),
        ("eval --model m --api-url localhost --datasets demo", "must be a URL"),
        ("probe --model m --api-url http://127.0.0.1:1/v1 --concurrency 0", "concurrency"),
        ("overlap toy/test.jsonl", "No run is kept"),
    ],
)
def test_a_mistake_gets_one_message(toy, capsys, arguments, words):
    assert main(arguments.split()) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message


def test_help_loads_no_heavy_library(project):
    imported = project.command(sys.executable, "-X", "importtime", "-m", "refeval", "--help").stderr
    assert "refeval.cli" in imported
    assert not [name for name in ("numpy", "pandas", "snakemake", "PIL") if name in imported]


def test_every_rule_that_works_has_a_log_an_environment_and_resources():
    options = [
        rule for file in (CHECKOUT / "workflow/rules").iterdir() for rule in file.read_text().split("\nrule ")
    ]
    scripts = [rule for rule in options if "script:" in rule]
    named = {re.search(r"scripts/(\S+)\.py", rule)[1] for rule in scripts} - {"score_{params.metrics}"}
    named |= {f"score_{family}" for family in re.findall(r'metrics="(\w+)"', "".join(options))}
    assert named | {"start_snakemake"} == {path.stem for path in (CHECKOUT / "workflow/scripts").glob("*.py")}
    assert all(word in rule for rule in scripts for word in ("log:", "conda:", "mem_mb=", "runtime="))


@pytest.mark.parametrize("flag", [["--configfile", "mine.yaml"], ["--configfile=mine.yaml"]])
def test_run_reads_a_utf_16_config_and_names_its_own_line_for_a_mistake(project, toy, flag):
    config = f"# café\nbenchmarks: [{json.dumps(toy)}]\nmodels:\n\t- name: floor\n\t  backend: baseline\n"
    (project / "mine.yaml").write_text(config + "\t  api_key: sk-pasted-0123456789\n", "utf-16")
    assert "Error: mine.yaml, line 6" in project.refeval("run", *flag, fails=True).stderr
    assert not (project / ".snakemake").exists()

    (project / "mine.yaml").write_text(config, "utf-16")
    assert "kept/floor/custom" in project.refeval("run", *flag, "--dry-run").stdout


def test_evaluate_in_another_folder_finds_a_function_here_and_takes_evalscopes_names(project, toy, capfd):
    (project / "own.py").write_text("def locate(image, expression):\n    return [5, 5]\n")
    result = refeval.evaluate(
        "own:locate",
        datasets="custom",
        backend="python",
        work_dir="out",
        limit=np.int64(3),
        eval_mode="point",
        dataset_args={"custom": {"local_path": toy["source"]}},
    )
    assert (list(result.metrics), result.counts["ok"]) == (["Point_ACC"], 3)
    assert f"Report: {project / 'out/results/report.html'}" in capfd.readouterr().out


def test_evalscopes_other_flags_are_passed_over_or_get_a_remedy(capsys):
    command = ["eval", "--model", "m", "--datasets", "refcoco"]
    harmless = ["--use-cache", "out", "--eval-type", "openai_api", "--stream"]
    assert build_parser().parse_args([*command, *harmless]) == build_parser().parse_args(command)
    with pytest.raises(SystemExit):
        main([*command, "--ignore-errors"])
    assert "use --allow-failed" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("mistake", [{"split": ["val"]}, {"seed": "x"}, {"family": [3]}, {"min_score": 70}])
def test_score_refuses_an_argument_of_the_wrong_kind(toy, mistake):
    with pytest.raises(refeval.UserError, match=f"{next(iter(mistake))}.* must be"):
        refeval.score("custom", toy["source"], source=toy["source"], **mistake)


@pytest.mark.parametrize(
    "arguments",
    [
        "score --benchmark refcoco --predictions a.jsonl --predictions b.jsonl",
        "eval --model a --model b --datasets demo",
        "eval --model a --datasets demo --repeats 2 --repeats 3",
    ],
)
def test_a_flag_that_is_given_twice_is_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert "given twice" in capsys.readouterr().err


def test_lists_that_are_given_twice_add_up_for_snakemake_too(tmp_path):
    given = build_parser().parse_args(["eval", "--model", "m", "--datasets", "a", "--datasets", "b", "c"])
    assert given.datasets == ["a", "b", "c"]
    a, b = (str(write(tmp_path / name, {"limit": 1})) for name in ("a.json", "b.json"))
    arguments = ["--config=seed=1", "download", "-n", "-C", "limit=2", f"--configfile={a}", "--configfile", b]
    _, read = snakemake.cli.parse_args(snakemake_command(arguments)[2:])
    assert (read.targets, read.dryrun, read.config) == (["download"], True, ["seed=1", "limit=2"])
    assert list(map(str, read.configfile)) == [a, b]


def test_the_help_of_run_is_ours_and_short(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("usage: refeval run")
    assert len(lines) < 40


def test_escape_sequences_from_data_never_reach_the_terminal(project, server, toy):
    row = {"image": "a\x1b]0;title\x07\x1b[2J.png", "expression": "it", "boxes": [[1, 2, 3, 4]]}
    write(project / toy["source"], [row])
    said = project.configure([server.entry()], [toy]).snakemake(fails=True).output
    assert "title" in said
    assert "\x1b" not in said


@pytest.mark.parametrize(
    ("locale", "shown"),
    [
        ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}, "红色 coat"),
        ({"PYTHONIOENCODING": "latin-1"}, "?? coat"),
    ],
)
def test_text_in_any_script_prints_where_the_locale_is_not_utf8(project, locale, shown):
    Image.new("RGB", (100, 100)).save(project / "a.jpg")
    box = [10, 10, 50, 50]
    write(project / "own.jsonl", [{"id": 0, "image": "a.jpg", "expression": "红色 coat", "box": box}])
    write(project / "guess.jsonl", [{"id": 0, "boxes": [box]}])
    project.environment.update(locale)
    arguments = ["--benchmark", "custom", "--source", "own.jsonl", "--predictions", "guess.jsonl"]
    project.refeval("score", *arguments, "--name", "m")
    assert shown in project.refeval("samples").stdout
    assert json.loads(project.refeval("samples", "--json").stdout)[0]["expression"] == "红色 coat"

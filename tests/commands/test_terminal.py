"""What the commands show: styles on a terminal only, each line once, and a help that can be followed."""

import re
import shlex
import sys

import pytest

import refeval
from refeval.cli import main
from refeval.cli.arguments import build_parser
from refeval.cli.examples import EXAMPLES
from refeval.core.terminal import unstyled
from refeval.pipeline.command import folded
from support.chat_server import error, serving
from support.sources import write
from support.toy import sloppy_reply


def test_only_a_terminal_gets_bold_and_dim(server, toy, capsys, monkeypatch):
    server.reply = sloppy_reply
    command = f"eval --model m --api-url {server.url} --family generic-unit --datasets custom"

    def printed():
        assert main([*command.split(), "--source", toy["source"]]) == main(["table", "--intervals"]) == 0
        return capsys.readouterr().out

    piped = printed()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = printed()
    monkeypatch.setenv("NO_COLOR", "1")
    assert len(re.findall(r"\d\x1b\[2m \[\d", shown)) == 2
    assert piped == unstyled(shown) == printed()


@pytest.mark.filterwarnings("ignore::refeval.core.notes.ScoreWarning")
def test_reused_answers_get_one_line(server, toy, capsys):
    for _ in range(2):
        capsys.readouterr()
        refeval.evaluate("m", server.url, [toy, toy | {"label": "again"}], family="generic-unit")
    assert re.findall(".*reused.*", capsys.readouterr().err) == [
        "m: 24 stored answers reused, with 0 requests to make for them."
    ]


def test_lines_that_say_the_same_of_several_models_are_folded():
    lines = ["a: checked.", "b:1: checked.", "a: family x.", "Nothing else.", "c: checked."]
    assert folded(lines) == ["a, b:1, c: checked.", "a: family x.", "Nothing else."]


@pytest.mark.slow
def test_a_run_opens_with_our_line_and_says_an_error_once(project, server, toy):
    with serving() as refusing:
        refusing.reply = lambda asked: error(401, "no such key")
        models = [server.entry(family="generic-unit"), refusing.entry(name="b", model="b")]
        lines = project.configure(models, [toy]).refeval("run", fails=True).stderr.splitlines()
    assert lines[0] == "2 runs: 2 models on 1 split."
    assert [line for line in lines if "no such key" in line] == lines[-1:]
    assert "`api_key_env`" in lines[-1]


def test_score_shows_the_papers_groups_of_screenspot_pro(tmp_path, capsys):
    rows = [
        {"id": f"{n}", "img_filename": f"{n}.png", "img_size": [200, 100], "bbox": [10, 10, 50, 50 + n]}
        | {"instruction": f"click {n}", "application": f"app{n // 2}", "platform": "linux", "group": "CAD"}
        | {"ui_type": ("text", "icon")[n % 2]}
        for n in range(40)
    ]
    write(tmp_path / "annotations/app_linux.json", rows)
    answers = write(tmp_path / "a.jsonl", [{"id": row["id"], "points": [[20, 20]]} for row in rows])
    command = ["score", "--benchmark", "screenspot-pro", f"--source={tmp_path}", f"--predictions={answers}"]

    def groups(*flags):
        assert main([*command, *flags]) == 0
        return re.findall(r"^(\S+(?: \S+)?) +Point_ACC ", capsys.readouterr().out, re.MULTILINE)

    assert groups() == ["all", "CAD", "icon", "text", "CAD icon", "CAD text"]
    assert len(groups("--all-groups")) == 69


@pytest.mark.parametrize("name", build_parser().commands)
def test_each_flag_has_help_and_the_examples_parse(name):
    parser = build_parser()
    assert [flag for flag, action in parser.commands[name].flags.items() if not action.help] == []
    ending = parser.commands[name].format_help().partition("\nexamples:\n")[2].replace("\\\n", "")
    examples = [words for line in ending.splitlines() if (words := shlex.split(line, comments=True))]
    assert bool(examples) == (name in EXAMPLES)
    for words in examples:
        assert parser.parse_args(words[words.index("refeval") + 1 :])._name == name


def test_the_help_of_eval_starts_with_the_common_flags(capsys):
    with pytest.raises(SystemExit):
        main(["eval", "--help"])
    _, common, *others = re.findall(r"^(\w.*):\n((?: .*\n)+)", capsys.readouterr().out, re.MULTILINE)
    flags = re.findall(r"^  (--[\w-]+)", common[1], re.MULTILINE)
    assert {"--model", "--api-url", "--datasets", "--limit"} < set(flags)
    assert len(flags) < 16
    assert others[-1][0] == "examples"
